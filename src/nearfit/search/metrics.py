"""Metrics. Each says how to place rows in a space where the distance is a plain p-norm.

A subclass with a `name` can be chosen by that name.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError, choose
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.threads import in_chunks
from nearfit.search.space import EPSILON

MAX_DUMMIES = 1000
_HUGE = sys.float_info.max


def _unchanged(values: Floats) -> Floats:
    return values


@dataclass(frozen=True, eq=False)
class Axes:
    """What a matrix's columns mean: numbers, taken as (x − centre) × scale, and then category codes."""

    centre: Floats
    scale: Floats
    n_levels: tuple[int, ...] = ()  # of each column of codes, which count from 0

    @classmethod
    def plain(cls, width: int) -> "Axes":
        return cls(np.zeros(width), np.ones(width))

    @property
    def n_numbers(self) -> int:
        return len(self.scale) - len(self.n_levels)


@dataclass(frozen=True, eq=False)
class Geometry:
    """A metric, fitted to training rows. See `Space` for the first three fields."""

    scale: Floats
    n_numbers: int
    power: float = 2.0
    embed: Callable[[Floats], Floats] = field(default=_unchanged)
    report: Callable[[Floats], Floats] = field(default=_unchanged)  # from the p-norm to the metric's distance
    embedding_error: float = 0.0  # how far rounding, in the rows and in `embed`, may move a point


@dataclass(frozen=True)
class Metric:
    name: ClassVar[str] = ""
    scaling: ClassVar[str] = "standard"  # what scale="auto" means
    ignores_constants: ClassVar[bool] = True
    learns_from_rows: ClassVar[bool] = False

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.name or repr(self)


def as_metric(metric: Any) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if metric is Minkowski or str(metric) == "minkowski":
        raise NearfitError("The Minkowski metric needs its power. Pass nf.Minkowski(p), with p of 1 or more.")
    return choose("metric", metric, {kind.name: kind for kind in Metric.__subclasses__() if kind.name})()


def _p_norm(axes: Axes, power: float) -> Geometry:
    """Unequal codes stand for two unequal dummies."""
    scale = axes.scale.copy()
    scale[axes.n_numbers :] *= 2 ** (1 / power)
    return Geometry(scale, axes.n_numbers, power)


@dataclass(frozen=True)
class Euclidean(Metric):
    name = "euclidean"

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        return _p_norm(axes, 2.0)


@dataclass(frozen=True)
class Manhattan(Metric):
    name = "manhattan"

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        return _p_norm(axes, 1.0)


@dataclass(frozen=True)
class Chebyshev(Metric):
    name = "chebyshev"

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        return _p_norm(axes, np.inf)


@dataclass(frozen=True)
class Minkowski(Metric):
    """The p-th root of the sum of the differences' p-th powers, for p of 1 or more."""

    p: float

    def __post_init__(self) -> None:
        if not (isinstance(self.p, Real) and self.p >= 1):
            raise NearfitError(f"Minkowski(p={self.p!r}) is not a distance. Choose a p of 1 or more.")
        object.__setattr__(self, "p", float(self.p))

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        return _p_norm(axes, self.p)


@dataclass(frozen=True)
class Hamming(Metric):
    """The share of columns that are unequal."""

    name, scaling, ignores_constants = "hamming", "none", False

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        width = len(axes.scale)
        return Geometry(np.ones(width), 0, 1.0, report=lambda total: total / width)


@dataclass(frozen=True)
class Gower(Metric):
    """The mean over columns of the difference as a share of the range, or of 1 for unequal categories."""

    name, scaling = "gower", "range"

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        return Geometry(axes.scale, axes.n_numbers, 1.0, report=lambda total: total / len(axes.scale))


@dataclass(frozen=True)
class Cosine(Metric):
    """One minus the cosine of the angle. A row of zeros is at a right angle to all but other such rows."""

    name, scaling, ignores_constants = "cosine", "none", False

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        with_dummies, axes = _spelled_out(self, axes)
        width = len(axes.scale) + 1

        def embed(matrix: Floats) -> Floats:
            return _by_rows(_to_directions, with_dummies(matrix), width, width, axes.centre, axes.scale)

        error = EPSILON * (4 + np.abs(axes.centre * axes.scale).max())
        return Geometry(np.ones(width), width, 2.0, embed, lambda chord: chord * chord / 2, error)


