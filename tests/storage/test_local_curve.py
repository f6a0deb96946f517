"""The local curve, by which automatic models in files of format 1 predict."""

import numpy as np
from numpy.testing import assert_allclose

from nearfit.data.dataset import Dataset
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.kernels import Tricube
from nearfit.neighbors.local_design import LocalTerms
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.rules import LocalRule
from nearfit.neighbors.transform import ScaledTransform
from nearfit.storage.format_1.blend import LocalCurve


def test_a_local_curve_is_a_ridge_fit_with_slopes_and_bends():
    rng = np.random.default_rng(0)
    matrix, y = np.c_[rng.normal(size=(81, 2)), rng.integers(3, size=81)], rng.normal(size=80)
    axes, ridge = ScaledTransform(Euclidean(), np.zeros(3), np.array([2, 0.5, 1]), (3,)), 0.01
    basis = LocalTerms(
        np.array([0, 1, 2, 2, 2]), np.array([np.nan, np.nan, 0, 1, 2]), np.array([2, 0.5, 1, 1, 1]), n_bent=2
    )
    rule = LocalRule(40, Tricube(), LocalCurve(basis, (ridge,), (1.0,)))
    index = NeighborIndex(Dataset.of_arrays(matrix[:80], y[:, None]), axes)
    [predicted] = index.search(matrix[80:], rule.reach, rule.predict)

    terms = np.c_[matrix[:, :2] * [2, 0.5], matrix[:, 2:] == np.arange(3)]
    distances = np.linalg.norm(terms[:80] - terms[80], axis=1)
    w = (1 - np.minimum(distances / np.sort(distances)[40], 1) ** 3) ** 3
    w /= w.sum()
    terms -= w @ terms[:80]
    variances = w @ terms[:80, :2] ** 2
    bends = 0.35 * np.minimum(terms[:, :2] ** 2, 16 * variances) / np.sqrt(variances)
    terms = np.c_[terms, bends - w @ bends[:80]]
    covariance = terms[:80].T * w @ terms[:80]
    slopes = np.linalg.solve(covariance + ridge * np.trace(covariance) * np.eye(7), terms[:80].T @ (w * y))
    assert_allclose(predicted, w @ y + terms[80] @ slopes)
