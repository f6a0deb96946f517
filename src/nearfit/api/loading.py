"""`load`."""

import os
from typing import TYPE_CHECKING

from nearfit import storage

if TYPE_CHECKING:
    from nearfit.api.linear import LinearFit
    from nearfit.api.neighbors import KNNModel


def load(path: str | os.PathLike[str]) -> "KNNModel | LinearFit":
    """Open a model file of either kind. It is checked first, and no code in it is ever run."""
    core = storage.load(path)
    # Only the family that the file names is imported.
    if type(core).__name__ == "LinearModel":
        from nearfit.api.linear import LinearFit

        return LinearFit(core)
    from nearfit.api.neighbors import KNNModel

    return KNNModel(core)
