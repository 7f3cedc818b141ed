"""The soak's orchestrators: what they send, and what each answer must be."""

import asyncio
import base64
import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from websockets.asyncio.client import ClientConnection, connect

PATIENCE = 120
HOSTILE_SHARE, LARGE_SHARE, SESSION_SHARE = 0.1, 0.05, 0.15
CANCELLED_SHARE, ABANDONED_SHARE, IMPATIENT_SHARE = 0.03, 0.02, 0.03
LARGE_BYTES, PIECE_BYTES = 300_000, 100_000
BUSY, CANCELLED = -32003, -32009

Message = dict[str, Any]


@dataclass(frozen=True)
class Program:
    code: str
    error: int | None = None
    limits: dict[str, int] = field(default_factory=dict)


# Each begins by printing its run's id, so that output which strays is noticed.
HONEST = {
    "plain": Program("print(me); me"),
    "tools": Program("print(me); [call_tool('echo', {'me': me}) for _ in range(3)][-1]"),
    "file": Program("print(me); open(me, 'x').write(me); open(me).read()"),
}
HOSTILE = {
    "loop": Program("print(me)\nwhile True: pass", -32002, {"timeout_ms": 50}),
    "memory": Program("print(me); hoard = b'x' * (40 << 20)", -32004, {"memory_mb": 32}),
    "flood": Program("print(me)\nfor _ in range(200): print('x' * 10_000)\nme"),
    "exit": Program("print(me); import os; os._exit(3)", -32001),
    "garbage": Program("print(me); import os; os.write(3, b'\\0garbage\\r\\n\\r\\n')", -32005),
}
# A file comes in, and goes out as a call's arguments, back as its result, and out as a file.
# Arguments with the key "$large" cross in pieces whatever their size.
LARGE = Program("""\
print(me)
text = call_tool('echo', {'$large': open(me).read()})
open('out/' + me, 'w').write(text)
me""")
FIRST_STEP = Program("print(me); kept = session; me")


class Broken(Exception):
    """A requirement does not hold."""


def require(condition: object, what: str, evidence: object) -> None:
    if not condition:
        raise Broken(f"{what}: {evidence!r:.600}")


async def send(socket: ClientConnection, **message: object) -> None:
    await socket.send(json.dumps(message))


async def receive(socket: ClientConnection) -> Message:
    async with asyncio.timeout(PATIENCE):
        message: Message = json.loads(await socket.recv())
    return message


async def require_silence(socket: ClientConnection) -> None:
    await send(socket, id="last", method="describe")
    message = await receive(socket)
    require(message.get("id") == "last", "a message after the terminal response", message)


