"""What any adapter needs: a final answer, and errors as text."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from .. import (
    BrokerError,
    Busy,
    Final,
    InvalidRequest,
    Sandbox,
    SandboxError,
    SandboxUnavailable,
    Tool,
)


class FinalTool(Tool):
    """A tool that ends the program, and keeps what its function returned on the host.

    `answer` is None until a call has succeeded, and then a Final with the first call's result.
    Make one for each run or step.
    """

    answer: Final | None = None

    def _bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        call = super()._bind(arguments)

        async def finish_later(pending: Awaitable[object]) -> Final:
            return self._keep(await pending)

        def finish() -> object:
            value = call()
            return finish_later(value) if inspect.isawaitable(value) else self._keep(value)

        return finish

    def _keep(self, value: object) -> Final:
        self.answer = self.answer or Final(value)
        return Final()


def error_text(error: SandboxError) -> str:
    """The error as a model should read it. One that no other program would mend is raised."""
    if isinstance(error, BrokerError | Busy | InvalidRequest | SandboxUnavailable):
        raise error
    return error.text()


def checked_sandbox(sandbox: Sandbox | None) -> Sandbox | None:
    if not isinstance(sandbox, Sandbox | None):
        raise TypeError(
            f"sandbox must be a glovebox.Sandbox, not {type(sandbox).__name__}; "
            "one serves both plain and async agents"
        )
    return sandbox
