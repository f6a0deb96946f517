"""Gathers what the page shows, and writes it."""

from contextlib import suppress
from typing import Any

from nearfit.errors import NearfitError
from nearfit.models.description import column_weights
from nearfit.models.fitting import tuning_curve
from nearfit.models.linear.summary import summary_text
from nearfit.options import FilePath
from nearfit.presentation.pages import write_page
from nearfit.presentation.plots.comparison import draw_errors, draw_finalists
from nearfit.presentation.plots.diagnostics import draw_diagnostics
from nearfit.presentation.plots.effects import draw_effects, drawable
from nearfit.presentation.plots.learned import MAX_BARS, draw_tuning, draw_weights
from nearfit.presentation.plots.scores import draw_calibration, draw_roc
from nearfit.presentation.report.pictures import Picture, picture, pictures
from nearfit.runtime.progress import stage
from nearfit.tables.columns import level_text
from nearfit.validation import verdict
from nearfit.validation.baselines import LinearBaseline, LogisticBaseline
from nearfit.validation.effects import effects_of
from nearfit.validation.held_out import ComparedModels, HeldOutPredictions
from nearfit.validation.overview import summarise
from nearfit.validation.ranking import Ranking
from nearfit.validation.residuals import diagnose

MAX_LISTED, MAX_CLASSES, MAX_EFFECTS = 60, 8, 6


def write_report(held_out: HeldOutPredictions, ranking: Ranking, path: FilePath) -> None:
    with stage("Writing the report", 1):
        write_page("report/report.html", lambda: _content(held_out, ranking), path)


def _content(held_out: HeldOutPredictions, ranking: Ranking) -> dict[str, Any]:
    whole, encoder = held_out.whole, held_out.whole.encoder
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
    weights, k = column_weights(whole.automatic), whole.textbook.blend.views[0].k
    return {
        "tuning": picture(draw_tuning, tuning_curve(whole.textbook), k, height=3.2),
        "weights": picture(draw_weights, weights, height=max(3.2, 1 + 0.2 * min(len(weights), MAX_BARS))),
    }


def _effects(whole: ComparedModels) -> list[Picture]:
    if whole.automatic.blend.trend is None:  # there was too little to learn from
        return []
    effects = effects_of(whole.automatic)
    count = len(drawable(effects)[:MAX_EFFECTS])
    return pictures(count, draw_effects, effects, size=(3.2, 2.7)) if count else []


def _linear(baseline: LinearBaseline) -> dict[str, Any]:
    model, diagnostics = baseline.model, []
    with suppress(NearfitError):  # an exact fit has no residuals
        diagnostics = pictures(4, draw_diagnostics, diagnose(model, baseline.row_numbers))
    _call, summary = summary_text(model).split("\n\n", 1)  # the call only spells out the formula at the top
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
