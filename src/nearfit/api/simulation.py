"""`bias_variance`, and its result."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nearfit.api.display import Result, records
from nearfit.arrays import Floats
from nearfit.errors import NearfitError, bad_value
from nearfit.models.settings import Settings
from nearfit.options import FilePath, Frame, K, RandomState, check_k
from nearfit.runtime.progress import working
from nearfit.tables.formatting import align, amount, counted
from nearfit.tables.frames import to_frame
from nearfit.validation.simulation import Decomposition, World, decompose

if TYPE_CHECKING:
    from matplotlib.figure import Figure

N_POINTS, N_KS = 200, 12


def bias_variance(
    function: Callable[..., ArrayLike],
    k: K | None = None,
    *,
    at: ArrayLike | None = None,
    n_rows: int = 100,
    n_datasets: int = 250,
    noise: float = 0.3,
    domain: tuple[float, float] = (0, 1),
    columns: int = 1,
    noise_columns: int = 0,
    random_state: "RandomState | None" = None,
    progress: bool = False,
) -> "BiasVariance":
    """Measure the squared bias, variance and error of textbook KNN at each k, and of the linear model.

    Parameters
    ----------
    function : callable
        The truth. It takes an array for each of `columns`.
    k : int or list of int, optional
        The default is a dozen values from 1 to `n_rows`.
    at : point or list of points, optional
        Where to measure, with any noise columns at the middle of the domain. The default is all over it.
    n_rows, n_datasets : int
        The size and the number of the data sets that are drawn.
    noise : float
        The standard deviation of the normal noise in the response.
    domain : (low, high)
        Every column is uniform on it.
    columns, noise_columns : int
        The columns that the function takes, and more that only the models see.
    random_state, progress
        As in `knn`.

    Returns
    -------
    BiasVariance

    Examples
    --------
    >>> nf.bias_variance(np.sin, k=[1, 9], n_datasets=20).best_k
    9
    """
    if not callable(function):
        raise NearfitError("The true function comes first, as in bias_variance(lambda x: x**2).")
    _check_count("n_rows", n_rows, 2)
    _check_count("n_datasets", n_datasets, 2)
    _check_count("columns", columns, 1)
    _check_count("noise_columns", noise_columns, 0)
    if not (isinstance(noise, Real) and 0 <= float(noise) < math.inf):
        raise bad_value("noise", noise, "is not a standard deviation. Choose a number, 0 or more.")
    settings = Settings.read(k, random_state=random_state)
    ks = np.array(settings.ks or np.unique(np.geomspace(1, n_rows, N_KS).round()), np.int64)
    check_k(int(ks[-1]), n_rows)
    world = World(function, columns, noise_columns, _domain(domain), float(noise))
    rng = np.random.default_rng(settings.seed)
    points = world.cover(N_POINTS, rng) if at is None else _points(at, world)
    with working(None, progress):
        parts = decompose(world, points, ks, n_rows, n_datasets, rng)
    where = "averaged over the domain" if at is None else f"averaged over {len(points):,} points"
    if len(points) == 1:
        where = f"at {', '.join(map(amount, points[0, :columns]))}"
    return BiasVariance(parts, f"{n_datasets:,} data sets of {counted(n_rows, 'row')}, {where}")


class BiasVariance(Result):
    """The result of `bias_variance`.

    Attributes
    ----------
    ks, squared_bias, variance, error : array
        The error is the sum of the other two and of `noise_variance`.
    best_k : int
    linear : dict
        The same three parts for the linear model.

    Examples
    --------
    >>> list(nf.bias_variance(np.sin, k=[1, 9], n_datasets=20).linear)
    ['squared_bias', 'variance', 'error']
    """

    _PARTS = ("squared_bias", "variance", "error")

    def __init__(self, parts: Decomposition, setting: str) -> None:
        self._parts, self._setting = parts, setting
        self.ks, self.noise_variance = parts.ks, parts.noise_variance
        self.squared_bias, self.variance, self.error = (getattr(parts, name)[:-1] for name in self._PARTS)
        self.linear = {name: float(getattr(parts, name)[-1]) for name in self._PARTS}
        self.best_k = int(self.ks[self.error.argmin()])

    def table(self) -> Frame:
        """Give a polars table with a row for each k, and then one for the linear model.

        Examples
        --------
        >>> nf.bias_variance(np.sin, k=[1, 9], n_datasets=20).table().columns
        ['model', 'k', 'squared_bias', 'variance', 'error']
        """
        return to_frame(self._columns(), "polars")

    def plot(self, path: FilePath | None = None) -> "Figure":
        """Draw the parts against k and the error against 1/k; at a single point, each estimate too.

        Examples
        --------
        >>> figure = nf.bias_variance(np.sin, k=[1, 9], n_datasets=20).plot()
        """
        from nearfit.presentation.plots.simulation import plot_decomposition

        return plot_decomposition(self._parts, self._setting, path)

    def _columns(self) -> dict[str, Any]:
        models = {"model": [*["knn"] * len(self.ks), "linear"], "k": [*self.ks.tolist(), None]}
        return models | {name: getattr(self._parts, name).copy() for name in self._PARTS}

    def _text(self) -> str:
        rows = [
            (f"k = {k:,}" if k else "Linear model", *(amount(value, 3) for value in values))
            for _, k, *values in zip(*self._columns().values())
        ]
        lines = align([("", "Squared bias", "Variance", "Error"), *rows], gap=2)
        noise = f"Each error includes {amount(self.noise_variance, 3)} of noise that no model can remove."
        return "\n".join([f"Bias and variance: {self._setting}", *(f"  {line}" for line in lines), noise])

    def _facts(self) -> Mapping[str, Any]:
        facts = {"setting": self._setting, "noise_variance": self.noise_variance, "best_k": self.best_k}
        return facts | {"rows": records(self._columns())}


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise bad_value(name, value, f"is not allowed. Choose a whole number, {least} or more.")


def _finite(values: Any) -> Floats:
    """Empty, unless all are finite numbers."""
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        return np.empty(0)
    return numbers if np.isfinite(numbers).all() else np.empty(0)


def _domain(domain: Any) -> tuple[float, float]:
    ends = _finite(domain)
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise bad_value("domain", domain, "is not a range. Give its two ends, as in (0, 1).")
    return float(ends[0]), float(ends[1])


def _points(at: Any, world: World) -> Floats:
    """The noise columns are set to the middle of the domain."""
    values = _finite(at)
    points = values[:, None] if values.ndim == world.columns == 1 else np.atleast_2d(values)
    if not points.size or points.shape[1:] != (world.columns,):
        raise bad_value("at", at, f"is not a point or a list of points. Give {world.columns} number(s) each.")
    return np.c_[points, np.full((len(points), world.noise_columns), np.mean(world.domain))]
