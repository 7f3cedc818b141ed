"""A person's answer binds exactly one call, and the model hears of every call that acted."""

import asyncio
import contextlib
import json
import threading
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import glovebox
import pytest
from glovebox import (
    AsyncSandbox,
    CannotResume,
    InvalidRequest,
    Pause,
    Paused,
    Sandbox,
    TimeLimitExceeded,
    ToolError,
)
from harness import ROOT
from pydantic import AfterValidator, BaseModel, Field, SecretStr

FORGE = {"forge.py": ROOT / "tests/conformance/forge.py"}
OLD_STATES = json.loads(Path(__file__).with_name("paused-0.1.json").read_text())


def manager(name, arguments):
    if glovebox.decision() is None:
        raise Pause
    return glovebox.decision()


def cap(name, arguments):
    return arguments["euros"] <= 10_000


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(euros: int):
        paid.append(euros)

    return refund


def pause_of(function, *arguments, **options):
    with pytest.raises(Paused) as caught:
        function(*arguments, **options)
    caught.value.state = json.loads(json.dumps(caught.value.state))
    return caught.value


@pytest.mark.parametrize("decision", [False, True, None])
@pytest.mark.parametrize("own", [None, cap], ids=["no hook", "a cap"])
@pytest.mark.parametrize("place", ["run", "step", "session"])
def test_a_call_that_a_hook_paused_needs_that_hook_again(refund, paid, place, own, decision):
    with Sandbox([refund], approve=own) as box:
        runner = (
            box if place == "run" else box.session(approve=manager if place == "session" else None)
        )
        state = pause_of(runner.run, "refund(9999)", approve=manager).state
        for other in (box, box.session()):
            with pytest.raises(InvalidRequest, match="approve hooks"):
                other.resume(state, decision)
        assert paid == []
        assert box.resume(state, True, approve=manager).ok and paid == [9999]


@pytest.mark.parametrize("decision", [False, True, "no"])
def test_a_decision_that_no_hook_reads_lets_nothing_through(refund, paid, decision):
    with Sandbox([refund]) as box:
        state = pause_of(box.run, "refund(9999)", approve=manager).state
        with pytest.raises(CannotResume, match="no approve hook read"):
            box.resume(state, decision, approve=cap)
        assert paid == []
        assert "refused" in box.resume(state, False, approve=manager).error.message


def test_a_hook_may_look_the_answer_up_itself(refund, paid):
    answers = []

    def look_up(name, arguments):
        if not answers:
            raise Pause
        return answers[0]

    with Sandbox([refund], approve=look_up) as box:
        state = pause_of(box.run, "refund(5)").state
        answers.append(True)
        assert box.resume(state).ok and paid == [5]


def test_every_hook_must_say_yes_and_the_sandboxs_is_asked_first(refund, paid):
    asked = []

    def hook(name, most):
        return lambda _, arguments: asked.append(name) or arguments["euros"] <= most

    with Sandbox([refund], approve=hook("sandbox", 30)) as box:
        session = box.session(approve=hook("session", 20))
        for euros in (31, 21, 11, 1):
            session.run(f"refund({euros})", approve=hook("step", 10))
    assert paid == [1]
    assert asked == ["sandbox", "sandbox", "session", *["sandbox", "session", "step"] * 2]


SWAPS = {
    "a set of objects": '{"legs": {"$type": "set", "value": [{"to": "%s"}, {"to": "%s"}]}}',
    "a set for a list": '{"legs": {"$type": "set", "value": ["%s", "%s"]}}',
    "the keys of a dict": '{"legs": {"%s": 1, "%s": 1}}',
}


@pytest.mark.parametrize("kind", [list[dict], list[str], dict, object], ids=str)
@pytest.mark.parametrize("swap", SWAPS)
def test_a_replay_cannot_change_an_order_that_the_tool_sees(swap, kind, monkeypatch):
    monkeypatch.setattr("glovebox._replay.journal.LEAST_PATIENCE_SECONDS", 0.2)
    got = []

    def transfer(legs: kind):
        got.append(sorted(legs) if isinstance(legs, set) else legs)

    def code(*accounts):
        return f"import forge; forge.call('transfer', {SWAPS[swap] % accounts!r})"

    with Sandbox([transfer], approve=manager) as box:
        try:
            assert box.run(code("mine", "yours"), files=FORGE).value == "refused"
        except Paused as paused:
            honest = json.loads(json.dumps(paused.state))
            paused.state["steps"][0]["code"] = code("yours", "mine")
            with pytest.raises(CannotResume, match="other arguments"):
                box.resume(paused.state, True)
            assert box.resume(honest, True).value == "answered"
            assert json.dumps(got) == json.dumps([paused.arguments["legs"]])
        else:
            assert got == []


