"""Ways to hold a run still, to watch a broker, and to start one on a throwaway host."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from harness import GLOVEBOX, ROOT, wait_until

DEPLOY = ROOT / "deploy"
HOLD = "print('before'); print(call_tool('hold', {}))"


class HeldRun:
    """A run that waits in a tool call, so that no test depends on how long anything takes."""

    def __init__(self, peer):
        self.peer = peer
        self.id = peer.start(HOLD)
        self.call = peer.receive()
        assert self.call.get("method") == "call_tool", self.call

    def assert_finishes(self):
        self.peer.send({"id": self.call["id"], "result": "after"})
        assert self.peer.finish(self.id)["result"]["stdout"] == "before\nafter\n"


def read_records(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def records_of(path, event):
    return [record for record in read_records(path) if record["event"] == event]


def wait_for_record(path, event):
    return wait_until(lambda: records_of(path, event), f"a record of {event}")[-1]


def wait_for_log(server, text):
    wait_until(lambda: text in "".join(server.log), f"the broker says {text!r}")


def status_number(pid, key):
    return int(re.search(rf"^{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


def set_soft_limit(server, name, value):
    """As the broker's own user, which needs no capability."""
    ids = {"user": status_number(server.pid, "Uid"), "group": status_number(server.pid, "Gid")}
    command = ["prlimit", f"--pid={server.pid}", f"--{name}={value}:"]
    subprocess.run(command, check=True, **ids if os.getuid() == 0 else {})


def in_namespaces(script, *kinds):
    """A command prefix. The script has all capabilities, but in a new user namespace only."""
    # Capabilities come from the ambient set, and go before the command starts.
    unshare = ["unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "--mount", *kinds]
    then = 'exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    return [*unshare, "sh", "-ec", f"{script}\n{then}", "sh"]


def under_filter(profile):
    """A command prefix that applies a container's seccomp profile."""
    return ["/usr/bin/python3", Path(__file__).with_name("filtered.py"), json.dumps(profile)]


def injecting(fault):
    """Unlike a filter, this leaves the process nothing to see. -D keeps the broker our child."""
    call = fault.partition(":")[0]
    return ["strace", "-Dfqq", "-o/dev/null", f"--trace={call}", f"--inject={fault}"]


def wrapped(folder, prefix):
    """A program that starts the broker behind a command prefix, for the harness to run."""
    words = " ".join(shlex.quote(str(word)) for word in [*prefix, GLOVEBOX])
    program = folder / "wrapped-glovebox"
    program.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    program.chmod(0o755)
    return program
