"""Every engine must equal the naive oracle, bit for bit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from nearfit.runtime.threads import using_threads
from nearfit.search.space import NO_ROW
from tests.search.engines import ENGINES, answer, assert_answers
from tests.search.oracle import AWKWARD, awkward, every_distance, nearest

PLAIN = ("gaussian", "decimals", "binary", "half equal", "offset", "tiny", "huge", "rise and fall")
SHAPES = [(1, 3, 1), (70, 1, 70), (700, 2, 7), (1500, 9, 40), (600, 37, 10), (300, 101, 3)]


def least_share(engine, kind):
    """Of the queries, which the engine must answer itself. Bytes are not meant for few columns."""
    if engine in ("direct", "fine direct", "sorting"):
        return 1
    if engine == "byte scan":
        return 0.5 if kind in PLAIN else 0.1
    return 1 if kind in PLAIN else 0.35


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("power", [1, 2])
def test_engine_equals_the_oracle_on_awkward_data(engine, kind, power):
    shares = []
    for seed, (n, width, k) in enumerate(SHAPES):
        X, Q = awkward(kind, n, width, seed)
        job = answer(engine, X, Q, k, power=power)
        assert_answers(job, nearest(every_distance(X, Q, power=power), k), least_share=0)
        shares.append(job.is_answered.mean())
    assert np.mean(shares[1:]) >= least_share(engine, kind)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("power", [1, 2])
def test_engine_finds_the_nearest_within_a_radius(engine, power):
    X, Q = awkward("decimals", 900, 12, 0)
    distances, rows = nearest(every_distance(X, Q, power=power), 20)
    radius = np.sort(distances[:, 10])[20]  # that of some row, which counts as within
    rows[distances > radius], distances[distances > radius] = NO_ROW, np.inf
    assert_answers(answer(engine, X, Q, 20, power=power, radius=radius), (distances, rows), 0.9)


@pytest.mark.parametrize("engine", ["scan", "byte scan", "projected scan", "projected byte scan"])
def test_products_at_the_corners_of_the_grid_do_not_overflow(engine):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((400, 96)) < rng.choice([0.03, 0.97], (400, 1)), 1.0, -1.0)
    assert_answers(answer(engine, X, X[:50], 5), nearest(every_distance(X, X[:50]), 5), 0.9)


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=25)
@given(arrays(float, (90, 3), elements=st.integers(-3, 3) | st.floats(-1e9, 1e9)), st.integers(1, 80))
def test_engine_equals_the_oracle_on_any_table(engine, table, k):
    X, Q = table[:80].copy(), table[80:].copy()
    assert_answers(answer(engine, X, Q, k), nearest(every_distance(X, Q), k), least_share=0)


@pytest.mark.parametrize(
    ("engine", "power"),
    [
        ("scan", 1),
        ("scan", 2),
        ("projected scan", 2),
        *((e, p) for e in ("direct", "tree") for p in (1, 2, np.inf)),
    ],
)
@pytest.mark.parametrize("n_numbers", [0, 3])
def test_scales_and_category_codes(engine, power, n_numbers):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(900, n_numbers)), rng.integers(-1, 6, (900, 3))]
    Q = np.c_[rng.normal(size=(60, n_numbers)), rng.integers(-2, 8, (60, 3))]
    scale = rng.uniform(0, 2, X.shape[1])
    expected = nearest(every_distance(X, Q, scale, n_numbers, power), 12)
    assert_answers(answer(engine, X, Q, 12, scale, n_numbers, power), expected)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_code_may_outweigh_float32(engine):
    X, scale = np.random.default_rng(0).integers(3, size=(200, 2)) * 1.0, np.array([1, 1e120])
    expected = nearest(every_distance(X, X, scale, 1), 5)
    assert_answers(answer(engine, X, X, 5, scale, 1), expected, least_share=0)


@pytest.mark.parametrize("engine", ["direct", "sorting", "tree"])
@pytest.mark.parametrize("power", [1.5, 3, 7.5])
def test_any_power(engine, power):
    X, Q = awkward("gaussian", 800, 5, 0)
    job = answer(engine, X, Q, 9, power=power)
    distances, rows = job.distances, job.rows
    assert job.is_answered.all()
    expected = nearest(every_distance(X, Q, power=power), 9)
    assert_array_equal(rows, expected[1])
    assert_allclose(distances, expected[0], rtol=1e-14)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_query_avoids_its_own_group(engine):
    X, _ = awkward("gaussian", 300, 4, 0)
    groups = (np.arange(300) // 290).astype(np.int32)
    distances = every_distance(X, X)
    distances[groups[:, None] == groups] = np.inf
    expected = nearest(distances, 20)
    expected[1][expected[0] == np.inf] = NO_ROW
    job = answer(engine, X, X, 20, groups=groups, avoid=groups)
    assert_answers(job, expected, 0.5 if engine == "byte scan" else 1)


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("k", [1, 40, 300])
def test_threads_divide_the_rows_among_them_for_few_queries(kind, k, monkeypatch):
    monkeypatch.setattr("nearfit.search.blocks._LEAST_NS", 1)
    X, Q = awkward(kind, 700, 5, 0)
    with using_threads(3):
        assert_answers(answer("direct", X, Q[:3], k), nearest(every_distance(X, Q[:3]), k), least_share=1)


def test_rows_that_threads_divide_keep_their_groups(monkeypatch):
    X, Q = awkward("decimals", 700, 5, 0)
    groups, avoid = np.arange(700, dtype=np.int32) // 300, np.arange(3, dtype=np.int32)
    distances = np.where(groups == avoid[:, None], np.inf, every_distance(X, Q[:3]))
    monkeypatch.setattr("nearfit.search.blocks._LEAST_NS", 1)
    with using_threads(3):
        assert_answers(answer("direct", X, Q[:3], 40, groups=groups, avoid=avoid), nearest(distances, 40))
