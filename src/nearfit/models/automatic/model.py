"""How the automatic model predicts.

One exact search, on the principal axes of the embeddings, finds the k comparables. Each member m then weighs
them by its own distance d, at several temperatures, and the weights are averaged:

    wⱼ = Σ over members m and inverse temperatures β of  share(m, β) × softmaxⱼ(−β × dₘⱼ)

Where the table has a place, d includes the distance on the map.

The members' estimates are mixed into one estimate for each row, and any trend in time is added. The head
(`heads.py`) then corrects the query's estimate by its weighted comparables. Where no row meets the
restrictions there are no comparables, and the estimate stands uncorrected.

To explain a prediction, the difference between two rows' estimates is split among their columns.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints, Singles
from nearfit.data.dataset import Dataset
from nearfit.data.splitter import Splitter
from nearfit.errors import require
from nearfit.models.automatic.heads import ClassHead, NumberHead, last_axis_sums
from nearfit.models.automatic.network import Embedding
from nearfit.models.automatic.sparse import STRIDE
from nearfit.neighbors.method import Method
from nearfit.neighbors.neighborhood import Neighborhood, Reach
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import load, multiply_add, splat, summed

# Each is twice the last, so that one exponential serves all. Saved models depend on them.
INVERSE_TEMPERATURES = (0.5, 1.0, 2.0, 4.0)
_PAIRS_AT_ONCE = 512
_NS_PER_SLOT = 100


@dataclass(frozen=True, eq=False)
class AutomaticModel(Method):
    """A fitted automatic model, without its training rows."""

    transform: Embedding
    k: int
    shares: Floats  # (member, inverse temperature), which add up to 1
    head: NumberHead | ClassHead
    limits: Floats | None = None
    inliers: Floats | None = None  # (low or high, target), if some rows are beyond these and get no weight
    # What the user asked for, which a new fit must follow too.
    comparables: int | None = None
    signs: tuple[tuple[str, int], ...] = ()
    directions: Ints | None = None  # of each column of the matrix: see `signs.py`

    adjusts = True
    uses_rows_if_unmatched = False

    @property
    def reach(self) -> Reach:
        # A merged voter has the mean of its rows' targets, which would hide an outlier among them.
        return Reach(self.k, can_merge=self.inliers is None, ns_per_slot=_NS_PER_SLOT)

    @property
    def other_adjustments(self) -> tuple[str, ...]:
        return ("discount",) if isinstance(self.head, NumberHead) and self.head.discount else ()

    def weights(self, hood: Neighborhood) -> Floats:
        return hood.votes(self.k, "share", self._closeness(hood, self._mass(hood), 1)[0])

    def weights_by_member(self, hood: Neighborhood) -> Floats:
        """Return the terms that `weights` adds up, as (member × inverse temperature, query, slot)."""
        mass = self._mass(hood) * ~hood.is_unmatched[:, None]
        return mass * self._closeness(hood, mass, self.shares.size)

    def combine(self, hood: Neighborhood, weights: Floats) -> Floats:
        estimates, row_estimates = self._estimates(hood)
        expected = weighted_sum(weights, self.head.tallied(row_estimates))
        predictions = self.head.predict(estimates, hood.tally(weights), expected)
        if hood.is_unmatched.any():
            predictions[hood.is_unmatched] = self.head.uncorrected(estimates[hood.is_unmatched])
        return predictions

    def adjustments(self, hood: Neighborhood, weights: Floats, labels: Ints | None) -> Floats:
        head = self.head
        if isinstance(head, ClassHead):
            assert labels is not None
            return self._class_adjustments(head, hood, weights, labels)[..., None]
        one_target = np.eye(len(head.target_scales))
        by_target = [self._by_column(hood, weights, np.tile(unit, (len(weights), 1))) for unit in one_target]
        by_column = head.target_scales * np.stack(by_target, axis=-1)
        if head.discount is None:
            return by_column
        discounts = np.asarray(head.discounts(hood.targets, self._estimates(hood)[1]))
        return np.concatenate([by_column, discounts[:, :, None]], axis=2)

    def estimates(self, matrix: Floats) -> Floats:
        """Return the estimates of some rows, before any comparable corrects them, as (row, estimate)."""
        trend = self.transform.trend
        return self.head.estimates(self.transform.estimates(matrix)) + (trend.at(matrix) if trend else 0)

    def differences(self, matrix: Floats, origins: Ints, ends: Ints, contrasts: Floats) -> Floats:
        """Split the change in `estimates · contrasts` from row to row among the columns, as (pair, column).

        The parts add up to the whole, to single precision. A column in which two rows are equal has none.
        """
        embedding = self.transform
        directions = np.zeros((len(origins), embedding.n_members, embedding.width + embedding.n_estimates))
        directions[..., embedding.width :] = contrasts[:, None] * self.head.mix
        parts = embedding.differences(matrix, origins, ends, directions)
        if trend := embedding.trend:
            parts[:, trend.columns] += np.einsum(
                "pct,pt->pc", trend.differences(matrix, origins, ends), contrasts
            )
        return parts

    def effects(self, matrix: Floats) -> Floats:
        """Return the additive model's effects as (row, column, output), in the targets' units or log-odds."""
        effects = self.transform.additive_effects(matrix)
        if isinstance(self.head, NumberHead):
            return effects * self.head.target_scales
        return effects[..., self.head.estimate_of_class]

    def settings(self) -> list[dict[str, Any]]:
        aggregate = "adjusted mean" if isinstance(self.head, NumberHead) else "adjusted vote"
        rule = {"k": self.k, "radius": None, "weights": "learned", "aggregate": aggregate, "ties": "share"}
        return [{"share": 1.0, "view": "learned", **rule}]

    def for_rows(self, splitter: Splitter) -> "AutomaticModel":
        k = min(self.k, len(splitter.source))
        screening = splitter.screening
        limits = screening.target_range
        if isinstance(self.head, NumberHead) and self.transform.trend:
            # Growth may take a prediction out of the range, but not below 0 if no target is.
            floor = np.where(limits[0] >= 0, 0, -np.inf)
            limits = np.maximum(limits + self.head.target_scales * self.transform.trend.headroom(), floor)
        inliers = screening.target_range if screening.has_outliers else None
        return replace(self, k=k, limits=limits, inliers=inliers)

    def check_rows(self, rows: Dataset) -> None:
        embedding, head = self.transform, self.head
        require(isinstance(rows.matrix, np.ndarray) and 1 <= self.k <= len(rows), "The settings")
        width = rows.matrix.shape[1]
        for basis in (embedding.basis, *([embedding.rare_levels.basis] if embedding.rare_levels else [])):
            require(np.isin(basis.columns, range(width)).all(), "The basis's columns")
            require(basis.n_numbers == width - len(rows.n_levels), "The basis's columns")
        require(self.shares.shape == (embedding.n_members, len(INVERSE_TEMPERATURES)), "The members' shares")
        require((self.shares >= 0).all() and abs(self.shares.sum() - 1) < 1e-9, "The members' shares")
        require(head.mix.shape == (embedding.n_members, embedding.n_estimates), "The adjustments")
        require((np.abs(head.mix) < 1e6).all(), "The adjustments")
        if isinstance(head, ClassHead):
            require(0 < rows.n_classes == len(head.rates), "The adjustments")
        else:
            require(not rows.n_classes and embedding.n_estimates == rows.n_outputs, "The adjustments")
        require(self.inliers is None or self.inliers.shape == (2, rows.targets.shape[1]), "The limits")
        require(np.isin(embedding.other_columns, range(width)).all(), "The basis's columns")
        require(self.directions is None or self.directions.shape == (width,), "The signs")
        require(not (embedding.trend and rows.n_classes), "The trend's values")

    def _mass(self, hood: Neighborhood) -> Floats:
        """Return each slot's weight before distance counts."""
        if self.inliers is None:
            return hood.votes(self.k, "share", 1.0)
        is_inlier = (self.inliers[0] <= hood.targets) & (hood.targets <= self.inliers[1])
        return hood.votes(self.k, "share", 1.0 * is_inlier.all(axis=2))

    def _closeness(self, hood: Neighborhood, mass: Floats, n_sums: int) -> Floats:
        """Return the softmax weights per unit of mass: summed, or apart by member and temperature."""
        is_embedding = (np.arange(hood.outputs.shape[2]) < self.transform.width).astype(np.float32)
        scratch = np.empty(mass.shape[1])
        on_map = self._squares_on_map(hood)
        out = np.zeros((n_sums, *mass.shape))
        _add_closeness(
            hood.outputs, hood.row_outputs, hood.voters, mass, is_embedding, on_map, self.shares, scratch, out
        )
        return out

    def _squares_on_map(self, hood: Neighborhood) -> Floats:
        """Return what the map adds to each slot's squared distance."""
        if not self.transform.map:
            return np.zeros(hood.mass.shape)
        place, weight = self.transform.map
        of_voters = place.points_of_values(hood.rows.matrix[hood.voters[..., None], place.columns])
        apart = weight * (of_voters - place.points(hood.queries)[:, None])
        return np.einsum("qsc,qsc->qs", apart, apart)

    def _estimates(self, hood: Neighborhood) -> tuple[Floats, Floats]:
        """Return the queries' estimates as (query, estimate), and the voters' as (query, slot, estimate)."""
        width = self.transform.width
        of_queries = self.head.estimates(hood.outputs[..., width:])
        of_voters = self.head.estimates(hood.row_outputs[..., width:][hood.voters])
        if trend := self.transform.trend:
            return of_queries + trend.at(hood.queries), of_voters + trend.at(hood.rows.matrix, hood.voters)
        return of_queries, of_voters

    def _class_adjustments(
        self, head: ClassHead, hood: Neighborhood, weights: Floats, labels: Ints
    ) -> Floats:
        """Lead from the probability of a query that is just like its comparables to that of this query."""
        if not head.mix.size:
            return np.zeros((*weights.shape, hood.queries.shape[1]))
        estimates, row_estimates = self._estimates(hood)
        observed = hood.tally(weights)
        expected = weighted_sum(weights, head.tallied(row_estimates))
        if_alike = head.corrected(expected, observed, expected)
        actual = head.predict(estimates, observed, expected)

        # The slope of the asked class's probability in each log-odds, midway between the two.
        is_asked = labels[:, None] == np.arange(len(head.rates))
        midway = (if_alike + actual) / 2
        by_class = head.power * midway[is_asked][:, None] * (is_asked - midway)
        slopes = by_class @ (head.estimate_of_class[:, None] == np.arange(estimates.shape[1]))
        parts = self._by_column(hood, weights, slopes)

        # A probability is not linear in the log-odds. What that leaves is shared out by the parts' sizes.
        left = (actual - if_alike)[is_asked] - weighted_sum(weights, parts).sum(axis=1)
        size = weighted_sum(weights, np.abs(parts)).sum(axis=1)
        return parts + np.abs(parts) * (left / np.where(size > 0, size, np.inf))[:, None, None]

    def _by_column(self, hood: Neighborhood, weights: Floats, contrasts: Floats) -> Floats:
        """Split `(e(query) − e(row)) · contrasts` among the columns, as (query, slot, column)."""
        parts = np.zeros((*weights.shape, hood.queries.shape[1]))
        every_query, every_slot = np.nonzero(hood.mass * weights)
        for start in range(0, len(every_query), _PAIRS_AT_ONCE):
            queries = every_query[start : start + _PAIRS_AT_ONCE]
            slots = every_slot[start : start + _PAIRS_AT_ONCE]
            asked, which = np.unique(queries, return_inverse=True)
            matrix = np.vstack([hood.rows.matrix[hood.voters[queries, slots]], hood.queries[asked]])
            origins, ends = np.arange(len(queries)), len(queries) + which
            parts[queries, slots] = self.differences(matrix, origins, ends, contrasts[queries])
        if self.signs and isinstance(self.head, NumberHead):
            # On a flat stretch of a curve, rounding could go the wrong way.
            parts[parts * self.directions * (hood.queries[:, None] - hood.rows.matrix[hood.voters]) < 0] = 0

        # The parts come from single precision. What they lack of the total is shared out by their sizes.
        estimates, row_estimates = self._estimates(hood)
        totals = np.einsum("qse,qe->qs", estimates[:, None] - row_estimates, contrasts)
        sizes = last_axis_sums(np.abs(parts))
        lacking = totals[..., None] - last_axis_sums(parts)
        return parts + np.abs(parts) * lacking / np.where(sizes > 0, sizes, np.inf)


