"""Threads for plain functions. Unlike ThreadPoolExecutor's, a stuck one cannot block exit."""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from typing import Any

# The broker keeps at most 64 calls outstanding. The rest is room for calls that outlive their run.
MAX_THREADS = 256

Outcome = tuple[Any, BaseException | None]


class Workers:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads = 0
        self._unfinished = 0

    async def call(self, function: Callable[[], Any]) -> Outcome:
        """Returns what the function returned or raised: a future cannot hold every exception."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Outcome] = loop.create_future()
        context = contextvars.copy_context()

        def job() -> None:
            outcome: Outcome = (None, None)
            try:
                if not future.cancelled():
                    outcome = (context.run(function), None)
            except BaseException as error:
                outcome = (None, error)
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._finish, future, outcome)

        if self._threads <= self._unfinished and self._threads < MAX_THREADS:
            threading.Thread(target=self._serve, name="glovebox-tool", daemon=True).start()
            self._threads += 1
        self._unfinished += 1
        self._jobs.put(job)
        return await future

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        self._threads = 0

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()

    def _finish(self, future: asyncio.Future[Outcome], outcome: Outcome) -> None:
        self._unfinished -= 1
        if not future.cancelled():
            future.set_result(outcome)
