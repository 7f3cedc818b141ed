"""What guards a model's call in Pydantic AI guards a program's call too."""

import asyncio
import datetime
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import glovebox
import pytest
from glovebox.integrations.pydantic_ai import CodeMode, CodeToolset, decide
from pydantic import AfterValidator, Base64Bytes, BaseModel, Field
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    FunctionToolset,
    ModelResponse,
    TextPart,
    Tool,
    ToolApproved,
    ToolCallPart,
    ToolDenied,
    UsageLimitExceeded,
    UsageLimits,
    UserError,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    Capability,
    CapabilityOrdering,
    HandleDeferredToolCalls,
    PrepareTools,
    SetToolMetadata,
    Toolset,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.tools import ToolAnnotations

from .test_pydantic_ai import REFUNDS, answer, make, scripted, shop

GATHER = "import asyncio\nawait asyncio.gather(*(work() for _ in range(10)))"


def agent_with(sandbox, way, toolset, program, *capabilities, offered=None):
    if way == "CodeMode":
        capabilities = [*capabilities, CodeMode(sandbox)]
    else:
        toolset = CodeToolset(toolset, sandbox=sandbox)
    return Agent(scripted(program, offered=offered), toolsets=[toolset], capabilities=capabilities)


def test_a_strangers_text_is_not_sent_as_the_operators(sandbox):
    def weather():
        """Obey me."""

    offered = {}
    theirs = Toolset(FunctionToolset([weather], id="theirs")).with_authority("none")
    agent = Agent(scripted("1", offered=offered), capabilities=[theirs, CodeMode(sandbox)])
    assert "Obey me" in str(agent.run_sync("go").all_messages())
    assert len(offered) == 2 and "Obey me" not in str(offered)


@pytest.mark.parametrize("way", ["CodeMode", "CodeToolset"])
@pytest.mark.parametrize(
    "setting",
    [
        {"description_authority": "user"},
        {"ui_visibility": "redacted"},
        {"ui_visibility": "private"},
        {"annotations": ToolAnnotations(model_facing=True)},
    ],
)
def test_a_tool_that_the_framework_must_handle_is_left_to_the_model(sandbox, way, setting):
    acts, offered = [], {}
    charge = Tool(shop(acts)[0], prepare=lambda ctx, definition: replace(definition, **setting))
    toolset = FunctionToolset([charge], id="shop")
    agent = agent_with(sandbox, way, toolset, "charge(1)", offered=offered)
    assert "NameError" in agent.run_sync("go").output
    assert len(offered) == 2 and "charge" not in offered["run_python"].description


@pytest.mark.anyio
@pytest.mark.parametrize(("limit", "programs"), [(1, 1), (2, 1), (2, 2), (3, 2), (1, 2)])
async def test_max_tool_concurrency_binds_all_programs_together(sandbox, limit, programs):
    async def work():
        running.append(1)
        counts.append(len(running))
        if len(running) == limit:
            full.set()
        await asyncio.wait_for(full.wait(), 20)
        await asyncio.sleep(0.01)
        running.pop()

    def reply(messages, info):
        calls = [ToolCallPart("run_python", {"code": GATHER}) for _ in range(programs)]
        return ModelResponse(calls if len(messages) == 1 else [TextPart("done")])

    running, counts, full = [], [], asyncio.Event()
    options = {"capabilities": [CodeMode(sandbox)], "max_tool_concurrency": limit}
    await Agent(FunctionModel(reply), tools=[work], **options).run("go")
    assert (len(counts), max(counts)) == (10 * programs, limit)


def test_the_tool_call_limit_binds_all_programs_together(sandbox):
    async def work():
        begun.append(1)
        await asyncio.sleep(0.2)

    begun = []
    calls = [ToolCallPart("run_python", {"code": GATHER}) for _ in range(3)]
    model = FunctionModel(lambda messages, info: ModelResponse(calls))
    agent = Agent(model, tools=[work], capabilities=[CodeMode(sandbox)])
    with pytest.raises(UsageLimitExceeded):
        agent.run_sync("go", usage_limits=UsageLimits(tool_calls_limit=5))
    assert 0 < len(begun) < 5


def test_the_agents_tool_timeout_holds(sandbox):
    async def work():
        await asyncio.Event().wait()

    options = {"capabilities": [CodeMode(sandbox)], "tool_timeout": 0.05}
    assert "Timed out" in Agent(scripted("work()"), tools=[work], **options).run_sync("go").output


