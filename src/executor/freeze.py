"""Compiles the engine into a C table of frozen modules. Run by the interpreter to be embedded.

Usage: freeze.py ENGINE_FOLDER OUTPUT.c DEPFILE
"""

import marshal
import sys
from pathlib import Path


def c_array(name: str, data: bytes) -> str:
    rows = (",".join(map(str, data[at : at + 32])) for at in range(0, len(data), 32))
    return f"static const unsigned char {name}[] = {{\n" + ",\n".join(rows) + "};\n"


def freeze(sources: list[Path]) -> str:
    arrays, rows = [], []
    for source in sources:
        is_package = source.stem == "__init__"
        module = "_glovebox" if is_package else f"_glovebox.{source.stem}"
        code = compile(source.read_bytes(), f"<glovebox {source.stem}>", "exec", dont_inherit=True)
        array = f"code_{source.stem}"
        arrays.append(c_array(array, marshal.dumps(code)))
        rows.append(
            f'{{.name = "{module}", .code = {array}, .size = sizeof {array}, '
            f".is_package = {int(is_package)}}},\n"
        )
    table = "const struct _frozen engine_modules[] = {\n" + "".join(rows) + "{0}};\n"
    return "#include <Python.h>\n" + "".join(arrays) + table


def main() -> None:
    folder, output, depfile = map(Path, sys.argv[1:])
    sources = sorted(folder.glob("*.py"))
    output.write_text(freeze(sources))
    inputs = " ".join(str(path).replace(" ", "\\ ") for path in [folder, *sources])
    depfile.write_text(f"{output}: {inputs}\n")


if __name__ == "__main__":
    main()
