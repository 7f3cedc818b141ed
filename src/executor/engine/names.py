"""The global variables that a request gives its program: inputs, and a function for each tool."""

from . import tools
from .errors import InvalidRequest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PROVIDED = {
    "call_tool": tools.call_tool,
    "call_tool_async": tools.call_tool_async,
    "ToolError": tools.ToolError,
}

# The steps of a session mostly list the same tools, so we keep the last list and its functions.
_declared: "list[Any]" = []
_functions: "dict[str, Any]" = {}
_bound: "dict[str, Any]" = {}  # The function that each name was last given.


def make_globals(
    inputs: "dict[str, Any]", declared: "list[Any]"
) -> "tuple[dict[str, Any], dict[str, Any]]":
    """Return the inputs and the tools' functions, each by the name of its variable."""
    global _declared, _functions
    if declared != _declared:
        _declared, _functions = declared, _make_functions(_async_by_name(declared))
    if not isinstance(inputs, dict):
        raise InvalidRequest("inputs must be an object")
    values: dict[str, Any] = {}
    for name, value in inputs.items():
        variable = _identifier(name)
        if variable != _normalise(name) or _is_special(variable):
            raise InvalidRequest(f"input {name!r} can't be the name of a Python variable")
        if variable in values or variable in PROVIDED:
            raise InvalidRequest(f"input {name!r} has a name that is already taken")
        if variable in _functions and _functions[variable].declaration[0] == variable:
            raise InvalidRequest(f"tool {variable!r} has the name of an input")
        values[variable] = value
    return values, _functions


def bind(
    variables: "dict[str, Any]", values: "dict[str, Any]", functions: "dict[str, Any]"
) -> None:
    """A tool that is listed again leaves alone what the program has since put under its name."""
    for name, function in functions.items():
        old = _bound.get(name)
        if name not in variables or old is None or old.declaration != function.declaration:
            variables[name] = _bound[name] = function
    variables.update(values)


def _async_by_name(declared: "list[Any]") -> dict[str, bool]:
    is_async: dict[str, bool] = {}
    for entry in declared:
        fields = entry if isinstance(entry, dict) else {"name": entry}
        tool, wanted = fields["name"], bool(fields.get("async"))
        if is_async.setdefault(tool, wanted) != wanted:
            raise InvalidRequest(f"tool {tool!r} is listed both as async and as not")
    return is_async


def _make_functions(is_async: dict[str, bool]) -> "dict[str, Any]":
    """A tool gets a function only under a name that can mean nothing else."""
    claims: dict[str, list[str]] = {}
    for tool in is_async:
        claims.setdefault(_identifier(tool), []).append(tool)
    functions: dict[str, Any] = {}
    for name, claimants in claims.items():
        if name in PROVIDED or _is_special(name):
            if name in claimants:
                raise InvalidRequest(f"tool {name!r} has a name that is already taken")
        elif name in claimants or len(claimants) == 1:
            tool = name if name in claimants else claimants[0]
            functions[name] = tools.make_function(tool, name, is_async[tool])
            functions[name].declaration = tool, is_async[tool]
        else:
            functions[name] = _make_ambiguous(name, claimants)
            functions[name].declaration = claimants
    return functions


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
