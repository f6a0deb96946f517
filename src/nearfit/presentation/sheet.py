"""A sheet: an HTML page for each new row, with its prediction, its reasons and its comparables."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from nearfit.data.restrictions import Restriction
from nearfit.errors import NearfitError, bad_value
from nearfit.models.knn import NeighborModel
from nearfit.models.reasons import Background
from nearfit.presentation import panels
from nearfit.presentation.appraisal import Appraisal, Estimate, Question, Verdict, appraisals
from nearfit.presentation.grid import Grid, identity, lay_out
from nearfit.tables.formatting import listed
from nearfit.tables.table import Table

TEMPLATE = "sheet.html"
NOTEBOOK_TEMPLATE = "sheet_notebook.html"
COMPARABLES = 5  # that get a column each, when there are too many for all to have one
MAX_COMPARABLES = 8
MAX_ROWS = 200


def check_size(n_rows: int, top: int | None) -> None:
    """Refuse more rows, or more comparables side by side, than a sheet can show."""
    if not 0 < n_rows <= MAX_ROWS:
        raise NearfitError(
            f"A sheet has a page for each of 1 to {MAX_ROWS} rows, and there are {n_rows:,}. "
            "Pass only the rows to show."
        )
    if top is not None and not (isinstance(top, Integral) and 1 <= top <= MAX_COMPARABLES):
        raise bad_value("top", top, f"comparables do not fit a page. Choose 1 to {MAX_COMPARABLES}.")


def sheet_content(
    model: NeighborModel,
    background: Background,
    table: Table,
    rows: Sequence[int],
    top: int | None,
    question: Question,
) -> dict[str, Any]:
    """Return what the template needs for a page for each target of each of the `rows` of `table`."""
    found = (each for row in rows for each in appraisals(model, background, table, row, question))
    return {
        "formula": model.encoder.formula,
        "n_rows": f"{len(model.source):,}",
        "restrictions": listed([*map(_in_words, model.encoder.restrictions)]),
        "level": question.level and f"{100 * question.level:g}%",
        "pages": [_page(model, each, top or _usual_top(model, each)) for each in found],
    }


def _in_words(restriction: Restriction) -> str:
    text = str(restriction)
    return text.replace(restriction.label, "a location") if restriction.is_place else text


def _usual_top(model: NeighborModel, appraisal: Appraisal) -> int:
    """Give every comparable a column if they fit. If only ties keep them from it, give one to k of them."""
    fitting = (np.count_nonzero(appraisal.weights), model.method.reach.k)
    return next((int(count) for count in fitting if count <= MAX_COMPARABLES), COMPARABLES)


def _page(model: NeighborModel, appraisal: Appraisal, top: int) -> dict[str, Any]:
    answer = appraisal.answer
    kept = tuple(name for name in model.encoder.kept if name != appraisal.date)  # which has a line of its own
    grid = lay_out(appraisal, kept, top)
    return {
        "names": identity(appraisal.subject, kept, 0) or [f"New row {appraisal.number}"],
        "response": answer.inverse.column if isinstance(answer, Estimate) and answer.inverse else answer.name,
        "why_unfamiliar": appraisal.why_unfamiliar,
        "is_unmatched": appraisal.is_unmatched,
        "grid": grid,
        "targets": [*map(grid.units.text, grid.targets)],
        "adjusted": [*map(grid.units.text, grid.adjusted)],
        "contributions": [*map(grid.units.text, grid.contributions)],
        "weights": [f"{weight:.1f}%" for weight in grid.weights],
        "averaging": _averaging(model, grid),
        "scale": panels.scale(answer, grid) if isinstance(answer, Estimate) else None,
        "verdict": panels.class_bars(answer) if isinstance(answer, Verdict) else None,
        "reasons": panels.reasons(appraisal, grid),
        "map": panels.site_map(appraisal, grid),
    }


def _averaging(model: NeighborModel, grid: Grid) -> str:
    """Say why the contributions may not add up to the prediction."""
    if grid.units.inverse and model.method.is_mean:
        return f"averaging {'roots' if grid.units.inverse.function == 'sqrt' else 'logarithms'}, not amounts"
    return f"using {model.method.settings()[0]['aggregate']} in place of the mean"
