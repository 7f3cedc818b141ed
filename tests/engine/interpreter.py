"""The interpreter that the broker under test starts, and the packages that fit it."""

import os

from harness import BUILD

PYTHON = os.environ.get("GLOVEBOX_PYTHON", "/usr/bin/python3")


def packages(origin):
    """The site-packages folder of "debian", or of the "venv" that ci/stages/python makes."""
    if origin == "debian":
        return "/usr/lib/python3/dist-packages"
    folders = list(BUILD.glob("packages/lib/python3*/site-packages"))
    assert folders, "run ci/stages/python, which installs tests/engine/packages.txt"
    return str(folders[0].resolve())
