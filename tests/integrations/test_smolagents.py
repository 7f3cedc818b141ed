"""A real CodeAgent, whose model replies with scripted programs."""

import datetime
import time

import glovebox
import PIL.Image
import pytest
from glovebox.integrations.smolagents import STATE_LOST, GloveboxExecutor
from smolagents import ChatMessage, CodeAgent, FinalAnswerTool, Model, Tool, ToolCallingAgent, tool
from smolagents.default_tools import PythonInterpreterTool


class Scripted(Model):
    def __init__(self, programs):
        super().__init__()
        self.programs = iter(programs)

    def generate(self, messages, **_):
        return ChatMessage("assistant", f"<code>\n{next(self.programs)}\n</code>")


@tool
def price(item: str, count: int = 1) -> float:
    """The price of an item.

    Args:
        item: Its name.
        count: How many.
    """
    return {"tea": 2.5, "cake": 4.25}[item] * count


def make(executor, *programs, tools=(price,), **options):
    model = Scripted(programs)
    return CodeAgent(list(tools), model, executor=executor, verbosity_level=-1, **options)


def steps(agent):
    return agent.memory.steps[1:]


@pytest.fixture
def executor(sandbox):
    executor = GloveboxExecutor(sandbox)
    yield executor
    executor.cleanup()


@pytest.mark.parametrize(
    "programs",
    [
        ["x = price('tea', 2)\nprint('x is', x)\nx", "final_answer(x + price(item='cake'))"],
        ["print('before')\nx = 1\n1 / 0", "final_answer(x)"],
        ["price('soup')", "def (", "final_answer(answer={'a': [1, None]})"],
        ["try:\n    final_answer(1)\nexcept Exception:\n    print('caught')\nprint('later')"],
        ["import datetime\nfinal_answer(datetime.date(2030, 1, 2))"],
        ["final_answer(sqrt(16) + floor(2.5))"],
        ["final_answer(price({'item': 'tea'}))"],
        ["final_answer = 3", "final_answer(4)"],
        ["final_answer(None)"],
    ],
)
def test_it_does_what_the_local_executor_does(executor, programs):
    def outcome(agent):
        answer = agent.run("task")
        if programs[0] == "final_answer = 3":  # Only the local one refuses the assignment.
            return answer
        return answer, [(step.observations, type(step.error)) for step in steps(agent)]

    assert outcome(make(executor, *programs)) == outcome(make(None, *programs))


def test_the_program_is_confined(executor, tmp_path):
    (tmp_path / "secret").write_text("x")
    agent = make(executor, f"import os\nfinal_answer(os.path.exists('{tmp_path}/secret'))")
    assert agent.run("task") is False


def test_arguments_are_checked_against_the_declared_inputs(executor):
    calls = ["price(7)", "price('tea', sanitize_inputs_outputs=True)", "price()"]
    agent = make(executor, *calls, "final_answer(0)")
    agent.run("task")
    errors = [str(step.error) for step in steps(agent)]
    assert "item: Input should be a valid string" in errors[0]
    assert "sanitize_inputs_outputs: Extra inputs" in errors[1]
    assert "missing 1 required" in errors[2]


def test_a_tool_class_keeps_its_setup_its_order_and_its_odd_inputs(executor):
    class Log(Tool):
        name, description, output_type = "log", "Hides math.log.", "string"
        inputs = {key: {"type": "string", "description": ""} for key in "ba"}  # noqa: RUF012

        def setup(self):
            self.joint = "-"

        def forward(self, a, b):
            return a + self.joint + b

    class Mail(Tool):
        name, description, output_type = "mail", "Sends.", "any"
        inputs = {"from": {"type": "string", "description": ""}}  # noqa: RUF012
        skip_forward_signature_validation = True

        def forward(self, **arguments):
            return arguments

    programs = (
        "mail(sanitize_inputs_outputs=1)",
        "final_answer([log('x', 'y'), mail(**{'from': ''})])",
    )
    agent = make(executor, *programs, tools=[Log(), Mail()])
    assert agent.run("task") == ["x-y", {"from": ""}]
    assert "there is none named sanitize" in str(steps(agent)[0].error)


