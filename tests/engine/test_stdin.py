"""The request's `stdin` is descriptor 0."""

import pytest
from harness import cli

TEXT = "3 é\nsecond\n"


@pytest.mark.parametrize(
    "code",
    [
        "input() + '\\n' + input() + '\\n'",
        "open(0).read()",
        "open('/dev/stdin').read()",
        "sys.stdin.read()",
        "''.join(sys.stdin)",
        "sys.stdin.buffer.read().decode()",
        "os.read(0, os.fstat(0).st_size).decode()",
        "os.fdopen(0).read()",
        "''.join(fileinput.input())",
    ],
)
def test_the_usual_ways_to_read(box, code):
    assert box.value(f"import fileinput, os, sys\n{code}", stdin=TEXT) == TEXT


def test_input_shows_its_prompt_and_meets_the_end(box):
    result = box.run("input('Name? ')", stdin="")
    assert (result["stdout"], result["error"]["type"]) == ("Name? ", "EOFError")


def test_without_stdin_it_is_empty_and_input_says_why(box):
    assert box.value("open(0).read()") == ""
    assert "no stdin" in box.error("input()")["message"]


def test_it_leaves_no_file_in_the_folder(box):
    assert box.value("import os\nos.listdir()", stdin=TEXT) == ["out"]


def test_a_step_replaces_what_the_last_left_unread(session):
    code = "import sys\nread = sys.stdin.readline\nread()"
    assert session.value(code, stdin="a\nb\nc\n") == "a\n"
    assert session.value("read()") == "b\n"
    assert session.value("read()", stdin="d\ne\n") == "d\n"
    assert session.value("open(0).read()", stdin="f") == "f"
    session.run("kept = open('kept', 'w+')\nsys.stdin.close()")
    assert session.value("[input(), kept.read()]", stdin="g") == ["g", ""]


def test_any_bytes_cross_as_a_transfer(tmp_path):
    (tmp_path / "in").write_bytes(bytes(range(256)) * 20_000)
    program = "import sys\nprint(sys.stdin.buffer.read() == bytes(range(256)) * 20_000)"
    assert cli("run", "--stdin", tmp_path / "in", "-", input=program).stdout == "True\n"


@pytest.mark.parametrize("params", [{"stdin": "\ud800"}, {"stdin": "", "transfers": {"stdin": 0}}])
def test_bad_stdin_is_refused(box, params):
    error = box.error("pass", **params)
    assert (error["type"], "stdin" in error["message"]) == ("InvalidRequest", True)
