"""The command `fit`."""

from typing import Annotated, Any, Literal

from typer import Option

import nearfit
from nearfit.cli.flags import Data, Formula, Jobs, Json, Model, ModelOutput, Neighbors, Reading, plot_flag
from nearfit.cli.loading import load_model
from nearfit.cli.outputs import check_outputs
from nearfit.cli.terminal import busy, note, show_result
from nearfit.cli.values import read_ranges
from nearfit.errors import NearfitError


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
    neighbors: Neighbors,
    reading: Reading,
) -> None:
    """Fit a nearest-neighbour model.

    It tunes itself, unless -k, --radius, --weights, --aggregate or --metric asks for the textbook method.

    \b
      nearfit fit cars.csv mpg -o cars.nf
      nearfit fit cars.csv "mpg ~ horsepower + weight" -k 5 -o cars.nf
    """
    check_outputs([data], output, plot=plot)
    if plot_kind and not plot:
        raise NearfitError("--plot-kind needs a file to draw in. Add --plot FILE.")
    with busy("Fitting"):
        model = nearfit.knn(formula, reading.file(data), keep=keep or (), n_jobs=jobs, **neighbors.keywords())
        if plot:  # first, because a refusal here must not leave a model behind
            part = {"k": "tuning", "weights": "column_weights"}.get(plot_kind or "fit")
            (getattr(model, part) if part else model).plot(plot)
        if output:
            model.save(output)
    show_result(model, as_json)
    if not as_json:
        note(
            f"Saved the model to {output}." if output else "The model is not saved. To keep it, add -o FILE."
        )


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
