"""The command `predict`."""

from typing import Annotated

from typer import Option

import nearfit
from nearfit.cli.flags import Data, Jobs, Json, Model, Reading, TableOutput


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
