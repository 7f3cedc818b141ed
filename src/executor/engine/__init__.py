"""The engine: runs one program inside an executor. These four functions are what the C calls.

Nothing here is trusted, since a program can rewrite all of it. The engine's job is to make
ordinary Python work under confinement, and to fail in words that a model can act on.

Start-up time counts, so modules import only what is built into the interpreter, and leave the
rest to the function that needs it.
"""

import gc
import sys

from . import codec, files, language, program, template
from .channel import channel

_WARM_UP = b'{"id":1,"params":{"code":"x = [1 + 1]\\nprint(x[0], \'a\')\\nx"}}'
_REHEARSALS = 10


def prepare(arguments: list[str]) -> str:
    """Set the template up, and describe it in JSON."""
    packages = _values(arguments, "packages")
    template.adapt_interpreter()
    template.add_packages(packages)
    if _values(arguments, "common"):
        template.preload_common()
    if preloads := _values(arguments, "preload"):
        template.preload(preloads)
    rules = _rules(arguments)
    rules.enforce()
    if _values(arguments, "common"):
        # Caches that are full, and bytecode that has specialised, cost a clone no page copies.
        for _ in range(_REHEARSALS):
            warm()
    description = {
        "python_version": sys.version.split()[0],
        "packages": rules.packages,
        "blocked_imports": sorted(rules.blocked_imports),
        "blocked_builtins": rules.blocked_builtins,
    }
    gc.freeze()  # A collection would write to, and so copy, every page of the template.
    return codec.encode(description).decode()


def describe_language(arguments: list[str]) -> dict[str, object]:
    """List what a program may import and call."""
    rules = _rules(arguments)
    return {
        "imports": rules.allowed_imports(),
        "builtins": rules.allowed_builtins(),
        "unrestricted": rules.unrestricted,
    }


def warm() -> None:
    """Take a small run's page faults now, while nobody waits. Its frames go to /dev/null."""
    channel.rehearse(_WARM_UP, lambda request: program.answer(request, rehearsal=True))


def run() -> None:
    """Answer the one `execute`."""
    request = channel.open()
    sys.path.append(files.HOME)
    channel.send(program.answer(request))


def _values(arguments: list[str], key: str) -> list[str]:
    prefix = key + "="
    return [each.removeprefix(prefix) for each in arguments if each.startswith(prefix)]


def _rules(arguments: list[str]) -> language.Rules:
    return language.Rules(
        allowed=_values(arguments, "allow"),
        packages=template.list_packages(_values(arguments, "packages")),
        unrestricted=bool(_values(arguments, "unrestricted")),
    )
