"""smolagents: `CodeAgent(tools, model, executor=GloveboxExecutor())`."""

import contextlib
import functools
import inspect
import keyword
import operator
from collections.abc import Callable, Mapping
from typing import Any

import PIL.Image
from smolagents.agent_types import AgentAudio
from smolagents.default_tools import FinalAnswerTool, PythonInterpreterTool
from smolagents.local_python_executor import (
    DEFAULT_MAX_LEN_OUTPUT,
    CodeOutput,
    InterpreterError,
    LocalPythonExecutor,
    PythonExecutor,
)

from .. import (
    Call,
    Guard,
    Paused,
    Result,
    Sandbox,
    SandboxError,
    Session,
    SessionOver,
    Tool,
    ToolError,
)
from .._result import list_calls
from .._text import shorten, visible
from ._guarding import Guarding, Marks
from ._parts import FinalTool, checked_sandbox

FINAL_ANSWER = "final_answer"
STATE_LOST = "The sandbox was restarted, so the variables and imports of earlier steps are gone."
# smolagents' own executor has these without an import.
MATH_NAMES = "acos asin atan atan2 ceil cos degrees exp floor log radians sin sqrt tan"

_HOLDERS = (dict, list, tuple)
_TYPES: dict[str, Any] = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": int | float,
    "array": list[Any],
    "null": type(None),
    "image": str,
    "audio": str,
}


class GloveboxExecutor(PythonExecutor):
    """Runs a CodeAgent's steps in one session. Its tools and managed agents stay on the host.

    sandbox: by default one of its own, which `cleanup` closes.
    max_print_outputs_length: a step's output is cut in the middle to this many characters.
    guard: the agent's, whose runs share a session and so are one conversation.
    marks: for the guard, by tool.
    trusted_inputs: tells it that no stranger wrote any of `additional_args`.
    """

    def __init__(
        self,
        sandbox: Sandbox | None = None,
        *,
        max_print_outputs_length: int = DEFAULT_MAX_LEN_OUTPUT,
        guard: Guard | None = None,
        marks: Mapping[str, Marks] | None = None,
        trusted_inputs: bool = False,
    ) -> None:
        self._guarding = Guarding(guard, marks)
        self._guard_options: dict[str, Any] = {"guard": guard, "trusted_inputs": trusted_inputs}
        self.files: dict[str, bytes] = {}  # what the last step left in out/
        self.state = {"_print_outputs": ""}  # CodeAgent reads a failed step's output from here
        self._max_chars = max_print_outputs_length
        self._given = self._sandbox = checked_sandbox(sandbox)
        self._session: Session | None = None
        self._tools: dict[str, Callable[[], Tool]] = {}  # Each step needs a FinalTool of its own.
        self._variables: dict[str, Any] = {}
        self._media: dict[str, object] = {}
        self._notice = ""
        self._named: set[str] = set()  # tools whose names a step may have given to variables
        self._hidden: set[str] = set()  # those of them that the next step must get back

    def send_variables(self, variables: dict[str, Any]) -> None:
        """Each run of the agent starts here, so a sandbox that can't start raises to its caller."""
        self._variables = {name: self._to_program(value) for name, value in variables.items()}
        _check(self._run("", inputs=self._variables))

    def send_tools(self, tools: dict[str, Any]) -> None:
        self._refuse_unconfined(tools, set())
        self._tools = {n: functools.partial(self._as_tool, n, tool) for n, tool in tools.items()}
        for make in self._tools.values():  # A wrong mark raises here, and not to the model.
            make()
        self._hidden |= self._named & tools.keys() - self._variables.keys()  # from the last task

    def __call__(self, code_action: str) -> CodeOutput:
        tools = [make() for make in self._tools.values()]
        self.files = {}
        self.state["_print_outputs"] = ""
        try:
            if self._hidden:
                self._run("".join(f"globals().pop({n!r}, None)\n" for n in sorted(self._hidden)))
            self._named |= (named := {name for name in self._tools if name in code_action})
            self._hidden = named & {FINAL_ANSWER}
            result = self._run(code_action, tools=tools)
        except Paused as paused:
            self._log(paused)
            with contextlib.suppress(SandboxError):  # Or the model is told that the call waits.
                assert self._session
                self._session.undo()
            is_guards = paused.state["question"]["paused_by"] == "guard"
            raise self._error(
                f"The call to {paused.tool} asked for a pause, which smolagents does not have, "
                "so it was not made." + (f" {paused.reason['message']}" if is_guards else ""),
                paused.calls,
            ) from None
        except SandboxError as error:
            self._log(error)
            if not error.session_over:
                raise self._error(error.message, error.calls) from error
            self._session = None
            raise self._error(f"{error.message}\n{STATE_LOST}", error.calls) from error
        self.files = result.files
        logs = self._log(result)
        for tool in tools:
            if isinstance(tool, FinalTool) and tool.answer:
                return CodeOutput(tool.answer.value, logs, is_final_answer=True)
        if fault := result.error:
            raise self._error(fault.traceback or f"{fault.type}: {fault.message}", result.calls)
        output = visible(result.data) if isinstance(result.data, str) else result.data
        return CodeOutput(output, logs, is_final_answer=False)

    def cleanup(self) -> None:
        """Ends the session. The agent calls this at the end of `with`, and may run again later."""
        if self._session:
            self._session.close()
        if self._sandbox and not self._given:
            self._sandbox.close()
        self._sandbox, self._session = self._given, None
        self._media.clear()

    def _refuse_unconfined(self, tools: dict[str, Any], seen: set[int]) -> None:
        """At any depth of managed agents."""
        for name, tool in tools.items():
            executor = getattr(tool, "python_executor", None)
            if isinstance(tool, PythonInterpreterTool):
                raise ValueError(f"the tool {name} would run programs on the host; remove it")
            if isinstance(executor, LocalPythonExecutor) or executor is self:
                raise ValueError(
                    f"the managed agent {name} needs its own executor=GloveboxExecutor(). "
                    "Without an executor its programs would run on the host"
                )
            if hasattr(tool, "managed_agents") and id(tool) not in seen:
                seen.add(id(tool))
                self._refuse_unconfined(tool.tools | tool.managed_agents, seen)

    def _error(self, message: str, calls: list[Call]) -> InterpreterError:
        made = self._shown(list_calls(calls))
        return InterpreterError(self._shown(message) + (f"\n[calls]\n{made}" if made else ""))

    def _run(self, code: str, **options: Any) -> Result:
        options |= self._guard_options
        if self._session:
            try:
                result = self._session.run(code, **options)
                self._take_notes(result.notes)
                return result
            except (Paused, SandboxError) as error:
                self._take_notes(error.notes)
                if not isinstance(error, SessionOver):  # which says that it could not be restored
                    raise
                self._notice = f"{STATE_LOST}\n"
        self._session = None
        self._sandbox = self._sandbox or Sandbox()
        session = self._sandbox.session(tools=(), restore=True)
        names = ", ".join(name for name in MATH_NAMES.split() if name not in self._variables)
        _check(
            session.run(f"from math import {names}", inputs=self._variables, **self._guard_options)
        )
        self._session = session
        return session.run(code, **options)

    def _take_notes(self, notes: list[str]) -> None:
        self._notice += "".join(f"{self._shown(note)}\n" for note in notes)

    def _log(self, outcome: Result | SandboxError | Paused) -> str:
        output = outcome.stdout + outcome.stderr
        logs = self.state["_print_outputs"] = self._notice + self._shown(output)
        self._notice = ""
        return logs

    def _shown(self, text: str) -> str:
        return shorten(visible(text), self._max_chars)

    def _as_tool(self, name: str, tool: Any) -> Tool:
        marks = self._guarding.marks(name)
        if type(tool) is FinalAnswerTool:  # One of the user's own may act.
            marks = marks or Marks(acts=False, untrusted=False)
        kind = FinalTool if name == FINAL_ANSWER else Tool
        return kind(self._adapt(tool), name=name, **marks)

    def _adapt(self, tool: Any) -> Callable[..., Any]:
        """A program can pass only the declared inputs, and none of `__call__`'s own options."""

        def call(**arguments: Any) -> object:
            if unknown := arguments.keys() - tool.inputs.keys():
                raise ToolError(f"invalid arguments: there is none named {min(unknown)}")
            value = tool(**{name: self._from_program(each) for name, each in arguments.items()})
            return value if tool.name == FINAL_ANSWER else self._to_program(value)

        call.__signature__ = _signature(tool)  # type: ignore[attr-defined]
        return call

    def _to_program(self, value: object) -> object:
        """An image or a sound stays on the host, and the program gets a name for it."""
        if type(value) in _HOLDERS and _has_media(value):
            return _converted(value, self._to_program)
        if not isinstance(value, PIL.Image.Image | AgentAudio):
            return value
        name = f"<{'audio' if isinstance(value, AgentAudio) else 'image'} {id(value):x}>"
        self._media[name] = value
        return name

    def _from_program(self, value: object) -> object:
        if self._media and type(value) in _HOLDERS:
            return _converted(value, self._from_program)
        return self._media.get(value, value) if isinstance(value, str) else value


