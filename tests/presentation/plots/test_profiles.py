from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf

MTCARS = Path(__file__).parents[3] / "examples/mtcars.csv"


def test_one_column_gets_the_curve_of_the_predictions_in_its_own_units():
    model = nf.knn("mpg ~ log(hp)", MTCARS, k=3)
    (axes,) = model.plot().axes
    hp, curve = axes.lines[0].get_data()
    assert (hp[0], hp[-1], len(axes.collections[0].get_offsets())) == (52, 335, 32)
    assert_allclose(curve, model.predict({"hp": hp}))


def test_two_columns_get_a_surface_that_is_the_right_way_up():
    model = nf.knn("mpg ~ wt + hp", MTCARS, k=3)
    axes = model.plot().axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.images[0].origin) == ("wt", "hp", "lower")
    assert axes.images[0].get_array()[0, -1] == model.predict({"wt": 5.424, "hp": 52})[0]


def test_more_columns_are_each_averaged_over_the_others():
    cars = nf.read_table(MTCARS)
    model = nf.knn("mpg ~ wt + hp + factor(cyl)", cars, k=3)
    *_, levels = model.plot().axes
    assert [label.get_text() for label in levels.get_xticklabels()] == ["4", "6", "8"]
    expected = [
        model.predict({"wt": cars["wt"], "hp": cars["hp"], "cyl": [c] * 32}).mean() for c in (4, 6, 8)
    ]
    assert_allclose(levels.lines[0].get_ydata(), expected)


@pytest.mark.parametrize("formula", ["c ~ day + same", "cbind(y, same) ~ day + c + empty", "y ~ c"])
def test_awkward_columns_still_draw(formula):
    data = {
        "day": np.arange("2020-01-01", "2020-01-31", dtype="M8[D]"),
        "same": [2.5] * 30,
        "empty": [np.nan] * 30,
        "c": [rf"_$\bad{i % 15}$" for i in range(30)],
        "y": np.arange(30) / 7,
    }
    assert nf.knn(formula, data, k=2).plot()._repr_png_().startswith(b"\x89PNG")
