"""The commands that learn from a table: `fit`, `lm` and `compare`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

import nearfit
from nearfit.cli.flags import Data, Formula, Jobs, Json, ModelOutput, Neighbors, Reading, plot_flag
from nearfit.cli.outputs import check_outputs
from nearfit.cli.terminal import busy, note, show, show_json, show_result
from nearfit.errors import NearfitError

if TYPE_CHECKING:
    from nearfit.api.neighbors import KNNModel

PlotKind = Literal["fit", "k", "weights"]


def fit(
    data: Data,
    formula: Formula,
    *,
    output: ModelOutput = None,
    as_json: Json = False,
    plot: Annotated[str | None, plot_flag("the model")] = None,
    plot_kind: Annotated[
        PlotKind | None,
        Option(
            help="The fitted curve or surface, the loss by k, or the column weights. Default: what suits."
        ),
    ] = None,
    jobs: Jobs = None,
    neighbors: Neighbors,
    reading: Reading,
) -> None:
    """Fit a nearest-neighbour model.

    It tunes itself, unless -k, --weights, --aggregate or --metric asks for the textbook method.

    \b
      nearfit fit cars.csv mpg -o cars.nf
      nearfit fit cars.csv "mpg ~ horsepower + weight" -k 5 -o cars.nf
    """
    check_outputs([data], output, plot=plot)
    if plot_kind and not plot:
        raise NearfitError("--plot-kind needs a file to draw in. Add --plot FILE.")
    keywords = neighbors.keywords()
    with busy("Fitting"):
        model = nearfit.knn(formula, reading.table(data), n_jobs=jobs, **keywords)
        if plot:  # first, because a refusal here must not leave a model behind
            _drawable(model, plot_kind).plot(plot)
        if output:
            model.save(output)
    show_result(model, as_json)
    if not as_json:
        note(
            f"Saved the model to {output}." if output else "The model is not saved. To keep it, add -o FILE."
        )


def _drawable(model: "KNNModel", kind: PlotKind | None) -> Any:
    if kind is None:
        kind = "fit" if len(model.kinds) <= 2 else "weights" if model.core.is_automatic else "k"
    return model if kind == "fit" else model.tuning if kind == "k" else model.column_weights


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
        model = nearfit.lm(formula, reading.table(data), weights)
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
