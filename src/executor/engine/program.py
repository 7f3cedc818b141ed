"""One program from its request to its response, ended the way that the interpreter would end it."""

import _io
import _thread
import atexit
import gc
import sys

from . import codec, failure, files, language, names, source, streams, transfers
from .channel import channel
from .errors import ResultTooLarge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CO_COROUTINE = 0x80
_RECURSION_LIMIT = sys.getrecursionlimit()
_RESPONSE = b'{"jsonrpc":"2.0","id":1,"result":{"status":"%b"%b}}'
_THREAD_ADVICE = "The sandbox limits threads (--max-threads); use fewer, or use asyncio."


def answer(request: "Any", rehearsal: bool = False) -> bytes:
    """Run the request's program and return the response. A rehearsal ends nothing."""
    transfers.offer = request["params"].get("transfers")
    members = _run(request["params"], rehearsal)  # Each is already JSON.
    if not rehearsal:
        _await_exit()
    _finalise()
    limit = channel.max_frame_bytes
    try:
        # With transfers, the files and the value each take a quarter at most, beside the output.
        share = limit if transfers.offer is None else limit // 4
        if returned := files.collect(share):
            members["files"] = codec.encode(returned)
        if "value" in members:
            members["value"] = transfers.fit(members["value"], share)
        response = _respond(members)
        if len(response) > limit:
            sizes = (f"{name} ({len(data)} bytes)" for name, data in members.items())
            raise ResultTooLarge(" and ".join(sizes), limit)
    except (ResultTooLarge, OSError, MemoryError) as error:
        # The program's own failure is the one to fix first.
        response = _respond({"error": members.get("error") or _describe(error)})
    return response


def _respond(members: dict[str, bytes]) -> bytes:
    rest = b"".join([b',"%b":%b' % (name.encode(), data) for name, data in members.items()])
    return _RESPONSE % (b"error" if "error" in members else b"completed", rest)


def _run(params: "dict[str, Any]", rehearsal: bool) -> dict[str, bytes]:
    try:
        value = _execute(params, rehearsal)
        if type(value).__name__ == "coroutine":  # Python's own warning would point at the engine.
            print(
                f"RuntimeWarning: coroutine {value.__name__!r} was never awaited", file=sys.stderr
            )
            value = value.close()
        return {} if value is None else {"value": _encode_value(value)}
    except BaseException as error:
        sys.settrace(None)
        sys.setprofile(None)
        sys.setrecursionlimit(max(_RECURSION_LIMIT, sys.getrecursionlimit()))
        if not isinstance(error, SystemExit):
            failure.call_program_hook(error)
        elif error.code is None or (isinstance(error.code, int) and error.code == 0):
            return {}
        return {"error": _describe(error)}


def _execute(params: "dict[str, Any]", rehearsal: bool) -> "Any":
    main = sys.modules["__main__"] = type(sys)("__main__")
    variables = vars(main)
    inputs = transfers.resolve(params.get("inputs") or {})
    variables.update(names.make_globals(inputs, params.get("tools") or []))
    variables.update(__builtins__=language.enforced.builtins, __file__=source.FILENAME)
    files.unpack(params.get("files") or {}, (transfers.offer or {}).get("files") or {})
    if not rehearsal:
        files.make_out_folder()
    transfers.announce()
    text = source.decode(params["code"])
    failure.register_source(text)
    code = source.compile_program(text)
    if code.co_flags & _CO_COROUTINE:
        from . import eventloop

        eventloop.run_top_level(eval(code, variables))
    else:
        exec(code, variables)
    return variables.pop(source.VALUE, None)


def _encode_value(value: object) -> bytes:
    """A value that JSON can't carry is returned as its repr, the way a prompt would show it."""
    try:
        return codec.encode(value)
    except Exception:
        try:
            return codec.encode_text(repr(value))
        except Exception:
            return codec.encode_text(object.__repr__(value))


def _describe(error: BaseException) -> bytes:
    is_thread_limit = type(error) is RuntimeError and error.args == ("can't start new thread",)
    advice = _THREAD_ADVICE if is_thread_limit else language.enforced.explain(error)
    return codec.encode(failure.describe(error, advice, channel.max_frame_bytes))


def _await_exit() -> None:
    """Join threads and run exit handlers. Either can be done only once."""
    if _thread._count() and "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()


def _finalise() -> None:
    if files.has_any():
        _flush_open_files()
    sys.modules.pop("__main__", None)
    gc.collect()
    streams.finish()


def _flush_open_files() -> None:
    for each in gc.get_objects():
        if issubclass(type(each), _io._IOBase):
            try:  # noqa: SIM105
                each.flush()
            except Exception:
                pass  # Closed already, or the disk is full.
