"""The global variables that a request gives its program: inputs, and a function for each tool."""

from . import tools
from .errors import InvalidRequest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PROVIDED = {
    "call_tool": tools.call_tool,
    "call_tool_async": tools.call_tool_async,
    "ToolError": tools.ToolError,
}


def make_globals(inputs: "dict[str, Any]", declared: "list[Any]") -> "dict[str, Any]":
    names: dict[str, Any] = dict(_PROVIDED)
    for name, value in inputs.items():
        variable = _identifier(name)
        if variable != _normalise(name) or _is_special(variable):
            raise InvalidRequest(f"input {name!r} can't be the name of a Python variable")
        if variable in names:
            raise InvalidRequest(f"input {name!r} has a name that is already taken")
        names[variable] = value
    if declared:
        _add_tools(names, _async_by_name(declared))
    return names


def _async_by_name(declared: "list[Any]") -> dict[str, bool]:
    is_async: dict[str, bool] = {}
    for entry in declared:
        fields = entry if isinstance(entry, dict) else {"name": entry}
        tool, wanted = fields["name"], bool(fields.get("async"))
        if is_async.setdefault(tool, wanted) != wanted:
            raise InvalidRequest(f"tool {tool!r} is listed both as async and as not")
    return is_async


def _add_tools(names: "dict[str, Any]", is_async: dict[str, bool]) -> None:
    """A tool gets a function only under a name that can mean nothing else."""
    claims: dict[str, list[str]] = {}
    for tool in is_async:
        claims.setdefault(_identifier(tool), []).append(tool)
    for name, claimants in claims.items():
        is_taken = name in names or _is_special(name)
        if name in claimants:
            if is_taken:
                raise InvalidRequest(f"tool {name!r} has the name of an input or of the sandbox's")
            names[name] = tools.make_function(name, name, is_async[name])
        elif not is_taken and len(claimants) == 1:
            names[name] = tools.make_function(claimants[0], name, is_async[claimants[0]])
        elif not is_taken:
            names[name] = _make_ambiguous(name, claimants)


def _make_ambiguous(name: str, claimants: list[str]) -> object:
    def ambiguous(*_: object, **__: object) -> None:
        choices = " or ".join(f"call_tool({tool!r}, args)" for tool in claimants)
        raise NameError(f"{name}() could mean more than one tool; use {choices}")

    return ambiguous


def _identifier(name: str) -> str:
    """`get-user` becomes `get_user`, `2fa` becomes `_2fa`, and `import` becomes `import_`."""
    from keyword import iskeyword

    name = _normalise(name)
    if not name.isidentifier():
        name = "".join(each if f"_{each}".isidentifier() else "_" for each in name)
    if not name.isidentifier():
        name = "_" + name
    return name + "_" if iskeyword(name) else name


def _normalise(name: str) -> str:
    """Do as Python's parser does to a name."""
    if name.isascii():
        return name
    import unicodedata

    return unicodedata.normalize("NFKC", name)


def _is_special(name: str) -> bool:
    return len(name) > 4 and name.startswith("__") and name.endswith("__")
