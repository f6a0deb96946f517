import subprocess
import sys
from pathlib import Path

import pytest

import nearfit as nf

MTCARS = Path(__file__).parents[2] / "examples/mtcars.csv"


def test_the_tuning_curve_is_the_one_that_chose_k():
    model = nf.knn("mpg ~ wt + hp", MTCARS, k=[1, 3, 20])
    table = model.tuning.table()
    assert table["k"].to_list() == [1, 3, 20]
    assert table["k"][table["loss"].arg_min()] == model.tuning.best_k == model.k
    assert "best, in use" in repr(model.tuning)
    assert model.tuning.plot().axes[0].lines[0].get_ydata().tolist() == table["loss"].to_list()


def test_an_automatic_model_says_whose_curve_it_shows():
    tuning = nf.knn("mpg ~ wt + hp", MTCARS).tuning
    assert "textbook method's curve" in repr(tuning)
    assert tuning.to_dict() == nf.knn("mpg ~ wt + hp", MTCARS, k="auto").tuning.to_dict() | {"k_in_use": None}


@pytest.mark.parametrize("response", ["species", "log(body_mass_g)"])
def test_the_error_curve_is_what_a_fresh_fit_scores_at_each_k(response):
    penguins = nf.read_table(MTCARS.with_name("penguins.csv"))  # it has gaps and ties
    train, test = penguins[::3], penguins[1::3]
    formula = f"{response} ~ bill_depth_mm + sex"
    curve = nf.knn(formula, train, k=5, weights="triangular").error_curve(test, k=[20, 1, 4])
    assert curve.table()["k"].to_list() == [1, 4, 20]
    for k, *errors in curve.table().rows():
        fresh = nf.knn(formula, train, k=k, weights="triangular")
        scores = [fresh.evaluate(rows) for rows in (train, test)]
        assert errors == pytest.approx([1 - s.accuracy if response == "species" else s.mse for s in scores])
    drawn = [line.get_ydata().tolist() for line in curve.plot().axes[0].lines]
    assert drawn == [curve.training.tolist(), curve.test.tolist()]
    assert curve.to_dict()["best_k"] == curve.ks[curve.test.argmin()]


def test_the_error_curve_spans_the_ks_that_the_rows_allow():
    cars = nf.read_table(MTCARS)
    model = nf.knn("mpg ~ wt + qsec", cars[:20], k=18)
    curve = model.error_curve(cars[20:])
    assert (curve.ks[0], curve.training[0], curve.ks[-1]) == (1, 0, 20) and 18 in curve.ks
    with pytest.raises(nf.NearfitError, match="only 20 training rows"):
        model.error_curve(cars[20:], k=[1, 21])
    with pytest.raises(nf.NearfitError, match="no k to vary"):
        nf.knn("mpg ~ wt + hp", cars).error_curve(cars)


def test_without_scaling_a_columns_weight_is_its_spread():
    cars = nf.read_table(MTCARS)
    weights = nf.knn("mpg ~ wt + hp", cars, k=3, scale=False).column_weights
    assert (
        dict(weights)
        == weights.to_dict()
        == {"hp": 1, "wt": pytest.approx(cars["wt"].std() / cars["hp"].std())}
    )
    assert weights.table()["column"].to_list() == ["hp", "wt"]
    assert [bar.get_width() for bar in weights.plot().axes[0].patches] == list(weights.values())


def test_inspecting_loads_no_heavy_library():
    code = "import sys, nearfit.api.inspection; print({'sklearn', 'matplotlib'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_error_curve_names_its_scale_and_warns_of_training_rows():
    printed = str(nf.knn("log(mpg) ~ wt", MTCARS, k=3).error_curve(MTCARS, [1, 3]))
    assert printed.startswith("Mean squared error of log(mpg) on 32 training rows and 32 test rows")
    assert "These are training rows" in printed


def test_the_error_curve_does_not_average_targets_of_different_units():
    with pytest.raises(nf.NearfitError, match="several targets"):
        nf.knn("cbind(mpg, hp) ~ wt", MTCARS, k=3).error_curve(MTCARS)
