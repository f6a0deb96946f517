"""The command `explain`."""

from dataclasses import dataclass, replace
from typing import Annotated

from typer import Option

from nearfit.cli.flags import Data, Jobs, Json, Model, Reading, TableOutput
from nearfit.cli.loading import load_model
from nearfit.cli.outputs import check_outputs
from nearfit.cli.values import read_ranges
from nearfit.errors import NearfitError, bad_value, typed


@dataclass(frozen=True)
class _Reading(Reading):
    """Here `--sheet` has two meanings, which the suffix tells apart."""

    sheet: Annotated[
        list[str] | None,
        Option(
            metavar="FILE.html",
            help="Write a page for each row. Any other value names a workbook's sheet to read.",
        ),
    ] = None  # type: ignore[assignment]

    def split(self) -> tuple[Reading, str | None]:
        pages = [each for each in self.sheet or () if each.lower().endswith((".html", ".htm"))]
        others = [each for each in self.sheet or () if each not in pages]
        if len(pages) > 1 or len(others) > 1:
            raise bad_value(
                "sheet", ..., "takes one .html file to write, and one sheet of a workbook to read."
            )
        reading = replace(Reading(**vars(self)), sheet=next(iter(others), None))
        return reading, next(iter(pages), None)


def explain(
    model: Model,
    data: Data,
    *,
    rows: Annotated[
        str | None, Option(metavar="LIST", help="The rows of DATA to explain, from 0: 3, or 0,5,10-20.")
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Keep only each row's N heaviest neighbours.")
    ] = None,
    adjustments: Annotated[
        bool, Option("--adjustments", help="Add what each column's difference adds to a neighbour's target.")
    ] = False,
    of_class: Annotated[
        str | None,
        Option(metavar="CLASS", help="Whose probability to explain. Default: the predicted class."),
    ] = None,
    interval: Annotated[
        float | None, Option("--interval", "--set", metavar="LEVEL", help="For a sheet. Default: 0.9.")
    ] = None,
    output: TableOutput = None,
    as_json: Json = False,
    jobs: Jobs = None,
    reading: _Reading,
) -> None:
    """Show the training rows behind each prediction.

    Their weights times their adjusted targets add up to the prediction. The printout covers 20 rows and 10
    neighbours of each, unless --rows or --top says otherwise; -o and --json cover all.

    \b
      nearfit explain cars.nf new.csv --rows 0,7
      nearfit explain houses.nf new.csv --sheet valuation.html
    """
    from nearfit.api.model import KNNModel
    from nearfit.cli.explanations import Request, explain_file, write_sheet
    from nearfit.cli.streaming import Input, Output

    files, page = reading.split()
    target = Output.checked(output, as_json, [model, data])
    if page is not None and target.is_chosen:
        raise bad_value("sheet", page, "takes the place of -o and --json. Give only one of them.")
    if page is None and interval is not None:
        raise bad_value("level", interval, f"is shown on a sheet. Add {typed('sheet', 'FILE.html')}.")
    check_outputs([model, data], page)
    request = Request(None if rows is None else read_ranges("--rows", rows), top, adjustments, of_class)
    if not isinstance(loaded := load_model(model), KNNModel):
        raise NearfitError(
            "A linear model has no neighbours to show. `nearfit info` prints its coefficients."
        )
    source = Input(files.file(data, loaded), jobs)
    if page is None:
        explain_file(loaded, source, target, request)
    else:
        write_sheet(loaded, source, page, request, 0.9 if interval is None else interval)
