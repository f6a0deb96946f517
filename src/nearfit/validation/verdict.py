"""A contest in words, for the printout and the report alike."""

import math

from nearfit.tables.columns import level_text
from nearfit.validation.contest import MIN_UNITS, Contest
from nearfit.validation.formulas import split_terms
from nearfit.validation.measures import MEASURES, Measure
from nearfit.validation.metrics import ClassScores
from nearfit.validation.predictors import MAX_DUMMIES, dated_columns, many_levelled
from nearfit.validation.standings import LEVEL, Estimate, Standings
from nearfit.validation.wording import amount, counted, listed, sentence, share

_PHRASES = {
    "constant": "the constant guess",
    "linear": "the linear model",
    "logistic": "the logistic model",
    "textbook": "textbook KNN",
    "automatic": "automatic KNN",
}


def title_of(model: str) -> str:
    return sentence(_PHRASES[model].removeprefix("the "))


def verdict(contest: Contest, standings: Standings) -> str:
    best, *others = standings.ranked

    def error(model: str) -> str:
        return figure(standings.errors[model].value, standings)

    if standings.n_units < MIN_UNITS:
        return f"Can't tell which model is best from {counted(standings.n_units, contest.unit)}."
    if not any(standings.beats(model, "constant") for model in standings.errors):
        return f"No model clearly beats the constant guess ({standings.measure.title} {error('constant')})."
    if rivals := [model for model in others if not standings.beats(best, model)]:
        close = [best, *rivals]
        behind = [_PHRASES[model] for model in others if model not in (*rivals, "constant")]
        return (
            f"Too close to call between {listed([_PHRASES[model] for model in close])} "
            f"({standings.measure.title} {listed([*map(error, close)])})"
            + (f"; {listed(behind)} did worse." if behind else ".")
        )
    return (
        f"{sentence(_PHRASES[best])} predicts best: {standings.measure.title} {error(best)}, "
        f"against {error(others[0])} for {_PHRASES[others[0]]}."
    )


def method(contest: Contest) -> str:
    response, n_scored = contest.whole.encoder.response, len(contest.weights)
    rows = counted(n_scored, "row")
    if not contest.n_folds:
        return (
            f"Learned from {counted(int(contest.n_learned), 'row')}, and scored on {rows} of the test table."
        )
    if contest.whole.is_timed:
        rows = rows if n_scored == contest.n_offered else f"{n_scored:,} of {contest.n_offered:,} rows"
        blocks = "" if contest.n_folds == 1 else f", in {contest.n_folds} blocks"
        return (
            f"In time order by {response.time_column}: scored on the latest {rows}{blocks}, "
            "each predicted from earlier ones."
        )
    kind = ", stratified by class" if contest.truth.classes else ""
    if response.group_column:
        kind = f", keeping each {response.group_column} whole"
    if contest.n_folds == 1:
        return (
            f"Learned from {counted(int(contest.n_learned), 'row')}, "
            f"and scored on {rows} held out at random{kind}."
        )
    if n_scored < contest.n_offered:
        rows = f"{n_scored:,} of {contest.n_offered:,} rows, in {len(contest.ks)} of"
        return f"Scored on {rows} {contest.n_folds} shuffled folds{kind}."
    return f"Scored on {rows}, in {contest.n_folds} shuffled folds{kind}."


def scoreboard(standings: Standings) -> list[list[str]]:
    """A heading, and a row for each model."""
    best, interval = standings.best, f"{LEVEL:.0%} interval"
    others = {
        name: MEASURES[name] for name in standings.measured[best] if MEASURES[name] is not standings.measure
    }
    has_r2 = not standings.measure.is_for_classes
    heading = ["Model", sentence(standings.measure.title), interval, "Behind the best", interval]
    rows = [[*heading, *(sentence(other.title) for other in others.values()), *["R-squared"] * has_r2]]
    for model, error in standings.errors.items():
        gap = standings.lead(best, model)
        cells = [title_of(model), figure(error.value, standings), _interval(error, standings)]
        cells += ["", ""] if model == best else [figure(gap.value, standings), _interval(gap, standings)]
        for name, other in others.items():
            cells.append(
                _figure(
                    standings.measured[model][name], other, standings.measured[best][name], standings.rounding
                )
            )
        rows.append([*cells, share(other_metrics(standings, model)["r2"])] if has_r2 else cells)
    return rows


def other_metrics(standings: Standings, model: str) -> dict[str, float]:
    measured, scores = standings.measured[model], standings.scores[model]
    if isinstance(scores, ClassScores):
        renamed = {"error_rate" if name == "error" else name: value for name, value in measured.items()}
        return renamed | {"f1": scores.overall["f1"]}
    return measured | {"r2": float(scores.r2[0])}


def notes(contest: Contest) -> list[str]:
    """What was done to the table, and what a reader could not guess."""
    encoder = contest.whole.encoder
    response, omissions = encoder.response, encoder.omissions
    low, high = min(contest.ks), max(contest.ks)
    chosen = "used" if len(contest.whole.settings.ks) == 1 else "chose"
    lines = [f"Textbook KNN {chosen} k = {low}" + (f" to {high} across the folds." if low < high else ".")]
    if (radius := contest.whole.settings.rule.radius) is not None:
        lines = [f"Textbook KNN used all rows within {radius:g}."]
    if len(contest.truth.classes) > 2:
        lines.append("AUC is the mean over the classes.")
    if response.is_ordered:
        lines.append("The classes are ordered, so each model predicts its median class.")
    if (inverse := next(iter(contest.truth.inverses), None)) is not None:
        lines.append(f"The errors are of {contest.truth.names[0]}, not of {inverse.column} itself.")
    if contest.unit == "period":
        lines.append("Errors that are close in time are alike, so the intervals count periods, not rows.")
    if dated_columns(encoder):
        lines.append(
            f"In the {'logistic' if response.classes else 'linear'} model, the effect of "
            f"{response.time_column} stays as it was at the last training row."
        )
    if offsets := listed([offset.label for offset in contest.whole.terms.offsets]):
        lines.append(
            f"KNN got {offsets} as a column."
            if response.classes
            else f"Every model adds {offsets} to its prediction. A row that lacks it has no response."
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
    """A score or a difference of two."""
    return _figure(value, standings.measure, standings.errors[standings.best].value, standings.rounding)


def _figure(value: float, measure: Measure, best: float, rounding: float) -> str:
    """The best model's figure sets the decimals for all."""
    if math.isnan(value):
        return "NA"
    if measure.is_percent:
        return f"{value:z.{2 if 0 < best < 0.01 else 1}%}"
    if measure.is_for_classes:
        best = min(max(best, 0.01), 0.5)
    if not (1e-3 <= best < 1e9 and abs(value) < 1e12):
        return amount(value if abs(value) > rounding else value * 0, 3)
    return f"{value:z,.{max(0, 2 - math.floor(math.log10(best)))}f}"


def _interval(estimate: Estimate, standings: Standings) -> str:
    if math.isnan(estimate.se):
        return "NA"
    return f"{figure(estimate.lower, standings)} to {figure(estimate.upper, standings)}"
