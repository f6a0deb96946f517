import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import nearfit as nf


def naive(rows, k):
    distances = cdist(rows, rows).round(9)
    np.fill_diagonal(distances, 1e9)
    radii = np.sort(distances)[:, [k - 1]]
    nearer, tied = distances < radii, distances == radii
    shares = (nearer + tied * (k - nearer.sum(1, keepdims=True)) / tied.sum(1, keepdims=True)) / k
    distinct = np.sort(cdist(rows, np.unique(rows, axis=0)))[:, k]
    reaches = (shares * np.maximum(distances, np.where(radii.T > 0, radii.T, distinct))).sum(axis=1)
    return reaches * (shares @ (1 / reaches))


@pytest.mark.parametrize("n, k", [(30, 3), (100, 5), (400, 4), (600, 12)])
def test_scores_agree_with_every_distance_on_rows_that_tie_and_repeat(n, k):
    rows = np.random.default_rng(n).normal(size=(n, 2)).round() * 0.1 + 7
    assert_allclose(nf.Neighbors(rows, scale=False).outliers(k=k)["score"], naive(rows, k), 1e-6)


def test_copies_make_no_outliers_of_the_rows_beside_them():
    cloud = np.random.default_rng(0).normal(size=(300, 2))
    scores = nf.Neighbors(np.vstack([[[8, 8]], cloud, np.zeros((500, 2))])).outliers()["score"].to_numpy()
    assert scores.argmax() == 0 and scores[1:][np.hypot(*cloud.T).argsort()[:100]].max() < 1.5
    assert_allclose(scores[301:], 1)


def test_the_one_row_that_differs_is_the_outlier():
    found = nf.Neighbors({"a": [1] * 50 + [2], "b": [0] * 51}).outliers()
    assert found.rows() == [(pytest.approx(1), False, None)] * 50 + [(pytest.approx(20), True, "a")]
    assert_allclose(nf.Neighbors({"a": [1] * 50}).outliers()["score"], 1)


def test_the_odd_columns_are_named_whatever_their_order():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=[*"abcd"]).assign(
        kind="usual"
    )
    table.loc[0, "c"], table.loc[1, ["a", "d"]], table.loc[2] = 9, [8, -10], [0, 0, 0, 0, "rare"]
    found, again = nf.Neighbors(table).outliers(), nf.Neighbors(table.iloc[::-1, ::-1]).outliers()
    assert found["columns"][:3].tolist() == ["c", "d, a", "kind"] and found["outlier"][:2].all()
    pd.testing.assert_frame_equal(again[::-1].reset_index(drop=True), found)
    assert nf.Neighbors(table[3:]).outliers(table[:3])["columns"].tolist() == ["c", "d, a", "kind"]
