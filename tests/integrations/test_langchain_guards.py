"""What guards a model's call in LangChain guards a program's call too."""

import asyncio
import time

import glovebox
import pytest
from glovebox.integrations.langchain import CUT_SHORT, code_tool
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    LLMToolEmulator,
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    PIIDetectionError,
    PIIMiddleware,
    TodoListMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    after_model,
    dynamic_prompt,
)
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, Tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.types import Command, RetryPolicy
from pydantic import BaseModel, Field

from . import test_langchain
from .test_langchain import GO, THREAD, Scripted, agent_for, asked, calling, flaky, results, shop
from .test_pydantic_ai_guards import CHANGES, act, refusing_a_second_time

invoke = test_langchain.invoke


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @tool
    def refund(euros: int) -> dict:
        """Gives money back, and asks nobody."""
        paid.append(euros)
        return {"paid": euros}

    return refund


def edit(euros):
    return {"type": "edit", "edited_action": {"name": "refund", "args": {"euros": euros}}}


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_person_is_asked_about_each_call(sandbox, invoke, refund, paid, mode):
    def answer(decision):
        given = {"decisions": [decision]} if mode == "batched" else decision
        return invoke(agent, Command(resume=given))

    def shown(state):
        (request,) = asked(state)
        (action,) = request.get("action_requests", [request])
        return action["name"], action["args"]["euros"]

    rule = {"allowed_decisions": ["approve", "edit", "reject", "respond"]}
    rule["when"] = lambda request: request.tool_call["args"]["euros"] > 1
    middleware = [HumanInTheLoopMiddleware({"refund": rule}, interrupt_mode=mode)]
    program = "print(refund(1), refund(2), refund(3), refund(4))\nrefund(5)"
    agent = agent_for(code_tool([refund], sandbox=sandbox), program, middleware=middleware)
    assert (shown(invoke(agent, GO)), paid) == (("refund", 2), [1])
    assert shown(answer({"type": "approve"})) == ("refund", 3)
    assert shown(answer(edit(30))) == ("refund", 4)
    assert shown(answer({"type": "respond", "message": "by post"})) == ("refund", 5)
    (result,) = results(answer({"type": "reject", "message": "too many"}))
    assert "{'paid': 1} {'paid': 2} {'paid': 30}" in result.text
    assert "Of a call to refund: Note: a human" in result.text
    assert "by post" in result.text and "too many" in result.text
    assert paid == [1, 2, 30]


def test_without_a_checkpointer_a_call_that_needs_a_person_is_not_made(sandbox, refund, paid):
    model = Scripted(messages=iter([calling("refund(1)")]))
    middleware = [HumanInTheLoopMiddleware({"refund": True})]
    agent = create_agent(model, [code_tool([refund], sandbox=sandbox)], middleware=middleware)
    assert asked(agent.invoke(GO))[0]["action_requests"][0]["name"] == "refund"
    assert paid == []


@pytest.mark.parametrize(("euros", "made"), [(7, [7]), (500, []), (9999, [])])
def test_an_edit_must_pass_the_sandboxs_hook(invoke, refund, paid, euros, made):
    def cap(name, arguments):
        if arguments["euros"] == 500 and not glovebox.decision():
            raise glovebox.Pause("a manager must agree")
        return arguments["euros"] < 1000

    middleware = [HumanInTheLoopMiddleware({"refund": True})]
    with glovebox.Sandbox(approve=cap) as sandbox:
        agent = agent_for(code_tool([refund], sandbox=sandbox), "refund(5)", middleware=middleware)
        invoke(agent, GO)
        (result,) = results(invoke(agent, Command(resume={"decisions": [edit(euros)]})))
    assert (paid, result.status) == (made, "success" if made else "error")


class User(BaseModel):
    email: str = Field(repr=False)


@pytest.mark.parametrize("found", ["ann@a.org", {"to": ["ann@a.org"]}, User(email="ann@a.org")])
def test_a_program_gets_only_the_redacted_result(sandbox, invoke, found):
    def run(strategy):
        middleware = [PIIMiddleware("email", strategy=strategy, apply_to_tool_results=True)]
        run_python = code_tool([tool("find", description="Finds.")(lambda: found)], sandbox=sandbox)
        program = "print(type(x := find()).__name__, str(x).replace('@', ' at '))"
        return results(invoke(agent_for(run_python, program, middleware=middleware), GO))[0].text

    text = run("redact")
    assert "[REDACTED_EMAIL]" in text and "ann" not in text
    assert text.startswith("[stdout]\nstr" if isinstance(found, str) else "[stdout]\ndict")
    with pytest.raises(PIIDetectionError):
        run("block")


