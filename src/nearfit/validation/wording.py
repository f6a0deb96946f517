"""Figures and lists as they are written in results, in plots and in the report."""

import math
from collections.abc import Sequence

LOSSES = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "pinball": "pinball loss",
    "brier": "Brier score",
}


def amount(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "NA"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.0f}"  # a year takes no comma
    return f"{value:z.{digits}g}"


def share(value: float) -> str:
    return "NA" if math.isnan(value) else f"{value:z.3f}"


def percent(value: float) -> str:
    return "NA" if math.isnan(value) else f"{value:z,.{2 if 0 < abs(value) < 0.01 else 1}%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], limit: int = 8, conjunction: str = "and") -> str:
    if len(items) > limit:
        items = [*items[:limit], f"{len(items) - limit:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence(text: str) -> str:
    """With a capital, and unlike `str.capitalize`, with the rest as it was."""
    return text[:1].upper() + text[1:]
