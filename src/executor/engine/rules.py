"""The language rules that the flags ask for, for a template and for `glovebox policy`."""

import posix

from . import Settings, codec, language

# `describe` must fit in one small message, whatever the folders hold.
_MAX_PACKAGE_LIST_BYTES = 16384


def make_rules(settings: Settings) -> language.Rules:
    packages = _list_packages(settings["packages"], settings["editable"])
    if settings["allow"]:
        from . import spelling

        spelling.check_allowed(settings["allow"], packages, settings["packages"])
    return language.Rules(
        allowed=settings["allow"],
        packages=packages,
        unrestricted=bool(settings["unrestricted"]),
    )


def _list_packages(folders: list[str], editable: list[str]) -> list[str]:
    """Return the public top-level names that the folders make importable."""
    found = {name for name in editable if name[0] != "_"}
    for folder in folders:
        for entry in posix.scandir(folder):
            is_module = entry.name.endswith((".py", ".so"))
            name = entry.name.partition(".")[0] if is_module else entry.name
            if name.isidentifier() and name[0] != "_" and (is_module or entry.is_dir()):
                found.add(name)
    return first_that_fit(sorted(found), _MAX_PACKAGE_LIST_BYTES)


def first_that_fit(texts: list[str], room: int) -> list[str]:
    """`room` is in bytes of JSON."""
    return [text for text in texts if (room := room - len(codec.encode_text(text)) - 1) >= 0]
