"""How the client waits: on the caller's event loop, or by blocking the caller's thread.

All that coordinates runs is written once, as coroutines that wait only through a Runtime. Under
`Tasks` they are asyncio's. Under `Threads` no wait suspends, so each runs straight through on its
thread. Either way only one of them runs at a time, and another gets its turn only at an `await`.
"""

import asyncio
import collections
import concurrent.futures
import contextlib
import contextvars
import functools
import queue
import select
import selectors
import socket
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

from .signals import Signals

MAX_IDLE_THREADS = 64

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, None]]
Bell = list[Callable[[], object]]  # What wakes each of those who sleep on it.
Outcome = tuple[Any, BaseException | None]  # A future can't hold every exception.


def ring(bell: Bell) -> None:
    while bell:
        bell.pop()()


class Runtime(Protocol):
    def now(self) -> float: ...

    def spawn(self, work: Work) -> Callable[[], object]:
        """Starts it beside the caller. Returns what cancels the awaitable that it may wait for."""

    def spawn_from_outside(self, work: Work) -> None:
        """For a finaliser, which may run on any thread and at any moment."""

    async def sleep(self, bell: Bell, seconds: float | None = None) -> None: ...

    async def ready(self, stream: socket.socket, seconds: float | None, *, to_send: bool) -> None:
        """Waits until a socket can be read or written, or the time is over."""

    async def in_thread(self, function: Callable[[], T]) -> T:
        """For what may block. It sees the caller's context variables."""

    async def in_place(self, function: Callable[[], T]) -> T:
        """For the caller's own code, which belongs on the caller's own thread."""

    async def finish(self, awaitable: Awaitable[T]) -> T:
        """For what the caller's async function returned."""

    def close(self) -> None: ...


class Workers:
    """No job waits for another. Unlike with ThreadPoolExecutor, a stuck one can't block exit."""

    def __init__(self) -> None:
        self._idle = collections.deque[queue.SimpleQueue[Callable[[], None] | None]]()
        self._is_closed = False

    def start(self, job: Callable[[], None]) -> None:
        try:
            mailbox = self._idle.pop()
        except IndexError:
            mailbox = queue.SimpleQueue()
            threading.Thread(
                target=self._serve, args=[mailbox], name="glovebox", daemon=True
            ).start()
        mailbox.put(job)

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().put(None)

    def _serve(self, mailbox: queue.SimpleQueue[Callable[[], None] | None]) -> None:
        while job := mailbox.get():
            job()
            del job  # or an idle thread would keep the call's arguments and result
            if len(self._idle) >= MAX_IDLE_THREADS:
                return
            self._idle.append(mailbox)
            if self._is_closed:
                self.close()


def _attempt(function: Callable[[], Any]) -> Outcome:
    try:
        return function(), None
    except BaseException as error:
        return None, error


def _unpack(outcome: Outcome) -> Any:
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


def _settle(future: asyncio.Future[Any], value: object) -> None:
    if not future.done():
        future.set_result(value)


class Tasks:
    """It belongs to the event loop on which it was made."""

    now = staticmethod(time.monotonic)

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._workers = Workers()
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Work) -> Callable[[], object]:
        self._tasks.add(task := self.loop.create_task(work()))
        task.add_done_callback(self._tasks.discard)
        return task.cancel

    def spawn_from_outside(self, work: Work) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(self.spawn, work)

    async def sleep(self, bell: Bell, seconds: float | None = None) -> None:
        woken = self.loop.create_future()
        bell.append(wake := functools.partial(_settle, woken, None))
        timer = None if seconds is None else self.loop.call_later(seconds, wake)
        try:
            await woken
        finally:
            if timer:
                timer.cancel()
            if wake in bell:
                bell.remove(wake)

    async def ready(self, stream: socket.socket, seconds: float | None, *, to_send: bool) -> None:
        bell: Bell = []
        (self.loop.add_writer if to_send else self.loop.add_reader)(stream.fileno(), ring, bell)
        try:
            await self.sleep(bell, seconds)
        finally:
            (self.loop.remove_writer if to_send else self.loop.remove_reader)(stream.fileno())

    async def in_thread(self, function: Callable[[], T]) -> T:
        done, context = self.loop.create_future(), contextvars.copy_context()

        def job() -> None:
            outcome = None if done.done() else context.run(_attempt, function)
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self.loop.call_soon_threadsafe(_settle, done, outcome)

        self._workers.start(job)
        return _unpack(await done)  # type: ignore[no-any-return]

    async def in_place(self, function: Callable[[], T]) -> T:
        return function()

    async def finish(self, awaitable: Awaitable[T]) -> T:
        return await awaitable

    def close(self) -> None:
        self._workers.close()


