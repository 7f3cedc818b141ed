"""The public parts that adapters are made of."""

import subprocess
import sys

import pytest
from glovebox import BrokerError, Paused, TimeLimitExceeded, Tool
from glovebox.integrations import Driver, FinalTool, Report, error_text, python_name
from glovebox.integrations._arguments import changed_by_check


def test_importing_glovebox_imports_no_framework():
    code = "import sys, glovebox, glovebox.integrations; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "glovebox.integrations" in modules
    frameworks = ("smolagents", "pydantic_ai", "lang", "dspy", "agents", "PIL")
    assert [name for name in modules if name.startswith(frameworks)] == []


def plain(count: int):
    return range(count)


async def awaited(count: int):
    return range(count)


@pytest.mark.parametrize("function", [plain, awaited])
def test_a_final_tool_ends_the_program_and_keeps_the_hosts_object(sandbox, function):
    done = FinalTool(function, name="done")
    assert not sandbox.run("await done('3')", tools=[done]).ok
    assert done.answer is None
    result = sandbox.run("await done(3)\nprint('later')", tools=[done])
    assert (result.ok, result.stdout, done.answer.value) == (True, "", range(3))


def test_a_tool_from_a_schema_gets_one_dict_of_json(sandbox):
    schema = {"type": "object", "properties": {"day": {"type": "string", "description": "Which."}}}
    tool = Tool(repr, name="book", description="Books.", parameters=schema)
    assert "def book(*, day: str = ...)" in sandbox.prompt(tools=[tool])
    result = sandbox.run("import datetime\nbook(datetime.date(2030, 1, 2), x=1)", tools=[tool])
    assert eval(result.value) == {"day": "2030-01-02", "x": 1}


@pytest.mark.parametrize(
    "name", ["get-user", "2fa", "import", "call_tool", "a.b c", "ﬁle", "größe"]
)
def test_a_program_can_call_any_python_name(sandbox, name):
    tool = Tool(lambda: 7, name=python_name(name))
    assert sandbox.run(f"{tool.name}()", tools=[tool]).value == 7


def test_only_errors_that_a_model_can_act_on_become_text():
    assert error_text(TimeLimitExceeded("too slow")) == "[sandbox error]\ntoo slow"
    with pytest.raises(BrokerError):
        error_text(BrokerError("lost"))


def test_a_driver_keeps_a_tools_exception_and_goes_on_from_that_call(sandbox):
    def fetch():
        with driver.calling():
            return answers.pop()

    answers, driver = (
        [],
        Driver(sandbox, "try: print(fetch())\nexcept BaseException: print('caught')"),
    )
    paused = driver.run([Tool(fetch)])
    assert isinstance(paused, Paused) and isinstance(driver.failure, IndexError)
    answers, driver = [7], Driver(sandbox, "", paused.state)
    assert driver.run([Tool(fetch)]) == Report("[stdout]\n7", True, {})


def test_keys_that_share_a_hash_go_to_the_hook_and_into_no_set_of_ours():
    keys = [n * (2**61 - 1) for n in range(100)]
    assert sorted(changed_by_check({"ids": keys}, {"ids": {*keys}})["ids"]) == keys
