"""Reads an mcpServers file as MCP hosts and their users write it."""

import json
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 64 << 20  # some hosts keep their history in the same file

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*[\s\S]*?\*/)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[]}}])")
_OBJECT_TOKEN = re.compile(rf"{_STRING}(\s*+:)?|[{{}}]")
_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]*?)(?::-([^{}]*))?\}")
_HTTP_TYPES = ("http", "streamable-http", "streamable_http", "streamablehttp")


class ConfigError(Exception):
    """What is wrong with the configuration, and where."""


@dataclass(frozen=True)
class LocalServer:
    name: str
    command: str
    args: list[str]
    env: dict[str, str]
    cwd: str | None


@dataclass(frozen=True)
class RemoteServer:
    name: str
    url: str
    headers: dict[str, str]
    sse: bool


ServerConfig = LocalServer | RemoteServer


@dataclass
class _Object:
    """A JSON object that knows where its keys are."""

    offset: int
    offsets: list[int] = field(default_factory=list)
    pairs: list[tuple[str, Any]] = field(default_factory=list)

    def get(self, key: str) -> Any:
        return next((value for name, value in self.pairs if name == key), None)

    def offset_of(self, key: str | None) -> int:
        found = (at for at, (name, _) in zip(self.offsets, self.pairs, strict=True) if name == key)
        return next(found, self.offset)


def read_servers(path: Path) -> list[ServerConfig]:
    """The enabled servers, less glovebox-mcp itself: the file may be the host's own."""
    return _Reader(path).servers()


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


def _blank(match: re.Match[str]) -> str:
    """Leaves a string alone, and turns anything else into spaces, so that no position moves."""
    return re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0]


