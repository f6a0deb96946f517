"""The tree of a formula, and the way back from tree to text."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from nearfit.tables.numerals import format_number

NAME = re.compile(r"(?:[^\W\d_\u02c6]|\.(?!\d))(?:[^\W\u02c6]|\.)*+")  # U+02C6 is a typeset ^
KEYWORDS = {"TRUE": True, "FALSE": False, "NA": math.nan, "Inf": math.inf}
# As in R, a column of the same name takes the place of one of these.
PREDEFINED = {"T": True, "F": False, "pi": math.pi}
_CONTROL_WORDS = ("if", "else", "for", "in", "while", "repeat", "function", "next", "break")
RESERVED = {*KEYWORDS, *_CONTROL_WORDS, ".", "NULL", "NaN"}
UNSPACED = {"^", ":", "/", "%%", "%/%"}


@dataclass(frozen=True)
class Name:
    at: int
    name: str


@dataclass(frozen=True)
class Dot:
    at: int


@dataclass(frozen=True)
class Constant:
    at: int
    value: bool | float | str
    word: str | None = None


@dataclass(frozen=True)
class Group:
    at: int
    inner: "Node"


@dataclass(frozen=True)
class Prefix:
    at: int
    operator: str
    operand: "Node"


@dataclass(frozen=True)
class Chain:
    """Operators of one precedence, applied from the left. Flat, so that a long sum is not a deep tree."""

    at: int
    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]


@dataclass(frozen=True)
class Call:
    at: int
    function: str
    arguments: tuple[tuple[str | None, "Node"], ...]


Node = Name | Dot | Constant | Group | Prefix | Chain | Call


class Mistake(Exception):
    """A fault at a place in a formula, which whoever holds the text turns into a NearfitError."""

    def __init__(self, at: int, problem: str) -> None:
        self.at, self.problem = at, problem

    def shown_in(self, text: str) -> str:
        start = max(0, self.at - 60)
        excerpt = "".join(c if c.isprintable() else " " for c in text[start : self.at + 40])
        return f"{self.problem}\n    {excerpt}\n    {' ' * (self.at - start)}^"


def walk(node: Node) -> Iterator[Node]:
    yield node
    match node:
        case Group(_, child) | Prefix(_, _, child):
            yield from walk(child)
        case Chain(_, first, rest):
            yield from walk(first)
            for _, child in rest:
                yield from walk(child)
        case Call(_, _, arguments):
            for _, child in arguments:
                yield from walk(child)


def deparse(node: Node, exact: bool = False) -> str:
    """The text that R would print, or with `exact` a text that reads back as the same tree."""
    match node:
        case Name(_, name):
            return quote_name(name, exact)
        case Constant(_, value, word):
            return word or _literal(value, exact)
        case Group(_, inner):
            return f"({deparse(inner, exact)})"
        case Prefix(_, operator, operand):
            return operator + deparse(operand, exact)
        case Chain(_, first, rest):
            parts = ((op if op in UNSPACED else f" {op} ") + deparse(right, exact) for op, right in rest)
            return deparse(first, exact) + "".join(parts)
        case Call(_, function, arguments):
            parts = ((f"{key} = " if key else "") + deparse(value, exact) for key, value in arguments)
            return f"{function}({', '.join(parts)})"
    return "."


def quote_name(name: str, exact: bool = False) -> str:
    is_plain = NAME.fullmatch(name) and name not in RESERVED and not (exact and name in PREDEFINED)
    return name if is_plain else _quote(name, "`")


def _literal(value: float | str, exact: bool) -> str:
    if isinstance(value, str):
        return _quote(value, '"')
    text = format_number(value, 15)
    return repr(value) if exact and float(text) != value else text


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark
