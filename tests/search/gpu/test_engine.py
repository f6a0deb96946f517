"""The card's engine, alone, must equal the naive oracle bit for bit, and must answer most queries itself."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nearfit.runtime.card import open_card, upload
from nearfit.search.gpu import engine, kernels, part
from nearfit.search.gpu.rounding import Rounding
from nearfit.search.space import NO_GROUP, NO_ROW, make_space, new_job
from tests.search.engines import assert_answers
from tests.search.oracle import AWKWARD, awkward, every_distance, nearest

# Float16 cannot tell these sets' rows apart, so their queries may pass on.
TOO_FINE = ("all equal", "half equal", "tight clusters", "sentinels", "far queries")


def space_of(X, scale=None, n_numbers=None, groups=None):
    width = X.shape[1]
    scale = np.ones(width) if scale is None else scale
    return make_space(X, scale, width if n_numbers is None else n_numbers, 2, groups)


def answer(X, Q, k, scale=None, n_numbers=None, groups=None, avoid=None, radius=np.inf):
    job = new_job(Q, k, avoid, radius)
    # A tensor that is made without naming its device then fails in the interpreter, as it would on a card.
    with torch.device("meta"):
        engine.Engine(space_of(X, scale, n_numbers, groups), open_card()).search(job)
    is_beyond = job.distances > radius
    job.distances[is_beyond], job.rows[is_beyond] = np.inf, NO_ROW
    return job


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(
    ("n", "width", "k"), [(1500, 5, 20), pytest.param(700, 150, 3, marks=pytest.mark.slow)]
)
def test_the_card_equals_the_oracle_on_awkward_data(kind, n, width, k):
    X, Q = awkward(kind, n, width, seed=width, n_queries=4)
    if kind == "far queries":
        X, Q = X[:-20], np.r_[Q[:2], X[:2]]
    job = answer(X, Q, k)
    assert_answers(job, nearest(every_distance(X, Q), k), least_share=0 if kind in TOO_FINE else 0.6)


@pytest.mark.parametrize(
    ("n", "width", "k"), [(1, 3, 1), (70, 1, 70), (600, 64, 1), (300, 101, 3), (600, 150, 3)]
)
def test_small_and_wide_tables_of_float32(n, width, k):
    X, Q = awkward("gaussian", n, width, seed=0, n_queries=1)
    X = X.astype(np.float32)
    assert_answers(answer(X, Q, k), nearest(every_distance(X, Q), k))


@settings(max_examples=6)
@given(arrays(float, (83, 3), elements=st.integers(-3, 3) | st.floats(-1e9, 1e9)), st.integers(1, 80))
def test_the_card_equals_the_oracle_on_any_table(table, k):
    X, Q = table[:80].copy(), table[80:].copy()
    assert_answers(answer(X, Q, k), nearest(every_distance(X, Q), k), least_share=0)


@pytest.mark.parametrize("width", [8, pytest.param(50, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "shape",
    [lambda z: np.exp(2 * z), lambda z: np.r_[z[:1] * 1e6, z[1:]], lambda z: np.r_[z[:1] * 1e150, z[1:]]],
    ids=["heavy tails", "an outlier", "an outlier beyond float32"],
)
def test_heavy_tails_and_outliers_leave_queries_on_the_card_at_the_first_try(shape, width, monkeypatch):
    monkeypatch.setattr(part, "_SPARES", part._SPARES[:1])
    table = shape(np.random.default_rng(0).normal(size=(20_012, width)))
    X, Q = table[:-12], table[-12:]
    assert_answers(answer(X, Q, 10), nearest(every_distance(X, Q), 10), least_share=0.9)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_rounding_puts_in_the_wrong_order_are_not_lost(seed):
    # A shell of rows whose distances differ by far less than float16 resolves, among ordinary rows.
    rng = np.random.default_rng(seed)
    query = rng.normal(size=(1, 6))
    directions = rng.normal(size=(50, 6))
    shell = query + directions / np.linalg.norm(directions, axis=1)[:, None] * rng.uniform(
        0.1, 0.10001, (50, 1)
    )
    X = rng.permutation(np.r_[rng.normal(size=(900, 6)), shell])
    assert_answers(answer(X, query, 5), nearest(every_distance(X, query), 5))


def test_rows_whose_squares_differ_but_whose_distances_tie_go_by_number():
    X = np.array([[1, 2**-26], [1, 0]])
    assert (X[0] ** 2).sum() > (X[1] ** 2).sum()
    assert answer(X, np.zeros((1, 2)), 2).rows.tolist() == [[0, 1]]


def test_a_query_whose_distances_overflow_passes_on():
    X, Q = np.array([[0.0], [1], [1e300]]), np.array([[0.5]])
    assert answer(X, Q, 2).is_answered.all()
    assert not answer(X, Q, 3).is_answered.any()


@pytest.mark.parametrize(("n_numbers", "n_levels"), [(0, 6), (3, 6), (3, 500)])
def test_scales_and_category_codes(n_numbers, n_levels):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(900, n_numbers)), rng.integers(-1, n_levels, (900, 3))]
    Q = np.c_[rng.normal(size=(6, n_numbers)), rng.integers(-2, n_levels + 2, (6, 3))]
    scale = rng.uniform(0, 2, X.shape[1])
    expected = nearest(every_distance(X, Q, scale, n_numbers), 12)
    assert_answers(answer(X, Q, 12, scale, n_numbers), expected, least_share=0.8)


def test_a_radius_is_enough_for_a_proof():
    X, Q = awkward("decimals", 900, 12, seed=0, n_queries=6)
    distances, rows = nearest(every_distance(X, Q), 20)
    radius = np.sort(distances[:, 10])[3]  # that of some row, which counts as within
    rows[distances > radius], distances[distances > radius] = NO_ROW, np.inf
    assert_answers(answer(X, Q, 20, radius=radius), (distances, rows))


def nearest_outside(X, Q, k, groups, avoid):
    distances, rows = nearest(np.where(groups == avoid[:, None], np.inf, every_distance(X, Q)), k)
    return distances, np.where(distances == np.inf, NO_ROW, rows)


def test_a_query_avoids_its_own_group():
    X, Q = awkward("gaussian", 3000, 4, seed=0, n_queries=3)
    groups = (np.arange(3000) // 2990).astype(np.int32)  # so that the first group leaves fewer than k rows
    avoid = np.array([0, 1, NO_GROUP, 0], np.int32)
    assert_answers(answer(X, Q, 20, groups=groups, avoid=avoid), nearest_outside(X, Q, 20, groups, avoid))


@pytest.fixture
def part_sizes(monkeypatch):
    """Give a list that receives the rows of each part that is sent to the card."""
    sizes = []

    def watched(space, start, stop, *rest):
        sizes.append(len(space.points[start:stop]))
        return part.Part(space, start, stop, *rest)

    monkeypatch.setattr(engine, "Part", watched)
    return sizes


@pytest.mark.parametrize("kind", ["gaussian", "binary"])
def test_rows_that_outgrow_the_card_are_searched_in_parts(kind, part_sizes, monkeypatch):
    monkeypatch.setattr(engine, "free_bytes", lambda card: 2 * 300 * (8 * 8 + 2 * 16 + 16))
    X, Q = awkward(kind, 603, 8, seed=0, n_queries=3)
    groups = np.arange(603, dtype=np.int32) // 400
    avoid = np.array([0, 1, NO_GROUP, 0], np.int32)
    assert_answers(answer(X, Q, 7, groups=groups, avoid=avoid), nearest_outside(X, Q, 7, groups, avoid))
    assert part_sizes == [300, 300, 3]


def test_a_query_that_one_part_cannot_prove_passes_on(monkeypatch):
    monkeypatch.setattr(engine, "MOST_ROWS", 600)
    X = np.r_[np.zeros((600, 2)), np.random.default_rng(0).normal(9, 1, (100, 2))]
    assert answer(X, np.array([[0.0, 0]]), 3).is_answered.tolist() == [False]


def test_rows_that_fit_are_sent_once_and_queries_go_in_batches(card, part_sizes, monkeypatch):
    monkeypatch.setattr(engine, "_MOST_SCRATCH", 1000)
    X, Q = awkward("gaussian", 40, 8, seed=0, n_queries=4)
    built = engine.Engine(space_of(X), card)
    for k in 7, 1:
        job = new_job(Q, k)
        built.search(job)
        assert_answers(job, nearest(every_distance(X, Q), k))
    assert part_sizes == [40]


def test_a_try_keeps_to_the_card_and_never_waits_for_it(monkeypatch):
    """Tensors on the "meta" device have no values to read, and do not mix with the host's."""
    meta = torch.device("meta")
    passed = []
    for name in "bundle_minima", "reopen", "measure":
        monkeypatch.setattr(kernels, name, defaultdict(lambda: lambda *given, **_: passed.extend(given)))
    X = np.zeros((50_000, 4))
    space = space_of(X, n_numbers=3, groups=np.zeros(len(X), np.int32))
    rows = part.Part(space, 0, len(X), Rounding(space, meta), meta, 2**23)
    job = new_job(X[:5], 3)
    answers = rows._try(part.Batch._make(upload(each, meta) for each in job[:4]), 3, 11, np.inf)
    tensors = [each for each in passed if isinstance(each, torch.Tensor)]
    assert {each.device for each in (*tensors, *answers)} == {meta}
    assert all(each.is_contiguous() for each in tensors)


@pytest.mark.parametrize("width", [64, 4096, 4100])
def test_the_selection_in_two_levels_finds_the_smallest(width, card):
    values = np.random.default_rng(0).integers(2000, size=(5, width)).astype(np.float32)
    kept, places, limits = (each.cpu().numpy() for each in part._smallest(upload(values, card), 9))
    np.testing.assert_array_equal(kept, np.sort(values)[:, :9])
    np.testing.assert_array_equal(kept, np.take_along_axis(values, places, axis=1))
    np.testing.assert_array_equal(limits, kept[:, -1])
    assert all(len(set(line)) == 9 for line in places)


@pytest.mark.parametrize("kind", ["gaussian", "binary", "lognormal", "outliers", "sentinels"])
@pytest.mark.parametrize("width", [2, 50, 768])
def test_no_estimate_exceeds_the_bound_for_its_distance(kind, width, card):
    """On a card, this is the test of how its tensor cores round. Bundles of one row show every estimate."""
    X, Q = awkward(kind, 512, width, seed=1, n_queries=31)
    space = space_of(X)
    rounding = Rounding(space, card)
    rows, queries = (rounding.rounded(upload(points, card)) for points in (X, Q))
    avoided = upload(np.zeros(len(Q), np.int32), card)
    estimates = part.Part(space, 0, len(X), rounding, card, 2**30).bundle_minima(queries.points, avoided, 1)

    exact = rows.lengths**2 / 2 - queries.points.double() @ rows.points.double().T
    assert (
        (estimates - exact).abs() <= rounding.product_errors(queries.lengths[:, None], rows.lengths)
    ).all()
    distances = upload(every_distance(X, Q).T, card)
    highest = rounding.highest_estimates(queries, distances, rows.lengths.max(), rows.errors.max())
    assert (highest >= estimates.T).all()
