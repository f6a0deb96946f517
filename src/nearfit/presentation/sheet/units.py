"""How a sheet writes amounts and adjustments, so that what is printed adds up."""

import math
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats
from nearfit.formula.inverse import Inverse

_DIGITS = 4
_NEGLIGIBLE_SHIFT = 100  # amounts of so many times the 1 of log1p change by percentages, as under log


@dataclass(frozen=True)
class Units:
    """Amounts are in the column's own units, or for a class in percent."""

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
        """From the scale of the response."""
        return 100 * values if self.is_probability else self.inverse(values) if self.inverse else values

    def steps(self, running: Floats) -> Floats:
        """The adjustments that lead through these amounts."""
        if self.is_relative:
            return 100 * (running[1:] / running[:-1] - 1)
        span = round(float(running[-1]), self.decimals) - round(float(running[0]), self.decimals)
        return rounded_together(np.diff(running), span, self.decimals)

    def text(self, amount: float) -> str:
        return _written(f"{amount:z,.{self.decimals}f}") + "%" * self.is_probability

    def change(self, amount: float) -> str:
        return _signed(amount, self.decimals)

    def step(self, size: float) -> str:
        return _signed(size, 1, "%") if self.is_relative else self.change(size)


PROBABILITY = Units(1, is_probability=True)


def rounded_together(parts: Floats, total: float, decimals: int) -> Floats:
    """Each part goes up or down to the next figure, the nearest first, until they add up to the total."""
    scaled = parts * 10.0**decimals
    rounded = np.round(scaled)
    lacking = round(round(float(total), decimals) * 10.0**decimals - rounded.sum())
    direction = np.sign(lacking)
    rounded[np.argsort(direction * (rounded - scaled), kind="stable")[: abs(lacking)]] += direction
    return rounded / 10.0**decimals


def _signed(value: float, decimals: int, unit: str = "") -> str:
    """Empty for no change, as on an appraiser's form."""
    return _written(f"{value:+,.{decimals}f}") + unit if round(value, decimals) else ""


def _written(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")
