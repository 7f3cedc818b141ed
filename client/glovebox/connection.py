"""One connection to a broker, which serves one request at a time."""

import asyncio
import inspect
import itertools
from typing import Any

from . import wire
from .errors import BrokerError, InvalidRequest, ProgramTooLarge
from .options import OnOutput
from .result import Result
from .toolbox import Toolbox
from .transport import Transport

PROTOCOL_VERSION = 1
# How long a broker may be silent when it owes an answer: at its start, or past a run's deadline.
START_SECONDS = 120
GRACE_SECONDS = 15


class Connection:
    def __init__(self, transport: Transport, toolbox: Toolbox) -> None:
        self.transport = transport
        self.description: dict[str, Any] = {}
        self._toolbox = toolbox
        self._ids = itertools.count(1)
        self._unanswered: int | None = None
        self._calls: set[asyncio.Task[None]] = set()

    @property
    def idle(self) -> bool:
        return self._unanswered is None

    async def describe(self) -> None:
        request_id = next(self._ids)
        await self.transport.send(wire.encode(id=request_id, method="describe"))
        description = (await self._receive(START_SECONDS)).get("result")
        version = description.get("protocol_version") if isinstance(description, dict) else None
        if version != PROTOCOL_VERSION:
            raise BrokerError(f"the peer speaks protocol {version!r}, not {PROTOCOL_VERSION}")
        assert description
        self.description = description

    def limits(self, lowered: dict[str, int]) -> dict[str, int]:
        return {
            name: min(n, lowered.get(name, n)) for name, n in self.description["limits"].items()
        }

    async def execute(self, params: wire.Message, on_output: OnOutput | None) -> Result:
        limits = self.limits(params.get("limits", {}))
        request_id = next(self._ids)
        request = _encode_execute(request_id, params, limits["max_message_bytes"])
        self._unanswered = request_id
        try:
            await self.transport.send(request)
            response = await self._serve_run(limits, on_output)
        finally:
            for call in self._calls:
                call.cancel()
        if "result" in response:
            return wire.decode_result(response["result"])
        raise wire.decode_error(response["error"])

    async def cancel(self) -> None:
        if not self.idle:
            await self.transport.send(wire.encode(method="cancel", params={"id": self._unanswered}))

    async def abandon(self) -> None:
        """Cancels the run, and discards its messages up to the terminal response."""
        await self.cancel()
        while not self.idle:
            await self._receive(GRACE_SECONDS)

    async def _serve_run(self, limits: dict[str, int], on_output: OnOutput | None) -> wire.Message:
        patience = limits["deadline_ms"] / 1000 + GRACE_SECONDS
        streamed: dict[str, list[str]] = {"stdout": [], "stderr": []}
        while True:
            try:
                message = await self._receive(patience)
            except BrokerError as error:
                error.stdout, error.stderr = map("".join, streamed.values())
                raise
            method = message.get("method")
            if method is None:
                return message
            if method == "call_tool":
                call = asyncio.create_task(self._answer(message, limits["max_message_bytes"]))
                self._calls.add(call)
                call.add_done_callback(self._calls.discard)
            elif method == "output" and on_output:
                stream, text = message["params"]["stream"], message["params"]["text"]
                streamed[stream].append(text)
                if inspect.isawaitable(pending := on_output(stream, text)):
                    await pending

    async def _answer(self, request: wire.Message, max_bytes: int) -> None:
        await self.transport.send(await self._toolbox.answer(request, max_bytes))

    async def _receive(self, seconds: float) -> wire.Message:
        try:
            async with asyncio.timeout(seconds):
                message = wire.decode(await self.transport.receive())
        except TimeoutError:
            raise BrokerError(f"the broker has been silent for {seconds:g} s") from None
        if "method" not in message and message.get("id") == self._unanswered:
            self._unanswered = None
        return message


def _encode_execute(request_id: int, params: wire.Message, max_bytes: int) -> bytes:
    try:
        request = wire.encode(id=request_id, method="execute", params=params)
    except ValueError as error:
        raise InvalidRequest(f"the inputs cannot be sent as JSON: {error}") from None
    if len(request) > max_bytes:
        raise ProgramTooLarge(
            f"program too large: with its inputs and files it is {len(request)} bytes, "
            f"and max_message_bytes is {max_bytes}"
        )
    return request
