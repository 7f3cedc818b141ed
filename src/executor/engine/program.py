"""One program from its request to its response, ended the way that the interpreter would end it."""

import _thread
import atexit
import gc
import sys

from . import (
    calls,
    codec,
    failure,
    files,
    language,
    names,
    outputs,
    source,
    stdin,
    streams,
    transfers,
)
from .channel import channel
from .errors import ResultTooLarge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CO_COROUTINE = 0x80
_RECURSION_LIMIT = sys.getrecursionlimit()
_RESPONSE = b'{"jsonrpc":"2.0","id":1,"result":{"status":"%b"%b}}'
_THREAD_ADVICE = "The sandbox limits threads (--max-threads); use fewer, or use asyncio."

_is_rehearsal = False


def answer(request: "Any", rehearsal: bool = False) -> bytes:
    """Run the program of a plain run and return the response. A rehearsal ends nothing."""
    global _is_rehearsal
    _is_rehearsal = rehearsal
    step = calls.begin_step(request["params"])
    try:
        members = run(step, request["params"], make_main(), source.FILENAME)
    except BaseException as error:
        members = report(error)
    if not rehearsal:
        _await_exit()
    _finalise()
    _is_rehearsal = False
    return respond(step, members)


def make_main() -> "dict[str, Any]":
    """Return the variables of a new `__main__`."""
    main = sys.modules["__main__"] = type(sys)("__main__")
    vars(main).update(names.PROVIDED, __builtins__=language.enforced.builtins)
    return vars(main)


def run(
    step: calls.Step, params: "dict[str, Any]", variables: "dict[str, Any]", filename: str
) -> dict[str, bytes]:
    """Return the members of the result, each already JSON, or raise what the program raises."""
    _set_up(step, params, variables)
    variables["__file__"] = filename
    text = source.decode(params["code"])
    failure.register_source(filename, text)
    code = source.compile_program(filename, text)
    if code.co_flags & _CO_COROUTINE:
        from . import eventloop

        eventloop.run_top_level(eval(code, variables), keeps_loop=filename != source.FILENAME)
    else:
        exec(code, variables)
    value = variables.pop(source.VALUE, None)
    if type(value).__name__ == "coroutine":  # Python's own warning would point at the engine.
        print(f"RuntimeWarning: coroutine {value.__name__!r} was never awaited", file=sys.stderr)
        value = value.close()
    return {} if value is None else {"value": _encode_value(value)}


def _set_up(step: calls.Step, params: "dict[str, Any]", variables: "dict[str, Any]") -> None:
    inputs = transfers.resolve(step, params.get("inputs") or {})
    given = names.make_globals(inputs, params.get("tools") or [])
    files.unpack(step, params.get("files") or {})
    stdin.provide(step, params.get("stdin"))
    if not _is_rehearsal:
        files.make_out_folder()
    names.bind(variables, *given)
    transfers.announce(step)


def report(error: BaseException) -> dict[str, bytes]:
    """Return the members of the result of a program that raised."""
    sys.settrace(None)
    sys.setprofile(None)
    sys.setrecursionlimit(max(_RECURSION_LIMIT, sys.getrecursionlimit()))
    if not isinstance(error, SystemExit):
        failure.call_program_hook(error)
    elif error.code is None or (isinstance(error.code, int) and error.code == 0):
        return {}
    return {"error": _describe(error)}


def respond(step: calls.Step, members: dict[str, bytes]) -> bytes:
    """Add the files to the result, and return the response."""
    limit = channel.max_frame_bytes
    # With transfers, the files and the value each take a quarter at most, beside the output.
    share = limit if step.transfers is None else limit // 4
    try:
        returned = outputs.collect(step, share)
    except (ResultTooLarge, OSError, MemoryError) as error:
        return _give_up(members, error)
    try:
        if returned:
            members["files"] = codec.encode(returned)
        if "value" in members:
            members["value"] = transfers.fit(step, members["value"], share)
        response = _join(members)
        if len(response) > limit:
            sizes = (f"{name} ({len(data)} bytes)" for name, data in members.items())
            raise ResultTooLarge(" and ".join(sizes), limit)
    except (ResultTooLarge, OSError, MemoryError) as error:
        if members.keys() != {"files"}:
            outputs.settle(were_delivered=False)  # By themselves they may fit the next step's.
        return _give_up(members, error)
    return response


def _give_up(members: dict[str, bytes], error: BaseException) -> bytes:
    """The program's own failure is the one to fix first."""
    return _join({"error": members.get("error") or _describe(error)})


def _join(members: dict[str, bytes]) -> bytes:
    rest = b"".join([b',"%b":%b' % (name.encode(), data) for name, data in members.items()])
    return _RESPONSE % (b"error" if "error" in members else b"completed", rest)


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
    outputs.flush_open_files()
    sys.modules.pop("__main__", None)
    gc.collect()
    streams.finish()