def _has_media(holder: Any) -> bool:
    """It may hold itself."""
    waiting, seen = [holder], set()
    while waiting:
        if isinstance(each := waiting.pop(), PIL.Image.Image | AgentAudio):
            return True
        if type(each) in _HOLDERS and id(each) not in seen:
            seen.add(id(each))
            waiting += each.values() if type(each) is dict else each
    return False


def _converted(holder: Any, convert: Callable[[object], object]) -> object:
    if type(holder) is dict:
        return {key: convert(member) for key, member in holder.items()}
    return type(holder)(map(convert, holder))


def _signature(tool: Any) -> inspect.Signature:
    """The inputs' types, in the order of `forward`. The tool itself says which are required."""
    order = inspect.signature(tool.forward).parameters if hasattr(tool, "forward") else ()
    names = dict.fromkeys(name for name in (*order, *tool.inputs) if name in tool.inputs)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(name, kind, default=None, annotation=_annotation(tool.inputs[name]))
        for name in names
        if name.isidentifier() and not keyword.iskeyword(name)
    ]
    if len(parameters) < len(names):  # An MCP server's tool may have an input named `from`.
        parameters.append(inspect.Parameter("_others", inspect.Parameter.VAR_KEYWORD))
    return inspect.Signature(parameters)


def _annotation(schema: dict[str, Any]) -> Any:
    # An MCP tool's input that has choices in place of a type is given the type "string".
    choices = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or [schema]
    kinds = [each.get("type") if isinstance(each, dict) else None for each in choices]
    names = [name for kind in kinds for name in (kind if isinstance(kind, list) else [kind])]
    types = [_TYPES.get(str(name), Any) for name in names] + list(map(type, schema.get("enum", ())))
    if schema.get("nullable"):
        types.append(type(None))
    return Any if Any in types else functools.reduce(operator.or_, types)


def _check(result: Result) -> None:
    if result.error:
        raise ValueError(f"the agent's variables cannot be set: {result.error.message}")
