"""Writes a value as JSON, a little at a time, so that it takes no more memory than its text.

This uses the C half of `json`, because the Python half costs an executor milliseconds to import.
"""

import _json
import sys
from _operator import length_hint
from itertools import chain, islice

from . import nesting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

TAG = "$type"
SCALARS = frozenset((type(None), bool, int, float, str))
NUMBER_BYTES = 25  # The most that a float takes as text.

_CONTAINERS = frozenset((dict, list, tuple))
_BATCH = 1024
_MOST_AT_ONCE = 1 << 18  # In members and characters.
_MOST_LEVELS_AT_ONCE = 8
_LEVELS_OF_A_TABLE = 3  # Within a deep value, most longer looks would be in vain.


class ResultTooLarge(ValueError):
    __module__ = "__main__"  # Tracebacks then give the bare name, which is the protocol's.


class Writer:
    """Writes what JSON can carry. A subclass says in `simplify` what becomes of the rest."""

    leaves = SCALARS  # The types that the C encoder gets as they are, and passes to `simplify`.

    def __init__(self, most_bytes: int = sys.maxsize) -> None:
        self.most_bytes = most_bytes
        self.has_changed_any = False  # Tags would have written it otherwise.
        self._out = bytearray()
        self._path: set[int] = set()
        self._deepest = 0

    def encode(self, value: object) -> bytes:
        """Raise TypeError or ValueError for what can't be written."""
        if value is None or (type(value) is int and value.bit_length() < 64):
            self._make_room(len(text := b"null" if value is None else b"%d" % value))
            return text
        try:
            self.write(value)
        except RecursionError:
            raise ValueError(nesting.TOO_DEEP) from None
        text, self._out = bytes(self._out), bytearray()
        if self._deepest + 2 * _MOST_LEVELS_AT_ONCE > nesting.MAX_DEPTH:
            nesting.check(text)
        return text

    def simplify(self, value: "Any") -> "Any":
        """Return a scalar, a dict whose keys are strings, or any other iterable for an array."""
        if isinstance(value, dict):
            return self.with_text_keys(value)
        if value is None or isinstance(value, list | tuple | str | int | float):
            self.has_changed_any |= hasattr(value, "_fields") or hasattr(value, "n_fields")
            return value
        is_numpy = type(value).__module__ == "numpy" and hasattr(value, "tolist")
        if is_numpy and value.size <= self.most_bytes // NUMBER_BYTES:
            self.has_changed_any |= bool(value.dtype.names)
            if value.dtype.kind not in "mM" and value.ndim:
                return rows_of(value)
            if value.dtype.kind not in "mM" and type(plain := value.tolist()) is not type(value):
                return self.simplify(plain)
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")

    def with_text_keys(self, value: "Any") -> "dict[str, Any]":
        if has_text_keys(value):
            self.has_changed_any |= TAG in value
            return value  # type: ignore[no-any-return]
        self.has_changed_any = True
        members = {self.key_text(key): member for key, member in value.items()}
        if len(members) < len(value):
            raise ValueError("two keys of a dict would become the same string")
        return members

    def key_text(self, key: object) -> str:
        if not isinstance(key, str | int | float | None):
            raise TypeError(f"keys must be strings or numbers, not {type(key).__name__}")
        return key if isinstance(key, str) else self._dump(key).decode()

    def write(self, value: object) -> None:
        if self._write_at_once(value):
            return
        if id(value) in self._path:
            raise ValueError(nesting.TOO_DEEP)
        self._path.add(id(value))
        try:
            self._deepest = max(self._deepest, len(self._path))
            simple = self.simplify(value)
            if isinstance(simple, dict):
                self._write_members(simple.items(), b"{}")
            elif simple is None or isinstance(simple, str | int | float):
                self._put(self._dump(simple))
            else:
                self._write_members(simple, b"[]")
        finally:
            self._path.remove(id(value))

    def _write_members(self, members: "Iterable[Any]", brackets: bytes) -> None:
        self._put(brackets[:1])
        start, remaining, is_object = len(self._out), iter(members), brackets == b"{}"
        while batch := [*islice(remaining, _BATCH)]:
            at = len(self._out)
            if len(batch) > 1 and self._write_at_once(dict(batch) if is_object else batch):
                del self._out[at]
                self._out[-1:] = b","
                continue
            for member in batch:
                if is_object:
                    self._put(encode_text(member[0]) + b":")
                self.write(member[1] if is_object else member)
                self._put(b",")
        self._out[max(start, len(self._out) - 1) :] = brackets[1:]

    def _write_at_once(self, value: object) -> bool:
        try:
            if not self._is_small_and_plain(value):
                return False
            text = self._dump(value)
        except ValueError:  # It holds a NaN, say, which `simplify` must see.
            return False
        self._put(text)
        return True

    def _is_small_and_plain(self, value: object) -> bool:
        """Whether the C encoder would write it faithfully. It looks at one level at a time."""
        level: list[Any] = [value]
        size = 0
        is_deep = len(self._path) >= _MOST_LEVELS_AT_ONCE
        for _ in range(_LEVELS_OF_A_TABLE if is_deep else _MOST_LEVELS_AT_ONCE):
            kinds = {*map(type, level)}
            if not kinds - self.leaves <= _CONTAINERS:
                return False
            if (size := size + sum(map(length_hint, level))) > _MOST_AT_ONCE:
                return False
            if kinds <= self.leaves:
                return True
            dicts = [each for each in level if type(each) is dict] if dict in kinds else []
            if any(TAG in each for each in dicts) or not has_text_keys(chain(*dicts)):
                return False
            lists = [each for each in level if type(each) is list or type(each) is tuple]
            level = [*chain(*lists, *map(dict.values, dicts))]
        return False

    def _dump(self, value: object) -> bytes:
        if isinstance(value, int) and value.bit_length() > 2000:  # `str` may refuse its digits.
            from decimal import Decimal

            return str(Decimal(value)).encode()
        if isinstance(value, str):
            self._make_room(len(value))
            return encode_text(value)
        encoder = _json.make_encoder(
            None, self.simplify, _json.encode_basestring, None, ":", ",", False, False, False
        )
        return "".join(encoder(value, 0)).encode("utf-8", "backslashreplace")

    def _put(self, text: bytes) -> None:
        self._make_room(len(text))
        self._out += text

    def _make_room(self, size: int) -> None:
        if len(self._out) + size > self.most_bytes:
            raise ResultTooLarge(f"the value takes more than {self.most_bytes} bytes as JSON")


def encode_text(text: str) -> bytes:
    # Only a lone surrogate has no UTF-8, and Python's escape for one is also JSON's.
    return _json.encode_basestring(text).encode("utf-8", "backslashreplace")


def has_text_keys(keys: "Iterable[object]") -> bool:
    return all(issubclass(kind, str) for kind in {*map(type, keys)})


def rows_of(array: "Any") -> "Iterable[Any]":
    """A numpy array's members along its first axis, with no list of all of them."""
    step = 1 + _BATCH * len(array) // max(array.size, 1)
    return chain.from_iterable(array[at : at + step].tolist() for at in range(0, len(array), step))


def safe_repr(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return object.__repr__(value)
