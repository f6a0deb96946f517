"""The planner picks the engine that suits the data, and the answer is the oracle's whichever it picks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.search import direct, scan, tree
from nearfit.search.planner import Planner, Precision
from nearfit.search.processors import PROCESSOR
from nearfit.search.space import make_space, new_job
from tests.search.oracle import awkward, every_distance, nearest


def planner_of(X, power=2):
    return Planner(make_space(X, np.ones(X.shape[1]), X.shape[1], power, None))


def low_rank(n, width, rank):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n + 50, rank)) @ rng.normal(size=(rank, width))
    rows += 0.1 * rng.random(rows.shape)
    return rows[:n], rows[n:]


@pytest.mark.parametrize("kind", ["gaussian", "lognormal", "tight clusters", "sentinels", "far queries"])
def test_a_table_large_enough_for_every_engine_is_searched_exactly(kind):
    X, Q = awkward(kind, 20_000, 40, seed=0, n_queries=1000)
    distances, rows = nf.Index(X).query(Q, 10)
    assert_array_equal((distances[-25:], rows[-25:]), nearest(every_distance(X, Q[-25:]), 10))


@pytest.mark.parametrize(
    ("kind", "n", "width", "n_queries", "k", "power", "engine", "precision"),
    [
        ("gaussian", 100, 4, 100, 10, 2, "direct", Precision.EXACT),
        ("gaussian", 30_000, 32, 2, 10, 2, "direct", Precision.EXACT),
        ("gaussian", 3000, 8, 20, 3000, 2, "sorting", Precision.EXACT),
        ("gaussian", 30_000, 3, 10_000, 10, 2, "tree", Precision.SINGLE),
        ("gaussian", 30_000, 4, 10_000, 10, np.inf, "tree", Precision.SINGLE),
        ("gaussian", 30_000, 32, 10_000, 10, 1, "scan", Precision.SHORT),
        (
            "gaussian",
            60_000,
            64,
            10_000,
            5,
            2,
            "scan",
            Precision.BYTE if PROCESSOR.bytes else Precision.SHORT,
        ),
        ("heavy tails", 30_000, 32, 10_000, 10, 2, "scan", Precision.SHORT),
        ("tight clusters", 30_000, 32, 10_000, 10, 2, "tree direct", None),
    ],
)
def test_the_planner_chooses_the_engine_that_suits(kind, n, width, n_queries, k, power, engine, precision):
    if kind == "heavy tails":
        X, Q = np.split(np.random.default_rng(0).standard_t(2, (n + 50, width)), [n])
    else:
        X, Q = awkward(kind, n, width, 0)
    Q = Q[:n_queries]
    plan = planner_of(X, power).plan(new_job(Q, k), upcoming=n_queries - len(Q))
    assert plan.engine in engine.split()
    assert precision in (plan.precision, None)


def test_wide_rows_of_low_rank_are_screened_by_their_principal_axes():
    X, Q = low_rank(20_000, 160, 24)
    job = new_job(Q, 10)
    plan = planner_of(X).plan(job, upcoming=20_000)
    plan.run(job)
    assert plan.engine == "projected scan"
    assert job.is_answered.all()
    assert_array_equal((job.distances[:9], job.rows[:9]), nearest(every_distance(X, Q[:9]), 10))


def test_far_queries_build_no_engine_that_is_too_coarse_for_them(monkeypatch):
    X, Q = awkward("gaussian", 20_000, 32, 0, n_queries=300)
    monkeypatch.delattr(scan, "build")
    monkeypatch.delattr(direct, "_measure_all")
    distances, rows = nf.Index(X).query(Q + 1e7, 10)
    assert_array_equal((distances[:9], rows[:9]), nearest(every_distance(X, Q[:9] + 1e7), 10))


@pytest.mark.parametrize("huge", [1e20, 1e200])
@pytest.mark.parametrize("k", [5, 500])
def test_a_query_so_far_that_all_rows_tie_is_sorted_once_and_not_sieved_to_the_end(monkeypatch, huge, k):
    X, Q = awkward("gaussian", 50_000, 4, 0, n_queries=4)
    Q[:, 1] = huge
    job, space = new_job(Q, k), planner_of(X).space
    visits = tree.search(space, tree.build(space, None), job, 0)
    assert visits / len(Q) < len(X) / tree.LEAF
    assert not job.is_answered.any()
    monkeypatch.delattr(tree, "build")
    sorted_queries, by_sorting = [], direct.search_by_sorting
    monkeypatch.setattr(
        direct, "search_by_sorting", lambda s, j: sorted_queries.append(j) or by_sorting(s, j)
    )
    assert_array_equal(nf.Index(X).query(Q, k)[1], np.tile(np.arange(k), (len(Q), 1)))
    assert len(sorted_queries[0].queries) == len(Q)
