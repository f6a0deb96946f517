"""The trend: a sum of one curve, or one set of level effects, for each column.

Each block of terms (a column's line, its bends, or its levels) has a ridge of its own, set by empirical Bayes
with MacKay's updates. So a useless column fades, and a straight one stays straight. Classes get a multinomial
fit, by Newton steps for one class at a time.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse
from scipy.linalg import cho_solve, cholesky, lapack

from nearfit.arrays import Codes, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.models.automatic.additive_terms import TrendTerms
from nearfit.models.automatic.rows import Fold, LearningRows
from nearfit.models.automatic.sparse import SparseRows
from nearfit.runtime.compiling import kernel

_ROUNDS = 7
_POOLING = 0.25  # degrees of freedom that pull a block's variance to that of its kind
_DENSE = 6  # where a row has more than one node in so many, BLAS is quicker


def fit_trends(canonical: LearningRows, cells: SparseRows, folds: Sequence[Fold]) -> Floats:
    """(fold and then all rows, slot and then the intercept, guess)."""
    rows, out = canonical.rows, np.zeros((len(folds) + 1, canonical.basis.n_bins + 1, canonical.n_estimates))
    if not canonical.n_estimates:
        return out
    terms, outcomes = TrendTerms(canonical, cells), rows.outcomes
    # Two classes have one log-odds, so the first one's scores stay 0.
    fits = {
        t: _Fit(terms, replace(rows, groups=canonical.groups), outcomes[:, t].copy())
        for t in range(rows.n_classes == 2, canonical.n_estimates)
    }
    scores = np.zeros((canonical.n_estimates, len(rows)))
    for t, fit in fits.items():
        scores[t] = fit.coefficients[-1]
    for turn in range(_ROUNDS):
        for t, fit in fits.items():
            rivals = _rivals(scores, t) if rows.n_classes else 0.0
            scores[t] = fit.improve(scores[t] - rivals, learns=turn > 0 or not rows.n_classes) + rivals
    for i, learned in enumerate([*(fold.learned for fold in folds), rows.numbers]):
        theirs = scores.copy()
        for t, fit in fits.items():
            rivals = _rivals(theirs, t) if rows.n_classes else 0.0
            out[i, :, t], moved = fit.without_others(learned, theirs[t] - rivals)
            theirs[t] = moved + rivals
    return out - out.mean(axis=2, keepdims=True) if rows.n_classes else out


def _rivals(scores: Floats, own: int) -> Floats:
    """The log of the summed odds of the other classes."""
    others = np.delete(scores, own, axis=0)
    top = others.max(axis=0)
    return top + np.log(np.exp(others - top).sum(axis=0))


class _Fit:
    """A ridge regression for one target, or a logistic one for one class against its rivals.

    Each group of rows, or stretch of time, has an offset, which the trend does not keep. Without it, a
    column that tells the groups apart would be credited with all their differences.
    """

    def __init__(self, terms: TrendTerms, rows: Dataset, targets: Floats) -> None:
        self.terms, self.targets, self.weights = terms, targets, rows.weights
        self.is_logistic = rows.n_classes > 0
        self.variances = np.full(len(terms.kinds), (4 if self.is_logistic else 1) / len(terms.kinds))
        self.noise, self.coefficients = 1.0 if self.is_logistic else 0.3, np.zeros(len(terms.blocks) + 1)
        self._groups = _group_members(rows)
        self._offsets, self._offset_variance = np.zeros(self._groups.shape[0]), 0.3
        self._curvature = self.weights
        if self.is_logistic:
            rivals = self.weights @ (1 - targets) + 0.5 if rows.n_classes == 2 else len(rows)
            self.coefficients[-1] = np.log((self.weights @ targets + 0.5) / rivals)
        else:
            self._gram = self._gram_of(rows.numbers)

    def improve(self, scores: Floats, learns: bool) -> Floats:
        """Take a Newton step from these scores, and if it `learns`, set the variances for the next one."""
        if self.is_logistic:
            means = self._means(scores)
            self._curvature = self.weights * np.maximum(means * (1 - means), 1e-5)
            self._gram = self._gram_of(np.arange(len(scores)))
        ridges = np.r_[self.noise / self.variances[self.terms.blocks], 1e-3 * self.is_logistic]
        self._ridges = ridges + 1e-10 * self._gram.diagonal().max()
        self._offset_ridge = self.noise / self._offset_variance
        root, self.coefficients, self._offsets, scores = self._step(self._gram, scores, self.weights)
        if learns:
            inverse = lapack.dtrtri(root)[0]
            self._learn_variances(1 - self._ridges * np.einsum("ij,ij->i", inverse, inverse), scores)
        return scores

    def without_others(self, learned: Ints, scores: Floats) -> tuple[Floats, Floats]:
        """The effects by slot, and the scores, after one Newton step that forgets all the other rows."""
        weights = np.zeros(len(scores))
        weights[learned] = self.weights[learned]
        gram = self._gram - self._gram_of(np.flatnonzero(weights == 0))
        _, coefficients, _, scores = self._step(gram, scores, weights)
        residuals, curvature = weights * (self.targets - self._means(scores)), self._curvature * (weights > 0)
        return self.terms.by_slot(coefficients, residuals, curvature, self.noise / self.variances), scores

    def _step(self, gram: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The Cholesky factor that it used, and the coefficients, offsets and scores after it."""
        terms, residuals = self.terms, weights * (self.targets - self._means(scores))
        system, offset_step = gram + np.diag(self._ridges), self._offsets
        pulls = residuals @ terms.nodes @ terms.basis - self._ridges * self.coefficients
        if len(self._offsets):  # they are eliminated first, which is cheap because no row has two
            members = self._groups * (self._curvature * (weights > 0))
            sums, sizes = members @ terms.nodes, members.sum(axis=1) + self._offset_ridge
            offset_step = (self._groups @ residuals - self._offset_ridge * self._offsets) / sizes
            system -= self._projected(_gram(sums, np.arange(len(sizes)), 1 / sizes))
            pulls -= offset_step @ sums @ terms.basis
        root = cholesky(system, check_finite=False)
        step = cho_solve((root, False), pulls, check_finite=False)
        change = terms.nodes @ (terms.basis @ step)
        if len(self._offsets):
            offset_step = offset_step - members @ change / sizes
            change += offset_step @ self._groups

        def moved(size: float) -> tuple[Floats, Floats, Floats]:
            return self.coefficients + size * step, self._offsets + size * offset_step, scores + size * change

        if not self.is_logistic:
            return root, *moved(1)
        before, sizes_to_try = self._loss(*moved(0), weights) + 1e-9, 0.5 ** np.arange(8)
        return root, *moved(next((s for s in sizes_to_try if self._loss(*moved(s), weights) <= before), 0))

    def _loss(self, coefficients: Floats, offsets: Floats, scores: Floats, weights: Floats) -> float:
        penalty = self._ridges @ coefficients**2 + self._offset_ridge * offsets @ offsets
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        return weights @ (softplus - self.targets * scores) + penalty / 2

    def _learn_variances(self, freedoms: Floats, scores: Floats) -> None:
        blocks, kinds = self.terms.blocks, self.terms.kinds
        freedom = np.bincount(blocks, freedoms[:-1].clip(1e-9, 1), len(kinds))
        squares = np.bincount(blocks, self.coefficients[:-1] ** 2, len(kinds))
        pooled = np.bincount(kinds, squares)[kinds] / np.bincount(kinds, freedom)[kinds]
        self.variances = ((squares + _POOLING * pooled) / (freedom + _POOLING)).clip(1e-12, 100)
        sizes = self._groups @ self._curvature
        offsets_freedom = (sizes / (sizes + self._offset_ridge)).sum()
        if not self.is_logistic:
            left = max(len(scores) - freedom.sum() - offsets_freedom - 1, 1)
            self.noise = max(float(self.weights @ (self.targets - scores) ** 2 / left), 1e-12)
        variance = self._offsets @ self._offsets / max(offsets_freedom, 1e-9)
        self._offset_variance = float(np.clip(variance, 1e-6 * self.noise, 100))
        self.noise = max(self.noise, 1e-4 * self._offset_variance)  # or the system would lose its digits

    def _means(self, scores: Floats) -> Floats:
        return (1 + np.tanh(scores / 2)) / 2 if self.is_logistic else scores

    def _gram_of(self, rows: Ints) -> Floats:
        return self._projected(_gram(self.terms.nodes, rows, self._curvature))

    def _projected(self, by_nodes: Floats) -> Floats:
        return self.terms.projected(self.terms.projected(by_nodes).T)


