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
    weights: Annotated[
        str | None,
        Option("--weights", "--sample-weight", metavar="COLUMN", help="Inverse to each row's variance."),
    ] = None,
    se: Annotated[
        Literal["classical", "hc3"], Option(help="Standard errors. hc3 allows for unequal variances.")
    ] = "classical",
    anova: Annotated[bool, Option("--anova", help="Add the sequential analysis of variance.")] = False,
    reading: Reading,
) -> None:
    """Fit a linear model, and print R's summary.

    \b
      nearfit lm cars.csv "mpg ~ horsepower * weight" --plot diagnostics.png
    """
    check_outputs([data], output, plot=plot)
    with busy("Fitting"):
        model = nearfit.lm(formula, reading.file(data), weights)
        summary, variances = model.summary(se), [model.anova()] if anova else []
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
