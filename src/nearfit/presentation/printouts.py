"""What models and results show, in a terminal and in a notebook alike.

It loads neither scikit-learn nor matplotlib, since every model imports it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import first_few, typed
from nearfit.presentation.cells import cell_texts
from nearfit.tables.columns import level_text
from nearfit.tables.formatting import (
    LOSSES,
    amount,
    counted,
    format_number,
    listed,
    percent,
    sentence,
    share,
)
from nearfit.tables.printout import Bar, Heading, PrintedTable, Printout

if TYPE_CHECKING:
    from nearfit.models.tuning import KCurve
    from nearfit.validation.effects import Effect, Effects
    from nearfit.validation.error_curves import ErrorsByK
    from nearfit.validation.evaluation import TestRows
    from nearfit.validation.metrics import ClassScores, NumberScores

MAX_KS = 12
MAX_BARS = 24
MAX_EFFECTS = 24
MAX_CLASSES = 30
MAX_LEVELS = 60
MAX_CONFUSED_CLASSES = 12
MAX_CORRELATED = 20
_SHOWN = 12
_listed = partial(first_few, limit=_SHOWN)
# The heading of each column of scores, and the way to write its values.
_METRICS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "n": ("Rows", "{:,}".format),
    "target": ("Target", str),
    "mse": ("MSE", amount),
    "rmse": ("RMSE", amount),
    "mae": ("MAE", amount),
    "r2": ("R-squared", share),
    "mape": ("MAPE", percent),
    "median_ratio": ("Median ratio", share),
    "cod": ("COD", lambda cod: percent(cod / 100)),
    "prd": ("PRD", share),
    "prb": ("PRB", share),
    "accuracy": ("Accuracy", share),
    "brier": ("Brier score", partial(amount, digits=3)),
    "cost": ("Cost", amount),
    "precision": ("Precision", share),
    "recall": ("Recall", share),
    "auc": ("AUC", share),
}


def model_printout(facts: Mapping[str, Any]) -> Printout:
    """Describe a nearest-neighbour model, from the facts that `nearfit.models.description.describe` gives."""
    dropped = [(facts["n_without_response"], "without a response"), (facts["n_weightless"], "of weight 0")]
    lines = {
        "Rows": f"{facts['n_rows']:,}"
        + "".join(f"; dropped {count:,} {why}" for count, why in dropped if count),
        "Reading": "; ".join(facts["reading"]),
        "Copies": facts["n_copies"]
        and f"{facts['n_copies']:,} rows are copies of others, and are held out with them",
        "Outliers": facts["wild_rows"] and _outliers(facts),
        "Far target": "; ".join(map(_far_target, facts["far_targets"])),
        "Classes": _listed(map(level_text, facts["classes"])),
        "Columns": _listed(facts["columns"]),
        "Text": facts["text"] and f"{_listed(facts['text'])} (read word by word)",
        "Left out": ", ".join(f"{name} (it {why})" for name, why in facts["left_out"].items()),
        "Constant": _listed(facts["constant"]),
        "Imputed": facts["imputed"] and f"{_listed(facts['imputed'])} (the median, and a flag)",
        "Kept": _listed(facts["kept"]),
        "Row weights": facts["sample_weight"],
        "Groups": facts["groups"],
        "Time": facts["time"] and f"{facts['time']}; later rows are held out from earlier ones",
        "Restricted to": facts["restrictions"] and f"rows with {', and '.join(facts['restrictions'])}",
    }
    if facts["model"] == "textbook":
        scored = facts["k_chosen_on"]
        how = "time" if facts["time"] else "leave-one-out"
        lines["k"] = facts["k"] and f"{facts['k']}" + (
            f", chosen by {how} on {scored:,} rows" if scored else ""
        )
        lines["Radius"] = facts["radius"] is not None and f"{facts['radius']:g}"
        lines["Settings"] = ", ".join(
            f"{name} {facts[name]}" for name in ("weights", "aggregate", "metric", "scale", "ties")
        )
    else:
        lines["Comparables"] = f"the nearest {facts['n_comparables']:,}, each adjusted for how it differs"
        lines["Map"] = facts.get("map") and f"distance in {_listed(facts['map'])} counts directly"
        lines["Trend"] = facts.get("trend") and _trend(*facts["trend"])
        lines["Signs"] = _listed(f"{name} {sign}" for name, sign in facts.get("signs", {}).items())
        lines["Updated"] = facts["refitted"] and f"it learned afresh, because {facts['refitted']}"
    printout: Printout = [
        Heading(f"{facts['model'].capitalize()} KNN {facts['task']}: {facts['formula']}"),
        PrintedTable([(f"{name}:", line) for name, line in lines.items() if line], left=(0, 1), gap=1),
    ]
    if facts["model"] == "automatic":
        printout.append(Heading("Column weights (how much each counts, against the heaviest)"))
        printout.append(_weight_bars(facts["column_weights"]))
    return printout


def _trend(time: str, *categories: str) -> str:
    by_level = f", and for each level of {' and '.join(categories)}" if categories else ""
    return f"over {time}{by_level}; carried on as far as past growth held"


def _outliers(facts: Mapping[str, Any]) -> str:
    rows = ", ".join(f"row {row}" for row in facts["wild_rows"])
    fate = "not learned from" if facts["model"] == "automatic" else "a neighbour still, but not tuned on"
    return f"the target in {rows}, far from the rest; {fate}"


def _far_target(heap: Mapping[str, Any]) -> str:
    return (
        f"{heap['value']:g} in {heap['n_rows']:,} rows counts as given; "
        "if it stands for a missing value, make it one"
    )


def _weight_bars(weights: Mapping[str, float]) -> PrintedTable:
    rows = [(name, f"{weight:.2f}", Bar(weight)) for name, weight in weights.items()]
    return PrintedTable(rows[:MAX_BARS], left=(0, 2), omitted=_beyond(len(rows), MAX_BARS, "lighter ones"))


def _beyond(count: int, limit: int, what: str) -> str:
    """Count the rows that a table has no room for, if there are any."""
    return f"and {count - limit:,} {what}" if count > limit else ""


def tuning_printout(curve: "KCurve", k_in_use: int | None, held_out: str) -> Printout:
    """List the loss at about a dozen values of k. `held_out` says how rows were held out."""
    marks = {k_in_use: "in use", curve.best_k: "best"}
    if k_in_use == curve.best_k:
        marks[curve.best_k] = "best, in use"
    is_marked = np.isin(curve.ks, [k for k in marks if k])
    is_shown = is_marked | (len(curve.ks) <= MAX_KS)
    spaced = np.geomspace(1, len(curve.ks), MAX_KS).round().astype(int) - 1
    is_shown[spaced] = True
    rows = [
        (f"{k:,}", amount(loss), marks.get(k, ""))
        for k, loss in zip(curve.ks[is_shown], curve.losses[is_shown])
    ]
    best = curve.ks[is_shown].tolist().index(curve.best_k)
    lines: Printout = [
        Heading(f"{held_out} {LOSSES[curve.loss_name]} on {counted(curve.n_scored, 'row')}"),
        PrintedTable(rows, [("k", "loss", "")], left=(2,), best=best),
    ]
    if not is_shown.all():
        lines.append(f".table() has all {len(curve.ks)} values of k.")
    if k_in_use is None:
        lines.append("This is the textbook method's curve: the automatic model does not use it.")
    lines.append("It ranks the choices of k. For accuracy, use evaluate or compare.")
    return lines


def error_curve_printout(errors: "ErrorsByK") -> Printout:
    best_k = errors.best_k
    rows = [
        (f"{k:,}", amount(training, 3), amount(test, 3), "lowest" if k == best_k else "")
        for k, training, test in zip(errors.ks, errors.training, errors.test)
    ]
    scored = f"{counted(errors.n_training, 'training row')} and {counted(errors.n_test, 'test row')}"
    if skipped := errors.test_rows.n_without_response:
        scored += f"; skipped {skipped:,} without a response"
    return [
        Heading(f"{sentence(errors.measure)} of {errors.target} on {scored}"),
        *training_row_notes(errors.test_rows),
        PrintedTable(rows, [("k", "training", "test", "")], left=(3,), best=int(errors.test.argmin())),
        "A k that is chosen by the test rows scores too well on them. tuning chooses one without them.",
    ]


def column_weights_printout(weights: Mapping[str, float]) -> Printout:
    rows = [(name, f"{weight:.3f}") for name, weight in weights.items()]
    return [Heading("Column weights"), PrintedTable(rows)]


def effects_printout(effects: "Effects") -> Printout:
    """List each effect's size, and for a single output its lowest and highest values."""
    heading = ["", "Size"]
    shown = effects.columns[:MAX_EFFECTS]
    rows = [[effect.name, amount(effect.size, 3)] for effect in shown]
    if len(effects.outputs) == 1:
        heading += ["Lowest", "at", "Highest", "at"]
        rows = [[*row, *_lowest_and_highest(effect)] for row, effect in zip(rows, shown)]
    omitted = _beyond(len(effects.columns), MAX_EFFECTS, "smaller ones")
    return [
        Heading(f"Effects on {effects.unit} (the size is a standard deviation over the rows)"),
        PrintedTable(rows, [heading], left=(0, 3, 5), omitted=omitted),
    ]


