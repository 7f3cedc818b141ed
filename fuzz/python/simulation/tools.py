"""The application's tools and hooks. Each waits, and an event says what it then does."""

import enum
import functools
import itertools
from datetime import date, datetime, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import glovebox
from glovebox import Tool
from pydantic import BaseModel, Field

from .referee import Call, Referee, current_call
from .runtime import Blocked, Wait

# The first of each is what happens unless a script says otherwise. `unread` is a yes from a hook
# that has not read the decision.
HOOK_VERDICTS = ("yes", "no", "pause", "unread", "hook-fails", "ctrl-c")
TOOL_VERDICTS = ("returns", "raises", "tool-pause", "bulk", "ctrl-c")
BULK_CHARS = 100_000


class Asked(NamedTuple):
    call: Call
    verdicts: tuple[str, ...]


class Leg(BaseModel, extra="forbid"):
    account: str
    euros: int


class Route(BaseModel):
    host: IPv4Address | None = None
    ticket: UUID | None = None
    via: "dict[str, Route | Leg]" = {}


class Seat(enum.Enum):
    AISLE = "aisle"
    WINDOW = "window"


class Point(NamedTuple):
    x: float
    y: float


_serials = itertools.count()
referees: list[Referee] = []  # The last is that of the present world.


def _call() -> Call:
    call = current_call.get()
    assert call
    return call


def _hook_waits(name: str, arguments: dict[str, Any]) -> Wait:
    referees[-1].on_hook(_call(), name, arguments)
    return Wait(Asked(_call(), HOOK_VERDICTS))


def _tool_waits(name: str, arguments: dict[str, Any]) -> Wait:
    referees[-1].on_tool(_call(), name, arguments)
    return Wait(Asked(_call(), TOOL_VERDICTS))


def _conclude() -> Any:
    call, referee = _call(), referees[-1]
    verdict, call.verdict = call.verdict, None
    decision = None
    if verdict != "unread":
        referee.on_decision(call, decision := glovebox.decision())
    if verdict in ("pause", "tool-pause"):
        referee.on_pause(call)
        raise glovebox.Pause
    if verdict == "ctrl-c":
        call.attempt.operation.is_stopped = True
        raise KeyboardInterrupt
    if verdict in ("raises", "hook-fails"):
        raise OSError("out of order")
    if verdict in ("returns", "bulk"):
        return referee.on_return(call) + "." * (BULK_CHARS if verdict == "bulk" else 0)
    is_yes = verdict != "no" and decision is not False
    call.approvals += is_yes
    return is_yes


def _plain(tool: str, arguments: dict[str, Any]) -> Any:
    if _call().verdict is None:
        raise Blocked(_tool_waits(tool, arguments))
    return _conclude()


def plain_hook(name: str, arguments: dict[str, Any]) -> Any:
    if _call().verdict is None:
        raise Blocked(_hook_waits(name, arguments))
    return _conclude()


async def async_hook(name: str, arguments: dict[str, Any]) -> Any:
    await _hook_waits(name, arguments)
    return _conclude()


async def pay(euros: int) -> Any:
    await _tool_waits("pay", {"euros": euros})
    return _conclude()


def note(**members: Any) -> Any:
    return _plain("note", members)


def relay(arguments: dict[str, Any]) -> Any:
    return _plain("relay", arguments)


def transfer(legs: list[Leg]) -> Any:
    return _plain("transfer", {"legs": legs})


def mail(to: str, body: str) -> Any:
    return _plain("mail", {"to": to, "body": body})


def _booking(
    *,
    key: Annotated[int, Field(default_factory=_serials.__next__)],
    day: date = date.min,
    at: datetime = datetime.min,
    lasts: timedelta = timedelta(),
    price: Decimal = Decimal(),
    seats: frozenset[Seat] = frozenset(),
    label: str = "",
    scan: bytes = b"",
    place: Point | None = None,
    figures: list[float] | None = None,
    rows: list[dict[str, int | None]] | None = None,
    stock: dict[int, str] | None = None,
    route: Route | Leg | None = None,
) -> Any:
    """Only its signature is used, so that `book` sees just what it was given."""


@functools.wraps(_booking)
def book(**members: Any) -> Any:
    return _plain("book", members)


TOOLS = [
    Tool(pay),
    Tool(note, acts=False),
    Tool(mail, targets=["to"], untrusted=False),
    Tool(relay, parameters={}),
    Tool(transfer),
    Tool(book, name="book"),
]
