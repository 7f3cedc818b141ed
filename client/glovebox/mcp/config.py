"""Reads an mcpServers file as MCP hosts and their users write it."""

import json
import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import json5

from . import ConfigError

MAX_FILE_BYTES = 64 << 20  # some hosts keep their history in the same file

# Each host has its own name for these two lists.
INCLUDE_KEYS = ("includeTools", "enabledTools", "enabled_tools", "tools")
EXCLUDE_KEYS = ("excludeTools", "disabledTools", "disabled_tools")

_VARIABLE = re.compile(r"\$\{(env:)?([^{}]*?)(?::-([^{}]*))?\}")
_HTTP_TYPES = ("http", "streamable-http", "streamable_http", "streamablehttp")


@dataclass(frozen=True)
class ToolFilter:
    """Which of a server's tools the file allows. A tool must be in every list of `include`."""

    include: tuple[list[str], ...] = ()
    exclude: tuple[str, ...] = ()

    def allows(self, name: str) -> bool:
        def listed(name: str, patterns: Iterable[str]) -> bool:
            return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)

        # A slip of case or a stray space must not leave a tool on offer.
        withheld = listed(name.casefold(), (text.strip().casefold() for text in self.exclude))
        return not withheld and all(listed(name, patterns) for patterns in self.include)


@dataclass(frozen=True)
class LocalServer:
    name: str
    command: str
    args: list[str]
    env: dict[str, str]
    cwd: str | None
    tools: ToolFilter = ToolFilter()


@dataclass(frozen=True)
class RemoteServer:
    name: str
    url: str
    headers: dict[str, str]
    sse: bool
    tools: ToolFilter = ToolFilter()


ServerConfig = LocalServer | RemoteServer


def read_servers(path: Path) -> list[ServerConfig]:
    """The enabled servers, less glovebox-mcp itself: the file may be the host's own."""
    document = _parse(path, _read_text(path))
    root = _Section(f"{path}: ", document if isinstance(document, _Pairs) else _Pairs())
    table = _server_table(root)
    # Gemini CLI turns servers and tools off outside their entries.
    settings = root.section("mcp")
    allowed, excluded = settings.names("allowed"), settings.names("excluded") or []
    excluded_tools = root.names("excludeTools") or []
    servers = []
    for name in table.members:
        entry = table.section(name)
        if entry.flag("disabled", False) or not entry.flag("enabled", True):
            continue
        if name in excluded or (allowed is not None and name not in allowed):
            continue
        if Path(str(entry.members.get("command"))).name == "glovebox-mcp":
            continue  # before its variables are read, which may be the host's to fill in
        tools = _tool_filter(entry, [tool.removeprefix(f"{name}__") for tool in excluded_tools])
        server = _server(name, entry, _host_variables(path), tools)
        if not (isinstance(server, LocalServer) and Path(server.command).name == "glovebox-mcp"):
            servers.append(server)
    return servers


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: the file is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from None
    return re.sub(r"\r+\n|\r", "\n", text)


class _Pairs(tuple[tuple[str, Any], ...]):
    """An object as it was written, with any duplicate keys."""


def _parse(path: Path, text: str) -> object:
    if not text.strip():
        raise ConfigError(f"{path}: the file is empty")
    # Numbers become arguments and variables, so they keep their spelling.
    hooks: dict[str, Any] = {
        "object_pairs_hook": _Pairs,
        "parse_int": lambda digits, base=10: digits,
        "parse_float": str,
    }
    try:
        try:
            # json5 takes ten seconds a megabyte, and the files that grow so large are plain JSON.
            return json.loads(text, **hooks)
        except json.JSONDecodeError as error:
            if "escape" in error.msg:  # JSON5 would read "\d+" as "d+"
                raise ConfigError(f"{path}:{error.lineno}: write a backslash as \\\\") from None
            return json5.loads(text, **hooks)
    except RecursionError:
        raise ConfigError(f"{path}: not usable JSON: it is nested too deeply") from None
    except ValueError as error:
        line, _, cause = str(error).removeprefix("<string>:").partition(" ")
        raise ConfigError(f"{path}:{line}: not JSON: {cause}") from None


