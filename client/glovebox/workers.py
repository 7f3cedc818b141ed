"""Threads for plain functions. Unlike ThreadPoolExecutor's, a stuck one cannot block exit."""

import asyncio
import collections
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .errors import ToolError

MAX_IDLE_THREADS = 64
# A run has at most 64 calls in flight. This bounds the calls of one tool that outlive their run.
MAX_STUCK_CALLS = 1024

T = TypeVar("T")
# What a function returned or raised: a future cannot hold every exception.
Outcome = tuple[Any, BaseException | None]


class Workers:
    """No call waits for another: it gets an idle thread, or a new one."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads = 0
        self._unfinished = 0
        self._stuck: dict[str, set[asyncio.Future[Outcome]]] = collections.defaultdict(set)

    async def call(self, function: Callable[[], T], label: str = "the client") -> T:
        if len(self._stuck.get(label, ())) >= MAX_STUCK_CALLS:
            raise ToolError(
                f"{label} is hung: {MAX_STUCK_CALLS} calls from earlier runs have not returned"
            )
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Outcome] = loop.create_future()
        context = contextvars.copy_context()
        is_finished = False

        def job() -> None:
            outcome: Outcome = (None, None)
            try:
                if not future.cancelled():
                    outcome = (context.run(function), None)
            except BaseException as error:
                outcome = (None, error)
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(finish, outcome)

        def finish(outcome: Outcome) -> None:
            nonlocal is_finished
            is_finished = True
            self._rest()
            if future.cancelled():
                self._stuck[label].discard(future)
            else:
                future.set_result(outcome)

        self._start(job)
        try:
            value, error = await future
        finally:
            if not is_finished:
                self._stuck[label].add(future)
        if error is not None:
            raise error
        return cast(T, value)

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        self._threads = 0

    def _start(self, job: Callable[[], None]) -> None:
        if self._threads <= self._unfinished:
            threading.Thread(target=self._serve, name="glovebox-tool", daemon=True).start()
            self._threads += 1
        self._unfinished += 1
        self._jobs.put(job)

    def _rest(self) -> None:
        self._unfinished -= 1
        if self._threads - self._unfinished > MAX_IDLE_THREADS:
            self._threads -= 1
            self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # or an idle thread would keep the call's arguments and result
