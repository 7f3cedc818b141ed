"""A real Agent, whose FunctionModel sends scripted programs and then repeats the last result."""

import asyncio
import datetime
import json
import subprocess
import sys
from pathlib import Path

import glovebox
import pytest
from glovebox.integrations.pydantic_ai import CodeMode, CodeToolset, decide
from pydantic import BaseModel, TypeAdapter
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ExternalToolset,
    FunctionToolset,
    ModelMessagesTypeAdapter,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    Tool,
    ToolApproved,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
    ToolReturn,
    UnexpectedModelBehavior,
    UsageLimitExceeded,
    UsageLimits,
    UserError,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, Hooks
from pydantic_ai.models.function import FunctionModel

REFUNDS = "print(charge(1))\nprint(refund(120))\nprint(refund(80))\ncharge(2)"


def scripted(*programs, offered=None):
    def reply(messages, info):
        if offered is not None:
            offered.update({tool.name: tool for tool in info.function_tools})
        turn = sum(isinstance(message, ModelResponse) for message in messages)
        if turn < len(programs):
            return ModelResponse([ToolCallPart("run_python", {"code": programs[turn]}, f"c{turn}")])
        return ModelResponse(
            [TextPart("\n".join(str(part.content) for part in messages[-1].parts))]
        )

    return FunctionModel(reply)


def make(sandbox, tools, *programs, offered=None, **options):
    toolset = CodeToolset(FunctionToolset(tools), sandbox=sandbox)
    model = scripted(*programs, offered=offered)
    return Agent(model, toolsets=[toolset], output_type=[str, DeferredToolRequests], **options)


def shop(acts):
    def charge(euros: int) -> str:
        acts.append(("charge", euros))
        return f"charged {euros}"

    def refund(ctx: RunContext, euros: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"why": "large"})
        acts.append(("refund", euros))
        return f"refunded {euros} {ctx.tool_call_metadata}"

    return [charge, refund]


def answer(agent, paused, approval, metadata=None):
    key = paused.output.metadata.get("c0", {}).get("id", "c0")
    results = decide(paused.output, {key: approval}, metadata and {key: metadata["c0"]})
    return agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=results)


class Order(BaseModel):
    day: datetime.date
    count: int


def test_tools_keep_their_descriptions_types_and_context():
    def book(ctx: RunContext[str], order: Order) -> Order:
        """Books an order.

        Args:
            order: What to book.
        """
        assert (ctx.deps, ctx.tool_name) == ("ann", "book")
        return Order(day=order.day + datetime.timedelta(1), count=order.count)

    offered = {}
    model = scripted("book(day='2030-01-31', count=2)['day']", offered=offered)
    agent = Agent(model, deps_type=str, toolsets=[CodeToolset(FunctionToolset([book]))])
    result = agent.run_sync("go", deps="ann")
    assert result.output == "[value]\ndatetime.date(2030, 2, 1)"
    assert list(offered) == ["run_python"]
    description = offered["run_python"].description
    assert "def book(*, day: Annotated[str, 'date'], count: int) -> {'day'" in description
    assert "Books an order." in description
    assert result.usage.tool_calls == 2


def test_the_capability_takes_the_agents_tools_and_hooks_see_each_call(sandbox):
    seen, offered, hooks = [], {}, Hooks()

    @hooks.on.before_tool_execute
    async def note(ctx, *, call, tool_def, args):
        seen.append(call.tool_name)
        return args

    agent = Agent(
        scripted("get_user(7)", offered=offered),
        toolsets=[ExternalToolset([ToolDefinition(name="in_browser")])],
        capabilities=[CodeMode(sandbox), hooks],
        output_type=[str, DeferredToolRequests],
    )

    @agent.tool_plain(name="get-user")
    def get_user(number: int) -> str:
        return f"user {number}"

    @agent.tool_plain(prepare=lambda ctx, definition: None)
    def hidden() -> None: ...

    assert agent.run_sync("go").output == "[value]\n'user 7'"
    assert seen == ["run_python", "get-user"]
    assert sorted(offered) == ["in_browser", "run_python"]
    assert "hidden" not in offered["run_python"].description


@pytest.mark.parametrize("error", [ModelRetry("try tea"), ToolFailed("try tea")])
def test_errors_meant_for_the_model_reach_the_program(sandbox, error):
    def price(item: str):
        raise error

    program = "for x in ('soup', 7):\n try: price(x)\n except ToolError as e: print(e.message)"
    assert make(sandbox, [price], program).run_sync("go").output == (
        "[stdout]\ntry tea\ninvalid arguments: item: Input should be a valid string"
    )


