"""Whichever engines the planner passes a query through, the answer is the oracle's."""

import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from tests.search.oracle import awkward, every_distance, nearest


@pytest.mark.parametrize("kind", ["gaussian", "lognormal", "tight clusters", "sentinels", "far queries"])
def test_a_table_large_enough_for_every_engine_is_searched_exactly(kind):
    X, Q = awkward(kind, 40_000, 40, seed=0, n_queries=2000)
    distances, rows = nf.Index(X).query(Q, 10)
    expected = nearest(every_distance(X, Q[-25:]), 10)
    assert_array_equal(rows[-25:], expected[1])
    assert_array_equal(distances[-25:], expected[0])
