"""The glovebox-mcp command."""

import argparse
import asyncio
import importlib.util
import logging
import os
import sys
from pathlib import Path
from typing import cast

from .. import prompt
from ..errors import SandboxError
from ..options import Limits
from ..sandbox import AsyncSandbox
from ..tools import Tool
from . import NESTED_VARIABLE
from .config import ConfigError, ServerConfig, read_servers

TOKEN_VARIABLE = "GLOVEBOX_TOKEN"


def main() -> None:
    options = _parser().parse_args()
    logging.basicConfig(format="glovebox-mcp: %(message)s")
    if importlib.util.find_spec("mcp") is None:
        sys.exit("glovebox-mcp: the MCP SDK is missing; in the checkout, run: pip install '.[mcp]'")
    try:
        if options.config and os.environ.get(NESTED_VARIABLE):
            raise ConfigError("started by another glovebox-mcp; stopping, so as not to recurse")
        servers = read_servers(options.config.expanduser()) if options.config else []
        asyncio.run(_run(options, servers))
    except (ConfigError, SandboxError) as error:
        sys.exit(f"glovebox-mcp: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="glovebox-mcp",
        description="An MCP server on stdio that runs Python programs in a sandbox. "
        "The programs can call the tools of the MCP servers in --config.",
    )
    add = parser.add_argument
    add("--config", type=Path, metavar="FILE", help="a JSON file with mcpServers")
    add("--list", action="store_true", help="print the functions that programs get, and exit")
    add("--start-seconds", type=float, default=30, metavar="N", help="for each server; default 30")
    add("--url", help=f"a remote broker, whose token is in ${TOKEN_VARIABLE}")
    for flag, metavar, meaning in (
        ("--include", "GLOB", "offer only the tools that match"),
        ("--exclude", "GLOB", "withhold the tools that match"),
        ("--packages", "DIR", "a site-packages folder that programs may import from"),
        ("--preload", "MODULE", "import it once, ahead of all runs"),
        ("--broker-arg", "ARG", "passed to the broker, as in --broker-arg=--no-landlock"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=f"{meaning}; repeatable")
    for limit in Limits.__annotations__:
        add("--" + limit.replace("_", "-"), type=int, metavar="N", help="as for glovebox serve")
    return parser


async def _run(options: argparse.Namespace, servers: list[ServerConfig]) -> None:
    # These need the optional SDK, which --help does not.
    from mcp.server.stdio import stdio_server

    from .catalog import collect
    from .server import Service
    from .upstream import Upstream

    upstreams = [Upstream(server, options.start_seconds) for server in servers]
    try:
        await asyncio.gather(*(upstream.settle() for upstream in upstreams))
        tools = collect(upstreams, options.include, options.exclude)
        missing = [upstream.name for upstream in upstreams if not upstream.connected]
        if options.list:
            _print_signatures(tools)
            if missing:
                raise ConfigError(f"these servers did not start: {', '.join(map(repr, missing))}")
            return
        async with _sandbox(options, tools) as sandbox, stdio_server() as (reader, writer):
            server = Service(sandbox, tools, missing).server()
            await server.run(reader, writer, server.create_initialization_options())
    finally:
        await asyncio.gather(*(upstream.close() for upstream in upstreams))


def _print_signatures(tools: list[Tool]) -> None:
    for tool in tools:
        text = prompt.signature(tool) + "\n\n"  # a server's words must not drive the terminal
        safe = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
        sys.stdout.buffer.write(safe.encode())


def _sandbox(options: argparse.Namespace, tools: list[Tool]) -> AsyncSandbox:
    given = {name: getattr(options, name) for name in Limits.__annotations__}
    try:
        return AsyncSandbox(
            tools,
            limits=cast(Limits, {name: n for name, n in given.items() if n is not None}),
            url=options.url,
            token=os.environ.get(TOKEN_VARIABLE) if options.url else None,
            packages=options.packages,
            preload=options.preload,
            broker_args=options.broker_arg,
        )
    except ValueError as error:
        raise ConfigError(str(error)) from None


if __name__ == "__main__":
    main()
