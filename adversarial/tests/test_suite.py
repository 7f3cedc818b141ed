"""The whole suite, for the run as an ordinary user. As root, ci/stages/adversarial runs it."""

import shlex
import subprocess
import sys

from harness import GLOVEBOX, ROOT


def test_every_payload_is_contained():
    broker = f"{shlex.quote(str(GLOVEBOX))} serve --stdio --read-only {{shown}} {{flags}}"
    command = [sys.executable, ROOT / "adversarial/run", "--quiet", "--require-all"]
    command += ["--command", broker]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.splitlines()[-1].split()[0]) >= 80
