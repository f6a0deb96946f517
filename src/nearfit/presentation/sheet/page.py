"""Gathers what each page of a sheet shows, and writes them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nearfit.models.knn import NeighborModel
from nearfit.options import FilePath
from nearfit.presentation.pages import write_page
from nearfit.presentation.sheet.appraisal import Appraisal, Estimate, Verdict
from nearfit.presentation.sheet.grid import Grid, identity, lay_out
from nearfit.validation.wording import listed, percent

MAX_BARS = 4


def write_sheet(
    model: NeighborModel, appraisals: Iterable[Appraisal], level: float | None, top: int, path: FilePath
) -> None:
    def content() -> dict[str, Any]:
        return {
            "formula": model.encoder.formula,
            "n_rows": f"{len(model.source):,}",
            "level": level and f"{100 * level:g}%",
            "pages": [_page(model, each, top) for each in appraisals],
        }

    write_page("sheet/sheet.html", content, path)


def _page(model: NeighborModel, appraisal: Appraisal, top: int) -> dict[str, Any]:
    answer, kept = appraisal.answer, model.encoder.kept
    grid = lay_out(appraisal, kept, top)
    return {
        "names": identity(appraisal.subject, kept, 0) or [f"New row {appraisal.number}"],
        "response": answer.inverse.column if isinstance(answer, Estimate) and answer.inverse else answer.name,
        "is_unfamiliar": appraisal.is_unfamiliar,
        "grid": grid,
        "targets": [*map(grid.units.text, grid.targets)],
        "adjusted": [*map(grid.units.text, grid.adjusted)],
        "contributions": [*map(grid.units.text, grid.contributions)],
        "weights": [f"{weight:.1f}%" for weight in grid.weights],
        "averaging": _averaging(model, grid),
        "scale": _scale(answer, grid) if isinstance(answer, Estimate) else None,
        "verdict": _verdict(answer) if isinstance(answer, Verdict) else None,
    }


def _averaging(model: NeighborModel, grid: Grid) -> str:
    """Why the contributions may not add up to the prediction."""
    aggregator = model.blend.views[0].rules[0].aggregator
    if grid.units.inverse and (model.is_automatic or aggregator.adjusts or aggregator.name == "mean"):
        return f"averaging {'roots' if grid.units.inverse.function == 'sqrt' else 'logarithms'}, not amounts"
    return f"using {aggregator} in place of the mean"


def _scale(estimate: Estimate, grid: Grid) -> dict[str, Any]:
    """Places along a line, in percent: the prediction, its interval and the adjusted comparables."""
    limits = np.empty(0)
    if estimate.limits is not None:
        limits = estimate.inverse.limits(estimate.limits) if estimate.inverse else estimate.limits
    marked = [value for value, heading in zip(grid.adjusted, grid.headings) if not heading.is_pooled]
    every = np.r_[grid.prediction, limits, marked]

    def place(value: float) -> float:
        return round(100 * (value - every.min()) / np.ptp(every), 2) if 0 < np.ptp(every) < np.inf else 50

    return {
        "limits": [(place(end), grid.units.text(end)) for end in limits],
        "prediction": place(grid.prediction),
        "comparables": [*map(place, marked)],
    }


def _verdict(verdict: Verdict) -> dict[str, Any]:
    likeliest = np.argsort(-verdict.probabilities, kind="stable")
    in_set = np.ones(len(likeliest), bool) if verdict.in_set is None else verdict.in_set
    bars = [(verdict.classes[i], verdict.probabilities[i], in_set[i]) for i in likeliest[:MAX_BARS]]
    return {
        "predicted": verdict.classes[verdict.predicted],
        "explained": verdict.classes[verdict.explained],
        "bars": [(name, round(100 * chance, 2), percent(chance), is_in) for name, chance, is_in in bars],
        "is_set_whole": bool(in_set.all()),
        "set": listed([verdict.classes[i] for i in likeliest if in_set[i]], 6, "or"),
    }
