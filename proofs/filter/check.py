"""Proves with z3 that the compiled filters mean what policy.h says, for every possible call.

Usage: check.py FOLDER, which holds dump-ARCHITECTURE and the kernel's macros, ARCHITECTURE.macros.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from errno import ENOSYS
from pathlib import Path
from typing import NamedTuple

from bpf import ALLOW, ERRNO, KILL, define, define_verdict, wide, word
from required import PROMISES, gives

AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7, "i386": 0x40000003, "arm": 0x40000028}
MODES = ["allowlist", "denylist"]
# x32 shares x86-64's architecture token and sets bit 30. -1 is no call, in either ABI.
X32 = f"(and (bvuge nr {word(0x40000000)}) (distinct nr {word(0xFFFFFFFF)}))"


class Row(NamedTuple):
    calls: str
    action: str
    error: int
    test: str
    argument: int
    mask: int
    value: int

    def verdict(self) -> int:
        return {"kill": KILL, "errno": ERRNO | self.error, "allow": ALLOW}[self.action]

    def condition(self) -> str:
        return {
            "always": "true",
            "masked": f"(= (bvand arg{self.argument} {wide(self.mask)}) {wide(self.value)})",
            "not": f"(distinct arg{self.argument} {wide(self.value)})",
        }[self.test]


def read_numbers(path: Path) -> dict[str, int]:
    """From the kernel's headers, so that libseccomp's own table is checked too."""
    macros = dict(re.findall(r"#define (__NR\w+) (\w+)$", path.read_text(), re.MULTILINE))
    return {
        name.removeprefix("__NR_"): int(number)
        for name, value in macros.items()
        if name.startswith("__NR_") and (number := macros.get(value, value)).isdigit()
    }


class Target:
    """One architecture in one mode."""

    def __init__(self, folder: Path, architecture: str, mode: str) -> None:
        dump = json.loads(
            subprocess.check_output([folder / f"dump-{architecture}", architecture, mode])
        )
        self.architecture, self.mode = architecture, mode
        self.numbers = read_numbers(folder / f"{architecture}.macros")
        self.rows = [Row(*row) for row in dump["rows"]]
        self.newest: int = dump["newest"]
        self.filters: list[list[list[int]]] = dump["filters"]
        self.script = define_verdict(self.filters)
        define(self.script, "expected", self.policy())

    def is_one_of(self, calls: str) -> str:
        numbers = [self.numbers[name] for name in calls.split() if name in self.numbers]
        return f"(or false {' '.join(f'(= nr {word(number)})' for number in numbers)})"

    def is_native(self) -> str:
        token = f"(= arch {word(AUDIT_ARCH[self.architecture])})"
        return f"(and {token} (not {X32}))" if self.architecture == "x86_64" else token

    def policy(self) -> str:
        """The comment at the top of policy.h, as a term."""
        term = word(ERRNO | ENOSYS)
        if self.mode == "denylist":
            term = f"(ite (bvugt nr {word(self.newest)}) {term} {word(ALLOW)})"
        for row in reversed(self.rows):
            matches = f"(and {self.is_one_of(row.calls)} {row.condition()})"
            term = f"(ite {matches} {word(row.verdict())} {term})"
        return f"(ite {self.is_native()} {term} {word(KILL)})"

    def claims(self) -> Iterator[tuple[str, str, str]]:
        """For each claim: its name, the calls that it is about, and what holds for them."""
        yield "the filters equal the policy", "true", "(= verdict expected)"
        for other, token in AUDIT_ARCH.items():
            if other != self.architecture:
                yield f"{other} kills", f"(= arch {word(token)})", gives(KILL)
        if self.architecture == "x86_64":
            yield "x32 kills", X32, gives(KILL)
        for promise in PROMISES:
            if self.mode in promise.modes.split():
                calls = f"(and {self.is_native()} {self.is_one_of(promise.calls)} {promise.when})"
                yield f"the promise about {promise.calls}", calls, promise.outcome

    def solve(self, assertion: str) -> str | None:
        """Describes a call of which the assertion is true, if there is one."""
        shown = "arch nr arg0 arg1 arg2 arg3 arg4 arg5 verdict expected"
        query = [f"(assert {assertion})", "(check-sat)", f"(get-value ({shown}))"]
        script = "\n".join(["(set-logic QF_BV)", *self.script, *query])
        z3 = subprocess.run(["z3", "-in"], input=script, capture_output=True, text=True)
        if z3.stdout.startswith("unsat\n"):
            return None
        if not z3.stdout.startswith("sat\n"):
            sys.exit(f"z3 gave no answer: {z3.stdout}{z3.stderr}")
        values = {key: int(x, 16) for key, x in re.findall(r"\((\w+) #x(\w+)\)", z3.stdout)}
        names = [name for name, number in self.numbers.items() if number == values["nr"]]
        return " ".join([*names, *(f"{key}={value:#x}" for key, value in values.items())])

    def faults(self) -> Iterator[str]:
        for name, calls, outcome in self.claims():
            if not self.solve(calls):
                yield f"{name}: it is about no call at all"
            elif call := self.solve(f"(and {calls} (not {outcome}))"):
                yield f"{name}: false for {call}"


def misspelt_names(targets: list[Target]) -> set[str]:
    lists = [row.calls for row in targets[0].rows] + [promise.calls for promise in PROMISES]
    return set(" ".join(lists).split()).difference(*(target.numbers for target in targets))


def main() -> int:
    folder = Path(sys.argv[1])
    targets = [Target(folder, name, mode) for name in ("x86_64", "aarch64") for mode in MODES]
    faults = [f"no architecture has {name}" for name in sorted(misspelt_names(targets))]
    for target in targets:
        title = f"{target.architecture} {target.mode}"
        faults += [f"{title}: {fault}" for fault in target.faults()]
        sizes = " + ".join(str(len(program)) for program in target.filters)
        print(f"{title}: {sizes} instructions, {len(list(target.claims()))} claims")
    for fault in faults:
        print(f"FAILED: {fault}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
