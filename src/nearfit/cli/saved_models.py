"""The commands `predict`, `explain`, `evaluate`, `info` and `update` work with a saved model."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from typer import Option

import nearfit
from nearfit.cli.flags import (
    Costs,
    Data,
    Device,
    Jobs,
    Json,
    Model,
    Positive,
    Reading,
    TableOutput,
    Threshold,
    check_outputs,
    given,
    plot_flag,
    read_ranges,
)
from nearfit.cli.terminal import busy, show_json, show_result
from nearfit.errors import NearfitError, bad_value, typed

_Scale = Annotated[
    str | None, Option(metavar="NAME", help="original undoes a log() or sqrt() of the response.")
]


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
    quantiles: Annotated[
        str | None, Option(metavar="LIST", help="For KNN: add the truth's quantiles, such as 0.1,0.5,0.9.")
    ] = None,
    scale: _Scale = None,
    costs: Costs = None,
    threshold: Threshold = None,
    positive: Positive = None,
    no_by_class: Annotated[
        bool, Option("--no-by-class", help="Smaller sets, which cover on average and not for each class.")
    ] = False,
    as_json: Json = False,
    jobs: Jobs = None,
    device: Device = "cpu",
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
    options |= {} if quantiles is None else {"quantiles": _read_quantiles(quantiles)}
    loaded = load_model(model, device)
    predict_file(loaded, Input(reading.file(data, loaded), jobs), target, interval, confidence, **options)


def _read_quantiles(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise bad_value("quantiles", text, "is not a list of probabilities. Write 0.1,0.5,0.9.") from None


@dataclass(frozen=True)
class _Reading(Reading):
    """These are the reading flags of `explain`, where the suffix tells two meanings of `--sheet` apart."""

    sheet: Annotated[
        list[str] | None,
        Option(
            metavar="FILE.html",
            help="Write a page for each row. Any other value names a workbook's sheet to read.",
        ),
    ] = None  # type: ignore[assignment]

    def split(self) -> tuple[Reading, str | None]:
        """Return the flags for reading, and the path of the page to write, if there is one."""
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
        int | None,
        Option(metavar="N", min=1, help="Keep only each row's N heaviest neighbours, or N largest reasons."),
    ] = None,
    reasons: Annotated[
        bool, Option("--reasons", help="In place of neighbours, show how each column moves the prediction.")
    ] = False,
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
    costs: Costs = None,
    threshold: Threshold = None,
    positive: Positive = None,
    output: TableOutput = None,
    as_json: Json = False,
    jobs: Jobs = None,
    device: Device = "cpu",
    reading: _Reading,
) -> None:
    """Show the training rows behind each prediction.

    Their weights times their adjusted targets add up to the prediction. The printout covers 20 rows and 10
    neighbours of each, unless --rows or --top says otherwise; -o and --json cover all.

    \b
      nearfit explain cars.nf new.csv --rows 0,7
      nearfit explain cars.nf new.csv --reasons --top 4 -o reasons.csv
      nearfit explain houses.nf new.csv --sheet valuation.html
      nearfit explain loans.nf new.csv --threshold 0.1 --sheet decisions.html
    """
    from nearfit.api.model import KNNModel
    from nearfit.cli.explanations import Request, explain_file, write_sheet
    from nearfit.cli.streaming import Input, Output
    from nearfit.models.decisions import Policy

    files, page = reading.split()
    policy = Policy(**given(positive=positive, costs=costs, threshold=threshold))
    target = Output.checked(output, as_json, [model, data])
    if page is not None and target.is_chosen:
        raise bad_value("sheet", page, "takes the place of -o and --json. Give only one of them.")
    for_sheet = policy.given if interval is None else ["level"]
    if page is None and for_sheet:
        raise bad_value(for_sheet[0], ..., f"is shown on a sheet. Add {typed('sheet', 'FILE.html')}.")
    if reasons and adjustments:
        raise bad_value(
            "reasons", ..., f"and {typed('adjustments')} ask for different tables. Give only one."
        )
    check_outputs([model, data], page)
    request = Request(
        None if rows is None else read_ranges("--rows", rows), top, adjustments, of_class, reasons
    )
    if not isinstance(loaded := load_model(model, device), KNNModel):
        raise NearfitError(
            "A linear model has no neighbours to show. `nearfit info` prints its coefficients."
        )
    source = Input(files.file(data, loaded), jobs)
    if page is None:
        explain_file(loaded, source, target, request)
    else:
        write_sheet(loaded, source, page, request, 0.9 if interval is None else interval, policy)


def evaluate(
    model: Model,
    data: Data,
    *,
    positive: Positive = None,
    costs: Costs = None,
    threshold: Threshold = None,
    scale: _Scale = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Add the scores of each level of this column.")
    ] = None,
    as_json: Json = False,
    plot: Annotated[
        str | None, plot_flag("predicted against actual, or confusion, ROC, precision and calibration")
    ] = None,
    jobs: Jobs = None,
    device: Device = "cpu",
    reading: Reading,
) -> None:
    """Score a model on rows whose answers are known.

    Use rows that it was not fitted to. With only one table, use `nearfit compare`.

    \b
      nearfit evaluate cars.nf test.csv --plot errors.png
      nearfit evaluate houses.nf test.csv --scale original --by town
      nearfit evaluate loans.nf test.csv --positive bad --costs bad:good=9
    """
    from nearfit.api.linear import LinearFit
    from nearfit.models.decisions import Policy
    from nearfit.runtime.threads import using_threads

    check_outputs([model, data], plot=plot)
    with busy("Evaluating"), using_threads(jobs):
        policy = given(positive=positive, costs=costs, threshold=threshold)
        if isinstance(loaded := load_model(model, device), LinearFit):
            Policy(**policy).check(has_classes=False)
        if scale is not None and _model_type(loaded) == "glm":
            raise bad_value("scale", scale, "is not for a generalised linear model. Leave it out.")
        options = {} if scale is None else {"scale": scale}
        evaluation = loaded.evaluate(reading.file(data), by=by, **policy, **options)
        if plot:
            evaluation.plot(plot)
    show_result(evaluation, as_json)


def info(model: Model, *, as_json: Json = False) -> None:
    """Show what a saved model is.

    It prints what fitting printed, and the columns that new rows need.

    \b
      nearfit info cars.nf
    """
    from nearfit.tables.formatting import align

    loaded = nearfit.load(model)
    needs = {name: {None: "any", "verbatim": "text"}.get(kind, kind) for name, kind in loaded.kinds.items()}
    if as_json:
        show_json({"type": _model_type(loaded), **loaded.to_dict(), "needs": needs})
        return
    columns = align([(name, str(kind)) for name, kind in needs.items()], left=(0, 1), gap=2) or ["(none)"]
    print("\n  ".join([f"{loaded!r}\nColumns that new rows need", *columns]), flush=True)


def _model_type(model: object) -> str:
    """Name a model's type by what it can do, because isinstance would import every family."""
    if not hasattr(model, "predict"):
        return "neighbors"
    if hasattr(model, "explain"):
        return "knn"
    return "glm" if hasattr(model, "family") else "lm"


