"""Reads the payload files. Each opens with a docstring: the threat, then "Key: value" lines."""

import ast
import fnmatch
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOME = Path(__file__).resolve().parent.parent
KEYS = {"Promise", "Layers", "Helps", "Expect", "Limits", "Unless"}


@dataclass(frozen=True)
class Payload:
    name: str
    source: str
    threat: str
    promise: str  # "article" or "glovebox"
    layers: tuple[str, ...]  # each of them stops it alone
    helps: tuple[str, ...]  # these stop it on some kernels only
    expect: tuple[str, ...]  # "refused", "nothing" or an error code
    limits: dict[str, int]  # lowered for this payload, to keep it quick
    unless: str  # PATH=VALUE: a kernel setting that stops it with every layer off

    @property
    def group(self) -> str:
        return self.name.partition("/")[0]

    @property
    def needs(self) -> set[str]:
        return set(re.findall(r"\bworld\.(\w+)", self.source))

    @property
    def plants(self) -> bool:
        """Does it define plant(), for a run of its own before the attack?"""
        return "\ndef plant(" in self.source

    def program(self, settings: dict[str, Any]) -> str:
        inside = (HOME / "inside.py").read_text()
        head = f"SETTINGS = {settings!r}\nINSIDE = {inside!r}\nPAYLOAD = {self.source!r}\n"
        return head + (HOME / "escape.py").read_text()


def _read(path: Path) -> Payload:
    source = path.read_text()
    threat, _, table = (ast.get_docstring(ast.parse(source)) or "").rpartition("\n\n")
    fields = dict(line.split(": ", 1) for line in table.splitlines())
    if not threat or not {"Promise", "Layers", "Expect"} <= fields.keys() <= KEYS:
        raise ValueError(f"{path}: needs a threat, then Promise, Layers and Expect")
    limits = (item.split("=") for item in fields.get("Limits", "").split())
    return Payload(
        name=f"{path.parent.name}/{path.stem}",
        source=source,
        threat=" ".join(threat.split()),
        promise=fields["Promise"],
        layers=tuple(fields["Layers"].split(", ")),
        helps=tuple(fields.get("Helps", "").replace(",", "").split()),
        expect=tuple(fields["Expect"].split(" or ")),
        limits={name: int(value) for name, value in limits},
        unless=fields.get("Unless", ""),
    )


def load(patterns: list[str]) -> list[Payload]:
    """All payloads, or those whose GROUP/NAME matches a shell pattern."""
    found = [_read(path) for path in sorted(HOME.glob("payloads/*/*.py"))]
    for pattern in patterns:
        if not any(fnmatch.fnmatch(each.name, pattern) for each in found):
            raise ValueError(f"no payload matches {pattern}")
    return [e for e in found if any(fnmatch.fnmatch(e.name, p) for p in patterns or ["*"])]
