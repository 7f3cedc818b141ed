"""A host function as a tool: its schema for the prompt, and the check of its arguments."""

import functools
import inspect
import json
import keyword
import unicodedata
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NotRequired

import typing_extensions
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo

from .errors import ToolError

MAX_REPORTED_FAULTS = 10

Schema = dict[str, Any]


class Tool:
    """A function that programs may call. Wrap one yourself only to change how it appears.

    `awaitable` says whether the program awaits the call; by default it does if the function is
    async. With `parameters`, a JSON Schema, the function receives the arguments unchecked as one
    dict: that is for passing calls on to a service that checks them.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        awaitable: bool | None = None,
        parameters: Schema | None = None,
        returns: Schema | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"a tool must be a function, not {function!r}")
        inner = function.func if isinstance(function, functools.partial) else function
        self.function = function
        self.name = _checked_name(name or getattr(inner, "__name__", type(inner).__name__))
        self.description = (inspect.getdoc(inner) or "") if description is None else description
        self.is_async = is_async(function)
        self.awaitable = self.is_async if awaitable is None else awaitable
        self._signature: _Signature | None = None
        if parameters is None:
            self._signature = _Signature(self.name, function)
            parameters = self._signature.parameters_schema()
            returns = returns or self._signature.returns_schema()
        self.parameters: Schema = parameters
        self.returns: Schema = returns or {}

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the function's types. Raises ToolError if they do not fit."""
        try:
            text = json.dumps(arguments, allow_nan=False)
        except (TypeError, ValueError):
            raise ToolError("invalid arguments: a number is too large") from None
        return self._signature.check(text) if self._signature else arguments

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        """The call, ready to make, with arguments that `check` returned."""
        if not self._signature:
            return functools.partial(self.function, arguments)
        keywords = dict(arguments)
        leading = [keywords.pop(p.name, p.default) for p in self._signature.positional_only]
        return functools.partial(self.function, *leading, **keywords)


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _checked_name(name: str) -> str:
    spellable = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    if not spellable or keyword.iskeyword(name):
        raise ValueError(
            f"a program cannot call a tool named {name!r}; name it with Tool(function, name=...)"
        )
    return name


class _Signature:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        # What a partial fixes, such as a user or a key, is not the program's to see or change.
        self._fixed = set(function.keywords if isinstance(function, functools.partial) else ())
        try:
            signature = inspect.signature(function, eval_str=True)
            self._parameters = {
                key: p for key, p in signature.parameters.items() if key not in self._fixed
            }
            self._adapter = _adapter(name, self._parameters)
        except (NameError, ValueError, PydanticUserError) as error:
            raise TypeError(f"cannot check the arguments of the tool {name}: {error}") from error
        self._returns = signature.return_annotation
        self.positional_only = [p for p in self._parameters.values() if p.kind is p.POSITIONAL_ONLY]

    def check(self, text: str) -> dict[str, Any]:
        try:
            arguments = self._adapter.validate_json(text, strict=True)
        except ValidationError as error:
            faults = [
                f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}"
                for fault in error.errors(include_url=False)[:MAX_REPORTED_FAULTS]
            ]
            raise ToolError("invalid arguments: " + "; ".join(faults)) from None
        if fixed := self._fixed & arguments.keys():  # they could come in through **kwargs
            raise ToolError(f"invalid arguments: {min(fixed)}: Extra inputs are not permitted")
        return arguments

    def parameters_schema(self) -> Schema:
        schema = self._adapter.json_schema()
        for name, member in schema["properties"].items():
            default = self._parameters[name].default
            if default is None or type(default) in (bool, int, float, str):
                member["default"] = default
        return schema

    def returns_schema(self) -> Schema:
        try:
            return TypeAdapter(_annotation(self._returns)).json_schema(mode="serialization")
        except PydanticUserError:
            return {}  # only the prompt needs it


def _adapter(name: str, parameters: Mapping[str, inspect.Parameter]) -> TypeAdapter[dict[str, Any]]:
    members: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    for key, parameter in parameters.items():
        annotation = _annotation(parameter.annotation)
        if parameter.kind is parameter.VAR_KEYWORD:
            extra["extra_items"] = annotation
        elif isinstance(parameter.default, FieldInfo):
            members[key] = Annotated[annotation, parameter.default]
        elif parameter.default is not parameter.empty:
            members[key] = NotRequired[annotation]
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            members[key] = annotation
    typed_dict: Any = typing_extensions.TypedDict
    config = ConfigDict(extra="allow" if extra else "forbid")
    return TypeAdapter(with_config(config)(typed_dict(name, members, **extra)))


def _annotation(annotation: Any) -> Any:
    return Any if annotation is inspect.Parameter.empty else annotation
