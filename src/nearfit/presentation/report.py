"""A comparison as one self-contained HTML page.

Each picture has a single panel, so that they can sit side by side or stack on a phone.
"""

import base64
import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.errors import NearfitError
from nearfit.models.description import column_weights
from nearfit.models.fitting import tuning_curve
from nearfit.models.linear.summary import linear_summary
from nearfit.options import FilePath
from nearfit.presentation import verdict
from nearfit.presentation.pages import write_page
from nearfit.presentation.plots.canvas import PANEL, new_figure
from nearfit.presentation.plots.diagnostics import draw_diagnostics
from nearfit.presentation.plots.learned import MAX_BARS, draw_effects, draw_tuning, draw_weights, drawable
from nearfit.presentation.plots.scores import draw_calibration, draw_errors, draw_finalists, draw_roc
from nearfit.runtime.progress import stage
from nearfit.tables.columns import level_text
from nearfit.tables.printout import as_text
from nearfit.validation.baselines import LinearBaseline, LogisticBaseline
from nearfit.validation.comparison import ComparedModels, HeldOutPredictions
from nearfit.validation.effects import effects_of, has_effects
from nearfit.validation.ranking import Ranking
from nearfit.validation.residuals import diagnose
from nearfit.validation.truth import training_truth

_DPI = 220  # sharp on dense screens; unlike SVG, the size does not grow with the rows

MAX_LISTED = 60
MAX_CLASSES = 8
MAX_EFFECTS = 6


class Picture(NamedTuple):
    source: str
    description: str
    width: int
    height: int


def write_report(held_out: HeldOutPredictions, ranking: Ranking, path: FilePath) -> None:
    with stage("Writing the report", 1):
        write_page("report.html", lambda: _content(held_out, ranking), path)


def _content(held_out: HeldOutPredictions, ranking: Ranking) -> dict[str, Any]:
    whole = held_out.whole
    encoder = held_out.whole.encoder
    heading, *rows = verdict.scoreboard(ranking)
    return {
        "formula": encoder.formula,
        "is_classification": bool(encoder.response.classes),
        "verdict": verdict.verdict(held_out, ranking),
        "method": verdict.method(held_out),
        "notes": verdict.notes(held_out),
        "n_rows": f"{len(whole.rows):,}",
        "n_columns": len(encoder.sources),
        "columns": summarise(encoder, whole.rows, MAX_LISTED),
        "scoreboard": {"heading": heading, "rows": rows, "best": verdict.title_of(ranking.best)},
        "is_gain": ranking.measure.is_gain,
        "errors": picture(draw_errors, ranking, height=2.6),
        "predictions": _predictions(ranking),
        **_neighbors(whole),
        "effects": _effects(whole),
        "linear": _linear(whole.linear) if isinstance(whole.linear, LinearBaseline) else None,
        "logistic": _logistic(whole.linear) if isinstance(whole.linear, LogisticBaseline) else None,
    }


def _predictions(ranking: Ranking) -> list[Picture]:
    shown = pictures(2, draw_finalists, ranking)
    for draw in (draw_roc, draw_calibration) if ranking.measure.is_for_classes else ():
        shown += [picture(draw, ranking.scores[m], verdict.title_of(m)) for m in ranking.finalists]
    return shown


def _neighbors(whole: ComparedModels) -> dict[str, Picture]:
    weights = column_weights(whole.automatic)
    k = whole.textbook.method.reach.k
    return {
        "tuning": picture(draw_tuning, tuning_curve(whole.textbook), k, height=3.2),
        "weights": picture(draw_weights, weights, height=max(3.2, 1 + 0.2 * min(len(weights), MAX_BARS))),
    }


def _effects(whole: ComparedModels) -> list[Picture]:
    if not has_effects(whole.automatic):  # there was too little to learn from
        return []
    effects = effects_of(whole.automatic)
    count = len(drawable(effects)[:MAX_EFFECTS])
    return pictures(count, draw_effects, effects, size=(3.2, 2.7)) if count else []


def _linear(baseline: LinearBaseline) -> dict[str, Any]:
    model = baseline.model
    diagnostics = []
    with suppress(NearfitError):  # an exact fit has no residuals
        diagnostics = pictures(4, draw_diagnostics, diagnose(model, baseline.row_numbers))
    # The call only spells out the formula, which is at the top of the page.
    _call, summary = as_text(linear_summary(model)).split("\n\n", 1)
    return {"summary": summary, "diagnostics": diagnostics}


def _logistic(baseline: LogisticBaseline) -> dict[str, Any] | None:
    if baseline.coefficients is None:
        return None
    names, classes, values = baseline.coefficients
    shown = values[:MAX_LISTED, :MAX_CLASSES]
    return {
        "heading": ["Predictor", *map(level_text, classes[:MAX_CLASSES])],
        "rows": [[name, *(f"{value:z.2f}" for value in row)] for name, row in zip(names, shown)],
        "is_cut": shown.shape != values.shape,
    }


class ColumnSummary(NamedTuple):
    name: str
    kind: str
    n_missing: int
    values: str


def summarise(encoder: Encoder, rows: Dataset, limit: int) -> list[ColumnSummary]:
    """Summarise the response, and then at most `limit` columns."""
    table = encoder.table_of(rows)
    truth = training_truth(encoder.response, rows)
    columns = [(name, table.any_column(name)) for name in table.names[:limit]]
    return [
        ColumnSummary(truth.names[0], "response", 0, truth.column(truth.values[:, 0]).summary()),
        *(ColumnSummary(name, c.kind, int(c.missing.sum()), c.summary()) for name, c in columns),
    ]


def pictures(
    count: int, draw: Callable[..., None], *data: Any, size: tuple[float, float] = PANEL
) -> list[Picture]:
    """Call `draw` with a list of `count` axes, and then `data`."""
    panels = [_new_panel(size) for _ in range(count)]
    draw(panels, *data)
    return [_encoded(axes) for axes in panels]


def picture(draw: Callable[..., None], *data: Any, height: float = PANEL[1]) -> Picture:
    draw(axes := _new_panel((PANEL[0], height)), *data)
    return _encoded(axes)


def _new_panel(size: tuple[float, float]) -> Axes:
    return new_figure(size=size)[1][0, 0]


def _encoded(axes: Axes) -> Picture:
    figure = axes.get_figure(root=True)
    png = io.BytesIO()
    assert figure is not None
    figure.savefig(png, format="png", dpi=_DPI, metadata={"Software": None})
    width, height = (round(100 * inches) for inches in figure.get_size_inches())
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return Picture(source, axes.get_title("left"), width, height)
