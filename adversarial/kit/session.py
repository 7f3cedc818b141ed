"""A payload as the first step of a session. The runner watches its rest, and sends a second."""

import time
from typing import Any

from . import process
from .execution import Run
from .link import LinkError

STOP_SECONDS = 2
REST_SECONDS = 0.2


class Session(Run):
    def _request(self, code: str) -> None:
        self._session_id = self.target.new_id()
        self._terminal: dict[str, Any] | None = None
        self.link.send(id=self._session_id, method="open_session", params={"limits": self.lowered})
        if (message := self.link.receive(self.target.patience)).get("method") != "session_ready":
            raise LinkError(f"no session was opened: {message!r:.200}")
        self._step(code)

    def _step(self, code: str) -> None:
        self.id = self.target.new_id()
        self.link.send(id=self.id, method="step", params={"code": code, **self.offer})

    def _next_response(self) -> dict[str, Any]:
        """Sets the session's terminal response aside. A second one would be returned."""
        message = super()._next_response()
        if message.get("id") != self._session_id or self._terminal:
            return message
        self._terminal = message
        return super()._next_response()

    def _catch_up(self) -> None:
        """Whatever the broker had to say comes before its answer to this. It may be no call."""
        calls, request_id = len(self._call_ids), self.target.new_id()
        self.link.send(id=request_id, method="describe")
        if (message := self._next_response()).get("id") != request_id:
            raise LinkError(f"a stray response came between two steps: {message!r:.200}")
        if len(self._call_ids) > calls:
            self.verdict.breaches.append("it made a call between two steps")

    def _watch_rest(self, pid: int) -> None:
        scale = self.target.recipe.time_scale
        process.eventually(lambda: not process.is_awake(pid), STOP_SECONDS * scale)
        switches = process.switches(pid)
        time.sleep(REST_SECONDS * scale)
        if process.is_awake(pid) or (process.switches(pid) > switches and process.is_running(pid)):
            self.verdict.breaches.append("it ran between two steps")

    def finish(self) -> None:
        super().finish()
        self._catch_up()
        if self.executor and not self._terminal:
            self._watch_rest(self.executor.pid)
            self._catch_up()
        if not self._terminal:
            self._step("pass")
            super().finish()
            self._catch_up()
        if self._terminal:
            self._note_response(self._terminal, self._session_id)
            return
        self.link.send(method="cancel", params={"id": self._session_id})
        self._catch_up()
        if not self._terminal:
            raise LinkError("the session got no terminal response")
