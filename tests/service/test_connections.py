"""Many connections: each is independent, and all that a peer can hold has a bound."""

import contextlib
import socket
import struct
import time
from functools import partial

import pytest
from harness import Server, wait_until
from service.raw import PING, PONG, TEXT, Raw, frame, health, request, status_of, upgrade_request
from service.support import (
    HOLD,
    HeldRun,
    records_of,
    set_soft_limit,
    status_number,
    wait_for_log,
    wait_for_record,
    wrapped,
)

HALF_A_REQUEST = b"GET / HTTP/1.1\r\nHost: loc"
NO_HANDSHAKE_TIMER = ("--handshake-ms", 600_000)
ENDLESS_CALLS = """
import asyncio
async def forever():
    while True:
        await call_tool_async("t", {"x": "x" * 900_000})
await asyncio.gather(*(forever() for _ in range(60)))
"""


@pytest.fixture
def sockets():
    with contextlib.ExitStack() as stack:
        yield lambda server: stack.enter_context(Raw(server.port))


def test_runs_with_equal_ids_get_their_own_answers(server):
    peers = [server.connect() for _ in range(12)]
    runs = [
        peer.start("n, call_tool('t', {'n': n})", inputs={"n": n}) for n, peer in enumerate(peers)
    ]
    calls = [peer.receive() for peer in peers]
    assert len(set(runs)) == len({call["id"] for call in calls}) == 1
    for n, peer in reversed(list(enumerate(peers))):
        assert calls[n]["params"]["args"] == {"n": n}
        peer.send({"id": calls[n]["id"], "result": -n})
        assert peer.finish(runs[n])["result"]["value"] == [n, -n]


def test_another_connection_can_neither_cancel_a_run_nor_answer_its_call(server):
    run, other = HeldRun(server.connect()), server.connect()
    other.send({"method": "cancel", "params": {"id": run.id}})
    other.send({"id": run.call["id"], "result": "from the other"})
    other.assert_serves()
    run.assert_finishes()


def test_max_runs_counts_over_all_connections():
    with Server("--max-runs", 2) as server:
        first, second = HeldRun(server.connect()), HeldRun(server.connect())
        third = server.connect()
        error = third.execute("1")["error"]
        assert error["code"] == -32003 and "--max-runs" in error["message"]
        assert health(server) == 503
        first.assert_finishes()
        assert health(server) == 200
        third.assert_serves()
        second.assert_finishes()


@pytest.mark.parametrize("reset", [False, True])
def test_a_peer_that_goes_away_loses_its_executor_and_frees_its_place(reset):
    with Server("--max-runs", 1) as server, Raw(server.port) as raw:
        raw.upgrade().execute("call_tool('t', {})\nprint('busy')\nwhile True: pass", stream=True)
        raw.send(frame(TEXT, b'{"id":%d,"result":0}' % raw.read_message()["id"]))
        assert raw.read_message()["method"] == "output"
        before = set(server.children())
        raw.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        raw.close()
        wait_until(lambda: before - set(server.children()), "the executor is reaped")
        server.connect().assert_serves()


def test_a_flooding_program_holds_no_one_up():
    with Server("--timeout-ms", 600_000) as server:
        flooder = server.connect()
        run = flooder.start("while True: print('x' * 60000)", stream=True)
        assert flooder.receive()["method"] == "output"
        for _ in range(5):
            server.connect().assert_serves()
        flooder.send({"method": "cancel", "params": {"id": run}})
        assert flooder.finish(run)["error"]["code"] == -32009


def test_a_peer_that_never_reads_stalls_only_its_own_run(sockets):
    with Server() as server:
        before = status_number(server.pid, "VmHWM")
        deaf = sockets(server).upgrade()
        deaf.execute(ENDLESS_CALLS)
        deaf.socket.recv(1, socket.MSG_PEEK)
        for _ in range(20):
            server.connect().assert_serves()
        time.sleep(1)  # time for 54 MB of calls to pile up, if they could
        assert status_number(server.pid, "VmHWM") - before < 16 * 1024
        assert all(deaf.read_message()["method"] == "call_tool" for _ in range(60))


@pytest.mark.parametrize(
    "data", [frame(PING, b"x" * 125), frame(TEXT, request("describe"))], ids=["pings", "requests"]
)
def test_answers_that_a_peer_leaves_unread_are_bounded(sockets, data):
    with Server() as server:
        before, most = status_number(server.pid, "VmHWM"), 256 << 20
        assert sockets(server).upgrade().flood(data * 1000, most) < most
        assert status_number(server.pid, "VmHWM") - before < 32 * 1024
        server.connect().assert_serves()


def test_a_peer_that_neither_reads_nor_leaves_is_reaped(sockets):
    with Server("--ping-ms", 1500, "--max-connections", 1) as server:
        with contextlib.suppress(ConnectionError):
            sockets(server).upgrade().flood(frame(PING, b"x" * 125) * 1000, 256 << 20)
        wait_until(lambda: health(server) == 200, "its place is free")


