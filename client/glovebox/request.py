"""What a caller asks of one run or step, and the message that says so to a broker."""

import base64
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import sources, values, wire
from .errors import InvalidRequest, ProgramTooLarge
from .options import OnOutput
from .sources import Source
from .toolbox import Toolbox
from .transfers import Outgoing, Refusal, could_pass_for_handle


@dataclass(frozen=True)
class Request:
    code: str
    inputs: Mapping[str, Any]
    files: sources.Named
    stdin: bytes | Path | None
    limits: dict[str, int]
    on_output: OnOutput | None
    toolbox: Toolbox
    queue_ms: int
    max_json_mb: int
    seed: int | None = None
    tools: list[Any] | None = None  # in a replay: as they were declared the first time

    def declarations(self, *, typed: bool) -> list[Any]:
        if self.tools is None:
            return self.toolbox.declarations(typed=typed)
        return [tool if typed else _untyped(tool) for tool in self.tools]

    def stripped(self, earlier_tools: list[Any] | None) -> "Request":
        """For a session's record, which must not keep the caller's objects and functions alive."""
        tools = self.declarations(typed=True)
        return replace(
            self,
            inputs={},
            on_output=None,
            toolbox=Toolbox((), None, self.toolbox.workers),
            tools=earlier_tools if tools == earlier_tools else tools,
        )

    @property
    def has_paths(self) -> bool:
        return any(isinstance(origin, Path) for origin in (self.stdin, *self.files.values()))


@dataclass(frozen=True)
class Sent:
    """What went to the broker, as a replay will need it."""

    has_transfers: bool  # and so tagged values too
    inputs: bytes
    files: dict[str, Source]
    stdin: Source | None
    seed: int | None

    @property
    def size(self) -> int:
        return len(self.inputs) + sum(s.size for s in (*self.files.values(), self.stdin) if s)


def _untyped(tool: Any) -> Any:
    return {key: tool[key] for key in tool if key != "parameters"} if type(tool) is dict else tool


def require(description: Mapping[str, Any], member: str, feature: str) -> None:
    if member not in description:
        raise InvalidRequest(f"the broker has no {feature}; upgrade it")


def encode(
    request: Request,
    envelope: wire.Message,
    description: Mapping[str, Any],
    limits: dict[str, int],
    outgoing: Outgoing,
    *,
    wants_seed: bool,
) -> tuple[bytes, Sent]:
    """Returns the message. What doesn't fit goes to `outgoing`."""
    max_bytes = limits["max_message_bytes"]
    has_transfers = description.get("transfers")
    params = _plain_params(request, envelope["method"], description)
    files, stdin = sources.survey(request.files, request.stdin, limits["scratch_mb"])
    try:
        if has_transfers:
            tagged_inputs, inputs = values.encode_inputs(request.inputs)
        else:
            tagged_inputs, inputs = request.inputs, wire.encode_payload(request.inputs, depth=2)
    except ValueError as error:
        raise InvalidRequest(f"the inputs cannot be sent as JSON: {error}") from None
    inline_size = len(inputs) + sum(source.size for source in files.values()) * 4 // 3
    inline = _inline(tagged_inputs, files) if inline_size <= max_bytes and not stdin else None

    def forms() -> Iterator[wire.Message]:
        """Best first. Without the offer, a program may fill the message to its last byte."""
        if has_transfers:
            typed = {"typed": True, "tools": request.declarations(typed=True)}
            if wants_seed and request.seed is None:
                typed["seed"] = secrets.randbits(64)
            if inline is not None and not could_pass_for_handle(inputs):
                yield typed | inline | {"transfers": {}}
            yield typed | _in_pieces(inputs, files, stdin, outgoing)
        if inline is not None and not (has_transfers and b'"$type":' in inputs):
            yield inline | {"tools": request.declarations(typed=False)}

    size = inline_size
    for form in forms():
        message = wire.encode(**envelope, params=params | form)
        if (size := len(message)) <= max_bytes:
            seed = form.get("seed", request.seed)
            return message, Sent("transfers" in form, inputs, files, stdin, seed)
    what = "the names of its tools and files" if has_transfers else "its inputs and files"
    advice = "" if has_transfers else "; a newer broker takes inputs and files in pieces"
    raise ProgramTooLarge(
        f"program too large: with {what} it is {size} bytes, "
        f"and max_message_bytes is {max_bytes}{advice}"
    )


def _plain_params(request: Request, method: str, description: Mapping[str, Any]) -> wire.Message:
    params: wire.Message = {"code": request.code}
    if request.limits:
        params["limits"] = request.limits
    if request.on_output:
        params["stream"] = True
    if request.queue_ms and method == "execute":
        require(description, "max_queue", "queue_ms")
        params["queue_ms"] = request.queue_ms
    if request.stdin is not None:
        require(description, "transfers", "stdin")
    if request.seed is not None:
        require(description, "transfers", "seed")
        params["seed"] = request.seed
    return params


def _inline(inputs: object, files: dict[str, Source]) -> wire.Message:
    encoded = {name: base64.b64encode(source.read()).decode() for name, source in files.items()}
    return {key: part for key, part in (("inputs", inputs), ("files", encoded)) if part}


def _in_pieces(
    inputs: bytes, files: dict[str, Source], stdin: Source | None, outgoing: Outgoing
) -> wire.Message:
    transfers: wire.Message = {"files": {name: outgoing.offer(f) for name, f in files.items()}}
    if stdin:
        transfers["stdin"] = outgoing.offer(stdin)
    try:
        return {"inputs": outgoing.offer_json(inputs), "transfers": transfers}
    except Refusal as refusal:
        raise ProgramTooLarge(f"program too large: its inputs are {refusal}") from None
