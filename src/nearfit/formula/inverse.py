"""The way back from a response such as `log(price)` to the column's own scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nearfit.arrays import Floats
from nearfit.formula.evaluation import match_arguments
from nearfit.formula.functions import FUNCTIONS
from nearfit.formula.syntax import Call, Chain, Constant, Group, Name, Node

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
    """Undoes `function(column + shift) / divisor`. It is monotone, so it keeps medians and coverage."""

    column: str
    function: str
    shift: float = 0.0
    divisor: float = 1.0

    @np.errstate(over="ignore")
    def __call__(self, values: Floats) -> Floats:
        return _INVERSES[self.function](values * self.divisor) - self.shift

    def limits(self, limits: Floats) -> Floats:
        """Lower and upper limits along the last axis. A base below 1 turns them round."""
        return self(limits if self.divisor > 0 else limits[..., ::-1])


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
