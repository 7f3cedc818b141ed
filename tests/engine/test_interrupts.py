"""A step that is cancelled, or that times out, leaves its session usable."""

import time

import pytest
from engine.support import ECHO

PRELUDE = """
    import asyncio, threading, time
    from concurrent.futures import ThreadPoolExecutor
    caught = []
    def spin():
        while True: pass
    async def aspin():
        spin()
    async def group():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(aecho())
    class Slow:
        def __del__(self):
            spin()
    def pool():
        with ThreadPoolExecutor(4) as workers:
            list(workers.map(lambda n: echo(n=n), range(100)))
"""
WAITS = {
    "spin()": "KeyboardInterrupt",
    "time.sleep(600)": "KeyboardInterrupt",
    "threading.Event().wait()": "KeyboardInterrupt",
    "while True: print(end='')": "KeyboardInterrupt",
    "echo()": "KeyboardInterrupt",
    "pool()": "KeyboardInterrupt",
    "Slow(); spin()": "KeyboardInterrupt",
    "asyncio.run(aecho())": "KeyboardInterrupt",
    "await asyncio.sleep(0); asyncio.run(aecho())": "KeyboardInterrupt",
    "await asyncio.sleep(0); echo()": "KeyboardInterrupt",
    "await aspin()": "KeyboardInterrupt",
    "await asyncio.sleep(600)": "CancelledError",
    "await aecho()": "CancelledError",
    "await group()": "CancelledError",
    "await asyncio.to_thread(echo)": "CancelledError",
    "await asyncio.gather(*(aecho() for _ in range(200)))": "CancelledError",
    "await asyncio.gather(aspin(), asyncio.sleep(600))": "KeyboardInterrupt",
}


def interrupt(session, code):
    """Cancels the step once it has printed, and answers none of its calls."""
    step = session.start(code, tools=ECHO, stream=True)
    assert session.receive()["method"] == "output"
    time.sleep(0.03)
    session.send({"method": "cancel", "params": {"id": step}})
    error = session.finish(step)["error"]
    assert error["code"] == -32009
    return error["data"]


@pytest.mark.parametrize("wait", WAITS)
def test_an_interrupt_raises_once_and_the_session_goes_on(session, wait):
    session.run(PRELUDE)
    code = f"""
        try:
            print("begun")
            {wait}
        except BaseException as error:
            time.sleep(0.07)  # The broker repeats its signal meanwhile.
            caught.append(type(error).__name__)
    """
    assert interrupt(session, code)["session"] == "open"
    result = session.run("await aecho(), echo(), caught, len(asyncio.all_tasks())")
    assert result["value"] == [{}, {}, [WAITS[wait]], 1]
    assert result["usage"]["tool_calls"] == 2


def test_a_timeout_interrupts_and_the_steps_files_come_with_the_next(session):
    session.start("open('out/a', 'w').close()\nwhile True: pass", limits={"timeout_ms": 500})
    error = session.response()["error"]
    assert (error["code"], error["data"]["session"]) == (-32002, "open")
    assert session.run("pass")["files"] == {"a": ""}


def test_an_earlier_steps_task_survives_an_interrupt(session):
    code = """
        import asyncio
        go = asyncio.Event()
        task = asyncio.create_task(go.wait())
        await asyncio.sleep(0)
    """
    session.run(code)
    interrupt(session, "print()\nwhile True: await asyncio.sleep(0)")
    assert session.value("go.set()\nawait task") is True


@pytest.mark.parametrize(
    "change",
    ["signal(SIGINT, SIG_IGN)", "signal(SIGINT, SIG_DFL)", "pthread_sigmask(SIG_BLOCK, [SIGINT])"],
)
def test_each_step_can_be_interrupted_whatever_the_last_did(session, change):
    session.run(f"from signal import *\n{change}")
    assert interrupt(session, "print()\nwhile True: pass")["session"] == "open"


def test_a_program_that_does_not_yield_loses_its_session(session):
    code = "while True:\n    try:\n        print()\n        while True: pass\n    except: pass"
    assert interrupt(session, code)["session"] == "over"


@pytest.mark.parametrize("threads", [0, 8])
def test_a_cancel_at_any_moment_spares_the_next_step(session, threads):
    session.run(f"""
        import threading, time
        for _ in range({threads}):
            threading.Thread(target=threading.Event().wait).start()
    """)
    returned = set()
    for n in range(200):
        step = session.start(f"open('out/{n}', 'w').close()")
        time.sleep(n % 20 * 3e-5)
        session.send({"method": "cancel", "params": {"id": step}})
        returned |= session.response().get("result", {}).get("files", {}).keys()
        result = session.run("time.sleep(0.001)")
        assert (result["status"], result["stderr"]) == ("completed", ""), result
        returned |= result.get("files", {}).keys()
    if not threads:  # With them, the news of an interrupt may come too late for the step's files.
        assert returned == set(session.value("import os\nos.listdir('out')"))


def test_the_first_step_can_be_cancelled_before_it_begins(session):
    step = session.start("while True: pass")
    session.send({"method": "cancel", "params": {"id": step}})
    assert session.response()["error"]["data"]["session"] == "open"
    assert session.value("1") == 1
