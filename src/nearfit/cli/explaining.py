"""The command `explain`."""

from typing import Annotated

from typer import Option

import nearfit
from nearfit.cli.flags import Data, Jobs, Json, Model, Reading, TableOutput
from nearfit.cli.values import read_ranges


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
