"""The command `predict`."""

from typing import Annotated

from typer import Option

from nearfit.cli.flags import Costs, Data, Jobs, Json, Model, Positive, Reading, TableOutput, Threshold, given
from nearfit.cli.loading import load_model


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
    scale: Annotated[
        str | None, Option(metavar="NAME", help="original undoes a log() or sqrt() of the response.")
    ] = None,
    costs: Costs = None,
    threshold: Threshold = None,
    positive: Positive = None,
    no_by_class: Annotated[
        bool, Option("--no-by-class", help="Smaller sets, which cover on average and not for each class.")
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
    by_class = False if no_by_class else None
    options = given(costs=costs, threshold=threshold, positive=positive, by_class=by_class)
    options |= {} if scale is None else {"scale": scale}
    loaded = load_model(model)
    predict_file(loaded, Input(reading.file(data, loaded), jobs), target, interval, confidence, **options)