def update(
    model: Model,
    *,
    add: Annotated[
        str | None, Option(metavar="FILE", help="More training rows, with their response.")
    ] = None,
    remove: Annotated[
        str | None, Option(metavar="LIST", help="Rows to forget, as explain numbers them: 17, or 3,40-45.")
    ] = None,
    output: Annotated[str, Option("-o", "--output", metavar="FILE", help="Where to save the new model.")],
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Add training rows to a model, or remove some, without fitting it again.

    \b
      nearfit update houses.nf --add sold.csv --remove 17,42 -o newer.nf
    """
    check_outputs([model] if add is None else [model, add], output)
    if add is None and remove is None:
        raise NearfitError("There is nothing to change. Give --add FILE or --remove LIST.")
    updated: Any = load_model(model)
    if not hasattr(updated, "add"):
        raise NearfitError("Only a nearest-neighbour model can be updated. Fit this one again.")
    with busy("Updating"):
        if remove is not None:
            ranges = read_ranges("--remove", remove)
            # One number too many is enough for a refusal, however long the range.
            updated = updated.remove([row for each in ranges for row in each[: len(updated.core.source) + 1]])
        if add is not None:
            updated = updated.add(reading.file(add))
        updated.save(output)
    show_result(updated, as_json)


def load_model(path: str, device: Device = "cpu") -> Any:
    """Load a model for a command that needs it to have a response."""
    if not hasattr(model := nearfit.load(path, device), "predict"):
        raise NearfitError(
            f"{path} holds rows without a response. It is for the --from of neighbors, impute and the like."
        )
    return model
