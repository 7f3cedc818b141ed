"""AsyncSandbox and AsyncSession. Their blocking namesakes take every option from here."""

import asyncio
import copy
import dataclasses
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from . import _options as options
from ._errors import BrokerError, InvalidRequest, SandboxUnavailable, SessionOver
from ._options import Approve, Content, Files, Headers, Limits, OnOutput, StrPath
from ._protocol.request import Request
from ._replay import state as states
from ._replay.journal import Resumption
from ._replay.record import History, Pending, Step
from ._replay.store import Store
from ._result import Call, Result
from ._runs import spans
from ._runs.client import Client
from ._runs.jobs import Job
from ._runs.session import Load, Steps
from ._runs.step import Order
from ._tools import prompt
from ._tools.forms import encode_result
from ._tools.guard import Guard
from ._tools.toolbox import Toolbox, Tools
from ._transport import files as sources
from ._transport import locate
from ._transport.connection import Dial
from ._transport.runtime import Runtime, Tasks

BROKER_PLACES = 16  # the default of --max-runs and of --max-sessions
BROKER_CONNECTIONS = 1024  # and of --max-connections


@dataclass(frozen=True)
class _Choices:
    """A sandbox's, which each session, run and step may narrow."""

    toolbox: Toolbox
    limits: dict[str, int]  # what each request must lower the broker's to
    queue_ms: int
    labels: dict[str, str]

    def narrowed(
        self,
        tools: Tools | None,
        approve: Approve | None,
        limits: Limits | None,
        queue_ms: int | None,
        labels: Mapping[str, str] | None,
    ) -> "_Choices":
        return _Choices(
            self.toolbox.narrowed(tools, approve),
            options.lowered(self.limits, options.checked_limits(limits)) if limits else self.limits,
            self.queue_ms
            if queue_ms is None
            else options.checked_count("queue_ms", queue_ms, least=0),
            self.labels if labels is None else options.joined_labels(self.labels, labels),
        )


