"""Writes the engine, and some text files, as C arrays for the glovebox program to carry.

Usage: freeze.py OUTPUT.h DEPFILE ENGINE_FOLDER POLICY.json FILE...

The engine is one marshalled dict of plain strings and bytes, which every Python can read. It has
each module's source, and its bytecode too, which saves time on the Python that ran this script.
"""

import importlib.util
import marshal
import sys
from pathlib import Path


def c_array(name: str, data: bytes) -> str:
    """It ends in a zero byte, as a string does."""
    rows = (",".join(map(str, data[at : at + 32])) for at in range(0, len(data), 32))
    return f"__attribute__((unused)) static const unsigned char {name}[] = {{\n" + "".join(
        [*(row + ",\n" for row in rows), "0};\n"]
    )


def pack_engine(sources: list[Path], policy: Path) -> bytes:
    texts = {source.stem: source.read_text("utf-8") for source in sources}
    boot = texts.pop("boot")
    compiled = {
        name: marshal.dumps(compile(text, f"<glovebox {name}>", "exec", dont_inherit=True))
        for name, text in texts.items()
    }
    engine = {
        "boot": boot,
        "sources": texts,
        "bytecode": {importlib.util.MAGIC_NUMBER: compiled},
        "policy": policy.read_text("utf-8"),
    }
    return marshal.dumps(engine, 2)  # This version has no references, so the bytes are repeatable.


def main() -> None:
    output, depfile, folder, policy, *files = map(Path, sys.argv[1:])
    sources = sorted(folder.glob("*.py"))
    arrays = [c_array(file.name.replace(".", "_"), file.read_bytes()) for file in files]
    output.write_text("".join([c_array("engine", pack_engine(sources, policy)), *arrays]))
    inputs = " ".join(str(path).replace(" ", "\\ ") for path in [folder, *sources])
    depfile.write_text(f"{output}: {inputs}\n")


if __name__ == "__main__":
    main()
