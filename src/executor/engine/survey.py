"""Lists what `--python` must show of an interpreter beside its standard library.

Each record ends in a zero byte. `P` and a path is a folder of packages. `R` and a path is shown
read-only. This runs outside the sandbox, so it runs no code of any package.
"""

import os
import site
import sys

from . import Settings


def _includes_base(venv: str) -> bool:
    with open(os.path.join(venv, "pyvenv.cfg"), encoding="utf-8") as lines:
        pairs = (line.lower().partition("=") for line in lines)
        return any(
            key.strip() == "include-system-site-packages" and value.strip() == "true"
            for key, _, value in pairs
        )


def show(settings: Settings) -> None:
    folders = []
    for venv in settings["venv"]:
        version = f"python{sys.version_info.major}.{sys.version_info.minor}"
        folders.append(os.path.join(venv, "lib", version, "site-packages"))
    if all(map(_includes_base, settings["venv"])):
        folders += site.getsitepackages()
    sys.stdout.buffer.write(b"".join(b"P%b\0" % os.fsencode(folder) for folder in folders))
