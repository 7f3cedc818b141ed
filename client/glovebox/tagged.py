"""Reads the tagged values that a program sent. It may have forged them, so each is checked."""

import base64
import json
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

KEY = "$type"
# Keys that share a hash make a set or dict quadratic, and so does a huge number its conversions.
MAX_SHARED_HASHES = 64
MAX_DIGITS = 4300
MAX_KEY_DEPTH = 8  # or each set around a list would walk all of it again


class Table(list[dict[str, Any]]):
    """A program's table: a dict for each row, with None for what is missing.

    `total_rows` is above its length if the table was too large to come whole.
    """

    def __init__(
        self, rows: Iterable[dict[str, Any]] = (), columns: Iterable[str] = (), total_rows: int = 0
    ) -> None:
        super().__init__(rows)
        self.columns = list(columns)
        self.total_rows = max(total_rows, len(self))


def decode(value: Any) -> Any:
    """Raises ValueError for a tag that is unknown or malformed."""
    try:
        return _decode(value)
    except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError):
        raise ValueError("a tagged value is malformed") from None


def repeated_bytes(value: Any) -> int:
    """How much JSON a decoded value's tables gain when each row spells out its columns' names."""
    if type(value) is dict:
        value = list(value.values())
    if not isinstance(value, list):
        return 0
    own = len(value) * len(json.dumps(value.columns)) if type(value) is Table else 0
    return own + sum(map(repeated_bytes, value))


def _decode(value: Any) -> Any:
    if type(value) is list:
        return list(map(_decode, value))
    if type(value) is not dict:
        return value
    if KEY not in value:
        return dict(zip(value, map(_decode, value.values()), strict=True))
    if value[KEY] == "table":
        return _table(value["columns"], _decode(value["value"]), value["total_rows"])
    kind, read = _READERS[value[KEY]]
    content = _checked(value["value"], kind)
    return read(list(map(_decode, content)) if kind is list else content)


def _checked(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError
    return value


def _table(columns: Any, rows: Any, total_rows: Any) -> Table:
    names = [_checked(name, str) for name in _checked(columns, list)]
    records = (dict(zip(names, _checked(row, list), strict=True)) for row in _checked(rows, list))
    return Table(records, names, _checked(total_rows, int))


def _decimal(text: str) -> Decimal | str:
    number = Decimal(text)
    is_tame = len(text) <= MAX_DIGITS and abs(number.adjusted()) <= MAX_DIGITS
    return number if is_tame and not number.is_nan() else text


def _frozen(value: Any, depth: int = MAX_KEY_DEPTH) -> Any:
    if type(value) is list and depth:
        return tuple(_frozen(member, depth - 1) for member in value)
    return frozenset(value) if type(value) is set else value


def _as_keys(members: list[Any]) -> list[Any] | None:
    """None if they can't be the keys of a dict, or not cheaply."""
    keys = list(map(_frozen, members))
    try:
        shared = max(Counter(map(hash, keys)).values(), default=0)
    except TypeError:
        return None
    return keys if shared <= MAX_SHARED_HASHES else None


def _set(members: list[Any]) -> Any:
    keys = _as_keys(members)
    return members if keys is None else set(keys)


def _dict(pairs: list[Any]) -> Any:
    keys = _as_keys([key for key, _ in (_checked(pair, list) for pair in pairs)])
    return pairs if keys is None else dict(zip(keys, (value for _, value in pairs), strict=True))


_READERS: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "bytes": (str, lambda text: base64.b64decode(text, validate=True)),
    "date": (str, date.fromisoformat),
    "datetime": (str, datetime.fromisoformat),
    "decimal": (str, _decimal),
    "dict": (list, _dict),
    "float": (str, {"inf": float("inf"), "-inf": float("-inf")}.__getitem__),
    "set": (list, _set),
    "time": (str, time.fromisoformat),
    "timedelta": (list, lambda parts: timedelta(*(_checked(part, int) for part in parts))),
}
