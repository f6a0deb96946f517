"""The command `lm`."""

from typing import Annotated, Literal

from typer import Option

import nearfit
from nearfit.cli.flags import Data, Formula, Json, ModelOutput, Reading, plot_flag
from nearfit.cli.outputs import check_outputs
from nearfit.cli.terminal import busy, note, show, show_json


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
        summary, variances = model.summary(se, cluster), [model.anova()] if anova else []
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
