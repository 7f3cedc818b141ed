"""Runs a program with no sandbox and none of the engine: `python3 reference.py PROGRAM REPORT`.

The program prints to the real streams. Its value, error and tool calls go to REPORT as JSON.
"""

import ast
import asyncio
import inspect
import json
import re
import site
import sys
import threading
import types
from pathlib import Path

import mock_tools

company = mock_tools.Company()
lock = threading.Lock()


class ToolError(Exception):
    def __init__(self, tool, error):
        super().__init__(f"tool {tool!r} failed: {error['message']}")
        self.tool = tool
        vars(self).update(error)


def call_tool(tool, args=None):
    name, args = (tool["tool"], tool["args"]) if isinstance(tool, dict) else (tool, args)
    with lock:
        answer = json.loads(json.dumps(company.answer(name, json.loads(json.dumps(args or {})))))
    if "error" in answer and name is tool:
        raise ToolError(name, answer["error"])
    return answer.get("result", answer)


async def call_tool_async(tool, args=None):
    await asyncio.sleep(0)
    return call_tool(tool, args)


def make_function(call, tool):
    return lambda args=None, **keywords: call(tool, args or keywords)


def run(path):
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    names = vars(main)
    names.update(mock_tools.INPUTS, __file__=path, ToolError=ToolError)
    names.update(call_tool=call_tool, call_tool_async=call_tool_async)
    for tool in mock_tools.SYNC_TOOLS:
        names[re.sub(r"\W", "_", tool)] = make_function(call_tool, tool)
    for tool in mock_tools.ASYNC_TOOLS:
        names[tool] = make_function(call_tool_async, tool)
    tree = ast.parse(Path(path).read_bytes())
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    for part, mode in ((tree, "exec"), (ast.fix_missing_locations(ast.Expression(last)), "eval")):
        code = compile(part, path, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        value = eval(code, names)
        if code.co_flags & inspect.CO_COROUTINE:
            value = asyncio.run(value)
    return value


program, report_path = sys.argv[1:]
site.setquit()
sys.argv = [program]
sys.path.append(".")
report = {"value": None, "error": None, "calls": company.calls}
try:
    report["value"] = run(program)
except BaseException as error:
    if not isinstance(error, SystemExit) or error.code:
        report["error"] = [type(error).__name__, str(error)]
Path(report_path).write_text(json.dumps(report))
