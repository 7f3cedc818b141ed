"""Plants each bug of planted.toml in a temporary copy of the tree, and shows what catches it."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
UNCOPIED = shutil.ignore_patterns(".git", "build", "node_modules", "__pycache__", ".*_cache")
TESTS = {"unit": ["unit"], "corpus": ["--suite", "corpus"]}


class Bug(NamedTuple):
    name: str
    file: str
    proof: str
    old: str
    new: str
    beyond_proof: bool = False


class Tree:
    """The copy, and its build."""

    def __init__(self, folder: Path) -> None:
        self.root = shutil.copytree(ROOT, folder / "tree", symlinks=True, ignore=UNCOPIED)
        self.build = folder / "build"
        self.has_bug = False
        options = ["-Dtests=true", "-Dbroker_sanitizers=true", "--buildtype=debug"]
        self.fails(["meson", "setup", str(self.build), *options])

    def fails(self, command: list[str], evidence: str | None = None) -> bool:
        """A failure is a catch only while a bug is planted, and only with evidence of a finding."""
        done = subprocess.run(
            command,
            cwd=self.root,
            env={**os.environ, "GLOVEBOX_BUILD": str(self.build)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if done.returncode != 0 and not (self.has_bug and evidence and evidence in done.stdout):
            sys.exit(f"{done.stdout}\nplanted: {' '.join(command)} failed, but not by a catch")
        return done.returncode != 0

    def catchers(self, proofs: list[str]) -> list[str]:
        caught = ["proof"] if self.fails(["ci/prove", *proofs], evidence="FAILED: ") else []
        self.fails(["ninja", "-C", str(self.build), "meson-test-prereq"])
        for name, selection in TESTS.items():
            command = ["meson", "test", "-C", str(self.build), "--no-rebuild", *selection]
            if self.fails(command, evidence=" FAIL "):
                caught.append(name)
        return caught

    def try_bug(self, bug: Bug) -> list[str]:
        path = self.root / bug.file
        source = path.read_text()
        path.write_text(source.replace(bug.old, bug.new))
        self.has_bug = True
        caught = self.catchers([bug.proof])
        self.has_bug = False
        path.write_text(source)
        return caught


def read_bugs(names: list[str]) -> list[Bug]:
    table = tomllib.loads((ROOT / "proofs/planted.toml").read_text())
    if unknown := set(names) - set(table):
        sys.exit(f"planted: no such bug: {', '.join(sorted(unknown))}")
    bugs = [Bug(name, **table[name]) for name in names or table]
    for bug in bugs:
        if (ROOT / bug.file).read_text().count(bug.old) != 1:
            sys.exit(f"planted: {bug.name}: its old text must occur once in {bug.file}")
    return bugs


def main() -> int:
    bugs = read_bugs(sys.argv[1:])
    missed = []
    with tempfile.TemporaryDirectory(prefix="glovebox-planted-") as folder:
        tree = Tree(Path(folder))
        tree.catchers(sorted({bug.proof for bug in bugs}))  # with no bug, all must pass
        print("| Bug | Proof | Unit tests | Corpus |\n|---|---|---|---|", flush=True)
        for bug in bugs:
            caught = tree.try_bug(bug)
            cells = [bug.proof if "proof" in caught else "-"]
            cells += ["caught" if name in caught else "-" for name in TESTS]
            print(f"| `{bug.name}` | {' | '.join(cells)} |", flush=True)
            if not (caught if bug.beyond_proof else "proof" in caught):
                missed.append(bug.name)
    print(f"{len(bugs) - len(missed)} of {len(bugs)} caught as required")
    for name in missed:
        print(f"MISSED: {name}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