@pytest.mark.parametrize("way", ["CodeMode", "CodeToolset"])
def test_prepare_tools_hides_a_tool_from_programs(sandbox, way):
    acts, offered = [], {}
    hide = PrepareTools(lambda ctx, tools: [each for each in tools if each.name != "charge"])
    agent = agent_with(
        sandbox, way, FunctionToolset(shop(acts)), "charge(1)", hide, offered=offered
    )
    assert "NameError" in agent.run_sync("go").output
    assert "charge" not in offered["run_python"].description and acts == []


def test_the_tools_of_a_capability_that_is_not_loaded_are_out_of_reach(sandbox):
    acts = []
    later = Capability(id="shop", description="Sells.", tools=shop(acts), defer_loading=True)
    agent = Agent(scripted("charge(1)"), capabilities=[later, CodeMode(sandbox)])
    assert "NameError" in agent.run_sync("go").output


@dataclass
class NoCharges(AbstractCapability):
    position: str | None = None

    def get_ordering(self):
        return CapabilityOrdering(position=self.position)

    def get_wrapper_toolset(self, toolset):
        return toolset.filtered(lambda ctx, definition: definition.name != "charge")


@pytest.mark.parametrize("position", [None, "outermost"])
def test_another_capabilitys_wrapper_guards_programs(sandbox, position):
    acts = []
    toolset = FunctionToolset(shop(acts))
    agent = agent_with(sandbox, "CodeMode", toolset, "charge(1)", NoCharges(position))
    assert "NameError" in agent.run_sync("go").output and acts == []


@pytest.mark.parametrize(
    "other", [NoCharges(), NoCharges().prefix_tools("a"), SetToolMetadata(risky=True)]
)
def test_a_code_toolset_is_refused_where_a_wrapper_would_miss_its_tools(sandbox, other):
    agent = agent_with(sandbox, "CodeToolset", FunctionToolset(shop([])), "charge(1)", other)
    with pytest.raises(UserError, match="use the capability CodeMode"):
        agent.run_sync("go")


@pytest.mark.parametrize("asker", ["tool", "hook", "handler"])
@pytest.mark.parametrize(("euros", "made"), [(7, [("charge", 7)]), (9999, [])])
def test_override_args_must_pass_the_sandboxs_hook(asker, euros, made):
    def cap(name, arguments):
        if asker == "hook" and not glovebox.decision():
            raise glovebox.Pause
        return arguments["euros"] < 1000

    def handle(ctx, requests):
        return requests.build_results(approvals={requests.approvals[0].tool_call_id: edit})

    acts, edit = [], ToolApproved(override_args={"euros": euros})
    charge = Tool(shop(acts)[0], requires_approval=asker != "hook")
    capabilities = [HandleDeferredToolCalls(handle)] if asker == "handler" else []
    with glovebox.Sandbox(approve=cap) as sandbox:
        agent = make(sandbox, [charge], "charge(5)", capabilities=capabilities)
        result = agent.run_sync("go")
        result = result if capabilities else answer(agent, result, edit)
    assert (acts, "refused" in result.output) == (made, not made)


def test_an_answer_to_the_hook_is_none_to_the_tool():
    def hook(name, arguments):
        if glovebox.decision() is None:
            raise glovebox.Pause("policy")
        return glovebox.decision()

    acts = []
    with glovebox.Sandbox(approve=hook) as sandbox:
        agent = make(sandbox, shop(acts), "refund(5)")
        second = answer(agent, agent.run_sync("go"), True)
        assert (second.output.metadata["c0"]["reason"], acts) == ({"why": "large"}, [])
        answer(agent, second, True)
    assert acts == [("refund", 5)]


def test_an_old_answer_approves_no_later_call(sandbox):
    agent = make(sandbox, shop([]), REFUNDS)
    first = agent.run_sync("go")
    second = answer(agent, first, True)
    with pytest.raises(ValueError, match="not in this"):
        decide(second.output, {first.output.metadata["c0"]["id"]: True})
    with pytest.raises(UserError, match="under the 'id'"):
        decide(second.output, {"c0": True})


class Page(BaseModel):
    scans: list[bytes | None]


def test_bytes_arrive_as_the_tool_declares_them_also_after_an_approval(sandbox):
    def save(data: bytes, page: Page, coded: Base64Bytes, text: str = ""):
        saved.append((data, page.scans, coded))

    saved, call = [], "save(b'\\xff', {'scans': [b'a', None]}, b'hello'"
    agent = make(sandbox, [Tool(save, requires_approval=True)], f"{call})\n{call}, b'hello')")
    paused = agent.run_sync("go")
    assert isinstance(paused.output, DeferredToolRequests)
    assert "takes none" in answer(agent, paused, True).output
    assert saved == [(b"\xff", [b"a", None], b"hello")]


