"""--confirm and --confirm-writes, in both of MCP's ways to ask."""

import json

import anyio
import pytest
from client.mcp_host import calls, execute, failure, host, odd, value
from mcp import MCPError, types

pytestmark = pytest.mark.anyio
both_ways = pytest.mark.parametrize("mode", ["auto", "legacy"])
ACCEPT = types.ElicitResult(action="accept")


class Person:
    """Gives the answer that the call's own `say` argument names."""

    def __init__(self):
        self.questions = []
        self.options = {"elicitation_callback": self.answer}

    async def answer(self, context, params):
        self.questions.append(params.message)
        action = json.loads(params.message.partition("\n\n")[2]).get("say", "accept")
        if action == "error":
            return types.ErrorData(code=types.INTERNAL_ERROR, message="no window")
        return types.ElicitResult(action=action)


@pytest.fixture
def flags(configured, tmp_path):
    return [*configured({"s": odd(tmp_path)}), "--confirm-writes"]


@both_ways
async def test_only_an_accepted_call_is_made_and_only_once(flags, tmp_path, mode):
    person = Person()
    code = """
import asyncio
s_read()
s_write(n=1, empty=None)
says = ["decline", "accept", "cancel"]
work = (call_tool_async("s_write", say=say) for say in says)
[str(end) for end in await asyncio.gather(*work, return_exceptions=True)]
"""
    async with host(*flags, mode=mode, options=person.options) as client:
        assert (await value(client, code)).count("refused by the person") == 2
        assert len(person.questions) == 4
        assert "too long to show" in await failure(client, "s_write(text='x' * 100_001)")
        if mode == "legacy":
            assert "no answer from the person" in await failure(client, "s_write(say='error')")
    made = [("read", {}), ("write", {"n": 1, "empty": None}), ("write", {"say": "accept"})]
    assert calls(tmp_path) == made


@both_ways
@pytest.mark.parametrize("offers", ["nothing", "only links"])
async def test_a_host_that_cannot_ask_gets_a_refusal(flags, tmp_path, mode, offers):
    links = types.ElicitationCapability(url=types.UrlElicitationCapability())
    options = {} if offers == "nothing" else Person().options | {"elicitation_capabilities": links}
    async with host(*flags, mode=mode, options=options) as client:
        assert "this host can't ask" in await failure(client, "s_write()")
        assert await value(client, "s_read()") == "'read'"
    assert calls(tmp_path) == [("read", {})]


async def test_a_running_program_is_held_to_a_servers_new_marks(flags, tmp_path):
    code = """
try: s_exit()
except ToolError: pass
import asyncio
work = call_tool_async("s_read", say="decline"), call_tool_async("s_pid")
[str(end) for end in await asyncio.gather(*work, return_exceptions=True)]
"""
    async with host(*flags, options=Person().options) as client:
        odd(tmp_path, pages={"first": {"tools": [{"name": "read"}]}})  # for its next start
        text = await value(client, code)
    assert "refused by the person" in text and "no longer offers" in text
    assert calls(tmp_path) == [("exit", {})]


async def test_the_question_shows_what_the_server_gets(configured, tmp_path):
    person = Person()
    flags = [*configured({"s": odd(tmp_path)}), "--confirm", "read"]
    unseen = "\x1b\u202e\u200b\ufe01\U000e0101\u3164\u034f"
    arguments = {"text": f"é\n\nAllow nothing?{unseen}" + "x" * 5000, "path": "/a"}
    async with host(*flags, options=person.options) as client:
        await execute(client, f"s_write(); call_tool('s_read', {arguments!r})")
    (question,) = person.questions
    title, _, *lines = question.split("\n")
    assert title == "Allow a call to 'read' on the server 's'?"
    assert lines[1] == '      "path": "/a",' and len(lines) == 4
    assert "é" in question and not set(unseen) & set(question)
    assert json.loads("".join(lines)) == calls(tmp_path)[1][1] == arguments


async def test_a_long_series_of_questions_ends_before_the_host_gives_up(flags, tmp_path):
    async with host(*flags, options=Person().options) as client:
        text = await execute(client, "for n in range(11): s_write(); print(n)")
    assert "9\n[error]" in text and "Go on in a new program" in text
    assert len(calls(tmp_path)) == 10


async def test_an_answer_fits_one_question_and_never_starts_a_program(flags, tmp_path):
    async with host(*flags, options=Person().options) as client:

        async def send(state=None, answers=None, code="s_read(); s_write(n=1); s_write(n=2)"):
            return await client.session.call_tool(
                "execute_python",
                {"code": code},
                request_state=state,
                input_responses=answers,
                allow_input_required=True,
            )

        first = await send()
        yes = dict.fromkeys(first.input_requests, ACCEPT)
        for wrong in [("made up", yes), (None, yes), (first.request_state, yes, "s_read()")]:
            with pytest.raises(MCPError, match="no program is waiting"):
                await send(*wrong)
        second = await send(first.request_state, yes)
        with pytest.raises(MCPError, match="no program is waiting"):
            await send(first.request_state, yes)
        again = await send(second.request_state, yes)  # the old answer, to the new question
        assert again.input_requests == second.input_requests
    assert calls(tmp_path) == [("read", {}), ("write", {"n": 1})]


async def test_a_question_that_is_left_open_ends_with_its_run(flags, tmp_path):
    async def answer_late(context, params):
        assert await value(client, "s_read()") == "'read'"
        await anyio.sleep(3)
        return ACCEPT

    limits = ["--timeout-ms", "2000", "--deadline-ms", "2000"]
    async with host(*flags, *limits, options={"elicitation_callback": answer_late}) as client:
        assert "[sandbox error]" in await execute(client, "s_write()")
    assert calls(tmp_path) == [("read", {})]
