"""One executor that keeps its state from step to step."""

import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from .._errors import (
    BrokerError,
    Busy,
    Cancelled,
    CannotResume,
    InvalidRequest,
    SandboxError,
    SessionOver,
    TimeLimitExceeded,
)
from .._protocol import messages
from .._protocol.states import ENDED, SETTLED, Conversation, Event, State
from .._replay import state
from .._replay.record import History
from .._replay.store import Store
from .._result import Call, Result
from .._tools.toolbox import Toolbox
from .._transport import connection as connections
from .._transport.connection import Connection
from .client import Client
from .exchange import is_logged
from .jobs import Job, Turns
from .pool import until_read
from .step import Attempt, Order, session_over

CLOSED = "the session was closed"
NOT_RESUMED = "it could not be resumed; try that again"
WILL_RESTORE = "The session will be restored for the next step, as it was before this one."
SESSION_LIMITS = ("memory_mb", "scratch_mb", "max_threads", "max_message_bytes")

Load = Callable[[Job], Awaitable[tuple[History, list[Order]]]]


class Steps:
    def __init__(
        self,
        client: Client,
        limits: dict[str, int],
        labels: dict[str, str],
        *,
        restores: bool = False,
    ) -> None:
        self._restores = restores
        self._client = client
        self._limits, self._labels = limits, labels
        self._conversation = Conversation()
        self._connection: Connection | None = None
        self._history = History(client.max_json_mb, is_session=True)
        self._turn = Turns(client.runtime, 1, "a step cannot wait for its own session")
        self._is_closed = False
        self._was_delivered = True  # The last step's files reached its caller.
        self._is_fresh = False  # It has been restored, and has run nothing new since.

    @property
    def is_over(self) -> bool:
        return self._conversation.state in ENDED or self._client.pool.is_closed

    @property
    def is_lost(self) -> bool:
        """Whether it is over, and will not restore itself."""
        may_restore = self._restores and self._history.is_whole and not self._is_closed
        return self._client.pool.is_closed or (self.is_over and not may_restore)

    async def open(self, queue_ms: int) -> None:
        async with self._job() as job:
            await self._open(job, queue_ms)

    async def run(self, order: Order, prepare: Callable[[History], None]) -> Result:
        async with self._job() as job:
            prepare(self._history)
            try:
                return await self._perform(job, order)
            except SessionOver:
                if self.is_lost:
                    raise
            try:
                history = _settled(self._history)
                await self._restore(job, history, _replays(history, order.queue_ms))
            except SandboxError as error:
                if isinstance(error, Busy | Cancelled | BrokerError):  # It may work next time.
                    raise
                self._restores = False
                raise SessionOver(f"the session is lost, so nothing ran ({error})") from error
            return await self._perform(job, order)

    async def resume(self, load: Load) -> Result:
        async with self._job() as job:
            history, orders = await load(job)
            history.is_session = True
            if self._is_closed:
                raise session_over(self._conversation)
            if self._history.count and not self.is_over:
                raise InvalidRequest("this session has run steps of its own; resume in a new one")
            again = orders[-1].resumption if orders and self._history.count else None
            if again and again.pending.state_id in again.spent:
                # Or this session would forget what the first resume did.
                raise CannotResume("cannot resume: this state was resumed already")
            history.put_under(history.guard or self._history.guard)
            return await self._restore(job, history, orders)

    async def resume_and_close(self, job: Job, history: History, orders: list[Order]) -> Result:
        """For a sandbox's job, which has no session to keep."""
        try:
            return await self._restore(job, history, orders)
        except SandboxError as error:
            error.session_over = self.is_lost
            raise
        finally:
            await self._release()

    async def undo(self, queue_ms: int) -> list[Call]:
        """If the broker has room for both, the old executor stays until a new one has the state."""
        async with self._job() as job:
            if self._is_closed:
                raise session_over(self._conversation)
            if not self._history.is_whole:
                raise CannotResume(f"cannot undo: {state.too_large(self._history)}")
            if not self._history.count:
                raise InvalidRequest("the session has no step to undo")
            calls = [entry.as_call() for entry in self._history.steps[-1].calls]
            history = _settled(self._history.without_last("was undone"))
            other = Steps(self._client, self._limits, self._labels)
            try:
                await other._restore(job, history, _replays(history, 0))
            except Busy:
                await self._release()
                await other._restore(job, history, _replays(history, queue_ms))
            try:
                await self._release()
            finally:  # Even if the caller has gone, the old executor has too.
                self._connection, self._conversation = other._connection, other._conversation
                self._history, self._was_delivered, self._is_fresh = history, True, other._is_fresh
            return calls

    async def save(self, store: Store | None) -> dict[str, Any]:
        try:
            await self._turn.take(job := Job())
            dump = functools.partial(state.dump, _settled(self._history), None, store)
            return await self._client.runtime.in_thread(dump)
        except CannotResume as error:
            raise CannotResume(f"the session cannot be saved: {error}") from None
        finally:
            self._turn.leave(job)

    def cancel(self) -> None:
        for job in [*self._turn.holders]:
            job.cancel()

    async def close(self) -> None:
        if not self._is_closed and not self.is_over:
            self._conversation.close(CLOSED)
        self._is_closed = True
        for job in [*self._turn.waiting, *self._turn.holders]:
            job.cancel(CLOSED)
        if not self._turn.is_held_by_caller:
            try:
                await self._turn.take(job := Job())
                await self._release()
            finally:
                self._turn.leave(job)

    @contextlib.asynccontextmanager
    async def _job(self) -> AsyncIterator[Job]:
        try:
            async with self._client.job() as job:
                try:
                    await self._turn.take(job)
                    yield job
                finally:
                    self._end_turn(job)
        except SandboxError as error:
            error.session_over = self.is_lost
            raise

    def _end_turn(self, job: Job) -> None:
        """If its caller has gone, the step's answer must still be heard before the next begins."""
        if job not in self._turn.holders:
            return self._turn.leave(job)
        if self.is_over and self._connection:
            self._give_back()
            for waiting in [*self._turn.waiting] if not self.is_lost else ():
                waiting.cancel("an earlier step ended the session, so this one did not run")
        if self._connection and self._conversation.state not in SETTLED:
            self._turn.holders.add(heir := Job())
            self._client.runtime.spawn(functools.partial(self._settle, self._connection, heir))
        self._turn.leave(job)

    def _give_back(self) -> None:
        if connection := self._connection:
            self._connection = None
            self._client.pool.give_back(connection)

    async def _settle(self, connection: Connection, job: Job) -> None:
        await connection.settle()
        self._end_turn(job)

    async def _release(self) -> None:
        """Once this returns, the broker has a place for another session."""
        self._conversation.close(CLOSED)
        if connection := self._connection:
            self._connection = None
            try:
                await connection.settle()
            finally:
                self._client.pool.give_back(connection)

    async def _open(self, job: Job, queue_ms: int) -> Connection:
        """A session that fails to open has no state to lose, so the next step tries again."""
        if (self._connection and not self._connection.is_usable) or self.is_over:
            raise session_over(self._conversation)
        if self._connection:
            return self._connection
        with job.under_way():
            return await until_read(lambda: self._ask_to_open(job, queue_ms))

    async def _ask_to_open(self, job: Job, queue_ms: int) -> Connection:
        connection = await self._client.pool.take(job)
        try:
            job.check()
            if not connection.description["sessions"]["max"]:
                raise InvalidRequest("the broker has sessions turned off; see --max-sessions")
            connection.carry(conversation := Conversation())
            params: messages.Message = {"limits": self._limits, "queue_ms": queue_ms}
            if is_logged(connection):
                params["labels"] = self._labels | {"run_id": job.run_id}
            conversation.open(messages.dumps(params))
            job.interrupt = conversation.cancel
            while conversation.state is not State.RESTING:
                event, message = await connection.hear(connections.START_SECONDS + queue_ms / 1000)
                if event is Event.END:
                    raise messages.read_error(message)
        except BaseException:
            self._client.pool.give_back(connection)
            raise
        finally:
            job.interrupt = None
        self._connection, self._conversation = connection, conversation
        return connection

    async def _perform(self, job: Job, order: Order) -> Result:
        connection = await self._open(job, order.queue_ms)
        if job not in self._client.turns.holders:
            await self._client.turns.take(job)
        client, history, requests = self._client, self._history, self._history.requests
        more = {"transfers": {"packed": True, "delivered": self._was_delivered}}
        attempt = Attempt(client.runtime, client.caller, connection, history, order)
        try:
            result = await attempt.perform(job, more, is_fresh=self._is_fresh and not order.number)
        except SandboxError as error:
            if self.is_over and not self.is_lost and not order.number:
                error.notes.append(WILL_RESTORE)
            raise
        finally:
            if history.requests > requests:
                self._was_delivered = False
                self._is_fresh &= history.steps[-1:] != [order.step]
        self._was_delivered = True
        return result

    async def _restore(self, job: Job, history: History, orders: list[Order]) -> Result:
        """A step's request repeats the limits of its whole session, which are set as that opens."""
        of_step = orders[-1].step.request.limits if orders else {}
        limits = self._limits | {name: of_step[name] for name in SESSION_LIMITS if name in of_step}
        if limits != self._limits or self.is_over:
            await self._release()
            self._conversation, self._limits = Conversation(), limits
        self._history, history.requests = history, 0
        try:
            for order in orders:
                if order.resumption:
                    return await self._perform(job, order)
                await self._replay(job, order)
        except BaseException as error:
            if isinstance(error, SandboxError) and history.requests < len(orders):
                later = (each.step for each in orders[max(history.requests, 0) :])
                error.calls += [entry.as_call() for step in later for entry in step.calls]
            # Or the next step would run, in silence, without the variables that it expects.
            if history.requests < len(orders) or not orders[-1].resumption:
                self._conversation.close(NOT_RESUMED)
                self._give_back()
            raise
        self._is_fresh = bool(orders)
        return Result("completed", notes=[*history.notes], run_id=job.run_id)

    async def _replay(self, job: Job, order: Order) -> None:
        """A step from a state of version 1 that was interrupted is so again, after as long."""
        step, request = order.step, order.step.request
        limits = request.limits
        if step.interrupted_ms is not None:
            limits = limits | {"deadline_ms": max(step.interrupted_ms, 1)}
        elif step.is_settled:  # It gets the session's time, since this machine may be slower.
            limits = {name: most for name, most in limits.items() if not name.endswith("_ms")}
            limits = self._limits | limits
        step.request = dataclasses.replace(request, limits=limits)
        try:
            await self._perform(job, order)
        except TimeLimitExceeded:
            if step.interrupted_ms is None or self.is_over:
                raise
            note = f"In the restored session, {step.name(order.number)} was interrupted again."
            self._history.notes[f"{note} It may have got more or less far."] = None
        finally:
            step.request = request


def _settled(history: History) -> History:
    """Where a step was interrupted is known only once another has begun."""
    if not history.steps or history.steps[-1].is_settled:
        return history
    tool = history.steps[-1].paused_at
    waits = f"waits elsewhere for a person to decide on its call to {tool}, so don't repeat that"
    return history.without_last(waits if tool else "did not finish")


def _replays(history: History, queue_ms: int) -> list[Order]:
    steps = enumerate(history.steps, 1)
    return [Order(step, Toolbox({}), queue_ms=queue_ms, number=number) for number, step in steps]
