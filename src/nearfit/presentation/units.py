"""How a sheet writes amounts and adjustments. They are rounded together, so that what is printed adds up."""

import math
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats
from nearfit.formula.variable import Inverse

_DIGITS = 4
_NEGLIGIBLE_SHIFT = 100  # amounts of so many times the 1 of log1p change by percentages, as under log


@dataclass(frozen=True)
class Units:
    """The way in which a sheet writes amounts and adjustments.

    Amounts are in the column's own units, or for a class in percent.
    """

    decimals: int
    inverse: Inverse | None = None
    is_relative: bool = False  # adjustments multiply, and are written as percentages
    is_probability: bool = False

    @classmethod
    def suiting(cls, values: Floats, inverse: Inverse | None) -> "Units":
        amounts = inverse(values) if inverse else values
        size = float(np.median(np.abs(amounts)) or np.abs(amounts).max() or 1)
        is_logged = inverse is not None and inverse.function.startswith("log")
        is_relative = bool(inverse and is_logged and amounts.min() > _NEGLIGIBLE_SHIFT * abs(inverse.shift))
        return cls(max(0, _DIGITS - 1 - math.floor(math.log10(size))), inverse, is_relative)

    def amounts(self, values: Floats) -> Floats:
        """Convert values on the scale of the response to the amounts that are shown."""
        return 100 * values if self.is_probability else self.inverse(values) if self.inverse else values

    def exact_steps(self, running: Floats) -> Floats:
        """Return the adjustments that lead through these amounts, which run along the first axis."""
        return 100 * (running[1:] / running[:-1] - 1) if self.is_relative else np.diff(running, axis=0)

    def steps(self, running: Floats) -> Floats:
        """Return those adjustments as they are printed."""
        if self.is_relative:
            return self.exact_steps(running).round(1)
        span = round(float(running[-1]), self.decimals) - round(float(running[0]), self.decimals)
        return rounded_together(np.diff(running), span, self.decimals)

    def text(self, amount: float) -> str:
        return with_minus_sign(f"{amount:z,.{self.decimals}f}") + "%" * self.is_probability

    def change(self, amount: float) -> str:
        return _signed(amount, self.decimals)

    def step(self, size: float) -> str:
        return _signed(size, 1, "%") if self.is_relative else self.change(size)


PROBABILITY = Units(1, is_probability=True)


def rounded_together(parts: Floats, total: float, decimals: int) -> Floats:
    """Round each part up or down, the nearest first, so that they add up to the rounded total."""
    scaled = parts * 10.0**decimals
    rounded = np.round(scaled)
    lacking = round(round(float(total), decimals) * 10.0**decimals - rounded.sum())
    direction = np.sign(lacking)
    rounded[np.argsort(direction * (rounded - scaled), kind="stable")[: abs(lacking)]] += direction
    return rounded / 10.0**decimals


def _signed(value: float, decimals: int, unit: str = "") -> str:
    """Write a change with its sign, or nothing for no change, as on an appraiser's form."""
    return with_minus_sign(f"{value:+,.{decimals}f}") + unit if round(value, decimals) else ""


def with_minus_sign(number: str) -> str:
    """Write a true minus in place of a hyphen."""
    return number.replace("-", "\N{MINUS SIGN}")
