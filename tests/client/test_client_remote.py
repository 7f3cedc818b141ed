"""What is particular to a remote broker: pings, redirects, proxies, credentials and versions."""

import asyncio
import json
import signal
import time

import pytest
from glovebox import AsyncSandbox, BrokerError, Cancelled, Sandbox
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
    monkeypatch.setattr("glovebox._transport.connection.EXIT_SECONDS", 0.1)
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


async def test_a_close_that_is_cancelled_waits_for_no_frozen_broker(listen, monkeypatch):
    monkeypatch.setattr("glovebox._transport.connection.EXIT_SECONDS", 3600)
    url, broker = listen()
    sandbox = AsyncSandbox(url=url, token="sesame")
    sessions = [await sandbox.session().__aenter__() for _ in range(3)]
    links = [each.transport.link for each in sandbox._client.pool._all]
    broker.send_signal(signal.SIGSTOP)
    close = asyncio.create_task(sandbox.close())
    await asyncio.sleep(0.1)
    close.cancel()
    done, _ = await asyncio.wait([close], timeout=30)
    closed = [link.transport.is_closing() for link in links]
    broker.kill()
    assert done and closed == [True] * len(sessions)


async def test_the_client_sends_no_ping_that_could_time_out(listen):
    async with AsyncSandbox(url=listen()[0], token="sesame") as sandbox:
        assert sandbox._client.pool._free[0].transport.link.keepalive_task is None


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_redirect_is_never_followed(is_async):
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
            run = (AsyncSandbox if is_async else Sandbox)(url=url_of(first), token="sesame").run
            await (run("1") if is_async else asyncio.to_thread(run, "1"))
    assert not reached


async def test_a_socks_proxy_without_its_library_says_what_to_do(listen, monkeypatch):
    url = listen()[0]
    monkeypatch.setattr("glovebox._transport.remote.is_loopback", lambda url: False)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ws_proxy", url.replace("ws:", "socks5h:"))
    with pytest.raises(BrokerError, match="SOCKS proxy; pip install"):
        await AsyncSandbox(url=url).run("1")


@pytest.mark.parametrize("lacking", ["values", "sessions"])
async def test_a_broker_that_lacks_what_the_client_needs_gets_one_clear_error(lacking):
    async def describe(client):
        asked.append(json.loads(await client.recv()))
        members = {"protocol_version": 1, "python_version": "3", "values": 2, "sessions": {}}
        del members[lacking]
        await client.send(json.dumps({"id": 1, "result": members | {"version": "0.1.0"}}))
        asked.extend([each async for each in client])

    asked = []
    async with serve(describe, "127.0.0.1", 0) as server:
        with pytest.raises(
            BrokerError, match=r"needs a broker of glovebox 0\.2, and found '0.1.0'"
        ):
            await AsyncSandbox(url=url_of(server)).run("1")
    assert [each["method"] for each in asked] == ["describe"]


@pytest.mark.parametrize(
    "options",
    [
        {"url": "ws://broker.invalid", "token": "t"},
        {"url": "ws://127.0.0.1.invalid", "token": "t"},
        {"url": "ws://localhost@broker.invalid"},
        {"url": "ws://broker.invalid/?key=secret"},
        {"url": "ws://[2001:db8::1]", "headers": dict},
    ],
)
def test_credentials_never_cross_a_network_in_the_clear_unasked(options):
    with pytest.raises(ValueError, match="wss://, or pass trusted_network=True"):
        Sandbox(**options)
    Sandbox(**options, trusted_network=True)
    Sandbox(**options | {"url": options["url"].replace("ws:", "wss:")})


@pytest.mark.parametrize("is_async", [False, True])
async def test_headers_are_asked_for_at_each_connect(listen, is_async):
    url, words = listen()[0], ["stale", "sesame"]

    def headers():
        return {"Authorization": f"Bearer {words.pop(0)}"}

    async def headers_later():
        return headers()

    sandbox = Sandbox(url=url, headers=headers_later if is_async else headers)
    with pytest.raises(BrokerError, match="401"):
        sandbox.run("1")
    assert sandbox.run("7").value == 7 and not words
    sandbox.close()
    async with AsyncSandbox(url=url, headers={"authorization": "Bearer sesame"}) as sandbox:
        assert (await sandbox.run("7")).value == 7


@pytest.mark.parametrize(
    "headers", [{"a": "b\r\nc: d"}, {"a b": "c"}, {"Authorization": "x"}, {"Host": "x"}]
)
def test_a_header_that_could_forge_another_is_refused(headers):
    with pytest.raises(ValueError, match="header"):
        Sandbox(url="ws://127.0.0.1:1", token="t", headers=lambda: headers).run("1")
