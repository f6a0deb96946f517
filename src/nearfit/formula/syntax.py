"""The tree of a formula: parsing text with R's operators and precedence, and writing a tree as text."""

import math
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from nearfit.tables.formatting import format_number

NAME = re.compile(r"(?:[^\W\d_\u02c6]|\.(?!\d))(?:[^\W\u02c6]|\.)*+")  # U+02C6 is a typeset ^
KEYWORDS = {"TRUE": True, "FALSE": False, "NA": math.nan, "Inf": math.inf}
# As in R, a column of the same name takes the place of one of these.
PREDEFINED = {"T": True, "F": False, "pi": math.pi}
_CONTROL_WORDS = ("if", "else", "for", "in", "while", "repeat", "function", "next", "break")
RESERVED = {*KEYWORDS, *_CONTROL_WORDS, ".", "NULL", "NaN"}
UNSPACED = {"^", ":", "/", "%%", "%/%"}

MAX_LENGTH = 200_000
MAX_DEPTH = 50

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_LOOSEST_FIRST = (
    ("~",),
    ("|",),
    ("&",),
    COMPARISONS,
    ("+", "-"),
    ("*", "/"),
    ("%in%", "%%", "%/%"),
    (":",),
    ("^",),
)
_PRECEDENCE = {operator: level for level, operators in enumerate(_LOOSEST_FIRST) for operator in operators}
# The loosest operator that the operand of each prefix takes in.
_PREFIXES = {"!": _PRECEDENCE["=="], "-": _PRECEDENCE["^"], "+": _PRECEDENCE["^"]}
# What a book's ~, ^, * and - become when they are copied from its PDF.
TYPESET = str.maketrans("\u223c\u02dc\u02c6\u2227\u2217\u2212\u2013", "~~^^*--")
_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    | (?P<name>{NAME.pattern})
    | (?P<quoted>`(?:[^`\\]|\\.)*+`)
    | (?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    | (?P<symbol>%in%|%/%|%%|\*\*|[=!<>]=|[-+*/:^~|&!<>=(),])""",
    re.VERBOSE | re.DOTALL,
)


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
    """Operators of one precedence, applied from the left.

    They are kept flat, so that a long sum is not a deep tree.
    """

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
        self.at = at
        self.problem = problem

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
    """Write a tree as R would print it, or with `exact` as text that reads back as the same tree."""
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


class Token(NamedTuple):
    at: int
    kind: str | None
    text: str


def parse(text: str, columns: Container[str] = ()) -> Node:
    """Parse a formula's text into a tree. `columns` only decides whether `T`, `F` and `pi` are columns."""
    if len(text) > MAX_LENGTH:
        raise Mistake(0, f"The formula has over {MAX_LENGTH:,} characters. Use `.` for the other columns.")
    if broken := re.search("[\ud800-\udfff]", text):
        raise Mistake(broken.start(), "The formula is not valid Unicode. Check the terminal's encoding.")
    parser = _Parser(text, columns)
    tree = parser.expression(0, depth=0)
    parser.expect("", "an operator such as + (a name with spaces goes in `backticks`)")
    return tree


def _tokens(text: str) -> Iterator[Token]:
    at = 0
    plain = text.translate(TYPESET)
    while at < len(text):
        found = _TOKEN.match(plain, at)
        if found is None:
            raise Mistake(at, _stray(text[at]))
        if found.lastgroup in ("quoted", "string"):
            yield Token(at, found.lastgroup, text[at : found.end()])
        elif found.lastgroup != "space":
            yield Token(at, found.lastgroup, "^" if found[0] == "**" else found[0])
        at = found.end()
    yield Token(at, "end", "")


def _stray(character: str) -> str:
    if character in "`'\"":
        return f"This {character} is never closed. Add the closing one."
    if character == "$":
        return "A formula cannot hold '$'. Write x for table$x, and put an unusual name in `backticks`."
    return f"A formula cannot hold {character!r}. Put an unusual name in `backticks`."


class _Parser:
    def __init__(self, text: str, columns: Container[str]) -> None:
        self._waiting = list(_tokens(text))[::-1]
        self._columns = columns

    @property
    def next(self) -> Token:
        return self._waiting[-1]

    def accept(self, symbol: str) -> bool:
        if found := self.next.text == symbol:
            self._waiting.pop()
        return found

    def expect(self, symbol: str, wanted: str) -> None:
        if not self.accept(symbol):
            raise _unexpected(self.next, wanted)

    def expression(self, loosest: int, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise Mistake(self.next.at, f"The formula is nested over {MAX_DEPTH} levels deep. Simplify it.")
        left = self.operand(depth + 1)
        while (level := _PRECEDENCE.get(self.next.text, -1)) >= loosest:
            at = self.next.at
            rest = []
            while _PRECEDENCE.get(self.next.text) == level:
                operator = self._waiting.pop().text
                rest.append((operator, self.expression(level + (operator != "^"), depth + 1)))
            if len(rest) > 1 and operator in COMPARISONS:
                raise Mistake(at, "Comparisons cannot be chained. Join two of them with &.")
            left = Chain(at, left, tuple(rest))
        return left

    def operand(self, depth: int) -> Node:
        at, kind, text = token = self._waiting.pop()
        if kind == "number":
            return Constant(at, float(text.removesuffix("L")))
        if kind in ("string", "quoted"):
            content = re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.DOTALL)
            return Constant(at, content) if kind == "string" else Name(at, content)
        if kind == "name":
            return Call(at, text, self.arguments(depth)) if self.accept("(") else self.word(at, text)
        if text in _PREFIXES:
            return Prefix(at, text, self.expression(_PREFIXES[text], depth))
        if text == "~":
            raise Mistake(at, "The formula has no response. Name it before the ~, as in 'y ~ x'.")
        if text != "(":
            raise _unexpected(token, "a column, a number or (")
        inner = self.expression(0, depth)
        self.expect(")", "an operator or )")
        return Group(at, inner)

    def word(self, at: int, text: str) -> Node:
        if text in KEYWORDS or (text in PREDEFINED and text not in self._columns):
            return Constant(at, (KEYWORDS | PREDEFINED)[text], text)
        return Dot(at) if text == "." else Name(at, text)

    def arguments(self, depth: int) -> tuple[tuple[str | None, Node], ...]:
        arguments: list[tuple[str | None, Node]] = []
        while not self.accept(")"):
            if arguments:
                self.expect(",", "a comma or )")
            keyword = None
            if self.next.kind == "name" and self._waiting[-2].text == "=":
                keyword = self._waiting.pop().text
                self._waiting.pop()
            arguments.append((keyword, self.expression(0, depth)))
        return tuple(arguments)


def _unexpected(token: Token, wanted: str) -> Mistake:
    found = repr(token.text[:40]) if token.text else "its end"
    return Mistake(token.at, f"The formula needs {wanted} here, but has {found}.")
