"""From what is typed after a flag to the value that the library takes."""

import csv
import re
from collections.abc import Callable
from dataclasses import fields
from inspect import signature
from typing import Any

from nearfit.errors import NearfitError, bad_value, choose

MAX_CHOICES_OF_K = 100_000

SCALES: dict[str, bool | str] = {"auto": "auto", "standard": True, "none": False}
SCALES |= {"robust": "robust", "range": "range", "true": True, "false": False}


def read_ranges(flag: str, text: str) -> list[range]:
    """`1,5,10-20`, with both ends included."""
    parts = [re.fullmatch(r"\s*(\d{1,18})(?:[-:](\d{1,18}))?\s*", part) for part in text.split(",")]
    ranges = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
    if len(ranges) < len(parts) or not all(ranges):
        raise NearfitError(f"{flag} {text!r} is not a whole number or a list of them. Write 5, or 1,5,10-20.")
    return ranges


def _read_k(text: str) -> str | list[int]:
    if text == "auto":
        return text
    ranges = read_ranges("-k", text)
    if sum(map(len, ranges)) > MAX_CHOICES_OF_K:
        raise NearfitError(f"-k {text!r} has over {MAX_CHOICES_OF_K:,} choices. Give fewer, or -k auto.")
    return [k for each in ranges for k in each]


def _read_choice(option: str, text: str) -> Any:
    """`median`, `quantile:0.75` or `local:degree=2,ridge=0`."""
    from nearfit.models.settings import CHOICES

    name, _, settings = text.partition(":")
    make = choose(option, name, CHOICES[option].named())
    if not fields(make):
        if settings:
            raise NearfitError(f"--{option} {name} takes no setting. Leave out {':' + settings!r}.")
        return name
    parts = [part.rpartition("=") for part in settings.split(",") if part]
    try:
        bound = signature(make).bind(
            *(_number(value) for key, _, value in parts if not key),
            **{key.strip(): _number(value) for key, _, value in parts if key},
        )
    except (TypeError, ValueError):
        wanted = ",".join(f"{key}=NUMBER" for key in signature(make).parameters)
        raise NearfitError(f"--{option} {text!r} lacks the right settings. Write {name}:{wanted}.") from None
    return make(**bound.arguments)


def _number(text: str) -> float:
    return int(text) if re.fullmatch(r"\d{1,18}", text) else float(text)


def _read_class_weight(text: str) -> str | dict[Any, float]:
    if text == "balanced":
        return text
    try:
        pairs = [part.rsplit("=", 1) for part in next(csv.reader([text]))]
        return {_label(label.strip()): float(weight) for label, weight in pairs}
    except (ValueError, csv.Error):
        raise NearfitError(
            f"--class-weight {text!r} is not known. Write balanced, or weights by class such as yes=5,no=1."
        ) from None


def _read_costs(text: str) -> dict[tuple[Any, Any], float]:
    """`bad:good=9,good:bad=1`, each with the actual class first."""
    try:
        items = [part.rsplit("=", 1) for part in next(csv.reader([text]))]
        pairs = [(next(csv.reader([pair], delimiter=":", quotechar="'")), cost) for pair, cost in items]
        return {(actual.strip(), predicted.strip()): float(cost) for (actual, predicted), cost in pairs}
    except (ValueError, StopIteration, csv.Error):
        fault = "is not known. Write ACTUAL:PREDICTED=COST for each mistake, such as bad:good=9."
        raise bad_value("costs", text, fault) from None


def _label(text: str) -> Any:
    """A class, typed as its column would be: `1` is a number, but `01` and `'1'` are text."""
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text):
        return _number(text)
    if re.fullmatch("'.*'", text):
        return text[1:-1]
    return {"true": True, "false": False}.get(text.lower(), text)


READERS: dict[str, Callable[[Any], Any]] = {
    "k": _read_k,
    "aggregate": lambda text: _read_choice("aggregate", text),
    "metric": lambda text: _read_choice("metric", text),
    "scale": lambda text: choose("scale", text.lower(), SCALES),
    "class_weight": _read_class_weight,
    "costs": _read_costs,
}
