import pytest
from interpreters.layouts import private_folder


@pytest.fixture
def home():
    yield from private_folder()
