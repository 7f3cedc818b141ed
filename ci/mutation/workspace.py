"""A build of the project from a copy of src/, so that no mutant ever touches the real files."""

import json
import os
import re
import subprocess
from functools import cached_property
from pathlib import Path
from typing import Any

from mutants import Mutant, name_constant

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GLOVEBOX_BUILD", ROOT / "build"))
INVALID, SURVIVED = "does not compile", "survived"
Unit = dict[str, str]  # an entry of compile_commands.json


class MutationError(Exception):
    """Nothing can be said of the mutants, because the code as it is fails."""


class Workspace:
    def __init__(self, name: str, sources: dict[str, str], jobs: int, *options: str) -> None:
        self.tree, self.build = BUILD / "mutate" / name / "tree", BUILD / "mutate" / name / "build"
        self.sources, self.jobs, self.options = sources, jobs, options
        self.tree.mkdir(parents=True, exist_ok=True)
        for entry in ROOT.iterdir():
            link = self.tree / entry.name
            if entry.name not in ("src", "build", ".git") and not link.is_symlink():
                link.symlink_to(entry)
        for stale in (self.tree / "src").rglob("*.[ch]"):
            if str(stale.relative_to(self.tree)) not in sources:
                stale.unlink()
        self.mutant: Mutant | None = None  # the one that write_mutant left in a header

    def write(self, changed: dict[str, str]) -> None:
        """Makes the copy the sources with these changes. A file that is right keeps its date."""
        if mutant := self.mutant:
            self.mutant = None
            self.change_header(mutant, self.sources[mutant.path])
        for path, text in (self.sources | changed).items():
            copy = self.tree / path
            if not copy.exists() or copy.read_text() != text:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(text)
        if not (self.build / "build.ninja").exists():
            command = ["meson", "setup", str(self.build), str(self.tree), *self.options]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                raise MutationError(done.stdout + done.stderr)

    def write_mutant(self, mutant: Mutant) -> None:
        text = mutant.apply(self.sources[mutant.path])
        if self.find_readers(mutant) is None:
            self.write({mutant.path: text})
        else:
            self.write({})
            self.change_header(mutant, text)
            self.mutant = mutant

    @cached_property
    def headers(self) -> str:
        folders = ("src", "tests", "fuzz")
        return "".join(p.read_text() for name in folders for p in (ROOT / name).rglob("*.h"))

    def find_readers(self, mutant: Mutant) -> list[Unit] | None:
        """If it changes one constant that no header uses: the C files that name that constant."""
        name = mutant.path.endswith(".h") and name_constant(self.sources[mutant.path], mutant)
        if not name or len(re.findall(rf"\b{name}\b", self.headers)) != 1:
            return None
        return [unit for unit in self.units if name in (self.build / unit["file"]).read_text()]

    def change_header(self, mutant: Mutant, text: str) -> None:
        """The header keeps its date, so that only the files which read the constant are rebuilt."""
        for unit in self.find_readers(mutant) or []:
            (self.build / unit["output"]).unlink(missing_ok=True)
        header = self.tree / mutant.path
        before = header.stat()
        header.write_text(text)
        os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))

    def make(self, *targets: str) -> str | None:
        """Returns the compiler's complaints if the build fails."""
        command = ["ninja", "-C", str(self.build), "-k", "0", "-j", str(self.jobs), *targets]
        environment = os.environ | {"LC_ALL": "C"}
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        return done.stdout + done.stderr if done.returncode != 0 else None

    def introspect(self, topic: str) -> Any:
        self.make("build.ninja")
        return json.loads((self.build / "meson-info" / f"intro-{topic}.json").read_text())

    @cached_property
    def units(self) -> list[Unit]:
        entries: list[Unit] = json.loads((self.build / "compile_commands.json").read_text())
        return [entry for entry in entries if (self.build / entry["file"]).exists()]
