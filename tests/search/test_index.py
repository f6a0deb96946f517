import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearfit as nf
from tests.search.oracle import AWKWARD, awkward, every_distance, nearest

X, Q = awkward("gaussian", 60, 3, 0)


def assert_exact(index, X, Q, k):
    assert_array_equal(index.query(Q, k), nearest(every_distance(X, Q), k))


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(("n", "width", "k"), [(1, 1, 1), (300, 1, 300), (3000, 3, 100), (1500, 24, 10)])
def test_the_index_equals_the_oracle_on_awkward_data(kind, n, width, k):
    X, Q = awkward(kind, n, width, 0, n_queries=200)
    assert_exact(nf.Index(X), X, Q, k)


@pytest.mark.parametrize("kind", ["gaussian", "binary"])
def test_a_thousand_neighbours_are_exact(kind):
    X, Q = awkward(kind, 3000, 6, 0)
    assert_exact(nf.Index(X), X, Q, 1000)


@pytest.mark.parametrize("width", [2, 20])
def test_sorted_rows_and_one_outlier_are_exact(width):
    X, Q = awkward("gaussian", 2000, width, 0, n_queries=200)
    X.sort(axis=0)
    X[-1] = Q[0] = 1e6
    assert_exact(nf.Index(X), X, Q, 10)


@pytest.mark.parametrize("kind", ["decimals", "binary", "half equal"])
@pytest.mark.parametrize("width", [3, 20])
def test_batches_and_threads_do_not_change_which_tied_rows_are_found(kind, width):
    X, Q = awkward(kind, 2000, width, 0, n_queries=400)
    serial = nf.Index(X, n_jobs=1)
    batches = [serial.query(batch, 9) for batch in np.split(Q, [1, 2, 2, 10, 100, 400])]
    assert_array_equal(np.concatenate(batches, axis=1), nf.Index(X, n_jobs=3).query(Q, 9))


@pytest.mark.parametrize("exponent", [-1000, -600, 600, 1000])
@pytest.mark.parametrize("width", [2, 20])
def test_magnitudes_whose_squares_leave_float64_keep_their_neighbours(exponent, width):
    X, Q = awkward("gaussian", 1000, width, 0, n_queries=200)
    distances, rows = nf.Index(np.ldexp(X, exponent)).query(np.ldexp(Q, exponent), 5)
    assert_array_equal((np.ldexp(distances, -exponent), rows), nearest(every_distance(X, Q), 5))


def test_rows_too_far_to_square_are_still_in_order():
    distances, rows = nf.Index([[3e200], [1], [2], [-2e200], [4], [3]]).query([[0]], 6)
    assert rows.tolist() == [[1, 2, 5, 4, 3, 0]]
    assert_allclose(distances, [[1, 2, 3, 4, 2e200, 3e200]])


def test_a_huge_query_among_tiny_rows_has_a_finite_distance():
    assert_allclose(nf.Index([[1e-200], [2e-200]]).query([[1e200]])[0], [[1e200]])


def test_a_row_beyond_the_largest_float_still_has_its_number():
    distances, rows = nf.Index([[1e308], [-1e308]]).query([[1e308]], 2)
    assert (distances.tolist(), rows.tolist()) == ([[0, np.inf]], [[0, 1]])


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: pd.DataFrame(a).astype("Int64"),
        *(lambda a, dtype=dtype: a.astype(dtype) for dtype in ("f2", "f4", "u1", "i8", ">f8", "O")),
    ],
)
def test_any_layout_and_type_of_number_gives_the_same_answer(convert):
    whole = np.abs(X * 9).round()
    assert_array_equal(nf.Index(convert(whole)).query(convert(whole), 4), nf.Index(whole).query(whole, 4))


def test_columns_of_tables_are_matched_by_name():
    table, new = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(Q, columns=list("abc"))
    assert_array_equal(nf.Index(table).query(new[list("cab")], 3), nearest(every_distance(X, Q), 3))
    with pytest.raises(nf.NearfitError, match="Q has the columns"):
        nf.Index(table).query(new.rename(columns={"a": "z"}))


