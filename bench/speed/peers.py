"""The other ways to run a program. Each takes its code, and returns what it printed."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from .machine import PYTHON
from .results import Failure
from .sampling import Effort

Runner = Callable[[str], str]

OURS, UNCONFINED = "glovebox", "unconfined Python"
BUBBLEWRAP, RUNSC, MONTY = "bubblewrap", "gVisor runsc", "pydantic-monty"

# The engine sets the same thread count, which spares numpy's import the start of a pool.
_ENVIRONMENT = {"PATH": "/usr/bin:/usr/sbin", "OPENBLAS_NUM_THREADS": "1"}


def command(*words: str) -> Runner:
    """A new process for each run, with the program on its standard input."""

    def run(code: str) -> str:
        done = subprocess.run(
            words, input=code.encode(), capture_output=True, env=_ENVIRONMENT, cwd="/"
        )
        if done.returncode != 0:
            raise Failure(f"{words[0]} exited with {done.returncode}: {done.stderr!r}")
        return done.stdout.decode()

    return run


unconfined = command(*PYTHON, "-")
bubblewrap = command(
    *("/usr/bin/bwrap", "--unshare-all", "--ro-bind", "/usr", "/usr"),
    *("--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"),
    *(*PYTHON, "-"),
)
runsc = command("/usr/bin/runsc", "--rootless", "--network=none", "do", *PYTHON, "-")


class MontyRunner(Protocol):
    def __call__(self, code: str, /, **names: Any) -> str: ...


@contextmanager
def monty() -> Iterator[MontyRunner]:
    """A default pool, which reuses its worker, and a new session for each run."""
    import pydantic_monty  # type: ignore[import, unused-ignore]

    def run(code: str, /, **names: Any) -> str:
        printed = pydantic_monty.CollectString()
        try:
            with pool.checkout() as session:
                session.feed_run(code, external_lookup=names, print_callback=printed)
        except pydantic_monty.MontyError as error:
            raise Failure(f"{MONTY}: {error}") from None
        return str(printed.output)

    with pydantic_monty.Monty() as pool:
        yield run


@contextmanager
def everyone(effort: Effort) -> Iterator[dict[str, Runner]]:
    if not effort.has_peers:
        yield {UNCONFINED: unconfined}
        return
    with monty() as run_in_monty:
        yield {UNCONFINED: unconfined, BUBBLEWRAP: bubblewrap, RUNSC: runsc, MONTY: run_in_monty}
