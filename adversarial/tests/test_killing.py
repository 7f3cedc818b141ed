"""The template, a spare, the keeper or the broker is killed at an arbitrary moment."""

import contextlib
import os
import random
import signal
import tempfile
import threading
import time
from pathlib import Path

import pytest
from harness import PATIENCE, Stdio, wait_until

PROGRAM = "print(call_tool('echo', {}))"


def family(mark):
    """The broker's children all carry its settings, wherever they have been reparented."""
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if mark.encode() in entry.read_bytes():
                found.append(int(entry.parent.name))
    return found


def signal_children(broker, name, number):
    for pid in broker.children_named(name):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


@pytest.mark.parametrize("flags", [[], ["--template-runs", "1"]], ids=["shared", "one-run"])
def test_every_run_is_answered_while_children_are_killed(flags):
    chance, is_over = random.Random(1), threading.Event()
    with Stdio(*flags) as broker:
        broker.assert_serves()

        def kill_at_random():
            while not is_over.wait(chance.expovariate(15)):
                name = chance.choice(["glovebox-tmpl", "glovebox-exec", "glovebox-exec"])
                signal_children(broker, name, signal.SIGKILL)

        killer = threading.Thread(target=kill_at_random)
        killer.start()
        try:
            for _ in range(60):
                response = broker.execute(PROGRAM, lambda tool, args: "answer")
                if "error" in response:
                    assert response["error"]["code"] in (-32001, -32008), response
                else:
                    assert response["result"]["stdout"] == "answer\n"
        finally:
            is_over.set()
            killer.join()
        wait_until(lambda: "result" in broker.execute("1"), "runs are served again")
        broker.assert_serves()
        wait_until(lambda: len(broker.children()) <= 10, "only the keeper, a template and spares")


@pytest.mark.parametrize("name", ["glovebox-tmpl", "glovebox-exec"])
def test_an_idle_child_is_replaced_unnoticed(name):
    with Stdio() as broker:
        for _ in range(5):
            broker.assert_serves()
            victims = set(broker.children_named(name))
            signal_children(broker, name, signal.SIGKILL)
            wait_until(lambda gone=victims: not gone & set(broker.children()), "they are reaped")
            for _ in range(10):
                broker.assert_serves()


def test_a_run_survives_its_template():
    with Stdio() as broker:

        def kill_template(tool, args):
            wait_until(lambda: len(broker.children()) > 3, "there are spares")
            signal_children(broker, "glovebox-tmpl", signal.SIGKILL)
            return "answer"

        broker.assert_serves()
        time.sleep(0.5)  # a clone bears its template's name for a moment
        assert broker.result(PROGRAM, kill_template)["stdout"] == "answer\n"


@pytest.fixture
def mark():
    """A path that stands in the command line of one broker and its children only."""
    with tempfile.NamedTemporaryFile() as file:
        os.chmod(file.name, 0o644)
        yield file.name


def test_the_broker_ends_its_runs_and_exits_without_its_keeper(mark):
    with Stdio("--read-only", mark) as broker:
        run_id = broker.start("call_tool('never')")
        assert broker.receive()["method"] == "call_tool"
        signal_children(broker, "glovebox-keep", signal.SIGKILL)
        assert broker.finish(run_id)["error"]["code"] == -32009
        assert broker.process.wait(PATIENCE) == 1
    assert "the keeper has died" in "".join(broker.log)
    wait_until(lambda: not family(mark), "the broker's children are gone")


def test_a_frozen_template_is_given_up():
    with Stdio() as broker:
        broker.assert_serves()
        signal_children(broker, "glovebox-tmpl", signal.SIGSTOP)
        responses = [broker.execute("1", limits={"scratch_mb": size}) for size in (1, 2)]
        assert responses[0]["error"]["code"] == -32008
        assert responses[1]["result"]["value"] == 1


@pytest.mark.parametrize("flags", [[], ["--template-runs", "1"]], ids=["shared", "one-run"])
def test_nothing_outlives_the_broker(flags, mark):
    chance, seen = random.Random(2), 0
    for attempt in range(25):
        with Stdio("--read-only", mark, *flags) as broker:
            if attempt % 2:
                broker.assert_serves()
            broker.start("import time; time.sleep(120)", limits={"max_threads": attempt})
            time.sleep(chance.uniform(0, 0.01 if attempt % 2 else 0.15))
            seen += len(family(mark))
            broker.process.kill()
        wait_until(lambda: not family(mark), "the broker's children are gone")
    assert seen > 50  # the broker and its keeper alone would make that many