def _lowest_and_highest(effect: "Effect") -> list[str]:
    values = effect.values[:, 0]
    if not values.any():
        return [""] * 4
    cells = []
    for step in (values.argmin(), values.argmax()):
        number = effect.numbers[step]
        cells += [amount(values[step], 3), effect.labels[step] if np.isnan(number) else amount(number)]
    return cells


def evaluation_printout(task: str, rows: "TestRows", metrics: Printout, notes: list[str]) -> Printout:
    """Put the `metrics` between a title that counts the rows and the `notes`."""
    title = f"{task.capitalize()} on {counted(rows.n_scored, 'row')}"
    if rows.n_without_response:
        title += f"; skipped {rows.n_without_response:,} without a response"
    if rows.n_without_prediction:
        title += f"; skipped {rows.n_without_prediction:,} without a predictor"
    return [Heading(title), *training_row_notes(rows), *metrics, *notes]


def training_row_notes(rows: "TestRows") -> list[str]:
    """Warn if some of the test rows are training rows."""
    if not rows.n_in_training:
        return []
    which = "These are" if rows.n_in_training == rows.n_scored else f"{rows.n_in_training:,} of these are"
    return [f"{which} training rows, so the figures flatter the model. Use other rows, or compare."]


def number_score_tables(scores: "NumberScores") -> Printout:
    """List each target's errors, and then any ratio study."""
    errors = {name: getattr(scores, name) for name in ("mse", "rmse", "mae", "r2", "mape")}
    tables: Printout = [_metric_table("", scores.targets, errors)]
    if scores.ratios:
        columns = [scores.originals.get(target, target) for target in scores.targets]
        tables += ["", _metric_table("Ratio study", columns, scores.ratios._asdict())]
    return tables


