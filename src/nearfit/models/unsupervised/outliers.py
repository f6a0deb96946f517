"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000), and the columns to blame for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.encoder import term_label
from nearfit.models.unsupervised.reference import Reference, Shares, check_size
from nearfit.neighbors.metrics import Euclidean
from nearfit.runtime.compiling import kernel
from nearfit.runtime.threads import each
from nearfit.tables.columns import MISSING, Categories
from nearfit.tables.table import Table

THRESHOLD = 1.5  # the paper's, and scikit-learn's
_MOST_NAMED = 3
_LEAST_PART = 1 / 4  # of the leading column's squared difference, for another to be named beside it
_TINY, _HUGE = 1e-150, 1e150  # bounds on a reach, within which every ratio is finite


@dataclass(frozen=True, eq=False)
class Densities:
    """The densities of the reference rows.

    The reach to a neighbour is its distance, or its own radius if that is larger.
    """

    radii: Floats  # to the k-th neighbour
    reaches: Floats  # the mean over the neighbours

    @classmethod
    def learn(cls, reference: Reference, k: int) -> tuple["Densities", list[Shares]]:
        """Measure the densities.

        Each row's neighbours, which take far more memory, are returned beside them.
        """
        check_size(reference, None, k)
        blocks = reference.shares(None, int(k))
        radii = np.empty(len(reference))
        each(lambda block: _find_radii(block, radii), blocks)
        if len(crowded := np.flatnonzero(radii == 0)):
            radii[crowded] = _distinct_radii(reference, crowded, k)
        return cls(radii, _means(blocks, radii, are_radii=True)), blocks

    def factors(self, blocks: list[Shares]) -> Floats:
        """Return how many times farther each query must reach than its neighbours do: about 1, or more if it
        is odd.
        """
        return _means(blocks, self.radii, are_radii=True) * _means(blocks, 1 / self.reaches, are_radii=False)


def find_outliers(
    reference: Reference, table: Table | None, k: int, known: Mapping[int, Densities]
) -> tuple[dict[str, Any], Densities]:
    """Score the rows of `table`, or else each reference row among the others.

    Returns the columns of the answer, and the reference rows' densities, which `known` may hold by k.
    """
    if table is None:
        queries = reference.matrix
        densities, blocks = Densities.learn(reference, k)
    else:
        queries = reference.encoder.encode(table)
        check_size(reference, queries, k)
        densities = known.get(k) or Densities.learn(reference, k)[0]
        blocks = reference.shares(queries, k)
    scores = densities.factors(blocks)
    blamed = _columns_to_blame(reference, queries, blocks, scores > 1 + 1e-9)
    return {"score": scores, "outlier": scores > THRESHOLD, "columns": blamed}, densities


def _means(blocks: list[Shares], values: Floats, are_radii: bool) -> Floats:
    """Average, over each query's neighbours, their values or the reaches that their radii give."""
    means = np.empty(sum(len(block.positions) for block in blocks))
    each(lambda block: _average(block, values, are_radii, means), blocks)
    return means


@kernel
def _average(block: Shares, values: Floats, are_radii: bool, means: Floats) -> None:
    for q in range(len(block.positions)):
        total = 0.0
        for slot in range(block.rows.shape[1]):
            value = values[block.rows[q, slot]]
            value = max(value, block.distances[q, slot]) if are_radii else value
            total += block.shares[q, slot] * min(max(value, _TINY), _HUGE)
        means[block.positions[q]] = total


@kernel
def _find_radii(block: Shares, radii: Floats) -> None:
    for q in range(len(block.positions)):
        last = block.rows.shape[1] - 1
        while last and not block.shares[q, last]:
            last -= 1
        radii[block.positions[q]] = block.distances[q, last]


def _distinct_radii(reference: Reference, rows: Ints, k: int) -> Floats:
    """Return radii for rows with k copies or more, where 0 would make the rows nearby infinitely odd.

    The paper's remedy is the distance to the k-th distinct row. With fewer, it is cut in proportion.
    """
    distinct = reference.distinct()
    n_others = min(k, len(distinct) - 1)
    if not n_others:
        return np.ones(len(rows))
    return distinct.index.nearest(reference.matrix[rows], n_others + 1)[0][:, -1] * n_others / k


def _columns_to_blame(
    reference: Reference, queries: Floats, blocks: list[Shares], is_odd: Bools
) -> Categories:
    """Name, for each odd query, the terms in which it differs most from its neighbours, as in "mass, sex"."""
    labels = [*map(term_label, reference.encoder.terms)]
    transform = reference.transform
    norm = transform.norm if reference.index.is_by_column else Euclidean().norm(transform)
    by_label = np.argsort(labels)  # which settles a tie between columns
    places = np.argsort(by_label)[reference.encoder.terms_of_columns]
    named = np.full((len(queries), min(_MOST_NAMED, len(labels))), -1)

    def name(block: Shares) -> None:
        own = np.flatnonzero(is_odd[block.positions])
        asked = block.positions[own]
        parts = np.zeros((len(own), len(labels)))
        neighbors = reference.matrix, block.rows[own], block.shares[own]
        _add_parts(queries[asked], *neighbors, norm.scale, norm.n_numbers, places, parts)
        parts = np.minimum(parts, 1e300)
        parts = (parts / np.maximum(parts.max(axis=1, keepdims=True), 1e-300)).round(9)
        leading = np.argsort(-parts, axis=1, kind="stable")[:, :_MOST_NAMED]
        is_named = np.take_along_axis(parts, leading, axis=1) >= _LEAST_PART
        named[asked] = np.where(is_named, by_label[leading], -1)

    each(name, blocks)

    # Each distinct list of terms becomes one level, and key 0 is the empty list.
    keys = np.ravel_multi_index(tuple(named.T + 1), (len(labels) + 1,) * named.shape[1])
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    texts = tuple(", ".join(labels[term] for term in terms if term >= 0) for terms in named[firsts].tolist())
    return Categories(np.where(keys == 0, MISSING, codes).astype(np.int32), texts)


@kernel
def _add_parts(
    queries: Floats,
    matrix: Floats,
    rows: Ints,
    shares: Floats,
    scale: Floats,
    n_numbers: int,
    places: Ints,
    parts: Floats,
) -> None:
    """Add each term's mean squared difference from a query's neighbours to `parts`."""
    for q in range(len(queries)):
        for j in range(len(scale)):
            total = 0.0
            for slot in range(rows.shape[1]):
                difference = queries[q, j] - matrix[rows[q, slot], j]
                square = (scale[j] * (difference if j < n_numbers else 1.0 * (difference != 0))) ** 2
                total += shares[q, slot] * min(square, 1e300)
            parts[q, places[j]] += total