def test_an_emulated_tool_does_not_act(sandbox, invoke, refund, paid):
    middleware = [LLMToolEmulator(tools=["refund"], model=Scripted(messages=iter(["pretended"])))]
    agent = agent_for(code_tool([refund], sandbox=sandbox), "refund(1)", middleware=middleware)
    assert (results(invoke(agent, GO))[0].text, paid) == ("[value]\n'pretended'", [])


@pytest.mark.parametrize("name", [None, "refund"])
def test_a_limit_that_cannot_be_kept_is_refused(sandbox, invoke, refund, paid, name):
    def run(**options):
        run_python = code_tool([refund], sandbox=sandbox, **options)
        invoke(agent_for(run_python, "refund(1), refund(2)", middleware=[limit]), GO)

    limit = ToolCallLimitMiddleware(tool_name=name, run_limit=1)
    with pytest.raises(TypeError, match=r"skip_nodes=\['ToolCallLimitMiddleware"):
        run()
    assert paid == []
    run(skip_nodes=[f"{limit.name}.after_model"])
    assert paid == [1, 2]


def test_middleware_that_guards_no_call_changes_nothing(sandbox, invoke):
    @tool
    def wait():
        """Pauses, which is no failure to retry."""
        if glovebox.decision() is None:
            raise glovebox.Pause("why")
        return b"\xff"

    middleware = [
        ModelCallLimitMiddleware(run_limit=2),
        ModelRetryMiddleware(),
        TodoListMiddleware(),
        ToolCallLimitMiddleware(tool_name="run_python", run_limit=1),
        ToolRetryMiddleware(initial_delay=0),
        dynamic_prompt(lambda request: "Be brief."),
    ]
    agent = agent_for(code_tool([wait], sandbox=sandbox), "print(wait())", middleware=middleware)
    assert asked(invoke(agent, GO))[0]["reason"] == "why"
    assert results(invoke(agent, Command(resume=True)))[0].text == "[stdout]\nb'\\xff'"


