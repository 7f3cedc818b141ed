"""The request's files into the working folder, and the files in `out/` back."""

import posix
import sys

from . import codec, hooks, transfers
from .errors import InvalidRequest, ResultTooLarge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from os import DirEntry
    from typing import Any

HOME = "/tmp"
OUT = HOME + "/out"

_real_mkdir = posix.mkdir
_is_out_ours = False  # We made `out/`, and the program has not yet claimed the name.


def unpack(inline: dict[str, str], offered: "dict[str, Any]") -> None:
    """`inline` has each file's base64, and `offered` the id of its transfer."""
    for name, encoded in inline.items():
        _create(name, _decode(name, encoded))
    for name, transfer_id in offered.items():
        _create(name, transfers.read(transfer_id))


def _decode(name: str, encoded: str) -> "Iterator[bytes]":
    import binascii

    try:
        yield binascii.a2b_base64("".join(encoded.split()), strict_mode=True)
    except ValueError as error:
        raise InvalidRequest(f"file {name!r}: the content is not base64: {error}") from None


def _create(name: str, pieces: "Iterable[bytes]") -> None:
    import os

    if name.startswith("/") or ".." in name.split("/") or not os.path.basename(name):
        raise InvalidRequest(f"file {name!r}: the path must name a file in the working folder")
    path = os.path.join(HOME, name)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as file:
            file.writelines(pieces)
    except (OSError, ValueError) as error:
        raise InvalidRequest(f"file {name!r} can't be written: {error}") from None


def make_out_folder() -> None:
    """Some programs take `out/` for granted. Others make it, and give_way lets them."""
    global _is_out_ours
    try:
        _real_mkdir(OUT)
        _is_out_ours = True
    except OSError:
        pass  # The request's files have the name, or have filled the folder.


def give_way(path: "Any", dir_fd: int | None = None) -> bool:
    """If the path is that of our `out/`, let the program have the name, once."""
    global _is_out_ours
    try:
        is_ours = _is_out_ours and posix.lstat(path, dir_fd=dir_fd)[1:3] == posix.lstat(OUT)[1:3]
    except OSError:
        return False
    _is_out_ours &= not is_ours
    return is_ours


def _mkdir(path: "Any", mode: int = 0o777, *, dir_fd: int | None = None) -> None:
    try:
        _real_mkdir(path, mode, dir_fd=dir_fd)
    except FileExistsError:
        if not give_way(path, dir_fd):
            raise


def adapt_mkdir() -> None:
    hooks.replace(posix, "mkdir", _mkdir)
    if "os" in sys.modules:
        vars(sys.modules["os"]).update(mkdir=posix.mkdir)
        sys.modules["os"].supports_dir_fd.add(posix.mkdir)


def has_any() -> bool:
    """Whether there is anything in `out/`."""
    try:
        return bool(posix.listdir(OUT))
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True  # collect will meet the same error, and report it.


def collect(limit: int) -> dict[str, str]:
    """Return the regular files under `out/` in base64, by their paths within it.

    If they would take more than `limit` bytes, they all cross as transfers instead.
    """
    if not has_any():
        return {}
    import binascii

    sizes = {entry.path.removeprefix(OUT + "/"): entry.stat().st_size for entry in _walk()}
    room = limit
    for name, size in sizes.items():
        room -= len(codec.encode_text(name)) + len(':"",') + (size + 2) // 3 * 4
        if room < 0 and transfers.offer is None:
            raise ResultTooLarge(f"out/{name} ({size} bytes, and a third more in base64)", limit)
    collected = {}
    for name, size in sorted(sizes.items()):
        with open(f"{OUT}/{name}", "rb") as file:
            if room < 0:
                transfers.write_file(name, file.read)
            else:
                collected[name] = binascii.b2a_base64(file.read(size), newline=False).decode()
    return collected


def _walk() -> "Iterator[DirEntry[str]]":
    folders = [OUT]
    while folders:
        for entry in list(posix.scandir(folders.pop())):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            elif entry.is_file(follow_symlinks=False):
                yield entry
