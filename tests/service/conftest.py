import resource
import tempfile
from pathlib import Path

import pytest
from harness import Server

_, most = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@pytest.fixture
def folder():
    """Unlike tmp_path, open to the user that a root broker becomes."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Path(name)


@pytest.fixture
def log(folder):
    return folder / "audit.jsonl"


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server
