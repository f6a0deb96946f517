"""The metrics. A subclass of `Metric` with a `name` can be chosen by that name."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError, bad_value
from nearfit.neighbors.transform import Metric, ScaledTransform, Whitening
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.threads import in_chunks
from nearfit.search.searcher import Norm
from nearfit.search.space import EPSILON
from nearfit.tables.table import latitude_first

MAX_DUMMIES = 1000
_HUGE = sys.float_info.max


def as_metric(metric: object) -> Metric:
    return Metric.read("metric", metric)


class Euclidean(Metric):
    name = "euclidean"


class Manhattan(Metric):
    name = "manhattan"
    power = 1.0


class Chebyshev(Metric):
    name = "chebyshev"
    power = np.inf


@dataclass(frozen=True)
class Minkowski(Metric):
    """The p-th root of the sum of the differences' p-th powers.

    Parameters
    ----------
    p : float
        1 or more. 1 is Manhattan distance, 2 is Euclidean, and infinity is Chebyshev.

    Examples
    --------
    >>> nf.Index([[0, 0]], nf.Minkowski(1)).query([[3, 4]])[0]
    array([[7.]])
    """

    p: float
    name = "minkowski"

    def __post_init__(self) -> None:
        self.check_setting("p", 1, np.inf, "of 1 or more")
        vars(self).update(p=float(self.p), power=float(self.p))


class Hamming(Metric):
    """The share of columns that are unequal."""

    name = "hamming"
    power = 1.0
    scaling = "none"
    ignores_constants = False

    def norm(self, transform: ScaledTransform) -> Norm:
        return Norm(np.ones(len(transform.scale)), 0, self.power)

    def distances(self, transform: ScaledTransform, norms: Floats) -> Floats:
        return norms / len(transform.scale)


class Gower(Metric):
    """The mean over columns of the difference as a share of the range, or of 1 for unequal categories."""

    name = "gower"
    power = 1.0
    scaling = "range"
    distances = Hamming.distances

    def norm(self, transform: ScaledTransform) -> Norm:
        return Norm(transform.scale, transform.n_numbers, self.power)


class Cosine(Metric):
    """One minus the cosine of the angle. A row of zeros is at a right angle to all but other such rows."""

    name = "cosine"
    scaling = "none"
    ignores_constants = False

    def fitted(self, scaled: ScaledTransform, rows: Floats) -> ScaledTransform:
        _check_dummies(scaled)
        return scaled

    def norm(self, transform: ScaledTransform) -> Norm:
        return _euclidean(transform.n_numbers + sum(transform.n_levels) + 1)

    def points(self, transform: ScaledTransform, matrix: Floats) -> Floats:
        repeats = [1] * transform.n_numbers + list(transform.n_levels)
        width = transform.norm.n_numbers
        centre = transform.centre.repeat(repeats)
        scale = transform.scale.repeat(repeats)
        return _by_rows(_to_directions, _with_dummies(transform, matrix), width, width, centre, scale)

    def distances(self, transform: ScaledTransform, norms: Floats) -> Floats:
        return norms * norms / 2

    def rounding(self, transform: ScaledTransform) -> float:
        return EPSILON * (4 + np.abs(transform.centre * transform.scale).max())


class Mahalanobis(Metric):
    """Euclidean distance after whitening by the training covariance.

    Directions without variance count for nothing.
    """

    name = "mahalanobis"
    learns_from_rows = True

    def fitted(self, scaled: ScaledTransform, rows: Floats) -> ScaledTransform:
        _check_dummies(scaled)
        rows = _with_dummies(scaled, rows)
        centre = rows.mean(axis=0)
        spans = np.ptp(rows, axis=0)
        unit = np.divide(1, spans, out=np.zeros_like(spans), where=spans > 0)
        blocks = ((rows[at : at + 4096] - centre) * unit for at in range(0, len(rows), 4096))
        covariance = sum(block.T @ block for block in blocks) / max(1, len(rows) - 1)
        variances, directions = np.linalg.eigh(covariance)
        kept = variances > 1e-12 * variances[-1]
        matrix = unit[:, None] * (directions[:, kept] / np.sqrt(variances[kept]) if kept.any() else 1)
        rounding = 4 * EPSILON * float(np.linalg.norm((np.abs(centre) + spans) @ np.abs(matrix)))
        return replace(scaled, whitening=Whitening(centre, np.ascontiguousarray(matrix), rounding))

    def norm(self, transform: ScaledTransform) -> Norm:
        return _euclidean(_whitening(transform).matrix.shape[1])

    def points(self, transform: ScaledTransform, matrix: Floats) -> Floats:
        centre, weights, _ = _whitening(transform)
        spelled_out = _with_dummies(transform, matrix)
        return _by_rows(_project, spelled_out, weights.shape[1], weights.size / 8, centre, weights)

    def rounding(self, transform: ScaledTransform) -> float:
        return _whitening(transform).rounding


class Haversine(Metric):
    """The angle between two places on a sphere, from latitude and longitude, all in radians."""

    name = "haversine"
    scaling = "none"
    ignores_constants = False
    has_bounds = True

    def column_order(self, names: Sequence[str]) -> list[int]:
        return latitude_first(names)

    def fitted(self, scaled: ScaledTransform, rows: Floats) -> ScaledTransform:
        if (scaled.n_numbers, len(scaled.scale)) != (2, 2) or (scaled.scale != 1).any():
            raise bad_value(
                "metric",
                self.name,
                "needs two unscaled numeric columns without missing values, latitude and then longitude. "
                "Pass only those, or choose another metric.",
            )
        return scaled

    def norm(self, transform: ScaledTransform) -> Norm:
        return _euclidean(3)

    def points(self, transform: ScaledTransform, matrix: Floats) -> Floats:
        if (largest := np.abs(matrix).max(initial=0)) > 2 * np.pi:
            fault = f"needs radians, but a coordinate is {largest:g}. Multiply degrees by π/180."
            raise bad_value("metric", self.name, fault)
        if (latitude := np.abs(matrix[:, 0]).max(initial=0)) > np.pi / 2 + 1e-3:  # π/2 may be rounded up
            fault = f"has a latitude of {np.degrees(latitude):.4g}°, which is past the pole."
            raise bad_value(
                "metric", self.name, f"{fault} Put latitude first, or name the columns lat and lon."
            )
        return _by_rows(_to_sphere, matrix, 3, 40)

    def distances(self, transform: ScaledTransform, norms: Floats) -> Floats:
        return 2 * np.arcsin(np.minimum(norms / 2, 1))

    def rounding(self, transform: ScaledTransform) -> float:
        return 8 * EPSILON


def _euclidean(width: int) -> Norm:
    return Norm(np.ones(width), width, 2.0)


def _whitening(transform: ScaledTransform) -> Whitening:
    assert transform.whitening
    return transform.whitening


def _check_dummies(transform: ScaledTransform) -> None:
    if (count := sum(transform.n_levels)) > MAX_DUMMIES:
        raise NearfitError(
            f"The {transform.metric} metric needs a dummy column for each of {count:,} levels, and its limit "
            f"is {MAX_DUMMIES:,}. Leave out the columns with many levels, or use euclidean or gower.",
            option="metric",
        )


def _with_dummies(transform: ScaledTransform, matrix: Floats) -> Floats:
    """Replace the codes with dummies, for the metrics that mix columns."""
    first = transform.n_numbers
    dummies = [matrix[:, [j]] == np.arange(count) for j, count in enumerate(transform.n_levels, first)]
    return np.ascontiguousarray(np.hstack([matrix[:, :first], *dummies])) if dummies else matrix


def _by_rows(
    fill: Callable[..., None], matrix: Floats, width: int, ns_each: float, *settings: Floats
) -> Floats:
    out = np.empty((len(matrix), width))
    in_chunks(lambda start, stop: fill(matrix[start:stop], out[start:stop], *settings), len(matrix), ns_each)
    return out


@inlined
def _in_range(value: float) -> float:
    """Clip a value to the finite floats.

    A finite query may overflow once it is scaled, and a search needs finite points.
    """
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
def _project(matrix: Floats, out: Floats, centre: Floats, weights: Floats) -> None:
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
        latitude = places[i, 0]
        longitude = places[i, 1]
        out[i, 0] = np.cos(latitude) * np.cos(longitude)
        out[i, 1] = np.cos(latitude) * np.sin(longitude)
        out[i, 2] = np.sin(latitude)
