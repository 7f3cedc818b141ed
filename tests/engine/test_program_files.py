"""`glovebox run` on files as editors save them."""

import json

import pytest
from harness import cli

TEXT = 'text = """café\ncrème"""\nprint(text, len(text))\nraise ValueError("é")\n'
CODING = "# -*- coding: {} -*-\n"
FORMS = {
    "plain": ("\n" + TEXT).encode(),
    "no final newline": ("\n" + TEXT.rstrip()).encode(),
    "BOM": ("\n" + TEXT).encode("utf-8-sig"),
    "CRLF": ("\n" + TEXT).replace("\n", "\r\n").encode(),
    "CR": ("\n" + TEXT).replace("\n", "\r").encode(),
    "shebang": ("#!/usr/bin/env python3\n" + TEXT).encode(),
    "UTF-8 coding line": (CODING.format("utf-8") + TEXT).encode(),
    "Latin-1 coding line": (CODING.format("latin-1") + TEXT).encode("latin-1"),
    "Windows": (CODING.format("cp1252") + TEXT).replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": ("\r\n" + TEXT).encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff\n" + TEXT).encode("utf-16-be"),
}


def run(*arguments, program):
    return cli("run", *arguments, "-", input=program, text=False)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(form):
    done = run(program=FORMS[form])
    assert (done.returncode, done.stdout.decode()) == (1, "café\ncrème 10\n")
    assert done.stderr.decode() == (
        "Traceback (most recent call last):\n"
        '  File "<program>", line 5, in <module>\n'
        '    raise ValueError("é")\n'
        "ValueError: é\n"
    )


@pytest.mark.parametrize("first_line", ["", CODING.format("utf-8"), CODING.format("klingon")])
def test_an_unknown_encoding_is_not_guessed(first_line):
    done = run(program=(first_line + TEXT).encode("latin-1"))
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"coding line" in done.stderr


def test_inputs_and_files_go_in_and_out(tmp_path):
    (tmp_path / "data.txt").write_text("abc")
    program = b"open('out/sub.txt', 'w').write(open('data.txt').read() * options['times'])"
    flags = ["--input", 'options={"times": 2}', "--file", tmp_path / "data.txt"]
    done = run("--json", *flags, "--out", tmp_path / "results", program=program)
    assert json.loads(done.stdout)["result"]["value"] == 6
    assert (tmp_path / "results/sub.txt").read_text() == "abcabc"
