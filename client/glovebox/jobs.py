"""Gives a sandbox's work its turn, and cancels it.

Each run, step or opening of a session is a job with a task of its own. When a caller is cancelled
it returns at once, while its job stays to hear the broker's answer and to give back what it holds.
"""

import asyncio
import contextlib
import contextvars
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from .errors import Cancelled

T = TypeVar("T")

# The jobs that the current code is serving, as a tool, a hook or a callback. The references are
# weak because a connection keeps the context that it was made in.
_serving = contextvars.ContextVar[tuple[weakref.ref["Job"], ...]]("glovebox_serving", default=())


class Job:
    task: "asyncio.Task[Any]"

    def __init__(self, owner: object) -> None:
        self.owner = owner  # its session, if it has one
        self.is_under_way = False  # it no longer waits for a turn
        self.is_cancelled = False
        self.interrupt: Callable[[], Awaitable[None]] | None = None  # once the broker has it
        self.reason = "cancelled before the program began"

    async def cancel(self) -> None:
        self.is_cancelled = True
        if self.interrupt:
            await self.interrupt()
        else:
            self.task.cancel()

    def abort(self, reason: str) -> None:
        """Ends it without waiting for its output."""
        self.is_cancelled, self.reason = True, reason
        self.task.cancel()


class Jobs:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._turns = asyncio.Semaphore(concurrency)
        self._awaited: dict[Job, None] = {}  # oldest first
        self._tasks: set[asyncio.Task[Any]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self.is_closed = False

    async def perform(
        self, work: Callable[[Job], Coroutine[Any, Any, T]], owner: object = None
    ) -> T:
        self._check_caller()
        job = Job(owner)
        ended = asyncio.Event()

        async def work_and_wake() -> T:
            try:
                return await work(job)
            finally:
                ended.set()  # one turn of the event loop sooner than the task's callback

        outer = _serving.set((*_serving.get(), weakref.ref(job)))
        job.task = task = self.spawn(work_and_wake())
        task.add_done_callback(lambda _: ended.set())  # It may be cancelled before it starts.
        _serving.reset(outer)
        self._awaited[job] = None
        try:
            await ended.wait()
        except BaseException:
            job.abort("its caller has gone")
            raise
        finally:
            del self._awaited[job]
        if task.cancelled():
            raise Cancelled(job.reason)
        return task.result()

    @contextlib.asynccontextmanager
    async def turn(self, job: Job) -> AsyncIterator[None]:
        """At most `concurrency` jobs have one. They get it in the order in which they asked."""
        self.refuse_deadlock(job)
        async with self._turns:
            job.is_under_way = True
            yield

    def refuse_deadlock(self, job: Job) -> None:
        """A tool or a callback may start a job, but not one that could be waiting for itself."""
        for outer in (reference() for reference in _serving.get()):
            if outer is None or outer is job or outer not in self._awaited:
                continue
            if job.owner is not None and job.owner is outer.owner:
                raise RuntimeError("a step cannot wait for its own session")
            if self._turns.locked():
                raise RuntimeError(
                    "a run cannot wait for its own sandbox; "
                    "raise concurrency, or use a second Sandbox"
                )

    def owned_by(self, owner: object) -> list[Job]:
        return [job for job in self._awaited if job.owner is owner]

    async def cancel(self) -> None:
        """Cancels the jobs that are under way, and those that are about to be."""
        begun = [job for job in self._awaited if job.is_under_way]
        waiting = [job for job in self._awaited if not job.is_under_way]
        for job in waiting[: max(self._concurrency - len(begun), 0)] + begun:
            await job.cancel()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """A task that `close` waits for."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def spawn_from_any_thread(self, work: Callable[[], Coroutine[Any, Any, object]]) -> None:
        assert self._loop
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(lambda: self.is_closed or self.spawn(work()))

    async def close(self, disconnect: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if not self.is_closed:
            self.is_closed = True
            for job in self._awaited:
                job.abort("the sandbox was closed")
            self.spawn(disconnect())
        if others := self._tasks - {asyncio.current_task()}:
            await asyncio.wait(others)

    def _check_caller(self) -> None:
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise RuntimeError("an AsyncSandbox belongs to the event loop that first used it")
        if self.is_closed:
            raise RuntimeError("the sandbox is closed")

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.remove(task)
        if not task.cancelled():
            task.exception()  # or asyncio would log the error of a job whose caller has gone


async def uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """For a job's clean-up, which must finish however often the job is cancelled meanwhile."""
    task = asyncio.create_task(work)
    while not task.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    task.result()
