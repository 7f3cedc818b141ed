"""The main job, for ci/stages/install to run from an installed package with no PATH."""

import asyncio
import subprocess
import sys
from pathlib import Path

import glovebox
from glovebox import Sandbox


def price(item: str) -> float:
    return {"tea": 2.5}[item]


async def through_mcp(command):
    from mcp import Client, StdioServerParameters

    async with Client(StdioServerParameters(command=command)) as client:
        result = await client.call_tool("execute_python", {"code": "6 * 7"})
    assert result.content[0].text == "[value]\n42", result


prefix = Path(sys.argv[1])
package = Path(glovebox.__file__).parent
assert package.is_relative_to(prefix) and (package / "py.typed").exists(), package

with Sandbox(tools=[price]) as sandbox:
    result = sandbox.run("price(item=name) + 1", inputs={"name": "tea"})
assert result.value == 3.5, result

assert subprocess.check_output([prefix / "bin/glovebox", "run", "-"], input=b"print(7)") == b"7\n"

if "mcp" in sys.argv[2:]:
    asyncio.run(through_mcp(str(prefix / "bin/glovebox-mcp")))