def level_score_table(columns: Mapping[str, Any], metrics: Sequence[str]) -> PrintedTable:
    """List some `metrics` of each level, from the table whose first column has the levels."""
    name, levels = next(iter(columns.items()))
    labels = [text or "(missing)" for text in cell_texts(levels.take(slice(MAX_LEVELS)))]
    omitted = _beyond(len(levels), MAX_LEVELS, "more; .table() has all")
    return _metric_table(name, labels, {metric: columns[metric] for metric in ("n", *metrics)}, omitted)


def _metric_table(
    corner: str, labels: Sequence[str], metrics: Mapping[str, Any], omitted: str = ""
) -> PrintedTable:
    """Make a row for each of `labels`, and a column for each metric."""
    headings = [corner]
    columns = [labels]
    for name, values in metrics.items():
        heading, written = _METRICS[name]
        headings.append(heading)
        columns.append([*map(written, values[: len(labels)])])
    return PrintedTable(list(zip(*columns)), [headings], omitted=omitted)


def number_score_notes(scores: "NumberScores") -> list[str]:
    of_amounts = "MAPE and the ratios are" if scores.ratios else "MAPE is"
    notes = [
        f"The figures are of {target}, except that {of_amounts} of {column} itself. "
        f"For errors in its units, use {typed('scale', 'original')}."
        for target, column in scores.originals.items()
    ]
    for target, n_zeros, r2 in zip(scores.targets, scores.n_zeros, scores.r2):
        if n_zeros:
            notes.append(f"MAPE is undefined, because {target} is zero in {counted(n_zeros, 'row')}.")
        if np.isnan(r2):
            notes.append(f"R-squared is undefined, because {target} does not vary.")
    return notes


def class_score_tables(scores: "ClassScores") -> Printout:
    """List the overall metrics, then those of each class, and for few classes the confusion matrix."""
    names = [level_text(label) for label in scores.classes]
    heading = ["", "Precision", "Recall", "F1", "AUC", "PR-AUC", "Rows"]
    rows = []
    for position, name in enumerate(names[:MAX_CLASSES]):
        metrics = [share(values[position]) for values in scores.by_class.values()]
        rows.append([name, *metrics, f"{scores.confusion[position].sum():,}"])
    if omitted := _beyond(len(names), MAX_CLASSES, "more"):
        rows.append([omitted, *[""] * 6])
    rows.append(["(mean)", *map(share, scores.means.values()), ""])
    lines: Printout = [*(f"  {line}" for line in _class_headlines(scores)), "", PrintedTable(rows, [heading])]
    if len(names) <= MAX_CONFUSED_CLASSES:
        counts = [(name, *(f"{n:,}" for n in row)) for name, row in zip(names, scores.confusion)]
        lines += ["", PrintedTable(counts, [("Actual \\ predicted", *names)])]
    return lines