def test_a_lone_surrogate_is_an_error_in_the_program(sandbox):
    output = make(sandbox, shop([]), "charge(chr(0xD800))").run_sync("go").output
    assert "invalid arguments" in output and "surrogate pair" in output


@pytest.mark.parametrize(("error", "raised"), [(KeyError, KeyError), (CallDeferred, UserError)])
def test_any_other_exception_ends_the_program_and_the_run(sandbox, error, raised):
    def broken():
        raise error

    acts = []
    program = "try: broken()\nexcept BaseException: pass\ncharge(1)"
    with pytest.raises(raised):
        make(sandbox, [broken, *shop(acts)], program).run_sync("go")
    assert acts == []


def test_failed_programs_are_retries(sandbox):
    agent = make(sandbox, [], "print('so far')\n1 / 0")
    assert "so far\n[error]" in agent.run_sync("go").output
    assert make(sandbox, [], *["1 / 0"] * 2, "import os; os._exit(1)", "5").run_sync("go").output
    with pytest.raises(UnexpectedModelBehavior, match="max retries count of 3"):
        make(sandbox, [], *["1 / 0"] * 4).run_sync("go")


def test_the_tool_call_limit_binds_a_program(sandbox):
    acts = []
    program = "import asyncio\nawait asyncio.gather(*(call_tool_async('charge', {'euros': n}) "
    agent = make(sandbox, shop(acts), program + "for n in range(9)))")
    assert (
        agent.run_sync("go", usage_limits=UsageLimits(tool_calls_limit=10)).usage.tool_calls == 10
    )
    acts.clear()
    with pytest.raises(UsageLimitExceeded):
        agent.run_sync("go", usage_limits=UsageLimits(tool_calls_limit=4))
    assert len(acts) == 3


def test_extra_content_reaches_the_model_and_files_reach_the_caller(sandbox):
    def look():
        return ToolReturn(5, content="a note")

    result = make(sandbox, [look], "open('out/a', 'wb').write(b'\\xff')\nlook() + 1").run_sync("go")
    assert result.output == "[value]\n6\n[files]\na (1 bytes)\n['a note']"
    assert result.all_messages()[2].parts[0].metadata == {"files": {"a": b"\xff"}}
    assert result.all_messages_json()


@pytest.mark.anyio
@pytest.mark.parametrize(("sequential", "most"), [(False, 2), (True, 1)])
async def test_calls_overlap_on_the_agents_loop_unless_sequential(sandbox, sequential, most):
    loop, running, counts, both = asyncio.get_running_loop(), [], [], asyncio.Event()

    async def work():
        assert asyncio.get_running_loop() is loop
        running.append(1)
        counts.append(len(running))
        if len(running) == 2:
            both.set()
        await asyncio.wait([asyncio.ensure_future(both.wait())], timeout=1)
        running.pop()

    program = "import asyncio\nawait asyncio.gather(work(), work())"
    await make(sandbox, [Tool(work, sequential=sequential)], program).run("go")
    assert max(counts) == most


@pytest.mark.anyio
async def test_cancelling_the_run_cancels_the_program_and_its_tool():
    began, cancelled = asyncio.Event(), asyncio.Event()

    async def wait():
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with glovebox.Sandbox() as only_one_turn:
        run = asyncio.create_task(make(only_one_turn, [wait], "wait()").run("go"))
        await began.wait()
        run.cancel()
        await asyncio.wait_for(cancelled.wait(), 10)
        assert (await make(only_one_turn, [], "1").run("go")).output == "[value]\n1"


def test_each_approval_is_for_one_call_and_no_tool_runs_twice(sandbox):
    acts = []
    agent = make(sandbox, shop(acts), REFUNDS)
    first = agent.run_sync("go")
    request = first.output.metadata["c0"]
    assert (request["tool"], request["arguments"]) == ("refund", {"euros": 120})
    assert (request["reason"], acts) == ({"why": "large"}, [("charge", 1)])
    second = answer(agent, first, True, {"c0": {"by": "bo"}})
    assert second.output.metadata["c0"]["arguments"] == {"euros": 80}
    done = answer(agent, second, ToolApproved(override_args={"euros": 8}))
    assert "charged 1\nrefunded 120 {'by': 'bo'}\nrefunded 8 None" in done.output
    assert "resumed already" in answer(agent, first, True).output
    assert acts == [("charge", 1), ("refund", 120), ("refund", 8), ("charge", 2)]


