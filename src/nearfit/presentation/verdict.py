"""A comparison in words and tables, for the printout and the report alike."""

import math
from dataclasses import asdict
from itertools import combinations
from typing import Any

from nearfit.tables.columns import level_text
from nearfit.tables.formatting import amount, counted, listed, sentence, share
from nearfit.tables.printout import Heading, PrintedTable, Printout
from nearfit.validation.baselines import MAX_DUMMIES, dated_columns, many_levelled
from nearfit.validation.comparison import MIN_UNITS, HeldOutPredictions, split_terms
from nearfit.validation.metrics import MEASURES, ClassScores, Measure
from nearfit.validation.ranking import LEVEL, Estimate, Ranking

_PHRASES = {
    "constant": "the constant guess",
    "linear": "the linear model",
    "logistic": "the logistic model",
    "textbook": "textbook KNN",
    "automatic": "automatic KNN",
    "last_value": "the last value",
    "last_season": "the last season",
}


def comparison_printout(held_out: HeldOutPredictions, ranking: Ranking) -> Printout:
    """Return the printout: the verdict, the method, the scoreboard and the notes."""
    heading, *rows = scoreboard(ranking)
    return [
        Heading(verdict(held_out, ranking)),
        "",
        held_out.whole.encoder.formula,
        method(held_out),
        PrintedTable(rows, [heading], best=list(ranking.errors).index(ranking.best)),
        *notes(held_out),
    ]


def title_of(model: str) -> str:
    return sentence(_PHRASES[model].removeprefix("the "))


def verdict(held_out: HeldOutPredictions, ranking: Ranking) -> str:
    best, *others = ranking.ranked

    def error(model: str) -> str:
        return figure(ranking.errors[model].value, ranking)

    if ranking.n_units < MIN_UNITS:
        return f"Can't tell which model is best from {counted(ranking.n_units, held_out.unit)}."
    if not any(ranking.beats(model, "constant") for model in ranking.errors):
        return f"No model clearly beats the constant guess ({ranking.measure.title} {error('constant')})."
    if rivals := [model for model in others if not ranking.beats(best, model)]:
        close = [best, *rivals]
        behind = [_PHRASES[model] for model in others if model not in (*rivals, "constant")]
        return (
            f"Too close to call between {listed([_PHRASES[model] for model in close])} "
            f"({ranking.measure.title} {listed([*map(error, close)])})"
            + (f"; {listed(behind)} did worse." if behind else ".")
        )
    return (
        f"{sentence(_PHRASES[best])} predicts best: {ranking.measure.title} {error(best)}, "
        f"against {error(others[0])} for {_PHRASES[others[0]]}."
    )


def method(held_out: HeldOutPredictions) -> str:
    response = held_out.whole.encoder.response
    n_scored = len(held_out.weights)
    rows = counted(n_scored, "row")
    learned = counted(int(held_out.n_learned), "row")
    if not held_out.n_folds:
        return f"Learned from {learned}, and scored on {rows} of the test table."
    if held_out.whole.is_timed:
        rows = rows if n_scored == held_out.n_offered else f"{n_scored:,} of {held_out.n_offered:,} rows"
        blocks = "" if held_out.n_folds == 1 else f", in {held_out.n_folds} blocks"
        return (
            f"In time order by {response.time_column}: scored on the latest {rows}{blocks}, "
            "each predicted from earlier ones."
        )
    kind = ", stratified by class" if held_out.truth.classes else ""
    if response.group_column:
        kind = f", keeping each {response.group_column} whole"
    if held_out.n_folds == 1:
        return f"Learned from {learned}, and scored on {rows} held out at random{kind}."
    if n_scored < held_out.n_offered:
        rows = f"{n_scored:,} of {held_out.n_offered:,} rows, in {len(held_out.ks)} of"
        return f"Scored on {rows} {held_out.n_folds} shuffled folds{kind}."
    return f"Scored on {rows}, in {held_out.n_folds} shuffled folds{kind}."


def scoreboard(ranking: Ranking) -> list[list[str]]:
    """Return a heading, and a row for each model."""
    best = ranking.best
    interval = f"{LEVEL:.0%} interval"
    at_best = ranking.measured[best]
    others = {name: MEASURES[name] for name in at_best if MEASURES[name] is not ranking.measure}
    has_r2 = not ranking.measure.is_for_classes
    heading = ["Model", sentence(ranking.measure.title), interval, "Behind the best", interval]
    rows = [[*heading, *(sentence(other.title) for other in others.values()), *["R-squared"] * has_r2]]
    for model, error in ranking.errors.items():
        gap = ranking.lead(best, model)
        cells = [title_of(model), figure(error.value, ranking), _interval(error, ranking)]
        cells += ["", ""] if model == best else [figure(gap.value, ranking), _interval(gap, ranking)]
        for name, other in others.items():
            cells.append(_figure(ranking.measured[model][name], other, at_best[name], ranking.rounding))
        rows.append([*cells, share(_other_metrics(ranking, model)["r2"])] if has_r2 else cells)
    return rows


def model_rows(ranking: Ranking) -> list[dict[str, Any]]:
    """Return each model's score, its difference from the best, and its other metrics."""
    rows = []
    for model, error in ranking.errors.items():
        behind = ranking.differences[model, ranking.best]
        row = {"model": model, **_estimate_cells(error, "error")}
        row |= _estimate_cells(behind, "difference", prefix="difference_")
        rows.append(row | _other_metrics(ranking, model))
    return rows


