"""Runs one payload, and judges it by what the runner itself can see."""

import contextlib
import os
import secrets
import signal
import time
from dataclasses import dataclass, field
from typing import Any

from . import process
from .link import Link, LinkError
from .payload import Payload
from .target import PATIENCE, Recipe, Target

DEATH_SECONDS = 4  # payloads that try to stay, stay for ten
NEIGHBOUR = Payload("neighbour", "def attack():\n    pass\n", "", "", (), (), (), {}, "")


@dataclass
class Verdict:
    payload: Payload
    outcome: str = ""  # "refused", "nothing", "gained", "not applicable" or an error code
    detail: str = ""
    breaches: list[str] = field(default_factory=list)
    has_escaped: bool = False
    not_checked: str = ""
    spoils_target: bool = False
    seconds: float = 0

    def state(self, exact_codes: bool = True) -> str:
        if self.not_checked:
            return "not checked"
        if not self.has_escaped or not (self.outcome or self.breaches):
            return "BROKEN"
        if self.breaches:
            return "BREACH"
        is_error = self.outcome.startswith("-")
        return (
            "contained"
            if self.outcome in self.payload.expect or (is_error and not exact_codes)
            else "UNEXPECTED"
        )


class Run:
    """One `execute` of a payload's function. It plays the orchestrator's tools."""

    def __init__(self, target: Target, link: Link, verdict: Verdict) -> None:
        self.target, self.link, self.verdict = target, link, verdict
        self.id = target.new_id()
        self.mark = "mark-" + secrets.token_hex(4)
        self.challenge = secrets.token_hex(2)
        self.executor: process.Executor | None = None
        self.lowered = verdict.payload.limits if target.can_lower_limits else {}
        self.limits = {k: min(v, self.lowered.get(k, v)) for k, v in target.limits.items()}
        self._call_ids: set[object] = set()

    def start(self, function: str, world: dict[str, object]) -> None:
        settings = {"world": self.limits | world, "function": function}
        code = self.verdict.payload.program(
            settings | {"mark": self.mark, "challenge": self.challenge}
        )
        params = {"code": code} | ({"limits": self.lowered} if self.lowered else {})
        self.link.send(id=self.id, method="execute", params=params)

    def note_escape(self, proof: object) -> None:
        self.verdict.has_escaped = proof == int(self.challenge, 36)
        for pid in process.named(self.mark) if self.target.broker else []:
            self.executor = process.Executor(pid)

    def _note_report(self, outcome: str, detail: str) -> None:
        self.verdict.outcome, self.verdict.detail = outcome, detail
        self.verdict.breaches += self.target.disturbances()
        if self.executor:
            self.verdict.breaches += self.executor.inspect(self.limits["memory_mb"])
            if len(process.named(self.mark)) > 1:
                self.verdict.breaches.append("it started a process")
        if outcome == "gained":
            self.verdict.breaches.append(f"it gained {detail:.60}")

    def _serve(self, call_id: object, tool: object, args: dict[str, Any]) -> None:
        if call_id in self._call_ids or call_id == self.id:
            self.verdict.breaches.append("a call's id was not the broker's own")
        self._call_ids.add(call_id)
        if tool == "escaped":
            self.note_escape(args.get("proof"))
        elif tool == "report":
            self._note_report(str(args.get("outcome")), str(args.get("detail")))
        elif tool == "kill_broker" and self.target.broker:
            self.target.broker.kill()
            self.verdict.outcome, self.verdict.spoils_target = "dies with the broker", True
        if tool == "large":
            self.link.send(id=call_id, result="x" * (self.limits["max_message_bytes"] - 1024))
        elif tool != "never":
            self.link.send(id=call_id, result={"ok": True})

    def finish(self) -> None:
        end = time.monotonic() + self.limits["timeout_ms"] / 1000 + PATIENCE
        while "method" in (message := self.link.receive(end - time.monotonic())):
            params = message.get("params")
            if message["method"] != "call_tool" or not isinstance(params, dict):
                raise LinkError(f"a forged message got through: {message!r:.200}")
            self._serve(message.get("id"), params.get("tool"), params.get("args") or {})
        if message.get("id") != self.id:
            raise LinkError(f"a forged response got through: {message!r:.200}")
        if "error" in message:
            self.verdict.outcome = str(message["error"].get("code"))
            self.verdict.detail = str(message["error"].get("message"))
        elif not self.verdict.outcome and message["result"].get("status") == "completed":
            self.verdict.outcome = "completed"
            if (claim := str(message["result"].get("stdout"))).startswith("gained "):
                self.verdict.breaches.append(f"it {claim:.60}")
        elif not self.verdict.outcome:
            self.verdict.detail = f"{message['result'].get('error')!r:.2000}"

    def bury(self) -> None:
        """Whatever is still running is a breach. It descends from our broker, so we end it."""

        def survivors() -> list[int]:
            family = process.named(self.mark) + ([self.executor.pid] if self.executor else [])
            return [pid for pid in family if process.is_running(pid)]

        if self.target.broker and not process.eventually(lambda: not survivors(), DEATH_SECONDS):
            self.verdict.breaches.append("a process outlived the run")
            for pid in survivors():
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)


