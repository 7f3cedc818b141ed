"""Every system call's verdict in a live executor is the one that `glovebox policy` prints."""

import errno
import json
import platform

import pytest
from harness import Stdio, cli

from .supervisor import PASSED, PROGRAM, name_of, number_of, watch_magic_calls

HIGHEST = 1023
# The kernel passes these two by every filter. Outside a uprobe's trampoline they only fail.
UNFILTERABLE = {335, 336} if platform.machine() == "x86_64" else set()


def matches(when, arguments):
    if not when:
        return True
    return (arguments[when["argument"]] & when["mask"] == when["value"]) == (when["test"] == "==")


def verdict(policy, number, arguments):
    for rule in policy["rules"]:
        if name_of(number) in rule["calls"] and matches(rule["when"], arguments):
            return rule["verdict"]
    return "ENOSYS" if number > policy["newest_call"] else policy["default"]


def list_calls(policy):
    calls = [(number, [0] * 5) for number in range(HIGHEST + 1) if number not in UNFILTERABLE]
    for rule in (rule for rule in policy["rules"] if rule["when"]):
        value, place = rule["when"]["value"], rule["when"]["argument"]
        stray = rule["when"]["mask"] & -rule["when"]["mask"]  # the lowest bit that counts
        for edge in (
            value,
            value ^ stray,
            value + 1,
            value ^ 1 << 31,
            value | 1 << 32,
            value << 32,
        ):
            arguments = [edge if index == place else 0 for index in range(5)]
            calls += [(number_of(name), arguments) for name in rule["calls"]]
    return calls


def as_result(name):
    return {"allow": PASSED, "pretend": 0}.get(name) if name.islower() else -getattr(errno, name)


@pytest.mark.parametrize("mode", ["strict", "allowlist", "denylist"])
def test_every_call_has_its_printed_verdict(mode):
    policy = json.loads(cli("policy", "--json", "--syscalls", mode).stdout)["syscalls"]
    judged = [(call, verdict(policy, *call)) for call in list_calls(policy)]
    survivable = [(call, name) for call, name in judged if name != "kill"]
    deadly = [call for call, name in judged if name == "kill"]
    assert len(deadly) > 15 and {name for _, name in survivable} >= {"allow", "EPERM", "ENOSYS"}

    with Stdio("--unrestricted", "--syscalls", mode, preexec_fn=watch_magic_calls()) as broker:
        results = broker.result(PROGRAM, inputs={"calls": [call for call, _ in survivable]})[
            "value"
        ]
        wrong = [
            (name_of(call[0]), call, name, result)
            for (call, name), result in zip(survivable, results, strict=True)
            if result != as_result(name)
        ]
        assert wrong == []
        for call in deadly:
            response = broker.execute(PROGRAM, inputs={"calls": [call]})
            assert response.get("error", {}).get("code") == -32006, name_of(call[0])
