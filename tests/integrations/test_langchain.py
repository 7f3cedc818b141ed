"""Real agents and graphs, plain and async, whose model sends scripted programs."""

import asyncio
import datetime
import itertools
import json
import subprocess
import sys
from typing import Annotated

import glovebox
import pytest
from glovebox.integrations.langchain import code_tool
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, interrupt

THREAD = {"configurable": {"thread_id": "1", "colour": "red"}}
GO = {"messages": [("user", "go")]}
REFUNDS = "print(charge(1))\nprint(refund(120))\nprint(refund(80))\ncharge(2)"


class Scripted(GenericFakeChatModel):
    disable_streaming: bool = True

    def bind_tools(self, tools, **_):
        return self


def calling(*programs):
    calls = [
        {"name": "run_python", "args": {"code": code}, "id": f"a|b:{n}"}
        for n, code in enumerate(programs)
    ]
    return AIMessage("", tool_calls=calls)


def agent_for(run_python, *programs, saver=None, **options):
    script = itertools.chain([calling(*programs)] if programs else [], itertools.repeat("done"))
    model = Scripted(messages=script)
    return create_agent(model, [run_python], checkpointer=saver or InMemorySaver(), **options)


def graph_for(run_python, *programs, **options):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [calling(*programs)]})
    graph.add_node("tools", ToolNode([run_python]), **options)
    graph.add_edge(START, "model").add_edge("model", "tools")
    return graph.compile(checkpointer=InMemorySaver())


@pytest.fixture(params=["plain", "async"])
def invoke(request):
    if request.param == "plain":
        return lambda graph, given, **options: graph.invoke(given, THREAD, **options)
    return lambda graph, given, **options: asyncio.run(graph.ainvoke(given, THREAD, **options))