def test_a_second_approval_is_for_the_arguments_that_were_shown(sandbox):
    def refund(ctx: RunContext, euros: int):
        if ctx.tool_call_metadata != {"by": "manager"}:
            raise ApprovalRequired
        acts.append(euros)

    acts = []
    agent = make(sandbox, [refund], "refund(120)")
    second = answer(agent, agent.run_sync("go"), ToolApproved(override_args={"euros": 8}))
    assert second.output.metadata["c0"]["arguments"] == {"euros": 8}
    answer(agent, second, True, {"c0": {"by": "manager"}})
    assert acts == [8]


@pytest.mark.parametrize(
    ("no", "text"), [(False, "was denied"), (ToolDenied("too much"), "too much")]
)
def test_a_denial_is_an_error_in_the_program(sandbox, no, text):
    acts = []
    agent = make(sandbox, shop(acts), REFUNDS)
    output = answer(agent, agent.run_sync("go"), no).output
    assert "charged 1" in output and text in output
    assert acts == [("charge", 1)]


def test_an_approval_without_the_state_runs_nothing(sandbox):
    acts = []
    agent = make(sandbox, shop(acts), REFUNDS)
    paused = agent.run_sync("go")
    bare = paused.output.build_results(approve_all=True)
    with pytest.raises(UserError, match="decide"):
        agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=bare)
    assert acts == [("charge", 1)]
    assert answer(agent, paused, True).output.metadata["c0"]["arguments"] == {"euros": 80}


def test_a_whole_program_can_be_approved_before_it_starts(sandbox):
    toolset = CodeToolset(FunctionToolset(shop([])), sandbox=sandbox).approval_required()
    agent = Agent(scripted(REFUNDS), toolsets=[toolset], output_type=[str, DeferredToolRequests])
    started = answer(agent, agent.run_sync("go"), True, {"c0": {"program_state": None}})
    assert started.output.metadata["c0"]["arguments"] == {"euros": 120}


@pytest.mark.parametrize("way", ["flag", "toolset", "hook"])
@pytest.mark.parametrize("approval", [True, False])
def test_other_ways_to_ask_for_approval(way, approval):
    def hook(name, arguments):
        if glovebox.decision() is None:
            raise glovebox.Pause
        return glovebox.decision()

    acts = []
    toolset = FunctionToolset([Tool(shop(acts)[0], requires_approval=way == "flag")])
    with glovebox.Sandbox(approve=hook if way == "hook" else None) as sandbox:
        code = CodeToolset(
            toolset.approval_required() if way == "toolset" else toolset, sandbox=sandbox
        )
        agent = Agent(
            scripted("charge(5)"), toolsets=[code], output_type=[str, DeferredToolRequests]
        )
        paused = agent.run_sync("go")
        assert (paused.output.metadata["c0"]["arguments"], acts) == ({"euros": 5}, [])
        answer(agent, paused, approval)
    assert acts == [("charge", 5)] * approval


def test_an_inline_handler_is_asked_about_the_real_call(sandbox):
    def handle(ctx, requests):
        (call,) = requests.approvals
        return requests.build_results(
            approvals={call.tool_call_id: call.args_as_dict()["euros"] > 100}
        )

    acts = []
    agent = make(sandbox, shop(acts), REFUNDS, capabilities=[HandleDeferredToolCalls(handle)])
    assert "was denied" in agent.run_sync("go").output
    assert acts == [("charge", 1), ("refund", 120)]


def test_a_program_that_strays_on_resuming_tells_the_model(sandbox):
    acts = []
    agent = make(sandbox, shop(acts), "import os\ncharge(os.fstat(3).st_ino)\nrefund(1)")
    assert "charge returned: 1" in answer(agent, agent.run_sync("go"), True).output
    assert len(acts) == 1


def test_it_resumes_from_json_in_another_process(sandbox):
    paused = make(sandbox, shop([]), "charge(1), refund(120)").run_sync("go")
    requests = TypeAdapter(DeferredToolRequests).dump_json(paused.output)
    saved = json.dumps([paused.all_messages_json().decode(), requests.decode()])
    command = [sys.executable, "-P", Path(__file__)]
    output, acts = json.loads(subprocess.check_output(command, input=saved, text=True))
    assert output == "[value]\n['charged 1', 'refunded 120 None']"
    assert acts == [["refund", 120]]


if __name__ == "__main__":
    history, requests = json.load(sys.stdin)
    acts, requests = [], TypeAdapter(DeferredToolRequests).validate_json(requests)
    result = make(glovebox.Sandbox(), shop(acts), "").run_sync(
        message_history=ModelMessagesTypeAdapter.validate_json(history),
        deferred_tool_results=decide(requests, {requests.metadata["c0"]["id"]: True}),
    )
    print(json.dumps([result.output, acts]))
