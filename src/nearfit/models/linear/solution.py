"""Least squares by QR, and the inference that needs no row of the data.

With X = QR, the triangle R of the matrix [X y] holds all that a fit needs to know about its rows. The
triangles of blocks of rows merge into one. Columns that earlier ones account for are aliased, and are
eliminated from left to right, as in R. The estimates then solve R b = Q'y.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dgeqrt, dpotrf, dtrtri

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError

NARROW = 128  # columns; with fewer, the calls cost more than the triangles do
MAX_INFLATION = 1e5  # of any column's variance by the others; cross products then keep ten digits

LARGEST_NORM = 1e140  # so that sums of squares and their inverses stay within float64

ALIASING_TOLERANCE = 1e-12
R_TOLERANCE = 1e-7
_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Triangle:
    r: Floats  # upper triangular; it has fewer rows than columns when the data has
    n: int  # rows of positive weight
    log_weights: float  # the sum of their logarithms, which the likelihood needs


@np.errstate(over="ignore", invalid="ignore")  # the solver refuses what is not finite
def triangle_of(matrix: Floats, shift: Floats, weights: Floats | None) -> Triangle:
    """Reduce one block, which is overwritten. Triangles can be merged only if they share their `shift`."""
    matrix -= shift[:, None]
    if weights is None:
        return Triangle(_r_factor(matrix.T), matrix.shape[1], 0.0)
    matrix *= np.sqrt(weights)
    positive = weights[weights > 0]
    return Triangle(_r_factor(matrix.T), len(positive), float(np.log(positive).sum()))


@np.errstate(all="ignore")
def triangle_of_products(products: Floats, n: int) -> Triangle | None:
    """Factor cross products by Cholesky's method, or return None if they are ill-conditioned.

    It is far quicker than QR, but squares the condition number.
    """
    norms = np.sqrt(products.diagonal())
    if not ((norms > 1e-100) & (norms < 1e100)).all():
        return None
    r, failed = dpotrf(products / np.outer(norms, norms))
    if failed or not np.square(dtrtri(r)[0]).sum(axis=1).max() < MAX_INFLATION:
        return None
    return Triangle(r * norms, n, 0.0)


def merge(triangles: Iterable[Triangle]) -> Triangle:
    """Merge in a balanced tree, so that rounding grows with the logarithm of the number of blocks."""
    waiting: list[Triangle] = []
    for count, triangle in enumerate(triangles, 1):
        waiting.append(triangle)
        fan_in = 8 if triangle.r.shape[1] < NARROW else 2
        while count % fan_in == 0:
            waiting[-fan_in:] = [_stacked(waiting[-fan_in:])]
            count = count // fan_in
    return _stacked(waiting) if len(waiting) > 1 else waiting[0]


def _stacked(parts: list[Triangle]) -> Triangle:
    r = _r_factor(np.vstack([part.r for part in parts]))
    return Triangle(r, sum(part.n for part in parts), sum(part.log_weights for part in parts))


def _r_factor(matrix: Floats) -> Floats:
    # dgeqrt factors its panels with matrix products; dgeqrf would take a narrow matrix a vector at a time.
    panel = 8 if matrix.shape[1] < NARROW else 32
    factored, _, _ = dgeqrt(min(panel, *matrix.shape), matrix, overwrite_a=True)
    return np.triu(factored[: matrix.shape[1]])


@dataclass(frozen=True, eq=False)
class Solution:
    """The least-squares solution.

    With an intercept, each column is shifted by a typical value, which keeps the digits of timestamps.
    """

    estimates: Floats  # for the columns as they are, not shifted; NaN where aliased
    r: Floats  # (rank, coefficients + 1): Q' times the shifted, weighted matrix and response
    shift: Floats
    rss: float
    n: int
    log_weights: float
    intercept: bool

    @cached_property
    def kept(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.estimates))

    @property
    def rank(self) -> int:
        return len(self.r)

    @property
    def df_residual(self) -> int:
        return self.n - self.rank

    @property
    def df_model(self) -> int:
        return self.rank - self.intercept

    @property
    def effects(self) -> Floats:
        """The effects Q'y. The square of each is what its column takes off the residual sum of squares."""
        return self.r[:, -1]

    @cached_property
    def factor(self) -> Floats:
        return self.r[:, self.kept]

    @cached_property
    def inverse(self) -> Floats:
        return solve_triangular(self.factor, np.eye(self.rank), check_finite=False)

    @cached_property
    def covariance_root(self) -> Floats:
        """The matrix that, times its own transpose and σ², is the covariance of the kept estimates."""
        root = self.inverse.copy()
        root[:1] -= self.shift[self.kept] @ self.inverse
        return root

    @property
    def variance(self) -> float:
        return self.rss / self.df_residual if self.df_residual else math.nan

    @property
    def unit_errors(self) -> Floats:
        """The standard errors, if σ² is 1."""
        return self.spread_out(column_norms(self.covariance_root.T))

    @property
    def coefficients(self) -> Floats:
        """The coefficients of the shifted columns, with 0 where aliased."""
        return np.nan_to_num(self.spread_out(self._shifted_estimates))

    @property
    def explained(self) -> float:
        """The sum of squares about the mean, or about zero when there is no intercept."""
        return float(np.square(self.effects[int(self.intercept) :]).sum())

    @property
    def r2(self) -> float:
        return ratio(self.explained, self.explained + self.rss) if self.df_model else 0.0

    @property
    def adj_r2(self) -> float:
        return (
            1 - ratio((1 - self.r2) * (self.n - self.intercept), self.df_residual) if self.df_model else 0.0
        )

    @property
    def f_statistic(self) -> float:
        return ratio(self.explained, self.df_model * self.variance)

    @property
    def is_perfect(self) -> bool:
        """Whether the residuals are no more than rounding."""
        return bool(math.sqrt(self.rss) <= 1e-15 * column_norms(unshifted(self.r, self.shift)[:, -1]))

    @property
    def nearly_collinear(self) -> Ints:
        """The columns that are kept here, but that R's looser tolerance drops."""
        return np.setdiff1d(self.kept, eliminate(self.r, self.shift, self.rank, R_TOLERANCE)[1])

    def spread_out(self, values: Floats | float) -> Floats:
        """Spread one value for each kept column over all the columns, with NaN where aliased."""
        spread = np.full(len(self.estimates), np.nan)
        spread[self.kept] = values
        return spread

    def residuals(self, shifted: Floats) -> Floats:
        return shifted[-1] - self._shifted_estimates @ shifted[self.kept]

    def rotated(self, shifted: Floats) -> Floats:
        """Express a block in the orthonormal basis."""
        return solve_triangular(self.factor, shifted[self.kept], trans="T", check_finite=False)

    @np.errstate(over="ignore")  # far enough from the training rows, it is infinite
    def leverage(self, shifted: Floats) -> Floats:
        """Return the variance of each row's fitted value as a multiple of σ², which is its leverage at weight
        1.
        """
        return np.square(self.rotated(shifted)).sum(axis=0)

    def not_estimable(self, shifted: Floats) -> Bools:
        """Mark the rows of a block that break a dependency between columns which held in training."""
        aliased = np.flatnonzero(np.isnan(self.estimates))
        combinations = (self.inverse @ self.r[:, aliased]).T
        kept = shifted[self.kept]
        typical = column_norms(self.r[:, aliased]) / math.sqrt(self.n) + np.abs(self.shift[aliased])
        allowed = 1e-6 * (np.abs(combinations) @ np.abs(kept) + typical[:, None])
        return (np.abs(shifted[aliased] - combinations @ kept) > allowed).any(axis=0)

    @cached_property
    def _shifted_estimates(self) -> Floats:
        estimates = self.estimates[self.kept]
        if self.intercept:
            estimates[0] = (self.effects[0] - self.factor[0, 1:] @ estimates[1:]) / self.factor[0, 0]
        return estimates

    def check(self) -> None:
        width = self.estimates.size
        shapes = (self.estimates.shape, self.shift.shape, self.r.shape)
        if shapes != ((width,), (width + 1,), (len(self.kept), width + 1)):
            raise NearfitError("The arrays of the solution do not agree in shape.")
        is_finite = all(
            np.isfinite(a).all()
            for a in (self.r, self.shift, self.estimates[self.kept], self.rss, self.log_weights)
        )
        has_intercept = not self.intercept or 0 in self.kept
        if not (
            is_finite
            and has_intercept
            and self.factor.diagonal().all()
            and self.rss >= 0
            and self.n >= max(1, self.rank)
        ):
            raise NearfitError("The solution holds numbers that no fit could give.")


