"""Bias and variance, measured by fitting to many data sets that are drawn from a known function."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.runtime.progress import stage
from nearfit.search.searcher import Norm, Searcher


@dataclass(frozen=True)
class World:
    """Rows are uniform on `domain`. The response is `function` of the first columns, plus normal noise."""

    function: Callable[..., Any]
    columns: int
    noise_columns: int
    domain: tuple[float, float]
    noise: float

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(*self.domain, (count, self.columns + self.noise_columns))

    def cover(self, count: int, rng: np.random.Generator) -> Floats:
        """Points that are evenly spaced in each column, so that an average over them owes little to luck."""
        steps = np.linspace(*self.domain, 2 * count + 1)[1::2]
        return rng.permuted(np.tile(steps[:, None], self.columns + self.noise_columns), axis=0)

    def truth(self, rows: Floats) -> Floats:
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self.function(*rows[:, : self.columns].T.copy()), np.float64)
            values = np.broadcast_to(values, len(rows))
        except (TypeError, ValueError) as error:
            raise NearfitError(
                f"The function must take {self.columns} array(s) and return a number for each row, but: "
                f"{str(error).rstrip('.')}. Write it with NumPy, and set columns to its number of arguments."
            ) from error
        if not np.isfinite(values).all():
            place = ", ".join(f"{x:.4g}" for x in rows[np.isfinite(values).argmin(), : self.columns])
            raise NearfitError(f"The function is not finite at {place}. Choose a domain on which it is.")
        return values


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Arrays have an entry for each of `ks`, and last one for the linear model."""

    ks: Ints
    squared_bias: Floats
    variance: Floats
    noise_variance: float
    estimates: Floats  # (data set, model), at the first point
    truth: Floats  # at each point

    @property
    def error(self) -> Floats:
        """The expected squared error for a new row."""
        return self.squared_bias + self.variance + self.noise_variance


def decompose(
    world: World, points: Floats, ks: Ints, n_rows: int, n_datasets: int, rng: np.random.Generator
) -> Decomposition:
    """Both parts are averaged over `points`."""
    truth, first = world.truth(points), []
    mean, squares = np.zeros((2, len(points), len(ks) + 1))
    for count, estimates in enumerate(_estimates(world, points, ks, n_rows, n_datasets, rng), 1):
        step = estimates - mean  # Welford's update, so that memory does not grow with the data sets
        mean += step / count
        squares += step * (estimates - mean)
        first.append(estimates[0].copy())
    squared_bias = ((mean - truth[:, None]) ** 2).mean(axis=0)
    variance = squares.mean(axis=0) / n_datasets
    return Decomposition(ks, squared_bias, variance, world.noise**2, np.array(first), truth)


def _estimates(
    world: World, points: Floats, ks: Ints, n_rows: int, n_datasets: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """For each data set, (point, model). Its columns share one scale, and its distances do not tie."""
    centre, width = np.mean(world.domain), points.shape[1]
    norm, points = Norm(np.ones(width), width, 2.0), np.ascontiguousarray(points)
    with stage("Simulating", n_datasets) as advance:
        for _ in range(n_datasets):
            rows = world.draw(n_rows, rng)
            responses = world.truth(rows) + rng.normal(0, world.noise, n_rows)
            nearest = responses[Searcher(rows, norm).nearest(points, int(ks[-1]))[1]]
            line = np.linalg.lstsq(_with_intercept(rows - centre), responses)[0]
            yield np.c_[nearest.cumsum(axis=1)[:, ks - 1] / ks, _with_intercept(points - centre) @ line]
            advance(1)


def _with_intercept(rows: Floats) -> Floats:
    return np.c_[np.ones(len(rows)), rows]
