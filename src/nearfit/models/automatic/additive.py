"""The additive model: a sum of one curve, or one set of level effects, for each column.

It is a ridge regression in which each block of terms b (a column's line, its ramps, or its levels) has a
variance v of its own, and so the ridge noise / v. The variances are set by empirical Bayes, with MacKay's
update. If γ is the degrees of freedom that the block's coefficients β use,

    v ← (‖β‖² + ρ × the typical variance of such blocks) / (γ + ρ + ν)

So a useless column fades, and a straight one stays straight. ρ steadies blocks with little evidence. ν is the
price of having been picked from many: it grows as log(columns / columns that matter), so that among thousands
of columns only a clear effect survives.

Classes get a multinomial fit, by Newton steps for one class at a time against all its rivals.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg import cho_solve, cholesky, lapack

from nearfit.arrays import Codes, Floats, Ints
from nearfit.models.automatic import config
from nearfit.models.automatic.additive_terms import AdditiveTerms, as_scipy
from nearfit.models.automatic.binning import Binning
from nearfit.models.automatic.rows import LearningRows
from nearfit.models.automatic.selection import Selection
from nearfit.models.automatic.signs import monotone
from nearfit.models.automatic.trend import Trend, fit_trend
from nearfit.runtime.compiling import kernel

_DENSE = 6  # where a row has more than one node in so many, BLAS is quicker
_LEAST_VARIANCE, _GREATEST_VARIANCE = 1e-12, 1e4


class Additive(NamedTuple):
    """A fitted additive model. Its estimates are standardised targets, or log-odds."""

    effects: Floats  # (bin, estimate), with mean 0 in each column
    rare_effects: Floats  # (bin of the rare levels, estimate)
    intercept: Floats
    # (learning row, estimate). A loose level's effect is here without the row's own target, as for a new row.
    row_estimates: Floats
    trend: Trend | None = None  # takes the place of the timeline's curve, and is in none of the above


def fit_additive(learning: LearningRows, binning: Binning, selection: Selection, learned: Ints) -> Additive:
    """Fit the additive model, and choose its ridges, by the `learned` rows alone."""
    basis, n_estimates = binning.basis, learning.n_estimates
    effects = np.zeros((basis.n_bins + binning.rare_levels.n_bins, n_estimates))
    intercept = np.zeros(n_estimates)
    from_loose = np.zeros((len(learning.rows), n_estimates))
    if not n_estimates:
        return Additive(effects[: basis.n_bins], effects[basis.n_bins :], intercept, from_loose)

    terms = AdditiveTerms(learning, binning, selection)
    design = _Design(learning, terms, learned)
    outcomes = learning.outcomes(learned)
    if learning.rows.n_classes:
        regressions = _fit_classes(design, outcomes)
    else:
        regressions = {t: _fit_number(design, outcomes[:, t].copy()) for t in range(n_estimates)}

    for t, regression in regressions.items():
        by_node = terms.to_terms @ regression.coefficients
        effects[: basis.n_bins, t] = terms.to_bins @ by_node[:-1]
        intercept[t] = by_node[-1]
    for j, span in zip(basis.columns, basis.spans):
        for t in range(n_estimates) if learning.directions[j] else ():
            direction = learning.directions[j] * learning.estimate_signs[t]
            effects[span, t] = monotone(effects[span, t], terms.shares[span], direction)
    row_estimates = as_scipy(binning.expanded, basis.n_bins) @ effects[: basis.n_bins] + intercept
    for t, regression in regressions.items():
        for loose, fitted, left_out in zip(
            terms.loose, regression.loose_effects, regression.left_out_effects
        ):
            effects[loose.bins, t] = fitted[:-1]
            by_row = fitted[loose.level_of_row]
            by_row[learned] = left_out
            row_estimates[:, t] += by_row

    means = np.add.reduceat(terms.shares[:, None] * effects[: basis.n_bins], basis.starts[:-1])
    effects[: basis.n_bins] -= np.repeat(means, np.diff(basis.starts), axis=0)
    additive = Additive(
        effects[: basis.n_bins], effects[basis.n_bins :], intercept + means.sum(axis=0), row_estimates
    )
    if learning.rows.n_classes:  # adding the same to every class's log-odds changes nothing
        return Additive(*(part - part.mean(axis=-1, keepdims=True) for part in additive[:4]))
    return _with_trend(additive, learning, binning, selection, learned)


def _with_trend(
    additive: Additive, learning: LearningRows, binning: Binning, selection: Selection, learned: Ints
) -> Additive:
    """Replace the timeline's curve, which stays where it ends, by a trend that may carry on."""
    basis, rows, column = binning.basis, learning.rows, learning.timeline
    if column is None or column not in basis.columns or learning.directions[column]:
        return additive
    curve = additive.effects * (basis.owners == column)[:, None]
    row_estimates = additive.row_estimates - as_scipy(binning.expanded, basis.n_bins) @ curve
    categories = selection.columns[selection.columns >= learning.n_numbers]
    trend = fit_trend(rows.take(learned), column, categories, (rows.targets - row_estimates)[learned])
    if trend is None:
        return additive
    return additive._replace(effects=additive.effects - curve, row_estimates=row_estimates, trend=trend)