class Threads:
    """One lock stands in for the event loop. A thread lets go of it only to wait.

    There is no event loop until the caller's own function returns an awaitable.
    """

    now = staticmethod(time.monotonic)

    def __init__(self) -> None:
        self._lock: Any = threading.RLock()
        self._signals = Signals(lambda: self._lock._is_owned())
        self._workers = Workers()
        self._unstarted = collections.deque[tuple[contextvars.Context, Work]]()
        self._loop: _PrivateLoop | None = None

    def complete(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine to its end on this thread."""
        is_nested = self._lock._is_owned()  # as in a finaliser
        with self._signals.held_back():
            try:
                self._take_lock()
                work.send(None)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            finally:
                if not is_nested and self._lock._is_owned():
                    self._lock.release()
        raise AssertionError("it awaited something other than its runtime")

    def is_on_own_loop(self) -> bool:
        return threading.current_thread() is self._loop

    def spawn(self, work: Work) -> Callable[[], object]:
        cancelled: concurrent.futures.Future[None] = concurrent.futures.Future()
        context = contextvars.copy_context()
        context.run(_cancelled.set, cancelled)
        self._unstarted.append((context, work))
        self._workers.start(self._start_oldest)
        return cancelled.cancel

    def spawn_from_outside(self, work: Work) -> None:
        self.spawn(work)

    async def sleep(self, bell: Bell, seconds: float | None = None) -> None:
        (woken := threading.Lock()).acquire()
        bell.append(wake := woken.release)
        try:
            self._unlocked(self._signals.wait, lambda left: woken.acquire(True, left), seconds)
        finally:
            if wake in bell:
                bell.remove(wake)

    async def ready(self, stream: socket.socket, seconds: float | None, *, to_send: bool) -> None:
        if sys.platform == "linux":  # Only a local broker's sockets come here.
            poll = select.poll()
            poll.register(stream, select.POLLOUT if to_send else select.POLLIN)
            self._unlocked(self._signals.wait, lambda left: poll.poll(1000 * left), seconds)

    async def in_thread(self, function: Callable[[], T]) -> T:
        return self._unlocked(function)

    in_place = in_thread

    async def finish(self, awaitable: Awaitable[T]) -> T:
        # A loop keeps the context that it is made in, and the caller's may refer to the sandbox.
        self._loop = self._loop or contextvars.Context().run(_PrivateLoop)
        future = self._loop.submit(awaitable)
        if cancelled := _cancelled.get():
            cancelled.add_done_callback(lambda _: future.cancel())
        try:
            return _unpack(self._unlocked(future.result))  # type: ignore[no-any-return]
        finally:
            future.cancel()

    def close(self) -> None:
        self._workers.close()
        if self._loop:
            self._loop.stop()
        self._loop = None

    def _start_oldest(self) -> None:
        """Work starts in the order in which it was spawned, whichever thread wakes first."""
        with self._lock:
            context, work = self._unstarted.popleft()
            context.run(self.complete, work())

    def _unlocked(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            self._lock.release()
            self._signals.deliver()
            return function(*arguments)
        finally:
            self._take_lock()

    def _take_lock(self) -> None:
        """Ctrl-C may come at any moment, and whoever handles it needs the lock too."""
        try:
            self._lock._is_owned() or self._lock.acquire()
        finally:
            self._lock._is_owned() or self._lock.acquire()


_cancelled = contextvars.ContextVar[concurrent.futures.Future[None] | None](
    "glovebox", default=None
)


class _Selector(selectors.DefaultSelector):
    def select(self, timeout: float | None = None) -> Any:
        """Under gevent, other greenlets run while this waits, and must see no running loop."""
        loop = asyncio._get_running_loop()
        asyncio._set_running_loop(None)
        try:
            return super().select(timeout)
        finally:
            asyncio._set_running_loop(loop)


class _PrivateLoop(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="glovebox-async", daemon=True)
        is_windows = sys.platform == "win32"  # There, only the default loop can start processes.
        self._loop = (
            asyncio.new_event_loop() if is_windows else asyncio.SelectorEventLoop(_Selector())
        )
        self._stopped = asyncio.Event()
        self.start()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopped.wait())

    def submit(self, awaitable: Awaitable[Any]) -> concurrent.futures.Future[Outcome]:
        async def attempt() -> Outcome:
            try:
                return await awaitable, None
            except BaseException as error:  # KeyboardInterrupt would end the loop.
                return None, error

        return asyncio.run_coroutine_threadsafe(attempt(), self._loop)

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set)
