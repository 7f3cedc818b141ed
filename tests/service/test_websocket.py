"""RFC 6455 against a real broker: fragments, control frames, UTF-8 and close codes."""

import pytest
from service.raw import (
    BINARY,
    CLOSE,
    CONTINUATION,
    PING,
    PONG,
    TEXT,
    Raw,
    close_frame,
    frame,
    request,
    upgrade_request,
)
from service.support import HOLD, status_number

LIMIT = 1 << 20
DESCRIBE = request("describe")


@pytest.fixture
def raw(server):
    with Raw(server.port) as raw:
        yield raw.upgrade()


def fragments(message, size):
    return [
        frame(CONTINUATION if at else TEXT, message[at : at + size], at + size >= len(message))
        for at in range(0, len(message), size)
    ]


def test_a_message_may_follow_the_request_in_one_packet(server):
    with Raw(server.port) as raw:
        raw.send(upgrade_request() + frame(TEXT, DESCRIBE))
        assert raw.read_status() == 101
        assert raw.read_message()["result"]["protocol_version"] == 1


def test_fragments_may_split_characters_and_have_pings_between_them(raw):
    pieces = fragments(request("execute", code="'é€😀'"), 1)
    raw.send((frame(PING, b"p") + frame(CONTINUATION, final=False)).join(pieces))
    assert [raw.read_frame() for _ in pieces[1:]] == [(PONG, b"p")] * (len(pieces) - 1)
    assert raw.read_message()["result"]["value"] == "é€😀"


def test_a_frame_may_arrive_a_byte_at_a_time(raw):
    for byte in frame(TEXT, DESCRIBE.ljust(200)):
        raw.send(bytes([byte]))
    assert "result" in raw.read_message()


def test_tiny_fragments_cost_no_more_than_the_message(server, raw):
    before = status_number(server.pid, "VmHWM")
    padding = frame(CONTINUATION, b" ", final=False) * (LIMIT - len(DESCRIBE))
    raw.send(frame(TEXT, DESCRIBE, final=False) + padding + frame(CONTINUATION))
    assert "result" in raw.read_message()
    assert status_number(server.pid, "VmHWM") - before < 16 * 1024


@pytest.mark.parametrize("payload", [b"", b"\xff\0", b"x" * 125])
def test_a_ping_is_echoed_and_a_stray_pong_ignored(raw, payload):
    raw.send(frame(PONG, b"stray") + frame(PING, payload))
    assert raw.read_frame() == (PONG, payload)


@pytest.mark.parametrize("size", [125, 126, 65535, 65536])
def test_lengths_at_each_boundary_pass_both_ways(raw, size):
    raw.send(frame(TEXT, DESCRIBE.ljust(size)))
    assert "result" in raw.read_message()
    raw.execute("call_tool('t', {'x': 'x' * n})", inputs={"n": 0})
    envelope = len(raw.read_frame()[1])
    raw.send(frame(TEXT, b'{"id":1,"result":null}'))
    assert "result" in raw.read_message()
    raw.execute("call_tool('t', {'x': 'x' * n})", inputs={"n": size - envelope})
    assert len(raw.read_frame()[1]) == size


@pytest.mark.parametrize("text", [b"", b"{", b"\0"])
def test_bad_json_is_answered_and_the_connection_lives(raw, text):
    raw.send(frame(TEXT, text) + frame(TEXT, DESCRIBE))
    assert raw.read_message()["error"]["code"] == -32700
    assert "result" in raw.read_message()


