import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearfit.search import partial
from nearfit.search.partial import PartialSearcher, Queries
from nearfit.search.space import EPSILON

KINDS = {
    "gaussian": lambda rows: rows,
    "ties": lambda rows: rows.round() * 0.1 + 100,
    "far clusters": lambda rows: rows + 1e7 * np.sign(rows[:, :1]),
    "heavy tails": lambda rows: np.exp(30 * rows),
    "tiny": lambda rows: rows * 1e-90,
    "underflowing": lambda rows: rows * 1e-170,
    "overflowing": lambda rows: rows * 1e170,
}


def gaps_in(points, power, doubt, rng):
    is_gap = np.isnan(points)
    weights = ~is_gap * rng.uniform(0.05, 1, points.shape)
    queries = Queries(points, weights ** (1 / power), weights, np.zeros(len(points)), doubt)
    return queries, *map(np.ascontiguousarray, np.nonzero(is_gap))


def naive(points, n_numbers, power, queries, owners, kinds, k):
    """Return the gap, row and distance of each donor, from every row's total."""
    found = []
    for gap, (q, kind) in enumerate(zip(owners, kinds)):
        differences = points - queries.values[q]
        differences[:, n_numbers:] = np.sign(differences[:, n_numbers:])
        sizes = np.nan_to_num(np.abs(differences * queries.scales[q]) ** power, posinf=np.inf)
        in_common = (~np.isnan(points) * queries.weights[q]).cumsum(axis=1)[:, -1]
        whole = queries.weights[q].cumsum()[-1]
        totals = sizes.cumsum(axis=1)[:, -1] / in_common + (in_common - whole) * (-queries.doubt / whole)
        totals[np.isnan(points[:, kind])] = np.nan
        last = np.nan_to_num(np.sort(totals)[k - 1], nan=np.inf, posinf=np.inf)
        stretch = 1 + (8 + 2 * points.shape[1]) * EPSILON
        rows = np.flatnonzero(totals <= ((np.sqrt(last) * stretch) ** 2 if power == 2 else last * stretch))
        found.append([np.full(len(rows), gap), rows, np.sqrt(totals[rows]) if power == 2 else totals[rows]])
    return np.hstack(found)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("width", "n_numbers", "power", "share", "doubt", "k"),
    [(4, 4, 2, 0.15, 0, 5), (5, 3, 1, 0.4, 0.5, 1), (11, 9, 2, 0.2, 3, 40)],
)
def test_donors_equal_the_oracles_bit_for_bit(kind, width, n_numbers, power, share, doubt, k, monkeypatch):
    monkeypatch.setattr(partial, "_ROOM", 20)
    rng = np.random.default_rng(width)
    points = KINDS[kind](rng.normal(size=(1300, width)))
    points[:, n_numbers:] = rng.integers(3, size=(1300, width - n_numbers))
    points[rng.random(points.shape) < share] = np.nan
    gaps = gaps_in(points[:20], power, float(doubt), rng)
    with np.errstate(all="ignore"):
        expected = naive(points, n_numbers, power, *gaps, k)
    searcher = PartialSearcher(points, np.ones(width), n_numbers, power, ~np.isnan(points.T))
    for walks in (False, True):
        assert_array_equal(
            np.hstack([np.array(near[:3]) for near in searcher.donors(*gaps, k, walks)]), expected
        )


def test_ten_times_the_rows_take_less_than_three_times_the_visits():
    def visits(n):
        rng = np.random.default_rng(0)
        points = rng.normal(size=(n, 2)) @ rng.normal(size=(2, 6))
        points[rng.random(points.shape) < 0.1] = np.nan
        searcher = PartialSearcher(points, np.ones(6), 6, 2, ~np.isnan(points.T))
        return sum(
            count for _, count in searcher._blocks(searcher._tree, *gaps_in(points[:200], 2, 0.0, rng), 5)
        )

    assert visits(40_000) < 3 * visits(4000)
