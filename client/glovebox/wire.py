"""JSON-RPC messages to and from bytes. What a program put in one is untrusted."""

import base64
import json
from collections.abc import Mapping
from dataclasses import fields
from decimal import Decimal
from itertools import accumulate
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from .errors import BrokerError, ProtocolViolation, SandboxError, error_class
from .result import Dropped, ProgramError, Result, Usage

MAX_NESTING = 256

Message = dict[str, Any]
Counters = TypeVar("Counters", Dropped, Usage)

_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


def encode(**members: object) -> bytes:
    """Raises ValueError for what JSON cannot carry, or the broker would not parse."""
    message = {"jsonrpc": "2.0", **members}
    try:
        try:
            text = _dumps(message)
        except TypeError:
            text = _dumps(to_jsonable_python(message, fallback=_plain))
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    # Only a lone surrogate fails to encode, and its backslash form is its JSON escape.
    data = text.encode(errors="backslashreplace")
    if _too_deep(data):
        raise ValueError(f"it is nested more than {MAX_NESTING} deep")
    return data


def _plain(value: Any) -> object:
    if hasattr(value, "keys"):  # mappings, database rows, and pandas' tables with their index
        return dict(value)
    if hasattr(value, "tolist"):  # numpy's arrays and scalars
        return value.tolist()
    raise TypeError(f"JSON has no form for {type(value).__name__}")


def _too_deep(data: bytes) -> bool:
    if data.count(b"[") + data.count(b"{") <= MAX_NESTING:
        return False
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    outside_strings = b"".join(structure.split(b'"')[::2])
    return max(accumulate(map(_DEPTH_STEP.__getitem__, outside_strings))) > MAX_NESTING


def _integer(digits: str) -> int | Decimal:
    # int() refuses thousands of digits, as that takes quadratic time. Decimal is exact and linear.
    try:
        return int(digits)
    except ValueError:
        return Decimal(digits)


_loads = json.JSONDecoder(parse_int=_integer).decode


def decode(data: bytes) -> Message:
    try:
        message = _loads(data.decode())
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise BrokerError(f"the peer is not a glovebox broker: it sent {data[:80]!r}")
    return message


def encode_files(files: Mapping[str, bytes | str]) -> dict[str, str]:
    return {
        name: base64.b64encode(data.encode() if isinstance(data, str) else data).decode()
        for name, data in files.items()
    }


def decode_error(error: Message) -> SandboxError:
    return _with_output(error_class(error["code"])(error["message"]), error.get("data") or {})


def decode_result(result: Message) -> Result:
    try:
        error = _program_error(result["error"]) if "error" in result else None
        files = _files(result.get("files", {}))
    except ValueError as cause:
        violation = ProtocolViolation(f"the executor's result is malformed: {cause}")
        raise _with_output(violation, result) from None
    return Result(
        status=result["status"],
        stdout=result["stdout"],
        stderr=result["stderr"],
        value=result.get("value"),
        error=error,
        files=files,
        dropped=_counters(Dropped, result["dropped"]),
        usage=_counters(Usage, result["usage"]),
    )


def _with_output(error: SandboxError, data: Message) -> SandboxError:
    error.stdout = data.get("stdout", "")
    error.stderr = data.get("stderr", "")
    error.dropped = _counters(Dropped, data.get("dropped", {}))
    error.usage = _counters(Usage, data.get("usage", {}))
    return error


def _counters(kind: type[Counters], members: Message) -> Counters:
    return kind(*(members.get(field.name, 0) for field in fields(kind)))


def _strings(members: object, what: str) -> dict[str, str]:
    if not isinstance(members, dict) or not all(isinstance(v, str) for v in members.values()):
        raise ValueError(f"{what} is not an object of strings")
    return members


def _program_error(members: object) -> ProgramError:
    error = _strings(members, "error")
    return ProgramError(*(error.get(name, "") for name in ("type", "message", "traceback")))


def _files(members: object) -> dict[str, bytes]:
    """Callers will join these names to a folder, so none may lead out of it."""
    files = _strings(members, "files")
    for name in files:
        if "\0" in name or {"", ".", ".."} & set(name.split("/")):
            raise ValueError(f"{name[:80]!r} is not a plain relative path")
    return {name: base64.b64decode(data, validate=True) for name, data in files.items()}