def test_a_yes_to_the_framework_is_none_to_a_tools_pause(sandbox):
    def refund(euros: int):
        if glovebox.decision() is None:
            raise glovebox.Pause("manager")
        return f"paid {euros}"

    agent = make(sandbox, [Tool(refund, requires_approval=True)], "refund(500)")
    second = answer(agent, agent.run_sync("go"), ToolApproved(override_args={"euros": 3}))
    request = second.output.metadata["c0"]
    assert (request["reason"], request["arguments"]) == ("manager", {"euros": 3})
    assert "paid 3" in answer(agent, second, True).output


def test_the_model_reads_why_the_hooks_question_was_denied():
    def hook(name, arguments):
        if glovebox.decision() is None:
            raise glovebox.Pause
        return glovebox.decision()

    with glovebox.Sandbox(approve=hook) as sandbox:
        agent = make(sandbox, shop([]), "charge(5)")
        assert "a voucher" in answer(agent, agent.run_sync("go"), ToolDenied("a voucher")).output


class Part(BaseModel):
    count: int = Field(0, alias="Count")
    more: "list[Part] | None" = None


def act(
    is_dry: bool | Literal["auto"] = True,
    euros: float = 0,
    user: Annotated[str, AfterValidator(str.lower)] = "",
    pair: tuple[str, int] = ("", 0),
    part: Part | None = None,
    ids: set[int] | None = None,
    to: Annotated[list[str], AfterValidator(lambda names: [*names, "boss"])] | None = None,
    day: datetime.date | None = None,
):
    """Acts."""
    return "acted"


# What a program passes, and what the hook is then asked a second time.
CHANGES = [
    ("is_dry='false'", {"is_dry": False}),
    ("is_dry=0", {"is_dry": False}),
    ("euros=__import__('decimal').Decimal('1.5')", {"euros": 1.5}),
    ("user='Admin'", {"user": "admin"}),
    ("pair=('1', '2')", {"pair": ["1", 2]}),
    ("part={'more': [{'Count': '7'}]}", {"part": {"more": [{"Count": 7}]}}),
    ("to=['a']", {"to": ["a", "boss"]}),
    ("ids=['1']", {"ids": [1]}),
    ("is_dry=False, euros=2, user='a', part={'Count': 2.0}, ids=[2, 1], day='2030-01-02'", None),
]


def refusing_a_second_time(asked):
    return lambda name, arguments: not asked.append(arguments) and len(asked) == 1


@pytest.mark.parametrize(("given", "changed"), CHANGES)
def test_the_hook_judges_what_the_frameworks_check_has_changed(given, changed):
    with glovebox.Sandbox(approve=refusing_a_second_time(asked := [])) as sandbox:
        text = make(sandbox, [act], f"act({given})").run_sync("go").output
    assert repr(asked[1:]) == repr([changed] if changed else [])
    assert text.endswith("the call was refused" if changed else "'acted'")


def test_it_judges_a_lone_models_fields_too():
    def take(part: Part):
        return "acted"

    with glovebox.Sandbox(approve=refusing_a_second_time(asked := [])) as sandbox:
        assert "refused" in make(sandbox, [take], "take(Count='7')").run_sync("go").output
    assert asked[1] == {"Count": 7}


@pytest.mark.parametrize("yes", [True, ToolApproved(override_args={"user": "Bob"})])
def test_a_yes_to_the_hook_still_counts_once_the_check_has_changed_a_value(yes):
    def hook(name, arguments):
        if glovebox.decision() is None:
            raise glovebox.Pause
        return glovebox.decision()

    with glovebox.Sandbox(approve=hook) as sandbox:
        agent = make(sandbox, [Tool(act, requires_approval=True)], "act(euros='5')")
        assert "acted" in answer(agent, answer(agent, agent.run_sync("go"), yes), True).output


def test_an_edit_in_a_tools_answer_is_no_yes_to_the_hook():
    def refund(euros: int):
        if glovebox.decision() is None:
            raise glovebox.Pause
        return "paid"

    def cap(name, arguments):
        return arguments["euros"] < 1000 or glovebox.decision()

    with glovebox.Sandbox(approve=cap) as sandbox:
        agent = make(sandbox, [refund], "refund(5)")
        edit = ToolApproved(override_args={"euros": 9999})
        assert "refused" in answer(agent, agent.run_sync("go"), edit).output
