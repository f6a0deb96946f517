"""`load`."""

from typing import TYPE_CHECKING, Any

from nearfit import storage
from nearfit.errors import bad_value
from nearfit.options import Device, FilePath
from nearfit.runtime.devices import check_device, using_device

if TYPE_CHECKING:
    from nearfit.api.generalized import GeneralizedFit
    from nearfit.api.linear import LinearFit
    from nearfit.api.model import KNNModel
    from nearfit.api.neighbors import Neighbors


def load(path: FilePath, device: Device = "cpu") -> "KNNModel | Neighbors | LinearFit | GeneralizedFit":
    """Open a model file of any kind. It is checked first, and no code in it is ever run.

    Parameters
    ----------
    path : str or path
        A file that `save`, `nearfit fit` or `nearfit lm` wrote, in this release or an earlier one.
    device : "cpu" or "cuda"
        Where a neighbour model searches. "cuda" needs the `gpu` extra and an NVIDIA card.

    Returns
    -------
    model
        It answers as the one that was saved.

    Examples
    --------
    >>> nf.knn("mpg ~ weight", "examples/auto.csv", k=5).save("cars.nf")
    >>> nf.load("cars.nf").k
    5
    """
    check_device(device)
    family, core, missing = storage.load(path)
    model = _held(family, core)
    model.missing = missing
    if device != "cpu":
        if family == "linear":
            raise bad_value("device", device, "is for a search, and a linear model makes none. Leave it out.")
        with using_device(device):
            (core if family == "neighbors" else core.method).transform.check_device()
        model.device = device
    return model


def _held(family: str, core: Any) -> Any:
    """Wrap a loaded model in the class that users hold. Only the family that the file names is imported."""
    if family == "linear":
        from nearfit.api.generalized import GeneralizedFit
        from nearfit.api.linear import LinearFit
        from nearfit.models.linear.generalized import GeneralizedModel

        return GeneralizedFit(core) if isinstance(core, GeneralizedModel) else LinearFit(core)
    if family == "neighbors":
        from nearfit.api.neighbors import Neighbors

        return Neighbors._of(core)
    from nearfit.api.model import KNNModel

    return KNNModel(core)