class _Runner:
    """What a sandbox and a session both do."""

    _choices: _Choices
    _guard: Guard | None = None
    _store: Store | None = None

    async def run(
        self,
        code: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        files: Files | None = None,
        stdin: Content | None = None,
        seed: int | None = None,
        exact: bool = False,
        limits: Limits | None = None,
        on_output: OnOutput | None = None,
        tools: Tools | None = None,
        approve: Approve | None = None,
        queue_ms: int | None = None,
        guard: Guard | None = None,
        trusted_inputs: bool = False,
        labels: Mapping[str, str] | None = None,
    ) -> Result:
        """Runs one program or step, once. Raises a SandboxError if it does not end by itself.

        inputs: the program's global variables.
        files: put in its working folder: bytes, text or a Path by name, or a list of paths.
        stdin: its standard input: bytes, text or a Path.
        seed: makes `random` and numpy give the same numbers again.
        exact: runs it as python3 would, with no repairs and no notebook habits.
        limits: lowers the limits for this run.
        on_output: called with "stdout" or "stderr" and the text, as it is printed.
        tools, queue_ms: each replaces the sandbox's or the session's for this run.
        approve: is asked after the sandbox's and the session's. All must say yes.
        guard: the conversation's. It stays for a session's later steps.
        trusted_inputs: tells it that no stranger wrote any of the inputs, files or stdin.
        labels: for the audit log, such as a user. They join the sandbox's and the session's.
        """
        choices = self._choices.narrowed(tools, approve, limits, queue_ms, labels)
        if not isinstance(code, str | bytes):
            raise InvalidRequest(f"code must be a string, not {type(code).__name__}")
        if not isinstance(exact, bool):
            raise TypeError(f"exact must be True or False, not {type(exact).__name__}")
        request = Request(
            code if isinstance(code, str) else code.decode(),
            await self._client.runtime.in_place(lambda: _encode(inputs)) if inputs else b"{}",
            choices.toolbox.declarations,
            sources.by_name(files) if files else {},
            None if stdin is None else sources.source_of(stdin),
            None if seed is None else options.checked_count("seed", seed, least=0),
            choices.limits,
            exact,
        )
        on_output = options.checked_callback("on_output", on_output)
        guard = _checked_guard(guard) or self._guard

        def prepare(history: History) -> None:
            history.put_under(guard)
            if (
                history.guard
                and (inputs or files or stdin is not None)
                and trusted_inputs is not True
            ):
                history.guard.distrust("a run's inputs, files or stdin")

        order = Order(
            Step(request),
            choices.toolbox,
            on_output,
            choices.queue_ms,
            store=self._store,
            labels=choices.labels,
        )
        return await spans.of_run(self._run(order, prepare), request.code)

    async def resume(
        self,
        state: Mapping[str, Any],
        decision: Any = None,
        *,
        on_output: OnOutput | None = None,
        tools: Tools | None = None,
        approve: Approve | None = None,
        queue_ms: int | None = None,
        guard: Guard | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Result:
        """Carries on from `Paused.state` or from a session's `save()`. No tool runs a second time.

        decision: what `glovebox.decision()` returns in the hook or the tool that paused.
        """
        choices = self._choices.narrowed(tools, approve, None, queue_ms, labels)
        toolbox, client, guard = choices.toolbox, self._client, _checked_guard(guard) or self._guard
        on_output = options.checked_callback("on_output", on_output)
        read = functools.partial(
            states.load, state, self._store, choices.limits, client.max_json_mb
        )
        order = functools.partial(
            Order, toolbox=toolbox, queue_ms=choices.queue_ms, labels=choices.labels
        )

        async def load(job: Job) -> tuple[History, list[Order]]:
            """A store may be slow. Within a job, no cancel misses this and no step overtakes it."""
            with job.under_way():
                history, steps, pending = await client.runtime.in_thread(read)
            job.check()
            if history.guard and not guard:
                raise InvalidRequest("this state is of a conversation with a guard; pass guard=...")
            history.put_under(guard)
            orders = [order(step, number=number) for number, step in enumerate(steps, 1)]
            if pending:
                _check_pending(pending, toolbox)
                orders[-1] = dataclasses.replace(
                    orders[-1],
                    on_output=on_output,
                    resumption=Resumption(pending, decision, client.spent),
                    store=self._store,
                )
            return history, orders

        return await spans.of_run(self._resume(load), None)

    async def prompt(self, *, tools: Tools | None = None) -> str:
        """The rules and the tools' signatures, as text for a model."""
        named = self._choices.toolbox.narrowed(tools, None).tools
        is_session = isinstance(self, AsyncSession)
        return prompt.render(await self._describe(), named.values(), session=is_session)

    async def close(self) -> None:
        raise NotImplementedError

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def _client(self) -> Client:
        raise NotImplementedError

    async def _run(self, order: Order, prepare: Callable[[History], None]) -> Result:
        raise NotImplementedError

    async def _resume(self, load: Load) -> Result:
        raise NotImplementedError

    async def _describe(self) -> dict[str, Any]:
        description = copy.deepcopy(await self._client.describe())
        return description | {
            "limits": options.lowered(description["limits"], self._choices.limits)
        }


class AsyncSandbox(_Runner):
    """Runs programs. Each run gets a fresh process.

    tools: functions that programs may call, as a list or by name.
    approve: called with a tool's name and checked arguments; only True lets the call go ahead.
    limits: for every run.
    concurrency: how many runs and steps go on at once. The rest wait for their turn.
    queue_ms: how long a run or session waits for a full broker before it raises Busy.
    max_json_mb: the most of a program's large arguments or value that the client holds at once.
        It also bounds a paused run's state.
    labels: for the audit log, on every run.
    url, token: a remote broker.
    headers: for its handshake, or a function that is asked for them at each connect.
    trusted_network: lets those cross the network in the clear, over ws://.

    Without a url the sandbox starts its own broker, with:
    python: the interpreter that runs programs. They may import its packages.
    packages: site-packages folders that programs may import from.
    preload: modules to import once, ahead of all runs.
    namespaces: "optional" or "off" for a host that refuses them. See SECURITY.md.
    broker_args: further flags for `glovebox serve`.
    broker: the program to start, if not the installed one.
    """

    def __init__(
        self,
        tools: Tools = (),
        *,
        approve: Approve | None = None,
        limits: Limits | None = None,
        concurrency: int = 1,
        queue_ms: int = 0,
        max_json_mb: int = 64,
        labels: Mapping[str, str] | None = None,
        url: str | None = None,
        token: str | None = None,
        headers: Headers | None = None,
        trusted_network: bool = False,
        python: StrPath | None = None,
        packages: Iterable[StrPath] = (),
        preload: Iterable[str] = (),
        namespaces: options.Namespaces | None = None,
        broker_args: Iterable[StrPath] = (),
        broker: StrPath | None = None,
    ) -> None:
        # Our own broker has the limits as flags.
        self._choices = _Choices(Toolbox({}), {}, 0, {}).narrowed(
            tools, approve, None if url is None else limits, queue_ms, labels
        )
        self._concurrency = options.checked_count("concurrency", concurrency, least=1)
        self._max_json_mb = options.checked_count("max_json_mb", max_json_mb, least=1)
        flags = [
            *(() if python is None else ("--python", os.fspath(python))),
            *(
                word
                for path in options.words("packages", packages)
                for word in ("--packages", path)
            ),
            *(word for name in options.words("preload", preload) for word in ("--preload", name)),
            *options.namespaces_flags(namespaces),
            *options.words("broker_args", broker_args),
        ]
        self._make_dial: Callable[[Runtime], Dial]
        if url is None:
            if token is not None or headers is not None:
                raise ValueError("token and headers are for a remote broker: pass url too")
            flags[:0] = _limit_flags(options.checked_limits(limits), concurrency)
            self._make_dial = functools.partial(_dial_local, broker, flags)
        elif flags or broker:
            raise ValueError(
                "with url, python, packages, preload, namespaces, broker_args and broker "
                "have no effect"
            )
        else:
            remote = options.checked_remote(url, token, headers, trusted_network=trusted_network)
            self._make_dial = functools.partial(_dial_remote, remote)
        self._make_runtime: Callable[[], Runtime] = Tasks
        self._clients: dict[int, Client] = {}  # by process id

    async def __aenter__(self) -> Self:
        try:
            if reason := (await self.describe()).get("unavailable"):
                raise SandboxUnavailable(reason)
        except BaseException:
            await self.close()
            raise
        return self

    def session(
        self,
        *,
        tools: Tools | None = None,
        approve: Approve | None = None,
        limits: Limits | None = None,
        queue_ms: int | None = None,
        guard: Guard | None = None,
        store: Store | None = None,
        restore: bool = False,
        labels: Mapping[str, str] | None = None,
    ) -> "AsyncSession":
        """A process that keeps its variables and files from one `run` to the next.

        store: a mapping of strings, in which its states keep each step once.
        restore: if the session has ended, the next step first replays those that finished.
        """
        session = AsyncSession(
            self, self._choices.narrowed(tools, approve, limits, queue_ms, labels)
        )
        session._guard, session._store, session._restores = _checked_guard(guard), store, restore
        return session

    async def cancel(self) -> None:
        """Ends the runs and steps in progress. Each raises Cancelled, with the output so far."""
        self._client.cancel()

    async def describe(self) -> dict[str, Any]:
        """The broker's version, limits, Python version, packages and blocked names."""
        return await self._describe()

    async def close(self) -> None:
        """Ends all runs and sessions, and the connections or our own broker."""
        await self._client.close()

    @property
    def _client(self) -> Client:
        """After a fork the child has one of its own, and so a broker of its own."""
        if (client := self._clients.get(pid := os.getpid())) is None:
            runtime = self._make_runtime()
            client = Client(runtime, self._make_dial(runtime), self._concurrency, self._max_json_mb)
            client.pool.is_closed = any(each.pool.is_closed for each in [*self._clients.values()])
            client = self._clients.setdefault(pid, client)
            _close_when_dropped(self, client, client.close)
        if (
            isinstance(client.runtime, Tasks)
            and client.runtime.loop is not asyncio.get_running_loop()
        ):
            raise RuntimeError("an AsyncSandbox belongs to the event loop that first used it")
        return client

    async def _run(self, order: Order, prepare: Callable[[History], None]) -> Result:
        prepare(history := History(self._max_json_mb, is_session=False))
        async with self._client.job() as job:
            return await self._client.execute(job, history, order)

    async def _resume(self, load: Load) -> Result:
        async with self._client.job() as job:
            history, orders = await load(job)
            if not history.is_session:
                return await self._client.execute(job, history, orders[0])
            steps = Steps(self._client, self._choices.limits, orders[0].labels if orders else {})
            return await steps.resume_and_close(job, history, orders)


class AsyncSession(_Runner):
    """Made by a sandbox's `session`. Its steps share variables and files, and take turns."""

    def __init__(self, sandbox: AsyncSandbox, choices: _Choices) -> None:
        self._sandbox = sandbox  # which stops its broker once nothing refers to it
        self._choices = choices
        self._restores = False
        self._made: tuple[int, Steps] | None = None

    async def __aenter__(self) -> Self:
        await self._steps.open(self._choices.queue_ms)
        return self

    @property
    def over(self) -> bool:
        """Whether it is known to have ended. An end between steps shows at the next step."""
        if self._made is None:
            return any(client.pool.is_closed for client in self._sandbox._clients.values())
        return self._made[0] != os.getpid() or self._made[1].is_lost

    async def save(self) -> dict[str, Any]:
        """Every step that has finished, as plain JSON for `resume`. It works after the end too."""
        return await self._steps.save(self._store)

    async def undo(self) -> list[Call]:
        """Goes back to before the last step. Returns that step's calls, which stay made."""
        return await self._steps.undo(self._choices.queue_ms)

    async def cancel(self) -> None:
        """Interrupts the step in progress, if any. The state survives if the program yields."""
        self._steps.cancel()

    async def close(self) -> None:
        """Ends the session, and any step."""
        if self._made is None or self._made[0] == os.getpid():
            await self._steps.close()

    @property
    def _client(self) -> Client:
        return self._sandbox._client

    @property
    def _steps(self) -> Steps:
        client = self._client
        if self._made is None:
            steps = Steps(
                client, self._choices.limits, self._choices.labels, restores=self._restores
            )
            self._made = os.getpid(), steps
            _close_when_dropped(self, client, self._made[1].close)
        if self._made[0] != os.getpid():
            raise SessionOver("the session stayed with the parent at a fork, so nothing ran")
        return self._made[1]

    async def _run(self, order: Order, prepare: Callable[[History], None]) -> Result:
        return await self._steps.run(order, prepare)

    async def _resume(self, load: Load) -> Result:
        return await self._steps.resume(load)


def _close_when_dropped(owner: object, client: Client, close: Any) -> None:
    def finalise(pid: int) -> None:
        if pid == os.getpid() and not client.pool.is_closed:
            client.runtime.spawn_from_outside(close)

    weakref.finalize(owner, finalise, os.getpid()).atexit = False  # A broker ends with its stdin.


def _checked_guard(guard: object) -> Guard | None:
    if not isinstance(guard, Guard | None):
        raise TypeError("guard must be a Guard; load a stored one with Guard.from_json")
    return guard


def _check_pending(pending: Pending, toolbox: Toolbox) -> None:
    if pending.entry.tool not in toolbox.tools:
        raise InvalidRequest(f"the pending call is to {pending.entry.tool!r:.300}; pass that tool")
    if pending.question and len(toolbox.hooks) < pending.question.hooks:
        raise InvalidRequest(
            f"the run had {pending.question.hooks} approve hooks, and now has "
            f"{len(toolbox.hooks)}; pass the run's own to resume, as approve=..."
        )


def _encode(inputs: Mapping[str, Any]) -> bytes:
    if not all(isinstance(name, str) for name in inputs):
        raise InvalidRequest("the names of the inputs must be strings")
    try:
        return encode_result(dict(inputs))
    except (TypeError, ValueError) as error:
        raise InvalidRequest(f"the inputs cannot be sent: {error}") from None


def _limit_flags(limits: dict[str, int], concurrency: int) -> list[str]:
    if concurrency > BROKER_PLACES:
        limits |= {"max_runs": concurrency, "max_sessions": concurrency}
        limits |= {"max_connections": max(2 * concurrency, BROKER_CONNECTIONS)}
    return [word for name, n in limits.items() for word in ("--" + name.replace("_", "-"), str(n))]


def _dial_local(program: StrPath | None, flags: list[str], runtime: Runtime) -> Dial:
    if sys.platform == "linux":
        from ._transport.local import LocalBroker

        return LocalBroker(runtime, program, flags).connect
    else:
        raise BrokerError(f"a broker runs only on Linux; {locate.START_ONE_ELSEWHERE}")


def _dial_remote(remote: options.Remote, runtime: Runtime) -> Dial:
    from ._transport.remote import connect

    return functools.partial(connect, runtime, remote)
