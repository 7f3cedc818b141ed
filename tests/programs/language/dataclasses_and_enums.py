from __future__ import annotations

import enum
from dataclasses import asdict, dataclass, field, replace
from typing import ClassVar, get_type_hints


class Level(enum.IntEnum):
    JUNIOR = 1
    MID = 2
    SENIOR = 3


@dataclass(order=True, frozen=True, slots=True)
class Employee:
    company: ClassVar[str] = "Acme"
    level: Level
    name: str
    skills: list[str] = field(default_factory=list, compare=False)


staff = sorted(Employee(Level(p["level"]), p["name"]) for p in list_employees())
print(staff[-1], replace(staff[0], name="Zed"), get_type_hints(Employee))
asdict(staff[0])
