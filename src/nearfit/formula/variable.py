"""One operand of a formula, such as `x`, `log(x)` or `poly(x, 3)`, and the inverse of a response."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError, bad_value, choose
from nearfit.formula.evaluation import computation, match_arguments
from nearfit.formula.functions import FUNCTIONS, MAX_DEGREE
from nearfit.formula.syntax import (
    Call,
    Chain,
    Constant,
    Group,
    Mistake,
    Name,
    Node,
    deparse,
    parse,
    quote_name,
    walk,
)
from nearfit.formula.values import Learned, Lesson, Memory, Paused
from nearfit.tables.columns import Column, Numbers
from nearfit.tables.table import Table

ResponseScale = Literal["response", "original"]

_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: 10.0**values,
    "log1p": np.expm1,
    "sqrt": lambda values: np.square(np.maximum(values, 0)),  # no value has a negative root
}


@dataclass(frozen=True)
class Inverse:
    """The inverse of `function(column + shift) / divisor`.

    It is monotone, so it keeps medians and coverage.
    """

    column: str
    function: str
    shift: float = 0.0
    divisor: float = 1.0

    @np.errstate(over="ignore")
    def __call__(self, values: Floats) -> Floats:
        return _INVERSES[self.function](values * self.divisor) - self.shift

    def limits(self, limits: Floats) -> Floats:
        """Convert lower and upper limits, which lie along the last axis. A base below 1 turns them round."""
        return self(limits if self.divisor > 0 else limits[..., ::-1])


@dataclass(frozen=True)
class Variable:
    """One operand of a formula.

    `learned` freezes what depends on the training rows; until then, each table is its own training.
    """

    source: str
    learned: Learned | None = None
    is_free_text: bool = False  # for a bare column whose cells were found to be text, and not levels

    @classmethod
    @lru_cache(4096)  # a search over settings fits the same columns many times
    def column(cls, name: str) -> "Variable":
        return cls.from_tree(Name(0, name))

    @classmethod
    def from_tree(cls, tree: Node) -> "Variable":
        variable = cls(quote_name(tree.name, True) if isinstance(tree, Name) else deparse(tree, exact=True))
        variable.__dict__["_tree"] = tree  # spares parsing what has just been parsed
        return variable

    @cached_property
    def _tree(self) -> Node:
        return parse(self.source)

    @cached_property
    def label(self) -> str:
        return deparse(self._tree)

    @cached_property
    def name(self) -> str | None:
        """The column's name, if this variable is nothing but a column."""
        return self._tree.name if isinstance(self._tree, Name) else None

    @cached_property
    def columns(self) -> tuple[str, ...]:
        if self.name is not None:
            return (self.name,)
        return tuple(dict.fromkeys(node.name for node in walk(self._tree) if isinstance(node, Name)))

    @property
    def is_text(self) -> bool:
        """Whether the variable counts by its words, because it is wrapped in `text()` or is free text."""
        return self.is_free_text or self.source.startswith("text(")

    @property
    def raw_power(self) -> tuple[str, int] | None:
        """The column of `I(x^k)` or of a learned raw `poly(x)`, and the exponent in the first result."""
        match self._tree:
            case Call(_, "I", ((_, Chain(_, Name(_, name), (("^", Constant(_, float(exponent))),))),)):
                return (name, int(exponent)) if exponent in range(2, MAX_DEGREE + 1) else None
            case Call(_, "poly", ((_, Name(_, name)), *_)) if self.learned == ():
                return name, 1
        return None

    @property
    def inverse(self) -> Inverse | None:
        """The way back to a column from its logarithm or root, perhaps taken after adding a constant."""
        return inverse_of(self._tree)

    def inverse_for(self, scale: str) -> Inverse | None:
        """Return the function, if one is needed, that takes this response to the `scale` that a user asks
        for.
        """
        if not choose("scale", scale, {"response": False, "original": True}) or self.name is not None:
            return None
        if self.inverse is None:
            raise bad_value(
                "scale",
                scale,
                f"undoes the log(), log2(), log10(), log1p() or sqrt() of a column, but the response is "
                f"{self.label}. Leave it out, and convert the predictions yourself.",
            )
        return self.inverse

    def learn(self, table: Table) -> "Variable":
        if self.name is not None:
            return self
        memory = Memory(None)
        self._compute(table, memory)
        return replace(self, learned=memory.learned)

    def next_lesson(self, table: Table) -> Lesson | None:
        """Return the first step that `learned` does not cover, as it looks from these rows.

        That lets a variable learn one step at a time.
        """
        try:
            self._compute(table, Memory(self.learned or (), pauses=True))
        except Paused as paused:
            return paused.args[0]
        return None

    def evaluate(self, table: Table) -> list[tuple[str, Column]]:
        """Compute the variable's columns, each with the suffix of its label.

        Only `poly`, `ns`, `bs` and `geo` give several.
        """
        if self.name is not None:
            return [("", table[self.name])]
        value = self._compute(table, Memory(self.learned))
        columns = [Numbers(power) for power in value] if isinstance(value, list) else [value]
        if len(columns[0]) != table.n_rows:  # a lone statistic, as in I(mean(x))
            columns = [column.take(np.zeros(table.n_rows, np.int64)) for column in columns]
        return [(str(i) if len(columns) > 1 else "", column) for i, column in enumerate(columns, 1)]

    def check(self) -> None:
        try:
            computation(self._tree, outermost=True)
        except Mistake as mistake:
            raise NearfitError(mistake.shown_in(self.source)) from None

    @contextmanager
    def named_in_refusals(self) -> Iterator[None]:
        try:
            yield
        except NearfitError as error:
            raise error.within(f"Cannot compute {self.label}") from None

    def _compute(self, table: Table, memory: Memory) -> Any:
        # As in R, the log of a negative number is missing.
        with self.named_in_refusals(), np.errstate(all="ignore"):
            return computation(self._tree, outermost=True)(table, memory)


def inverse_of(node: Node) -> Inverse | None:
    if not isinstance(node, Call) or node.function not in _INVERSES:
        return None
    given = match_arguments(node, FUNCTIONS[node.function])
    match _shifted_column(given["x"]), given.get("base"):
        case (column, shift), None:
            return Inverse(column, node.function, shift)
        case (column, shift), Constant(_, float(base)):
            return Inverse(column, node.function, shift, math.log(base))
    return None


def _shifted_column(node: Node) -> tuple[str, float] | None:
    match node:
        case Name(_, name):
            return name, 0.0
        case Group(_, inner) | Call(_, "I", ((_, inner),)):
            return _shifted_column(inner)
        case Chain(_, Name(_, name), (("+" | "-" as sign, Constant(_, float(shift))),)):
            return name, shift if sign == "+" else -shift
        case Chain(_, Constant(_, float(shift)), (("+", Name(_, name)),)):
            return name, shift
    return None
