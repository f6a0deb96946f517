"""The figures at the top of a sheet: the interval or the classes, the decision, the reasons and the map."""

import math
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.presentation.appraisal import Appraisal, Estimate, Verdict
from nearfit.presentation.grid import Grid, columns_label, is_place, subject_text, weighty_words
from nearfit.tables.formatting import amount, counted, listed, percent

MAX_BARS = 4
REASONS = 4
_LANES = (0, -1, 1)
_MARK_WIDTH = 6.0  # in percent of the line
# The map is drawn in these units. Its marks keep the margin from its edges, and the spacing from each other.
MAP_SIZE = np.array([280, 200])
_MAP_MARGIN = np.array([16, 28])
_MARK_SPACING = 17
_LONGEST_RULER = 90
_MOST_DOTS = 300
_SMALLEST_SPAN = 0.05  # in kilometres


def scale(estimate: Estimate, grid: Grid) -> dict[str, Any]:
    """Place the prediction, its interval and the adjusted comparables along a line, in percent."""
    limits = np.empty(0)
    if estimate.limits is not None:
        limits = estimate.inverse.limits(estimate.limits) if estimate.inverse else estimate.limits
    marked = [value for value, heading in zip(grid.adjusted, grid.headings) if not heading.is_pooled]
    every = np.r_[grid.prediction, limits, marked]

    def place(value: float) -> float:
        span = np.ptp(every)
        if not 0 < span < np.inf:
            return 50
        return round(100 * (value - every.min()) / span, 2)

    return {
        "limits": [(place(end), grid.units.text(end)) for end in limits],
        "prediction": place(grid.prediction),
        "comparables": _in_lanes([*map(place, marked)]),
    }


def _in_lanes(places: list[float]) -> list[tuple[float, int]]:
    """Give each mark the lane, on the line or beside it, in which it has room, or else the most room."""
    taken: list[tuple[float, int]] = []
    for place in places:
        room = dict.fromkeys(_LANES, _MARK_WIDTH)
        for other, lane in taken:
            room[lane] = min(room[lane], abs(place - other))
        taken.append((place, max(_LANES, key=room.__getitem__)))
    return taken


def class_bars(verdict: Verdict) -> dict[str, Any]:
    """List the likeliest classes, and the predicted one even if it is not among them."""
    likeliest = np.argsort(-verdict.probabilities, kind="stable")
    in_set = np.ones(len(likeliest), bool) if verdict.in_set is None else verdict.in_set
    shown = dict.fromkeys([*likeliest[:MAX_BARS], verdict.predicted])
    bars = [(verdict.classes[i], verdict.probabilities[i], in_set[i]) for i in shown]
    return {
        "predicted": verdict.classes[verdict.predicted],
        "explained": verdict.classes[verdict.explained],
        "bars": [(name, round(100 * chance, 2), percent(chance), is_in) for name, chance, is_in in bars],
        "is_set_whole": bool(in_set.all()),
        "set": listed([verdict.classes[i] for i in likeliest if in_set[i]], 6, "or"),
        "rule": _rule(verdict),
    }


def _rule(verdict: Verdict) -> str | None:
    """Say how a threshold or costs led to the decision."""
    if verdict.threshold is not None:
        positive, threshold = verdict.threshold
        return (
            f"The probability of {verdict.classes[positive]} is {percent(verdict.probabilities[positive])}, "
            f"which {'reaches' if verdict.predicted == positive else 'is below'} "
            f"the threshold of {100 * threshold:g}%."
        )
    if (costs := verdict.expected_costs) is not None:
        others = [i for i in np.argsort(costs, kind="stable") if i != verdict.predicted]
        rivals = [f"{amount(costs[i], 3)} for {verdict.classes[i]}" for i in others]
        against = f", against {listed(rivals, MAX_BARS - 1)}" if rivals else ""
        return f"This decision has the lowest expected cost: {amount(costs[verdict.predicted], 3)}{against}."
    return None


def reasons(appraisal: Appraisal, grid: Grid) -> dict[str, Any]:
    """List the largest effects and then the rest, as steps that lead from the average to the prediction."""
    ranked = sorted(appraisal.effects.items(), key=lambda item: (-abs(float(item[1])), item[0]))
    lines = [
        (
            columns_label(appraisal, names),
            ""
            if is_place(appraisal, names)
            else weighty_words(appraisal, names) or subject_text(appraisal, names),
        )
        for names, _ in ranked
    ]
    effects = [float(effect) for _, effect in ranked]
    if len(ranked) > REASONS + 1:
        lines[REASONS:] = [(counted(len(ranked) - REASONS, "other column"), "")]
        effects[REASONS:] = [sum(effects[REASONS:])]
    units = grid.units
    running = units.amounts(np.cumsum([appraisal.average, *effects]))
    steps = [units.step(step) for step in units.steps(running)]
    longest = max(map(abs, effects)) or 1
    return {
        "average": units.text(running[0]),
        "lines": [
            (label, value, round(50 * abs(effect) / longest, 2), step)
            for (label, value), effect, step in zip(lines, effects, steps)
            if step
        ],
    }


def site_map(appraisal: Appraisal, grid: Grid) -> dict[str, Any] | None:
    """Place the subject and the comparables on a map with north up. Those that share a column are dots."""
    if appraisal.location is None or np.isnan(appraisal.location.distances).all():
        return None
    offsets = appraisal.location.offsets * [1, -1]  # a drawing's second axis points down
    is_known = ~np.isnan(offsets[:, 0])
    numbered = {n: part[0] for n, part in enumerate(grid.parts, 1) if len(part) == 1 and is_known[part[0]]}
    pooled = [row for part in grid.parts if len(part) > 1 for row in part[is_known[part]][:_MOST_DOTS]]

    every = np.vstack([np.zeros(2), offsets[[*numbered.values(), *pooled]]])
    spans = np.maximum(np.ptp(every, axis=0), _SMALLEST_SPAN)
    per_km = float(((MAP_SIZE - 2 * _MAP_MARGIN) / spans).min())
    middle = (every.min(axis=0) + every.max(axis=0)) / 2
    spots = (MAP_SIZE / 2 + (every - middle) * per_km).round(1)
    subject, marked, dots = spots[0], spots[1 : 1 + len(numbered)], spots[1 + len(numbered) :]

    taken = [subject]
    for spot in marked:
        taken.append(_free_spot(spot, np.array(taken)))
    ruler = _round_number(_LONGEST_RULER / per_km)
    return {
        "size": MAP_SIZE.tolist(),
        "subject": subject.tolist(),
        "marks": [(n, *spot, *label) for n, spot, label in zip(numbered, marked, taken[1:])],
        "dots": dots.tolist(),
        "ruler": (round(ruler * per_km, 1), f"{ruler:,g} km"),
    }


def _free_spot(spot: Floats, taken: Floats) -> Floats:
    """Return the nearest place to `spot` for a number that covers none of those already `taken`."""
    angles = np.arange(12) * np.pi / 6
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    tried = spot + np.vstack([np.zeros(2), *(ring * _MARK_SPACING * turn for turn in (1.1, 2, 3, 4))])
    is_inside = (np.abs(tried - MAP_SIZE / 2) <= (MAP_SIZE - _MARK_SPACING) / 2).all(axis=1)
    is_clear = np.linalg.norm(tried[:, None] - taken, axis=2).min(axis=1) >= _MARK_SPACING
    return tried[np.argmax(is_inside & is_clear)].round(1)


def _round_number(most: float) -> float:
    """Return the largest number up to `most` that is 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(most))
    return power * (5 if most >= 5 * power else 2 if most >= 2 * power else 1)