def test_longitude_may_come_first_if_it_is_named():
    places = pd.DataFrame({"lon": X[:, 0] * 0.9, "lat": X[:, 1] * 0.4})
    expected = nf.Index(places[["lat", "lon"]].to_numpy(), "haversine").query(
        places[["lat", "lon"]].to_numpy(), 4
    )
    index = nf.Index(places, "haversine")
    for new in (places, places[["lat", "lon"]], places.to_numpy()):
        assert_array_equal(index.query(new, 4), expected)


def test_no_queries_give_no_rows():
    distances, rows = nf.Index(X).query(Q[:0], 2)
    assert distances.shape == rows.shape == (0, 2)


def test_changing_the_matrix_later_does_not_change_the_index():
    mine = X.copy()
    index = nf.Index(mine)
    mine[:] = 0
    assert_exact(index, X, Q, 3)


@pytest.mark.parametrize(("last", "n_bytes"), [(7, 4), (0.1, 8), (1e100, 8)])
def test_a_large_matrix_is_held_in_float32_only_if_every_value_fits(last, n_bytes):
    X = np.random.default_rng(0).integers(256, size=(2**16, 64)).astype(float)
    X[-1, -1] = last
    index = nf.Index(X)
    assert len(pickle.dumps(index)) // X.size == n_bytes
    assert_exact(index, X, X[-2:], 3)


def test_a_pickled_index_answers_alike():
    index = nf.Index(X, "cosine")
    copy = pickle.loads(pickle.dumps(index))
    assert_array_equal(copy.query(Q, 3), index.query(Q, 3))
    assert repr(copy) == "<Index: 60 rows, 3 columns, cosine>"


@pytest.mark.parametrize("width", [4, 32])
def test_memory_stays_within_three_times_the_matrix_plus_the_results(width):
    X, Q = awkward("gaussian", 40_000, width, 0, n_queries=1000)
    nf.Index(X).query(Q, 5)  # loading kernels is no part of a search
    tracemalloc.start()
    try:
        results = nf.Index(X, n_jobs=2).query(Q, 5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * X.nbytes + sum(part.nbytes for part in results)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
def test_one_value_that_is_not_finite_is_refused_by_its_place(value, word):
    spoiled = np.zeros((30_000, 3))
    spoiled[29_000, 2] = value
    with pytest.raises(nf.NearfitError, match=f"X has {word} in row 29000, column 2"):
        nf.Index(spoiled)
    with pytest.raises(nf.NearfitError, match=f"Q has {word} in row 29000, column 2"):
        nf.Index(X).query(spoiled)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (X[:0], r"shape \(0, 3\)"),
        (X[:, :0], r"shape \(60, 0\)"),
        (X[0], "reshape"),
        (None, "reshape"),
        ([[1, 2], [3]], "matrix of real numbers"),
        ([["a"]], "matrix of real numbers"),
        (X * 1j, "matrix of real numbers"),
        (np.ma.masked_less(X, -1), "NaN"),
        (sparse.csr_array(X * 1j), "matrix of real numbers"),
    ],
)
def test_what_is_no_matrix_of_numbers_is_refused(matrix, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.Index(matrix)


@pytest.mark.parametrize("k", [0, -1, 2.5, True, "3", None])
def test_k_must_be_a_positive_whole_number(k):
    with pytest.raises(nf.NearfitError, match="whole number"):
        nf.Index(X).query(Q, k)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nf.Index(X).query(Q, 61), "k=61.* 60 training rows"),
        (lambda: nf.Index(X).query(Q[:, :2]), "2 columns, but X has 3"),
        (lambda: nf.Index(X, "euclidian"), "Did you mean 'euclidean'"),
        (lambda: nf.Index(X, n_jobs=0), "n_jobs=0"),
    ],
)
def test_a_refusal_names_its_cause(call, message):
    with pytest.raises(nf.NearfitError, match=message):
        call()
