"""Finds the tokens, functions and statements of a C file. It relies on clang-format's layout."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

TOKEN = re.compile(
    r"""(?P<skip>/\*.*?\*/|//[^\n]*|^\#(?!define)[^\n]*)
      | (?P<define>^\#define(?:\\\n|/\*.*?\*/|[^\n])*)
      | (?P<string>"(?:\\.|[^"\\])*")
      | (?P<character>'(?:\\.|[^'\\])+')
      | (?P<number>\d[\w.]*)
      | (?P<word>\w+)
      | (?P<mark>\.\.\.|->|\+\+|--|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}
JUMPS = {"return", "break", "continue", "goto"}


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class Statement:
    kind: str  # "simple", "declaration" or "control"
    start: int
    end: int


@dataclass(frozen=True)
class Function:
    name: Token
    parameters: tuple[str, ...]
    start: int
    body: int  # just after its opening brace
    end: int
    statements: tuple[Statement, ...]  # an outer one comes before those inside it


def lex(text: str, offset: int = 0) -> list[Token]:
    """A #define is one token. Comments and other directives are left out."""
    return [
        Token(match.lastgroup or "", match[0], offset + match.start())
        for match in TOKEN.finditer(text)
        if match.lastgroup != "skip"
    ]


def step_over(tokens: list[Token], at: int) -> int:
    """The index after this token or, if it is an opening bracket, after its partner."""
    closer = CLOSERS.get(tokens[at].text)
    at += 1
    while closer and tokens[at].text != closer:
        at = step_over(tokens, at)
    return at + 1 if closer else at


def step_past(tokens: list[Token], at: int, stop: str) -> int:
    while tokens[at].text != stop:
        at = step_over(tokens, at)
    return at + 1


def is_declaration(first: Token, second: Token) -> bool:
    if first.kind != "word" or first.text in JUMPS:
        return False
    return first.text in ("enum", "struct", "union", "_Alignas") or (
        second.kind == "word" or second.text == "*"
    )


def read_statement(tokens: list[Token], at: int, found: list[Statement]) -> int:
    """Adds the statement and those inside it to `found`. Returns the index after it."""
    first = tokens[at]
    kind = "control"
    if first.text == "{":
        at += 1
        while tokens[at].text != "}":
            at = read_statement(tokens, at, found)
        return at + 1
    if first.text in ("case", "default"):
        return step_past(tokens, at, ":")
    # A space before a parenthesis marks `if`, `for`, `while`, `switch` and macros that are loops.
    has_condition = tokens[at + 1].text == "(" and tokens[at + 1].start > first.end
    if has_condition and first.text not in JUMPS:
        at = read_statement(tokens, step_over(tokens, at + 1), found)
        if first.text == "if" and tokens[at].text == "else":
            at = read_statement(tokens, at + 1, found)
    elif first.text == "do":
        at = step_past(tokens, read_statement(tokens, at + 1, found), ";")
    else:
        kind = "declaration" if is_declaration(first, tokens[at + 1]) else "simple"
        at = step_past(tokens, at, ";")
    found.append(Statement(kind, first.start, tokens[at - 1].end))
    return at


def name_parameters(tokens: list[Token]) -> Iterator[str]:
    """`tokens` are those after the opening parenthesis, with the closing one."""
    at, name = 0, ""
    while at < len(tokens):
        if tokens[at].text in (",", ")") and name != "void":
            yield name
        if tokens[at].kind == "word" or tokens[at].text == "...":
            name = tokens[at].text
        at = step_over(tokens, at)


def find_functions(text: str, tokens: list[Token]) -> Iterator[Function]:
    at = first = previous = 0
    while at < len(tokens):
        token, after = tokens[at], step_over(tokens, at)
        is_body = token.text == "{" and text[token.start - 1] == "\n"
        if is_body:
            found: list[Statement] = []
            read_statement(tokens, at, found)
            yield Function(
                tokens[previous - 1],
                tuple(name_parameters(tokens[previous + 1 : at])),
                tokens[first].start,
                token.end,
                tokens[after - 1].end,
                tuple(sorted(found, key=lambda statement: statement.start)),
            )
        if is_body or token.text == ";" or token.kind == "define":
            first = after
        previous, at = at, after
