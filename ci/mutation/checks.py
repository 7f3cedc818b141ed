"""Puts mutants before the unit tests and the corpus, as `meson test` lists them."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import switches
from mutants import Mutant
from workspace import INVALID, MutationError, Workspace

# Unoptimised, which builds fastest. A variable that is left unset has the same value in every run.
OPTIONS = (
    "-Dtests=true", "-Dbroker_sanitizers=true", "-Dbuildtype=plain", "-Doptimization=0",
    "-Db_colorout=never", "-Dwarning_level=0",
    "-Dc_args=-ftrivial-auto-var-init=pattern -ftrack-macro-expansion=0",
)  # fmt: skip
SANITIZERS = "symbolize=0:max_allocation_size_mb=1024:allocator_may_return_null=1"
HOMES = {"tests/broker-tests": "broker", "tests/system-tests": "reader"}
INPUTS_PER_CHECK = 16
FIRST_BATCH_SECONDS = 0.1


@dataclass(frozen=True)
class Check:
    """One test, or a few inputs of a corpus."""

    arguments: tuple[str, ...]
    seconds: float  # of CPU time, without a mutant
    trace: bytes


@dataclass
class Program:
    suite: str
    target: str
    groups: list[tuple[str, ...]]  # the arguments for each of its checks
    checks: list[Check] | None = None  # the cheapest first

    def is_home_of(self, mutant: Mutant) -> bool:
        """Such a program is the likeliest to catch it, and so is built first."""
        return HOMES.get(self.target, "") == Path(mutant.path).parent.name


@contextmanager
def scratch_folder() -> Iterator[str]:
    """A mutant can nest folders too deep for shutil.rmtree."""
    folder = tempfile.mkdtemp(prefix="mutate-")
    try:
        yield folder
    finally:
        subprocess.run(["rm", "-rf", folder], check=True)


def run(command: list[str], seconds: float, **variables: str) -> tuple[bool, float]:
    """Says whether it passed, and its CPU time. That is limited, so the load hardly matters."""
    with scratch_folder() as folder:
        limit = int(seconds) + 1
        bounds = f"prlimit --cpu={limit} --fsize={1 << 26} --core=0"
        bounds += f" timeout --signal=KILL {30 + 30 * limit}"
        child = subprocess.Popen(
            [*bounds.split(), *command],
            env={"PATH": os.defpath, "ASAN_OPTIONS": SANITIZERS, "TMPDIR": folder, **variables},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)  # whatever a failed test has left running
        _, child.returncode, usage = os.wait4(child.pid, 0)
    return child.returncode == 0, usage.ru_utime + usage.ru_stime


def find_programs(workspace: Workspace) -> Iterator[Program]:
    tests = workspace.introspect("tests")
    for suite in ("unit", "corpus"):
        for test in (test for test in tests if test["suite"][0].endswith(f":{suite}")):
            target = os.path.relpath(test["cmd"][0], workspace.build)
            inputs = [
                str(path) for name in test["cmd"][1:] for path in sorted(Path(name).iterdir())
            ]
            starts = range(0, len(inputs), INPUTS_PER_CHECK)
            yield Program(suite, target, [tuple(inputs[i : i + INPUTS_PER_CHECK]) for i in starts])


def measure(command: str, trace_size: int, arguments: tuple[str, ...]) -> Check:
    with tempfile.NamedTemporaryFile() as trace:
        trace.truncate(trace_size)
        passed, seconds = run([command, *arguments], 300, MUTANT_TRACE=trace.name)
        if not passed:
            raise MutationError(f"this fails without a mutant: {command} {' '.join(arguments)}")
        return Check(arguments, seconds, trace.read())


def pass_all(command: str, checks: list[Check], **variables: str) -> bool:
    """In batches that grow, so that a mutant which hangs is given up early."""
    start_up = checks[0].seconds if checks else 0
    arguments: list[str] = []
    seconds, enough = 0.0, FIRST_BATCH_SECONDS
    for check in checks:
        arguments += check.arguments
        seconds += check.seconds - start_up
        if seconds > enough or check is checks[-1]:
            if not run([command, *arguments], 3 * (start_up + seconds) + 0.5, **variables)[0]:
                return False
            arguments, seconds, enough = [], 0, 4 * enough
    return True


def measure_program(workspace: Workspace, program: Program, size: int, jobs: int) -> list[Check]:
    command = str(workspace.build / program.target)
    if program.checks is None:
        groups = program.groups
        if program.suite == "unit":
            names = subprocess.check_output([command, "--list-quick"], text=True).split()
            groups = [(name,) for name in names]
        with ThreadPoolExecutor(jobs) as pool:
            checks = pool.map(partial(measure, command, size), groups)
            program.checks = sorted(checks, key=lambda check: check.seconds)
        if not pass_all(command, program.checks):
            raise MutationError(f"{command} fails without a mutant, when its checks run together")
    return program.checks


def build_switched(workspace: Workspace, numbers: dict[Mutant, int], target: str) -> list[Mutant]:
    """Returns the mutants that don't compile, having taken them out of `numbers`."""
    invalid: list[Mutant] = []
    while True:
        files: dict[str, dict[Mutant, int]] = {}
        for mutant, number in numbers.items():
            files.setdefault(mutant.path, {})[mutant] = number
        workspace.write({p: switches.rewrite(p, workspace.sources[p], m) for p, m in files.items()})
        complaints = workspace.make(target)
        if complaints is None:
            return invalid
        blamed = set(map(int, switches.COMPILER_ERROR.findall(complaints)))
        if not blamed:
            raise MutationError(complaints)
        for mutant in [mutant for mutant, number in numbers.items() if number in blamed]:
            invalid.append(mutant)
            del numbers[mutant]


