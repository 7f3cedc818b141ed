"""A wheel installed where a shared library is missing says which package has it."""

import os
import re
from pathlib import Path

import pytest
from glovebox import Sandbox, SandboxError


@pytest.mark.parametrize(
    ("program", "library", "absent", "package"),
    [
        ("glovebox", rb"libcjson\.so\.1", b"libcjson.so.9", "libcjson9"),
        ("glovebox-executor", rb"libpython3\.\d\d\.so", b"libpython3.99.so", "libpython3.99"),
    ],
)
def test_the_error_gives_the_install_line(tmp_path, program, library, absent, package):
    build = Path(os.environ["GLOVEBOX_BROKER"]).parent
    for name in ("glovebox", "glovebox-executor"):
        binary = (build / name).read_bytes()
        (tmp_path / name).write_bytes(
            re.sub(library, absent, binary) if name == program else binary
        )
        (tmp_path / name).chmod(0o755)
    with pytest.raises(SandboxError, match=f"apt-get install {package}$"):
        Sandbox(broker=tmp_path / "glovebox").run("1")
