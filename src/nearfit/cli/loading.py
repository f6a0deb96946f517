"""Opening a model for the commands that need its response."""

from typing import Any

import nearfit
from nearfit.errors import NearfitError


def load_model(path: str) -> Any:
    if not hasattr(model := nearfit.load(path), "predict"):
        raise NearfitError(
            f"{path} holds rows without a response. It is for the --from of neighbors, impute and the like."
        )
    return model