def weighted_sum(weights: Floats, values: Floats) -> Floats:
    """Sum (query, slot, value) over the slots, one after another, so that empty slots change no bit."""
    out = np.zeros((len(weights), values.shape[2]))
    _add_weighted(weights, np.ascontiguousarray(values), out)
    return out


@kernel
def _add_weighted(weights: Floats, values: Floats, out: Floats) -> None:
    for q in range(len(out)):
        for slot in range(weights.shape[1]):
            for t in range(out.shape[1]):
                out[q, t] += weights[q, slot] * values[q, slot, t]


@kernel
def _add_closeness(
    outputs: Singles,
    row_outputs: Singles,
    voters: Ints,
    mass: Floats,
    is_embedding: Singles,
    on_map: Floats,
    shares: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    n_members, width = outputs.shape[1], outputs.shape[2]
    n_slots, n_temperatures = len(scratch), len(INVERSE_TEMPERATURES)
    for q in range(len(mass)):
        for m in range(n_members):
            # This member's distance to each slot.
            nearest = np.inf
            for slot in range(n_slots):
                total = splat(np.float32(0), STRIDE)
                for at in range(0, width, STRIDE):
                    theirs = load(row_outputs, (voters[q, slot] * n_members + m) * width + at, STRIDE)
                    apart = (theirs - load(outputs[q, m], at, STRIDE)) * load(is_embedding, at, STRIDE)
                    total = multiply_add(apart, apart, total)
                scratch[slot] = np.sqrt(summed(total) + on_map[q, slot]) if mass[q, slot] else np.inf
                nearest = min(nearest, scratch[slot])

            # The softmax at the first temperature. Squaring it gives each next one.
            for slot in range(n_slots):
                exponent = -INVERSE_TEMPERATURES[0] * min(scratch[slot] - nearest, 40.0)
                scratch[slot] = np.exp(exponent) if mass[q, slot] else 0.0
            for temperature in range(n_temperatures):
                mine = out[(m * n_temperatures + temperature) % len(out), q]
                whole = 1e-300
                for slot in range(n_slots):
                    whole += scratch[slot] * mass[q, slot]
                for slot in range(n_slots):
                    mine[slot] += scratch[slot] * (shares[m, temperature] / whole)
                    scratch[slot] *= scratch[slot]