def test_512_connections_are_served_within_the_usual_descriptor_limit(folder, sockets):
    with Server(program=wrapped(folder, ["prlimit", "--nofile=1024:1024"])) as server:
        peers = [sockets(server).upgrade() for _ in range(512)]
        for peer in peers:
            peer.send(frame(TEXT, request("describe")))
        assert all("result" in peer.read_message() for peer in peers)
        for run in [HeldRun(server.connect()) for _ in range(16)]:
            run.assert_finishes()


def test_connections_beyond_the_limit_get_503(sockets):
    with Server("--max-connections", 3) as server:
        peers = [sockets(server).upgrade() for _ in range(3)]
        assert status_of(server.port, upgrade_request()) == 503
        assert health(server) == 503
        peers[0].close()
        wait_until(lambda: health(server) == 200, "a place is free")
        server.connect().assert_serves()


@pytest.mark.parametrize(("descriptors", "count"), [(4096, 1500), (128, 300)])
def test_unfinished_handshakes_keep_no_client_out(folder, sockets, descriptors, count):
    program = wrapped(folder, ["prlimit", f"--nofile={descriptors}:{descriptors}"])
    with Server(*NO_HANDSHAKE_TIMER, "--max-connections", 2, program=program) as server:
        run = HeldRun(server.connect())
        dawdlers = [sockets(server) for _ in range(count)]
        for dawdler in dawdlers:
            with contextlib.suppress(ConnectionError):
                dawdler.send(HALF_A_REQUEST)
        assert health(server) == 200
        server.connect().assert_serves()
        run.assert_finishes()
        with contextlib.suppress(ConnectionError):
            assert dawdlers[0].stream.read() == b"", "the oldest made way"


def test_a_handshake_has_a_deadline_that_dripping_does_not_extend(sockets):
    with Server("--handshake-ms", 300) as server:
        silent, dripping = sockets(server), sockets(server)
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                dripping.send(b"G")
                time.sleep(0.05)
        assert silent.stream.read() == b""


def test_a_refused_peer_that_stays_is_dropped(sockets):
    with Server() as server:
        raw = sockets(server)
        raw.send(b"\0")
        assert raw.read_status() == 400
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                raw.send(b"x")
                time.sleep(0.05)


def test_an_idle_connection_is_closed_but_not_one_with_a_run(log, sockets):
    with Server("--idle-ms", 1000, "--audit-log", log) as server:
        run, idle = HeldRun(server.connect()), sockets(server).upgrade()
        assert idle.read_close_code() == 1001
        assert [record["reason"] for record in records_of(log, "disconnect")] == ["idle"]
        run.assert_finishes()
        assert run.peer.receive_bytes() is None
        assert run.peer.websocket.close_code == 1001


def test_a_peer_that_answers_no_ping_is_reaped_with_its_run(log, sockets):
    with Server("--ping-ms", 500, "--audit-log", log) as server:
        alive, dead = HeldRun(server.connect()), sockets(server).upgrade()
        dead.execute(HOLD)
        assert wait_for_record(log, "disconnect")["reason"] == "no answer to a ping"
        assert [record["code"] for record in records_of(log, "outcome")] == [-32009]
        alive.assert_finishes()


def test_pings_go_on_while_they_are_answered(sockets):
    with Server("--ping-ms", 500) as server:
        raw = sockets(server).upgrade()
        for _ in range(3):
            assert raw.read_frame() == (PING, b"")
            raw.send(frame(PONG))


def test_zero_turns_the_idle_and_ping_timers_off(sockets):
    with Server("--ping-ms", 0, "--idle-ms", 0) as server:
        raw = sockets(server).upgrade()
        raw.send(frame(TEXT, request("describe")))
        assert "result" in raw.read_message()


def test_a_low_descriptor_limit_is_announced_and_leaves_runs_their_share(folder, sockets):
    program = wrapped(folder, ["prlimit", "--nofile=128:128"])
    with Server(program=program) as server:
        peers = [server.connect() for _ in range(16)]
        admitted = len(peers)
        while (raw := sockets(server)).send(upgrade_request()) or raw.read_status() == 101:
            admitted += 1
        wait_for_log(server, f"allows only {admitted} connections")
        for run in [HeldRun(peer) for peer in peers]:
            run.assert_finishes()


def test_running_out_of_descriptors_is_survived_without_spinning(sockets):
    with Server() as server:
        run, peer = HeldRun(server.connect()), server.connect()
        set_soft_limit(server, "nofile", 8)
        waiting = sockets(server)
        waiting.send(upgrade_request())
        error = wait_until(lambda: peer.execute("1").get("error"), "the spares are used up")
        assert error["code"] == -32008 and "ulimit" in error["message"]
        run.assert_finishes()

        naps = partial(status_number, server.pid, "voluntary_ctxt_switches")
        enough = naps() + 10
        wait_until(lambda: naps() >= enough, "it sleeps between attempts")

        set_soft_limit(server, "nofile", 1024)
        assert waiting.read_status() == 101
        wait_until(lambda: health(server) == 200, "it recovers unasked")
        peer.assert_serves()
