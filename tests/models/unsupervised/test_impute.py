import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.impute import KNNImputer

import nearfit as nf
from nearfit.search import partial


def naive(rows, k, power):
    """Every distance; the last column is a category, and rows that tie for the last place share it."""
    filled = rows.copy()
    for i, j in np.argwhere(np.isnan(rows[:, :-1])):
        sizes = np.abs(rows - rows[i]) ** power
        sizes[:, -1] = 2 * np.sign(sizes[:, -1])
        donors = np.flatnonzero(~np.isnan(rows[:, j]) & ~np.isnan(sizes).all(axis=1))
        if not len(donors):
            filled[i, j] = np.nanmean(rows[:, j])
            continue
        distances = np.nanmean(sizes[donors], axis=1).round(9)
        last = np.sort(distances)[:k][-1]
        share = min(1, (k - (distances < last).sum()) / (distances == last).sum())
        filled[i, j] = np.average(rows[donors, j], weights=(distances < last) + share * (distances == last))
    return filled[:, :-1]


@pytest.mark.parametrize("seed", range(12))
def test_filling_agrees_with_sorting_every_distance(seed, monkeypatch):
    monkeypatch.setattr(partial, "_ROOM", 20)
    rng = np.random.default_rng(seed)
    n, k, (power, metric) = rng.integers(8, 150), 1 + seed % 7, [(2, "euclidean"), (1, "manhattan")][seed % 2]
    rows = rng.integers(0, 4, (n, 4)) * 0.1 + 100  # which tie, but not in float64
    rows[rng.random(rows.shape) < 0.3] = np.nan
    table = pd.DataFrame(rows, columns=[*"abcd"]).astype({"d": "category"})
    filled = nf.Neighbors(table, metric=metric, scale=False).impute(table, k, "uniform")
    assert_allclose(filled[[*"abc"]], naive(rows, k, power), 1e-12)


@pytest.fixture(scope="module")
def penguins():
    whole = pd.read_csv("examples/penguins.csv").dropna().astype({"year": float})
    return whole, whole.mask(np.random.default_rng(0).random(whole.shape) < 0.15)


def test_hidden_cells_come_back_closer_than_by_scikit_learn(penguins):
    whole, hidden = penguins
    filled, numbers = nf.Neighbors(hidden).impute(hidden), whole.select_dtypes("number").columns
    spread = whole[numbers].std()

    def error(values):
        return np.sqrt((((values - whole[numbers]) / spread) ** 2).sum().sum())

    theirs = [
        KNNImputer().fit_transform(hidden[numbers] / unit) * unit.to_numpy() for unit in (spread, spread**0)
    ]
    assert error(filled[numbers]) < 0.9 * min(map(error, theirs))
    assert (filled["species"] == whole["species"])[hidden["species"].isna()].mean() > 0.9
    pd.testing.assert_frame_equal(filled.mask(hidden.isna()), hidden)


def test_no_order_batch_or_thread_changes_a_filling(penguins):
    _, hidden = penguins
    near = nf.Neighbors(hidden)
    filled, shuffled = near.impute(hidden), hidden.sample(frac=1, random_state=1).iloc[:, ::-1]
    again = nf.Neighbors(shuffled, n_jobs=1).impute(shuffled)
    pd.testing.assert_frame_equal(again.loc[filled.index, filled.columns], filled, rtol=1e-12)
    pd.testing.assert_frame_equal(
        pd.concat([near.impute(hidden[:7]), near.impute(hidden[7:])]), filled, check_exact=True
    )


def test_walking_a_tree_changes_no_filling(penguins, monkeypatch):
    _, hidden = penguins
    filled = nf.Neighbors(hidden).impute(hidden)
    for name in ("_FEWEST_ROWS", "_FEWEST_QUERIES", "_VISIT_COST"):
        monkeypatch.setattr(partial, name, 0)
    monkeypatch.delattr(partial.PartialSearcher, "_leaves")  # so that only the tree can answer
    pd.testing.assert_frame_equal(nf.Neighbors(hidden).impute(hidden), filled, check_exact=True)


def test_a_tied_vote_goes_to_the_closer_level():
    near = nf.Neighbors({"x": [0, 3], "kind": ["a", "b"]})
    assert near.impute({"x": [1, 2], "kind": [None, None]}, 2, "uniform")["kind"].to_list() == ["a", "b"]


def test_a_row_with_no_donor_gets_the_mean_and_the_commonest_level():
    near = nf.Neighbors({"x": [1.0, 2.0, 9.0], "kind": ["b", "a", "b"], "blank": [None] * 3})
    assert near.impute({"x": [None], "kind": [None], "blank": [None]}).rows() == [(4.0, "b", None)]


def test_the_columns_behind_a_term_are_filled_in_their_own_units():
    rows = {"x": [1.0, 10.0, 1000.0, None], "lat": [0.0, 0, 50, 0], "lon": [179.0, -179, 0, 180]}
    rows["v"] = [[1.0, 2.0], None, [9.0, 9.0], [3.0, 4.0]]
    filled = nf.Neighbors(rows, "~ log(x) + geo(lat, lon) + v").impute(rows, 2, "uniform")
    assert (filled["x"][3], filled["v"].to_list()[1]) == (5.5, [2.0, 3.0])


def test_numbers_that_stand_for_levels_are_voted_on():
    rows = {"x": [1, 2, 3, 3.1], "code": [1.0, 7.0, 7.0, None]}
    assert nf.Neighbors(rows, "~ x + factor(code)").impute(rows)["code"][3] == 7


def test_a_longitude_is_not_averaged_across_the_globe():
    rows = {"x": [1.0, 1.0, 1.0, 9.0], "lat": [0.0, 0, 0, 50], "lon": [179.0, -178, None, 0]}
    assert nf.Neighbors(rows, "~ x + geo(lat, lon)").impute(rows, 2, "uniform")["lon"][2] == pytest.approx(
        -179.5
    )
