"""Finds the program in a text that was pasted out of a message. Each line keeps its number.

Only a text that isn't Python comes here, so a valid program is never changed.
"""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator

_FENCE = re.compile(r"[ \t]*(`{3,}|~{3,})[ \t]*([^`\s]*)[^`]*")
_LAST_FENCE = re.compile(r"(?:`{3,}(?:<end_code>)?|</code>)\s*\Z")
_WRAPPED = re.compile(r"(\s*)(?:`+(?:(?:python|py) )?|<code>)(.*?)(?:`+|</code>)\s*", re.DOTALL)
_PROMPT = re.compile(r"[ \t]*(?:>>>|\.\.\.|In \[\d*\]:|\.\.\.:)(?: |$)")
_PYTHON_LABEL = re.compile(r"\{?\.?(i?python[\d.]*|py3?|pycon|tool_code)\}?", re.IGNORECASE)
_COMMAND = re.compile(r"\s*(?:\w+\s*=\s*)?(!|%%?(?=[a-zA-Z])|(?=pip3? install ))(.*)")
_INSTALL = re.compile(r"\b(pip3?|conda|uv|apt|apt-get)\b")

# What word processors and web pages put in place of plain characters.
_QUOTES = {"\u201c": '\u201d"', "\u201d": '\u201d"', "\u2018": "\u2019'", "\u2019": "\u2019'"}
_LOOKALIKES = {
    **dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff", ""),
    "\u2212": "-",
}


def find_program(text: str) -> str:
    """Return the first reading that is Python. Failing that, the likeliest, to show its error."""
    readings = [each for each in _unwrap(text) if each.strip()]
    for reading in [*readings, text]:
        for candidate in map(_plain_characters, _unindent(reading)):
            if candidate.strip() and not _fault_in(candidate):
                return candidate
    return textwrap.dedent(readings[0]) if readings else text


def explain(error: SyntaxError) -> str | None:
    """Say what to do about a line that is meant for a notebook or a shell."""
    line = error.text or ""
    if command := _COMMAND.match(line):
        if _INSTALL.search(command[2]):
            return "Nothing can be installed here. Remove that line, and import what is provided."
        if command[1] == "!":
            return "There is no shell. Do it in Python, with os, pathlib or shutil."
        return "Notebook magics are not Python. Remove that one; plt.show() works without any."
    if "line continuation" in str(error.msg) and "\\n" in line:
        return "The program has \\n where it should have line breaks. It was escaped twice."
    return None


def _fault_in(text: str) -> SyntaxError | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError as error:
        return error
    return None


def _unwrap(text: str) -> Iterator[str]:
    lines = text.split("\n")
    first = next((at for at, line in enumerate(lines) if _FENCE.fullmatch(line)), None)
    before = "\n".join(lines[:first])
    # Otherwise the fence may be within a string, in a program that has some other fault.
    if first is not None and '"""' not in before and "'''" not in before:
        yield _LAST_FENCE.sub("", _fenced(lines))
        last = max(at for at, line in enumerate(lines) if _FENCE.fullmatch(line))
        if _is_python(lines[first]):  # One block, with fences in its strings.
            yield "\n" * (first + 1) + "\n".join(lines[first + 1 : last])
    elif wrapped := _WRAPPED.fullmatch(text):
        yield wrapped[1] + wrapped[2]
    elif opening := re.search(r"^<code>$", text, re.MULTILINE):
        code = text[opening.end() :].partition("\n</code>")[0]
        if not re.search("\"\"\"|'''", text[: opening.start()]):
            yield "\n" * text.count("\n", 0, opening.end()) + code
    if _LAST_FENCE.search(text):  # The prompt held the opening one.
        yield _LAST_FENCE.sub("", text)


def _is_python(fence_line: str) -> bool:
    label = fence_line.strip().lstrip("`~").split()
    return not label or bool(_PYTHON_LABEL.fullmatch(label[0]))


def _fenced(lines: list[str]) -> str:
    """Keep the blocks that are labelled as Python or, if there is none, those without a label."""
    labels: list[str | None] = []
    marks, label = "", None
    for line in lines:
        fence = _FENCE.fullmatch(line.removesuffix("<end_code>"))
        if fence and not marks:
            marks, label = fence[1], "python" if _PYTHON_LABEL.fullmatch(fence[2]) else fence[2]
            labels.append(None)
        elif fence and fence[1].startswith(marks) and not fence[2]:
            marks, label = "", None
            labels.append(None)
        else:
            labels.append(label)
    wanted = "python" if "python" in labels else ""
    return "\n".join(line if its == wanted else "" for line, its in zip(lines, labels, strict=True))


def _unindent(text: str) -> Iterator[str]:
    yield text
    yield textwrap.dedent(text)
    yield re.sub(r"\A(\n*)[ \t]+", r"\1", text)
    lines = text.split("\n")
    if _PROMPT.match(text.lstrip("\n")):  # A transcript. The lines without a prompt are its output.
        yield "\n".join(line[m.end() :] if (m := _PROMPT.match(line)) else "" for line in lines)
    elif all(line.startswith(">") for line in lines if line):
        yield "\n".join(line[1:].removeprefix(" ") for line in lines)


def _plain_characters(text: str) -> str:
    """Replace only those that Python trips over, so that strings and comments keep theirs."""
    while not text.isascii() and (fault := _fault_in(text)):
        point = re.search(r"^invalid .*character .*U\+([0-9A-F]+)", str(fault.msg))
        if not point or not fault.lineno or not fault.offset:
            break
        lines, odd = text.split("\n"), chr(int(point[1], 16))
        line = lines[fault.lineno - 1]
        at = line.rfind(odd, 0, fault.offset)
        rest = line[at + 1 :]
        if at >= 0 and odd in _QUOTES:
            closing, plain = _QUOTES[odd][0], _QUOTES[odd][1]
            inside, found, after = rest.partition(closing)
            lines[fault.lineno - 1] = line[:at] + plain + inside + (plain if found else "") + after
        elif at >= 0 and odd in _LOOKALIKES:
            lines[fault.lineno - 1] = line[:at] + _LOOKALIKES[odd] + rest
        else:
            break
        text = "\n".join(lines)
    return text
