import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

import nearfit as nf
from tests.search.oracle import awkward, nearest

ORACLES = {
    "euclidean": cdist,
    "manhattan": lambda Q, X: cdist(Q, X, "cityblock"),
    "chebyshev": lambda Q, X: cdist(Q, X, "chebyshev"),
    "cosine": lambda Q, X: cdist(Q, X, "cosine"),
    "hamming": lambda Q, X: cdist(Q, X, "hamming"),
    "mahalanobis": lambda Q, X: cdist(Q, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T))),
    "gower": lambda Q, X: cdist(Q, X, "cityblock", w=1 / np.ptp(X, axis=0)) / X.shape[1],
    nf.Minkowski(np.inf): lambda Q, X: cdist(Q, X, "chebyshev"),
    **{nf.Minkowski(p): lambda Q, X, p=p: cdist(Q, X, "minkowski", p=p) for p in (1, 1.5, 3, 40)},
}


def assert_nearest(found, every, k):
    """Rounding may order tied rows either way, so rows are checked by their distances."""
    distances, rows = found
    assert_allclose(distances, nearest(every, k)[0], atol=1e-12)
    assert_allclose(distances, np.take_along_axis(every, rows, axis=1), atol=1e-12)
    assert np.diff(np.sort(rows)).all()


@pytest.mark.parametrize("metric", ORACLES, ids=str)
@pytest.mark.parametrize(("kind", "width"), [("gaussian", 3), ("decimals", 12), ("half equal", 5)])
def test_metric_equals_scipys(metric, kind, width):
    X, Q = awkward(kind, 1000, width, 0, n_queries=100)
    assert_nearest(nf.Index(X, metric).query(Q, 8), ORACLES[metric](Q, X), 8)


def test_haversine_reaches_across_the_date_line_and_the_poles():
    X, Q = np.random.default_rng(0).uniform(-1, 1, (2, 300, 2)) * [np.pi / 2, np.pi]
    assert_nearest(nf.Index(X, "haversine").query(Q, 8), haversine_distances(Q, X), 8)


def test_a_row_of_zeros_is_at_a_right_angle_to_all_but_its_like():
    distances, rows = nf.Index([[3, 4], [0, 0], [-1, 0]], "cosine").query([[0, 0]], 3)
    assert rows[0, 0] == 1
    assert_allclose(distances, [[0, 1, 1]])


@pytest.mark.parametrize("metric", ORACLES, ids=str)
@pytest.mark.parametrize("n", [1, 5])
def test_rows_that_are_all_equal_are_all_at_zero(metric, n):
    distances, rows = nf.Index(np.full((n, 3), 0.1), metric).query([[0.1] * 3], n)
    assert (distances.tolist(), rows.tolist()) == ([[0] * n], [list(range(n))])


@pytest.mark.parametrize("metric", ["cosine", "mahalanobis", "gower", "manhattan", nf.Minkowski(40)], ids=str)
@pytest.mark.parametrize("factor", [1e-250, 1e250])
def test_the_unit_changes_no_neighbour(metric, factor):
    X, Q = awkward("gaussian", 200, 3, 0)
    assert (nf.Index(X * factor, metric).query(Q * factor, 5)[1] == nf.Index(X, metric).query(Q, 5)[1]).all()


@pytest.mark.parametrize(
    ("places", "message"),
    [([[48.9, 2.4]], "radians.* 48.9"), ([[0.1, 0.2, 0.3]], "latitude and then longitude")],
)
def test_haversine_refuses_what_is_not_a_place_in_radians(places, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.Index(places, "haversine")


@pytest.mark.parametrize("p", [0.5, np.nan, "2"])
def test_minkowski_refuses_a_power_that_is_no_distance(p):
    with pytest.raises(nf.NearfitError, match="1 or more"):
        nf.Minkowski(p)
