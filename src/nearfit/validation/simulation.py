"""Bias and variance, measured by fitting to many data sets that are drawn from a known function."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError, bad_value
from nearfit.options import check_k
from nearfit.runtime.progress import stage
from nearfit.search.searcher import Norm, Searcher

N_POINTS = 200  # at which to measure, unless the user says where
N_KS = 12


@dataclass(frozen=True)
class Population:
    """The known truth from which data sets are drawn.

    Rows are uniform on `domain`. The response is `function` of the first columns, plus normal noise.
    """

    function: Callable[..., Any]
    columns: int
    noise_columns: int
    domain: tuple[float, float]
    noise: float

    @classmethod
    def read(cls, function: Any, columns: int, noise_columns: int, domain: Any, noise: Any) -> "Population":
        """Check the user's options."""
        if not callable(function):
            raise NearfitError("The true function comes first, as in bias_variance(lambda x: x**2).")
        check_count("columns", columns, 1)
        check_count("noise_columns", noise_columns, 0)
        if not (isinstance(noise, Real) and 0 <= float(noise) < math.inf):
            raise bad_value("noise", noise, "is not a standard deviation. Choose a number, 0 or more.")
        return cls(function, columns, noise_columns, _read_domain(domain), float(noise))

    def read_points(self, at: Any) -> Floats:
        """Check the user's points, and set their noise columns to the middle of the domain."""
        values = _finite(at)
        points = values[:, None] if values.ndim == self.columns == 1 else np.atleast_2d(values)
        if not points.size or points.shape[1:] != (self.columns,):
            fault = f"is not a point or a list of points. Give {self.columns} number(s) each."
            raise bad_value("at", at, fault)
        middles = np.full((len(points), self.noise_columns), np.mean(self.domain))
        return np.hstack([points, middles])

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(*self.domain, (count, self.columns + self.noise_columns))

    def cover(self, rng: np.random.Generator) -> Floats:
        """Return points that are evenly spaced in each column, so that an average over them owes little to
        luck.
        """
        steps = np.linspace(*self.domain, 2 * N_POINTS + 1)[1::2]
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
    """The squared bias and the variance of each model.

    Arrays have an entry for each of `ks`, and last one for the linear model.
    """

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
    population: Population, points: Floats, ks: Ints, n_rows: int, n_datasets: int, rng: np.random.Generator
) -> Decomposition:
    """Measure the squared bias and the variance of each model, averaged over `points`."""
    truth = population.truth(points)
    first = []
    mean, squares = np.zeros((2, len(points), len(ks) + 1))
    for count, estimates in enumerate(_estimates(population, points, ks, n_rows, n_datasets, rng), 1):
        step = estimates - mean  # Welford's update, so that memory does not grow with the data sets
        mean += step / count
        squares += step * (estimates - mean)
        first.append(estimates[0].copy())
    squared_bias = ((mean - truth[:, None]) ** 2).mean(axis=0)
    variance = squares.mean(axis=0) / n_datasets
    return Decomposition(ks, squared_bias, variance, population.noise**2, np.array(first), truth)


def _estimates(
    population: Population, points: Floats, ks: Ints, n_rows: int, n_datasets: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """Yield each data set's estimates, as (point, model).

    Its columns share one scale, and its distances do not tie.
    """
    centre = np.mean(population.domain)
    width = points.shape[1]
    norm = Norm(np.ones(width), width, 2.0)
    points = np.ascontiguousarray(points)
    with stage("Simulating", n_datasets) as advance:
        for _ in range(n_datasets):
            rows = population.draw(n_rows, rng)
            responses = population.truth(rows) + rng.normal(0, population.noise, n_rows)
            nearest = responses[Searcher(rows, norm).nearest(points, int(ks[-1]))[1]]
            line = np.linalg.lstsq(_with_intercept(rows - centre), responses)[0]
            yield np.c_[nearest.cumsum(axis=1)[:, ks - 1] / ks, _with_intercept(points - centre) @ line]
            advance(1)


def _with_intercept(rows: Floats) -> Floats:
    return np.c_[np.ones(len(rows)), rows]


def read_ks(ks: Sequence[int], n_rows: int) -> Ints:
    """Check the user's values of k, or without any, choose about a dozen from 1 to `n_rows`."""
    chosen = np.array(ks or np.unique(np.geomspace(1, n_rows, N_KS).round()), np.int64)
    check_k(int(chosen[-1]), n_rows)
    return chosen


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise bad_value(name, value, f"is not allowed. Choose a whole number, {least} or more.")


def _read_domain(domain: Any) -> tuple[float, float]:
    ends = _finite(domain)
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise bad_value("domain", domain, "is not a range. Give its two ends, as in (0, 1).")
    return float(ends[0]), float(ends[1])


def _finite(values: Any) -> Floats:
    """Convert the values to an array, which is empty unless all are finite numbers."""
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        return np.empty(0)
    return numbers if np.isfinite(numbers).all() else np.empty(0)
