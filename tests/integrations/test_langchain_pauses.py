"""A program that interrupts its graph: each answer reaches one call, and no tool runs twice."""

import threading
from typing import Annotated, TypedDict

import glovebox
import pytest
from glovebox.integrations.langchain import ONE_AT_A_TIME, code_tool
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import (
    InjectedToolCallId,
    tool,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from . import test_langchain
from .test_langchain import (
    GO,
    REFUNDS,
    THREAD,
    Scripted,
    agent_for,
    asked,
    calling,
    flaky,
    graph_for,
    results,
    shop,
)

invoke = test_langchain.invoke


@pytest.mark.parametrize("make", [agent_for, graph_for])
def test_each_answer_is_for_one_call_and_no_tool_runs_twice(sandbox, invoke, make):
    acts = []
    agent = make(code_tool(shop(acts), sandbox=sandbox), REFUNDS)
    assert asked(state := invoke(agent, GO)) == [{"refund": 120}]
    assert state["__interrupt__"][0].response_schema == {"type": "boolean"}
    assert asked(invoke(agent, Command(resume="perhaps"))) == [{"refund": 120}]
    assert asked(invoke(agent, Command(resume=True))) == [{"refund": 80}]
    (result,) = results(invoke(agent, Command(resume=False)))
    assert result.content.startswith("[stdout]\ncharged 1\nrefunded 120\nrefused\n")
    assert acts == [("charge", 1), ("refund", 120), ("charge", 2)]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_an_old_yes_approves_no_later_call(sandbox, invoke, durability):
    def go_on(given):
        return invoke(agent, given, durability=durability)

    acts, program = [], "refund(1), fetch(), refund(2), refund(3), refund(4)"
    agent = agent_for(code_tool([flaky([KeyError()]), *shop(acts)], sandbox=sandbox), program)
    go_on(GO)
    with pytest.raises(KeyError):
        go_on(Command(resume=True))
    assert asked(go_on(None)) == [{"refund": 2}]
    assert asked(go_on(Command(resume=True))) == [{"refund": 3}]
    (third,) = go_on(None)["__interrupt__"]
    assert asked(go_on(Command(resume={third.id: False}))) == [{"refund": 4}]
    assert acts == [("refund", 1), ("refund", 2)]


@pytest.mark.anyio
async def test_an_old_yes_is_erased_from_a_database_around_a_nested_agent(sandbox):
    acts = []
    model = Scripted(messages=iter([calling(REFUNDS)]))
    agent = create_agent(model, [code_tool(shop(acts), sandbox=sandbox)])
    graph = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
        graph = graph.compile(checkpointer=saver)
        for given, euros in [(GO, 120), (Command(resume=True), 80), (None, 80)]:
            assert asked(await graph.ainvoke(given, THREAD)) == [{"refund": euros}]
    assert acts == [("charge", 1), ("refund", 120)]


@pytest.mark.parametrize("make", [agent_for, graph_for])
def test_a_paused_program_outlives_an_update_of_the_state(sandbox, invoke, make):
    acts = []
    agent = make(code_tool(shop(acts), sandbox=sandbox), "charge(1), refund(2)")
    invoke(agent, GO)
    agent.update_state(THREAD, {"messages": []})
    assert results(invoke(agent, Command(resume=True)))[0].status == "success"
    assert acts == [("charge", 1), ("refund", 2)]


def test_a_later_message_runs_again_though_its_call_has_the_same_id_and_code(sandbox, invoke):
    acts = []
    graph = graph_for(code_tool(shop(acts), sandbox=sandbox), "charge(1)")
    invoke(graph, GO)
    invoke(graph, GO)
    assert acts == [("charge", 1)] * 2


def test_two_calls_with_the_same_id_and_code_pause_apart(sandbox):
    message = AIMessage("", tool_calls=calling("refund(1)").tool_calls * 2)
    tools = [code_tool(shop([]), sandbox=sandbox)]
    agent = create_agent(Scripted(messages=iter([message])), tools, checkpointer=InMemorySaver())
    first, second = agent.invoke(GO, THREAD)["__interrupt__"]
    assert first.id != second.id


def test_a_new_agent_and_sandbox_resume_from_the_checkpoint_alone(invoke):
    saver, before, after = InMemorySaver(), [], []
    invoke(agent_for(code_tool(shop(before)), "charge(1), refund(2)", saver=saver), GO)
    state = invoke(agent_for(code_tool(shop(after)), saver=saver), Command(resume=True))
    assert results(state)[0].content == "[value]\n['charged 1', 'refunded 2']"
    assert (before, after) == ([("charge", 1)], [("refund", 2)])


def test_a_tool_may_ask_twice_after_the_sandboxs_hook_has_asked(invoke):
    def approve(name, arguments):
        if glovebox.decision() is None:
            raise glovebox.Pause("policy")
        return glovebox.decision() == "allow"

    @tool
    def form(call_id: Annotated[str, InjectedToolCallId]):
        """Asks two questions."""
        ids.append(call_id)
        return [interrupt("name?"), interrupt("age?")]

    ids = []
    with glovebox.Sandbox(approve=approve) as sandbox:
        agent = agent_for(code_tool([form], sandbox=sandbox), "print(form())\nform()")
        request = {"tool": "form", "arguments": {}, "reason": "policy"}
        assert asked(invoke(agent, GO)) == [request]
        for answer, question in [("allow", "name?"), ("ann", "age?"), (30, request)]:
            assert asked(invoke(agent, Command(resume=answer))) == [question]
        (result,) = results(invoke(agent, Command(resume="deny")))
    assert "['ann', 30]" in result.content and "refused" in result.content
    assert ids == ids[:1] * 3


def test_overlapping_calls_cannot_take_each_others_answers(sandbox, invoke):
    other_has_asked = threading.Event()

    @tool
    def ask(n: int):
        """The call that resumes is the last to ask."""
        if n == pending:
            assert other_has_asked.wait(10)
        try:
            return interrupt(n)
        finally:
            other_has_asked.set()

    pending = None
    program = "import asyncio\nawait asyncio.gather(ask(1), ask(2))"
    agent = agent_for(code_tool([ask], sandbox=sandbox), program)
    (pending,) = asked(invoke(agent, GO))
    other_has_asked.clear()
    assert asked(invoke(agent, Command(resume=f"for {pending}"))) == [3 - pending]
    state = invoke(agent, Command(resume=f"for {3 - pending}"))
    assert results(state)[0].content == "[value]\n['for 1', 'for 2']"


def test_parallel_programs_pause_apart(sandbox, invoke):
    acts = []
    programs = "charge(1), refund(1)", "charge(2), refund(2)", "charge(3)"
    agent = agent_for(code_tool(shop(acts), sandbox=sandbox), *programs)
    answers = {each.id: each.value["refund"] == 2 for each in invoke(agent, GO)["__interrupt__"]}
    assert len(results(invoke(agent, Command(resume=answers)))) == 3
    assert sorted(acts) == [("charge", 1), ("charge", 2), ("charge", 3), ("refund", 2)]


def test_a_plain_tool_node_runs_one_program_at_a_time(sandbox, invoke):
    acts = []
    graph = graph_for(code_tool(shop(acts), sandbox=sandbox), "refund(1)", "refund(2)")
    assert asked(invoke(graph, GO)) == [{"refund": 1}]
    assert results(invoke(graph, Command(resume=True)))[1].content == ONE_AT_A_TIME
    assert acts == [("refund", 1)]


def test_a_plain_tool_node_gives_no_program_the_answer_to_another_tool(sandbox, invoke):
    acts, message = [], calling("refund(1)")
    message.tool_calls.append({"name": "refund", "args": {"euros": 9}, "id": "direct"})
    node = ToolNode([code_tool(shop(acts), sandbox=sandbox), *shop(acts)])
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "tools")
    graph = graph.compile(checkpointer=InMemorySaver())
    assert asked(invoke(graph, {"messages": [message]})) == [{"refund": 9}]
    assert results(invoke(graph, Command(resume=True)))[0].content == ONE_AT_A_TIME
    assert acts == [("refund", 9)]


