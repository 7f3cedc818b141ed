"""The program's stdout and stderr. Nothing is buffered, so a kill loses no output."""

import _codecs
import _io
import builtins
import posix
import sys

from . import codec, files, hooks
from .channel import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NOTIFICATION = b'{"jsonrpc":"2.0","method":"output","params":{"stream":"%b","text":%b}}'
_ENVELOPE_BYTES = len(_NOTIFICATION) + len("stdout")
_MAX_PIECE_BYTES = 32768
_MAX_ESCAPE_BYTES = len(r"\u0000")
_DESCRIPTORS = {1: 1, 2: 2, "/dev/stdout": 1, "/dev/stderr": 2}

_real_print = print
_real_open = open


class _Sink(_io._BufferedIOBase):
    """What `sys.stdout.buffer` is."""

    mode = "wb"

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._stream = b"stdout" if fd == 1 else b"stderr"
        self._partial = b""  # The start of a character whose end is yet to be written.
        self.name = f"<{self._stream.decode()}>"

    def fileno(self) -> int:
        return self._fd

    def writable(self) -> bool:
        return True

    def write(self, data: "Any") -> int:
        size = memoryview(data).nbytes
        data, self._partial = self._partial + bytes(data), b""
        text, used = _codecs.utf_8_decode(data, "replace", False)
        if used < len(data):
            self._partial = data[used:]
        room = min(channel.max_frame_bytes, _MAX_PIECE_BYTES) - _ENVELOPE_BYTES
        step = room // _MAX_ESCAPE_BYTES
        for start in range(0, len(text), step):
            piece = codec.encode_text(text[start : start + step])
            channel.send(_NOTIFICATION % (self._stream, piece))
        return size

    def finish(self) -> None:
        if self._partial:
            self._partial = b""
            self.write("\ufffd".encode())


def _text_stream(sink: "Any") -> "Any":
    stream: Any = _io.TextIOWrapper(sink, "utf-8", "backslashreplace", "\n", write_through=True)
    stream.mode = "w"
    return stream


_sinks = {1: _Sink(1), 2: _Sink(2)}
_stdout, _stderr = _text_stream(_sinks[1]), _text_stream(_sinks[2])


def _print(
    *values: object, sep: "Any" = " ", end: "Any" = "\n", file: "Any" = None, flush: bool = False
) -> None:
    # The real print writes each value and separator by itself, and each would be a frame.
    stream = sys.stdout if file is None else file
    if (stream is _stdout or stream is _stderr) and type(sep) is type(end) is str:
        stream.write(sep.join(map(str, values)) + end)
        if flush:
            stream.flush()
    else:
        _real_print(*values, sep=sep, end=end, file=file, flush=flush)


def _open(file: "Any", mode: str = "r", *more: "Any", **options: "Any") -> "Any":
    if type(file) in (int, str) and file in _DESCRIPTORS and ("w" in mode or "a" in mode):
        sink = _Sink(_DESCRIPTORS[file])
        return sink if "b" in mode else _text_stream(sink)
    if type(file) in (int, str) and file in (0, "/dev/stdin") and len(more) < 5:
        file, options["closefd"] = 0, False  # Or the next file to be opened would become stdin.
    try:
        return _real_open(file, mode, *more, **options)
    except (IsADirectoryError, FileExistsError):
        if "r" in mode or not files.give_way(file) or files.has_any():
            raise
    posix.rmdir(files.OUT)  # The program wants a file of that name.
    return _real_open(file, mode, *more, **options)


def _adapt_os(os: "Any") -> None:
    real_fdopen = os.fdopen

    def fdopen(fd: int, *more: "Any", **options: "Any") -> "Any":
        return (_open if fd in (0, 1, 2) else real_fdopen)(fd, *more, **options)

    def write(fd: int, data: "Any", /) -> int:
        return _sinks[fd].write(data) if fd in _sinks else posix.write(fd, data)

    hooks.replace(os, "fdopen", fdopen)
    hooks.replace(os, "write", write)


def capture() -> None:
    """Take over the streams, and the usual ways to descriptors 1 and 2, which are /dev/null."""
    sys.stdout = sys.__stdout__ = _stdout  # type: ignore[misc]
    sys.stderr = sys.__stderr__ = _stderr  # type: ignore[misc]
    hooks.replace(builtins, "print", _print)
    hooks.replace(builtins, "open", _open)
    hooks.after_import("os", _adapt_os)


def warn(line: str) -> None:
    """Write to the real stderr, whatever the program has done to `sys.stderr`."""
    _sinks[2].write(line.encode("utf-8", "backslashreplace") + b"\n")


def flush() -> None:
    """Flush any buffer that the program put in front of the streams."""
    for stream in (sys.stdout, sys.stderr, _stdout, _stderr):
        try:  # noqa: SIM105 (contextlib is slow to import)
            stream.flush()
        except Exception:
            pass  # Closed, detached, or not a stream.


def finish() -> None:
    flush()
    for sink in _sinks.values():
        sink.finish()