def test_variables_arrive_and_state_lasts_between_runs(executor):
    agent = make(executor, "kept = exp * 2\nfinal_answer(kept)", "final_answer(kept + more)")
    assert agent.run("task", additional_args={"exp": 4}) == 8
    assert agent.run("task", additional_args={"more": 1}) == 9


@pytest.mark.parametrize("variables", [{"x": object()}, {"not a name": 1}])
def test_a_variable_that_cannot_cross_raises_before_the_model_is_asked(executor, variables):
    with pytest.raises((glovebox.InvalidRequest, ValueError), match=r"object|not a name"):
        make(executor).run("task", additional_args=variables)


def test_a_custom_final_answer_and_its_checks(executor):
    class Dated(FinalAnswerTool):
        def forward(self, answer):
            return datetime.date(answer, 1, 1)

    def is_late(answer, memory, agent):
        return answer.year > 2000

    programs = "final_answer('x')", "final_answer(1999)", "final_answer(2030)"
    agent = make(executor, *programs, tools=[Dated()], final_answer_checks=[is_late])
    assert agent.run("task") == datetime.date(2030, 1, 1)


def test_images_pass_between_tools_and_into_the_answer(executor):
    @tool
    def double(picture: PIL.Image.Image) -> PIL.Image.Image:
        """Doubles a picture's size.

        Args:
            picture: The picture.
        """
        return picture.resize((2 * picture.width, 2 * picture.height))

    agent = make(executor, "big = double(photo)", "final_answer(double(big))", tools=[double])
    answer = agent.run("task", additional_args={"photo": PIL.Image.new("L", (1, 2))})
    assert answer.to_raw().size == (4, 8)


def test_images_pass_within_lists_and_dicts(executor):
    photo = PIL.Image.new("L", (1, 2))
    agent = make(executor, "final_answer({'first': [photos['all'][0]]})")
    assert agent.run("task", additional_args={"photos": {"all": [photo]}})["first"][0] is photo


def test_a_variable_that_holds_itself_is_refused(executor):
    (loop := []).append(loop)
    with pytest.raises(glovebox.InvalidRequest):
        make(executor).run("task", additional_args={"x": loop})


def test_a_new_task_gets_back_a_tool_that_a_variable_hid(executor):
    programs = "price = price('tea')", "final_answer(price)", "final_answer(price('cake'))"
    agent = make(executor, *programs)
    assert (agent.run("one"), agent.run("two")) == (2.5, 4.25)


def test_a_managed_agent_is_a_tool(executor):
    with make(GloveboxExecutor(), "final_answer(n * 2)", name="twice", description="D") as twice:
        programs = "twice('go', max_steps=99)", "final_answer(twice('go', {'n': 21}))"
        agent = make(executor, *programs, managed_agents=[twice])
        assert agent.run("task").endswith("42")
    assert "max_steps: Extra inputs" in str(steps(agent)[0].error)


@pytest.mark.parametrize("way", ["managed", "nested", "its tool", "own tool", "same executor"])
def test_an_agent_that_would_run_programs_on_the_host_is_refused(executor, way):
    named = {"name": "helper", "description": "D"}
    local = make(executor if way == "same executor" else None, "final_answer(1)", **named)
    middle = ToolCallingAgent([], None, managed_agents=[local], name="middle", description="D")
    options = {
        "nested": {"managed_agents": [middle]},
        "its tool": {
            "managed_agents": [ToolCallingAgent([PythonInterpreterTool()], None, **named)]
        },
        "own tool": {"tools": [PythonInterpreterTool()]},
    }.get(way, {"managed_agents": [local]})
    agent = make(executor, "final_answer(helper('go'))", **options)
    with pytest.raises(ValueError, match="on the host"):
        agent.run("task")
    assert steps(agent) == local.memory.steps == []


def test_an_mcp_tools_optional_inputs_take_the_types_that_they_offer(executor):
    """These are the inputs that smolagents' MCP client makes: "string" fills any missing type."""

    class Find(Tool):
        name, description, output_type = "find", "Finds.", "object"
        inputs = {  # noqa: RUF012
            name: {"type": "string", "description": ""} | schema
            for name, schema in {
                "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
                "where": {"oneOf": [{"type": "object"}, {"type": "array"}]},
                "level": {"enum": [1, 2]},
            }.items()
        }
        skip_forward_signature_validation = True

        def forward(self, **arguments):
            return arguments

    program = "final_answer([find(limit=5, level=2), find(limit=None, where={'a': 1}), find()])"
    agent = make(executor, "find(limit='5')", program, tools=[Find()])
    assert agent.run("task") == [{"limit": 5, "level": 2}, {"limit": None, "where": {"a": 1}}, {}]
    assert "limit: Input should be a valid integer" in str(steps(agent)[0].error)