def pair_rows(ranking: Ranking) -> list[dict[str, Any]]:
    """Return the difference between the scores of each pair of models."""
    return [
        {"model": model, "other": other, **_estimate_cells(ranking.differences[model, other], "difference")}
        for other, model in combinations(ranking.errors, 2)
    ]


def _estimate_cells(estimate: Estimate, name: str, prefix: str = "") -> dict[str, float]:
    return {name if key == "value" else prefix + key: value for key, value in asdict(estimate).items()}


def prediction_columns(held_out: HeldOutPredictions) -> dict[str, Any]:
    """Return the truth and each model's prediction, in the order of the scored table."""
    truth = held_out.truth
    order = truth.rows.argsort()
    columns = {"row": truth.rows[order], "actual": truth.column(truth.values[order, 0])}
    for model, predicted in held_out.predictions.items():
        values = held_out.chosen[model] if truth.classes else predicted[:, 0]
        columns[model] = truth.column(values[order])
    return columns


def _other_metrics(ranking: Ranking, model: str) -> dict[str, float]:
    measured = ranking.measured[model]
    scores = ranking.scores[model]
    if isinstance(scores, ClassScores):
        renamed = {"error_rate" if name == "error" else name: value for name, value in measured.items()}
        return renamed | {"f1": scores.overall["f1"]}
    return measured | {"r2": float(scores.r2[0])}


def notes(held_out: HeldOutPredictions) -> list[str]:
    """Say what was done to the table, and what a reader could not guess."""
    encoder = held_out.whole.encoder
    response = encoder.response
    omissions = encoder.omissions
    linear = _PHRASES["logistic" if response.classes else "linear"]
    low = min(held_out.ks)
    high = max(held_out.ks)
    chosen = "used" if len(held_out.whole.settings.ks) == 1 else "chose"
    lines = [f"Textbook KNN {chosen} k = {low}" + (f" to {high} across the folds." if low < high else ".")]
    if (radius := held_out.whole.settings.rule.radius) is not None:
        lines = [f"Textbook KNN used all rows within {radius:g}."]
    if len(held_out.truth.classes) > 2:
        lines.append("AUC is the mean over the classes.")
    if response.is_ordered:
        lines.append("The classes are ordered, so each model predicts its median class.")
    if (inverse := next(iter(held_out.truth.inverses), None)) is not None:
        lines.append(f"The errors are of {held_out.truth.names[0]}, not of {inverse.column} itself.")
    if held_out.unit == "period":
        lines.append("Errors that are close in time are alike, so the intervals count periods, not rows.")
    if (naive := held_out.whole.naive) and "last_value" in held_out.predictions:
        whose = f"each {' and '.join(naive.series_labels)}'s" if naive.series_labels else "the"
        season = f", and the last season repeats that of {naive.season_name} before" if naive.season else ""
        lines.append(f"The last value repeats {whose} latest value{season}.")
    if dated_columns(encoder):
        lines.append(
            f"In {linear}, the effect of {response.time_column} stays as it was at the last training row."
        )
    if offsets := listed([offset.label for offset in held_out.whole.terms.offsets]):
        lines.append(
            f"KNN got {offsets} as a column."
            if response.classes
            else f"Every model adds {offsets} to its prediction. A row that lacks it has no response."
        )
    if omissions.in_reading:
        lines.append(f"Reading: {'; '.join(omissions.in_reading)}.")
    if n_copies := held_out.whole.splitter.screening.n_copies:
        lines.append(f"{n_copies:,} rows are copies of others, and were held out with them.")
    if omissions.rows:
        lines.append(f"Rows dropped: {omissions.rows}.")
    if not held_out.n_folds and (skipped := held_out.n_offered - len(held_out.weights)):
        lines.append(f"Test rows skipped: {skipped:,} without a response.")
    if unseen := held_out.truth.classes[len(response.classes) :]:
        lines.append(
            f"Training lacked {listed([*map(level_text, unseen)])}, so every model gets those wrong."
        )
    lines += [f"No model uses {name}: it {why}." for name, why in omissions.columns]
    if imputed := [encoder.features[i].label for i in encoder.flagged]:
        lines.append(f"Gaps in {listed(imputed, 5)} are filled with the training median, and flagged.")
    if split := split_terms(held_out.whole.terms, encoder):
        lines.append(f"KNN finds interactions by itself, so it got the columns of {listed(split, 3)} singly.")
    if crowded := many_levelled(encoder):
        lines.append(
            f"With over {MAX_DUMMIES} levels, {listed(crowded)} entered {linear} "
            "as each level's mean response."
        )
    if response.weight_column:
        lines.append(f"Rows are weighted by {response.weight_column}.")
    if held_out.whole.settings.class_weight is not None:
        lines.append("Classes are weighted, in the fits and in the errors alike.")
    return lines


def figure(value: float, ranking: Ranking) -> str:
    """Write a score, or a difference of two."""
    return _figure(value, ranking.measure, ranking.errors[ranking.best].value, ranking.rounding)


def _figure(value: float, measure: Measure, best: float, rounding: float) -> str:
    """Write a score with the decimals that suit the best model's."""
    if math.isnan(value):
        return "NA"
    if measure.is_percent:
        return f"{value:z.{2 if 0 < best < 0.01 else 1}%}"
    if measure.is_for_classes:
        best = min(max(best, 0.01), 0.5)
    if not (1e-3 <= best < 1e9 and abs(value) < 1e12):
        return amount(value if abs(value) > rounding else value * 0, 3)
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(best)))}f}"


def _interval(estimate: Estimate, ranking: Ranking) -> str:
    if math.isnan(estimate.se):
        return "NA"
    return f"{figure(estimate.lower, ranking)} to {figure(estimate.upper, ranking)}"