def test_a_plain_tool_node_may_keep_its_messages_under_another_name(sandbox):
    class Chat(TypedDict):
        chat: list

    node = ToolNode([code_tool([], sandbox=sandbox)], messages_key="chat")
    graph = StateGraph(Chat).add_node(node).add_edge(START, "tools")
    state = graph.compile(checkpointer=InMemorySaver()).invoke(
        {"chat": [calling("1", "2")]}, THREAD
    )
    assert [message.content for message in state["chat"]] == ["[value]\n1", ONE_AT_A_TIME]


def test_an_agent_within_a_tool_resumes_where_it_was(sandbox, invoke):
    acts = []
    calls = [{"name": name, "args": {"euros": 5}, "id": name} for name in ("charge", "refund")]
    script = [*(AIMessage("", tool_calls=[call]) for call in calls), "all done"]
    clerk = create_agent(Scripted(messages=iter(script)), shop(acts))

    @tool
    def delegate():
        """Hands the work to another agent."""
        return [message.text for message in results(clerk.invoke(GO))]

    agent = agent_for(code_tool([delegate], sandbox=sandbox), "delegate()")
    assert asked(invoke(agent, GO)) == [{"refund": 5}]
    (result,) = results(invoke(agent, Command(resume=True)))
    assert result.content == "[value]\n['charged 5', 'refunded 5']"
    assert acts == [("charge", 5), ("refund", 5)]


