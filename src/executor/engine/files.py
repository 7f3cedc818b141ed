"""The request's files into the working folder, and the files in `out/` back."""

import posix

from .errors import InvalidRequest, ResultTooLarge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from os import DirEntry
    from typing import Any

HOME = "/tmp"
OUT = HOME + "/out"


def unpack(files: dict[str, str]) -> None:
    import binascii
    import os

    for name, encoded in files.items():
        if name.startswith("/") or ".." in name.split("/") or not os.path.basename(name):
            raise InvalidRequest(f"file {name!r}: the path must name a file in the working folder")
        try:
            content = binascii.a2b_base64("".join(encoded.split()), strict_mode=True)
        except ValueError as error:
            raise InvalidRequest(f"file {name!r}: the content is not base64: {error}") from None
        path = os.path.join(HOME, name)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "xb") as file:
                file.write(content)
        except (OSError, ValueError) as error:
            raise InvalidRequest(f"file {name!r} can't be written: {error}") from None


def provide_out_folder(event: str, arguments: "tuple[Any, ...]") -> None:
    """Make `out/` when a program is about to use it.

    Some programs take the folder for granted, and others fail if it is already there.
    """
    path = arguments[1 if event == "os.rename" else 0]
    if hasattr(path, "__fspath__"):
        path = posix.fspath(path)
    if not isinstance(path, str) or "out" not in path or has_out_folder():
        return
    import os

    try:
        path = os.path.abspath(path)
        enters = event in ("os.chdir", "os.listdir", "os.scandir")
        if path.startswith(OUT + "/") or (enters and path == OUT):
            os.mkdir(OUT)
    except OSError:
        pass  # The program's own call will fail, with the better message.


def has_out_folder() -> bool:
    return posix.access(OUT + "/", posix.F_OK)


def collect(limit: int) -> dict[str, str]:
    """Return the regular files under `out/` in base64, by their paths within it."""
    if not has_out_folder():
        return {}
    import binascii

    collected = {}
    room = limit
    for entry in _walk():
        name = entry.path.removeprefix(OUT + "/")
        size = entry.stat().st_size
        room -= len(name) + size * 4 // 3
        if room < 0:
            raise ResultTooLarge(f"out/{name} ({size} bytes, and a third more in base64)", limit)
        with open(entry.path, "rb") as file:
            collected[name] = binascii.b2a_base64(file.read(size), newline=False).decode()
    return dict(sorted(collected.items()))


def _walk() -> "Iterator[DirEntry[str]]":
    folders = [OUT]
    while folders:
        for entry in list(posix.scandir(folders.pop())):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            elif entry.is_file(follow_symlinks=False):
                yield entry
