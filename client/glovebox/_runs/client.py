"""What a sandbox shares with its sessions, in one process."""

import contextlib
import contextvars
from collections.abc import AsyncIterator

from .._errors import Cancelled, Paused, SandboxError
from .._protocol.messages import Message
from .._protocol.states import Conversation
from .._replay.record import History, Spent
from .._result import Result
from .._tools.toolbox import Caller
from .._transport.connection import Dial
from .._transport.runtime import Runtime
from .jobs import Job, Turns
from .pool import CLOSED, Pool, until_read
from .step import Attempt, Order, raise_with

DEADLOCK = "a run cannot wait for its own sandbox; raise concurrency, or use a second Sandbox"

# If it is set, the next job is this one. Whoever set it can then cancel that job alone.
next_job = contextvars.ContextVar[Job | None]("glovebox_next_job", default=None)


class Client:
    def __init__(self, runtime: Runtime, dial: Dial, concurrency: int, max_json_mb: int) -> None:
        self.runtime = runtime
        self.pool = Pool(runtime, dial)
        self.turns = Turns(runtime, concurrency, DEADLOCK)
        self.spent = Spent()
        self.max_json_mb = max_json_mb
        self.caller = Caller(runtime)
        self._jobs: set[Job] = set()

    @contextlib.asynccontextmanager
    async def job(self) -> AsyncIterator[Job]:
        if self.pool.is_closed:
            raise RuntimeError("the sandbox is closed")
        if job := next_job.get():
            next_job.set(None)
        self._jobs.add(job := job or Job())
        try:
            with job.serving():
                yield job
        except (Paused, SandboxError) as error:
            error.run_id = error.run_id or job.run_id
            if self.pool.is_closed and not isinstance(error, Cancelled | Paused):
                (cancelled := Cancelled(CLOSED)).run_id = job.run_id
                raise_with(cancelled, error, error.calls, error.notes)
            raise
        finally:
            self._jobs.discard(job)
            self.turns.leave(job)

    async def describe(self) -> Message:
        async with self.job() as job:
            return await until_read(lambda: self.pool.describe(job))

    def cancel(self) -> None:
        for job in [each for each in self._jobs if each.is_under_way or each in self.turns.holders]:
            job.cancel()

    async def close(self) -> None:
        self.pool.is_closed = True
        for job in [*self._jobs]:
            job.cancel(CLOSED)
        try:
            await self.pool.close()
        finally:
            self.runtime.close()

    async def execute(self, job: Job, history: History, order: Order) -> Result:
        await self.turns.take(job)
        return await until_read(lambda: self._send(job, history, order))

    async def _send(self, job: Job, history: History, order: Order) -> Result:
        connection = await self.pool.take(job)
        try:
            connection.carry(Conversation())
            more: Message = {"transfers": {"packed": True}}
            more |= {"queue_ms": order.queue_ms} if order.queue_ms else {}
            attempt = Attempt(self.runtime, self.caller, connection, history, order)
            return await attempt.perform(job, more)
        finally:
            self.pool.give_back(connection)
