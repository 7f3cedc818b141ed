"""A framework's tool. Its arguments are made to fit its schema before a hook or a guard sees them.

The framework checks them later, and would by then turn "false" into False in silence.
"""

import base64
import contextlib
import json
import math
from collections.abc import Callable
from typing import Any

from .. import Tool, ToolError
from .._protocol.calls import Arguments
from .._tools.checks import decode
from .._tools.forms import as_json
from .._tools.signature import Schema
from .._values.names import python_name
from ._guarding import Marks

_KINDS = {str: {"string"}, bool: {"boolean"}, int: {"integer", "number"}, float: {"number"}}
_COMBINERS = ("anyOf", "oneOf", "allOf")
MAX_NUMBER_CHARS = 400


class FrameworkTool(Tool):
    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        description: str | None,
        parameters: Schema,
        marks: Marks,
        returns: Schema | None = None,
    ) -> None:
        super().__init__(
            function,
            name=python_name(name),
            description=description or "",
            awaitable=False,
            parameters=parameters,
            returns=returns,
            **marks,
        )

    def _check(self, arguments: Arguments) -> dict[str, Any]:
        plain, schema = super()._check(arguments), self.parameters
        is_open = schema.get("additionalProperties") or schema.get("patternProperties")
        if not is_open and (unknown := plain.keys() - schema.get("properties", plain).keys()):
            raise ToolError(f"invalid arguments: there is none named {min(unknown)}")
        if arguments.has_tags and has_bytes(decoded := decode(arguments)):
            plain = _json_or_bytes(decoded)
        place = _Place([schema], schema.get("definitions", {}) | schema.get("$defs", {}))
        return {name: place.at(name).fit(value, name) for name, value in plain.items()}


def has_bytes(value: object) -> bool:
    if isinstance(value, dict | list | tuple | set | frozenset):
        return any(map(has_bytes, value.values() if isinstance(value, dict) else value))
    return isinstance(value, bytes)


def _json_or_bytes(value: Any) -> Any:
    if not has_bytes(value):
        return as_json(value)
    if isinstance(value, dict):
        return {key: _json_or_bytes(item) for key, item in value.items()}
    return value if isinstance(value, bytes) else [*map(_json_or_bytes, value)]


def _of_member(schema: Schema, name: object) -> Any:
    return schema.get("properties", {}).get(name, schema.get("additionalProperties"))


def _of_item(schema: Schema, at: Any) -> Any:
    return dict(enumerate(schema.get("prefixItems", ()))).get(at, schema.get("items"))


class _Place:
    """The schemas that one part of the arguments may follow. A schema may refer to itself."""

    def __init__(self, schemas: list[Any], definitions: dict[str, Any]) -> None:
        self._definitions = definitions
        self._parts: dict[object, _Place] = {}
        found: dict[int, Schema] = {}
        is_open = False
        while schemas:
            if isinstance(each := schemas.pop(), dict) and id(each) not in found:
                found[id(each)] = each
                inner = [part for name in _COMBINERS for part in each.get(name, ())]
                if "$ref" in each:
                    inner.append(definitions.get(each["$ref"].rpartition("/")[2], True))
                schemas += inner
                is_open |= not inner and "type" not in each
            is_open |= each is True
        self._choices = choices = [*found.values()]
        kinds = (each["type"] for each in choices if "type" in each)
        self._kinds = {name for kind in kinds for name in ([kind] if type(kind) is str else kind)}
        self._is_open = is_open or not self._kinds
        self._keys = {key for each in choices for key in each.get("properties", ())}
        self._keys.update(at for each in choices for at in range(len(each.get("prefixItems", ()))))

    def at(self, key: object, *, is_item: bool = False) -> "_Place":
        """All the members that no schema names share one place, and so do all such items."""
        key = key if key in self._keys else None
        if (key, is_item) not in self._parts:
            schemas = [(_of_item if is_item else _of_member)(each, key) for each in self._choices]
            self._parts[key, is_item] = _Place(schemas, self._definitions)
        return self._parts[key, is_item]

    def fit(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: self.at(key).fit(item, name) for key, item in value.items()}
        if isinstance(value, list):
            return [self.at(at, is_item=True).fit(item, name) for at, item in enumerate(value)]
        if isinstance(value, bytes):
            return self._fit_bytes(value)
        if value is None or self._is_open or self._takes(value):
            return value
        if isinstance(value, str) and len(value) <= MAX_NUMBER_CHARS:  # A Decimal is one by now.
            with contextlib.suppress(ValueError):
                if self._takes(meant := json.loads(value)):
                    return meant
        wanted = " or ".join(sorted(self._kinds))
        raise ToolError(f"invalid arguments: {name}: {value!r:.40} is not of the type {wanted}")

    def _takes(self, value: object) -> bool:
        if type(value) is float and not math.isfinite(value):
            return False
        kind = int if type(value) is float and value.is_integer() else type(value)
        return not self._kinds.isdisjoint(_KINDS.get(kind, ()))

    def _fit_bytes(self, value: bytes) -> bytes | str:
        """Bytes stay bytes unless their schema asks for base64."""
        forms = {str(each.get("contentEncoding") or each.get("format")) for each in self._choices}
        if forms & {"base64", "byte"}:
            return base64.b64encode(value).decode()
        if "base64url" in forms:
            return base64.urlsafe_b64encode(value).decode()
        if "binary" in forms or self._is_open:
            return value
        raise ToolError("invalid arguments: bytes were given where the tool takes none; pass text")
