"""Copies C sources to a folder, with a place for annotations at each loop. No code is changed.

Usage: annotate.py FOLDER FILE..., where each FILE begins with src/.

Frama-C wants a loop's invariant right before the loop. To keep those out of src/, a proof defines
them as macros: LOOP_skip_string_2 is for the second loop of skip_string. BEFORE_ and INSIDE_ with
the same ending are ghost code, for before that loop and for the start of its body.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

FUNCTION = re.compile(r"\w[^(=]*\b(\w+)\(")
LOOP = re.compile(r" +(for|while) \(")


def place(macro: str) -> str:
    ghost = "" if macro.startswith("LOOP_") else "ghost "
    return f"#ifdef {macro}\n/*@ {ghost}{macro} */\n#endif"


def annotate(path: Path) -> Iterator[str]:
    function, loops = "", 0
    yield f'#line 1 "{path}"'
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        if heading := FUNCTION.match(line):
            function, loops = heading[1], 0
        if not LOOP.match(line):
            yield line
            continue
        loops += 1
        loop = f"{function}_{loops}"
        yield from [place(f"BEFORE_{loop}"), place(f"LOOP_{loop}"), f"#line {number}", line]
        if line.endswith("{"):
            yield from [place(f"INSIDE_{loop}"), f"#line {number + 1}"]


def main() -> None:
    for source in map(Path, sys.argv[2:]):
        copy = sys.argv[1] / source.relative_to("src")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text("".join(f"{line}\n" for line in annotate(source)))


if __name__ == "__main__":
    main()
