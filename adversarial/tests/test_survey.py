"""Before the sandbox exists, the operator's Python lists what it needs. What does it get?"""

import errno
import os
from pathlib import Path

import pytest
from harness import cli
from interpreters.layouts import make_venv
from kit import process

from .supervisor import supervise

SURVEYED = ("run", "--python", "/usr/bin/python3", "-")


def test_it_starts_in_no_folder_of_ours_with_one_socket_and_without_root(tmp_path):
    execs = []

    def decide(call):
        if call.name == "execve" and len(execs) < 2:  # glovebox, and then the survey
            folder = os.readlink(f"/proc/{call.pid}/cwd")
            execs.append((folder, process.links(call.pid, "fd"), process.status(call.pid)))

    with Path(__file__).open() as inherited:
        options = {"cwd": tmp_path, "pass_fds": [inherited.fileno()], "input": "1"}
        assert cli(*SURVEYED, **options, preexec_fn=supervise(decide)).returncode == 0
    folder, links, status = execs[1]
    assert folder == "/" and "0" not in status["Uid"].split()
    assert links == links[:1] * 3 and links[0].startswith("socket:")


@pytest.mark.parametrize("failing", [("socketpair",), ("dup2", "dup3")])
def test_it_never_starts_without_its_socket(failing):
    names = []

    def decide(call):
        names.append(call.name)
        return -errno.EMFILE if call.name in failing and "execve" in names else None

    done = cli("policy", "--python", "/usr/bin/python3", preexec_fn=supervise(decide))
    assert done.returncode != 0 and names.count("execve") == 1
    assert "dup2" in failing or "start Python: Too many open files" in done.stderr


def test_a_plain_venv_is_surveyed_in_one_round(tmp_path):
    """Each round starts Python, and so delays the broker's start."""
    python, _ = make_venv(tmp_path / "venv")
    names = []
    watch = supervise(lambda call: names.append(call.name))
    assert cli("doctor", "--python", python, preexec_fn=watch).returncode == 0
    assert names.count("execve") == 3  # glovebox, the survey and the template
