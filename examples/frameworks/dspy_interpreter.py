"""glovebox as the interpreter of DSPy's RLM. Run it to see a scripted model use it."""

import functools
from collections.abc import Callable
from typing import Any

import dspy
from dspy.primitives.code_interpreter import CodeExecutionError, CodeInterpreterError, FinalOutput
from dspy.utils import DummyLM
from glovebox import Sandbox, SandboxError, Tool
from glovebox.integrations import FinalTool


class Interpreter:
    """DSPy makes one for each question, and fills in `tools` and `output_fields`."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.tools: dict[str, Callable[..., Any]] = {}
        self.output_fields: list[dict[str, str]] = []
        self._session = sandbox.session()

    def start(self) -> None:
        """The first step opens the session."""

    def provide_dspy(self) -> None:
        """With this DSPy logs a warning, and doesn't offer the model sub-agents."""
        raise CodeExecutionError("the sandbox has no dspy")

    def execute(self, code: str, variables: dict[str, Any] | None = None) -> Any:
        fields: dict[str, Any] = {"properties": {field["name"]: {} for field in self.output_fields}}
        submit = FinalTool(dict, name="SUBMIT", parameters=fields)
        tools = [
            Tool(function, name=name, awaitable=False) for name, function in self.tools.items()
        ]
        try:
            result = self._session.run(code, inputs=variables, tools=[*tools, submit])
        except SandboxError as error:
            kind = CodeInterpreterError if error.session_over else CodeExecutionError
            raise kind(error.text()) from error
        if submit.answer:
            return FinalOutput(submit.answer.value)
        if not result.ok:
            raise CodeExecutionError(result.text())
        return result.text()

    def shutdown(self) -> None:
        self._session.close()


def price(item: str) -> float:
    """The price of an item, in euros."""
    return {"tea": 2.5, "cake": 4.25}[item]


def ask(sandbox: Sandbox, programs: list[str]) -> Any:
    factory = functools.partial(Interpreter, sandbox)
    rlm = dspy.RLM("order -> total: float", tools=[price], interpreter_factory=factory)
    with dspy.context(lm=DummyLM([{"plan": "Add them up.", "code": code} for code in programs])):
        return rlm(order="tea cake")


if __name__ == "__main__":
    steps = ["prices = [price(x) for x in order.split()]", "SUBMIT(sum(prices))"]
    with Sandbox() as sandbox:
        print(ask(sandbox, steps).total)
