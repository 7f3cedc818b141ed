"""The stored form of a paused run: plain JSON, in version 1. docs/pausing.md describes it."""

import base64
import dataclasses
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from . import tagged, values, wire
from .client import Client
from .errors import InvalidRequest, SandboxError
from .journal import Call, Journal, Resumption, Step
from .options import OnOutput, checked_callback, checked_limits, lowered
from .pause import CannotResume, Paused
from .sources import Source

VERSION = 1


class _Part(BaseModel):
    model_config = ConfigDict(strict=True)


class _Call(_Part):
    tool: str
    arguments_sha256: str
    repeat: Annotated[int, Field(ge=0)] = 0
    result: str | None = None
    error: str | None = None


class _Step(_Part):
    code: str
    inputs: str
    files: dict[str, str]
    stdin: str | None
    seed: Annotated[str, Field(pattern="^[0-9]{1,20}$")] | None
    limits: dict[str, int]
    tools: list[Any] | None  # None if they are those of the step before
    calls: list[_Call]
    longest_gap_ms: Annotated[int, Field(ge=0, lt=1 << 31)]
    interrupted_ms: Annotated[int, Field(ge=0, lt=1 << 31)] | None


class State(_Part):
    version: Literal[1]
    id: str
    session: bool
    steps: Annotated[list[_Step], Field(min_length=1)]
    pending: _Call


def conclude_pause(journal: Journal) -> Paused | CannotResume:
    """What a run ends with after a Pause. It may read files, so call it off the event loop."""
    assert journal.paused
    call, arguments, pause = journal.paused
    history = journal.history
    too_large = journal.cannot_pause(
        f"its code, data and tools' results exceed {history.max_mb} MiB; "
        "raise the client's max_json_mb"
    )
    if not history.is_whole:
        return too_large
    try:
        steps = [_store_step(step) for step in history.steps]
    except SandboxError as error:
        return journal.cannot_pause(error.message)
    for later, earlier in list(zip(steps[1:], steps, strict=False))[::-1]:
        later["tools"] = None if later["tools"] == earlier["tools"] else later["tools"]
    state = {
        "version": VERSION,
        "id": journal.next_state_id(),
        "session": history.is_session,
        "steps": steps,
        "pending": _store_call(call),
    }
    if len(json.dumps(state)) > history.max_mb << 20:
        return too_large
    if journal.step.sent and journal.step.sent.has_transfers:
        arguments = values.as_json(tagged.decode(arguments))
    paused = Paused(call.tool, arguments, pause.reason, state)
    paused.__cause__ = pause
    return paused


def _store_step(step: Step) -> dict[str, Any]:
    sent = step.sent
    assert sent
    return {
        "code": step.request.code,
        "inputs": sent.inputs.decode(),
        "files": {name: _store_file(source) for name, source in sent.files.items()},
        "stdin": sent.stdin and _store_file(sent.stdin),
        "seed": None if sent.seed is None else str(sent.seed),
        "limits": dict(step.request.limits),
        "tools": json.loads(json.dumps(step.request.declarations(typed=True))),
        "calls": [_store_call(call) for call in step.calls],
        "longest_gap_ms": round(1000 * step.longest_gap),
        "interrupted_ms": step.interrupted_ms,
    }


def _store_file(source: Source) -> str:
    data = source.read()
    if len(data) != source.size or source.has_changed():
        raise InvalidRequest(f"{str(source.origin)!r} has changed since the program got it")
    return base64.b64encode(data).decode()


def _store_call(call: Call) -> dict[str, Any]:
    members = {"result": call.result and call.result.decode(), "error": call.error}
    given = {name: text for name, text in members.items() if isinstance(text, str)}
    repeat = {"repeat": call.repeat} if call.repeat else {}
    return {"tool": call.tool, "arguments_sha256": call.digest, **repeat, **given}


def is_of_session(stored: object) -> bool:
    return isinstance(stored, Mapping) and stored.get("session") is True


def load(
    stored: Mapping[str, Any], client: Client, decision: Any, on_output: OnOutput | None
) -> tuple[list[Step], Resumption]:
    """Returns the steps, and what the last of them needs."""
    if not isinstance(stored, Mapping):
        raise InvalidRequest("the state must be the dict from Paused.state; json.loads its text")
    if stored.get("version") != VERSION:
        raise InvalidRequest(
            f"the state has version {stored.get('version')!r:.20}, and this client reads {VERSION}"
        )
    try:
        state = State.model_validate(dict(stored))
        steps: list[Step] = []
        for each in state.steps:
            steps.append(_load_step(each, client, steps[-1] if steps else None))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        raise InvalidRequest(f"the state is damaged: {place!r:.100}: {first['msg']}") from None
    except ValueError as error:
        raise InvalidRequest(f"the state is damaged: {error}") from None
    last = steps[-1]
    pending = Call(state.pending.tool, state.pending.arguments_sha256, state.pending.repeat)
    is_distinct = len({call.key for call in [*last.calls, pending]}) > len(last.calls)
    is_answered = all(call.is_answered for call in last.calls)
    if not (is_distinct and is_answered) or (len(steps) > 1 and not state.session):
        raise InvalidRequest("the state is damaged: it has steps or calls that it can't have")
    if state.pending.tool not in client.toolbox.tools:
        raise InvalidRequest(f"the pending call is to {state.pending.tool!r:.300}; pass that tool")
    last.request = dataclasses.replace(
        last.request, on_output=checked_callback("on_output", on_output)
    )
    return steps, Resumption(state.id, pending, decision)


def _load_step(stored: _Step, client: Client, before: Step | None) -> Step:
    """A state can lower a limit, but not raise one. It names no path of the host's."""
    inputs = tagged.decode(wire.decode_payload(stored.inputs.encode()))
    if not isinstance(inputs, dict):
        raise ValueError("the inputs are not an object")
    limits = checked_limits(stored.limits)  # type: ignore[arg-type]
    request = client.request(
        stored.code,
        inputs,
        {name: base64.b64decode(data, validate=True) for name, data in stored.files.items()},
        None if stored.stdin is None else base64.b64decode(stored.stdin, validate=True),
        None,
        None if stored.seed is None else int(stored.seed),
    )
    request = dataclasses.replace(
        request,
        limits=limits | lowered(client.limits, limits),
        tools=before.request.tools if before and stored.tools is None else stored.tools,
    )
    calls = [_load_call(call) for call in stored.calls]
    return Step(request, None, calls, stored.longest_gap_ms / 1000, stored.interrupted_ms)


def _load_call(stored: _Call) -> Call:
    result = None if stored.result is None else stored.result.encode()
    if result is not None:
        wire.decode_payload(result)  # It goes into a message as it is.
    return Call(stored.tool, stored.arguments_sha256, stored.repeat, result, stored.error)
