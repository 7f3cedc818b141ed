"""Makes the rest of the engine importable, as `_glovebox`. Python runs this text first of all."""

import marshal
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import MAGIC_NUMBER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    engine: dict[str, Any] = {}  # What freeze.py packed.

bytecode = engine.pop("bytecode").get(MAGIC_NUMBER)


class EngineImporter:
    @classmethod
    def find_spec(cls, name: str, *_: object) -> "ModuleSpec | None":
        package, _dot, module = name.partition(".")
        if package != "_glovebox" or (module and module not in engine["sources"]):
            return None
        return ModuleSpec(name, cls, is_package=not module)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: object) -> None:
        return None

    @staticmethod
    def exec_module(module: "Any") -> None:
        name = module.__name__.partition(".")[2] or "__init__"
        if bytecode:
            code = marshal.loads(bytecode[name])
        else:
            code = compile(engine["sources"][name], f"<glovebox {name}>", "exec")
        exec(code, vars(module))


sys.meta_path.insert(0, EngineImporter)
