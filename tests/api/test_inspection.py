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
