"""Puts mutants before those proofs of ci/prove that cover their files."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator

from mutants import Mutant
from workspace import Workspace

# A proof of contracts is run for the changed function alone. A search of states is run whole.
CONTRACTS = {
    r"wire/(span\.h|ascii\.h|utf8\.[ch])": "cursor",
    r"wire/frame\.[ch]": "frame",
    r"wire/json\.[ch]": "json",
    r"wire/base64\.c": "base64",
    r"wire/text\.c": "text",
    r"wire/http\.c": "http",
    r"wire/websocket\.c": "websocket",
    r"wire/(fields|rpc)\.[ch]": "rpc",
    r"run/cap\.[ch]": "cap",
}
SEARCHED = r"run/.*|broker/(job|places|transport)\.[ch]"
SEARCHES = ("queue", "runs", "sessions")


def choose_proofs(mutant: Mutant) -> tuple[str, ...]:
    path = mutant.path.removeprefix("src/")
    for pattern, proof in CONTRACTS.items():
        if re.fullmatch(pattern, path):
            return (f"{proof}:{mutant.function.name.text}" if mutant.function else proof,)
    return SEARCHES if re.fullmatch(SEARCHED, path) else ()


def prove(workspace: Workspace, proof: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [workspace.tree / "ci/prove", proof],
        env=os.environ | {"GLOVEBOX_BUILD": str(workspace.build)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )


def try_mutants(sources: dict[str, str], mutants: list[Mutant]) -> Iterator[tuple[Mutant, str]]:
    """Yields each mutant for which a goal fails. A proof that can't run catches nothing."""
    workspace = Workspace("proofs", sources, 1)
    holds: dict[str, bool] = {}
    for mutant in mutants:
        for proof in choose_proofs(mutant):
            print(f"== ci/prove {proof}: {mutant.name}", file=sys.stderr)
            workspace.write({mutant.path: mutant.apply(sources[mutant.path])})
            if "FAILED: " not in prove(workspace, proof).stdout:
                continue
            if proof not in holds:
                workspace.write({})
                holds[proof] = prove(workspace, proof).returncode == 0
            if holds[proof]:
                yield mutant, "proofs"
                break
