"""Sandbox: an AsyncSandbox behind blocking methods.

Its event loop has a thread of its own, so it also works where a loop is already running, as in a
notebook, and answers a remote broker's pings between runs.
"""

import asyncio
import concurrent.futures
import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, Self, TypeVar

from .errors import Cancelled
from .options import Approve, Limits, OnOutput, StrPath, Tools
from .result import Result
from .sandbox import AsyncSandbox

T = TypeVar("T")


class Sandbox:
    """Runs programs. Each run gets a fresh process; runs from several threads queue.

    tools: functions that programs may call, as a list or by name.
    approve: called with a tool's name and checked arguments; only True lets the call go ahead.
    limits: for every run.
    url, token: a remote broker. Without them the sandbox starts its own, with:
    python: the interpreter that runs programs. They may import its packages.
    packages: site-packages folders that programs may import from.
    preload: modules to import once, ahead of all runs.
    broker_args: further flags for `glovebox serve`.
    broker: the program to start, if not the installed one.
    """

    def __init__(
        self,
        tools: Tools = (),
        *,
        approve: Approve | None = None,
        limits: Limits | None = None,
        url: str | None = None,
        token: str | None = None,
        python: StrPath | None = None,
        packages: Iterable[StrPath] = (),
        preload: Iterable[str] = (),
        broker_args: Iterable[StrPath] = (),
        broker: StrPath | None = None,
    ) -> None:
        self._sandbox = AsyncSandbox(
            tools,
            approve=approve,
            limits=limits,
            url=url,
            token=token,
            python=python,
            packages=packages,
            preload=preload,
            broker_args=broker_args,
            broker=broker,
        )
        self._thread = _LoopThread(self._sandbox)
        weakref.finalize(self, self._thread.stop)

    def __enter__(self) -> Self:
        try:
            self.describe()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(
        self,
        code: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        files: Mapping[str, bytes | str] | None = None,
        limits: Limits | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Runs one program, once. Raises a SandboxError if it does not end by itself.

        inputs: the program's global variables.
        files: put in its working folder, by relative path.
        limits: lowers the sandbox's limits for this run.
        on_output: called with "stdout" or "stderr" and the text, as it is printed.
        """
        return self._thread.wait_for(
            lambda: self._sandbox.run(
                code, inputs=inputs, files=files, limits=limits, on_output=on_output
            )
        )

    def cancel(self) -> None:
        """Ends the run in progress, if any. Its `run` raises Cancelled, with the output so far."""
        self._thread.submit(self._sandbox.cancel)

    def describe(self) -> dict[str, Any]:
        """The broker's version, limits, Python version, packages and blocked names."""
        return self._thread.wait_for(self._sandbox.describe)

    def prompt(self) -> str:
        """The sandbox's rules and the tools' signatures, as text for a model."""
        return self._thread.wait_for(self._sandbox.prompt)

    def close(self) -> None:
        """Ends any run, and the connection or our own broker."""
        self._thread.stop()
        if threading.current_thread() is not self._thread:
            self._thread.join()


class _LoopThread(threading.Thread):
    def __init__(self, sandbox: AsyncSandbox) -> None:
        super().__init__(name="glovebox", daemon=True)
        self._sandbox = sandbox
        self._loop = asyncio.new_event_loop()
        self._pid = os.getpid()
        self._stop_requested = asyncio.Event()
        self._accepting = True
        self._gate = threading.RLock()  # no work is submitted after the request to stop
        self.start()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        await self._stop_requested.wait()
        await self._sandbox.close()

    def stop(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._gate:
            if self._accepting:
                self._accepting = False
                self._loop.call_soon_threadsafe(self._stop_requested.set)

    def submit(self, work: Callable[[], Coroutine[Any, Any, T]]) -> concurrent.futures.Future[T]:
        if os.getpid() != self._pid:
            raise RuntimeError("a Sandbox does not survive fork; make one in each process")
        with self._gate:
            if not self._accepting:
                raise RuntimeError("the sandbox is closed")
            return asyncio.run_coroutine_threadsafe(work(), self._loop)

    def wait_for(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if threading.current_thread() is self:
            raise RuntimeError("a run cannot wait for its own sandbox; use a second Sandbox")
        future = self.submit(work)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise Cancelled("the sandbox was closed") from None
        finally:
            future.cancel()  # after Ctrl-C, this cancels the run