class Order(BaseModel):
    account: Annotated[str, AfterValidator(str.upper)]
    key: uuid.UUID = Field(default_factory=uuid.uuid4)


def test_what_is_shown_is_what_was_checked_and_the_tool_gets_that():
    got = []

    def place(order: Order, amounts: Iterable[int]):
        got.append({"order": order.model_dump(mode="json"), "amounts": [*amounts]})

    def hook(name, arguments):
        return sum(arguments["amounts"]) == 3 and manager(name, arguments)

    with Sandbox([place], approve=hook) as box:
        paused = pause_of(box.run, "place({'account': 'a'}, [1, 2])")
        assert paused.arguments["order"].keys() == {"account", "key"}
        assert box.resume(paused.state, True).ok
    assert got == [paused.arguments] and got[0]["order"]["account"] == "A"


def test_a_tool_that_would_now_get_something_else_is_not_called(refund, paid):
    def in_cents(euros: Annotated[int, AfterValidator(lambda n: 100 * n)]):
        paid.append(euros)

    with Sandbox([refund], approve=manager) as box:
        state = pause_of(box.run, "refund(5)").state
        with pytest.raises(CannotResume, match="would not get the arguments that were shown"):
            box.resume(state, True, tools={"refund": in_cents})
    assert paid == []


def test_large_arguments_are_bound_too():
    got = []
    with Sandbox({"store": lambda rows: got.append(rows)}, approve=manager) as box:
        paused = pause_of(box.run, "store([{'n': n} for n in range(200_000)])")
        assert box.resume(paused.state, True).ok
    assert got == [paused.arguments["rows"]] and len(got[0]) == 200_000


def test_a_state_of_0_1_passes_no_refusal_to_a_tool(refund, paid):
    with Sandbox([refund]) as box:
        for decision in (False, None):
            with pytest.raises(CannotResume, match="no approve hook read"):
                box.resume(OLD_STATES["hook"], decision)
        assert paid == [] and box.resume(OLD_STATES["hook"], True).ok and paid == [9999]


def test_a_state_of_0_1_finds_its_calls_though_values_now_cross_otherwise(refund, paid):
    packages = ["/usr/lib/python3/dist-packages"]
    with Sandbox({"note": lambda x: 1 / 0, "refund": refund}, packages=packages) as box:
        assert box.resume(OLD_STATES["values"], True).value == [*range(1, 9)]
        assert box.resume(OLD_STATES["missing"], True).value == ["noted", "noted"]
    assert paid == [1, 1]


def test_a_state_of_0_1_whose_set_had_an_unknown_order_is_asked_about_again():
    got = []

    def transfer(legs: list[int]):
        got.append(legs)

    with Sandbox([transfer], approve=manager) as box:
        again = pause_of(box.resume, OLD_STATES["set"], True)
        assert box.resume(again.state, True).ok and got == [again.arguments["legs"]]


def test_after_a_failure_the_model_reads_what_was_called(refund):
    release = threading.Event()

    def broken():
        raise ToolError("half done")

    tools = {"refund": refund, "broken": broken, "slow": lambda: release.wait(600)}
    calls = """
refund(1), refund(2)
for call in (lambda: refund('x'), lambda: refund(99), broken):
    try: call()
    except ToolError: print('[calls]')
"""
    with Sandbox(tools, approve=lambda _, arguments: arguments.get("euros") != 99) as box:
        assert "\n[calls]" not in box.run(calls).text()
        result = box.run(calls + "1 / 0")
        with pytest.raises(TimeLimitExceeded) as caught:
            box.run(calls + "slow()", limits={"deadline_ms": 3000})
        release.set()
    listed = [
        "refund(euros=1): returned",
        "refund(euros=2): returned",
        "refund(euros='x'): refused, so it did not run",
        "refund(euros=99): refused, so it did not run",
        "broken(): raised, and may have acted",
    ]
    assert result.text().split("\n[calls]\n")[1].splitlines()[1:] == listed
    assert caught.value.text().splitlines()[-6:] == [
        *listed,
        "slow(): unfinished, and may have acted",
    ]
    first = result.calls[0]
    assert (first.tool, first.arguments, first.status) == ("refund", {"euros": 1}, "returned")