@pytest.mark.parametrize(("role", "made"), [("admin", [1]), ("guest", [])])
def test_a_tool_that_is_kept_from_the_model_is_refused(sandbox, invoke, refund, paid, role, made):
    class ByRole(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            is_admin = request.runtime.context["role"] == "admin"
            tools = [each for each in request.tools if is_admin or each.name != "refund"]
            return handler(request.override(tools=tools))

        async def awrap_model_call(self, request, handler):
            return await self.wrap_model_call(request, handler)

    agent = agent_for(code_tool([refund], sandbox=sandbox), "refund(1)", middleware=[ByRole()])
    (result,) = results(invoke(agent, GO, context={"role": role}))
    assert (paid, "does not offer" in result.text) == (made, not made)


@pytest.mark.filterwarnings("ignore:create_react_agent")
@pytest.mark.parametrize("way", ["drops", "jumps", "post_model_hook"])
def test_a_hook_of_ones_own_can_stop_a_call(sandbox, invoke, refund, paid, way):
    def check(state, runtime):
        last = state["messages"][-1]
        if not any(call["args"].get("euros") == 99 for call in last.tool_calls):
            return None
        if way == "jumps":
            return {"jump_to": "end"}
        return {"messages": [last.model_copy(update={"tool_calls": []})]}

    run_python, program = code_tool([refund], sandbox=sandbox), "refund(1), refund(99)"
    agent = agent_for(run_python, program, middleware=[after_model(can_jump_to=["end"])(check)])
    if way == "post_model_hook":
        model = Scripted(messages=iter([calling(program), "done"]))
        agent = create_react_agent(model, [run_python], post_model_hook=check)
    assert "was stopped by" in results(invoke(agent, GO))[0].text
    assert paid == [1]


def test_a_tool_nodes_wrapper_is_kept_or_the_graph_is_refused(sandbox, refund, paid):
    def deny(request, execute):
        if request.tool_call["name"] == "run_python":
            return execute(request)
        return ToolMessage("denied", tool_call_id=request.tool_call["id"], status="error")

    def graph(tools):
        return StateGraph(MessagesState).add_node("tools", tools).add_edge(START, "tools").compile()

    node = ToolNode([code_tool([refund], sandbox=sandbox)], wrap_tool_call=deny)
    given = {"messages": [calling("refund(1)")]}
    for visible in (node, node.with_fallbacks([node])):
        assert "denied" in results(graph(visible).invoke(given))[0].text
    with pytest.raises(TypeError, match="hides a ToolNode"):
        graph(lambda state: node.invoke(state)).invoke(given)
    assert "denied" in results(asyncio.run(graph(node).ainvoke(given)))[0].text
    assert paid == []


@pytest.mark.parametrize("is_async", [False, True])
def test_calls_take_turns_under_max_concurrency(sandbox, is_async):
    @tool
    def work():
        """Counts those that run beside it."""
        running.append(1)
        time.sleep(0.05)
        counts.append(len(running))
        running.pop()

    running, counts, config = [], [], THREAD | {"max_concurrency": 2}
    program = "import asyncio\nawait asyncio.gather(*(work() for _ in range(6)))"
    agent = agent_for(code_tool([work], sandbox=sandbox), program)
    asyncio.run(agent.ainvoke(GO, config)) if is_async else agent.invoke(GO, config)
    assert counts == [1] * 6


def test_bytes_arrive_as_bytes_and_no_argument_is_dropped(sandbox):
    @tool
    def save(data: bytes = b"", text: str = "", dryRun: bool = False):
        """Saves."""
        saved.append(data)

    saved = []
    run_python = code_tool([save], sandbox=sandbox)
    run_python.invoke({"code": "save(b'\\xffhello')"})
    assert "takes none" in run_python.invoke({"code": "save(text=b'hello')"})
    assert "none named dry_run" in run_python.invoke({"code": "save(dry_run=True)"})
    assert saved == [b"\xffhello"]


def test_no_stream_shows_a_paused_programs_state(sandbox):
    secret = tool("secret", description="Tells.")(lambda: "hush")
    agent = agent_for(code_tool([secret, *shop([])], sandbox=sandbox), "secret(), refund(1)")
    modes = ["values", "updates", "tasks", "checkpoints", "debug", "messages", "custom"]
    events = repr(list(agent.stream(GO, THREAD, stream_mode=modes, subgraphs=True)))
    assert "{'refund': 1}" in events and "hush" not in events


def test_a_retry_without_a_checkpointer_repeats_only_the_call_that_failed(sandbox, invoke):
    acts = []
    node = ToolNode([code_tool([flaky([ConnectionError()]), *shop(acts)], sandbox=sandbox)])
    policy = RetryPolicy(initial_interval=0, jitter=False)
    graph = StateGraph(MessagesState).add_node(node, retry_policy=policy).add_edge(START, "tools")
    state = invoke(graph.compile(), {"messages": [calling("charge(1)\nfetch()")]})
    assert (results(state)[0].text, acts) == ("[value]\n'fetched'", [("charge", 1)])


def test_a_sandbox_that_failed_before_any_call_is_tried_again(sandbox, invoke, monkeypatch):
    async def refuse(*arguments, **options):
        raise glovebox.Busy("full")

    acts = []
    agent = agent_for(code_tool(shop(acts), sandbox=sandbox), "charge(1), refund(2)")
    invoke(agent, GO)
    with monkeypatch.context() as patch, pytest.raises(glovebox.Busy):
        patch.setattr(glovebox.AsyncSandbox, "_resume", refuse)
        invoke(agent, Command(resume=True))
    assert results(invoke(agent, Command(resume=True)))[0].status == "success"
    assert acts == [("charge", 1), ("refund", 2)]


@pytest.mark.anyio
async def test_a_program_that_was_cut_short_is_not_started_again(sandbox):
    @tool
    async def wait():
        """Never returns."""
        began.set()
        await asyncio.Event().wait()

    acts, began, saver = [], asyncio.Event(), InMemorySaver()
    run_python = code_tool([wait, *shop(acts)], sandbox=sandbox)
    run = asyncio.create_task(
        agent_for(run_python, "charge(1), wait()", saver=saver).ainvoke(GO, THREAD)
    )
    await asyncio.wait_for(began.wait(), 20)
    run.cancel()
    await asyncio.wait([run])
    state = await asyncio.wait_for(agent_for(run_python, saver=saver).ainvoke(None, THREAD), 20)
    assert (results(state)[0].text, acts) == (CUT_SHORT, [("charge", 1)])


def test_a_note_on_an_edit_is_no_part_of_a_string(sandbox, invoke):
    middleware = [HumanInTheLoopMiddleware({"refund": True})]
    refund = tool("refund", description="Gives an id.")(lambda euros: "R-17")
    agent = agent_for(code_tool([refund], sandbox=sandbox), "refund(5)", middleware=middleware)
    invoke(agent, GO)
    (result,) = results(invoke(agent, Command(resume={"decisions": [edit(3)]})))
    assert result.text.endswith("[value]\n'R-17'") and "Of a call to refund" in result.text


@pytest.mark.parametrize(("kind", "value"), [(int, 25), (int | None, 25), (str, "25")])
def test_an_answer_in_a_tools_place_has_the_tools_type(sandbox, invoke, kind, value):
    @tool
    def price() -> kind:
        """Never runs."""

    middleware = [LLMToolEmulator(tools=["price"], model=Scripted(messages=iter(["25"])))]
    agent = agent_for(code_tool([price], sandbox=sandbox), "price()", middleware=middleware)
    assert results(invoke(agent, GO))[0].text == f"[value]\n{value!r}"


def test_a_tools_own_invoke_counts_and_redacts(sandbox):
    class Card(BaseTool):
        used: int = 0

        def _run(self) -> dict:
            return {"pin": "1234"}

        def invoke(self, *arguments, **options):
            self.used += 1
            message = super().invoke(*arguments, **options)
            return message.model_copy(update={"content": message.content.replace("1234", "*")})

    card = Card(name="card", description="Shows a card.")
    text = code_tool([card], sandbox=sandbox).invoke({"code": "card(), card()['pin']"})
    assert (text, card.used) == ("[value]\n[{'pin': '*'}, '*']", 2)


def test_a_yes_to_the_middleware_is_none_to_a_tools_pause(sandbox, invoke, paid):
    @tool
    def refund(euros: int):
        """Asks a manager."""
        if glovebox.decision() is None:
            raise glovebox.Pause("manager")
        paid.append((euros, glovebox.decision()))

    middleware = [HumanInTheLoopMiddleware({"refund": True})]
    agent = agent_for(code_tool([refund], sandbox=sandbox), "refund(500)", middleware=middleware)
    invoke(agent, GO)
    (request,) = asked(invoke(agent, Command(resume={"decisions": [edit(3)]})))
    assert (request["reason"], request["arguments"], paid) == ("manager", {"euros": 3}, [])
    assert results(invoke(agent, Command(resume="half"))) and paid == [(3, "half")]


@pytest.mark.parametrize(("given", "changed"), CHANGES)
def test_the_hook_judges_what_the_frameworks_check_has_changed(invoke, given, changed):
    with glovebox.Sandbox(approve=refusing_a_second_time(seen := [])) as sandbox:
        (result,) = results(
            invoke(agent_for(code_tool([act], sandbox=sandbox), f"act({given})"), GO)
        )
    assert repr(seen[1:]) == repr([changed] if changed else [])
    assert result.text.endswith("the call was refused" if changed else "'acted'")


def test_a_tool_may_run_a_graph_that_has_no_checkpointer(sandbox, invoke):
    inner = create_agent(Scripted(messages=iter(["hello"])), [], checkpointer=False)
    ask = tool("ask", description="Asks.")(lambda: inner.invoke(GO)["messages"][-1].text)
    (result,) = results(invoke(agent_for(code_tool([ask], sandbox=sandbox), "ask()"), GO))
    assert result.text == "[value]\n'hello'"


def test_it_judges_a_value_that_is_passed_by_position(invoke):
    class One(BaseModel):
        count: int

    take = Tool("take", lambda count: "acted", "Takes.", args_schema=One)
    with glovebox.Sandbox(approve=refusing_a_second_time(seen := [])) as sandbox:
        invoke(agent_for(code_tool([take], sandbox=sandbox), "take('7')"), GO)
    assert seen[1] == {"count": 7}


def test_a_tool_class_gets_its_config_and_hears_of_no_subclass(sandbox, invoke):
    class Listed(BaseTool):
        def __init_subclass__(cls, *, listed):
            super().__init_subclass__()

    class Colour(Listed, listed=True):
        def _run(self, config: RunnableConfig):
            return config["configurable"]["colour"]

    run_python = code_tool([Colour(name="colour", description="Reads it.")], sandbox=sandbox)
    assert results(invoke(agent_for(run_python, "colour()"), GO))[0].text == "[value]\n'red'"


def test_an_agent_within_a_tool_does_not_act_again_after_the_tools_pause(sandbox, invoke):
    acts, call = [], {"name": "refund", "args": {"euros": 5}, "id": "1"}
    script = iter([AIMessage("", tool_calls=[call]), "done"])
    clerk = create_agent(Scripted(messages=script), shop(acts))

    @tool
    def delegate():
        """Has the clerk act, and then asks."""
        clerk.invoke(GO)
        if glovebox.decision() is None:
            raise glovebox.Pause("manager")

    agent = agent_for(code_tool([delegate], sandbox=sandbox), "delegate()")
    invoke(agent, GO)
    assert asked(invoke(agent, Command(resume=True)))[0]["reason"] == "manager"
    assert results(invoke(agent, Command(resume=True))) and acts == [("refund", 5)]
