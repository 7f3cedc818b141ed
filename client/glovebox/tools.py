"""A host function as a tool: its schema for the prompt, and the check of its arguments."""

import functools
import inspect
import keyword
import unicodedata
from collections.abc import Callable
from typing import Any

from . import tagged, values
from .errors import ToolError
from .parameters import declare
from .signature import Signature, as_text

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
        self._signature: Signature | None = None
        if parameters is None:
            self._signature = Signature(self.name, function)
            parameters = self._signature.parameters_schema()
            returns = returns or self._signature.returns_schema()
        self.parameters: Schema = parameters
        self.returns: Schema = returns or {}
        known = self._signature
        self.declared = (
            declare(parameters, known.positional, known.rest) if known else declare(parameters)
        )

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def check(
        self,
        arguments: dict[str, Any],
        *,
        tags: bool = False,
        reserve: Callable[[int], None] = lambda size: None,
    ) -> dict[str, Any]:
        """The arguments as the function's types. Raises ToolError if they do not fit.

        `reserve` is told how many bytes their tables are about to grow by, and may refuse.
        """
        text = as_text(arguments)
        if not (tags and f'"{tagged.KEY}":' in text):
            return self._signature.check(text) if self._signature else arguments
        decoded = _decode(arguments)
        reserve(tagged.repeated_bytes(decoded))
        plain: dict[str, Any] = values.as_json(decoded)
        as_text(plain)
        return self._signature.check_decoded(decoded, plain) if self._signature else plain

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        """The call, ready to make, with arguments that `check` returned."""
        if not self._signature:
            return functools.partial(self.function, arguments)
        keywords = dict(arguments)
        rest = keywords.pop(self._signature.rest, ()) if self._signature.rest else ()
        leading = [keywords.pop(p.name, p.default) for p in self._signature.leading(bool(rest))]
        return functools.partial(self.function, *leading, *rest, **keywords)


def _decode(arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        decoded = tagged.decode(arguments)
    except ValueError as error:
        raise ToolError(f"invalid arguments: {error}") from None
    if type(decoded) is not dict or not all(type(key) is str for key in decoded):
        raise ToolError("invalid arguments: their names must be strings")
    return decoded


def is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _checked_name(name: str) -> str:
    spellable = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    if not spellable or keyword.iskeyword(name):
        raise ValueError(
            f"a program cannot call a tool named {name!r}; name it with Tool(function, name=...)"
        )
    return name
