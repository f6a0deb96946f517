import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from nearfit.models import tuning
from tests.neighbors import naive

KS = [1, 2, 5, 12]
LOSSES = {
    "mean": np.square,
    "harmonic": np.square,
    nf.LocalPolynomial(): np.square,
    "median": np.abs,
    "mode": np.abs,
    nf.TrimmedMean(0.2): np.abs,
    nf.Quantile(0.8): lambda errors: np.where(errors > 0, 0.8, -0.2) * errors,
}


def left_out_votes(X, k, kernel, ties, weights, groups):
    """(row, voter): the votes that each row gets from the rows outside its group."""
    votes = np.zeros((len(X), len(X)))
    for row, others in enumerate(groups[:, None] != groups):
        votes[row, others] = naive.votes(naive.distances(X[others], X[row]), k, kernel, ties, weights[others])
    return votes


@pytest.mark.parametrize("kernel", ["uniform", "distance", "tricube", "rank"])
@pytest.mark.parametrize("ties", naive.TIES)
@pytest.mark.parametrize("n_groups", [None, 5])
def test_the_curve_equals_the_oracle_for_numbers_and_classes(kernel, ties, n_groups):
    X, y = naive.tied_rows(40)
    weights, groups = np.random.default_rng(2).uniform(0.1, 3, 40), np.arange(40) % (n_groups or 40)
    votes = np.array([left_out_votes(X, k, kernel, ties, weights, groups) for k in KS])

    def losses(kind, target):
        model = kind(KS, kernel, scale=False, ties=ties).fit(X, target, weights, n_groups and groups)
        return model.model_.core.curve.losses

    def squared_errors(outcomes):
        return np.average((votes @ outcomes - outcomes) ** 2, axis=1, weights=weights)

    Y, labels = np.c_[y, y[::-1]], y.astype(int) % 3
    assert_allclose(losses(nf.KNNRegressor, Y), squared_errors(Y).mean(axis=1))
    assert_allclose(losses(nf.KNNClassifier, labels), squared_errors(np.eye(3)[labels]).sum(axis=1))


@pytest.mark.parametrize("aggregate", LOSSES, ids=str)
@pytest.mark.parametrize("values", [4, 1], ids=["some rows equal", "all rows equal"])
def test_the_curve_equals_refitting_without_each_row_in_the_aggregators_own_loss(aggregate, values):
    X, y = naive.tied_rows(16, values=values)

    def fit(k, rows):
        return nf.KNNRegressor(k, "triangular", aggregate, scale=False).fit(X[rows], y[rows])

    errors = [[y[i] - fit(k, np.arange(16) != i).predict(X[[i]])[0] for i in range(16)] for k in (2, 15)]
    curve = fit([2, 15], slice(None)).model_.core.curve
    assert_allclose(curve.losses, LOSSES[aggregate](np.array(errors)).mean(axis=1))


def test_a_heavy_row_is_left_out_of_its_duplicates_without_losing_them():
    X, y = naive.tied_rows(300)
    weights = np.r_[1e17, np.ones(299)]
    curve = nf.KNNRegressor([1, 2], scale=False).fit(X, y, weights).model_.core.curve
    errors = left_out_votes(X, 1, "uniform", "share", weights, np.arange(300)) @ y - y
    assert_allclose(curve.losses[0], np.average(errors**2, weights=weights))


def test_groups_stop_near_copies_from_flattering_a_small_k():
    rng = np.random.default_rng(0)
    speaker = np.arange(300) // 5
    X, y = rng.normal(size=(60, 2))[speaker] + rng.normal(0, 1e-3, (300, 2)), rng.normal(size=60)[speaker]
    assert nf.KNNRegressor().fit(X, y).model_.k == 1
    assert nf.KNNRegressor().fit(X, y, groups=speaker).model_.k > 20


def test_the_range_widens_while_the_best_k_is_at_its_edge():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 1))
    curve = nf.KNNRegressor().fit(X, X[:, 0] + rng.normal(size=3000)).model_.core.curve
    assert 32 < curve.best_k < 0.8 * curve.ks[-1]


def test_a_big_table_is_scored_on_a_stated_sample_that_row_order_does_not_change(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_ROWS", 200)
    X = np.random.default_rng(0).normal(size=(900, 3))
    plain, turned = (nf.KNNRegressor().fit(rows[:, 1:], rows.sum(axis=1)).model_ for rows in (X, X[::-1]))
    assert_allclose(plain.core.curve.losses, turned.core.curve.losses)
    assert "200" in str(plain)


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 / 7])
def test_rounding_does_not_choose_k_for_a_constant_target(value):
    X = np.random.default_rng(0).normal(size=(60, 2))
    assert nf.KNNRegressor(weights="distance").fit(X, np.full(60, value)).model_.k == 1


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_smallest_of_equally_good_ks_is_chosen_for_the_smallest_tables(n):
    assert nf.KNNRegressor().fit(np.eye(n), np.arange(n)).model_.k == 1


def test_a_k_that_leave_one_out_cannot_reach_is_refused():
    with pytest.raises(nf.NearfitError, match=r"k=4.* 3 training rows.*left out"):
        nf.KNNRegressor([1, 4]).fit(np.eye(4), range(4))