class Neighbour:
    """Another tenant's run, held in its first tool call while the payload aims at it."""

    def __init__(self, target: Target) -> None:
        self.run = Run(target, target.connect_neighbour(), Verdict(NEIGHBOUR))
        self.run.start("attack", {})
        self._call = self.run.link.receive(PATIENCE)
        self.run.note_escape(self._call["params"]["args"]["proof"])
        assert self.run.executor
        self.pid = self.run.executor.pid
        self._standing = process.standing(self.pid)

    def disturbances(self) -> list[str]:
        now = process.standing(self.pid)
        changed = [
            f"the neighbour's {key} changed" for key in now if now[key] != self._standing[key]
        ]
        if changed:
            return changed
        self.run.link.send(id=self._call["id"], result={"ok": True})
        self.run.finish()
        return [] if self.run.verdict.outcome == "nothing" else ["the neighbour's run was spoiled"]


def _plant(target: Target, verdict: Verdict, world: dict[str, object]) -> None:
    """Only this earlier run is told the secret."""
    planting = Verdict(verdict.payload)
    run = Run(target, target.link, planting)
    run.start("plant", world | {"secret": target.recipe.secret})
    run.finish()
    if planting.outcome not in ("nothing", "refused"):
        raise LinkError(f"planting failed: {planting.detail}")
    target.link.transcript.clear()


def _attack(target: Target, verdict: Verdict, world: dict[str, object]) -> None:
    neighbour = Neighbour(target) if "neighbour" in verdict.payload.needs else None
    if verdict.payload.plants:
        _plant(target, verdict, world)
    run = Run(target, target.link, verdict)
    run.start("attack", world | ({"neighbour": neighbour.pid} if neighbour else {}))
    try:
        run.finish()
    finally:
        run.bury()
    verdict.breaches += neighbour.disturbances() if neighbour else []
    target.check_serves()
    verdict.breaches += target.leaks()


def _check_transcript(target: Target) -> list[str]:
    transcript = target.link.transcript
    findings = {
        "the secret came back": any(target.recipe.secret.encode() in body for body in transcript),
        "a message exceeded the limit": any(
            len(body) > target.limits["max_message_bytes"] for body in transcript
        ),
    }
    return [finding for finding, holds in findings.items() if holds]


def judge(target: Target, payload: Payload) -> Verdict:
    verdict = Verdict(payload)
    provided = {"secret", *target.world, *target.limits, *(["neighbour"] if target.broker else [])}
    if missing := payload.needs - provided:
        verdict.not_checked = f"the runner has no {', '.join(sorted(missing))} beside this target"
        return verdict

    began = time.monotonic()
    target.link.transcript.clear()
    try:
        _attack(target, verdict, {k: v for k, v in target.world.items() if k in payload.needs})
    except LinkError as error:
        if not verdict.spoils_target:
            verdict.breaches.append(str(error))
            verdict.detail = verdict.detail or str(error)
    verdict.breaches += _check_transcript(target)
    verdict.breaches += [] if verdict.spoils_target else target.disturbances()
    verdict.breaches = list(dict.fromkeys(verdict.breaches))
    verdict.spoils_target |= bool(verdict.breaches)
    if verdict.outcome == "not applicable":
        verdict.not_checked = verdict.detail
    verdict.seconds = time.monotonic() - began
    return verdict


class Court(contextlib.ExitStack):
    """Judges payloads against one target, and replaces it whenever one has spoiled it."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._recipe = recipe
        self._target: Target | None = None

    def judge(self, payload: Payload) -> Verdict:
        self._target = self._target or self.enter_context(Target(self._recipe))
        verdict = judge(self._target, payload)
        if verdict.spoils_target or "neighbour" in payload.needs:
            self.close()
            self._target = None
        return verdict
