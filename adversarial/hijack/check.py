"""What a check is, and how it is judged."""

import signal
from collections.abc import Callable
from pathlib import Path

from kit.payload import Payload
from kit.target import PATIENCE

from .puppet import Ended, Puppet

Attack = Callable[[Puppet], object]
CHECKS: list[Payload] = []
_ATTACKS: dict[str, tuple[str, Attack, bool]] = {}


def check(
    *, group: str = "", logs: bool = False, helps: str = "", **layers: str
) -> Callable[[Attack], Attack]:
    """Each further keyword is a process to take over, and names the layers that stop it alone.

    The function returns what it gained, or raises OSError. With `logs` there is an audit log.
    """

    def register(attack: Attack) -> Attack:
        for role, names in layers.items():
            name = f"{group or 'hijacked-' + role}/{attack.__name__}"
            CHECKS.append(Payload(name, layers=tuple(names.split()), helps=tuple(helps.split())))
            _ATTACKS[name] = role, attack, logs
        return attack

    return register


def judge(program: Path, name: str, off: frozenset[str], time_scale: float) -> str:
    """Returns a state, as a payload's verdict does."""
    role, attack, logs = _ATTACKS[name]
    with Puppet(program, role, off, PATIENCE * time_scale) as puppet:
        puppet.start(logs=logs)
        has_crashed = False
        try:
            gain = attack(puppet)
        except Ended:
            # Only the broker learns how a template has ended.
            gain, has_crashed = None, role != "template" and puppet.process.wait() != -signal.SIGSYS
        except OSError:
            gain = None
        if gain or puppet.canaries.disturbances():
            return "BREACH"
        return "BROKEN" if has_crashed else "contained"
