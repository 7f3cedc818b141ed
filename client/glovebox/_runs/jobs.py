"""A job is one caller's run, step or opening of a session. Jobs take turns."""

import contextlib
import contextvars
import secrets
from collections.abc import Callable, Iterator

from .._errors import Cancelled
from .._transport.runtime import Bell, Runtime, ring

CANCELLED = "cancelled before the program began"

# The jobs that the current code is serving, as a tool, a hook or a callback.
_serving = contextvars.ContextVar[tuple["Job", ...]]("glovebox_serving", default=())


class Job:
    def __init__(self) -> None:
        self.run_id = secrets.token_hex(16)  # of all that the broker runs for it
        self.reason: str | None = None  # why it was cancelled
        self.is_under_way = False  # It no longer waits behind other jobs.
        self.interrupt: Callable[[], None] | None = None  # while the broker has it
        self.bell: Bell = []

    def cancel(self, reason: str = CANCELLED) -> None:
        self.reason = self.reason or reason
        ring(self.bell)
        if self.interrupt:
            self.interrupt()

    def check(self) -> None:
        if self.reason:
            raise Cancelled(self.reason)

    @contextlib.contextmanager
    def under_way(self) -> Iterator[None]:
        self.is_under_way = True
        try:
            yield
        finally:
            self.is_under_way = False

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        token = _serving.set((*_serving.get(), self))
        try:
            yield
        finally:
            self.interrupt = None
            _serving.reset(token)


class Turns:
    """At most `count` jobs have one. They get it in the order in which they asked."""

    def __init__(self, runtime: Runtime, count: int, deadlock: str = "") -> None:
        self.holders: set[Job] = set()
        self.waiting: dict[Job, None] = {}
        self._runtime, self._count, self._deadlock = runtime, count, deadlock

    @property
    def is_held_by_caller(self) -> bool:
        return not self.holders.isdisjoint(_serving.get())

    async def take(self, job: Job) -> None:
        """The caller must `leave`, even if this raises."""
        job.check()
        if len(self.holders) < self._count:
            self.holders.add(job)
            return
        if self._deadlock and self.is_held_by_caller:
            raise RuntimeError(self._deadlock)
        self.waiting[job] = None
        while job not in self.holders:
            await self._runtime.sleep(job.bell)
            job.check()

    def leave(self, job: Job) -> None:
        self.waiting.pop(job, None)
        self.holders.discard(job)
        while self.waiting and len(self.holders) < self._count:
            self.holders.add(following := next(iter(self.waiting)))
            del self.waiting[following]
            ring(following.bell)