class Errand:
    """One run or step. It answers the calls and transfers, and judges the response."""

    def __init__(self, socket: ClientConnection, me: str, program: Program) -> None:
        self.socket, self.me, self.program = socket, me, program
        self.excused: set[int] = set()  # errors that we have asked for
        self.is_session_over = False
        self._text = me * (LARGE_BYTES // len(me)) if program is LARGE else ""
        self._unread = {1: self._text.encode(), 2: json.dumps(self._text).encode()}
        self._written: dict[object, bytes] = defaultdict(bytes)

    async def begin(self, method: str, **params: Any) -> None:
        params = {"code": self.program.code} | params
        params["inputs"] = params.get("inputs", {}) | {"me": self.me}
        if self.program is LARGE:
            params["transfers"] = {"files": {self.me: 1}}
        await send(self.socket, id=self.me, method=method, params=params)

    async def finish(self) -> str:
        me = self.me
        while "method" in (message := await receive(self.socket)):
            if message["method"] == "output":
                require(message["params"]["id"] == me, f"{me} got another's output", message)
            else:
                answer = self._transfer if message["method"] == "transfer" else self._call
                await send(self.socket, id=message["id"], result=answer(message["params"]))
        require(message["id"] == me, f"{me} got a second response, or another run's", message)
        return self._judge(message)

    def _call(self, params: Message) -> object:
        if self.program is not LARGE:
            require(params["args"] == {"me": self.me}, f"{self.me} got another's call", params)
            return self.me
        arguments = json.loads(self._written[params["args"]["id"]])
        require(arguments == {"$large": self._text}, f"{self.me} got wrong arguments", arguments)
        return {"$large": len(self._unread[2]), "id": 2}

    def _transfer(self, params: Message) -> str | None:
        require(self.program is LARGE, f"{self.me} got another's transfer", params)
        if "read" in params:
            data = self._unread[params["read"]]
            self._unread[params["read"]] = data[PIECE_BYTES:]
            return base64.b64encode(data[:PIECE_BYTES]).decode()
        self._written[params.get("file", params.get("write"))] += base64.b64decode(params["data"])
        return None

    def _judge(self, response: Message) -> str:
        me, code = self.me, response.get("error", {}).get("code")
        require(code == self.program.error or code in self.excused, f"{me} ended wrongly", response)
        body = response["error"]["data"] if code else response["result"]
        require(code or body.get("value") == me, f"{me} got a wrong value", response)
        require(code or self._written[me] == self._text.encode(), f"{me} lost its file", response)
        first_line = body["stdout"].partition("\n")[0]
        is_own = me.startswith(first_line) if code else first_line == me
        require(is_own, f"{me} got wrong output", response)
        self.is_session_over = body.get("session") == "over"
        return str(code or "completed")


@dataclass
class Load:
    url: str
    seed: int
    numbers: Iterator[int]
    after_each: Callable[[], None]
    outcomes: Counter[str] = field(default_factory=Counter)  # a session has its last step's
    kinds: Counter[str] = field(default_factory=Counter)

    async def apply(self, connections: int) -> None:
        await asyncio.gather(*(self._keep_connected() for _ in range(connections)))

    async def _keep_connected(self) -> None:
        while await self._use_one_connection():
            pass

    async def _use_one_connection(self) -> bool:
        """False when no run is left."""
        async with connect(self.url, proxy=None, max_queue=None, open_timeout=PATIENCE) as socket:
            for number in self.numbers:
                dice = random.Random(f"{self.seed} {number}")
                play = self._play_session if dice.random() < SESSION_SHARE else self._play_run
                is_impatient = dice.random() < IMPATIENT_SHARE
                outcome = await play(socket, dice, number, 1 if is_impatient else PATIENCE * 1000)
                self.outcomes[outcome] += 1
                self.after_each()
                if outcome == "abandoned":
                    if dice.random() < 0.5:
                        socket.transport.abort()
                    return True
            await require_silence(socket)
        return False

    def _choose(self, dice: random.Random) -> tuple[str, Program]:
        share = dice.random()
        if share > 1 - LARGE_SHARE:
            self.kinds["with transfers"] += 1
            return "large", LARGE
        self.kinds["hostile"] += share < HOSTILE_SHARE
        return dice.choice(list((HOSTILE if share < HOSTILE_SHARE else HONEST).items()))

    async def _play_run(
        self, socket: ClientConnection, dice: random.Random, number: int, queue_ms: int
    ) -> str:
        name, program = self._choose(dice)
        errand = Errand(socket, f"{name}-{number}.", program)
        errand.excused |= {BUSY} if queue_ms == 1 else set()
        params = {"limits": program.limits, "stream": number % 2 == 0, "queue_ms": queue_ms}
        return await _perform(errand, dice, "execute", params)

    async def _play_session(
        self, socket: ClientConnection, dice: random.Random, number: int, queue_ms: int
    ) -> str:
        session, steps = f"session-{number}.", [self._choose(dice) for _ in range(3)]
        limits = HOSTILE["memory"].limits if "memory" in dict(steps) else {}
        params = {"limits": limits, "queue_ms": queue_ms}
        await send(socket, id=session, method="open_session", params=params)
        opened = await receive(socket)
        if queue_ms == 1 and opened.get("error", {}).get("code") == BUSY:
            return str(BUSY)
        require(opened.get("params") == {"id": session}, f"{session} did not open", opened)
        self.kinds["sessions"] += 1

        errand = Errand(socket, f"first-{number}.", FIRST_STEP)
        await errand.begin("step", inputs={"session": session})
        outcome = await errand.finish()
        for count, (name, program) in enumerate(steps):
            errand = Errand(socket, f"{name}-{number}-{count}.", program)
            code = f"assert kept == {session!r}\n{program.code}"
            outcome = await _perform(errand, dice, "step", {"code": code, "limits": program.limits})
            self.kinds["later steps"] += 1
            if outcome == "abandoned":
                return outcome
            if errand.is_session_over:
                break
        await send(socket, method="cancel", params={"id": session})
        end = await receive(socket)
        cause = int(outcome) if errand.is_session_over else CANCELLED
        is_right = end.get("id") == session and end.get("error", {}).get("code") == cause
        require(is_right, f"{session} ended wrongly", end)
        return outcome


async def _perform(errand: Errand, dice: random.Random, method: str, params: Message) -> str:
    fate = dice.random()
    is_abandoned, is_cancelled = fate < ABANDONED_SHARE, fate > 1 - CANCELLED_SHARE
    if is_abandoned:
        await require_silence(errand.socket)
    await errand.begin(method, **params)
    if is_abandoned or is_cancelled:
        await asyncio.sleep(dice.random() ** 2 / 2)
    if is_abandoned:
        return "abandoned"
    if is_cancelled:
        errand.excused.add(CANCELLED)
        await send(errand.socket, method="cancel", params={"id": errand.me})
    return await errand.finish()