@dataclass(frozen=True)
class Mahalanobis(Metric):
    """Euclidean after whitening by the training covariance. Directions without variance count for nothing."""

    name, learns_from_rows = "mahalanobis", True

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        with_dummies, _ = _spelled_out(self, axes)
        rows = with_dummies(rows)
        centre, spans = rows.mean(axis=0), np.ptp(rows, axis=0)
        unit = np.divide(1, spans, out=np.zeros_like(spans), where=spans > 0)
        blocks = ((rows[at : at + 4096] - centre) * unit for at in range(0, len(rows), 4096))
        variances, directions = np.linalg.eigh(
            sum(block.T @ block for block in blocks) / max(1, len(rows) - 1)
        )
        kept = variances > 1e-12 * variances[-1]
        whitening = (
            unit[:, None] * directions[:, kept] / np.sqrt(variances[kept]) if kept.any() else unit[:, None]
        )
        whitening, width = np.ascontiguousarray(whitening), whitening.shape[1]

        def embed(matrix: Floats) -> Floats:
            return _by_rows(_transform, with_dummies(matrix), width, whitening.size / 8, centre, whitening)

        error = 4 * EPSILON * float(np.linalg.norm((np.abs(centre) + spans) @ np.abs(whitening)))
        return Geometry(np.ones(width), width, 2.0, embed, embedding_error=error)


@dataclass(frozen=True)
class Haversine(Metric):
    """The angle between two places on a sphere, from latitude and longitude, all in radians."""

    name, scaling, ignores_constants = "haversine", "none", False

    def geometry(self, rows: Floats, axes: Axes) -> Geometry:
        if (axes.n_numbers, len(axes.scale)) != (2, 2) or (axes.scale != 1).any():
            raise NearfitError(
                "metric='haversine' needs two unscaled numeric columns without missing values, "
                "latitude and then longitude. Pass only those, or choose another metric."
            )
        return Geometry(np.ones(3), 3, 2.0, self._on_sphere, self._angle, 8 * EPSILON)

    @staticmethod
    def _on_sphere(places: Floats) -> Floats:
        if (largest := np.abs(places).max(initial=0)) > 2 * np.pi:
            raise NearfitError(
                f"metric='haversine' needs radians, but a coordinate is {largest:g}. "
                "Multiply degrees by π/180."
            )
        return _by_rows(_to_sphere, places, 3, 40)

    @staticmethod
    def _angle(chord: Floats) -> Floats:
        return 2 * np.arcsin(np.minimum(chord / 2, 1))


def _spelled_out(metric: Metric, axes: Axes) -> tuple[Callable[[Floats], Floats], Axes]:
    """For metrics that mix columns, and so need real dummies in place of codes."""
    n_numbers = axes.n_numbers
    levels = [(j, code) for j, count in enumerate(axes.n_levels, n_numbers) for code in range(count)]
    if not levels:
        return _unchanged, axes
    if len(levels) > MAX_DUMMIES:
        raise NearfitError(
            f"metric='{metric}' needs a dummy column for each of {len(levels):,} levels, and its limit is "
            f"{MAX_DUMMIES:,}. Leave out the columns with many levels, or use metric='euclidean' or 'gower'."
        )
    columns, codes = map(list, zip(*levels))
    kept = [*range(n_numbers), *columns]

    def with_dummies(matrix: Floats) -> Floats:
        return np.ascontiguousarray(np.hstack([matrix[:, :n_numbers], matrix[:, columns] == codes]))

    return with_dummies, Axes(axes.centre[kept], axes.scale[kept])


def _by_rows(
    fill: Callable[..., None], matrix: Floats, width: int, ns_each: float, *settings: Floats
) -> Floats:
    out = np.empty((len(matrix), width))
    in_chunks(lambda start, stop: fill(matrix[start:stop], out[start:stop], *settings), len(matrix), ns_each)
    return out


@inlined
def _in_range(value: float) -> float:
    """A finite query may overflow once it is scaled, and a search needs finite points."""
    return (value if value < _HUGE else _HUGE) if value > -_HUGE else -_HUGE


@kernel
def _to_directions(matrix: Floats, out: Floats, centre: Floats, scale: Floats) -> None:
    width = matrix.shape[1]
    for i in range(len(matrix)):
        largest = squares = 0.0
        for j in range(width):
            out[i, j] = _in_range((matrix[i, j] - centre[j]) * scale[j])
            largest = max(largest, abs(out[i, j]))
        out[i, width] = largest == 0
        if largest:
            for j in range(width):
                out[i, j] /= largest
            for j in range(width):
                squares += out[i, j] * out[i, j]
            for j in range(width):
                out[i, j] *= 1 / np.sqrt(squares)


@kernel
def _transform(matrix: Floats, out: Floats, centre: Floats, weights: Floats) -> None:
    # Not BLAS, whose rounding depends on a row's place in the batch: equal rows must stay equal.
    for i in range(len(matrix)):
        for column in range(out.shape[1]):
            out[i, column] = 0.0
        for j in range(matrix.shape[1]):
            offset = matrix[i, j] - centre[j]
            for column in range(out.shape[1]):
                out[i, column] += offset * weights[j, column]
        for column in range(out.shape[1]):
            out[i, column] = _in_range(out[i, column])


@kernel
def _to_sphere(places: Floats, out: Floats) -> None:
    for i in range(len(places)):
        latitude, longitude = places[i, 0], places[i, 1]
        out[i, 0], out[i, 1] = np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude)
        out[i, 2] = np.sin(latitude)