VIOLATIONS = {
    "no mask": (1002, frame(TEXT, DESCRIBE, masked=False)),
    "a reserved bit": (1002, frame(TEXT, DESCRIBE, reserved=1)),
    "the compression bit": (1002, frame(TEXT, DESCRIBE, reserved=4)),
    "a reserved data opcode": (1002, frame(3)),
    "a reserved control opcode": (1002, frame(11)),
    "a long ping": (1002, frame(PING, b"x" * 126)),
    "a fragmented ping": (1002, frame(PING, final=False)),
    "a continuation of nothing": (1002, frame(CONTINUATION, DESCRIBE)),
    "a message within a message": (1002, frame(TEXT, b"{", final=False) + frame(TEXT, DESCRIBE)),
    "a length with its top bit set": (1002, frame(TEXT, claimed_size=1 << 63)),
    "half a close code": (1002, frame(CLOSE, b"\x03")),
    "close code 999": (1002, close_frame(999)),
    "close code 1005": (1002, close_frame(1005)),
    "close code 1006": (1002, close_frame(1006)),
    "close code 5000": (1002, close_frame(5000)),
    "binary": (1003, frame(BINARY, DESCRIBE)),
    "a stray byte": (1007, frame(TEXT, b'"\xff"')),
    "an overlong character": (1007, frame(TEXT, b'"\xc0\xaf"')),
    "a surrogate": (1007, frame(TEXT, b'"\xed\xa0\x80"')),
    "half a character at the end": (1007, frame(TEXT, DESCRIBE + b"\xe2\x82")),
    "half a character before an empty last fragment": (
        1007,
        frame(TEXT, b"\xe2\x82", final=False) + frame(CONTINUATION),
    ),
    "bad UTF-8 in an unfinished message": (1007, frame(TEXT, b"\xff", final=False)),
    "bad UTF-8 in a close reason": (1007, close_frame(1000, b"\xff")),
}


@pytest.mark.parametrize("name", VIOLATIONS)
def test_a_violation_gets_its_close_code_and_nothing_after_it_is_served(raw, name):
    code, data = VIOLATIONS[name]
    raw.send(data + frame(TEXT, DESCRIBE))
    assert raw.read_close_code() == code


@pytest.mark.parametrize("code", [1000, 1001, 1011, 3000, 4999])
def test_a_close_is_echoed(raw, code):
    raw.send(close_frame(code, b"bye") + frame(TEXT, DESCRIBE))
    assert raw.read_close_code() == code


def test_a_close_without_a_code_is_answered(raw):
    raw.send(frame(CLOSE))
    assert raw.read_close_code() in (None, 1000)


def test_what_precedes_a_violation_is_still_answered(raw):
    raw.send(frame(TEXT, DESCRIBE) + frame(3))
    assert "result" in raw.read_message()
    assert raw.read_close_code() == 1002


def test_a_message_of_exactly_the_limit_passes(raw):
    raw.send(frame(TEXT, DESCRIBE.ljust(LIMIT)))
    assert "result" in raw.read_message()


OVERSIZED = {
    "by one byte": lambda: frame(TEXT, DESCRIBE.ljust(LIMIT + 1)),
    "in fragments": lambda: b"".join(fragments(DESCRIBE.ljust(LIMIT + 1), 4096)),
    "beyond the socket's buffers": lambda: frame(TEXT, bytes(32 * LIMIT)),
    "by its header and one byte": lambda: frame(TEXT, b"{", claimed_size=1 << 62),
}


@pytest.mark.parametrize("how", OVERSIZED)
def test_1009_reaches_a_peer_that_writes_everything_before_it_reads(raw, how):
    raw.send(OVERSIZED[how]())
    answer = raw.read_message()
    assert (answer["id"], answer["error"]["code"]) == (None, -32007)
    assert raw.read_close_code() == 1009


def test_an_oversized_tool_result_still_leaves_the_run_its_terminal_response(raw):
    raw.execute(HOLD)
    assert raw.read_message()["method"] == "call_tool"
    raw.send(frame(TEXT, bytes(LIMIT + 1)))
    assert raw.read_message()["error"]["code"] == -32007
    answer = raw.read_message()
    assert (answer["id"], answer["error"]["code"]) == (1, -32009)
    assert "too large" in answer["error"]["message"]
    assert raw.read_close_code() == 1009
