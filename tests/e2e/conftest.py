import contextlib
import shutil
from pathlib import Path

import pytest
from harness import BUILD, Server, Stdio


@contextlib.contextmanager
def connected(transport, *flags):
    if transport == "stdio":
        with Stdio(*flags) as peer:
            yield peer
    else:
        with Server(*flags) as server:
            yield server.connect()


@pytest.fixture(scope="session", params=["stdio", "websocket"])
def transport(request):
    return request.param


@pytest.fixture
def connect(transport):
    """connect(FLAG...) starts a broker for this test, and returns the connection to it."""
    with contextlib.ExitStack() as brokers:
        yield lambda *flags: brokers.enter_context(connected(transport, *flags))


@pytest.fixture(scope="session")
def shared_peer(transport):
    with connected(transport) as peer:
        yield peer


@pytest.fixture
def peer(shared_peer):
    """A connection that many tests share. Each must leave it serving, with no message astray."""
    shared_peer.calls.clear()
    shared_peer.notifications.clear()
    yield shared_peer
    shared_peer.assert_serves()


@pytest.fixture
def install():
    """install(FOLDER, MODE) copies both programs there, and returns the broker's path."""

    def copy(folder, mode=0o755):
        folder.mkdir(exist_ok=True)
        for name in ("glovebox", "glovebox-executor"):
            Path(shutil.copy(BUILD / name, folder)).chmod(mode)
        folder.chmod(mode)
        return folder / "glovebox"

    return copy
