"""Finds the program in a text that was pasted out of a message. Each line keeps its number.

Only a text that isn't Python comes here, so a valid program is never changed.
"""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator

_FENCE = re.compile(r"([ \t]*)(`{3,}|~{3,})[ \t]*([^`]*)")
_LEAD_IN = re.compile(r"""^[^`#"]*[:.] *(?=```py\w* *$)""")  # Prose on the line of a fence.
_CODE = re.compile(r"(?:import|from|def|class|for|while|if|with|try)\b|[\w., ]+ = |[\w.]+\(")
_TAG = "(?:code|i?python|execute(?:_i?python)?)>"
_THOUGHTS = re.compile(r"(?s)\s*<(think|thinking)>.*?</\1>")
_LAST_FENCE = re.compile(rf"(?:`{{3,}}(?:<end_code>)?|</{_TAG})\s*\Z")
_WRAPPED = re.compile(rf"(?s)(\s*)(?:`+(?:(?:python|py) )?|<{_TAG})(.*?)(?:`+|</{_TAG})\s*")
_PROMPT = re.compile(r"[ \t]*(?:>>>|\.\.\.|In \[\d*\]:|\.\.\.:)(?: |$)")
_PYTHON_LABEL = re.compile(r"(?i)\{?\.?(i?python[\d.]*|py3?|pycon|tool_code)(\}|:.+)?")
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
    if thoughts := _THOUGHTS.match(text):  # A draft in there would call the tools a second time.
        text = "\n" * thoughts[0].count("\n") + text[thoughts.end() :]
    text = _unquote(text)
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
    if line.lstrip().startswith("```"):
        return "Send Python code alone, without Markdown fences or other languages."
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


def _unquote(text: str) -> str:
    lines = text.split("\n")
    if _PROMPT.match(text.lstrip("\n")) or not all(line[:1] in ">" for line in lines):
        return text
    return "\n".join(line[1:].removeprefix(" ") for line in lines)


def _unwrap(text: str) -> Iterator[str]:
    lines = text.split("\n")
    fences = [at for at, line in enumerate(lines) if _find_fence(line)]
    before = "\n".join(lines[: fences[0]]) if fences else ""
    if len(fences) % 2 and not lines[fences[0]].strip("` ") and _does_something(before):
        yield before  # The prompt held the opening fence, and the model wrote on after the closing.
    # Otherwise the fence may be within a string, in a program that has some other fault.
    if fences and '"""' not in before and "'''" not in before:
        labelled = [*_label(lines)]
        wanted = "python" if any(label == "python" for label, _ in labelled) else ""
        yield _LAST_FENCE.sub("", "\n".join(x if label == wanted else "" for label, x in labelled))
        label, first = labelled[fences[0]]
        if label in ("python", ""):  # One block, with fences in its strings.
            yield "\n" * fences[0] + "\n".join([first, *lines[fences[0] + 1 : fences[-1]]])
    elif wrapped := _WRAPPED.fullmatch(text):
        yield wrapped[1] + wrapped[2]
    elif opening := re.search(f"^<({_TAG})$", text, re.MULTILINE):
        code = text[opening.end() :].partition(f"\n</{opening[1]}")[0]
        if not re.search("\"\"\"|'''", text[: opening.start()]):
            yield "\n" * text.count("\n", 0, opening.end()) + code
    if _LAST_FENCE.search(text):  # The prompt held the opening one.
        yield _LAST_FENCE.sub("", text)


def _find_fence(line: str) -> re.Match[str] | None:
    return _FENCE.fullmatch(_LEAD_IN.sub("", line))


def _does_something(text: str) -> bool:
    """Whether it is code. Prose such as `Sure` or `Answer: yes` is Python too."""
    return not _fault_in(text) and any(map(_CODE.match, text.split("\n")))


def _label(lines: list[str]) -> Iterator[tuple[str | None, str]]:
    """Give each line's code, with the label of its block. Outside a block that is None."""
    marks = indent = label = ""
    for line in lines:
        if marks:
            code, is_end, after = line.removesuffix("<end_code>").rstrip().partition(marks)
            is_last = is_end and not after.strip(marks) and "#" not in code
            yield label, (code if is_last else line).removeprefix(indent)
            marks = "" if is_last else marks
        elif fence := _find_fence(line):
            indent, marks, info = fence.groups()
            word, _, rest = info.partition(" ")
            is_python = _PYTHON_LABEL.fullmatch(word)
            code = rest.lstrip() if is_python else info
            code = code if _CODE.match(code) else ""  # Or else it is a title.
            label = "python" if is_python else "" if code else word
            yield label, code
        else:
            yield None, ""


def _unindent(text: str) -> Iterator[str]:
    yield text
    yield textwrap.dedent(text)
    yield re.sub(r"\A(\n*)[ \t]+", r"\1", text)
    lines = text.split("\n")
    if _PROMPT.match(text.lstrip("\n")):  # A transcript. The lines without a prompt are its output.
        yield "\n".join(line[m.end() :] if (m := _PROMPT.match(line)) else "" for line in lines)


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