class _Section:
    """An object of the file, whose faults say which keys lead to it."""

    def __init__(self, place: str, pairs: _Pairs) -> None:
        self._place = place
        self.members = dict(pairs)
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise self.fault(f"{key!r} appears twice")

    def fault(self, message: str) -> ConfigError:
        return ConfigError(self._place + message)

    def section(self, key: str) -> "_Section":
        value = self.members.get(key)
        if value is not None and not isinstance(value, _Pairs):
            raise self.fault(f"{key!r} must be an object")
        return _Section(f"{self._place}in {key!r}: ", value or _Pairs())

    def flag(self, key: str, default: bool) -> bool:
        value = self.members.get(key)
        if value is not None and not isinstance(value, bool):
            raise self.fault(f"{key!r} must be true or false")
        return default if value is None else value

    def names(self, key: str) -> list[str] | None:
        value = self.members.get(key)
        if value is not None and not _is_names(value):
            raise self.fault(f"{key!r} must be a list of names")
        return value

    def string(self, key: str, variables: Mapping[str, str]) -> str | None:
        value = self.members.get(key)
        return None if value is None else self.expand(key, value, variables)

    def expand(self, key: str, value: object, variables: Mapping[str, str]) -> str:
        if isinstance(value, bool):
            return json.dumps(value)
        if not isinstance(value, str):
            raise self.fault(f"expected a string in {key!r}")

        def substitute(match: re.Match[str]) -> str:
            from_environment, name, default = match.groups()
            found = variables.get(name)
            if from_environment:
                found = os.environ.get(name, found)
            if default is not None:
                return found or default
            if found is None:
                raise self.fault(f'{match[0]!r} in {key!r} is not in "env" or the environment')
            return found

        # json5 leaves an escaped emoji as its two surrogates.
        whole = value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return _VARIABLE.sub(substitute, whole)


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _server_table(root: _Section) -> _Section:
    keys = [key for key in ("mcpServers", "servers") if root.members.get(key) is not None]
    if len(keys) > 1:
        raise root.fault('keep "mcpServers" or "servers"')
    if keys:
        return root.section(keys[0])
    if root.members.get("mcp") is not None:  # VS Code's settings.json
        return _server_table(root.section("mcp"))
    raise root.fault('expected an object with the key "mcpServers" or "servers"')


def _host_variables(path: Path) -> dict[str, str]:
    folder = path.absolute().parent
    workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
    return {
        **os.environ,
        "userHome": str(Path.home()),
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "pathSeparator": "/",
        "/": "/",
    }


def _tool_filter(entry: _Section, excluded: list[str]) -> ToolFilter:
    # Some files describe the tools under "tools", and choose none.
    keys = [key for key in INCLUDE_KEYS if key != "tools" or _is_names(entry.members.get(key))]
    include = [names for key in keys if (names := entry.names(key)) is not None]
    exclude = [name for key in EXCLUDE_KEYS for name in entry.names(key) or ()]
    return ToolFilter(tuple(include), (*exclude, *excluded))


def _server(name: str, entry: _Section, host: dict[str, str], tools: ToolFilter) -> ServerConfig:
    if entry.members.get("envFile"):
        raise entry.fault('use "env" and ${NAME}, not "envFile"')
    env = _strings(entry.section("env"), host)
    variables = host | env
    kind = (entry.string("type", variables) or entry.string("transport", variables) or "").lower()
    url_key = next((key for key in ("serverUrl", "httpUrl") if entry.members.get(key)), "url")
    command, url = entry.string("command", variables), entry.string(url_key, variables)
    if command and not url and kind in ("", "stdio"):
        command, *args = _command_line(command, entry, variables)
        cwd = os.path.expanduser(entry.string("cwd", variables) or "") or None
        return LocalServer(name, os.path.expanduser(command), args, env, cwd, tools)
    if url and not command and kind in ("", "sse", *_HTTP_TYPES):
        if not url.startswith(("http://", "https://")):
            raise entry.fault("a URL must start with http(s)://")
        sse = kind == "sse" or (not kind and url.partition("?")[0].rstrip("/").endswith("/sse"))
        return RemoteServer(name, url, _strings(entry.section("headers"), variables), sse, tools)
    raise entry.fault('it needs a "command" (type stdio) or a "url" (type http or sse)')


def _strings(table: _Section, variables: dict[str, str]) -> dict[str, str]:
    """A value may use the ones above it, where the name is not already a variable."""
    values: dict[str, str] = {}
    for key in table.members:
        if (value := table.string(key, values | variables)) is not None:
            values[key] = value
    return values


def _command_line(command: str, entry: _Section, variables: dict[str, str]) -> list[str]:
    items = entry.members.get("args")
    if items is not None and not isinstance(items, list):
        raise entry.fault('"args" must be a list of strings')
    if not items and len(command.split()) > 1 and not shutil.which(command):
        try:
            return shlex.split(command)  # a whole command line, as some hosts allow
        except ValueError as error:
            raise entry.fault(f'"command": {error}') from None
    return [command, *(entry.expand("args", item, variables) for item in items or ())]
