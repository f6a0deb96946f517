"""The command `evaluate`."""

from typing import Annotated

from nearfit.cli.flags import Costs, Data, Jobs, Json, Model, Positive, Reading, Threshold, given, plot_flag
from nearfit.cli.loading import load_model
from nearfit.cli.outputs import check_outputs
from nearfit.cli.terminal import busy, show_result


def evaluate(
    model: Model,
    data: Data,
    *,
    positive: Positive = None,
    costs: Costs = None,
    threshold: Threshold = None,
    as_json: Json = False,
    plot: Annotated[
        str | None, plot_flag("predicted against actual, or confusion, ROC, precision and calibration")
    ] = None,
    jobs: Jobs = None,
    reading: Reading,
) -> None:
    """Score a model on rows whose answers are known.

    Use rows that it was not fitted to. With only one table, use `nearfit compare`.

    \b
      nearfit evaluate cars.nf test.csv --plot errors.png
      nearfit evaluate loans.nf test.csv --positive bad --costs bad:good=9
    """
    from nearfit.api.linear import LinearFit
    from nearfit.models.decisions import Policy
    from nearfit.runtime.threads import using_threads

    check_outputs([model, data], plot=plot)
    with busy("Evaluating"), using_threads(jobs):
        policy = given(positive=positive, costs=costs, threshold=threshold)
        if isinstance(loaded := load_model(model), LinearFit):
            Policy(**policy).check(has_classes=False)
        evaluation = loaded.evaluate(reading.file(data), **policy)
        if plot:
            evaluation.plot(plot)
    show_result(evaluation, as_json)
