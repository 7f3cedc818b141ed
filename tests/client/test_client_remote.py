"""What is particular to a remote broker: pings, redirects, proxies, and an older version."""

import asyncio
import contextlib
import json
import signal
import time

import pytest
from glovebox import AsyncSandbox, BrokerError, Cancelled, InvalidRequest, ProgramTooLarge, Sandbox
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

pytestmark = pytest.mark.anyio

CHATTY = "import time\nfor n in range(100): print(n, flush=True); time.sleep(0.002)"


def url_of(server):
    return f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def test_a_slow_callback_outlasts_the_brokers_pings(listen):
    delays = [2.5]
    with Sandbox(url=listen("--ping-ms", "1000")[0], token="sesame") as sandbox:
        code = CHATTY + "\ntime.sleep(2.5)"
        result = sandbox.run(code, on_output=lambda *_: delays and time.sleep(delays.pop()))
    assert result.stdout.split() == [str(n) for n in range(100)]


@pytest.mark.parametrize("how", ["cancel", "close"])
async def test_a_frozen_broker_hangs_nothing_though_answers_wait(listen, monkeypatch, how):
    monkeypatch.setattr("glovebox.remote.EXIT_SECONDS", 0.1)
    url, broker = listen()
    everyone, frozen = asyncio.Barrier(32), asyncio.Event()

    async def get():
        if await everyone.wait() == 0:
            broker.send_signal(signal.SIGSTOP)
            frozen.set()
        return "x" * 900_000

    code = "import asyncio; await asyncio.gather(*(get() for _ in range(32)))"
    sandbox = AsyncSandbox([get], url=url, token="sesame")
    run = asyncio.create_task(sandbox.run(code))
    await frozen.wait()
    await asyncio.sleep(0.1)
    done, _ = await asyncio.wait([asyncio.create_task(getattr(sandbox, how)())], timeout=30)
    broker.kill()
    with pytest.raises((BrokerError, Cancelled)):
        await run
    await sandbox.close()
    assert done


async def test_the_client_sends_no_ping_that_could_time_out(listen):
    async with AsyncSandbox(url=listen()[0], token="sesame") as sandbox:
        assert sandbox._client.pool._free[0].transport._connection.keepalive_task is None


async def test_a_redirect_is_never_followed():
    reached = []

    def redirect(connection, request):
        response = connection.respond(302, "")
        response.headers["Location"] = url_of(other)
        return response

    async with (
        serve(None, "127.0.0.1", 0, process_request=lambda *a: reached.append(a)) as other,
        serve(None, "127.0.0.1", 0, process_request=redirect) as first,
    ):
        with pytest.raises(BrokerError, match="302: redirects are not followed"):
            await AsyncSandbox(url=url_of(first), token="sesame").run("1")
    assert not reached


async def test_a_socks_proxy_without_its_library_says_what_to_do(listen, monkeypatch):
    url = listen()[0]
    monkeypatch.setattr("glovebox.remote.LOOPBACK", ())
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ws_proxy", url.replace("ws:", "socks5h:"))
    with pytest.raises(BrokerError, match="SOCKS proxy; pip install"):
        await AsyncSandbox(url=url).run("1")


@pytest.fixture
async def released(listen):
    """A broker behind a relay that hides, and refuses, what version 0.1 did not have."""
    url = listen()[0]
    old_params = {"code", "inputs", "tools", "files", "limits", "stream"}

    async def relay(client):
        async def downwards():
            async for text in broker:
                message = json.loads(text)
                for new in ("transfers", "sessions", "max_queue", "max_runs", "read_only"):
                    message.get("result", {}).pop(new, None)
                await client.send(json.dumps(message))

        async with connect(url, additional_headers={"Authorization": "Bearer sesame"}) as broker:
            task = asyncio.create_task(downwards())
            with contextlib.ExitStack() as stack:
                stack.callback(task.cancel)
                async for text in client:
                    message = json.loads(text)
                    assert message.get("method") in (None, "describe", "execute", "cancel")
                    assert message.get("params", {}).keys() <= old_params | {"id"}
                    await broker.send(text)

    async with serve(relay, "127.0.0.1", 0) as server:
        yield url_of(server)


async def test_an_older_broker_runs_what_it_can_and_names_what_it_lacks(released, tmp_path):
    (tmp_path / "f").write_text("F")
    twin = {"$large": 3, "id": 1}
    tools = {"get": lambda n: "x" * n, "echo": lambda **arguments: arguments}
    async with AsyncSandbox(tools, url=released, concurrency=2) as sandbox:
        first, second = await asyncio.gather(
            sandbox.run("open('f').read() + get(n=1)", files=[tmp_path / "f"]),
            sandbox.run("echo(twin)", inputs={"twin": twin}),
        )
        assert (first.value, second.value) == ("Fx", twin)
        assert "result too large" in (await sandbox.run("get(n=2**20)")).error.message
        for given in ({"stdin": ""}, {"queue_ms": 1}):
            with pytest.raises(InvalidRequest, match=f"has no {min(given)}; upgrade"):
                await sandbox.run("1", **given)
        with pytest.raises(InvalidRequest, match="has no sessions; upgrade"):
            await sandbox.session().run("1")
        with pytest.raises(ProgramTooLarge, match="a newer broker"):
            await sandbox.run("1", files={"f": bytes(2**20)})