def solve(triangle: Triangle, shift: Floats, intercept: bool, labels: Sequence[str]) -> Solution:
    """Solve the least-squares problem that a triangle holds.

    `labels` names the columns and then the response, for refusals.
    """
    _check_range(triangle.r, shift, labels)
    r, kept = eliminate(triangle.r, shift, triangle.n, ALIASING_TOLERANCE)
    r, unexplained = r[: len(kept)], r[len(kept) :, -1]
    estimates = np.full(len(shift) - 1, np.nan)
    estimates[kept] = solve_triangular(r[:, kept], r[:, -1], check_finite=False)
    if intercept:
        estimates[0] += shift[-1] - shift[kept] @ estimates[kept]
    rss = float(unexplained @ unexplained) if triangle.n > len(kept) else 0.0
    return Solution(estimates, r, shift, rss, triangle.n, triangle.log_weights, intercept)


def normal_log_likelihood(rss: float, n: int, log_weights: float) -> float:
    log_variance = math.log(rss) - math.log(n) if rss else -math.inf
    return (log_weights - n * (math.log(2 * math.pi) + 1 + log_variance)) / 2


def ratio(top: float, bottom: float) -> float:
    """Divide as R does: by zero, it gives infinity or NaN."""
    return top / bottom if bottom else top * math.inf


