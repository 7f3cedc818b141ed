"""The files and the standard input that a caller gives a program: in memory, or by path."""

import io
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .errors import InvalidRequest, ProgramTooLarge
from .options import Content, Files

FILES_PER_MB = 128  # as many as the scratch folder has inodes

Named = dict[str, bytes | Path]


@dataclass(frozen=True)
class Source:
    origin: bytes | Path
    size: int
    version: tuple[int, int] | None = None  # of a path: its inode, and when it was last written

    def has_changed(self) -> bool:
        try:
            return _source(self.origin) != self
        except OSError as error:
            raise _unreadable(error) from None

    def open(self) -> BinaryIO:
        return io.BytesIO(self.origin) if isinstance(self.origin, bytes) else self.origin.open("rb")

    def read(self) -> bytes:
        try:
            with self.open() as file:
                return file.read()
        except OSError as error:
            raise _unreadable(error) from None


def origin_of(content: Content) -> bytes | Path:
    """A str is text, never a path."""
    if isinstance(content, os.PathLike):
        return Path(content).absolute()
    if isinstance(content, str):
        return content.encode()
    try:
        return content if isinstance(content, bytes) else memoryview(content).tobytes()
    except TypeError:
        kind = type(content).__name__
        raise TypeError(f"a file or stdin must be bytes, text or a Path, not {kind}") from None


def by_name(files: Files) -> Named:
    """In a list, each path goes by its last part."""
    if isinstance(files, Mapping):
        return {str(name): origin_of(content) for name, content in files.items()}
    named: Named = {}
    for given in [files] if isinstance(files, str | os.PathLike) else files:
        if not isinstance(given, str | os.PathLike):
            raise TypeError(
                f"a list of files takes paths, not {type(given).__name__}; "
                "give contents in a dict, as in files={'a.csv': data}"
            )
        path, name = Path(given).absolute(), os.path.basename(os.path.abspath(given))
        if named.setdefault(name, path) != path:
            raise InvalidRequest(f"two of the files are named {name!r}; name them with a dict")
    return named


def survey(
    files: Named, stdin: bytes | Path | None, scratch_mb: int
) -> tuple[dict[str, Source], Source | None]:
    """Lists the folders, and checks that all of it fits in the scratch folder."""
    sources: dict[str, Source] = {}
    try:
        standard_input = None if stdin is None else _source(stdin)
        size = standard_input.size if standard_input else 0
        for name, source in _expand(files):
            if sources.setdefault(name, source) is not source:
                raise InvalidRequest(f"two of the files are named {name!r}")
            size += source.size
            if len(sources) > scratch_mb * FILES_PER_MB:
                raise _too_large(f"more than {len(sources) - 1} files", scratch_mb)
    except OSError as error:
        raise _unreadable(error) from None
    if size > scratch_mb << 20:
        raise _too_large(f"{size} bytes of files and stdin", scratch_mb)
    return sources, standard_input


def _expand(files: Named) -> Iterator[tuple[str, Source]]:
    for name, origin in files.items():
        if isinstance(origin, Path) and origin.is_dir():
            root = origin.resolve()
            for path in _walk(root):
                yield (name / path.relative_to(root)).as_posix(), _source(path)
        else:
            yield name, _source(origin)


def _walk(root: Path) -> Iterable[Path]:
    """A folder may be a stranger's upload, so a link in it must not bring in another file."""
    folders = [root]
    while folders:
        for path in sorted(folders.pop().iterdir()):
            if not path.is_symlink() and path.is_dir():
                folders.append(path)
            elif path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
                raise InvalidRequest(f"{str(path)!r} is a link that leads out of its folder")
            else:
                yield path


def _source(origin: bytes | Path) -> Source:
    if isinstance(origin, bytes):
        return Source(origin, len(origin))
    status = origin.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InvalidRequest(f"{str(origin)!r} is not a regular file")
    return Source(origin, status.st_size, (status.st_ino, status.st_mtime_ns))


def _unreadable(error: OSError) -> InvalidRequest:
    return InvalidRequest(f"cannot read {error.filename!r}: {error.strerror}")


def _too_large(what: str, scratch_mb: int) -> ProgramTooLarge:
    return ProgramTooLarge(
        f"program too large: {what} don't fit in its folder of {scratch_mb} MiB; "
        "raise scratch_mb (--scratch-mb)"
    )