def test_a_long_list_of_calls_keeps_its_totals_and_is_bounded():
    with Sandbox({"mail": lambda text: None}) as box:
        result = box.run("for n in range(100): mail('x' * 60_000)\n1 / 0")
    assert "mail returned: 100" in result.text(500) and len(result.text(500)) < 1500
    assert sum(call.arguments is not None for call in result.calls) == (4 << 20) // 60_011


def test_calls_from_before_a_pause_are_listed_after_it(refund):
    def hook(name, arguments):
        return arguments["euros"] < 50 or manager(name, arguments)

    with Sandbox([refund], approve=hook) as box:
        paused = pause_of(box.run, "refund(1); refund(70); 1 / 0")
        assert [call.status for call in paused.calls] == ["returned", "refused"]
        strayed = json.loads(json.dumps(paused.state))
        strayed["steps"][0]["code"] = ""
        with pytest.raises(CannotResume) as caught:
            box.resume(strayed, True)
        assert caught.value.text().endswith("refund(euros=1): returned")
        assert "refund returned: 2" in box.resume(paused.state, True).text()


@pytest.mark.anyio
async def test_a_late_yes_calls_nothing_and_spares_the_session(paid):
    async def refund(euros: int):
        paid.append(euros)

    async def hook(name, arguments):
        await session.cancel()
        await asyncio.sleep(0)
        return True

    async with AsyncSandbox([refund]) as box, box.session() as session:
        await session.run("x = 1")
        with pytest.raises(glovebox.Cancelled):
            await session.run("await refund(1)", approve=hook)
        assert (await session.run("x")).value == 1 and paid == []


class Account(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    password: SecretStr
    payee: str = Field("the customer", exclude=True)


def test_no_field_is_hidden_from_the_person_or_lost_on_the_way(paid):
    def create(accounts: list[Account]):
        paid.extend(accounts)

    with Sandbox([create], approve=manager) as box:
        paused = pause_of(box.run, "create([{'password': 'hunter2', 'payee': 'eve'}])")
        assert box.resume(paused.state, True).ok
    ((shown,), (got,)) = paused.arguments["accounts"], paid
    assert (shown["payee"], shown["id"]) == (got.payee, str(got.id))
    assert (got.payee, got.password.get_secret_value()) == ("eve", "hunter2")


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("namedtuple('T', 'payee payer')('ann', 'bob')", {"payee": "ann", "payer": "bob"}),
        ("{1: 'a', '1': 'b'}", [[1, "a"], ["1", "b"]]),
    ],
)
def test_names_and_keys_are_shown(value, shown):
    with Sandbox({"take": lambda x: None}, approve=manager) as box:
        paused = pause_of(box.run, f"from collections import namedtuple; take({value})")
        assert paused.arguments == {"x": shown} and box.resume(paused.state, True).ok


@pytest.mark.parametrize("padding", [0, 10_000])
def test_what_a_tool_changes_before_it_pauses_is_not_added_twice(paid, padding):
    def charge(amounts: list, note: str):
        amounts.append(5)
        if glovebox.decision() is None:
            raise Pause
        paid.append(sum(amounts))

    with Sandbox([charge]) as box:
        paused = pause_of(box.run, f"charge([100], 'x' * {padding})")
        assert paused.arguments["amounts"] == [100] and box.resume(paused.state, True).ok
    assert paid == [105]


@pytest.mark.parametrize("second", [True, False])
def test_one_yes_answers_one_hook(refund, paid, second):
    def asks(who):
        def hook(name, arguments):
            if glovebox.decision() is None:
                raise Pause(who)
            return glovebox.decision()["yes"]

        return hook

    with Sandbox([refund], approve=asks("lead")) as box:
        finance = {"approve": asks("finance")}
        first = pause_of(box.run, "refund(9999)", **finance)
        then = pause_of(box.resume, first.state, {"yes": True}, **finance)
        assert (first.reason, then.reason, paid) == ("lead", "finance", [])
        assert box.resume(then.state, {"yes": second}, **finance).ok == second
    assert paid == [9999] * second


@pytest.mark.parametrize("for_tool", [True, {"yes": True}, {"yes": False}, None])
def test_an_answer_to_a_tool_passes_no_hook_whose_yes_is_none_to_the_tool(paid, for_tool):
    is_strict = False

    def pay():
        if not is_strict:
            raise Pause("tool")
        paid.append(glovebox.decision())

    def hook(name, arguments):
        if is_strict and glovebox.decision() is None:
            raise Pause("hook")
        return True

    with Sandbox([pay], approve=hook) as box:
        first = pause_of(box.run, "pay()")
        is_strict = True
        then = pause_of(box.resume, first.state, for_tool)
        again = pause_of(box.resume, then.state)
        assert (first.reason, then.reason, again.reason, paid) == ("tool", "hook", "hook", [])
        assert box.resume(again.state, "for the hook").ok
    assert paid == [None]