@pytest.mark.parametrize("failure", ["1 / 0", "import os; os._exit(1)"])
def test_after_a_failure_the_model_is_told_which_calls_were_made(executor, failure):
    agent = make(executor, f"x = price('te' + 'a')\n{failure}", "final_answer(0)")
    agent.run("task")
    assert "price(item='tea'): returned" in str(steps(agent)[0].error).partition("[calls]")[2]


def test_output_is_cut_and_made_safe_and_files_are_kept(sandbox):
    executor = GloveboxExecutor(sandbox, max_print_outputs_length=40)
    program = "print('\\x1b[2J' + 'x' * 999)\nopen('out/a', 'w').write('b')\nfinal_answer(0)"
    with make(executor, program) as agent:
        agent.run("task")
    assert "\\x1b[2J" in steps(agent)[0].observations
    assert len(steps(agent)[0].observations) < 150
    assert executor.files == {"a": b"b"}


def test_a_timeout_keeps_the_state_and_a_crash_drops_only_its_step():
    programs = [
        "x = 1\nprint('looping')\nwhile True: pass",
        "print(x)\nx = 2\nimport os\nos._exit(1)",
        "final_answer([x, given, price('tea')])",
    ]
    with glovebox.Sandbox(limits={"timeout_ms": 1000}) as sandbox:
        agent = make(GloveboxExecutor(sandbox), *programs)
        assert agent.run("task", additional_args={"given": 5}) == [1, 5, 2.5]
    looped, crashed, last = steps(agent)
    assert "looping" in looped.observations and STATE_LOST not in str(looped.error)
    assert (
        crashed.observations.endswith("1\n")
        and "('print(x)'...), which did not" in last.observations
    )


def test_a_session_that_expired_is_restored():
    with glovebox.Sandbox(broker_args=["--session-idle-ms", "500"]) as sandbox:
        agent = make(GloveboxExecutor(sandbox), "final_answer(x := 1)", "final_answer(x + 1)")
        agent.run("task")
        time.sleep(1.5)
        assert agent.run("task") == 2


def test_the_model_is_told_if_the_session_cannot_be_restored():
    programs = [
        "import os; print(x := os.fstat(3).st_ino)",
        "os._exit(1)",
        "final_answer('x' in dir())",
    ]
    with glovebox.Sandbox() as sandbox:
        agent = make(GloveboxExecutor(sandbox), *programs)
        assert agent.run("task") is False
    assert STATE_LOST in steps(agent)[-1].observations


def test_the_sandboxs_hook_decides_and_a_pause_makes_no_call():
    def approve(name, arguments):
        if arguments.get("item") == "cake":
            raise glovebox.Pause
        return name == "final_answer"

    with glovebox.Sandbox(approve=approve) as sandbox:
        agent = make(GloveboxExecutor(sandbox), "price('tea')", "price('cake')", "final_answer(1)")
        assert agent.run("task") == 1
    assert "refused" in str(steps(agent)[0].error)
    assert "it was not made" in str(steps(agent)[1].error)
    assert "was undone" in steps(agent)[2].observations


def test_cleanup_closes_only_a_sandbox_of_its_own(sandbox):
    for given in (None, sandbox):
        executor = GloveboxExecutor(given)
        with make(executor, "x = 1\nfinal_answer(x)", "final_answer('x' in globals())") as agent:
            agent.run("task")
            used = executor._sandbox
        if given:
            assert used.run("1").value == 1
        else:
            with pytest.raises(RuntimeError, match="closed"):
                used.run("1")
        with agent:
            assert agent.run("task") is False


def test_a_sandbox_that_cannot_be_used_raises_to_the_caller(tmp_path):
    with pytest.raises(glovebox.BrokerError):
        make(GloveboxExecutor(glovebox.Sandbox(broker=tmp_path / "absent"))).run("task")
    with pytest.raises(TypeError, match="not AsyncSandbox"):
        GloveboxExecutor(glovebox.AsyncSandbox())
