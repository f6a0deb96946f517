"""Far values, which must not decide what `Neighbors` learns about a column."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.neighbors.scaling import Fences


def correlated(n_rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=[*"abcd"])
    return table.assign(b=table.a + 0.1 * table.b)


def imputing_error(table, column):
    hidden = table.index % 10 == 1
    filled = nf.Neighbors(gapped := table.assign(**{column: table[column].mask(hidden)})).impute(gapped)
    pd.testing.assert_frame_equal(filled[~hidden], table[~hidden])
    return np.sqrt(np.mean((filled[column] - table[column])[hidden] ** 2))


@pytest.mark.parametrize("column", ["a", "b"])
@pytest.mark.parametrize(
    ("n_rows", "n_far", "far"), [(2000, 1, -9999), (200, 1, 99), (2000, 100, -9999), (500, 1, 1e30)]
)
def test_far_values_hardly_change_the_imputing_of_other_rows(column, n_rows, n_far, far):
    clean = correlated(n_rows)
    spoilt = clean.copy()
    spoilt.loc[10 * np.arange(n_far), "a"] = far
    assert imputing_error(spoilt, column) < 1.15 * imputing_error(clean, column)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "mahalanobis"])
def test_a_far_value_hides_no_lesser_outlier(metric):
    table = correlated(1000).drop(columns="b")
    table.loc[:1, "a"] = [-9999, 12]
    found = nf.Neighbors(table, metric=metric).outliers()
    assert found.score.nlargest(2).index.tolist() == [0, 1]
    assert found.outlier[:2].all() and found["columns"][:2].tolist() == ["a", "a"]


def test_a_gap_among_far_values_is_filled_from_them():
    table = correlated(1000).assign(kind="house")
    table.loc[:19, ["a", "kind"]] = 5000, "farm"
    table.loc[0, "a"] = np.nan
    assert nf.Neighbors(table, "~ a + kind").impute().a[0] == 5000


def test_ordinary_columns_have_no_far_value():
    rng = np.random.default_rng(0)
    is_rare = rng.random(2000) < 0.02
    amounts = rng.normal(1000, 10, 2000)
    columns = [amounts, rng.exponential(size=2000), is_rare, is_rare * amounts, rng.poisson(0.05, 2000)]
    values = np.column_stack([*columns, np.where(rng.random(2000) < 0.3, 0, amounts)])
    assert not Fences.of(values).is_far(values).any()
    assert_array_equal(
        nf.Neighbors(values).query()["distance"], nf.Neighbors(values, scale=True).query()["distance"]
    )


def test_a_scale_changes_little_as_one_value_moves_away():
    values = np.random.default_rng(0).normal(size=(200, 1))
    spreads = []
    for far in np.geomspace(3, 1e4, 200):
        values[0] = far
        spreads.append(Fences.of(values).pulled_in(values).std())
    assert np.abs(np.diff(np.log(spreads))).max() < 0.03
    assert max(spreads) < 1.4 and spreads[-1] == pytest.approx(values[1:].std(), rel=0.01)


@pytest.mark.parametrize("is_fenced", [True, False])
def test_a_file_keeps_whether_its_rows_are_fenced(is_fenced, tmp_path):
    table = correlated(200)
    table.loc[0, "a"] = -9999
    table.loc[1:20, "b"] = np.nan
    near = nf.Neighbors(table)
    near.core = replace(near.core, is_fenced=is_fenced)
    near.save(tmp_path / "near.nf")
    loaded = nf.load(tmp_path / "near.nf").impute(table)
    assert_allclose(loaded, near.impute(table))
    assert np.allclose(loaded, nf.Neighbors(table).impute(table)) == is_fenced