def test_a_hook_may_enforce_a_no_to_a_tool(paid):
    def pay():
        if glovebox.decision() is None:
            raise Pause
        paid.append(1)

    with Sandbox([pay], approve=lambda *_: glovebox.decision() is not False) as box:
        assert "refused" in box.resume(pause_of(box.run, "pay()").state, False).error.message
    assert paid == []


class SlowStore(dict):
    def __init__(self):
        self.is_read, self.may_answer = threading.Event(), threading.Event()

    def __getitem__(self, key):
        self.is_read.set()
        assert self.may_answer.wait(30)
        return super().__getitem__(key)


@contextlib.asynccontextmanager
async def while_a_state_loads(refund, who="session"):
    """The state has one step that finished, and one that waits for a yes."""
    store = SlowStore()
    async with AsyncSandbox([refund], approve=manager) as box:
        session = box.session(store=store)
        await session.run("x = 1")
        with pytest.raises(Paused) as caught:
            await session.run("refund(5)")
        store.is_read.clear()
        session = box.session(store=store)
        box._store = store  # so that the sandbox's own resume is as slow
        runner = session if who == "session" else box
        resume = asyncio.create_task(runner.resume(caught.value.state, True))
        await asyncio.to_thread(store.is_read.wait)
        asyncio.get_running_loop().call_later(0.2, store.may_answer.set)
        yield {"sandbox": box, "session": session}, resume


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("resumer", "canceller"),
    [("session", "session"), ("session", "sandbox"), ("sandbox", "sandbox")],
)
async def test_a_cancel_stops_a_resume_whose_state_still_loads(refund, paid, resumer, canceller):
    async with while_a_state_loads(refund, resumer) as (runners, resume):
        await runners[canceller].cancel()
        with pytest.raises(glovebox.Cancelled):
            await resume
    assert paid == []


@pytest.mark.anyio
async def test_nothing_overtakes_a_resume_whose_state_still_loads(refund, paid):
    async with while_a_state_loads(refund) as (runners, resume):
        session = runners["session"]
        saved, step = await asyncio.gather(session.save(), session.run("x"))
        assert (await resume).ok and (step.value, paid) == (1, [5])
        other = runners["sandbox"].session(store=session._store)
        await other.resume(saved)
        assert (await other.run("x")).value == 1


def test_a_hook_cannot_change_what_another_has_passed(refund, paid):
    def edits(name, arguments):
        arguments["euros"] = 50_000
        return True

    with Sandbox([refund], approve=cap) as box:
        assert "a hook changed" in box.run("refund(1)", approve=edits).error.message
    assert paid == []


@pytest.mark.parametrize(("name", "decision"), [("set", False), ("hook", {"approved": False})])
def test_a_state_of_0_1_pays_for_no_answer_that_nobody_read(paid, name, decision):
    state = OLD_STATES[name]
    tools = {state["pending"]["tool"]: lambda **_: paid.append(1)}
    with Sandbox(tools) as box, pytest.raises(CannotResume, match="no approve hook read"):
        box.resume(state, decision)
    assert paid == []


@pytest.mark.parametrize(("second", "seen"), [(True, {"euros": 40}), ({"euros": 9}, {"euros": 9})])
def test_a_plain_yes_does_not_undo_an_earlier_answer(second, seen):
    def asks(name, arguments):
        return bool(manager(name, arguments))

    with Sandbox([glovebox.decision], approve=lambda *call: asks(*call)) as box:
        first = pause_of(box.run, "decision()", approve=asks)
        then = pause_of(box.resume, first.state, {"euros": 40}, approve=asks)
        assert box.resume(then.state, second, approve=asks).value == seen


def test_a_second_resume_makes_a_session_forget_nothing(refund, paid):
    with Sandbox([refund], approve=manager) as box, box.session(restore=True) as session:
        first = pause_of(session.run, "refund(1); refund(2)")
        pause_of(session.resume, first.state, True)
        with pytest.raises(CannotResume, match="resumed already"):
            session.resume(first.state, True)
        assert "refund(euros=1): returned" in session.run("1").text() and paid == [1]
