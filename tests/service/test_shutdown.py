"""SIGTERM drains for a bounded time, and nothing outlives the broker."""

import signal
from pathlib import Path

import pytest
from harness import PATIENCE, Server, Stdio, wait_until
from service.raw import PING, Raw, frame
from service.support import HeldRun, read_records

FOREVER = ("--drain-ms", 600_000)


def begin_drain(server):
    """An idle connection's close shows that the signal has arrived."""
    with Raw(server.port) as idle:
        idle.upgrade()
        server.process.terminate()
        assert idle.read_close_code() == 1001


def assert_cut_short(run):
    error = run.peer.finish(run.id)["error"]
    assert error["code"] == -32009 and "shutting down" in error["message"]
    assert error["data"]["stdout"] == "before\n"
    assert run.peer.receive_bytes() is None


def is_dead(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


def test_sigterm_stops_accepting_and_lets_runs_finish():
    with Server(*FOREVER) as server:
        runs = [HeldRun(server.connect()) for _ in range(3)]
        begin_drain(server)
        with pytest.raises(ConnectionRefusedError):
            Raw(server.port)
        for run in runs:
            run.assert_finishes()
            assert run.peer.receive_bytes() is None
            assert run.peer.websocket.close_code == 1001
        assert server.process.wait(PATIENCE) == 0


def test_runs_that_outlast_the_drain_get_32009_and_are_logged(log):
    with Server("--drain-ms", 200, "--audit-log", log) as server:
        run, children = HeldRun(server.connect()), server.children()
        server.process.terminate()
        assert_cut_short(run)
        assert server.process.wait(PATIENCE) == 0
        assert not any(Path(f"/proc/{pid}").exists() for pid in children)
    events = [record["event"] for record in read_records(log)]
    assert events[-4:] == ["tool_call", "outcome", "disconnect", "stop"]


@pytest.mark.parametrize("second", [signal.SIGTERM, signal.SIGINT])
def test_a_second_signal_ends_the_drain(second):
    with Server(*FOREVER) as server:
        run = HeldRun(server.connect())
        begin_drain(server)
        server.process.send_signal(second)
        assert_cut_short(run)
        assert server.process.wait(PATIENCE) == 0


def test_no_peer_can_hold_the_exit_up():
    flags = ("--drain-ms", 200, "--handshake-ms", 600_000, "--ping-ms", 0)
    with Server(*flags) as server, Raw(server.port) as dawdler, Raw(server.port) as deaf:
        dawdler.send(b"GET")
        deaf.upgrade().execute("call_tool('hold', {})")
        deaf.flood(frame(PING, b"x" * 125) * 1000, 256 << 20)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_stdio_drains_too():
    with Stdio("--drain-ms", 200) as broker:
        run = HeldRun(broker)
        broker.process.terminate()
        assert_cut_short(run)
        assert broker.process.wait(PATIENCE) == 0


def test_a_killed_broker_takes_its_children_along():
    with Server() as server:
        HeldRun(server.connect())
        children = server.children()
        assert "glovebox-exec" in children.values()
        server.process.kill()
        wait_until(lambda: all(map(is_dead, children)), "the children die")


def test_a_successor_can_take_the_port_during_the_drain():
    with Server(*FOREVER) as old:
        run = HeldRun(old.connect())
        begin_drain(old)
        with Server("--listen", f"127.0.0.1:{old.port}") as new:
            assert new.port == old.port
            new.connect().assert_serves()
        run.assert_finishes()