@np.errstate(over="ignore", invalid="ignore")
def _check_range(r: Floats, shift: Floats, labels: Sequence[str]) -> None:
    for label, norm in zip(labels, column_norms(unshifted(r, shift))):
        if norm != 0 and not 1 / LARGEST_NORM < norm < LARGEST_NORM:
            raise NearfitError(
                f"The values of {label} are too {'small' if norm < 1 else 'large'} to square. Rescale them."
            )


def unshifted(r: Floats, shift: Floats) -> Floats:
    """Return the R factor of the columns before `shift` times the intercept was taken from them."""
    r = r.copy()
    r[:1] += r[:1, :1] * shift
    return r


def column_norms(matrix: Floats) -> Floats:
    return np.hypot.reduce(matrix, axis=0, initial=0.0)  # squares could overflow


def eliminate(r: Floats, shift: Floats, max_rank: int, tolerance: float) -> tuple[Floats, Ints]:
    """Rotate `r` until the columns that are kept form a triangle. Return it, and their positions."""
    norms = column_norms(unshifted(r, shift))
    r = r.copy()
    kept: list[int] = []
    for column in range(r.shape[1] - 1):
        remainder = r[len(kept) : column + 1, column:]
        size = float(column_norms(remainder[:, 0]))
        is_aliased = len(kept) == max_rank or size <= tolerance * norms[column]
        if not is_aliased and size < R_TOLERANCE * norms[column]:
            is_aliased = size <= _rounding_noise(r[: len(kept)], kept, column, norms)
        if is_aliased:
            remainder[:, 0] = 0
            continue
        if len(remainder) > 1:
            _reflect(remainder, size)
        kept.append(column)
    return r, np.array(kept, np.int64)


def _rounding_noise(r: Floats, kept: list[int], column: int, norms: Floats) -> float:
    """Return what rounding alone would leave of a column that is an exact combination of the kept ones.

    It matters when a small column is the difference of large ones, as a duration is of two timestamps.
    """
    combination = solve_triangular(r[:, kept], r[:, column], check_finite=False)
    return float(_ROUNDING * np.abs(combination) @ norms[kept])


def _reflect(rows: Floats, size: float) -> None:
    """Apply the Householder reflection that leaves only the top entry of the first column."""
    normal = rows[:, 0] / size
    normal[0] += np.copysign(1.0, normal[0])
    rows -= np.outer(normal / abs(normal[0]), normal @ rows)
    rows[1:, 0] = 0
