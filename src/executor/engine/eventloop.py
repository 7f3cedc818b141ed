"""asyncio inside: tool calls that a task awaits, and programs that await at their top level."""

import asyncio
import contextlib
import weakref

from . import calls
from .channel import BROKER_FD, channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

_listening: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()


async def call(params: bytes) -> "Any":
    """Wait for a tool's answer, and return the whole message."""
    loop = asyncio.get_running_loop()
    if loop not in _listening:
        loop.add_reader(BROKER_FD, channel.receive)
        _listening.add(loop)
    future = loop.create_future()

    def settle(message: object) -> None:
        if not future.done():
            future.set_result(message)

    def on_answer(message: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed: nobody wants the answer.
            if asyncio._get_running_loop() is loop:
                settle(message)
            else:
                loop.call_soon_threadsafe(settle, message)

    call_id = calls.start(b"call_tool", params, on_answer)
    try:
        return await future
    finally:
        calls.abandon(call_id)


def run_top_level(program: "Coroutine[Any, Any, Any]") -> None:
    """Run a program that awaits at its top level, and may call asyncio.run there too."""
    plain_run = asyncio.run

    def run(main: "Any", **options: "Any") -> "Any":
        loop = asyncio._get_running_loop()
        task = asyncio.current_task() if loop else None
        if loop is None or task is None or task.get_coro() is not program:
            return plain_run(main, **options)
        # To the program no loop is running here, so ours steps aside until the new one ends.
        asyncio._leave_task(loop, task)
        asyncio._set_running_loop(None)
        try:
            return plain_run(main, **options)
        finally:
            asyncio.set_event_loop(loop)
            asyncio._set_running_loop(loop)
            asyncio._enter_task(loop, task)

    asyncio.run = run
    plain_run(program)
