import datetime as dt

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.tables.columns import UNSEEN, as_categories, codes_in, level_order, numbers_in
from nearfit.tables.convert import to_column
from nearfit.tables.levels import in_level_order
from nearfit.tables.table import unique_name


@pytest.mark.parametrize("holder", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize(
    ("known", "new", "codes"),
    [
        ((False, True), ["True", "yes", " F", "0", "maybe"], [1, 1, 0, 0, UNSEEN]),
        ((False, True), [1.0, 0.0, 2.0], [1, 0, UNSEEN]),
        (("False", "True"), [True, False], [1, 0]),
        (("no", "yes"), [True, False], [1, 0]),
        ((1, 2), ["2.0", " 1", "01", "2,0", "1.5"], [1, 0, 0, 1, UNSEEN]),
        ((0.5, 1.0), ["1", "0.50"], [1, 0]),
        (("1.0", "2.0", "x"), [2, 1], [1, 0]),
        (("00501", "01234"), [1234.0], [1]),
        (("01", "001"), [1], [UNSEEN]),
        (("01", "yes", "Good"), ["1", "y", "good"], [UNSEEN] * 3),
        (("Zürich", "a b"), [" Zu\u0308rich", "a\u00a0b"], [0, 1]),
        (("2024-01-31", "2024-02-01"), [dt.datetime(2024, 2, 1), dt.datetime(2024, 2, 1, 9)], [1, UNSEEN]),
        ((2**60, 2**60 + 1), [f" {2**60 + 1}", str(2**60 + 2)], [1, UNSEEN]),
    ],
)
def test_a_retyped_level_is_found_and_another_is_not(known, new, codes, holder):
    assert codes_in(to_column(holder(new), "g"), known).tolist() == codes


@pytest.mark.parametrize("fit", [nf.lm, lambda *given: nf.knn(*given, k=1)])
def test_retyped_columns_predict_as_in_training(fit, tmp_path):
    level = pd.Categorical([1, 1, 2, 2] * 3)
    model = fit(
        "y ~ .", pd.DataFrame({"paid": [True, False] * 6, "level": level, "y": [1.5, 0.5, 9.5, 8.5] * 3})
    )
    new = pd.DataFrame({"paid": ["yes", "False"], "level": ["1.0", "2.0"]})
    new.to_csv(tmp_path / "new.csv", index=False)
    new.to_parquet(tmp_path / "new.parquet")
    for source in (new, tmp_path / "new.csv", tmp_path / "new.parquet"):
        assert model.predict(source) == pytest.approx([1.5, 8.5])


def test_text_among_numbers_is_missing_as_it_is_in_a_file():
    assert_array_equal(
        numbers_in(to_column(["1.5", "?", "N/A"], "x"), "real", "x"), [1.5, *[float("nan")] * 2]
    )


def test_numbers_that_print_alike_are_one_level():
    column = as_categories(to_column([0.1 + 0.2, 1 / 3, 0.3, None, 0.300000000000001], "x")).as_learned()
    assert (column.levels, column.codes.tolist()) == ((0.3, 0.300000000000001, 1 / 3), [0, 2, 0, -1, 1])


def test_a_model_learns_them_as_one_and_finds_either_in_any_batch():
    table = {"dose": [0.3, 0.1 + 0.2, 0.5, 0.5], "y": [1.0, 3.0, 9.5, 9.5]}
    models = [nf.lm(f"y ~ {term}", table) for term in ("factor(dose)", "as.numeric(factor(dose))")]
    for model in (*models, nf.knn("y ~ factor(dose)", table, 1)):
        assert model.predict(table).round(9).tolist() == [2, 2, 9.5, 9.5]
        assert model.predict({"dose": 0.1 + 0.2}).round(9).tolist() == [2]


def test_letters_with_strokes_sort_with_their_plain_forms():
    towns = ["Adams", "Ærø", "Agder", "Lodi", "Łódź", "Lyon", "Odense", "Ørsted", "Oslo", "Zug"]
    assert sorted(sorted(towns), key=level_order) == towns


def test_a_taken_name_gets_the_first_free_number():
    assert [unique_name(name, {"a", "a_2"}) for name in "ab"] == ["a_3", "b"]


def test_many_levels_are_sorted_as_each_is_ordered():
    levels = ["b", "Ä", "a b", "€", "é", "10", "a", "中", "ab", "A", "٣", "_x", "øl", "e", "Z", "ol", "2"]
    expected = ["€", "_x", "10", "2", "٣", "a", "A", "Ä", "a b", "ab", "b", "e", "é", "ol", "øl", "Z", "中"]
    assert [levels[i] for i in in_level_order(levels)] == sorted(levels, key=level_order) == expected