def test_an_answer_reaches_only_the_call_that_asked_within_such_an_agent(sandbox, invoke):
    acts, shown, has_asked = [], [], threading.Event()

    @tool
    def refund(euros: int):
        """The call that was shown is the last to come for its answer."""
        if shown == [euros]:
            assert has_asked.wait(30)
        try:
            if interrupt(euros):
                acts.append(euros)
        finally:
            if shown:
                has_asked.set()

    calls = [{"name": "refund", "args": {"euros": n}, "id": str(n)} for n in (1, 1000)]
    clerk = create_agent(Scripted(messages=iter([AIMessage("", tool_calls=calls), "ok"])), [refund])
    delegate = tool("delegate", description="Hands on.")(lambda: len(clerk.invoke(GO)))
    agent = agent_for(code_tool([delegate], sandbox=sandbox), "delegate()")
    shown += asked(invoke(agent, GO))
    shown += asked(invoke(agent, Command(resume=True)))
    assert results(invoke(agent, Command(resume=False)))
    assert (sorted(shown), acts) == ([1, 1000], shown[:1])


def test_an_answer_to_one_of_two_programs_leaves_the_other_waiting(sandbox, invoke):
    acts = []
    programs = "charge(1), refund(1)", "charge(2), refund(2)"
    agent = agent_for(code_tool(shop(acts), sandbox=sandbox), *programs)
    first, second = invoke(agent, GO)["__interrupt__"]
    assert asked(invoke(agent, Command(resume={first.id: True}))) == [second.value]
    assert len(results(invoke(agent, Command(resume={second.id: False})))) == 2
    assert sorted(acts) == [("charge", 1), ("charge", 2), ("refund", first.value["refund"])]


def test_handle_tool_errors_swallows_no_pause(sandbox, invoke):
    @tool
    def wait():
        """Pauses as glovebox's own tools do."""
        if glovebox.decision() is None:
            raise glovebox.Pause("why")
        return glovebox.decision()

    run_python = code_tool([wait, *shop([])], sandbox=sandbox, handle_tool_errors=True)
    agent = agent_for(run_python, "wait(), refund(1)")
    assert asked(invoke(agent, GO)) == [{"tool": "wait", "arguments": {}, "reason": "why"}]
    assert asked(invoke(agent, Command(resume="go on"))) == [{"refund": 1}]
    assert asked(invoke(agent, Command(resume="perhaps"))) == [{"refund": 1}]
    (result,) = results(invoke(agent, Command(resume=True)))
    assert result.content == "[value]\n['go on', 'refunded 1']"
