"""A code tool for OpenAI's Agents SDK. Run it to see a scripted model use it."""

import asyncio
import functools

from agents import (
    Agent,
    FunctionTool,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResult,
    function_tool,
)
from agents.testing import ScriptedModel, assistant_message, function_call
from glovebox import AsyncSandbox, SandboxError
from glovebox.integrations import error_text


def orders(user: str, year: int) -> list[float]:
    """What each of the user's orders in a year cost, in euros."""
    return {("ann", 2030): [2.5, 4.25]}.get((user, year), [])


async def code_tool(sandbox: AsyncSandbox) -> FunctionTool:
    """The user comes from the run's context. A program can neither see nor replace it."""
    description = await sandbox.prompt(tools=[functools.partial(orders, user="")])

    @function_tool(description_override=description, failure_error_function=None)
    async def run_python(context: RunContextWrapper[str], code: str) -> str:
        tools = [functools.partial(orders, user=context.context)]
        try:
            return (await sandbox.run(code, tools=tools)).text()
        except SandboxError as error:
            return error_text(error)

    return run_python


async def ask(user: str, program: str) -> RunResult:
    call = function_call("run_python", {"code": program}, call_id="1")
    model = ScriptedModel([[call], [assistant_message("Done.")]])
    async with AsyncSandbox() as sandbox:
        agent = Agent[str]("clerk", model=model, tools=[await code_tool(sandbox)])
        config = RunConfig(tracing_disabled=True)
        return await Runner.run(agent, "What did I spend?", context=user, run_config=config)


if __name__ == "__main__":
    result = asyncio.run(ask("ann", "sum(orders(year=2030))"))
    print(*(item.output for item in result.new_items if item.type == "tool_call_output_item"))