def _fit_number(design: "_Design", targets: Floats) -> "_Regression":
    variances = _Variances(design, is_logistic=False)
    regression = _Regression(design, targets, is_logistic=False)
    for _ in range(config.ADDITIVE_ROUNDS):
        variances.learn([regression.improve(variances)])
    regression.improve(variances)
    return regression


def _fit_classes(design: "_Design", outcomes: Floats) -> dict[int, "_Regression"]:
    """Fit each class's log-odds. The classes share their variances, since each alone has little evidence."""
    n_classes = outcomes.shape[1]
    variances = _Variances(design, is_logistic=True)
    # Two classes have one log-odds, so the first one's stays 0.
    fitted = range(n_classes == 2, n_classes)
    regressions = {t: _Regression(design, outcomes[:, t].copy(), is_logistic=True) for t in fitted}
    log_odds = np.zeros((n_classes, len(outcomes)))
    totals = design.weights @ outcomes + 0.5
    for t, regression in regressions.items():
        regression.start_from(np.log(totals[t] / (totals[0] if n_classes == 2 else totals.sum())))
        log_odds[t] = regression.fitted

    for turn in range(config.ADDITIVE_ROUNDS + 1):
        # A class's rivals are those before it, which have just been improved, and those after it.
        odds = np.exp(np.maximum(log_odds - (top := log_odds.max(axis=0)), -60))
        later = np.cumsum(odds[::-1], axis=0)[::-1]
        earlier = odds[0] * (n_classes == 2)
        evidence = []
        for t, regression in regressions.items():
            rivals = earlier + later[t + 1] if t + 1 < n_classes else earlier
            evidence.append(regression.improve(variances, offsets=-top - np.log(rivals)))
            log_odds[t] = regression.fitted
            earlier = earlier + np.exp(np.clip(log_odds[t] - top, -60, 60))
        if 0 < turn < config.ADDITIVE_ROUNDS:  # the first step starts too far from the optimum to judge by
            variances.learn(evidence)
    return regressions


class _Design:
    """The terms of the rows that one fold learns from.

    Each group of rows, or stretch of time, has an effect that the model does not keep. Without it, a column
    that tells the groups apart would be credited with all their differences.
    """

    def __init__(self, learning: LearningRows, terms: AdditiveTerms, learned: Ints) -> None:
        self.terms = terms
        self.nodes = terms.nodes[learned]
        self.weights = learning.rows.weights[learned]
        self.levels_of_rows = [loose.level_of_row[learned] for loose in terms.loose]
        self.n_candidates = len(learning.columns)
        groups = np.unique(learning.groups[learned], return_inverse=True)[1]
        # Where most groups are single rows, their effects would be mere noise.
        has_groups = 1.5 * (groups.max() + 1) <= len(learned)
        entries = np.ones(len(learned)), (groups, np.arange(len(learned)))
        self.groups = scipy.sparse.csr_array(entries) if has_groups else None  # (group, row)

    def times(self, coefficients: Floats) -> Floats:
        return self.nodes @ (self.terms.to_terms @ coefficients)

    def gram(self, weights: Floats) -> Floats:
        """Return the weighted sums of products of the dense terms."""
        return self.terms.gram(_gram(self.nodes, weights))


class _Evidence(NamedTuple):
    """What one regression says about the variances: sums of squares, and the degrees of freedom in them."""

    squares: Floats  # by block
    freedom: Floats
    group_squares: float
    group_freedom: float
    residual_squares: float


