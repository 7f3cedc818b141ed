"""What only the stdio transport has: frames, and an end of input."""

import io
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import GLOVEBOX, PATIENCE, Process, Stdio, cli, frame, read_frame, wait_until


def execute(code):
    return frame({"id": 1, "method": "execute", "params": {"code": code}})


def messages_in(data):
    stream = io.BytesIO(data)
    return [json.loads(body) for body in iter(lambda: read_frame(stream), None)]


def serve(data):
    done = cli("serve", "--stdio", input=data, text=False)
    return done.returncode, messages_in(done.stdout), done.stderr.decode()


def test_vscode_jsonrpc_is_understood():
    client = Path(__file__).with_name("vscode_client.mjs")
    seen = json.loads(subprocess.check_output(["node", client, GLOVEBOX], timeout=PATIENCE))
    assert seen["description"]["protocol_version"] == 1
    assert seen["streamed"] == seen["result"]["stdout"] == "True héllo 😀\n"
    assert seen["result"]["value"] == [None, {"error": {"code": 7, "message": "no such thing"}}]
    assert (seen["error"], seen["status"]) == (-32002, 0)


def test_a_plain_pipe_works():
    status, [response], log = serve(execute("import time; time.sleep(0.1); 7") + b"\n")
    assert (status, response["result"]["value"], log) == (0, 7, "")


def test_no_input_is_no_error():
    done = cli("serve", "--stdio", stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_regular_files_serve_as_input_and_output(tmp_path):
    (tmp_path / "in").write_bytes(execute(f"len('{'x' * 300000}')"))
    with (tmp_path / "in").open() as stdin, (tmp_path / "out").open("w") as stdout:
        done = cli("serve", "--stdio", stdin=stdin, stdout=stdout, capture_output=False)
        assert os.get_blocking(stdin.fileno()) and os.get_blocking(stdout.fileno())
    [response] = messages_in((tmp_path / "out").read_bytes())
    assert (done.returncode, response["result"]["value"]) == (0, 300000)


def test_a_tool_call_after_the_end_of_input_ends_the_run():
    status, [*_, response], _ = serve(execute("call_tool('t')"))
    assert (status, response["error"]["code"]) == (0, -32009)


def test_the_end_of_input_ends_a_run_that_waits_for_a_tool():
    with Stdio() as peer:
        run = peer.start("call_tool('t')")
        peer.receive()
        peer.process.stdin.close()
        assert peer.finish(run)["error"]["code"] == -32009
        assert peer.process.wait(PATIENCE) == 0


def test_a_run_is_killed_when_nobody_can_read_its_response():
    with Process(["serve", "--stdio", "--timeout-ms", 999999]) as broker:
        broker.process.stdin.write(execute("call_tool('t')"))
        broker.process.stdin.flush()
        read_frame(broker.process.stdout)
        children = broker.children()
        assert "glovebox-exec" in children.values()
        broker.process.stdout.close()
        broker.process.wait(PATIENCE)
    wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in children), "they are gone")


def test_bytes_may_come_singly_and_with_other_headers():
    body = '{"id":1,"method":"execute","params":{"code":"\'é\'"}}'.encode()
    head = b"content-length:%d\r\nContent-Type: application/json; charset=utf-8\r\n\r\n" % len(body)
    with Stdio() as peer:
        peer.assert_serves()
        for byte in head + body:
            peer.write(bytes([byte]))
        assert peer.receive()["result"]["value"] == "é"


def test_invalid_utf8_is_a_parse_error_and_the_connection_lives_on():
    _, [refusal, response], _ = serve(frame(b'{"id":1,"method":"\xff"}') + execute("7"))
    assert (refusal["id"], refusal["error"]["code"]) == (None, -32700)
    assert response["result"]["value"] == 7


@pytest.mark.parametrize(
    ("header", "named"),
    [
        (b'{"id":1,"method":"describe"}\n', "Content-Length"),
        (b"Content-Length: -1\r\n\r\n", "decimal"),
        (b"X: " + b"x" * 8192, "8 KiB"),
    ],
    ids=["bare JSON", "negative", "endless"],
)
def test_an_unusable_header_is_named_and_ends_the_connection(header, named):
    status, [refusal, response], log = serve(execute("while True: pass") + header + execute("7"))
    assert (refusal["id"], refusal["error"]["code"]) == (None, -32700)
    assert named in refusal["error"]["message"] and named in log
    assert (status, response["error"]["code"]) == (1, -32009)


@pytest.mark.parametrize("kept", [5, 20, 30])
def test_input_that_ends_within_a_frame_is_reported(kept):
    assert serve(execute("7")[:kept]) == (1, [], "glovebox: input ended in the middle of a frame\n")


def test_a_child_that_the_broker_inherited_does_not_hold_its_exit_up():
    reader, writer = os.pipe()
    script = f'cat <&{reader} >/dev/null 2>&1 & exec "$0" serve --stdio </dev/null'
    try:
        subprocess.run(["bash", "-c", script, GLOVEBOX], pass_fds=[reader], timeout=60, check=True)
    finally:
        os.close(reader)
        os.close(writer)


def test_output_that_cannot_be_written_is_reported():
    with open("/dev/full", "wb") as full:
        request = frame({"id": 1, "method": "describe"})
        options = {"stdout": full, "stderr": subprocess.PIPE, "capture_output": False}
        done = cli("serve", "--stdio", input=request, text=False, **options)
    assert done.returncode == 1 and b"can't write standard output" in done.stderr


def test_ctrl_z_does_not_suspend_the_limits():
    with Stdio(process_group=0) as broker:
        broker.assert_serves()
        run = broker.start("while True: pass", limits={"timeout_ms": 300})
        broker.process.send_signal(signal.SIGTSTP)
        assert broker.finish(run)["error"]["code"] == -32002
