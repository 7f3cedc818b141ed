"""Starting, cancelling, losing and closing a broker."""

import asyncio
import contextlib
import contextvars
import gc
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from glovebox import (
    AsyncSandbox,
    BrokerError,
    Cancelled,
    Pause,
    Sandbox,
    TimeLimitExceeded,
)
from glovebox._transport import connection

FOREVER = "import time; print('started', flush=True); time.sleep(600)"
PATIENT = {"timeout_ms": 600_000}


def wait_until_gone(pid):
    while os.path.exists(f"/proc/{pid}"):
        time.sleep(0.01)


@pytest.mark.anyio
async def test_async_tools_run_on_the_callers_loop_and_runs_queue(where):
    loop = asyncio.get_running_loop()

    async def same_loop():
        return asyncio.get_running_loop() is loop

    async with AsyncSandbox(tools=[same_loop], **where) as sandbox:
        runs = [sandbox.run("[n, await same_loop()]", inputs={"n": n}) for n in range(5)]
        assert [r.value for r in await asyncio.gather(*runs)] == [[n, True] for n in range(5)]


@pytest.mark.anyio
async def test_the_blocking_client_works_inside_a_running_loop():
    with Sandbox() as sandbox:
        assert sandbox.run("6 * 7").value == 42


@pytest.mark.anyio
async def test_cancelling_the_task_cancels_the_run_and_its_calls(where):
    called, stopped = asyncio.Event(), asyncio.Event()

    async def hold():
        called.set()
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    async with AsyncSandbox(tools=[hold], **where) as sandbox:
        task = asyncio.create_task(sandbox.run("print('old'); await hold()"))
        await called.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await stopped.wait()
        assert (await sandbox.run("print('new')")).stdout == "new\n"


@pytest.mark.anyio
async def test_cancelling_at_any_moment_keeps_one_broker_in_step(traced_broker):
    broker, pids = traced_broker
    async with AsyncSandbox(tools={"one": lambda: 1}, broker=broker) as sandbox:
        for step in range(30):
            task = asyncio.create_task(sandbox.run("print(one()); 'old'"))
            await asyncio.sleep(step / 3000)
            task.cancel()
            assert (await sandbox.run("n", inputs={"n": step})).value == step
    assert len(pids()) == 1


def test_cancel_keeps_the_output(where):
    with Sandbox(**where) as sandbox:
        with pytest.raises(Cancelled) as caught:
            sandbox.run(FOREVER, on_output=lambda *_: sandbox.cancel())
        assert caught.value.stdout.startswith("started")
        assert sandbox.run("1").value == 1


def test_a_callbacks_exception_cancels_the_run():
    with Sandbox(limits=PATIENT) as sandbox:
        with pytest.raises(ZeroDivisionError):
            sandbox.run(FOREVER, on_output=lambda *_: 1 / 0)
        assert sandbox.run("1").value == 1


