"""A contest in words, for the printout and the report alike."""

import math

from nearfit.tables.columns import level_text
from nearfit.validation.contest import Contest
from nearfit.validation.formulas import split_terms
from nearfit.validation.metrics import ClassScores, Scores
from nearfit.validation.predictors import MAX_DUMMIES, many_levelled
from nearfit.validation.standings import LEVEL, MIN_UNITS, Estimate, Standings
from nearfit.validation.wording import amount, counted, listed, sentence, share

_PHRASES = {
    "constant": "the constant guess",
    "linear": "the linear model",
    "logistic": "the logistic model",
    "textbook": "textbook KNN",
    "automatic": "automatic KNN",
}
_HEADINGS = {"f1": "F1", "auc": "AUC", "mae": "MAE", "r2": "R-squared"}


def title_of(model: str) -> str:
    return sentence(_PHRASES[model].removeprefix("the "))


def verdict(contest: Contest, standings: Standings) -> str:
    best, *others = standings.ranked

    def error(model: str) -> str:
        return figure(standings.errors[model].value, standings)

    if standings.n_units < MIN_UNITS:
        unit = "row" if contest.groups is None else "group"
        return f"Can't tell which model is best from {counted(standings.n_units, unit)}."
    if not any(standings.beats(model, "constant") for model in standings.errors):
        return f"No model clearly beats the constant guess ({standings.measure} {error('constant')})."
    if rivals := [model for model in others if not standings.beats(best, model)]:
        close = [best, *rivals]
        behind = [_PHRASES[model] for model in others if model not in (*rivals, "constant")]
        return (
            f"Too close to call between {listed([_PHRASES[model] for model in close])} "
            f"({standings.measure} {listed([*map(error, close)])})"
            + (f"; {listed(behind)} did worse." if behind else ".")
        )
    return (
        f"{sentence(_PHRASES[best])} predicts best: {standings.measure} {error(best)}, "
        f"against {error(others[0])} for {_PHRASES[others[0]]}."
    )


def method(contest: Contest) -> str:
    response, n_scored = contest.whole.encoder.response, len(contest.weights)
    rows = counted(n_scored, "row")
    if not contest.n_folds:
        return (
            f"Learned from {counted(int(contest.n_learned), 'row')}, and scored on {rows} of the test table."
        )
    kind = ", stratified by class" if contest.truth.classes else ""
    if response.group_column:
        kind = f", keeping each {response.group_column} whole"
    if contest.n_folds == 1:
        return f"Learned from {counted(int(contest.n_learned), 'row')}, and scored on {rows} held out{kind}."
    if n_scored < contest.n_offered:
        rows = f"{n_scored:,} of {contest.n_offered:,} rows, in {len(contest.ks)} of"
        return f"Scored on {rows} {contest.n_folds} shuffled folds{kind}."
    return f"Scored on {rows}, in {contest.n_folds} shuffled folds{kind}."


def scoreboard(standings: Standings) -> list[list[str]]:
    """A heading, and a row for each model."""
    best = standings.best
    heading = ["Model", sentence(standings.measure), f"{LEVEL:.0%} interval", "Behind the best"]
    rows = [
        [
            *heading,
            f"{LEVEL:.0%} interval",
            *(_HEADINGS[name] for name in other_metrics(standings.scores[best])),
        ]
    ]
    for model, error in standings.errors.items():
        gap, metrics = standings.differences[model, best], other_metrics(standings.scores[model])
        cells = [title_of(model), figure(error.value, standings), _interval(error, standings)]
        cells += ["", ""] if model == best else [figure(gap.value, standings), _interval(gap, standings)]
        cells += [
            figure(value, standings) if name == "mae" else share(value) for name, value in metrics.items()
        ]
        rows.append(cells)
    return rows


def other_metrics(scores: Scores) -> dict[str, float]:
    if isinstance(scores, ClassScores):
        return {name: scores.overall[name] for name in ("f1", "auc")}
    return {"mae": float(scores.mae[0]), "r2": float(scores.r2[0])}


def notes(contest: Contest) -> list[str]:
    """What was done to the table, and what a reader could not guess."""
    encoder = contest.whole.encoder
    response, omissions = encoder.response, encoder.omissions
    low, high = min(contest.ks), max(contest.ks)
    chosen = "used" if len(contest.whole.settings.ks) == 1 else "chose"
    lines = [f"Textbook KNN {chosen} k = {low}" + (f" to {high} across the folds." if low < high else ".")]
    if classes := contest.truth.classes:
        is_binary = len(classes) == len(response.classes) == 2
        lines.append(
            f"F1 is of the class {level_text(classes[1])}."
            if is_binary
            else "F1 and AUC are means over the classes."
        )
    if omissions.in_reading:
        lines.append(f"Reading: {'; '.join(omissions.in_reading)}.")
    if n_copies := contest.whole.splitter.n_copies:
        lines.append(f"{n_copies:,} rows are copies of others, and were held out with them.")
    if omissions.rows:
        lines.append(f"Rows dropped: {omissions.rows}.")
    if not contest.n_folds and (skipped := contest.n_offered - len(contest.weights)):
        lines.append(f"Test rows skipped: {skipped:,} without a response.")
    if unseen := contest.truth.classes[len(response.classes) :]:
        lines.append(
            f"Training lacked {listed([*map(level_text, unseen)])}, so every model gets those wrong."
        )
    lines += [f"No model uses {name}: it {why}." for name, why in omissions.columns]
    if imputed := [encoder.features[i].label for i in encoder.flagged]:
        lines.append(f"Gaps in {listed(imputed, 5)} are filled with the training median, and flagged.")
    if split := split_terms(contest.whole.terms, encoder):
        lines.append(f"KNN finds interactions by itself, so it got the columns of {listed(split, 3)} singly.")
    if crowded := many_levelled(encoder):
        lines.append(
            f"With over {MAX_DUMMIES} levels, {listed(crowded)} entered the "
            f"{'logistic' if response.classes else 'linear'} model as each level's mean response."
        )
    if response.weight_column:
        lines.append(f"Rows are weighted by {response.weight_column}.")
    if contest.whole.settings.class_weight is not None:
        lines.append("Classes are weighted, in the fits and in the errors alike.")
    return lines


def figure(value: float, standings: Standings) -> str:
    """An error or a difference of two. The lowest error sets the decimals for all."""
    if standings.measure != "RMSE":
        decimals = 2 if 0 < standings.errors[standings.best].value < 0.01 else 1
        return "NA" if math.isnan(value) else f"{value:z.{decimals}%}"
    lowest = standings.errors[standings.best].value
    if not (1e-3 <= lowest < 1e9 and abs(value) < 1e12):
        return amount(value if abs(value) > standings.rounding else value * 0, 3)
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(lowest)))}f}"


def _interval(estimate: Estimate, standings: Standings) -> str:
    if math.isnan(estimate.se):
        return "NA"
    return f"{figure(estimate.lower, standings)} to {figure(estimate.upper, standings)}"