class _Variances:
    """The variance of each block's coefficients, of the groups' effects, and of the noise."""

    def __init__(self, design: _Design, is_logistic: bool) -> None:
        self._design = design
        self._is_logistic = is_logistic
        n_blocks = len(design.terms.kinds)
        self.blocks = np.full(n_blocks, (4 if is_logistic else 1) / max(n_blocks, 1))
        # The update raises a variance quickly but lowers it slowly, which matters with thousands of levels.
        self.blocks[[loose.block for loose in design.terms.loose]] = config.INITIAL_LOOSE_VARIANCE
        self.groups = 0.3
        self.noise = 1.0 if is_logistic else 0.3

    def learn(self, evidence: list[_Evidence]) -> None:
        """Take one step of MacKay's update, as the module's docstring gives it."""
        design, kinds = self._design, self._design.terms.kinds
        squares, freedom, group_squares, group_freedom, residual_squares = (
            np.sum(each, axis=0) for each in zip(*evidence)
        )
        n_relevant = np.minimum(np.bincount(design.terms.columns, freedom), 1).sum()
        relevant_share = min(1, (n_relevant + 1) / design.n_candidates)
        width = min(1, config.WIDE_PER_ROW * design.n_candidates / len(design.weights))
        price = -config.SELECTION_PRICE * np.log(relevant_share) * width
        typical = np.bincount(kinds, squares)[kinds] / np.bincount(kinds, freedom)[kinds]
        pooling = config.POOLING * relevant_share ** (config.POOLING_POWER * width)
        self.blocks = (squares + pooling * typical) / (freedom + pooling + price)
        self.blocks = self.blocks.clip(_LEAST_VARIANCE, _GREATEST_VARIANCE)

        if not self._is_logistic:
            left = max(len(design.weights) - freedom.sum() - group_freedom - 1, 1)
            self.noise = max(residual_squares / left, 1e-12)
        self.groups = float(np.clip(group_squares / max(group_freedom, 1e-9), 1e-6 * self.noise, 100))
        if design.groups is not None:
            self.noise = max(self.noise, 1e-4 * self.groups)  # or the system would lose its digits


