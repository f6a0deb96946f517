import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.search import radius
from nearfit.search.searcher import Norm, Searcher
from tests.search.oracle import AWKWARD, awkward, every_distance, within


def assert_same(found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        assert_array_equal(mine, theirs)


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(("n", "width", "n_queries"), [(1, 2, 3), (1000, 3, 300), (700, 20, 40)])
def test_within_equals_the_oracle_on_awkward_data(kind, n, width, n_queries):
    X, Q = awkward(kind, n, width, 0, n_queries)
    distances, index = every_distance(X, Q), nf.Index(X)
    for reach in (0, np.quantile(distances, 0.04, method="lower")):
        assert_same(index.within(Q, reach), within(distances, reach))


def test_an_endless_radius_takes_all_rows_and_no_queries_take_none():
    X, Q = awkward("gaussian", 200, 3, 0)
    assert_same(nf.Index(X).within(Q, np.inf), within(every_distance(X, Q), np.inf))
    assert_same(nf.Index(X).within(Q[:0], 1), ([0], [], []))


def test_within_avoids_a_group_even_among_copies():
    X, _ = awkward("binary", 600, 4, 0)
    groups = (np.arange(600) % 3).astype(np.int32)
    distances = np.where(groups[:, None] == groups, np.inf, every_distance(X, X))
    assert_same(Searcher(X, Norm(np.ones(4), 4, 2), groups).within(X, 1.0, groups), within(distances, 1))


@pytest.mark.parametrize("metric", ["cosine", "haversine", "gower"])
def test_a_distance_that_query_reports_is_within_that_radius(metric):
    X = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    index = nf.Index(X, metric)
    distances, rows = index.query(X[:1], 30)
    for count in range(2, 30):
        assert_array_equal(index.within(X[:1], distances[0, count - 1])[2], rows[0, :count])


@pytest.mark.parametrize("n_queries", [100, 20_000])
def test_an_answer_too_large_for_memory_is_refused_early_with_its_size(monkeypatch, n_queries):
    X, Q = awkward("gaussian", 3000, 2, 0, n_queries - 1)
    asked, nearest = [], Searcher.nearest
    monkeypatch.setattr(radius, "memory_bytes", lambda: 10**6)
    monkeypatch.setattr(Searcher, "nearest", lambda s, q, *rest: asked.append(len(q)) or nearest(s, q, *rest))
    with pytest.raises(nf.NearfitError, match=f"about {3000 * n_queries:,} pairs") as refusal:
        nf.Index(X).within(Q, 100)
    assert refusal.value.option == "radius"
    assert sum(asked) <= 500


@pytest.mark.parametrize("reach", [-1, np.nan, "1", None, True])
def test_a_radius_must_be_a_distance(reach):
    with pytest.raises(nf.NearfitError, match="is not a distance"):
        nf.Index([[0]]).within([[0]], reach)
