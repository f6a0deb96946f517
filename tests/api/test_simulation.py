import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf


def test_the_parts_agree_with_theory_for_a_parabola():
    result = nf.bias_variance(lambda x: x**2, k=[1, 5, 50, 100], at=0.9, n_datasets=1000)
    # All 100 rows give the mean, 1/3. The best line is x - 1/6.
    assert result.squared_bias[-1] == pytest.approx((0.81 - 1 / 3) ** 2, rel=0.03)
    assert result.linear["squared_bias"] == pytest.approx((0.81 - 0.9 + 1 / 6) ** 2, rel=0.15)
    assert_allclose(result.variance[[0, 1, 3]], [0.09, 0.09 / 5, (0.09 + 4 / 45) / 100], rtol=0.15)
    assert_allclose(result.error, result.squared_bias + result.variance + 0.09)
    assert result.table()["k"].to_list() == [1, 5, 50, 100, None]
    _, against_line, estimates = result.plot().axes
    assert_allclose(against_line.lines[0].get_xydata(), np.c_[1 / result.ks, result.error])
    assert len(estimates.collections[0].get_offsets()) == 5 * 1000


def test_a_line_wins_on_a_line_and_again_among_columns_of_noise():
    def lead_of_knn(function, **options):
        result = nf.bias_variance(function, n_datasets=20, **options)
        return result.linear["error"] - result.error.min()

    def wave(x):
        return 3 * x + np.sin(14 * x) / 2

    assert lead_of_knn(lambda x, z: x + z, columns=2) < 0 < lead_of_knn(wave)
    assert lead_of_knn(wave, noise_columns=10) < 0


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("x^2", {}, "function comes first"),
        (lambda x, z: x, {}, "must take 1 array"),
        (np.log, {"domain": (-1, 1)}, "not finite at -"),
        (np.sin, {"k": 101}, "only 100 training rows"),
        (np.sin, {"noise": -1}, "not a standard deviation"),
        (np.sin, {"domain": (1, 1)}, "not a range"),
        (np.sin, {"at": [[1, 2]]}, "not a point"),
        (np.sin, {"at": "left"}, "not a point"),
        (np.sin, {"n_datasets": 1}, "2 or more"),
    ],
)
def test_refusals(function, options, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.bias_variance(function, **options)
