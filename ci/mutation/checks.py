"""Puts mutants before the unit tests and the corpus, as `meson test` lists them."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import switches
from mutants import Mutant
from workspace import BUILD, INVALID, MutationError, Workspace

DRIVER = BUILD / "mutate" / "driver.o"
# Unoptimised, which builds fastest. A variable that is left unset has the same value in every run.
OPTIONS = (
    "-Dtests=true", "-Dbuildtype=plain", "-Doptimization=0",
    "-Db_colorout=never", "-Dwarning_level=0",
    "-Dc_args=-ftrivial-auto-var-init=pattern -ftrack-macro-expansion=0",
    f"-Dc_link_args={[str(DRIVER), '-Wl,--wrap=main']}",
)  # fmt: skip
SANITIZED = (*OPTIONS, "-Dbroker_sanitizers=true")
SANITIZERS = "symbolize=0:max_allocation_size_mb=1024:allocator_may_return_null=1"
HOMES = {"tests/broker-tests": "broker", "tests/system-tests": "reader"}
INPUTS_PER_CHECK = 8


@dataclass(eq=False)
class Check:
    """One test, or a few inputs of a corpus. The times are those without a mutant."""

    arguments: tuple[str, ...]
    cpu_seconds: float = 60
    wall_seconds: float = 60
    trace: bytes = b""
    catches: Counter[object] = field(default_factory=Counter)  # by file, and by function

    def plan(self) -> str:
        """Its line for driver.c. A mutant that hangs is caught by the first limit that it meets."""
        limits = (100 + 5000 * self.cpu_seconds, 3000 + 10000 * self.wall_seconds)
        return "\t".join((*(str(int(limit)) for limit in limits), *self.arguments)) + "\n"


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
    folder = tempfile.mkdtemp(prefix="mutate-")
    try:
        yield folder
    finally:
        try:
            os.rmdir(folder)
        except OSError:  # a mutant can nest folders too deep for shutil.rmtree
            subprocess.run(["rm", "-rf", folder], check=True)


def build_driver() -> None:
    source = Path(__file__).with_name("driver.c")
    if not DRIVER.exists() or DRIVER.stat().st_mtime < source.stat().st_mtime:
        DRIVER.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["gcc", "-fPIC", "-c", source, "-o", DRIVER], check=True)


def run(command: str, checks: list[Check], **variables: str) -> tuple[Check | None, float]:
    """The check that failed, if any, and the CPU time. A leak is put down to the last check."""
    text = "".join(check.plan() for check in checks).encode()
    with scratch_folder() as folder, tempfile.NamedTemporaryFile(buffering=0) as plan:
        plan.write(text)
        variables |= {"ASAN_OPTIONS": SANITIZERS, "TMPDIR": folder, "MUTANT_PLAN": plan.name}
        child = subprocess.Popen(
            [command],
            env={"PATH": os.defpath, **variables},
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
        passed = os.path.getsize(plan.name) - len(text)
    has_failed = child.returncode != 0 or passed != len(checks)
    failed = checks[min(passed, len(checks) - 1)] if has_failed else None
    return failed, usage.ru_utime + usage.ru_stime


def find_programs(workspace: Workspace, is_quick: bool) -> Iterator[Program]:
    tests = workspace.introspect("tests")
    for suite in ["unit"] if is_quick else ["unit", "corpus"]:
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
        start = time.monotonic()
        failed, cpu_seconds = run(command, [Check(arguments)], MUTANT_TRACE=trace.name)
        if failed:
            raise MutationError(f"this fails without a mutant: {command} {' '.join(arguments)}")
        return Check(arguments, cpu_seconds, time.monotonic() - start, trace.read())


def is_caught(mutant: Mutant, command: str, checks: list[Check], **variables: str) -> bool:
    """The checks that caught its neighbours go first."""
    places = ((mutant.path, mutant.function and mutant.function.start), mutant.path)
    checks = sorted(checks, key=lambda check: [-check.catches[place] for place in places])
    failed = run(command, checks, **variables)[0] if checks else None
    if failed:
        failed.catches.update(places)
    return failed is not None


def measure_program(workspace: Workspace, program: Program, size: int, jobs: int) -> list[Check]:
    command = str(workspace.build / program.target)
    if program.checks is None:
        groups = program.groups
        if program.suite == "unit":
            names = subprocess.check_output([command, "--list-quick"], text=True).split()
            groups = [(name,) for name in names]
        with ThreadPoolExecutor(jobs) as pool:
            checks = pool.map(partial(measure, command, size), groups)
            program.checks = sorted(checks, key=lambda check: check.cpu_seconds)
        if run(command, program.checks)[0]:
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
    sources: dict[str, str], numbers: dict[Mutant, int], jobs: int, is_quick: bool
) -> Iterator[tuple[Mutant, str]]:
    """Yields each mutant that is caught, and by what."""
    workspace = Workspace("switched", sources, jobs, *SANITIZED)
    if not numbers:
        return
    if not (workspace.build / "build.ninja").exists():
        workspace.write({})
    alive = dict(numbers)
    for program in find_programs(workspace, is_quick):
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
                    is_caught,
                    mutant,
                    command,
                    [check for check in checks if check.trace[places[mutant]]],
                    MUTANT=str(number),
                )
                for mutant, number in alive.items()
            }
            try:
                for mutant in (mutant for mutant, trial in trials.items() if trial.result()):
                    del alive[mutant]
                    yield mutant, program.suite
            finally:
                pool.shutdown(cancel_futures=True)


def try_rebuilt(
    sources: dict[str, str], mutants: list[Mutant], jobs: int, is_quick: bool
) -> Iterator[tuple[Mutant, str]]:
    """The same for mutants that each need a build of their own, such as those of an enum."""
    alive = list(mutants)
    # Sanitizers make a build several times slower, and most mutants are caught without them.
    for workspace, omits_corpus in (
        (Workspace("plain", sources, jobs, *OPTIONS), True),
        (Workspace("rebuilt", sources, jobs, *SANITIZED), is_quick),
    ):
        for mutant, verdict in rebuild_each(workspace, list(alive), omits_corpus):
            alive.remove(mutant)
            yield mutant, verdict


def rebuild_each(
    workspace: Workspace, mutants: list[Mutant], is_quick: bool
) -> Iterator[tuple[Mutant, str]]:
    if not mutants:
        return
    print(f"== {len(mutants)} mutants that are each built anew", file=sys.stderr)
    workspace.write({})
    programs = list(find_programs(workspace, is_quick))
    if complaints := workspace.make(*(program.target for program in programs)):
        raise MutationError(complaints)
    originals = {}
    for program in programs:
        measure_program(workspace, program, 1, workspace.jobs)
        originals[program.target] = (workspace.build / program.target).read_bytes()
    for mutant in mutants:
        workspace.write_mutant(mutant)
        for program in sorted(programs, key=lambda each: not each.is_home_of(mutant)):
            if workspace.make(program.target):
                yield mutant, INVALID
                break
            command = workspace.build / program.target
            differs = command.read_bytes() != originals[program.target]
            if differs and is_caught(mutant, str(command), program.checks or []):
                yield mutant, program.suite
                break
