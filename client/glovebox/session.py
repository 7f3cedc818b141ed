"""AsyncSession: one executor that keeps its state from step to step."""

import asyncio
import functools
import weakref
from collections.abc import Mapping
from typing import Any, Self

from . import prompt
from .client import Client
from .connection import Connection
from .errors import InvalidRequest, ProtocolViolation, SandboxError, SessionOver
from .exchange import Exchange
from .jobs import Job, uninterrupted
from .options import Approve, Content, Files, Limits, OnOutput, Tools
from .request import Request, require
from .result import Result

CLOSED = "the session was closed"


class AsyncSession:
    """Made by `AsyncSandbox.session`. Its steps share variables and files, and take turns."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._connection: Connection | None = None
        self._forget: weakref.finalize[Any, Any] | None = None
        self._one_step = asyncio.Lock()
        self._ending: str | None = None  # why it is over

    async def __aenter__(self) -> Self:
        await self._client.jobs.perform(self._enter, owner=self)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def over(self) -> bool:
        """Whether it is known to have ended. An end between steps shows at the next step."""
        return self._ending is not None or self._client.jobs.is_closed

    async def run(
        self,
        code: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        files: Files | None = None,
        stdin: Content | None = None,
        seed: int | None = None,
        limits: Limits | None = None,
        on_output: OnOutput | None = None,
        tools: Tools | None = None,
        approve: Approve | None = None,
        queue_ms: int | None = None,
    ) -> Result:
        """Runs one step, as `AsyncSandbox.run` runs a program. It opens the session if need be.

        A SandboxError's `session_over` says whether the state is lost.
        """
        client = self._client.narrowed(tools, approve, limits, queue_ms)
        request = client.request(code, inputs, files, stdin, on_output, seed)
        try:
            return await client.jobs.perform(functools.partial(self._step, request), owner=self)
        except SandboxError as error:
            error.session_over = self.over
            raise

    async def cancel(self) -> None:
        """Interrupts the step in progress, if any. The state survives if the program yields."""
        for job in self._client.jobs.owned_by(self)[:1]:
            await job.cancel()

    async def prompt(self, *, tools: Tools | None = None) -> str:
        """The session's rules and the tools' signatures, as text for a model."""
        toolbox = self._client.toolbox.replaced(tools, None)
        return prompt.render(await self._client.describe(), toolbox.tools.values(), session=True)

    async def close(self) -> None:
        """Ends the session, and any step."""
        self._ending = self._ending or CLOSED
        jobs = self._client.jobs
        if not jobs.is_closed:
            for job in jobs.owned_by(self):
                job.abort(CLOSED)
            await asyncio.wait([jobs.spawn(self._close())])

    async def _close(self) -> None:
        if self._connection:
            await self._connection.cancel_session()
        async with self._one_step:
            await self._release()

    async def _enter(self, job: Job) -> None:
        async with self._one_step:
            await self._open(job, self._client.queue_ms)

    async def _open(self, job: Job, queue_ms: int) -> Connection:
        """A session that fails to open has no state to lose, so the next step tries again."""
        if self._connection and not self._connection.is_usable:
            await uninterrupted(self._release())
        if self._ending:
            raise _over(self._ending)
        if self._connection:
            return self._connection
        job.is_under_way = True
        pool = self._client.pool
        connection = await pool.take()
        try:
            require(connection.description, "sessions", "sessions")
            if not connection.description["sessions"]["max"]:
                raise InvalidRequest("the broker has sessions turned off; see --max-sessions")
            await connection.open_session({"limits": self._client.limits, "queue_ms": queue_ms})
        except BaseException:
            await pool.give_back(connection)
            raise
        job.is_under_way = False
        self._connection = connection
        give_back = functools.partial(pool.give_back, connection)
        self._forget = weakref.finalize(self, self._client.jobs.spawn_from_any_thread, give_back)
        return connection

    async def _step(self, request: Request, job: Job) -> Result:
        self._client.jobs.refuse_deadlock(job)
        async with self._one_step:
            connection = await self._open(job, request.queue_ms)
            try:
                async with self._client.jobs.turn(job):
                    return await Exchange(connection, request).perform(job, "step")
            except SandboxError as error:
                if connection.session_end or isinstance(error, SessionOver):  # before this step
                    await uninterrupted(self._release())
                    raise _over(self._ending) from None
                if (
                    error.session_over
                    or isinstance(error, ProtocolViolation)
                    or connection.is_broken
                ):
                    self._ending = self._ending or error.message
                raise
            finally:
                if connection.is_waiting:
                    await uninterrupted(connection.abandon())
                if self._ending:
                    await uninterrupted(self._release())

    async def _release(self) -> None:
        connection, self._connection = self._connection, None
        if connection and self._forget:
            self._forget.detach()
            await connection.clear()
            end = connection.session_end
            self._ending = self._ending or (end.message if end else "the broker was lost")
            await self._client.pool.give_back(connection)


def _over(reason: str | None) -> SessionOver:
    reason = str(reason).removesuffix("; the session is over")
    return SessionOver(f"the session is over, so nothing ran ({reason})")
