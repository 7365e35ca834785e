"""R's expressions as trees. They are only ever read, never run as code."""

import re
from collections import deque
from dataclasses import dataclass
from typing import TypeAlias


class FormulaError(ValueError):
    """Says what is wrong. Whoever catches it says in which argument."""


@dataclass(frozen=True)
class Name:
    text: str


@dataclass(frozen=True)
class Call:
    """Of a function, an operator or "(", as in R."""

    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[str, ...] = ()
    """A function has one for each argument, which is empty for one that goes by its place."""


Node: TypeAlias = Name | Call | bool | float | str

# R's ?Syntax, from the loosest to the tightest.
_RANKS = ["~", "| ||", "&", "!", "== != < > <= >=", "+ -", "* /", "%% %/% %in%", ":", "sign", "^"]
_RANK = {operator: rank for rank, row in enumerate(_RANKS, 1) for operator in row.split()}
_PREFIX_RANK = {"~": _RANK["~"], "!": _RANK.pop("!"), **dict.fromkeys("+-", _RANK.pop("sign"))}
_UNSPACED = ("^", "/", ":", "%%", "%/%")
_LOGICAL = {"TRUE": True, "FALSE": False}

LETTER = r"(?:[\w.]|[^\x00-\x7f\s])"
_NAME = rf"(?!\.?[0-9]){LETTER}+"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?!{LETTER}))
    |(?P<name>{_NAME}(?:::{_NAME})?)
    |(?P<backticked>`(?:\\.|[^`\\])+`)
    |(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    |(?P<symbol>%[^%\s]*%|[=!<>]=|\*\*|&&|\|\||{LETTER}+|\S)""",
    re.VERBOSE,
)


def parse(text: str) -> Node:
    parser = _Parser(text)
    tree = parser.expression()
    parser.expect("")
    return tree


def deparse(node: Node) -> str:
    """As R writes it, and so as R names a model's columns."""
    match node:
        case Name(text):
            return quoted(text)
        case Call("(", (inner,)):
            return f"({deparse(inner)})"
        case Call(operator, (operand,), ()):
            return operator + " " * (operator == "~") + deparse(operand)
        case Call(operator, (left, right), ()):
            space = " " * (operator not in _UNSPACED)
            return deparse(left) + space + operator + space + deparse(right)
        case Call(function, arguments, keywords):
            given = zip(keywords, map(deparse, arguments), strict=True)
            return f"{function}({', '.join(f'{k} = {v}' if k else v for k, v in given)})"
        case bool():
            return str(node).upper()
        case str():
            return _enclosed(node, '"')
    return min(f"{node:.15g}", re.sub(r"\.?0*e", "e", f"{node:.14e}"), key=len)


def quoted(name: str) -> str:
    """A column's name, in backticks where R needs them."""
    is_plain = re.fullmatch(r"(?![0-9_]|\.[0-9]|\.$)[\w.]+", name) and name not in _LOGICAL
    return name if is_plain else _enclosed(name, "`")


def names_in(node: Node) -> set[str]:
    if isinstance(node, Call):
        return set().union(*map(names_in, node.arguments))
    return {node.text} if isinstance(node, Name) else set()


def _enclosed(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _unquoted(token: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return escape[3] or chr(int(escape[1] or escape[2], 16))

    # R deparses a letter that its locale lacks as <U+00FC>.
    return re.sub(r"\\u([0-9a-fA-F]{4})|<U\+([0-9A-F]{4})>|\\(.)", character, token[1:-1])


class _Parser:
    def __init__(self, text: str) -> None:
        found = [(str(token.lastgroup), token[0]) for token in _TOKEN.finditer(text)]
        self.tokens = deque((kind, "^" if word == "**" else word) for kind, word in found)

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[ahead][1] if ahead < len(self.tokens) else ""

    def take(self) -> tuple[str, str]:
        return self.tokens.popleft() if self.tokens else ("", "")

    def expect(self, wanted: str) -> None:
        if (word := self.take()[1]) != wanted:
            raise _unexpected(word)

    def expression(self, floor: int = 0) -> Node:
        """Up to the first operator that binds no tighter than `floor`."""
        left = self.operand()
        while (rank := _RANK.get(self.peek(), 0)) > floor:
            operator = self.take()[1]
            left = Call(operator, (left, self.expression(rank - (operator == "^"))))
        return left

    def operand(self) -> Node:
        kind, word = self.take()
        if kind == "number":
            return float(word.removesuffix("L"))
        if kind == "text":
            return _unquoted(word)
        if kind == "backticked":
            return Name(_unquoted(word))
        if kind == "name":
            return self.call(word) if self.peek() == "(" else _LOGICAL.get(word, Name(word))
        if word in _PREFIX_RANK:
            return Call(word, (self.expression(_PREFIX_RANK[word]),))
        if word != "(":
            raise _unexpected(word)
        inner = self.expression()
        self.expect(")")
        return Call("(", (inner,))

    def call(self, function: str) -> Call:
        arguments: list[Node] = []
        keywords: list[str] = []
        while self.peek() != ")":
            self.expect("," if arguments else "(")
            if not arguments and self.peek() == ")":
                break
            keywords.append(self.take()[1] if self.peek(1) == "=" else "")
            if keywords[-1]:
                self.take()
            arguments.append(self.expression())
        self.take()
        return Call(function, tuple(arguments), tuple(keywords))


def _unexpected(word: str) -> FormulaError:
    if not word:
        return FormulaError("It ends too early.")
    return FormulaError(
        f"{word!r} is not supported where it stands. A name with spaces or signs in it goes in "
        "backticks, as in `body weight`."
    )
