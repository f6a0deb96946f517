"""Numbers and dates along an axis: short, with no offset to look for, and never overlapping."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import Formatter, MaxNLocator

_SUFFIXES = {12: "T", 9: "B", 6: "M", 3: "k"}
_POINTS_A_LETTER, _POINTS_A_LINE = 5.2, 24  # at the labels' size of 8


def number_ticks(axis: Axis, most: int = 8, is_whole: bool = False) -> None:
    axis.set_major_locator(_Roomy(most, is_whole))
    axis.set_major_formatter(_Short())


def date_ticks(axis: Axis) -> None:
    """For days since 1970."""
    axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator))


def tick_labels(values: Sequence[float]) -> list[str]:
    """All in one unit and with equally many decimals, such as 0, 0.5M, 1.0M."""
    ticks = np.asarray(values, float)
    largest = float(np.abs(ticks).max(initial=0))
    if not 0 < largest < math.inf:
        return [f"{tick:g}" for tick in ticks]
    step = float(np.abs(np.diff(ticks)).min(initial=largest)) or largest
    if not 1e-4 <= largest < 1e15:
        digits = math.ceil(math.log10(largest / step)) + 2
        return [f"{tick:.{digits}g}".replace("e+", "e") if abs(tick) > step / 1e6 else "0" for tick in ticks]
    power = next((p for p in _SUFFIXES if largest >= max(10**p, 1e4) and step >= 10 ** (p - 2)), 0)
    scaled, unit = ticks / 10.0**power, step / 10.0**power
    decimals = next((d for d in range(17) if np.abs(scaled.round(d) - scaled).max() < unit / 1e3), 17)
    comma = "," if largest >= 1e4 else ""  # a year takes none
    texts = [f"{tick:z{comma}.{decimals}f}{_SUFFIXES.get(power, '')}" for tick in scaled]
    return [text if abs(tick) > unit / 1e3 or not power else "0" for tick, text in zip(scaled, texts)]


class _Short(Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:,.6g}"  # under the pointer, in a window

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        return [label.replace("-", "\N{MINUS SIGN}") for label in tick_labels(values)]


class _Roomy(MaxNLocator):
    """As many round numbers as there is room to write."""

    def __init__(self, most: int, is_whole: bool) -> None:
        super().__init__(most, steps=[1, 2, 5, 10], integer=is_whole)
        self._most = most

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        is_level = isinstance(axis, XAxis)
        length = axis.axes.bbox.size[0 if is_level else 1] * 72 / axis.axes.figure.dpi
        for count in range(self._most, 0, -1):
            self.set_params(nbins=count, min_n_ticks=min(count, 2))
            ticks = super().tick_values(vmin, vmax)
            needed = (
                (max(map(len, tick_labels(ticks))) + 2) * _POINTS_A_LETTER if is_level else _POINTS_A_LINE
            )
            if len(ticks) < 2 or length * abs(ticks[1] - ticks[0]) >= needed * abs(vmax - vmin):
                break
        return ticks
