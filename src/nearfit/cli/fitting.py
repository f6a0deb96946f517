"""The commands `fit`, `lm` and `compare` fit models to a table."""

import re
from typing import Annotated, Literal

from typer import Option

import nearfit
from nearfit.cli.flags import (
    Data,
    Device,
    Formula,
    Jobs,
    Json,
    ModelOutput,
    Neighbors,
    Reading,
    Restrictions,
    check_outputs,
    given,
    plot_flag,
)
from nearfit.cli.terminal import busy, note, show, show_json, show_result
from nearfit.errors import NearfitError, bad_value, typed


def fit(
    data: Data,
    formula: Formula,
    *,
    output: ModelOutput = None,
    as_json: Json = False,
    plot: Annotated[str | None, plot_flag("the model")] = None,
    plot_kind: Annotated[
        Literal["fit", "k", "weights"] | None,
        Option(help="The fitted curves (default), the loss by k, or the column weights."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Show it in explanations, as no predictor. Repeatable."),
    ] = None,
    jobs: Jobs = None,
    device: Device = "cpu",
    neighbors: Neighbors,
    restrictions: Restrictions,
    reading: Reading,
) -> None:
    """Fit a nearest-neighbour model.

    It tunes itself, unless -k, --radius, --weights, --aggregate or --metric asks for the textbook method.

    \b
      nearfit fit cars.csv mpg -o cars.nf
      nearfit fit cars.csv "mpg ~ horsepower + weight" -k 5 -o cars.nf
      nearfit fit sales.csv "log(price) ~ ." --comparables 6 --same town --earlier
    """
    check_outputs([data], output, plot=plot)
    if plot_kind and not plot:
        raise NearfitError("--plot-kind needs a file to draw in. Add --plot FILE.")
    keywords = neighbors.keywords() | restrictions.keywords()
    with busy("Fitting"):
        model = nearfit.knn(
            formula, reading.file(data), keep=keep or (), n_jobs=jobs, device=device, **keywords
        )
        if plot:  # first, because a refusal here must not leave a model behind
            attribute = {"k": "tuning", "weights": "column_weights"}.get(plot_kind or "fit")
            drawn = getattr(model, attribute) if attribute else model
            drawn.plot(plot)
        if output:
            model.save(output)
    show_result(model, as_json)
    if not as_json:
        note(
            f"Saved the model to {output}." if output else "The model is not saved. To keep it, add -o FILE."
        )


def lm(
    data: Data,
    formula: Formula,
    *,
    output: ModelOutput = None,
    as_json: Json = False,
    plot: Annotated[str | None, plot_flag("R's four diagnostic panels")] = None,
    family: Annotated[
        Literal["binomial", "poisson", "gaussian"] | None,
        Option(metavar="NAME", help="Fit R's glm: binomial for logistic regression, poisson or gaussian."),
    ] = None,
    weights: Annotated[
        str | None,
        Option("--weights", "--sample-weight", metavar="COLUMN", help="Inverse to each row's variance."),
    ] = None,
    se: Annotated[
        Literal["classical", "hc0", "hc1", "hc2", "hc3"] | None,
        Option(
            metavar="NAME", help="Standard errors: classical (default), or hc0 to hc3 for unequal variances."
        ),
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="COLUMN", help="Standard errors that let rows of one value be correlated.")
    ] = None,
    anova: Annotated[
        bool, Option("--anova", help="Add the sequential analysis of variance or deviance.")
    ] = False,
    reading: Reading,
) -> None:
    """Fit a linear or logistic model, and print R's summary.

    \b
      nearfit lm cars.csv "mpg ~ horsepower * weight" --plot diagnostics.png
      nearfit lm loans.csv "bad ~ balance + ns(age, 4)" --family binomial
    """
    from nearfit.io.inputs import as_table

    check_outputs([data], output, plot=plot)
    with busy("Fitting"):
        file = reading.file(data)
        table = as_table(file)  # here, because standard input cannot be read again for --cluster
        model = (
            nearfit.glm(formula, table, family, weights) if family else nearfit.lm(formula, table, weights)
        )
        model.missing = tuple(file.options.missing)
        summary = model.summary(se, cluster)
        variances = [model.anova()] if anova else []
        if plot:
            model.plot(plot)
        if output:
            model.save(output)
    if as_json:
        show_json(summary.to_dict() | ({"anova": variances[0].to_dict()["rows"]} if anova else {}))
    else:
        show(summary, *variances)
        if output:
            note(f"Saved the model to {output}.")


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
    folds: Annotated[int | None, Option(metavar="N", help="Default: 10, or 3 blocks in time.")] = None,
    test: Annotated[
        str | None,
        Option(metavar="FILE|SHARE", help="In place of folds: a test file, or a share of rows such as 0.2."),
    ] = None,
    max_scored: Annotated[
        int | None, Option(metavar="N", help="Folds stop once so many rows are scored. Default: 50000.")
    ] = None,
    jobs: Jobs = None,
    device: Device = "cpu",
    neighbors: Neighbors,
    restrictions: Restrictions,
    reading: Reading,
) -> None:
    """Find out which model predicts unseen rows best.

    A constant guess, the linear or logistic model, textbook KNN and automatic KNN get the same rows.
    The textbook flags apply to textbook KNN alone, and the restrictions to both kinds of KNN.

    \b
      nearfit compare cars.csv "mpg ~ . - name" --report report.html
    """
    check_outputs([data, test] if test else [data], report, plot=plot)
    keywords = neighbors.keywords() | restrictions.keywords()
    keywords |= given(score=score, folds=folds, max_scored=max_scored)
    if test is not None:
        if folds is not None:
            raise bad_value("test", ..., f"takes the place of {typed('folds')}. Give only one of them.")
        keywords["test"] = float(test) if re.fullmatch(r"\d*\.?\d+", test) else reading.file(test)
    with busy("Comparing"):
        comparison = nearfit.compare(formula, reading.file(data), n_jobs=jobs, device=device, **keywords)
        if plot:
            comparison.plot(plot)
        if report:
            comparison.report(report)
    show_result(comparison, as_json)
    if report and not as_json:
        note(f"Wrote the report to {report}.")
