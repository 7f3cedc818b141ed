"""Each build back end's editable install can be imported, and the rest of its project is unseen."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import Stdio
from interpreters.layouts import (
    SECRET,
    list_secrets,
    make_venv,
    private_folder,
    secrets_seen,
    value,
    write,
)

SETUPTOOLS, HATCH = "setuptools.build_meta", "hatchling.build"
POETRY, PDM = "poetry.core.masonry.api", "pdm.backend"

# The distribution is named "NAME-dist" if its settings name the package, and otherwise "NAME".
PROJECTS = {
    "tools_flat": (SETUPTOOLS, "", "[tool.setuptools]\npackages = ['NAME', 'NAME.inner']"),
    "tools_src": (SETUPTOOLS, "src", ""),
    "tools_renamed": (SETUPTOOLS, "lib", "[tool.setuptools]\npackage-dir = {NAME = 'lib/NAME'}"),
    "tools_strict": (SETUPTOOLS, "", "[tool.setuptools.packages.find]\ninclude = ['NAME*']"),
    "hatch_flat": (HATCH, "", ""),
    "hatch_src": (HATCH, "src", ""),
    "hatch_named": (HATCH, "", "[tool.hatch.build.targets.wheel]\npackages = ['NAME']"),
    "hatch_exact": (HATCH, "", "[tool.hatch.build]\ndev-mode-exact = true"),
    "flit_flat": ("flit_core.buildapi", "", ""),
    "flit_named": ("flit_core.buildapi", "", "[tool.flit.module]\nname = 'NAME'"),
    "pdm_flat": (PDM, "", ""),
    "pdm_named": (
        PDM,
        "",
        "[tool.pdm.build]\nincludes = ['NAME/']\neditable-backend = 'editables'",
    ),
    "poetry_flat": (POETRY, "", ""),
    "poetry_named": (POETRY, "", "[tool.poetry]\npackages = [{include = 'NAME'}]"),
    "uv_flat": ("uv_build", "", "[tool.uv.build-backend]\nmodule-root = ''"),
    "uv_src": ("uv_build", "src", ""),
    "scikit_flat": ("scikit_build_core.build", "", "[tool.scikit-build]\nwheel.cmake = false"),
}
BESIDE = (
    ".env",
    "settings.py",
    "keys/deploy.pem",
    "scripts/deploy.py",
    "tests/__init__.py",
    "private/__init__.py",
    "src/notes.txt",
    "src/data/customers.csv",
)


def make_project(folder, name):
    back_end, source, settings = PROJECTS[name]
    distribution = f"{name}-dist" if "NAME" in settings else name
    package = {"__init__.py": "", "inner/__init__.py": "WORD = __name__", "table.txt": "rows"}
    write(folder / source / name, package)
    header = f"[build-system]\nrequires = []\nbuild-backend = '{back_end}'\n"
    project = f"[project]\nname = '{distribution}'\nversion = '1'\ndescription = 'a test'\n"
    return write(folder, {"pyproject.toml": header + project + settings.replace("NAME", name)})


@pytest.fixture(scope="module")
def home():
    yield from private_folder()


@pytest.fixture(scope="module")
def python(home):
    python, site = make_venv(home / "venv")
    tools = Path(sysconfig.get_path("purelib"))
    shutil.copytree(tools / "editables", site / "editables")  # Two of the hooks import it.
    folders = {name: make_project(home / name, name) for name in PROJECTS}
    strict = folders.pop("tools_strict")
    for arguments in (
        [f"--editable={folder}" for folder in folders.values()],
        [f"--editable={strict}", "--config-settings=editable_mode=strict"],
    ):
        subprocess.run(
            [
                python,
                "-m",
                "pip",
                "install",
                "--no-index",
                "--no-deps",
                "--no-build-isolation",
                *arguments,
            ],
            env={"PYTHONPATH": tools, "PATH": Path(sys.executable).parent, "HOME": home},
            check=True,
        )
    for name in PROJECTS:
        write(home / name, dict.fromkeys(BESIDE, f"# {SECRET}"))
    return python


@pytest.fixture(scope="module")
def broker(python):
    with Stdio("--python", python) as broker:
        yield broker


@pytest.mark.parametrize("name", PROJECTS)
def test_the_package_is_imported_and_described(broker, name):
    code = (
        f"import importlib\nimportlib.invalidate_caches()\nimport {name}.inner\n{name}.inner.WORD"
    )
    assert broker.result(code).get("value") == f"{name}.inner"
    assert name in broker.finish(broker.request("describe"))["result"]["packages"]


def test_a_package_has_its_data_and_its_version(python):
    code = """
from importlib import metadata, resources
resources.files("hatch_flat").joinpath("table.txt").read_text(), metadata.version("hatch_flat")
"""
    assert value(python, code) == ["rows", "1"]


def test_nothing_beside_the_packages_is_seen(python, home):
    assert secrets_seen(python, home) == []


def test_the_search_for_secrets_finds_those_that_are_shown(python, home):
    project = home / "hatch_flat"
    assert sorted(secrets_seen(python, home, "--read-only", project)) == sorted(
        list_secrets(project)
    )


def test_a_project_folder_lists_only_its_package(python, home):
    folder = home / "poetry_flat"
    assert len(os.listdir(folder)) > 5
    assert value(python, "import os\nos.listdir(folder)", folder=folder) == ["poetry_flat"]
