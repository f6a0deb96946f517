import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nearfit as nf
from nearfit.search.space import NO_ROW
from nearfit.search.sparse import SparseSearcher
from tests.search.oracle import AWKWARD, awkward, every_distance, nearest, within


def thinned(kind, n, width, density):
    rng = np.random.default_rng(1)
    return [rows * (rng.random(rows.shape) < density) for rows in awkward(kind, n, width, 0)]


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(
    ("n", "width", "density", "k"), [(1, 3, 1, 1), (50, 400, 0.003, 50), (500, 40, 0.2, 7)]
)
def test_a_sparse_search_equals_the_oracle_bit_for_bit(kind, n, width, density, k):
    X, Q = thinned(kind, n, width, density)
    index, distances = nf.Index(sparse.csr_array(X)), every_distance(X, Q)
    assert_array_equal(index.query(sparse.csr_array(Q), k), nearest(distances, k))
    reach = np.quantile(distances, 0.1, method="lower")
    for found, expected in zip(index.within(Q, reach), within(distances, reach)):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_rounding_the_long_columns_changes_no_answer(offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 60)) * (rng.random((200, 60)) < 2 / np.arange(1, 61))
    X = np.vstack([X, X * (1 + 1e-6 * rng.normal(size=X.shape)), X * (1 + 1e-6)])  # finer than the rounding
    X[:, 0] += offset
    searcher = SparseSearcher(sparse.csr_array(X))
    assert_array_equal(searcher.nearest(sparse.csr_array(X[:150]), 2), nearest(every_distance(X, X[:150]), 2))
    is_rounded = vars(searcher)["_rounded"].numbers >= 0
    assert is_rounded[0] == (offset == 0) and is_rounded[1] and not is_rounded[-1]


def test_cosine_agrees_with_the_dense_search_also_on_rows_of_zeros():
    X, Q = thinned("gaussian", 300, 12, 0.2)
    assert not X.any(axis=1).all()
    found = nf.Index(sparse.csr_array(X), "cosine").query(Q, 300)
    assert_allclose(found[0], nf.Index(X, "cosine").query(Q, 300)[0], atol=1e-14)


@pytest.mark.parametrize(
    "convert", [sparse.csr_matrix, sparse.csc_array, sparse.lil_matrix, sparse.coo_array]
)
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_any_sparse_format_gives_the_same_answer(convert, dtype):
    X, Q = thinned("binary", 80, 20, 0.5)
    expected = nearest(every_distance(X, Q), 4)
    assert_array_equal(pickle.loads(pickle.dumps(nf.Index(convert(X.astype(dtype))))).query(Q, 4), expected)
    assert_array_equal(nf.Index(X).query(convert(Q.astype(dtype)), 4), expected)


def test_unsorted_repeated_and_zero_entries_are_read_as_scipy_reads_them_and_left_alone():
    X = sparse.csr_array(([1.0, 2, 3, 0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    assert_allclose(nf.Index(X, "cosine").query([[1, 0, 2]], 2)[0], [[0, 1]], atol=1e-15)
    assert X.indices.tolist() == [2, 0, 2, 1]


def test_a_sparse_query_avoids_its_group():
    X, groups = thinned("gaussian", 40, 9, 0.5)[0], (np.arange(40) // 37).astype(np.int32)
    expected = nearest(np.where(groups[:, None] == groups, np.inf, every_distance(X, X)), 5)
    expected[1][expected[0] == np.inf] = NO_ROW
    assert_array_equal(
        SparseSearcher(sparse.csr_array(X), groups).nearest(sparse.csr_array(X), 5, groups), expected
    )


def test_memory_follows_the_entries_and_not_the_shape():
    rng, n = np.random.default_rng(0), 4000
    columns = rng.choice(rng.integers(2**40, size=500), 10 * n)
    X = sparse.csr_array((rng.random(10 * n), columns, np.arange(n + 1) * 10), shape=(n, 2**40))
    nf.Index(X[:9]).query(X[:1])  # loading kernels is no part of a search
    tracemalloc.start()
    try:
        rows = nf.Index(X, "cosine").query(X, 2)[1]
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
    assert_array_equal(rows[:, 0], np.arange(n))


@pytest.mark.parametrize(
    ("X", "metric", "message"),
    [
        ([[0, 1], [0, np.nan]], "cosine", "nan in row 1, column 1"),
        ([[0, 1e200]], "euclidean", "1e.200 in row 0, column 1"),
        ([[0, 1e-200]], "euclidean", "Scale them up"),
        ([[0, 1]], "manhattan", "euclidean or cosine"),
        ([0, 1], "euclidean", r"shape \(2,\)"),
    ],
)
def test_a_sparse_refusal_names_its_cause(X, metric, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.Index(sparse.coo_array(np.array(X)), metric)
