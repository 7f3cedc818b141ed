"""Who may connect over WebSocket."""

import http.client
import os

import pytest
from harness import PATIENCE, Process, Server, cli, wait_until
from websockets.exceptions import InvalidStatus

TOKEN = "a-token/for+tests="
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    token_file = tmp_path_factory.mktemp("token") / "token"
    token_file.write_text(f" \t{TOKEN}\r\n\n")
    token_file.chmod(0o600)
    with Server("--token-file", token_file) as server:
        yield server
    assert TOKEN not in "".join(server.log)


def refusal(server, **options):
    with pytest.raises(InvalidStatus) as caught:
        server.connect(**options)
    return caught.value.response


def test_the_token_opens(guarded):
    guarded.connect(additional_headers=BEARER).assert_serves()


@pytest.mark.parametrize(
    "offer", [None, "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN]
)
def test_anything_else_gets_401(guarded, offer):
    response = refusal(guarded, additional_headers=offer and {"Authorization": offer})
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_an_origin_gets_403_with_or_without_a_token(guarded):
    assert refusal(guarded, origin="null", additional_headers=BEARER).status_code == 403
    with Server() as server:
        assert refusal(server, origin=f"http://127.0.0.1:{server.port}").status_code == 403


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/healthz", {}, 200),
        ("GET", "/", {}, 401),
        ("GET", "/", BEARER, 426),
        ("POST", "/", BEARER, 405),
    ],
)
def test_plain_http(guarded, method, path, headers, status):
    client = http.client.HTTPConnection("127.0.0.1", guarded.port, timeout=PATIENCE)
    client.request(method, path, headers=headers)
    with client.getresponse() as response:
        assert response.status == status and response.read().endswith(b"\n")


@pytest.mark.parametrize("contents", ["", " \n", "two\nlines", "é", "x" * 4097], ids=len)
def test_an_unusable_token_file_stops_the_start(tmp_path, contents):
    (tmp_path / "token").write_text(contents)
    done = cli("serve", "--listen", "127.0.0.1:0", "--token-file", tmp_path / "token")
    assert done.returncode == 2 and "--token-file" in done.stderr


def test_a_port_in_use_is_named(guarded):
    done = cli("serve", "--listen", f"127.0.0.1:{guarded.port}")
    assert done.returncode == 2 and "in use" in done.stderr


@pytest.mark.parametrize("flag", [None, "--no-auth", "--token-file=token"])
def test_beyond_loopback_needs_a_token_or_no_auth(public_path, install, flag):
    """In an empty network namespace, so that nothing is ever open to the host's network."""
    (public_path / "token").write_text(TOKEN)
    (public_path / "token").chmod(0o644)
    command = [install(public_path), "serve", "--listen", "0.0.0.0:0", *filter(None, [flag])]
    user = {"user": 65534, "group": 65534} if os.getuid() == 0 else {}
    isolate = ["--map-current-user", "--net"]
    with Process([*isolate, *command], program="unshare", cwd=public_path, **user) as broker:
        line = wait_until(lambda: "".join(broker.log), "the broker says something")
        if flag:
            assert "listening on 0.0.0.0:" in line
        else:
            assert "--token-file" in line and "--no-auth" in line
            assert broker.process.wait(PATIENCE) == 2
            broker.process.returncode = 0  # Leaving the `with` takes 2 for a crash.


def test_max_runs_binds_all_connections():
    with Server("--max-runs", 1) as server:
        first, second = server.connect(), server.connect()
        first.start("call_tool('t')")
        first.receive()
        error = second.execute("1")["error"]
        assert error["code"] == -32003 and "--max-runs" in error["message"]
        first.websocket.close()
        wait_until(lambda: "result" in second.execute("1"), "the first peer's run is killed")
