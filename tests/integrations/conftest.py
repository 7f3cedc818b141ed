"""Points the tests at the checkout's client and broker, and keeps frameworks off the network."""

import os
import socket
import sys

import pytest
from harness import BUILD, ROOT

BROKER = BUILD / "glovebox"

sys.path.insert(0, str(ROOT / "client"))
# Some frameworks read these as they are imported. The processes that tests start inherit them.
os.environ.update(
    GLOVEBOX_BROKER=str(BROKER),
    PYTHONPATH=str(ROOT / "client"),
    DO_NOT_TRACK="1",
    DSPY_CACHEDIR=str(BROKER.parent / "dspy-cache"),
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    LANGSMITH_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Fails a test that looks up a host or connects to one, even if a framework hides the error."""
    attempts, connect = [], socket.socket.connect

    def refuse(*target, **_):
        attempts.append(target)
        raise OSError("the tests have no network")

    def connect_locally(self, address):
        return connect(self, address) if self.family == socket.AF_UNIX else refuse(address)

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", connect_locally)
    yield
    assert attempts == []


@pytest.fixture(scope="module")
def sandbox():
    from glovebox import Sandbox

    with Sandbox(concurrency=4) as shared:
        yield shared
