"""Where a program gets its sandbox."""

import asyncio
from collections.abc import Callable
from typing import Any

from ..result import Result
from ..sandbox import AsyncSandbox
from ..tools import Tool


class Runner:
    def __init__(
        self, make_sandbox: Callable[[list[Tool]], AsyncSandbox], tools: list[Tool]
    ) -> None:
        self.description: dict[str, Any] = {}
        self._make_sandbox = make_sandbox
        self._tools = tools
        self._sandbox = make_sandbox(self._tools)
        self._turn = asyncio.Lock()

    async def open(self) -> None:
        self.description = await self._sandbox.describe()

    async def run(self, code: str, tools: list[Tool]) -> Result:
        """A sandbox's tools are fixed, so other tools need another sandbox."""
        async with self._turn:
            if tools != self._tools:
                old, self._sandbox, self._tools = self._sandbox, self._make_sandbox(tools), tools
                await old.close()
            return await self._sandbox.run(code)

    async def close(self) -> None:
        await self._sandbox.close()
