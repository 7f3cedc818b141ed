"""Checks that each name of --allow exists, since a misspelt one would do nothing."""

import builtins
import sys
from _frozen_importlib_external import PathFinder

from . import language


def check_allowed(names: list[str], packages: list[str], folders: list[str]) -> None:
    known = {*vars(builtins), *sys.stdlib_module_names, *language.LISTED_NAMES, *packages}
    for name in names:
        if name not in known and not _is_module(name, [*sys.path, *folders]):
            import difflib

            close = difflib.get_close_matches(name, sorted(known), 1, cutoff=0.75)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise SystemExit(f"--allow {name}: no module or builtin has that name{hint}")


def _is_module(name: str, folders: list[str]) -> bool:
    """This imports nothing, for `glovebox policy` runs it outside the sandbox."""
    for part in name.split("."):
        spec = PathFinder.find_spec(part, folders) if part.isidentifier() else None
        if spec is None:
            return name == "os.path"
        folders = [*(spec.submodule_search_locations or ())]
    return True
