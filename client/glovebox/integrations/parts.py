"""What any adapter needs: a final answer, names that a program can spell, and errors as text."""

import inspect
import keyword
import re
import unicodedata
from collections.abc import Awaitable, Callable
from typing import Any

from ..blocking import Sandbox
from ..errors import BrokerError, Busy, InvalidRequest, SandboxError, SandboxUnavailable
from ..pause import CannotResume
from ..tools import Tool
from ..values import Final

RESERVED_NAMES = ("call_tool", "call_tool_async", "ToolError")
HAS_ACTED = "The calls that the program made before it paused took effect. Do not repeat them."


class FinalTool(Tool):
    """A tool that ends the program, and keeps what its function returned on the host.

    `answer` is None until a call has succeeded, and then a Final with the first call's result.
    Make one for each run or step.
    """

    answer: Final | None = None

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        call = super().bind(arguments)

        async def finish_later(pending: Awaitable[object]) -> Final:
            return self._keep(await pending)

        def finish() -> object:
            value = call()
            return finish_later(value) if inspect.isawaitable(value) else self._keep(value)

        return finish

    def _keep(self, value: object) -> Final:
        self.answer = self.answer or Final(value)
        return Final()


def python_name(name: str) -> str:
    """A name that a program can call: `get-user` becomes `get_user`, and `import` `import_`."""
    letters = unicodedata.normalize("NFKC", name)
    spelt = re.sub(r"^(?=\d)", "_", "".join(c if f"_{c}".isidentifier() else "_" for c in letters))
    return f"{spelt}_" if keyword.iskeyword(spelt) or spelt in RESERVED_NAMES else spelt


def error_text(error: SandboxError) -> str:
    """The error as a model should read it. One that no other program would mend is raised."""
    if isinstance(error, BrokerError | Busy | InvalidRequest | SandboxUnavailable):
        raise error
    return f"{error.text()}\n{HAS_ACTED}" if isinstance(error, CannotResume) else error.text()


def checked_sandbox(sandbox: Sandbox | None) -> Sandbox | None:
    if not isinstance(sandbox, Sandbox | None):
        raise TypeError(
            f"sandbox must be a glovebox.Sandbox, not {type(sandbox).__name__}; "
            "one serves both plain and async agents"
        )
    return sandbox