class _Regression:
    """A ridge regression for one target, or a logistic one for one class against its rivals."""

    def __init__(self, design: _Design, targets: Floats, is_logistic: bool) -> None:
        self._design = design
        self._targets = targets
        self._is_logistic = is_logistic
        self._fixed_gram = None if is_logistic else design.gram(design.weights)
        self.coefficients = np.zeros(len(design.terms.blocks) + 1)
        self.group_effects = np.zeros(0 if design.groups is None else design.groups.shape[0])
        # The last of each stands for the rows that have none of these levels, and stays 0.
        self.loose_effects = [np.zeros(len(loose.bins) + 1) for loose in design.terms.loose]
        self.left_out_effects = [np.zeros(len(targets)) for _ in design.terms.loose]
        self.fitted = np.zeros(len(targets))

    def start_from(self, intercept: float) -> None:
        self.coefficients[-1] = intercept
        self.fitted[:] = intercept

    def improve(self, variances: _Variances, offsets: Floats | float = 0.0) -> _Evidence:
        """Take a Newton step in the dense terms, and then one in each set of loose levels."""
        design, terms = self._design, self._design.terms
        term_freedom, group_freedom = self._improve_dense(variances, offsets)
        squares: Any = np.bincount(terms.blocks, self.coefficients[:-1] ** 2, len(terms.kinds))
        freedom: Any = np.bincount(terms.blocks, term_freedom[:-1].clip(1e-9, 1), len(terms.kinds))
        for position, loose in enumerate(terms.loose):
            ridge = variances.noise / variances.blocks[loose.block]
            freedom[loose.block] += self._improve_loose(position, ridge, offsets)
            squares[loose.block] += self.loose_effects[position] @ self.loose_effects[position]
        residual_squares = 0.0 if self._is_logistic else design.weights @ (self._targets - self.fitted) ** 2
        return _Evidence(
            squares,
            freedom,
            float(self.group_effects @ self.group_effects),
            group_freedom,
            float(residual_squares),
        )

    def _improve_dense(self, variances: _Variances, offsets: Floats | float) -> tuple[Floats, float]:
        """Return the degrees of freedom that each term uses, and that the groups use."""
        design, terms, groups = self._design, self._design.terms, self._design.groups
        residuals, curvature = self._slope_and_curvature(offsets)
        gram = design.gram(curvature) if self._fixed_gram is None else self._fixed_gram
        ridges = np.r_[variances.noise / variances.blocks[terms.blocks], 1e-3 * self._is_logistic]
        ridges += 1e-10 * gram.diagonal().max()
        group_ridge = variances.noise / variances.groups
        system = gram + np.diag(ridges)
        gradient = residuals @ design.nodes @ terms.to_terms - ridges * self.coefficients

        group_step, group_freedom = self.group_effects, 0.0
        if groups is not None:  # their effects are eliminated first, which is cheap because no row has two
            members = groups * curvature
            node_sums = members @ design.nodes
            sizes = members.sum(axis=1) + group_ridge
            group_step = (groups @ residuals - group_ridge * self.group_effects) / sizes
            group_freedom = (1 - group_ridge / sizes).sum()
            system -= terms.gram(_gram(node_sums, 1 / sizes))
            gradient -= group_step @ node_sums @ terms.to_terms
        root = cholesky(system, check_finite=False, overwrite_a=True)
        step = cho_solve((root, False), gradient, check_finite=False)
        change = design.times(step)
        if groups is not None:
            group_step = group_step - members @ change / sizes
            change += group_step @ groups

        def loss(size: float) -> float:
            coefficients = self.coefficients + size * step
            group_effects = self.group_effects + size * group_step
            penalty = ridges @ coefficients**2 + group_ridge * group_effects @ group_effects
            return self._log_loss(self.fitted + offsets + size * change) + penalty / 2

        size = 1.0
        if self._is_logistic:  # a whole Newton step can overshoot
            before = loss(0) + 1e-9
            size = next((size for size in 0.5 ** np.arange(8) if loss(size) <= before), 0)
        self.coefficients = self.coefficients + size * step
        self.group_effects = self.group_effects + size * group_step
        self.fitted = self.fitted + size * change
        inverse = lapack.dtrtri(root, overwrite_c=True)[0]
        return 1 - ridges * np.einsum("ij,ij->i", inverse, inverse), group_freedom

    def _improve_loose(self, position: int, ridge: float, offsets: Floats | float) -> float:
        """Give each loose level its rows' shrunken mean residual. Return the degrees of freedom used."""
        levels, before = self._design.levels_of_rows[position], self.loose_effects[position]
        residuals, curvature = self._slope_and_curvature(offsets)
        partial_residuals = residuals + curvature * before[levels]
        sums = np.bincount(levels, partial_residuals, len(before))
        sizes = np.bincount(levels, curvature, len(before)) + ridge
        after = sums / sizes
        if self._is_logistic:  # a whole Newton step can overshoot
            after = before + np.clip(after - before, -2, 2)
        after[-1] = 0
        left_out = (sums[levels] - partial_residuals) / np.maximum(sizes[levels] - curvature, ridge)
        self.left_out_effects[position] = np.where(levels < len(before) - 1, left_out, 0)
        self.loose_effects[position] = after
        self.fitted = self.fitted + (after - before)[levels]
        return float((1 - ridge / sizes[:-1]).sum())

    def _slope_and_curvature(self, offsets: Floats | float) -> tuple[Floats, Floats]:
        """Return minus the first derivative of each row's loss by its fitted value, and the second."""
        weights = self._design.weights
        if not self._is_logistic:
            return weights * (self._targets - self.fitted), weights
        means = (1 + np.tanh((self.fitted + offsets) / 2)) / 2
        return weights * (self._targets - means), weights * np.maximum(means * (1 - means), 1e-5)

    def _log_loss(self, log_odds: Floats) -> float:
        softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        return self._design.weights @ (softplus - self._targets * log_odds)


def _gram(nodes: scipy.sparse.csr_array, weights: Floats) -> Floats:
    """Return `nodes.T @ diag(weights) @ nodes`."""
    n_rows, width = nodes.shape
    out = np.zeros((width, width))
    if _DENSE * nodes.nnz > n_rows * width and width > 200:
        for start in range(0, n_rows, 1024):
            scaled = nodes[start : start + 1024].toarray() * np.sqrt(weights[start : start + 1024, None])
            out += scaled.T @ scaled
        return out
    starts, columns = nodes.indptr.astype(np.int32, copy=False), nodes.indices.astype(np.int32, copy=False)
    _add_products(starts, columns, nodes.data, weights, out)
    return out + out.T - np.diag(out.diagonal())


@kernel
def _add_products(starts: Codes, columns: Codes, values: Floats, weights: Floats, out: Floats) -> None:
    """Add the product of each pair of a row's entries once, on one side of the diagonal or the other."""
    for i in range(len(weights)):
        first = np.uint64(starts[i])
        for a in range(first, np.uint64(starts[i + 1])):
            weight = weights[i] * values[a]
            line = out[np.uint32(columns[a])]
            for b in range(first, a + np.uint64(1)):
                line[np.uint32(columns[b])] += weight * values[b]
