"""Under `--syscalls strict` too, each program gives the same result inside as outside."""

import pytest
from harness import Stdio
from programs.test_programs import assert_same, programs, run_inside, run_outside

ASKS_FOR_DISK_USAGE = "library/temporary_files.py"


@pytest.fixture(scope="module")
def broker():
    with Stdio("--syscalls", "strict") as broker:
        yield broker


@pytest.mark.parametrize("program", programs("tools", "concurrency", "language", "library"))
def test_program(broker, program):
    inside = run_inside(broker, program)
    if program == ASKS_FOR_DISK_USAGE:
        assert inside["stdout"] and "Function not implemented" in inside["error"][1]
    else:
        assert_same(program, inside, run_outside(program))
