"""A function's parameters: their schema, and the check of a call's arguments against them."""

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, NotRequired

import typing_extensions
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic_core import SchemaValidator

from . import values
from .errors import ToolError

MAX_REPORTED_FAULTS = 10
MAX_KEPT_VALIDATORS = 64
# pydantic keeps a record of each fault, with a copy of the keys that lead to it. That can take
# thousands of times the arguments' size, so above this size each collection stops at its first.
MAX_THOROUGH_CHARS = 8192
MAX_LISTED_FAULTS = 4096
COLLECTIONS = (
    *("list", "tuple", "deque", "set", "frozenset"),
    *("dict", "frozendict", "ordered-dict", "counter"),
)

Schema = dict[str, Any]


def as_text(arguments: object) -> str:
    try:
        return json.dumps(arguments, allow_nan=False)
    except (TypeError, ValueError):
        raise ToolError("invalid arguments: a number is too large") from None


class Signature:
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
        self._name = name
        self._validators: dict[object, SchemaValidator] = {}
        self.positional = [p.name for p in self.leading(has_rest=True)]
        self.rest = next(
            (k for k, p in self._parameters.items() if p.kind is p.VAR_POSITIONAL), None
        )

    def leading(self, has_rest: bool) -> list[inspect.Parameter]:
        """The parameters that must be passed by position."""
        last = (
            inspect.Parameter.POSITIONAL_OR_KEYWORD
            if has_rest
            else inspect.Parameter.POSITIONAL_ONLY
        )
        return [p for p in self._parameters.values() if p.kind <= last]

    def check(self, text: str) -> dict[str, Any]:
        is_small = len(text) <= MAX_THOROUGH_CHARS
        validator = self._adapter if is_small else self._validator_for(set(self._parameters))
        with _reporting_faults():
            return self._unfixed(validator.validate_json(text, strict=True))

    def check_decoded(self, decoded: dict[str, Any], plain: dict[str, Any]) -> dict[str, Any]:
        """A date or the like goes to the tool as it is if it fits, and otherwise in JSON's form."""
        checked: dict[str, Any] = {}
        with _reporting_faults():
            for key, value in decoded.items():
                if value != plain[key]:
                    checked[key] = self._check_one(key, value, plain[key])
            others = {key: value for key, value in plain.items() if key not in checked}
            validator = self._validator_for(self._parameters.keys() - checked.keys())
            return self._unfixed(validator.validate_json(as_text(others), strict=True) | checked)

    def _check_one(self, key: str, value: object, plain: object) -> Any:
        validator = self._validator_for({key} & self._parameters.keys())
        try:
            return validator.validate_python({key: value}, strict=True)[key]
        except ValidationError:
            if values.has_bytes(value):  # JSON has no form for them that pydantic would read.
                return validator.validate_python({key: value})[key]
        try:
            return validator.validate_json(as_text({key: plain}), strict=True)[key]
        except ValidationError:
            if (with_days := values.as_json(value, has_days=True)) == plain:
                raise
        return validator.validate_json(as_text({key: with_days}), strict=True)[key]

    def _validator_for(self, names: set[str]) -> SchemaValidator:
        """It checks these parameters, and any `**kwargs`."""
        if (key := frozenset(names)) not in self._validators:
            if len(self._validators) >= MAX_KEPT_VALIDATORS:
                self._validators.clear()
            wanted = {
                k: p for k, p in self._parameters.items() if k in names or p.kind is p.VAR_KEYWORD
            }
            schema = _failing_fast(_adapter(self._name, wanted).core_schema)
            # A model's own validator would not stop at the first fault.
            self._validators[key] = SchemaValidator(schema, _use_prebuilt=False)
        return self._validators[key]

    def _unfixed(self, arguments: dict[str, Any]) -> dict[str, Any]:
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


@contextlib.contextmanager
def _reporting_faults() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        if error.error_count() > MAX_LISTED_FAULTS:
            raise ToolError(f"invalid arguments: {error.error_count()} faults") from None
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}"
            for fault in error.errors(include_url=False)[:MAX_REPORTED_FAULTS]
        ]
        raise ToolError("invalid arguments: " + "; ".join(faults)) from None


def _failing_fast(part: Any) -> Any:
    """A copy of a core schema, in which every collection stops at its first fault."""
    if type(part) in (list, tuple):
        return type(part)(map(_failing_fast, part))
    if type(part) is not dict:
        return part
    kind = part.get("type")
    kept = ("default", "expected", "metadata") if isinstance(kind, str) else ()  # the user's data
    copy = {key: value if key in kept else _failing_fast(value) for key, value in part.items()}
    return copy | {"fail_fast": True} if kind in COLLECTIONS else copy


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
        elif parameter.kind is parameter.VAR_POSITIONAL:
            members[key] = NotRequired[list[annotation]]  # type: ignore[valid-type]
        else:
            members[key] = annotation
    typed_dict: Any = typing_extensions.TypedDict
    config = ConfigDict(extra="allow" if extra else "forbid")
    return TypeAdapter(with_config(config)(typed_dict(name, members, **extra)))


def _annotation(annotation: Any) -> Any:
    return Any if annotation is inspect.Parameter.empty else annotation
