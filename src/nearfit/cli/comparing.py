"""The command `compare`."""

import re
from typing import Annotated

from typer import Option

import nearfit
from nearfit.cli.flags import Data, Formula, Jobs, Json, Neighbors, Reading, given, plot_flag
from nearfit.cli.outputs import check_outputs
from nearfit.cli.terminal import busy, note, show_result
from nearfit.errors import bad_value, typed


def compare(
    data: Data,
    formula: Formula,
    *,
    report: Annotated[
        str | None, Option("--report", metavar="FILE", help="Write one self-contained HTML page.")
    ] = None,
    as_json: Json = False,
    plot: Annotated[str | None, plot_flag("the errors and the predictions")] = None,
    score: Annotated[
        str | None,
        Option(
            metavar="NAME", help="rmse (default) or mae; for classes brier (default), log_loss, error or auc."
        ),
    ] = None,
    folds: Annotated[int | None, Option(metavar="N", help="For cross-validation. Default: 10.")] = None,
    test: Annotated[
        str | None,
        Option(metavar="FILE|SHARE", help="In place of folds: a test file, or a share of rows such as 0.2."),
    ] = None,
    max_scored: Annotated[
        int | None, Option(metavar="N", help="Folds stop once so many rows are scored. Default: 50000.")
    ] = None,
    jobs: Jobs = None,
    neighbors: Neighbors,
    reading: Reading,
) -> None:
    """Find out which model predicts unseen rows best.

    A constant guess, the linear or logistic model, textbook KNN and automatic KNN get the same rows.
    The textbook flags apply to textbook KNN alone.

    \b
      nearfit compare cars.csv "mpg ~ . - name" --report report.html
    """
    check_outputs([data, test] if test else [data], report, plot=plot)
    keywords = neighbors.keywords() | given(score=score, folds=folds, max_scored=max_scored)
    if test is not None:
        if folds is not None:
            raise bad_value("test", ..., f"takes the place of {typed('folds')}. Give only one of them.")
        keywords["test"] = float(test) if re.fullmatch(r"\d*\.?\d+", test) else reading.file(test)
    with busy("Comparing"):
        comparison = nearfit.compare(formula, reading.file(data), n_jobs=jobs, **keywords)
        if plot:
            comparison.plot(plot)
        if report:
            comparison.report(report)
    show_result(comparison, as_json)
    if report and not as_json:
        note(f"Wrote the report to {report}.")
