"""Program text as it comes out of a message."""

import pytest

CODE = "x = 'a “b”'\nif x:\n    print(x)\nraise ValueError(x)"


def each_line(prefix):
    return "\n".join(prefix + line for line in CODE.split("\n"))


FORMS = {
    "fence": f"```python\n{CODE}\n```",
    "fence, CRLF": f"```python\n{CODE}\n```\n".replace("\n", "\r\n"),
    "no label": f"\n```\n{CODE}\n```\n",
    "tildes": f"~~~py\n{CODE}\n~~~",
    "a title": f'```Python title="a.py"\n{CODE}\n```',
    "unclosed": f"```python\n{CODE}\n",
    "unopened": f"{CODE}\n```",
    "closed on the last line": f"```python\n{CODE}```",
    "an end mark": f"```py\n{CODE}\n```<end_code>",
    "prose": f"Here's the code:\n\n```python\n{CODE}\n```\nThat's all.",
    "other blocks": f"```sh\npip install x\n```\n```python\n{CODE}\n```\n```\nits output\n```",
    "prose on the opening line": f"Here's the code: ```python\n{CODE}\n```\nDone",
    "code on the opening line": f"```python {CODE}\n```",
    "code on both fences' lines": f"Try\n```{CODE}```\nDone",
    "a file's name in the label": f"```python:a.py\n{CODE}\n```",
    "unopened, then prose": f"{CODE}\n```\nDone",
    "unopened, then output": f"{CODE}\n```\nOutput\n```\n1\n```",
    "unclosed, after a word": f"Sure\n```\n{CODE}",
    "one block in a list": f"```py\ny = 1\n```\n- Then\n  ```py\n{each_line('  ')}\n  ```",
    "a quoted fence": f"> ```python\n{each_line('> ')}\n> ```",
    "a comment that ends in a fence": f"```python\ny = 1  # Strip the ```\n{CODE}\n```",
    "two blocks": f"```python\ny = 1\n```\nThen:\n```python\n{CODE}\n```",
    "in a list": f"1. Run:\n   ```python\n{each_line('   ')}\n   ```",
    "other tags": f"Let me see.\n<execute_ipython>\n{CODE}\n</execute_ipython>\nDone",
    "a draft": f"<think>\nSo:\n```python\nexit(3)\n```\n</think>\n```python\n{CODE}\n```",
    "thoughts, then bare code": f"<think>\nIt's easy.\n</think>\n{CODE}",
    "tags": f"Thought: easy.\n<code>\n{CODE}\n</code>",
    "backticks": f"`{CODE}`",
    "only the label": f"python\n{CODE}",
    "indented": each_line("    "),
    "a leading space": f" {CODE}",
    "quoted": each_line("> "),
    "prompts": ">>> x = 'a “b”'\n>>> if x:\n...     print(x)\na b\n>>> raise ValueError(x)",
    "no-break spaces": CODE.replace("    ", "\xa0" * 4).replace("x =", "\u200bx\xa0="),
    "curly quotes": CODE.replace("'a “b”'", "\u2018a “b”\u2019"),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_runs_with_true_line_numbers(box, form):
    result = box.result(FORMS[form]) if form == "indented" else box.run(FORMS[form])
    assert (result["stdout"], result["error"]["type"]) == ("a “b”\n", "ValueError")
    number = next(n for n, line in enumerate(FORMS[form].split("\n"), 1) if "raise" in line)
    assert f"line {number}, in <module>\n    raise ValueError(x)\n" in result["error"]["traceback"]


def test_a_fenced_program_may_hold_fences(box):
    assert box.value("```python\ntext = '''\n```\nx\n```\n'''\ntext\n```") == "\n```\nx\n```\n"


@pytest.mark.parametrize("quotes", ['"""', "'''"])
def test_a_block_in_a_string_of_a_broken_program_never_runs(box, quotes):
    result = box.run(f"text = {quotes}\n```python\nprint('ran')\n```\n{quotes}\nx = = 1")
    assert (result["stdout"], result["error"]["type"]) == ("", "SyntaxError")
    assert "line 6" in result["error"]["message"]


def test_a_fence_in_a_comment_of_a_broken_program_opens_no_block(box):
    result = box.run("x = = 1\n# Answer so: ```python\nprint('ran')")
    assert (result["stdout"], result["error"]["type"]) == ("", "SyntaxError")


def test_a_fault_in_a_fenced_program_is_shown_at_its_line(box):
    traceback = box.error("Try:\n```python\nx = 1\ny = = 2\n```")["traceback"]
    assert "line 4\n    y = = 2\n" in traceback


@pytest.mark.parametrize("text", ["```\n```", "```bash\nls\n```", "No code here."])
def test_a_text_without_a_program_is_an_error(box, text):
    assert box.error(text)["type"] == "SyntaxError"


def test_a_block_in_another_language_gets_advice(box):
    assert "Send Python code alone" in box.error("```bash\nls\n```")["message"]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("!pip install pandas", "Nothing can be installed"),
        ("%pip install pandas", "Nothing can be installed"),
        ("pip install pandas", "Nothing can be installed"),
        ("!ls -l", "no shell"),
        ("names = !ls", "no shell"),
        ("%matplotlib inline", "magics"),
        ("%%time", "magics"),
        (r"import os\nprint(1)", "escaped twice"),
    ],
)
@pytest.mark.parametrize("wrapping", ["{}", "```python\n{}\n```"])
def test_a_line_for_a_notebook_gets_advice(box, wrapping, line, advice):
    result = box.run(wrapping.format(f"print('ran')\n{line}"))
    assert (result["stdout"], result["error"]["type"]) == ("", "SyntaxError")
    assert advice in result["error"]["message"]
