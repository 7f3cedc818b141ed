"""The host's values for a program: JSON, with tags for bytes and None for what is missing."""

import base64
import dataclasses
import math
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from . import wire
from .tagged import KEY

_PLAIN = frozenset((type(None), bool, int, str))
_LIBRARIES = ("numpy", "pandas", "polars", "pyarrow")
_BINARY = (bytes, bytearray, memoryview)


class Final:
    """Return this from a tool to end the program, or the session's step, with `value`."""

    def __init__(self, value: object = None) -> None:
        self.value = value

    def __repr__(self) -> str:
        return f"Final({self.value!r})"


def encode_result(value: object) -> bytes:
    """Raises ValueError."""
    _refuse_nan(value)
    return _encode(value, depth=1)[1]


def encode_inputs(inputs: Mapping[str, Any]) -> tuple[Any, bytes]:
    """Returns the inputs with their tags, and the JSON of that. Raises ValueError."""
    if not inputs:
        return inputs, b"{}"
    for value in inputs.values():
        _refuse_nan(value)
    return _encode(inputs, depth=2)


def _refuse_nan(value: object) -> None:
    """Among other data a NaN is an empty cell. By itself it is more likely a mistake."""
    if isinstance(value, float) and math.isnan(value):
        raise ValueError("NaN is not a number; use None for what is missing")


def _encode(value: object, *, depth: int) -> tuple[Any, bytes]:
    if (data := wire.encode_if_plain(value, depth=depth)) and b'"$type":' not in data:
        return value, data
    try:
        if isinstance(value, Final):
            value = _tag("final", _Writer(keeps_types=True).write(value.value))
        else:
            value = _Writer().write(value)
    except TypeError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError(f"it is circular, or nested more than {wire.MAX_NESTING} deep") from None
    return value, wire.encode_payload(value, depth=depth)


def as_json(value: object, *, has_days: bool = False) -> Any:
    """A program's decoded value in the form that JSON Schema gives its type."""
    return _Writer(has_tags=False, has_days=has_days).write(value)


def has_bytes(value: object) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(has_bytes, value))
    return isinstance(value, _BINARY)


def _tag(name: str, value: object) -> dict[str, object]:
    return {KEY: name, "value": value}


@dataclasses.dataclass(frozen=True)
class _Writer:
    has_tags: bool = True
    keeps_types: bool = False  # Otherwise a date is a string and a set a list, as prompts say.
    has_days: bool = False  # A datetime at midnight stands for its date, as it does in pandas.

    def write(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if _is_missing(value):
            return None
        if isinstance(value, float):
            return (
                _tag("float", str(float(value))) if math.isinf(value) and self.has_tags else value
            )
        if isinstance(value, _BINARY):
            text = base64.b64encode(value).decode()
            return _tag("bytes", text) if self.has_tags else text
        if self.has_days and isinstance(value, datetime) and value.timetz() == time():
            return value.date().isoformat()
        if self.keeps_types and (tagged := self._with_type(value)):
            return tagged
        if isinstance(value, dict):
            return self._dict(value)
        if isinstance(value, list | tuple | set | frozenset | deque | Iterator):
            return list(map(self.write, value))
        return self.write(_simplified(value))

    def _dict(self, value: dict[Any, Any]) -> Any:
        if self.keeps_types and not all(type(key) is str for key in value):
            return _tag("dict", [[self.write(k), self.write(v)] for k, v in value.items()])
        members = dict(zip(map(_key, value), map(self.write, value.values()), strict=True))
        return _tag("dict", list(members.items())) if KEY in members and self.has_tags else members

    def _with_type(self, value: Any) -> object:
        kind: Any
        for kind in (datetime, date, time):
            if isinstance(value, kind):
                return _tag(kind.__name__, kind.isoformat(value))
        if isinstance(value, timedelta):
            return _tag("timedelta", [value.days, value.seconds, value.microseconds])
        if isinstance(value, set | frozenset):
            return _tag("set", list(map(self.write, value)))
        return _tag("decimal", str(value)) if isinstance(value, Decimal) else None


def _is_missing(value: object) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return type(value).__name__ in ("NaTType", "NAType")


def _key(key: Any) -> Any:
    if type(key) in _PLAIN or _is_missing(key):
        return key if type(key) in _PLAIN else None
    return next(iter(to_jsonable_python({key: None}, fallback=_from_library)))


def _simplified(value: Any) -> Any:
    """One step towards JSON. pydantic would take bytes for text, so it never sees any."""
    if isinstance(value, BaseModel) and "ser_json_bytes" not in value.model_config:
        if has_bytes(members := value.model_dump(by_alias=True)):
            return members
    elif dataclasses.is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif not isinstance(value, BaseModel | date | timedelta) and (
        hasattr(value, "keys") or type(value).__module__.startswith(_LIBRARIES)
    ):
        return _from_library(value)
    return to_jsonable_python(value, fallback=_from_library)


def _from_library(value: Any) -> Any:
    """A table goes by columns, which is what the libraries' constructors take."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "pandas" and name in ("Interval", "Period"):
        return str(value)
    if library == "pandas" and name in ("DataFrame", "Series"):
        return _from_pandas(value)
    if library == "polars" and name == "DataFrame":
        return value.to_dict(as_series=False)
    if library == "numpy" and value.dtype.kind in "mM" and value.dtype.str.endswith("[ns]"):
        value = value.astype(f"{value.dtype.kind}8[us]")  # Or they would become integers.
    if hasattr(value, "keys"):  # mappings and database rows
        return dict(value)
    for method in ("to_pydict", "to_pylist", "as_py", "tolist", "to_list"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"JSON has no form for {name}")


def _from_pandas(value: Any) -> Any:
    if not value.index.is_unique:  # As after a concat. Its labels can't be keys.
        is_numbering = value.index.name is None and value.index.dtype.kind in "iu"
        value = value.reset_index(drop=is_numbering)
    if value.ndim == 2 and not value.columns.is_unique:
        raise TypeError("two columns of the table have the same name")
    return dict(value.items())
