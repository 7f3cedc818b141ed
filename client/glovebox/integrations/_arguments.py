"""A call's arguments, before and after a framework checks them."""

import base64
import collections
import contextlib
import enum
import operator
from collections.abc import Callable, Mapping, Set
from typing import Any

from .. import Tool, ToolError
from .._protocol.calls import Arguments
from .._tools.checks import decode
from .._tools.forms import as_json
from .._tools.signature import Schema
from .._values.hashing import hash_cheaply
from .._values.names import python_name
from ._guarding import Marks

_PLAIN = (str, bool, int, float)


class FrameworkTool(Tool):
    """A framework checks its arguments. This stops what such a check lets by in silence."""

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
            return dict(self._place_bytes(decoded, [schema]))
        return plain

    def _place_bytes(self, value: Any, schemas: list[Any]) -> Any:
        """As JSON, but bytes stay bytes unless their schema asks for base64."""
        if not has_bytes(value):
            return as_json(value)
        choices = self._choices(schemas)
        if isinstance(value, dict):
            members = [(c.get("properties", {}), c.get("additionalProperties")) for c in choices]
            return {
                key: self._place_bytes(item, [named.get(key, other) for named, other in members])
                for key, item in value.items()
            }
        if not isinstance(value, bytes):
            items = [s for c in choices for s in (c.get("items"), *c.get("prefixItems", ()))]
            return [self._place_bytes(item, items) for item in value]
        forms = {str(each.get("contentEncoding") or each.get("format")) for each in choices}
        if forms & {"base64", "byte"}:
            return base64.b64encode(value).decode()
        if "base64url" in forms:
            return base64.urlsafe_b64encode(value).decode()
        if "binary" in forms or not any("type" in each for each in choices):
            return value
        raise ToolError("invalid arguments: bytes were given where the tool takes none; pass text")

    def _choices(self, schemas: list[Any]) -> list[Schema]:
        """With all that they refer to or combine. A schema may refer to itself."""
        definitions = self.parameters.get("definitions", {}) | self.parameters.get("$defs", {})
        found: dict[int, Schema] = {}
        waiting = list(schemas)
        while waiting:
            if isinstance(each := waiting.pop(), dict) and id(each) not in found:
                found[id(each)] = each
                waiting += [*each.get("anyOf", ()), *each.get("oneOf", ()), *each.get("allOf", ())]
                waiting.append(definitions.get(each.get("$ref", "").rpartition("/")[2]))
        return list(found.values())


def has_bytes(value: object) -> bool:
    if isinstance(value, dict | list | tuple | set | frozenset):
        return any(map(has_bytes, value.values() if isinstance(value, dict) else value))
    return isinstance(value, bytes)


def changed_by_check(sent: dict[str, Any], checked: dict[str, Any]) -> dict[str, Any] | None:
    """What was sent, with each string, number and boolean as the tool gets it, if any differs.

    A framework's check turns "false" into False, and a validator may do more.
    """
    if len(checked) == 1 and not isinstance(sent.get(name := min(checked)), dict):
        checked = checked | _members(checked[name])  # A lone model's fields are sent bare.
    received: dict[str, Any] = _as_received(sent, checked)
    return None if received is sent else received


def _as_received(sent: Any, checked: Any) -> Any:
    """Returns `sent` itself if nothing in it has changed."""
    if isinstance(sent, dict):
        members = _members(checked)
        parts = {key: _as_received(item, members.get(key)) for key, item in sent.items()}
        return sent if all(parts[key] is sent[key] for key in sent) else parts
    if isinstance(sent, list) and isinstance(checked, Set):
        is_plain = all(type(each) in _PLAIN for each in (*sent, *checked))
        is_same = not is_plain or (hash_cheaply(sent, set) and checked == {*sent})
        return sent if is_same else [*checked]
    if isinstance(checked, list | tuple | collections.deque):
        if isinstance(sent, list) and len(sent) == len(checked):
            items = [*map(_as_received, sent, checked)]
            return sent if all(map(operator.is_, items, sent)) else items
        with contextlib.suppress(TypeError, ValueError):
            return as_json([*checked])
    value = checked.value if isinstance(checked, enum.Enum) else checked
    if type(value) not in _PLAIN:
        return sent
    return sent if value == sent and (type(value) is bool) == (type(sent) is bool) else value


def _members(checked: Any) -> dict[str, Any]:
    """By each name under which one may have been sent."""
    if isinstance(checked, Mapping):
        return {str(key): member for key, member in checked.items()}
    names = getattr(checked, "__dataclass_fields__", None) or getattr(checked, "__dict__", ())
    members = {name: getattr(checked, name, None) for name in names}
    fields = getattr(checked, "__pydantic_fields__", {}).items()
    aliases = ((field.validation_alias, members.get(name)) for name, field in fields)
    return members | {alias: member for alias, member in aliases if isinstance(alias, str)}