def _group_members(rows: Dataset) -> scipy.sparse.csr_array:
    """(group, row). It has no groups where most are single rows, whose offsets would be mere noise."""
    if rows.groups is None or 1.5 * (rows.groups.max() + 1) > len(rows):
        return scipy.sparse.csr_array((0, len(rows)))
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows.groups, rows.numbers)))


def _gram(nodes: scipy.sparse.csr_array, rows: Ints, weights: Floats) -> Floats:
    n_rows, width = nodes.shape
    out = np.zeros((width, width))
    if _DENSE * nodes.nnz > n_rows * width and width > 200:
        for block in np.array_split(rows, len(rows) // 1024 + 1):
            scaled = nodes[block].toarray() * np.sqrt(weights[block, None])
            out += scaled.T @ scaled
        return out
    _add_products(
        nodes.indptr.astype(np.int32), nodes.indices.astype(np.int32), nodes.data, rows, weights, out
    )
    return out + out.T - np.diag(out.diagonal())


@kernel
def _add_products(
    starts: Codes, columns: Codes, values: Floats, rows: Ints, weights: Floats, out: Floats
) -> None:
    """Each pair of a row's entries once."""
    for i in rows:
        first = np.uint64(starts[i])
        for a in range(first, np.uint64(starts[i + 1])):
            weight, line = weights[i] * values[a], out[np.uint32(columns[a])]
            for b in range(first, a + np.uint64(1)):
                line[np.uint32(columns[b])] += weight * values[b]
