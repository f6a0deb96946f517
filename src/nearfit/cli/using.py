"""The commands that apply a saved model: `predict`, `explain` and `evaluate`."""

from typing import Annotated

from typer import Option

import nearfit
from nearfit.cli.flags import Data, Jobs, Json, Model, Reading, TableOutput, plot_flag
from nearfit.cli.outputs import check_outputs
from nearfit.cli.terminal import busy, show_result
from nearfit.cli.values import read_ranges


def predict(
    model: Model,
    data: Data,
    *,
    output: TableOutput = None,
    interval: Annotated[
        float | None,
        Option(
            "--interval",
            "--set",
            metavar="LEVEL",
            help="Add limits, or a set of classes, that hold the truth with this probability, such as 0.9.",
        ),
    ] = None,
    confidence: Annotated[
        bool, Option("--confidence", help="For a linear model: limits for the mean, not for a new row.")
    ] = False,
    as_json: Json = False,
    jobs: Jobs = None,
    reading: Reading,
) -> None:
    """Add predictions to every row of a table.

    The table's own columns come first, unchanged. Then come prediction, any probabilities, limits or set, and
    for KNN the flag unfamiliar: the row is unlike all training rows. Without -o, a pipe receives CSV.

    \b
      nearfit predict cars.nf new.csv --interval 0.9 -o out.csv
    """
    from nearfit.cli.predictions import predict_file
    from nearfit.cli.streaming import Input, Output

    target = Output.checked(output, as_json, [model, data])
    predict_file(nearfit.load(model), Input(reading.file(data), jobs), target, interval, confidence)


def explain(
    model: Model,
    data: Data,
    *,
    rows: Annotated[
        str | None,
        Option(metavar="LIST", help="The rows of DATA to explain, from 0: 3, or 0,5,10-20."),
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Keep only each row's N heaviest neighbours.")
    ] = None,
    output: TableOutput = None,
    as_json: Json = False,
    jobs: Jobs = None,
    reading: Reading,
) -> None:
    """Show the training rows behind each prediction.

    Their weights times their targets add up to the prediction. The printout covers 20 rows and 10 neighbours
    of each, unless --rows or --top says otherwise; -o and --json cover all.

    \b
      nearfit explain cars.nf new.csv --rows 0,7
    """
    from nearfit.cli.explanations import explain_file
    from nearfit.cli.streaming import Input, Output

    target = Output.checked(output, as_json, [model, data])
    wanted = None if rows is None else read_ranges("--rows", rows)
    explain_file(nearfit.load(model), Input(reading.file(data), jobs), target, wanted, top)


def evaluate(
    model: Model,
    data: Data,
    *,
    as_json: Json = False,
    plot: Annotated[str | None, plot_flag("predicted against actual, or confusion and ROC")] = None,
    jobs: Jobs = None,
    reading: Reading,
) -> None:
    """Score a model on rows whose answers are known.

    Use rows that it was not fitted to. With only one table, use `nearfit compare`.

    \b
      nearfit evaluate cars.nf test.csv --plot errors.png
    """
    from nearfit.runtime.threads import using_threads

    check_outputs([model, data], plot=plot)
    with busy("Evaluating"), using_threads(jobs):
        evaluation = nearfit.load(model).evaluate(reading.file(data))
        if plot:
            evaluation.plot(plot)
    show_result(evaluation, as_json)