def test_ctrl_c_cancels_the_run_and_a_stuck_tool_does_not_block_exit(traced_broker):
    broker, pids = traced_broker
    program = f"""
import signal, time, glovebox
signal.signal(signal.SIGINT, signal.default_int_handler)
def stuck():
    print("called", flush=True)
    time.sleep(600)
with glovebox.Sandbox(tools=[stuck], broker={str(broker)!r}) as sandbox:
    try:
        sandbox.run("stuck()")
    except KeyboardInterrupt:
        print(sandbox.run("6 * 7").value)
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        assert process.stdout.readline() == "called\n"
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert process.communicate(timeout=60)[0] == "42\n"
    assert (process.returncode, len(pids())) == (0, 1)


def test_an_approval_that_comes_after_the_run_calls_nothing():
    paid, asked, answered, release = [], threading.Event(), threading.Event(), threading.Event()

    def approve(name, arguments):
        asked.set()
        sandbox.cancel()
        release.wait(60)
        answered.set()
        return True

    with Sandbox(tools={"pay": lambda: paid.append(1)}, approve=approve) as sandbox:
        with pytest.raises(Cancelled):
            sandbox.run("pay()")
        release.set()
        assert asked.is_set() and answered.wait(60)
        assert sandbox.run("import time; time.sleep(0.1)").ok
    assert not paid


@pytest.mark.anyio
@pytest.mark.parametrize("verdict", [True, Pause()], ids=["yes", "pause"])
async def test_a_hook_that_outlives_its_run_touches_no_tool_and_no_later_run(verdict):
    paid, late, decided = [], asyncio.Event(), asyncio.Event()

    async def approve(name, arguments):
        await sandbox.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()
        await late.wait()
        decided.set()
        if verdict is not True:
            raise verdict
        return True

    async def pay():
        paid.append(1)

    async def wait():
        late.set()
        await decided.wait()

    async with AsyncSandbox([pay, wait]) as sandbox:
        with pytest.raises(Cancelled):
            await sandbox.run("await pay()", approve=approve)
        assert (await sandbox.run("await wait(); 7")).value == 7
    assert not paid


def test_the_deadline_ends_a_run_whose_tool_never_returns():
    release = threading.Event()
    with Sandbox(tools={"stuck": lambda: release.wait(600)}) as sandbox:
        with pytest.raises(TimeLimitExceeded):
            sandbox.run("stuck()", limits={"deadline_ms": 500})
        release.set()
        assert sandbox.run("stuck()").value is True


def test_a_broker_that_dies_is_an_error_and_the_run_is_not_repeated(traced_broker):
    broker, pids = traced_broker
    calls = []

    def kill():
        calls.append(1)
        os.kill(pids()[-1], signal.SIGKILL)

    with Sandbox(tools=[kill], broker=broker) as sandbox:
        with pytest.raises(BrokerError, match="signal 9") as caught:
            sandbox.run("print('so far', flush=True); kill()", on_output=lambda *_: None)
        assert (caught.value.stdout, len(pids())) == ("so far\n", 1)
        assert sandbox.run("1").value == 1
    assert (calls, len(pids())) == ([1], 2)


def test_a_broker_that_died_while_idle_is_replaced(traced_broker):
    broker, pids = traced_broker
    with Sandbox(broker=broker) as sandbox:
        with sandbox.session():
            sandbox.run("1")  # so that there are two connections
        os.kill(pids()[0], signal.SIGKILL)
        wait_until_gone(pids()[0])
        assert sandbox.run("6 * 7").value == 42
    assert len(pids()) == 2


@pytest.mark.anyio
async def test_a_cancel_during_the_connect_is_not_lost(script, tmp_path):
    called = []
    started, go = tmp_path / "started", tmp_path / "go"
    slow = f'touch {started}; until [ -e {go} ]; do sleep 0.01; done; exec $GLOVEBOX_BROKER "$@"'
    sandbox = AsyncSandbox(tools={"pay": lambda: called.append(1)}, broker=script(slow))
    run = asyncio.create_task(sandbox.run("pay()"))
    while not started.exists():
        await asyncio.sleep(0.01)
    await sandbox.cancel()
    go.touch()
    with pytest.raises(Cancelled):
        await run
    assert (await sandbox.run("7")).value == 7 and not called
    await sandbox.close()


@pytest.mark.anyio
async def test_closing_cancels_the_runs_that_wait(where):
    started = asyncio.Event()
    async with AsyncSandbox(**where) as sandbox:
        runs = [sandbox.run(FOREVER, on_output=lambda *_: started.set()) for _ in range(3)]
        outcomes = asyncio.gather(*runs, sandbox.session().run("1"), return_exceptions=True)
        await started.wait()
    assert [type(outcome) for outcome in await outcomes] == [Cancelled] * 4


def test_a_frozen_broker_is_an_error(traced_broker, monkeypatch):
    broker, pids = traced_broker
    monkeypatch.setattr(connection, "GRACE_SECONDS", 0.1)
    monkeypatch.setattr(connection, "EXIT_SECONDS", 0.1)
    with Sandbox(broker=broker) as sandbox:
        os.kill(pids()[0], signal.SIGSTOP)
        with pytest.raises(BrokerError, match="silent"):
            sandbox.run("1", limits={"deadline_ms": 100})
        wait_until_gone(pids()[0])


def test_a_blocked_event_loop_is_not_taken_for_a_frozen_broker(monkeypatch):
    async def block():
        time.sleep(2)

    with Sandbox([block]) as sandbox, sandbox.session() as session:
        session.run("x = 7")
        monkeypatch.setattr(connection, "GRACE_SECONDS", 0.5)
        with pytest.raises(TimeLimitExceeded):
            sandbox.run("await block()", limits={"deadline_ms": 1000})
        assert session.run("x").value == 7


def test_a_remote_broker_that_dies_is_an_error(listen):
    url, process = listen()
    with Sandbox(tools={"kill": lambda: process.kill()}, url=url, token="sesame") as sandbox:
        with pytest.raises(BrokerError, match="lost"):
            sandbox.run("kill()")
        process.wait()
        with pytest.raises(BrokerError, match="cannot connect"):
            sandbox.run("1")


@pytest.mark.anyio
async def test_an_idle_connection_that_was_closed_is_opened_again(listen):
    async with AsyncSandbox(url=listen("--idle-ms", "1000")[0], token="sesame") as sandbox:
        while sandbox._client.pool._free[0].is_usable:
            await asyncio.sleep(0.02)
        assert (await sandbox.run("1")).value == 1


@pytest.mark.parametrize("token", [None, "wrong-secret"])
def test_a_bad_token_is_named_and_not_repeated(listen, token):
    with pytest.raises(BrokerError, match="401: the token") as caught:
        Sandbox(url=listen()[0] + "/?key=url-secret", token=token).run("1")
    assert "secret" not in str(caught.value)


def test_closing_ends_the_run_and_the_broker(traced_broker):
    broker, pids = traced_broker
    sandbox = Sandbox(broker=broker, limits=PATIENT)
    with pytest.raises(Cancelled):
        sandbox.run(FOREVER, on_output=lambda *_: sandbox.close())
    sandbox.close()
    assert not os.path.exists(f"/proc/{pids()[0]}")
    with pytest.raises(RuntimeError, match="closed"):
        sandbox.run("1")


def test_a_forgotten_sandbox_stops_its_broker(traced_broker):
    broker, pids = traced_broker
    assert Sandbox(broker=broker).run("1").value == 1
    gc.collect()
    wait_until_gone(pids()[0])


def test_so_does_one_that_the_context_of_an_async_tool_refers_to(traced_broker):
    async def tool():
        return 1

    def use():
        contextvars.ContextVar("agent").set(sandbox := Sandbox([tool], broker=broker))
        return sandbox.run("await tool()").value

    broker, pids = traced_broker
    assert contextvars.Context().run(use) == 1
    gc.collect()
    wait_until_gone(pids()[0])


def test_sandboxes_leave_no_descriptor_behind():
    gc.collect()
    before = set(os.listdir("/proc/self/fd"))
    for _ in range(3):
        with Sandbox() as sandbox:
            sandbox.run("1")
    assert len(os.listdir("/proc/self/fd")) <= len(before)


def test_use_from_a_second_event_loop_is_refused():
    sandbox = AsyncSandbox()
    with asyncio.Runner() as first:
        assert first.run(sandbox.run("1")).value == 1
        with pytest.raises(RuntimeError, match="belongs to the event loop"):
            asyncio.run(sandbox.run("1"))
        first.run(sandbox.close())


def test_a_failed_start_names_the_cause(script, tmp_path, monkeypatch):
    for options, cause in [
        ({"broker_args": ["--no-such-flag"]}, "status 2.*no-such-flag"),
        ({"broker": tmp_path / "absent"}, "absent.*not an executable"),
        ({"broker": script(r"printf 'hello\r\n\r\n'; exec cat")}, "not a glovebox broker"),
    ]:
        with pytest.raises(BrokerError, match=cause):
            Sandbox(**options).run("1")
    monkeypatch.delenv("GLOVEBOX_BROKER")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BrokerError, match="set GLOVEBOX_BROKER"):
        Sandbox().run("1")
