"""The upstream tools as a program's functions: their names, the filter, and the search."""

import functools
import logging
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from ..tools import Tool
from .config import ConfigError
from .upstream import MAX_TOOLS, Upstream, value_schema

MAX_NAME_CHARS = 200
RESERVED_NAMES = ("call_tool", "call_tool_async")

log = logging.getLogger("glovebox.mcp")


def collect(upstreams: Sequence[Upstream], include: list[str], exclude: list[str]) -> list[Tool]:
    """A pattern is matched against the function's name, and against the server's name for it."""
    tools = []
    taken = set(RESERVED_NAMES)
    unmatched = {*include, *exclude}
    for upstream in upstreams:
        for tool in upstream.tools:
            plain = _identifier(f"{upstream.name}_{tool.name}")
            name = _unique(plain, taken)
            names = (name, plain, tool.name)
            hits = {p for p in (*include, *exclude) if any(fnmatchcase(n, p) for n in names)}
            unmatched -= hits
            if hits.isdisjoint(exclude) and not (include and hits.isdisjoint(include)):
                tools.append(
                    Tool(
                        functools.partial(upstream.call, tool),
                        name=name,
                        description=tool.description or "",
                        awaitable=False,
                        parameters=tool.input_schema,
                        returns=value_schema(tool),
                    )
                )
    if unmatched:
        # A misspelt --exclude would leave the tool exposed.
        complaint = f"no tool matches {min(unmatched)!r}; --list shows their names"
        if all(upstream.connected for upstream in upstreams):
            raise ConfigError(complaint)
        log.warning("%s", complaint)
    if len(tools) > MAX_TOOLS:
        raise ConfigError(f"{len(tools)} tools are more than {MAX_TOOLS}; choose with --include")
    return tools


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)[:MAX_NAME_CHARS]
    return name if name[0].isalpha() else f"mcp_{name}"


def _unique(plain: str, taken: set[str]) -> str:
    name, count = plain, 1
    while name in taken:
        count += 1
        name = f"{plain}_{count}"
    taken.add(name)
    return name


def search(tools: Sequence[Tool], query: str) -> list[Tool]:
    """Best first: the exact name, then words in the name, then words in the description."""
    words = {word.removesuffix("s") or word for word in re.findall(r"[^\W_]+", query.casefold())}

    def score(tool: Tool) -> tuple[bool, int]:
        name, description = tool.name.casefold(), tool.description.casefold()
        return tool.name == query.strip(), sum(3 * (w in name) + (w in description) for w in words)

    return sorted(
        (tool for tool in tools if not words or any(score(tool))), key=score, reverse=True
    )
