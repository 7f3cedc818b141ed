"""The engine: all that glovebox does inside Python. src/keeper/python.c starts it.

Nothing here is trusted once a program runs, since a program can rewrite all of it. The engine's
job is to make ordinary Python work under confinement, and to fail in words that a model can act on.

Start-up time counts, so modules import only what is built into the interpreter, and leave the
rest to the function that needs it.
"""

import sys


class Settings:
    """Python's arguments, each of the form key=value. A key may come many times."""

    def __init__(self, arguments: list[str]) -> None:
        self._pairs = [argument.split("=", 1) for argument in arguments]

    def __getitem__(self, key: str) -> list[str]:
        return [value for name, value in self._pairs if name == key]


def main(policy_rows: str) -> None:
    """Do the job that the last argument names."""
    settings, job = Settings(sys.argv[1:-1]), sys.argv[-1]
    if job == "survey":
        from . import survey

        survey.show(settings)
    elif job == "policy":
        from . import policy

        policy.show(settings, policy_rows)
    else:
        from . import life

        life.live(settings)
