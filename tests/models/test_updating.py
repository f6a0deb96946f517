"""Adding and removing training rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearfit as nf


def sales(n, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    town, y = rng.choice(["Bath", "Cork"], n), np.sin(2 * x) + z + rng.normal(0, 0.1, n)
    table = pd.DataFrame({"x": x, "z": z, "town": town, "y": y, "grade": np.where(y > 0, "high", "low")})
    return table.assign(
        address=[f"{seed}-{i} Mill Lane" for i in range(n)],
        g=rng.integers(30, size=n),
        w=rng.integers(3, size=n),
    )


OLD, NEW, TEST = sales(300, 0), sales(60, 1), sales(50, 2)
NEW.loc[:20, "town"], NEW.loc[5:9, "z"], NEW.loc[30:40, "grade"], NEW.loc[59, "y"] = (
    "Ash",
    np.nan,
    "fair",
    np.nan,
)
TEST.loc[:9, "town"], TEST.loc[8:12, "z"] = "Ash", np.nan


@pytest.mark.parametrize("response", ["y", "grade"])
@pytest.mark.parametrize("roles", [{}, {"groups": "g", "sample_weight": "w"}], ids=["plain", "roles"])
def test_with_fixed_k_and_scaling_it_equals_a_fresh_fit(response, roles, tmp_path):
    def fit(table):
        return nf.knn(f"{response} ~ x + z + town", table, k=7, scale=False, weights="distance", **roles)

    fit(OLD).save(tmp_path / "model.nf")
    both, fresh = nf.load(tmp_path / "model.nf").add(NEW), fit(pd.concat([OLD, NEW]))
    pd.testing.assert_frame_equal(both.predict_table(TEST, 0.8), fresh.predict_table(TEST, 0.8))
    pd.testing.assert_frame_equal(both.explain(TEST), fresh.explain(TEST))
    assert str(both) == str(fresh)
    fewer = both.remove([row for row in both.core.source.rows.numbers if row < 300])
    pd.testing.assert_frame_equal(fewer.predict_table(TEST, 0.8), fit(NEW).predict_table(TEST, 0.8))


def test_the_scales_and_the_first_model_stay_as_they_were():
    model = nf.knn("y ~ x + z", OLD, k=5)
    before = model.explain(TEST[20:])
    pd.testing.assert_frame_equal(model.add(OLD[:3].assign(x=1e6)).explain(TEST[20:]), before)
    pd.testing.assert_frame_equal(model.explain(TEST[20:]), before)


@pytest.mark.parametrize("options", [{}, {"k": 5}], ids=["automatic", "textbook"])
def test_a_removed_row_is_gone_from_the_file_and_the_others_keep_their_numbers(options, tmp_path):
    table = OLD.assign(town=OLD["town"].mask(OLD.index == 17, "Secretville"))
    model = nf.knn("y ~ x + z + town", table, keep=["address"], **options).remove([17, 299]).add(NEW)
    model.save(tmp_path / "model.nf")
    content = (tmp_path / "model.nf").read_bytes()
    assert table["y"][18].tobytes() in content and b"0-18 Mill" in content
    assert [
        part for part in (table["y"][17].tobytes(), b"0-17 Mill", b"Secretville") if part in content
    ] == []
    why = nf.load(tmp_path / "model.nf").explain(pd.concat([table, NEW]))
    assert why["address"].tolist() == pd.concat([table, NEW])["address"].iloc[why["row"]].tolist()
    assert {17, 299}.isdisjoint(why["row"]) and why["row"].max() > 350
    assert_allclose(nf.load(tmp_path / "model.nf").predict_interval(TEST), model.predict_interval(TEST))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.remove([300]), "no row 300"),
        (lambda model: model.remove([1.5]), "whole numbers"),
        (lambda model: model.remove(range(300)), "every row"),
        (lambda model: model.remove(range(297)), "k=5, but there are only 3"),
        (lambda model: model.add(NEW.drop(columns="y")), "no column 'y'"),
        (lambda model: model.add(NEW.assign(x=np.inf)), "infinite.* row 0"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused(change, message):
    with pytest.raises(nf.NearfitError, match=message):
        change(nf.knn("y ~ x", OLD, k=5))


def test_the_automatic_model_learns_again_for_a_new_level_with_many_rows():
    x = np.linspace(0, 1, 30)
    old, new = (
        pd.DataFrame({"x": x, "town": ["a", "b"] * 15, "y": x}),
        {"x": x, "town": ["c"] * 30, "y": x + 20},
    )
    model = nf.knn("y ~ .", old).add(new)
    assert_allclose(model.predict({"x": [0.5, 0.5], "town": ["a", "c"]}), [0.5, 20.5], atol=1)


@pytest.mark.parametrize("options", [{}, {"k": 1}], ids=["automatic", "textbook"])
def test_a_class_comes_and_goes_with_its_rows(options):
    model = nf.knn("y ~ x", {"x": np.arange(20.5), "y": ["a", "c", "c"] * 7}, **options)
    added = model.add({"x": [30], "y": ["b"]})
    assert list(added.classes) == ["a", "b", "c"]
    assert list(added.remove([21]).classes) == ["a", "c"]
