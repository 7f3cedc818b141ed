"""Puts mutants of src/confine and src/keeper before the checks that need a live sandbox."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator

from mutants import Mutant
from workspace import BUILD, INVALID, ROOT, SURVIVED, MutationError, Workspace

PYTHON = os.path.join(os.environ.get("GLOVEBOX_VENV", BUILD / "venv"), "bin/python")
PYTEST = f"{shlex.quote(PYTHON)} -B -m pytest -x -q -n 2 --timeout 120 -p no:cacheprovider"
GLOVEBOX = '"$GLOVEBOX_BUILD/glovebox"'
PROGRAMS = ("glovebox", "glovebox-executor")
WEAKENED = tuple(f"adversarial/weakened/{name}" for name in (*PROGRAMS, "failing_malloc.so"))

# The cheapest first: a name, what it needs built, and its command.
CHECKS = (
    ("doctor", PROGRAMS, f"{GLOVEBOX} doctor"),
    (
        "payloads",
        PROGRAMS,
        f"{shlex.quote(PYTHON)} -B adversarial/run --quiet --require-all"
        f" --command '{GLOVEBOX} serve --stdio --read-only {{shown}}'",
    ),
    ("adversarial tests", WEAKENED, f"{PYTEST} adversarial/tests -k 'not test_suite'"),
    ("end-to-end tests", PROGRAMS, f"{PYTEST} tests/e2e tests/service"),
)

# A mutant may mount, signal or write where it shouldn't, and starts as root. So it gets namespaces
# of its own, with no network and a read-only root. What it writes in /tmp and /var/tmp is lost.
UNSHARE = "unshare --mount --pid --net --ipc --uts --fork --kill-child --mount-proc"
PREPARE = """set -e
ip link set lo up
mount -t tmpfs scratch /run
for folder in /tmp /var/tmp; do
    mkdir -p -m 1777 /run$folder/{new,work}
    mount -t overlay -o lowerdir=$folder,upperdir=/run$folder/new,workdir=/run$folder/work x $folder
done
mount -o remount,bind,ro /
"""


def find_failure(workspace: Workspace, command: str, seconds: int) -> str | None:
    """What the command printed, if it fails."""
    script = f"{PREPARE}timeout --signal=KILL {seconds} {command}; exit"
    done = subprocess.run(
        [*UNSHARE.split(), "bash", "-c", script],
        cwd=ROOT,
        env=os.environ | {"GLOVEBOX_BUILD": str(workspace.build)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return done.stdout.decode(errors="replace") if done.returncode != 0 else None


def try_mutants(
    sources: dict[str, str], mutants: list[Mutant], jobs: int
) -> Iterator[tuple[Mutant, str]]:
    """Yields each mutant with its verdict. A check must fail twice, against flukes."""
    if os.geteuid() != 0:
        raise MutationError("--confinement needs root, since the keeper's work begins as root")
    workspace = Workspace(
        "confinement", sources, jobs, "-Dtests=true", "-Doptimization=0", "-Ddebug=false"
    )
    alive = list(mutants)
    for name, targets, command in CHECKS:
        if not alive:
            return
        print(f"== {name}: {len(alive)} mutants", file=sys.stderr)
        seconds = 30 if name == "doctor" else 900
        workspace.write({})
        if failure := workspace.make(*targets) or find_failure(workspace, command, seconds):
            raise MutationError(f"{name}: this fails without a mutant:\n{failure}")
        for mutant in list(alive):
            workspace.write_mutant(mutant)
            if workspace.make(*targets):
                alive.remove(mutant)
                yield mutant, INVALID
            elif all(find_failure(workspace, command, seconds) is not None for _ in range(2)):
                alive.remove(mutant)
                yield mutant, name
    yield from ((mutant, SURVIVED) for mutant in alive)
