"""JSON-RPC messages to and from bytes. What a program put in one is untrusted."""

import base64
import json
from decimal import Decimal
from itertools import accumulate
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from .errors import BrokerError, ProtocolViolation, SandboxError, SessionOver, error_class
from .result import Dropped, ProgramError, Result, Usage

MAX_NESTING = 256
MAX_PATH_CHARS = 4096
INVALID_ENVELOPE = -32600

Message = dict[str, Any]
Counters = TypeVar("Counters", Dropped, Usage)

_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


def encode(**members: object) -> bytes:
    return encode_payload({"jsonrpc": "2.0", **members}, depth=0)


def encode_result(call_id: int, payload: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","id":%d,"result":%b}' % (call_id, payload)


def encode_payload(value: object, *, depth: int) -> bytes:
    """Raises ValueError for what JSON cannot carry, or the broker would not parse at that depth."""
    try:
        try:
            text = _dumps(value)
        except TypeError:
            text = _dumps(to_jsonable_python(value, fallback=_plain))
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    return _finish(text, depth)


def encode_if_plain(value: object, *, depth: int) -> bytes | None:
    """None unless the value is JSON as it stands."""
    try:
        text = _dumps(value)
    except (TypeError, ValueError, RecursionError):
        return None
    return _finish(text, depth)


def _finish(text: str, depth: int) -> bytes:
    # Only a lone surrogate fails to encode, and its backslash form is its JSON escape.
    data = text.encode(errors="backslashreplace")
    _check_nesting(data, MAX_NESTING - depth)
    return data


def _plain(value: Any) -> object:
    if hasattr(value, "keys"):  # mappings, database rows, and pandas' tables with their index
        return dict(value)
    if hasattr(value, "tolist"):  # numpy's arrays and scalars
        return value.tolist()
    raise TypeError(f"JSON has no form for {type(value).__name__}")


def _check_nesting(data: bytes | bytearray, most: int) -> None:
    if data.count(b"[") + data.count(b"{") <= most:
        return
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    # Most strings hold no bracket. Dropping those first keeps the list of pieces short.
    outside_strings = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    if max(accumulate(map(_DEPTH_STEP.__getitem__, outside_strings)), default=0) > most:
        raise ValueError(f"it is nested more than {MAX_NESTING} deep")


def _integer(digits: str) -> int | Decimal:
    # int() refuses thousands of digits, as that takes quadratic time. Decimal is exact and linear.
    try:
        return int(digits)
    except ValueError:
        return Decimal(digits)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_loads = json.JSONDecoder(parse_int=_integer, parse_constant=_refuse_constant).decode


def decode(data: bytes) -> Message:
    try:
        message = _loads(data.decode())
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise BrokerError(f"the peer is not a glovebox broker: it sent {data[:80]!r}")
    return message


def decode_payload(data: bytes | bytearray) -> Any:
    """For JSON that came in pieces, which the broker has not checked. Raises ValueError."""
    _check_nesting(data, MAX_NESTING)
    return _loads(data.decode())


def decode_error(error: Message) -> SandboxError:
    # The broker says that of a step when the connection's session has ended.
    is_stray = error["code"] == INVALID_ENVELOPE and error["message"].startswith("step:")
    kind = SessionOver if is_stray else error_class(error["code"])
    return with_output(kind(error["message"]), error.get("data") or {})


def decode_result(result: Message) -> Result:
    try:
        error = _program_error(result["error"]) if "error" in result else None
        files = _files(result["files"]) if "files" in result else {}
    except ValueError as cause:
        violation = ProtocolViolation(f"the executor's result is malformed: {cause}")
        raise with_output(violation, result) from None
    return Result(
        status=result["status"],
        stdout=result["stdout"],
        stderr=result["stderr"],
        value=result.get("value"),
        data=result.get("value"),
        error=error,
        files=files,
        dropped=_counters(Dropped, result["dropped"]),
        usage=_counters(Usage, result["usage"]),
    )


def with_output(error: SandboxError, data: Message) -> SandboxError:
    error.stdout = data.get("stdout", "")
    error.stderr = data.get("stderr", "")
    error.dropped = _counters(Dropped, data.get("dropped", {}))
    error.usage = _counters(Usage, data.get("usage", {}))
    error.session_over |= data.get("session") == "over"
    return error


def _counters(kind: type[Counters], members: Message) -> Counters:
    return kind(*[members.get(name, 0) for name in kind.__match_args__])


def _strings(members: object, what: str) -> dict[str, str]:
    if not isinstance(members, dict) or not all(isinstance(v, str) for v in members.values()):
        raise ValueError(f"{what} is not an object of strings")
    return members


def _program_error(members: object) -> ProgramError:
    error = _strings(members, "error")
    return ProgramError(*(error.get(name, "") for name in ("type", "message", "traceback")))


def is_plain_path(name: str) -> bool:
    """Callers will join a file's name to a folder, so none may lead out of it."""
    return (
        len(name) <= MAX_PATH_CHARS
        and "\0" not in name
        and {"", ".", ".."}.isdisjoint(name.split("/"))
    )


def _files(members: object) -> dict[str, bytes]:
    files = _strings(members, "files")
    for name in files:
        if not is_plain_path(name):
            raise ValueError(f"{name[:80]!r} is not a plain relative path")
    return {name: base64.b64decode(data, validate=True) for name, data in files.items()}
