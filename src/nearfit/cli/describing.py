"""The command `info`."""

import nearfit
from nearfit.cli.flags import Json, Model
from nearfit.cli.terminal import show_result


def info(model: Model, *, as_json: Json = False) -> None:
    """Show what a saved model is.

    It prints what fitting did, and the columns that new rows need.

    \b
      nearfit info cars.nf
    """
    show_result(nearfit.load(model), as_json)
