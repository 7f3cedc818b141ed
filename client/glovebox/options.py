"""The options that Sandbox and AsyncSandbox share."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypedDict, TypeVar

from .tools import Tool

StrPath = str | os.PathLike[str]
Tools = Iterable[Tool | Callable[..., Any]] | Mapping[str, Callable[..., Any]]
Approve = Callable[[str, dict[str, Any]], bool | Awaitable[bool]]
OnOutput = Callable[[str, str], object]
Content = bytes | str | os.PathLike[str]
Files = Mapping[str, Content] | Iterable[StrPath] | StrPath
Callback = TypeVar("Callback")


class Limits(TypedDict, total=False):
    """The broker's limits, named as its flags are."""

    timeout_ms: int
    deadline_ms: int
    memory_mb: int
    scratch_mb: int
    max_message_bytes: int
    max_output_bytes: int
    max_tool_calls: int
    max_threads: int


def checked_limits(limits: Limits | None) -> dict[str, int]:
    checked = {}
    for name, value in (limits or {}).items():
        if name not in Limits.__annotations__:
            raise ValueError(f"no limit is named {name!r}; use {', '.join(Limits.__annotations__)}")
        if type(value) is not int or value < 0:
            raise ValueError(f"the limit {name} must be a whole number, not {value!r}")
        checked[name] = value
    return checked


def checked_count(option: str, value: object, *, least: int) -> int:
    if type(value) is not int or value < least:
        raise ValueError(f"{option} must be a whole number from {least} up, not {value!r}")
    return value


def checked_callback(option: str, value: Callback) -> Callback:
    """Otherwise the mistake would show only in the middle of a run."""
    if value is not None and not callable(value):
        raise TypeError(f"{option} must be a function, not {type(value).__name__}")
    return value


def lowered(limits: Mapping[str, int], lower: Mapping[str, int]) -> dict[str, int]:
    return {**limits} | {name: min(n, limits[name]) for name, n in lower.items() if name in limits}


def limit_flags(limits: Mapping[str, int]) -> list[str]:
    return [word for name, n in limits.items() for word in ("--" + name.replace("_", "-"), str(n))]


def words(option: str, values: Iterable[StrPath]) -> list[str]:
    if isinstance(values, str | os.PathLike):
        raise TypeError(f"{option} takes a list, as in {option}=[{os.fspath(values)!r}]")
    return [os.fspath(value) for value in values]