def results(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def asked(state):
    return [each.value for each in state["__interrupt__"]]


def shop(acts):
    @tool
    def charge(euros: int) -> str:
        """Takes money."""
        acts.append(("charge", euros))
        return f"charged {euros}"

    @tool
    def refund(euros: int) -> str:
        """Gives money back."""
        if interrupt({"refund": euros}, response_schema=bool):
            acts.append(("refund", euros))
            return f"refunded {euros}"
        return "refused"

    return [charge, refund]


def test_tools_keep_their_descriptions_types_and_results(invoke):
    @tool("day-after", parse_docstring=True)
    def day_after(day: datetime.date) -> dict:
        """The next day.

        Args:
            day: Any day.
        """
        return {"day": day + datetime.timedelta(1)}

    @tool(response_format="content_and_artifact")
    def digits():
        """Text that looks like JSON."""
        return "123", "not for the model"

    class Blob(BaseTool):
        name: str = "blob"
        description: str = "Bytes."

        def _run(self, size: int):
            return bytes(size)

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    from_schema = StructuredTool(name="pair", args_schema=schema, func=lambda n: [n, None])
    old = Tool("upper", str.upper, "One string.")
    run_python = code_tool([day_after, digits, Blob(), from_schema, old])
    assert "def day_after(*, day: Annotated[str, 'date'])" in run_python.description
    assert "The next day.\n    day: Any day." in run_python.description
    assert list(run_python.tool_call_schema.model_fields) == ["code"]
    program = "print(day_after('2030-01-31'), repr(digits()), blob(1), pair(2), upper('a'))"
    (result,) = results(invoke(agent_for(run_python, program), GO))
    assert (
        result.content == "[stdout]\n{'day': datetime.date(2030, 2, 1)} '123' b'\\x00' [2, None] A"
    )


def test_context_reaches_tools_and_a_program_cannot_forge_it(sandbox, invoke):
    @tool
    def look(
        runtime: ToolRuntime[dict],
        config: RunnableConfig,
        messages: Annotated[list, InjectedState("messages")],
        call_id: Annotated[str, InjectedToolCallId],
        role: Annotated[str, InjectedToolArg] = "guest",
    ):
        """Returns its context."""
        runtime.store.put(("notes",), "key", {})
        assert call_id == runtime.tool_call_id != "forged"
        return [runtime.context["user"], config["configurable"]["colour"], messages[0].text, role]

    run_python, store = code_tool([look], sandbox=sandbox), InMemoryStore()
    assert "def look()" in run_python.description
    programs = "look()", "look(messages=[])", "look(role='admin')", "look(call_id='forged')"
    agent = agent_for(run_python, *programs, store=store)
    result, *forged = results(invoke(agent, GO, context={"user": "ann"}))
    assert ["there is none named" in each.content for each in forged] == [True] * 3
    assert result.content == "[value]\n['ann', 'red', 'go', 'guest']"
    assert store.get(("notes",), "key")


def test_it_works_outside_a_graph_where_it_cannot_pause(sandbox, invoke):
    run_python = code_tool(shop([]), sandbox=sandbox)
    assert invoke(run_python, {"code": "charge(1)"}) == "[value]\n'charged 1'"
    (call,) = calling("open('out/a', 'w').write('b')").tool_calls
    assert invoke(run_python, call).artifact == {"a": b"b"}
    with pytest.raises(RuntimeError, match="checkpointer"):
        invoke(run_python, {"code": "refund(1)"})


def test_callbacks_see_each_call_and_streams_show_only_the_agents_own_steps(sandbox):
    class Names(BaseCallbackHandler):
        def on_tool_start(self, serialized, text, **_):
            names.append(serialized["name"])

    @tool
    def work(runtime: ToolRuntime):
        """Reports its progress."""
        runtime.stream_writer("half way")

    names = []
    agent = agent_for(code_tool([work], sandbox=sandbox), "work()")
    modes = ["updates", "custom", "messages"]
    events = list(agent.stream(GO, THREAD | {"callbacks": [Names()]}, stream_mode=modes))
    by_mode = {mode: [data for kind, data in events if kind == mode] for mode in modes}
    assert names == ["run_python", "work"]
    assert [list(update) for update in by_mode["updates"]] == [["model"], ["tools"], ["model"]]
    assert by_mode["custom"] == ["half way"]
    assert [message.type for message, _ in by_mode["messages"]] == ["ai", "tool", "ai"]


def test_errors_meant_for_the_model_reach_the_program(sandbox, invoke):
    @tool
    def price(item: str):
        """Always fails."""
        raise ToolException("try tea")

    price.handle_tool_error = True
    program = "try: price('soup')\nexcept ToolError as e: print(e.message)\nprice(7)"
    (result,) = results(invoke(agent_for(code_tool([price], sandbox=sandbox), program), GO))
    assert result.status == "error"
    assert result.content.startswith("[stdout]\ntry tea\n[error]")
    assert "item: Input should be a valid string" in result.content


def flaky(failures):
    @tool
    def fetch():
        """Fails at first."""
        if failures:
            raise failures.pop()
        return "fetched"

    return fetch


def test_another_exception_ends_the_run_which_can_go_on_from_that_call(sandbox, invoke):
    acts = []
    program = "charge(1)\ntry: fetch()\nexcept BaseException: pass\ncharge(2)"
    agent = agent_for(code_tool([flaky([KeyError()]), *shop(acts)], sandbox=sandbox), program)
    with pytest.raises(KeyError):
        invoke(agent, GO)
    assert acts == [("charge", 1)]
    assert results(invoke(agent, None))[0].status == "success"
    assert acts == [("charge", 1), ("charge", 2)]


def test_a_retry_policy_repeats_only_the_call_that_failed(sandbox, invoke):
    acts = []
    run_python = code_tool([flaky([ConnectionError()]), *shop(acts)], sandbox=sandbox)
    policy = RetryPolicy(initial_interval=0, jitter=False)
    graph = graph_for(run_python, "charge(1)\nfetch()", retry_policy=policy)
    assert results(invoke(graph, GO))[0].content == "[value]\n'fetched'"
    assert acts == [("charge", 1)]


def test_retrying_middleware_repeats_only_the_call_that_failed(sandbox, invoke):
    acts = []
    run_python = code_tool([flaky([ConnectionError()]), *shop(acts)], sandbox=sandbox)
    middleware = [ToolRetryMiddleware(initial_delay=0)]
    agent = agent_for(run_python, "charge(1)\nfetch()", middleware=middleware)
    assert results(invoke(agent, GO))[0].content == "[value]\n'fetched'"
    assert acts == [("charge", 1)]


def test_handle_tool_errors_gives_any_exception_to_the_program(sandbox):
    run_python = code_tool([flaky([KeyError("k")])], sandbox=sandbox, handle_tool_errors=True)
    assert "ToolError" in run_python.invoke({"code": "fetch()"})


def test_a_crash_is_an_error_for_the_model(sandbox):
    agent = agent_for(code_tool([], sandbox=sandbox), "import os; os._exit(1)")
    (result,) = results(agent.invoke(GO, THREAD))
    assert result.status == "error" and "[sandbox error]" in result.content


def test_tools_that_steer_the_graph_are_refused(sandbox):
    @tool
    def steer(call_id: Annotated[str, InjectedToolCallId]):
        """Returns a Command."""
        return Command(update={"messages": [ToolMessage("", tool_call_id=call_id)]})

    with pytest.raises(TypeError, match="steer returned a Command"):
        agent_for(code_tool([steer], sandbox=sandbox), "steer()").invoke(GO, THREAD)
    steer.return_direct = True
    with pytest.raises(ValueError, match="return_direct"):
        code_tool([steer], sandbox=sandbox)


def test_a_plain_tool_node_that_cannot_pause_runs_every_program(sandbox):
    graph = StateGraph(MessagesState).add_node(ToolNode([code_tool([], sandbox=sandbox)]))
    state = graph.add_edge(START, "tools").compile().invoke({"messages": [calling("1", "2")]})
    assert [result.content for result in results(state)] == ["[value]\n1", "[value]\n2"]


@pytest.mark.anyio
async def test_async_tools_run_on_the_agents_loop_and_are_cancelled_with_it(sandbox):
    loop, began, cancelled = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    @tool
    async def wait():
        """Never returns."""
        assert asyncio.get_running_loop() is loop
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    agent = agent_for(code_tool([wait], sandbox=sandbox), "wait()")
    run = asyncio.create_task(agent.ainvoke(GO, THREAD))
    await asyncio.wait_for(began.wait(), 20)
    run.cancel()
    await asyncio.wait_for(cancelled.wait(), 20)


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_node_that_runs_again_does_not_repeat_its_finished_programs(sandbox, invoke, durability):
    def work(state):
        texts = [run_python.invoke({"code": code}) for code in ("charge(1)", "refund(2)")]
        return {"messages": [("ai", f"{texts} {interrupt('more?')}")]}

    acts = []
    run_python = code_tool(shop(acts), sandbox=sandbox)
    graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work")
    graph = graph.compile(checkpointer=InMemorySaver())
    assert asked(invoke(graph, GO, durability=durability)) == [{"refund": 2}]
    assert asked(invoke(graph, Command(resume=True), durability=durability)) == ["more?"]
    text = invoke(graph, Command(resume="no"), durability=durability)["messages"][-1].text
    assert "charged 1" in text and "refunded 2" in text and text.endswith(" no")
    assert acts == [("charge", 1), ("refund", 2)]


def test_a_program_whose_broker_was_lost_is_not_started_again(sandbox, invoke, monkeypatch):
    async def run_and_lose(*arguments, **options):
        error = glovebox.BrokerError("the broker was lost")
        error.calls = (await run(*arguments, **options)).calls
        raise error

    acts, run = [], glovebox.AsyncSandbox._run
    agent = agent_for(code_tool(shop(acts), sandbox=sandbox), "charge(1)")
    monkeypatch.setattr(glovebox.AsyncSandbox, "_run", run_and_lose)
    with pytest.raises(glovebox.BrokerError):
        invoke(agent, GO)
    (result,) = results(invoke(agent, None))
    assert (
        result.status == "error"
        and "[calls]" in result.content
        and "charge(euros=1)" in result.content
    )
    assert acts == [("charge", 1)]


def test_each_answer_may_come_in_a_new_process(tmp_path):
    def process(*answer):
        command = [sys.executable, "-P", __file__, tmp_path / "checkpoints.db", *answer]
        return json.loads(subprocess.check_output(command))

    assert process() == [{"refund": 120}, [["charge", 1]]]
    assert process("yes") == [{"refund": 80}, [["refund", 120]]]
    text = "[stdout]\ncharged 1\nrefunded 120\nrefused\n[value]\n'charged 2'"
    assert process("no") == [text, [["charge", 2]]]


if __name__ == "__main__":
    acts, (database, *answer) = [], sys.argv[1:]
    with SqliteSaver.from_conn_string(database) as saver:
        agent = agent_for(code_tool(shop(acts)), *([] if answer else [REFUNDS]), saver=saver)
        state = agent.invoke(Command(resume=answer == ["yes"]) if answer else GO, THREAD)
    print(
        json.dumps([asked(state)[0] if "__interrupt__" in state else results(state)[0].text, acts])
    )
