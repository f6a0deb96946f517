"""The command `evaluate`."""

from typing import Annotated

import nearfit
from nearfit.cli.flags import Data, Jobs, Json, Model, Reading, plot_flag
from nearfit.cli.outputs import check_outputs
from nearfit.cli.terminal import busy, show_result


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
