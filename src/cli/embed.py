"""Writes text files as C strings, each named after its file. Usage: embed.py OUTPUT.h FILE..."""

import sys
from pathlib import Path

output, *sources = map(Path, sys.argv[1:])
with output.open("w") as header:
    for source in sources:
        values = ",".join(map(str, source.read_bytes()))
        header.write(f"static const char {source.name.replace('.', '_')}[] = {{{values},0}};\n")
