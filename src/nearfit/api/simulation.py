"""`bias_variance`, and its result."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nearfit.api.display import Result, records
from nearfit.models.settings import Settings
from nearfit.options import FilePath, Frame, K, RandomState
from nearfit.presentation import printouts
from nearfit.runtime.progress import working
from nearfit.tables.frames import to_frame
from nearfit.tables.printout import Printout
from nearfit.validation.simulation import Decomposition, Population, check_count, decompose, read_ks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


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
    population = Population.read(function, columns, noise_columns, domain, noise)
    check_count("n_rows", n_rows, 2)
    check_count("n_datasets", n_datasets, 2)
    settings = Settings.read(k, random_state=random_state)
    ks = read_ks(settings.ks, n_rows)
    rng = np.random.default_rng(settings.seed)
    points = population.cover(rng) if at is None else population.read_points(at)
    with working(None, progress):
        parts = decompose(population, points, ks, n_rows, n_datasets, rng)
    chosen = None if at is None else points[:, :columns]
    return BiasVariance(parts, printouts.simulation_setting(n_datasets, n_rows, chosen))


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
        self._parts = parts
        self._setting = setting
        self.ks = parts.ks
        self.noise_variance = parts.noise_variance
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

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the parts against k and the error against 1/k; at a single point, each estimate too.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, in the format that its ending names.
        ax : matplotlib Axes, optional
            It is refused, because this plot has two or three panels.

        Examples
        --------
        >>> figure = nf.bias_variance(np.sin, k=[1, 9], n_datasets=20).plot()
        """
        from nearfit.presentation.plots.simulation import plot_decomposition

        return plot_decomposition(self._parts, self._setting, path, ax)

    def _columns(self) -> dict[str, Any]:
        models = {"model": [*["knn"] * len(self.ks), "linear"], "k": [*self.ks.tolist(), None]}
        return models | {name: getattr(self._parts, name).copy() for name in self._PARTS}

    def _printout(self) -> Printout:
        return printouts.bias_variance_printout(self._facts())

    def _facts(self) -> Mapping[str, Any]:
        facts = {"setting": self._setting, "noise_variance": self.noise_variance, "best_k": self.best_k}
        return facts | {"rows": records(self._columns())}
