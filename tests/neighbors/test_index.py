"""Merging equal rows, and searching in blocks, are for speed alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from nearfit.neighbors import index, voters
from nearfit.neighbors.index import NeighborIndex
from nearfit.search.searcher import Searcher
from tests.neighbors import naive


def answers(kind, kernel, ties, groups):
    X, y = naive.tied_rows(120, values=5)
    X[:9] += np.arange(9)[:, None] / 7  # rows that have no copy
    model = kind([1, 4, 30, 90], kernel, ties=ties).fit(X, y % 3, y + X[:, 0], groups)
    return np.r_[
        model.model_.core.curve.losses, getattr(model, "predict_proba", model.predict)(X + 0.5).ravel()
    ]


@pytest.mark.parametrize("kind", [nf.KNNRegressor, nf.KNNClassifier])
@pytest.mark.parametrize("kernel", ["uniform", "distance", "biweight", "optimal"])
@pytest.mark.parametrize("ties", ["share", "all"])
@pytest.mark.parametrize("groups", [None, np.arange(120) % 7], ids=["rows", "groups"])
def test_merged_duplicates_give_the_answers_of_unmerged_ones(monkeypatch, kind, kernel, ties, groups):
    monkeypatch.setattr(NeighborIndex, "is_crowded", False)
    unmerged = answers(kind, kernel, ties, groups)
    monkeypatch.setattr(NeighborIndex, "is_crowded", True)
    for across_groups in (False, True):
        monkeypatch.setattr(voters, "is_crowded", lambda _, answer=across_groups: answer)
        assert_allclose(answers(kind, kernel, ties, groups), unmerged, atol=1e-12)


def test_points_that_many_groups_share_are_one_voter_each():
    X = np.random.default_rng(0).integers(2, size=(4000, 2))
    model = nf.KNNRegressor().fit(X, X[:, 0], groups=np.arange(4000) // 2).model_
    (searched,) = model.core.source.indexes.values()
    assert len(searched.voters(can_merge=True, leaving_out=True).rows) == 4


@pytest.mark.parametrize("ties", naive.TIES)
def test_the_size_of_the_blocks_changes_nothing(monkeypatch, ties):
    whole = answers(nf.KNNRegressor, "tricube", ties, None)
    for name, size in [("_SEARCH_SLOTS", 900), ("_CHUNK_SLOTS", 300)]:
        monkeypatch.setattr(index, name, size)
    monkeypatch.setattr(voters, "_WORTH_A_PILOT", 4)
    assert_allclose(answers(nf.KNNRegressor, "tricube", ties, None), whole)


def test_a_huge_query_ties_with_all_rows_without_many_searches(monkeypatch):
    X, widths, nearest = np.random.default_rng(0).normal(size=(20_000, 3)), [], Searcher.nearest
    model = nf.KNNRegressor(5).fit(X, X[:, 1])
    monkeypatch.setattr(
        Searcher, "nearest", lambda self, Q, k, *more: widths.append(k) or nearest(self, Q, k, *more)
    )
    assert_allclose(model.predict([[1e20, 0, 0]] * 5), X[:, 1].mean())
    assert widths == [6, 18, 20_000]