def _objects_in_closing_order(text: str) -> list[_Object]:
    """That is the order in which the JSON parser hands them to its hook."""
    closed, unclosed = [], []
    for token in _OBJECT_TOKEN.finditer(text):
        if token[0] == "{":
            unclosed.append(_Object(token.start()))
        elif token[0] == "}":
            closed.append(unclosed.pop())
        elif token[1]:
            unclosed[-1].offsets.append(token.start())
    return closed


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, _read_text(path)))

    def servers(self) -> list[ServerConfig]:
        table = self._server_table(self._parse())
        servers = []
        for name, _ in table.pairs:
            entry = self._object(table, name)
            if self._flag(entry, "disabled", False) or not self._flag(entry, "enabled", True):
                continue
            server = self._server(name, entry)
            if not _is_glovebox(server):
                servers.append(server)
        return servers

    def _fault(self, offset: int, message: str) -> ConfigError:
        line = self._text.count("\n", 0, offset) + 1
        return ConfigError(f"{self._path}:{line}: {message}")

    def _parse(self) -> object:
        if not self._text.strip():
            raise self._fault(0, "the file is empty")
        try:
            json.loads(self._text)
        except json.JSONDecodeError as error:
            raise self._fault(error.pos, f"not JSON at column {error.colno}: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            raise self._fault(0, f"not usable JSON: {error}") from None
        objects = iter(_objects_in_closing_order(self._text))

        def located(pairs: list[tuple[str, Any]]) -> _Object:
            found = next(objects)
            found.pairs = pairs
            return found

        # Numbers become arguments and variables, so they keep their spelling.
        return json.loads(self._text, object_pairs_hook=located, parse_int=str, parse_float=str)

    def _server_table(self, root: object) -> _Object:
        if isinstance(root, _Object):
            self._refuse_duplicates(root)
            keys = [key for key in ("mcpServers", "servers") if root.get(key) is not None]
            if len(keys) > 1:
                raise self._fault(root.offset_of("servers"), 'keep "mcpServers" or "servers"')
            if keys:
                return self._object(root, keys[0])
            if root.get("mcp") is not None:  # VS Code's settings.json
                return self._server_table(root.get("mcp"))
        offset = root.offset if isinstance(root, _Object) else 0
        raise self._fault(offset, 'expected an object with the key "mcpServers" or "servers"')

    def _server(self, name: str, entry: _Object) -> ServerConfig:
        kind = (self._string(entry, "type") or self._string(entry, "transport") or "").lower()
        url_key = next((key for key in ("serverUrl", "httpUrl") if entry.get(key)), "url")
        command, url = self._string(entry, "command"), self._string(entry, url_key)
        if entry.get("envFile"):
            raise self._fault(entry.offset_of("envFile"), 'use "env" and ${NAME}, not "envFile"')
        if command and not url and kind in ("", "stdio"):
            return self._local_server(name, command, entry)
        if url and not command and kind in ("", "sse", *_HTTP_TYPES):
            if not url.startswith(("http://", "https://")):
                raise self._fault(entry.offset_of(url_key), "a URL must start with http(s)://")
            sse = kind == "sse" or (not kind and url.partition("?")[0].rstrip("/").endswith("/sse"))
            return RemoteServer(name, url, self._strings(entry, "headers"), sse)
        raise self._fault(
            entry.offset, f'{name!r} needs a "command" (type stdio) or a "url" (type http or sse)'
        )

    def _local_server(self, name: str, command: str, entry: _Object) -> LocalServer:
        offset = entry.offset_of("args")
        items = [] if entry.get("args") is None else entry.get("args")
        if not isinstance(items, list):
            raise self._fault(offset, '"args" must be a list of strings')
        args = [self._expand(item, offset, "args") for item in items]
        if not args and len(command.split()) > 1 and not shutil.which(command):
            try:
                command, *args = shlex.split(command)  # a whole command line, as some hosts allow
            except ValueError as error:
                raise self._fault(entry.offset_of("command"), f'"command": {error}') from None
        cwd = self._string(entry, "cwd")
        return LocalServer(
            name=name,
            command=os.path.expanduser(command),
            args=args,
            env=self._strings(entry, "env"),
            cwd=os.path.expanduser(cwd) if cwd else None,
        )

    def _object(self, parent: _Object, key: str) -> _Object:
        value = parent.get(key)
        if not isinstance(value, _Object):
            raise self._fault(parent.offset_of(key), f"{key!r} must be an object")
        self._refuse_duplicates(value)
        return value

    def _refuse_duplicates(self, value: _Object) -> None:
        seen = set()
        for offset, (key, _) in zip(value.offsets, value.pairs, strict=True):
            if key in seen:
                raise self._fault(offset, f"{key!r} appears twice")
            seen.add(key)

    def _flag(self, parent: _Object, key: str, default: bool) -> bool:
        value = parent.get(key)
        if value is not None and not isinstance(value, bool):
            raise self._fault(parent.offset_of(key), f"{key!r} must be true or false")
        return default if value is None else value

    def _string(self, parent: _Object, key: str) -> str | None:
        value = parent.get(key)
        return None if value is None else self._expand(value, parent.offset_of(key), key)

    def _strings(self, parent: _Object, key: str) -> dict[str, str]:
        if parent.get(key) is None:
            return {}
        table = self._object(parent, key)
        values = {name: self._string(table, name) for name, _ in table.pairs}
        return {name: value for name, value in values.items() if value is not None}

    def _expand(self, value: object, offset: int, key: str) -> str:
        if isinstance(value, bool):
            return json.dumps(value)
        if not isinstance(value, str):
            raise self._fault(offset, f"expected a string in {key!r}")

        def substitute(match: re.Match[str]) -> str:
            name, default = match.groups()
            found = self._variable(name)
            if default is not None:
                return found or default
            if found is None:
                raise self._fault(offset, f"{match[0]!r} is not a variable of the environment")
            return found

        return _VARIABLE.sub(substitute, value)

    def _variable(self, name: str) -> str | None:
        if name == "userHome":
            return str(Path.home())
        if name == "workspaceFolder":
            folder = self._path.absolute().parent
            return str(folder.parent if folder.name in (".vscode", ".cursor") else folder)
        return os.environ.get(name)


def _is_glovebox(server: ServerConfig) -> bool:
    return isinstance(server, LocalServer) and Path(server.command).name == "glovebox-mcp"