def _class_headlines(scores: "ClassScores") -> list[str]:
    lines = [
        f"Accuracy {share(scores.accuracy)} ({scores.confusion.trace():,} right), "
        f"log loss {amount(scores.log_loss, 3)}, Brier score {amount(scores.brier, 3)}"
    ]
    if scores.positive is not None:
        overall = scores.overall
        lines.append(
            f"For {level_text(scores.positive)}: precision {share(overall['precision'])}, "
            f"recall {share(overall['recall'])}, F1 {share(overall['f1'])}"
        )
    if scores.decisions.costs is not None:
        lines.append(f"Cost {amount(scores.cost)} a row, predicting the class that should cost least")
    return lines


def class_score_notes(scores: "ClassScores") -> list[str]:
    notes = []
    if unseen := scores.unseen:
        count = counted(scores.confusion[-len(unseen) :].sum(), "row")
        notes.append(f"Training lacked {listed([*map(level_text, unseen)])}; counted as wrong: {count}.")
    if n_ruled_out := scores.n_ruled_out:
        notes.append(
            f"The true class had probability 0 in {counted(n_ruled_out, 'row')}, "
            "each of which counts 36 in the log loss."
        )
    if np.isnan([scores.by_class["precision"], scores.by_class["recall"]]).any():
        notes.append("A class that is never predicted has no precision, and an absent one no recall.")
    if not scores.roc:
        notes.append("AUC is undefined, because all rows are of one class.")
    return notes


def neighbors_printout(facts: Mapping[str, Any]) -> Printout:
    lines: Printout = [
        Heading(f"Neighbours among {counted(facts['n_rows'], 'row')}, by {facts['metric']} distance"),
        f"Columns: {first_few(facts['columns'], 20)}",
    ]
    if facts["restrictions"]:
        lines.append(f"Restrictions: {', '.join(facts['restrictions'])}")
    lines += [f"Left out: {name}, which {why}" for name, why in facts["left_out"].items()]
    if facts["reading"]:
        lines.append(f"Reading: {'; '.join(facts['reading'])}")
    return lines


def matching_printout(facts: Mapping[str, Any]) -> Printout:
    """Count the matched rows, and list the balance of each term."""
    headings = [["", "Before:", "", "", "After:", "", ""], ["", *["treated", "control", "SMD"] * 2]]
    rows = []
    for line in facts["balance"]:
        cells = [line["term"]]
        for stage in ("before", "after"):
            cells += [format_number(line[f"{group}_{stage}"], 4) for group in ("treated", "control")]
            cells.append(f"{line[f'smd_{stage}']:.3f}")
        rows.append(cells)
    title = (
        f"Matched {facts['n_matched']:,} of {counted(facts['n_treated'], 'treated row')} to "
        f"{facts['n_controls_used']:,} of {counted(facts['n_controls'], 'control')}."
    )
    legend = "SMD: the difference of the means, in standard deviations of the treated rows."
    return [Heading(title), "", PrintedTable(rows, headings, indent=0), "", legend]


def correlations_printout(
    columns: Sequence[str], matrix: Floats, counts: Ints, n_rows: int, left_out: Sequence[str]
) -> Printout:
    names = columns[:MAX_CORRELATED]
    rows = [[name, *map(share, row[: len(names)])] for name, row in zip(names, matrix)]
    lines: Printout = [PrintedTable(rows, [["", *names]], indent=0)]
    if len(names) < len(columns):
        lines.append(f"These are the first {len(names)} of {len(columns):,} columns; .table() has all.")
    if counts.min() < n_rows:
        lines.append(f"Each pair uses its complete rows: at least {counts.min():,} of {n_rows:,}.")
    if left_out:
        lines.append(f"Not numeric, so left out: {', '.join(left_out)}.")
    return lines


def bias_variance_printout(facts: Mapping[str, Any]) -> Printout:
    heading = ["", "Squared bias", "Variance", "Error"]
    rows = []
    for row in facts["rows"]:
        name = f"k = {row['k']:,}" if row["k"] else "Linear model"
        rows.append([name, *(amount(row[part], 3) for part in ("squared_bias", "variance", "error"))])
    noise = f"Each error includes {amount(facts['noise_variance'], 3)} of noise that no model can remove."
    return [Heading(f"Bias and variance: {facts['setting']}"), PrintedTable(rows, [heading]), noise]


def simulation_setting(n_datasets: int, n_rows: int, points: Floats | None) -> str:
    """Say what `bias_variance` drew and where it measured: at `points`, or else all over the domain."""
    if points is None:
        where = "averaged over the domain"
    elif len(points) == 1:
        where = f"at {', '.join(map(amount, points[0]))}"
    else:
        where = f"averaged over {len(points):,} points"
    return f"{n_datasets:,} data sets of {counted(n_rows, 'row')}, {where}"
