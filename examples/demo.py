"""Who overspent on travel? One program answers through dozens of tool calls into SQLite.

Then two programs misbehave, and the same connection serves the next. The data is made up.
"""

import random
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from glovebox import ForbiddenSystemCall, Sandbox, SandboxError, TimeLimitExceeded

QUESTION = """\
over = {}
for member in team_members(department="engineering"):
    claims = expenses(member_id=member["id"], quarter="Q3")
    spent = sum(c["amount"] for c in claims if c["category"] == "travel")
    budget = travel_budget(level=member["level"])
    if spent > budget:
        over[member["name"]] = spent - budget
        print(f"{member['name']:8} spent {spent:5} of {budget}")
over
"""

RUNAWAY = """\
print("counting for ever")
while True:
    pass
"""

# Python's own restrictions are easy to get around. The kernel's are the boundary.
ESCAPE = """\
import json
ctypes = json.__builtins__["__import__"]("ctypes")
print("past the import allowlist; starting /bin/true", flush=True)
ctypes.CDLL(None).execv(b"/bin/true", (ctypes.c_char_p * 2)(b"true", None))
"""

NAMES = "Ada Bo Cy Dev Eli Fay Gus Hana Ivo Jun Kai Lea Mo Nia Oz Pia Quin Ria Sam Tao"
BUDGETS = {"junior": 3000, "senior": 4500, "staff": 6000}


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    def fill(self) -> None:
        dice = random.Random(1)
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute("CREATE TABLE budgets (level, amount)")
            db.execute("CREATE TABLE members (id, name, department, level)")
            db.execute("CREATE TABLE expenses (member_id, quarter, category, amount)")
            db.executemany("INSERT INTO budgets VALUES (?, ?)", BUDGETS.items())
            for number, name in enumerate(NAMES.split()):
                department = "sales" if number % 5 == 4 else "engineering"
                member = (number, name, department, dice.choice(list(BUDGETS)))
                db.execute("INSERT INTO members VALUES (?, ?, ?, ?)", member)
                for _ in range(40):
                    category = dice.choice(["travel", "meals", "books"])
                    claim = (number, dice.choice(["Q2", "Q3"]), category, dice.randint(20, 1000))
                    db.execute("INSERT INTO expenses VALUES (?, ?, ?, ?)", claim)

    def query(self, sql: str, *values: object) -> list[dict[str, Any]]:
        # A connection for each call, because plain tools run on worker threads.
        with closing(sqlite3.connect(self.path)) as db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(sql, values)]

    def team_members(self, department: str) -> list[dict[str, Any]]:
        """The id, name and level of everyone in a department."""
        return self.query("SELECT id, name, level FROM members WHERE department = ?", department)

    def expenses(self, member_id: int, quarter: str) -> list[dict[str, Any]]:
        """The category and amount of each of a member's claims."""
        sql = "SELECT category, amount FROM expenses WHERE member_id = ? AND quarter = ?"
        return self.query(sql, member_id, quarter)

    def travel_budget(self, level: str) -> int:
        """What a member of this level may spend on travel in a quarter."""
        return int(self.query("SELECT amount FROM budgets WHERE level = ?", level)[0]["amount"])


def announce(title: str, code: str) -> None:
    print(f"\n# {title}\n")
    print("".join(f"    {line}\n" for line in code.splitlines()))


def succeed(sandbox: Sandbox, title: str, code: str) -> None:
    announce(title, code)
    result = sandbox.run(code)
    print(result.text())
    print(f"(tool calls: {result.usage.tool_calls}, time: {result.usage.wall_ms} ms)")
    if not result.ok:
        sys.exit("demo: that program should have completed")


def fail(sandbox: Sandbox, title: str, code: str, expected: type[SandboxError]) -> None:
    announce(title, code)
    try:
        result = sandbox.run(code)
    except expected as error:
        print(f"{error.stdout}{type(error).__name__} ({error.code}): {error}")
    else:
        sys.exit(f"demo: the sandbox should have ended that program\n{result.text()}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger(Path(folder, "ledger.db"))
        ledger.fill()
        tools: list[Callable[..., object]] = [
            ledger.team_members,
            ledger.expenses,
            ledger.travel_budget,
        ]
        with Sandbox(tools, limits={"timeout_ms": 3000}) as sandbox:
            succeed(sandbox, "Which engineers overspent their travel budget in Q3?", QUESTION)
            fail(sandbox, "A runaway loop", RUNAWAY, TimeLimitExceeded)
            fail(sandbox, "An escape attempt", ESCAPE, ForbiddenSystemCall)
            succeed(sandbox, "The same connection still serves", 'travel_budget(level="staff")')


if __name__ == "__main__":
    try:
        main()
    except SandboxError as failure:
        sys.exit(f"demo: {failure}")
