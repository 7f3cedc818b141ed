"""The servers' tools as a program's functions: their names, and which are offered or confirmed."""

import asyncio
import functools
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ..errors import ToolError
from ..result import visible
from ..tools import Tool
from . import ConfigError
from .answers import ServerTool
from .config import ServerConfig
from .connection import MAX_TOOLS
from .run import current_run
from .search import Index
from .upstream import Upstream, check_sendable

MAX_NAME_CHARS = 200
RESERVED_NAMES = ("call_tool", "call_tool_async")

# A name that a program calls, as in files_read(...) or call_tool("files_read", ...).
_CALLED = re.compile(r"""(?<![\w.])(?:call_tool\w*\(\s*["'](\w+)|(\w+)\s*\()""")

log = logging.getLogger("glovebox.mcp")


@dataclass(frozen=True)
class Policy:
    """A pattern is matched against the function's name, and against the server's name for it."""

    include: list[str]
    exclude: list[str]
    confirm: list[str]
    confirm_writes: bool


class Catalog:
    """Starts the servers, and follows them as they come up or change their tools."""

    def __init__(self, servers: Sequence[ServerConfig], policy: Policy, start_seconds: float):
        self.tools: list[Tool] = []
        self.server_of: dict[str, Upstream] = {}  # by function name
        self.confirmed: set[str] = set()
        self.fault: str | None = None  # why nothing may run
        self.changed = asyncio.Event()
        self.upstreams = [Upstream(server, start_seconds, self._rebuild) for server in servers]
        self._policy = policy
        self._unmatched = {*policy.include, *policy.exclude, *policy.confirm}
        # A name is given once, so a tool that comes later never takes over another's.
        self._names: dict[tuple[str, str], str] = {}
        self._taken = set(RESERVED_NAMES)
        self._index: Index | None = None
        self._open = False

    @property
    def missing(self) -> list[Upstream]:
        return [upstream for upstream in self.upstreams if upstream.tools is None]

    async def open(self, wait_seconds: float | None) -> None:
        """Waits for the servers. Those that are in time get their names in the file's order."""
        try:
            async with asyncio.timeout(wait_seconds):
                for upstream in self.upstreams:
                    await upstream.settle()
        except TimeoutError:
            late = ", ".join(repr(upstream.name) for upstream in self.missing if upstream.starting)
            log.warning("going ahead while these servers start: %s", late)
        self._open = True
        self._rebuild()
        self.changed.clear()
        if self.fault:
            raise ConfigError(self.fault)
        if self._unmatched and self.missing:
            log.warning("%s", self._complaint())

    async def prepare(self, code: str = "") -> None:
        """Gives the servers that are not up another chance. Waits for those that `code` calls."""
        unknown = {quoted or plain for quoted, plain in _CALLED.findall(code)}
        unknown -= {*self.server_of, *RESERVED_NAMES, *re.findall(r"\bdef (\w+)", code)}
        prefixes = {upstream: _identifier(f"{upstream.name}_") for upstream in self.missing}
        named = [u for u, prefix in prefixes.items() if any(n.startswith(prefix) for n in unknown)]
        await asyncio.gather(*(upstream.connect() for upstream in named))
        for upstream in self.missing:
            upstream.retry()

    async def close(self) -> None:
        await asyncio.gather(*(upstream.close() for upstream in self.upstreams))

    def search(self, query: str) -> list[Tool]:
        self._index = self._index or Index(self.tools)
        return self._index.search(query)

    def _rebuild(self) -> None:
        if not self._open:
            return
        self.tools, self.server_of, self.confirmed, self._index = [], {}, set(), None
        for upstream in self.upstreams:
            for tool in upstream.tools or ():
                self._consider(upstream, tool)
        self.fault = None
        if self._unmatched and not self.missing:
            self.fault = self._complaint()  # a misspelt --exclude or --confirm exposes the tool
        elif (count := len(self.tools)) > MAX_TOOLS:
            self.fault = f"{count} tools are more than {MAX_TOOLS}; choose with --include"
        self.changed.set()

    def _complaint(self) -> str:
        return f"no tool matches {min(self._unmatched)!r}; --list shows their names"

    def _consider(self, upstream: Upstream, tool: ServerTool) -> None:
        policy = self._policy
        plain = _identifier(f"{upstream.name}_{tool.name}")
        name = self._name((upstream.name, tool.name), plain)

        def matches(patterns: list[str]) -> bool:
            hits = {p for p in patterns for n in (name, plain, tool.name) if fnmatchcase(n, p)}
            self._unmatched -= hits
            return bool(hits)

        included = matches(policy.include) or not policy.include
        listed = upstream.config.tools
        excluded = matches(policy.exclude) or not listed.allows(tool.name) or name in listed.exclude
        confirm = matches(policy.confirm) or (policy.confirm_writes and not tool.read_only)
        if excluded or not included:
            return
        self.server_of[name] = upstream
        if confirm:
            self.confirmed.add(name)
        self.tools.append(
            Tool(
                functools.partial(self._call, upstream, tool, name),
                name=name,
                description=visible(tool.description),
                awaitable=False,
                parameters=tool.parameters,
                returns=tool.returns,
            )
        )

    def _name(self, key: tuple[str, str], plain: str) -> str:
        if key not in self._names:
            name, count = plain, 1
            while name in self._taken:
                count += 1
                name = f"{plain}_{count}"
            self._taken.add(name)
            self._names[key] = name
        return self._names[key]

    async def _call(
        self, upstream: Upstream, tool: ServerTool, name: str, arguments: dict[str, Any]
    ) -> Any:
        """Goes by the server's latest list, which may be newer than the program."""
        run = current_run.get()
        check_sendable(arguments)
        await upstream.require_connection()
        if name not in self.server_of:
            raise ToolError(f"the server {upstream.name} no longer offers this tool")
        if name in self.confirmed:
            await run.confirm(upstream.name, tool.name, arguments)
        return await upstream.call(tool, arguments, functools.partial(run.report_progress, name))


def _identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)[:MAX_NAME_CHARS]
    return name if name[0].isalpha() else f"mcp_{name}"
