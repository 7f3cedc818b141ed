"""Prints the tables that the C enforces, for `glovebox policy`."""

import errno
import json
import os
import sys
import textwrap
from typing import Any

from . import describe_language

Mount = tuple[bytes, int, str]
Call = tuple[str, str, int, tuple[str | None, int, int, int], str]


def _mounts(rows: list[Mount]) -> list[dict[str, str]]:
    shown = [
        (os.fsdecode(path), "device" if is_device else "read-only", reason)
        for path, is_device, reason in rows
    ]
    made = [
        ("/etc/passwd", "read-only", "made up, with one user"),
        ("/etc/group", "read-only", "made up, with one group"),
        ("/tmp", "scratch", "private working and home folder"),
    ]
    return [dict(zip(("path", "access", "reason"), row, strict=True)) for row in shown + made]


def _verdict(action: str, error: int) -> str:
    if action != "errno":
        return action
    return errno.errorcode[error] if error else "pretend"


def _rules(rows: list[Call]) -> list[dict[str, Any]]:
    rules = []
    for calls, action, error, (test, argument, mask, value), reason in rows:
        when = test and {"argument": argument, "mask": mask, "test": test, "value": value}
        verdict = _verdict(action, error)
        rules.append({"calls": calls.split(), "when": when, "verdict": verdict, "reason": reason})
    return rules


def _wrap(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent=" " * 11)


def _rule_line(rule: dict[str, Any]) -> str:
    when = rule["when"]
    condition = " if arg{argument} & {mask:#x} {test} {value:#x}".format(**when) if when else ""
    return _wrap(f"{rule['verdict']:8} {' '.join(rule['calls'])}{condition}: {rule['reason']}")


def _as_text(policy: dict[str, Any]) -> str:
    calls = policy["syscalls"]
    lines = [f"Mounts (Landlock {'repeats them' if policy['landlock'] else 'is waived'})"]
    for mount in policy["mounts"]:
        lines.append(f"  {mount['access']:10}{ascii(mount['path'])[1:-1]}: {mount['reason']}")
    lines += ["", f"System calls ({calls['mode']}; the first row that matches decides)"]
    lines += map(_rule_line, calls["rules"])
    lines.append(f"  {'kill':8} any call through another ABI")
    lines.append(f"  {'ENOSYS':8} any call numbered above {calls['newest_call']}")
    lines += [f"  {calls['default']:8} anything else", "", "Limits"]
    lines += (
        f"  {name:20}{value}" for name, value in (policy["limits"] | policy["rlimits"]).items()
    )
    for title in ("imports", "builtins"):
        names = "all (--unrestricted)" if policy["unrestricted"] else " ".join(policy[title])
        lines += ["", title.capitalize(), textwrap.indent(textwrap.fill(names, 98), "  ")]
    return "\n".join(lines)


def show(
    arguments: list[str],
    mounts: list[Mount],
    calls: list[Call],
    rlimits: list[tuple[str, int]],
    newest_call: int,
) -> None:
    settings = dict(argument.split("=", 1) for argument in arguments)
    denylist = "syscalls=denylist" in arguments
    policy = {
        "mounts": _mounts(mounts),
        "landlock": "no-landlock" not in settings,
        "syscalls": {
            "mode": "denylist" if denylist else "allowlist",
            "default": "allow" if denylist else "ENOSYS",
            "newest_call": newest_call,
            "rules": _rules(calls),
        },
        "limits": json.loads(settings["limits"]),
        "rlimits": dict(rlimits),
        **describe_language(arguments),
    }
    print(json.dumps(policy) if "json" in settings else _as_text(policy))
    sys.stdout.flush()
