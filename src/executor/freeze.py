"""Writes the engine, and some text files, as C arrays for the glovebox program to carry.

Usage: freeze.py OUTPUT.h DEPFILE ENGINE_FOLDER POLICY.json FILE... -- PYTHON...

The engine is one marshalled dict of plain strings and bytes, which every Python can read. It has
each module's source, and its bytecode for each PYTHON. Any other version compiles the source
whenever it starts, which takes longer than all the rest of a small run.
"""

import marshal
import subprocess
import sys
from pathlib import Path

COMPILER = """
import importlib.util, marshal, sys
compiled = {
    name: marshal.dumps(compile(text, f"<glovebox {name}>", "exec"))
    for name, text in marshal.load(sys.stdin.buffer).items()
}
marshal.dump((importlib.util.MAGIC_NUMBER, compiled), sys.stdout.buffer, 2)
"""


def c_array(name: str, data: bytes) -> str:
    """It ends in a zero byte, as a string does.

    The kernel maps the pages around each one that is read. A section of its own keeps this data
    away from the constants that the broker reads, and so out of the broker's memory.
    """
    rows = (",".join(map(str, data[at : at + 32])) for at in range(0, len(data), 32))
    head = f'__attribute__((unused, section(".embedded"))) static const unsigned char {name}[]'
    return "".join([head, " = {\n", *(row + ",\n" for row in rows), "0};\n"])


def pack_engine(sources: list[Path], policy: Path, pythons: list[str]) -> bytes:
    texts = {source.stem: source.read_text("utf-8") for source in sources}
    boot = texts.pop("boot")
    answers = (
        subprocess.check_output([python, "-IS", "-c", COMPILER], input=marshal.dumps(texts, 2))
        for python in pythons
    )
    engine = {
        "boot": boot,
        "sources": texts,
        "bytecode": dict(map(marshal.loads, answers)),
        "policy": policy.read_text("utf-8"),
    }
    return marshal.dumps(engine, 2)  # This version has no references, so the bytes are repeatable.


def main() -> None:
    split = sys.argv.index("--")
    output, depfile, folder, policy, *files = map(Path, sys.argv[1:split])
    sources = sorted(folder.glob("*.py"))
    arrays = [c_array(file.name.replace(".", "_"), file.read_bytes()) for file in files]
    engine = pack_engine(sources, policy, sys.argv[split + 1 :])
    output.write_text("".join([c_array("engine", engine), *arrays]))
    inputs = " ".join(str(path).replace(" ", "\\ ") for path in [folder, *sources])
    depfile.write_text(f"{output}: {inputs}\n")


if __name__ == "__main__":
    main()
