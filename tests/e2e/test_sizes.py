"""The message limit at its edges, large messages both ways, and a peer that stops reading."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, Process, Server, Stdio, frame, read_frame, wait_until
from websockets.exceptions import ConnectionClosed

LIMIT = 1 << 20
ROOM = 256


def padded(template, size):
    """The template with its @ replaced by as many letters as make it this long."""
    return template.replace(b"@", b"x" * (size - len(template) + 1))


def request_of(size):
    return padded(b'{"id":1,"method":"execute","params":{"code":"len(\'@\')"}}', size)


def test_a_request_of_exactly_the_limit_runs(peer):
    peer.send(request_of(LIMIT))
    assert peer.receive()["result"]["value"] == request_of(LIMIT).count(b"x") - 1


def test_an_answer_of_exactly_the_limit_arrives(peer):
    run = peer.start("len(call_tool('t'))")
    answer = padded(b'{"id":%d,"result":"@"}' % peer.receive()["id"], LIMIT)
    peer.send(answer)
    assert peer.finish(run)["result"]["value"] == answer.count(b"x")


def test_the_largest_call_that_a_program_can_make_fits(peer):
    code = f"""
for size in range({LIMIT - ROOM}, 0, -8):
    try:
        call_tool("t", a="x" * size)
        break
    except ValueError:
        pass
"""
    run = peer.start(code)
    call = peer.receive_bytes()
    assert LIMIT - 2 * ROOM < len(call) <= LIMIT
    peer.send({"id": json.loads(call)["id"], "result": None})
    assert peer.finish(run)["result"]["status"] == "completed"


@pytest.mark.parametrize("printed", [0, 1000])
def test_a_value_arrives_whole_or_is_too_large(peer, printed):
    outcomes = set()
    for size in range(3000 - printed, 4200 - printed, 100):
        peer.start(f"print('p' * {printed}); 'v' * {size}", limits={"max_message_bytes": 4096})
        response = peer.receive_bytes()
        result = json.loads(response)["result"]
        assert len(response) <= 4096 and result["stdout"] == "p" * printed + "\n"
        assert result.get("value") == "v" * size or result["error"]["type"] == "ResultTooLarge"
        outcomes.add(result["status"])
    assert outcomes == {"completed", "error"}


def test_the_limit_can_be_raised(connect):
    peer = connect("--max-message-bytes", 4 * LIMIT)
    text = "x" * 3 * LIMIT
    result = peer.result("call_tool('t', a=a)", lambda tool, args: args["a"], inputs={"a": text})
    assert result["value"] == text


def test_on_stdio_an_oversized_message_is_skipped_and_fails_outstanding_calls():
    with Stdio() as peer:
        run = peer.start("call_tool({'tool': 't', 'args': {}})['error']['code']")
        peer.send(padded(b'{"id":%d,"result":"@"}' % peer.receive()["id"], LIMIT + 1))
        error = peer.finish(None)["error"]
        assert error["code"] == -32007 and "--max-message-bytes" in error["message"]
        assert peer.finish(run)["result"]["value"] == -32007
        peer.assert_serves()


def peak_kb(broker):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{broker.pid}/status").read_text())[1])


def test_on_stdio_an_oversized_message_is_not_buffered():
    with Stdio() as peer:
        peer.assert_serves()
        before = peak_kb(peer)
        peer.send(bytes(64 * LIMIT))
        assert peer.finish(None)["error"]["code"] == -32007
        peer.assert_serves()
        assert peak_kb(peer) - before < 16 << 10


def test_on_a_websocket_an_oversized_message_closes_with_1009():
    with Server() as server:
        peer = server.connect()
        run = peer.start("call_tool('t')")
        peer.receive()
        peer.send(request_of(LIMIT + 1))
        assert peer.finish(None)["error"]["code"] == -32007
        assert peer.finish(run)["error"]["code"] == -32009
        assert peer.receive_bytes() is None
        with pytest.raises(ConnectionClosed):
            peer.websocket.ping()
        assert peer.websocket.close_code == 1009
        server.connect().assert_serves()


BOTH_WAYS = """
import asyncio
texts = [chr(65 + n) * 1_000_000 for n in range(12)]
await asyncio.gather(*(call_tool_async("echo", text=text) for text in texts)) == texts
"""
EXECUTE = {"id": "run", "method": "execute", "params": {"code": BOTH_WAYS}}


def echo_until_the_response(send, receive):
    """One thread, which reads nothing while it writes, as the simplest orchestrator would."""
    send(json.dumps(EXECUTE))
    while "method" in (message := json.loads(receive())):
        send(json.dumps({"id": message["id"], "result": message["params"]["args"]["text"]}))
    return message["result"]["value"]


def test_large_messages_cross_both_ways_at_once_on_stdio():
    with Process(["serve", "--stdio"]) as broker:

        def send(text):
            broker.process.stdin.write(frame(text.encode()))
            broker.process.stdin.flush()

        assert echo_until_the_response(send, lambda: read_frame(broker.process.stdout)) is True


def test_large_messages_cross_both_ways_at_once(peer):
    assert peer.result(BOTH_WAYS, lambda tool, args: args["text"])["value"] is True


def test_a_peer_that_stops_reading_stalls_its_run_in_bounded_memory(tmp_path):
    code = """
import asyncio
await asyncio.gather(*(call_tool_async("t", text="x" * 500_000) for _ in range(64)))
"""
    params = {"code": code, "limits": {"deadline_ms": 3000}}
    log = tmp_path / "audit"
    with Process(["serve", "--stdio", "--audit-log", log], bufsize=0) as broker:
        broker.process.stdin.write(frame({"id": "run", "method": "execute", "params": params}))
        wait_until(lambda: log.exists() and "-32002" in log.read_text(), "the deadline passes")
        broker.process.stdin.close()
        with open(broker.process.stdout.fileno(), "rb", closefd=False) as output:
            *calls, response = map(json.loads, iter(lambda: read_frame(output), None))
    assert 1 <= len(calls) <= 4
    assert response["error"]["code"] == -32002


def test_requests_are_not_read_while_their_answers_pile_up(tmp_path):
    count = 20000
    requests = tmp_path / "requests"
    requests.write_bytes(b"".join(frame({"id": n, "method": "describe"}) for n in range(count)))
    flags = ["serve", "--stdio", "--max-message-bytes", 8192]
    with requests.open("rb") as stdin, Process(flags, stdin=stdin) as broker:
        broker.process.stdin = stdin  # Leaving the `with` closes it.
        first = json.loads(read_frame(broker.process.stdout))
        with pytest.raises(subprocess.TimeoutExpired):
            broker.process.wait(0.5)
        assert stdin.tell() < requests.stat().st_size / 2
        rest = iter(lambda: read_frame(broker.process.stdout), None)
        assert [first["id"], *(json.loads(body)["id"] for body in rest)] == list(range(count))
        assert broker.process.wait(PATIENCE) == 0