def try_switched(
    sources: dict[str, str], numbers: dict[Mutant, int], jobs: int
) -> Iterator[tuple[Mutant, str]]:
    """Yields each mutant that is caught, and by what."""
    workspace = Workspace("switched", sources, jobs, *OPTIONS)
    if not numbers:
        return
    if not (workspace.build / "build.ninja").exists():
        workspace.write({})
    alive = dict(numbers)
    for program in find_programs(workspace):
        if not alive:
            return
        print(f"== {program.target}: {len(alive)} mutants", file=sys.stderr)
        for mutant in build_switched(workspace, numbers, program.target):
            del alive[mutant]
            yield mutant, INVALID
        checks = measure_program(workspace, program, max(numbers.values(), default=0) + 1, jobs)
        command, places = str(workspace.build / program.target), switches.find_places(numbers)
        with ThreadPoolExecutor(jobs) as pool:
            trials = {
                mutant: pool.submit(
                    pass_all,
                    command,
                    [check for check in checks if check.trace[places[mutant]]],
                    MUTANT=str(number),
                )
                for mutant, number in alive.items()
            }
            try:
                for mutant in (mutant for mutant, trial in trials.items() if not trial.result()):
                    del alive[mutant]
                    yield mutant, program.suite
            finally:
                pool.shutdown(cancel_futures=True)


def try_rebuilt(
    sources: dict[str, str], mutants: list[Mutant], jobs: int
) -> Iterator[tuple[Mutant, str]]:
    """The same for mutants that each need a build of their own, such as those of an enum."""
    workspace = Workspace("rebuilt", sources, jobs, *OPTIONS)
    if not mutants:
        return
    print(f"== {len(mutants)} mutants that are each built anew", file=sys.stderr)
    workspace.write({})
    programs = list(find_programs(workspace))
    if complaints := workspace.make(*(program.target for program in programs)):
        raise MutationError(complaints)
    originals = {}
    for program in programs:
        measure_program(workspace, program, 1, jobs)
        originals[program.target] = (workspace.build / program.target).read_bytes()
    for mutant in mutants:
        workspace.write_mutant(mutant)
        for program in sorted(programs, key=lambda each: not each.is_home_of(mutant)):
            if workspace.make(program.target):
                yield mutant, INVALID
                break
            command = workspace.build / program.target
            differs = command.read_bytes() != originals[program.target]
            if differs and not pass_all(str(command), program.checks or []):
                yield mutant, program.suite
                break
