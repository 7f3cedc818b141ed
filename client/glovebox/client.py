"""What a sandbox shares with its sessions: the connections, the turns and the defaults."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import sources
from .errors import InvalidRequest
from .jobs import Jobs
from .journal import History, Spent
from .options import (
    Approve,
    Content,
    Files,
    Limits,
    OnOutput,
    Tools,
    checked_callback,
    checked_count,
    checked_limits,
    lowered,
)
from .pool import Pool
from .request import Request
from .toolbox import Toolbox


@dataclass(frozen=True)
class Client:
    pool: Pool
    jobs: Jobs
    toolbox: Toolbox
    limits: dict[str, int]  # what each request must lower the broker's to
    queue_ms: int
    max_json_mb: int
    spent: Spent

    def narrowed(
        self,
        tools: Tools | None,
        approve: Approve | None,
        limits: Limits | None,
        queue_ms: int | None,
    ) -> "Client":
        """The same, with the choices of one session, run or step."""
        if tools is None and approve is None and limits is None and queue_ms is None:
            return self
        given = checked_limits(limits)
        return Client(
            self.pool,
            self.jobs,
            self.toolbox.replaced(tools, approve),
            given | lowered(self.limits, given),
            self.queue_ms if queue_ms is None else checked_count("queue_ms", queue_ms, least=0),
            self.max_json_mb,
            self.spent,
        )

    def new_history(self, *, is_session: bool) -> History:
        return History(self.max_json_mb, self.spent, is_session=is_session)

    def request(
        self,
        code: str | bytes,
        inputs: Mapping[str, Any] | None,
        files: Files | None,
        stdin: Content | None,
        on_output: OnOutput | None,
        seed: int | None = None,
    ) -> Request:
        if not isinstance(code, str | bytes):
            raise InvalidRequest(f"code must be a string, not {type(code).__name__}")
        return Request(
            code if isinstance(code, str) else code.decode(),
            dict(inputs or {}),
            sources.by_name(files) if files else {},
            None if stdin is None else sources.origin_of(stdin),
            self.limits,
            checked_callback("on_output", on_output),
            self.toolbox,
            self.queue_ms,
            self.max_json_mb,
            None if seed is None else checked_count("seed", seed, least=0),
        )

    async def describe(self) -> dict[str, Any]:
        description = self.pool.description or await self.jobs.perform(lambda _: self.pool.start())
        return copy.deepcopy(description) | {"limits": lowered(description["limits"], self.limits)}
