"""AsyncSession: one executor that keeps its state from step to step."""

import asyncio
import dataclasses
import functools
import weakref
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Self

from . import prompt
from . import state as states
from .client import Client
from .connection import Connection
from .errors import InvalidRequest, ProtocolViolation, SandboxError, SessionOver, TimeLimitExceeded
from .exchange import Exchange
from .jobs import Job, uninterrupted
from .journal import Journal, Resumption, Step
from .options import Approve, Content, Files, Limits, OnOutput, Tools
from .pause import CannotResume, Paused
from .request import Request, require
from .result import Result

CLOSED = "the session was closed"
PAUSED = "the session is paused; resume it with Paused.state"
NOT_RESUMED = "it could not be resumed; try that again"
SESSION_LIMITS = ("memory_mb", "scratch_mb", "max_threads", "max_message_bytes")


class AsyncSession:
    """Made by `AsyncSandbox.session`. Its steps share variables and files, and take turns."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._connection: Connection | None = None
        self._forget: weakref.finalize[Any, Any] | None = None
        self._one_step = asyncio.Lock()
        self._ending: str | None = None  # why it is over
        self._history = client.new_history(is_session=True)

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
        return await self._perform(functools.partial(self._step, request))

    async def resume(
        self,
        state: Mapping[str, Any],
        decision: Any = None,
        *,
        on_output: OnOutput | None = None,
        tools: Tools | None = None,
        approve: Approve | None = None,
        queue_ms: int | None = None,
    ) -> Result:
        """Replays a paused session's steps here, and carries its last step on.

        This session must have run no step, or have paused. Afterwards it takes further steps.
        """
        client = self._client.narrowed(tools, approve, None, queue_ms)
        steps, resumption = states.load(state, client, decision, on_output)
        return await self._perform(functools.partial(self._replay, steps, resumption))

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
        self._ending = CLOSED if self._ending in (None, PAUSED, NOT_RESUMED) else self._ending
        jobs = self._client.jobs
        if not jobs.is_closed:
            for job in jobs.owned_by(self):
                job.abort(CLOSED)
            await asyncio.wait([jobs.spawn(self._close())])

    async def _perform(self, work: Callable[[Job], Coroutine[Any, Any, Result]]) -> Result:
        try:
            return await self._client.jobs.perform(work, owner=self)
        except SandboxError as error:
            error.session_over = self.over
            raise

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
            return await self._exchange(Journal(self._history, request), job)

    async def _replay(self, steps: list[Step], resumption: Resumption, job: Job) -> Result:
        self._client.jobs.refuse_deadlock(job)
        async with self._one_step:
            if self._ending in (PAUSED, NOT_RESUMED):
                self._ending, self._history = None, self._client.new_history(is_session=True)
            if not self._history.is_empty and not self._ending:
                raise InvalidRequest("this session has run steps of its own; resume in a new one")
            *earlier, last = steps
            journal = Journal(self._history, last.request, last, resumption)
            try:
                await self._adopt_limits(last.request.limits)
                for step in earlier:
                    await self._replay_earlier(step, job)
                return await self._exchange(journal, job)
            except BaseException:
                # Or the next step would run, in silence, without the variables that it expects.
                if not journal.has_begun:
                    self._ending = self._ending or NOT_RESUMED
                    await uninterrupted(self._release())
                raise

    async def _adopt_limits(self, of_step: dict[str, int]) -> None:
        """A step's request repeats the limits of its whole session, which are set as that opens."""
        limits = self._client.limits | {n: of_step[n] for n in SESSION_LIMITS if n in of_step}
        if limits != self._client.limits and self._connection and not self._ending:
            await uninterrupted(self._release(is_over=False))
        self._client = dataclasses.replace(self._client, limits=limits)

    async def _replay_earlier(self, step: Step, job: Job) -> None:
        """One that was interrupted is interrupted again, after as long."""
        request = step.request
        if step.interrupted_ms is not None:
            limits = request.limits | {"deadline_ms": max(step.interrupted_ms, 1)}
            request = dataclasses.replace(request, limits=limits)
        try:
            await self._exchange(Journal(self._history, request, step), job)
        except TimeLimitExceeded:
            if step.interrupted_ms is None or self._ending:
                raise

    async def _exchange(self, journal: Journal, job: Job) -> Result:
        job.interrupt = None  # It may be that of the step before, in a replay.
        connection = await self._open(job, journal.request.queue_ms)
        try:
            async with self._client.jobs.turn(job):
                return await Exchange(connection, journal).perform(job, "step")
        except Paused:
            self._ending = self._ending or PAUSED
            raise
        except SandboxError as error:
            is_final = isinstance(error, ProtocolViolation | CannotResume)
            if not is_final and (connection.session_end or isinstance(error, SessionOver)):
                await uninterrupted(self._release())  # It ended before this step.
                raise _over(self._ending) from None
            if error.session_over or is_final or connection.is_broken:
                self._ending = self._ending or error.message
            raise
        finally:
            if connection is self._connection and connection.is_waiting:
                await uninterrupted(connection.abandon())
            if journal.paused or journal.fault:
                self._ending = self._ending or "it paused, and its caller had gone"
            if self._ending:
                await uninterrupted(self._release())

    async def _release(self, *, is_over: bool = True) -> None:
        """From here on the connection may be another run's."""
        connection, self._connection = self._connection, None
        if connection and self._forget:
            self._forget.detach()
            await connection.clear()
            if is_over and not self._ending:
                end = connection.session_end
                self._ending = end.message if end else "the broker was lost"
            await self._client.pool.give_back(connection)


def _over(reason: str | None) -> SessionOver:
    reason = str(reason).removesuffix("; the session is over")
    return SessionOver(f"the session is over, so nothing ran ({reason})")
