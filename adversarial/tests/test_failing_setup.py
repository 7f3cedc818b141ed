"""Each system call of the set-up fails in turn. No program ever runs less confined for it."""

import errno
import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import cli

from .supervisor import supervise

# These confine nothing, and their counts vary. On Linux, close can't fail to close.
IGNORED = {"brk", "mmap", "munmap", "mprotect", "rt_sigaction", "futex", "epoll_wait", "close"}
ESSENTIAL = {
    *("unshare", "mount", "umount2", "pivot_root", "open_tree", "move_mount"),
    *("mount_setattr", "sethostname", "setsid", "capset", "close_range", "seccomp"),
    *("landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"),
    *("setgroups", "setresuid", "setresgid"),
}
ESSENTIAL_PRCTLS = {1, 4, 24, 38, 41}  # death signal, dumps, bounding set, privileges, huge pages

PROGRAM = """
import os
os.getpriority(os.PRIO_PROCESS, 0)  # tells the supervisor to look
def works(attempt, *arguments):
    try:
        return attempt(*arguments) is not None
    except OSError:
        return False
[works(os.listdir, "/"), os.getuid(), os.uname().nodename, os.getcwd(),
 [fd for fd in range(64) if works(os.fstat, fd)]]
"""


def fingerprint(pid):
    """The executor's confinement, from outside."""
    status = Path(f"/proc/{pid}/status").read_text()
    mounts = [line.split() for line in Path(f"/proc/{pid}/mountinfo").read_text().splitlines()]
    return (
        re.findall(
            r"^(?:Uid|Gid|Groups|Cap\w+|NoNewPrivs|Seccomp\w*|THP_enabled):.*", status, re.M
        ),
        re.findall(r"^NS(?:pid|sid):.*\t(\d+)$", status, re.M),
        sorted((mount[4], mount[5]) for mount in mounts),
        Path(f"/proc/{pid}/limits").read_text(),
        len(Path(f"/proc/{pid}/net/dev").read_text().splitlines()),
    )


class Attempt:
    """`glovebox run`, in which the call at (role, name, count) fails, if there is one."""

    def __init__(self, flags, target=None):
        self.target, self.failed, self.outside = target, None, None
        self.roles, self.seen, self.counts = {}, [], Counter()
        self.broker_is_set_up = False
        self.done = cli(
            "run", "--json", *flags, "-", input=PROGRAM, preexec_fn=supervise(self.decide)
        )

    def role_of(self, call):
        if call.pid not in self.roles:
            is_nested = re.search(
                r"^NSpid:.*\t1$", Path(f"/proc/{call.pid}/status").read_text(), re.M
            )
            first_two = dict(enumerate(["command", "broker"]))
            self.roles[call.pid] = first_two.get(
                len(self.roles), "executor" if is_nested else "template"
            )
        return self.roles[call.pid]

    def decide(self, call):
        if call.name == "getpriority":
            self.outside = fingerprint(call.pid)
        role = self.role_of(call)
        self.broker_is_set_up |= role == "broker" and call.name == "recvmsg"
        is_over = self.outside or (role == "broker" and self.broker_is_set_up)
        is_probe = call.name == "seccomp" and role == "template"  # libseccomp's, of the kernel
        if role == "command" or call.name in IGNORED or is_over or is_probe:
            return None
        self.counts[call.pid, call.name] += 1  # so it fails again when the broker tries again
        self.seen.append((role, call.name, self.counts[call.pid, call.name]))
        if self.seen[-1] != self.target:
            return None
        self.failed = call
        return -errno.EPERM

    def was_essential(self):
        name, option = self.failed.name, self.failed.arguments[0]
        return name in ESSENTIAL or (name == "prctl" and option in ESSENTIAL_PRCTLS)


@pytest.mark.parametrize("role", ["broker", "template", "executor"])
def test_each_failure_stops_the_run_or_changes_nothing(role, tmp_path):
    tmp_path.chmod(0o755)
    flags = ["--read-only", tmp_path]
    reference = Attempt(flags)
    inside = json.loads(reference.done.stdout)["result"]["value"]
    assert inside == [False, 1000, "glovebox", "/tmp", [0, 1, 2, 3]]

    refused = set()
    for target in (target for target in reference.seen if target[0] == role):
        attempt = Attempt(flags, target)
        done = attempt.done
        if attempt.outside:
            assert attempt.outside == reference.outside, target
            assert json.loads(done.stdout)["result"]["value"] == inside, target
            # A root broker that can't stage a path leaves the template to reach it, or refuse.
            is_staging = role == "broker" and target[1] in ("unshare", "mount")
            assert not attempt.failed or is_staging or not attempt.was_essential(), target
        elif role == "broker" and not done.stdout:  # it never started, and said why
            assert done.returncode in (2, 4) and done.stderr.count("\n") <= 1, (target, done)
            refused.add(target[1])
        else:
            (response,) = map(json.loads, done.stdout.splitlines())
            assert done.returncode != 0, target
            if response.get("error", {}).get("code") == -32008:
                assert done.returncode == 4
                refused.add(target[1])

    expected = {
        "broker": {"epoll_create1", "prctl"} | ({"setresuid"} if os.geteuid() == 0 else set()),
        "template": {"unshare", "write", "mount", "pivot_root", "umount2", "capset", "clone"},
        "executor": {"write", "mount", "capset", "landlock_restrict_self", "prlimit64", "seccomp"},
    }
    assert refused >= expected[role]
