from pathlib import Path

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from nearfit.presentation.plots.canvas import MAX_POINTS
from nearfit.validation.residuals import diagnose

MTCARS = Path(__file__).parents[3] / "examples/mtcars.csv"


def labelled_rows(axes):
    return {int(text.get_text()) for text in axes.texts}


def test_the_four_panels_label_the_extreme_rows(tmp_path):
    fit, settings = nf.lm("mpg ~ wt + hp", MTCARS), dict(matplotlib.rcParams)
    figure, rows = fit.plot(tmp_path / "fit.PNG"), fit.influence()
    for axes, measure in zip(
        figure.axes, ["residual", "rstandard", "rstandard", "cooks_distance"], strict=True
    ):
        assert labelled_rows(axes) == set(rows[measure].abs().arg_sort()[-3:])
    assert_allclose(figure.axes[3].collections[0].get_offsets(), rows["hat", "rstandard"])
    assert (tmp_path / "fit.PNG").read_bytes().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams) == settings


def test_a_plot_shows_in_jupyter():
    assert nf.knn("mpg ~ wt", MTCARS, k=3).plot()._repr_png_().startswith(b"\x89PNG")


def test_a_contour_has_one_cooks_distance():
    for level, (hat, residual) in diagnose(nf.lm("mpg ~ wt", MTCARS).core).cooks_contours.items():
        assert_allclose(residual**2 * hat / (2 * (1 - hat)), level)


def test_many_rows_are_counted_in_a_grid_and_keep_their_numbers():
    x, y = np.random.default_rng(0).normal(size=(2, 30_000))
    x[0], y[12_345] = np.nan, 50
    residuals, quantiles, *_ = nf.lm("y ~ x", {"x": x, "y": y}).plot().axes
    assert residuals.images[0].get_array().sum() == 29_999
    assert len(quantiles.collections[0].get_offsets()) <= MAX_POINTS
    assert 12_345 in labelled_rows(residuals) & labelled_rows(quantiles)


def test_rows_of_leverage_one_are_named():
    assert nf.lm("mpg ~ factor(carb)", MTCARS).plot().get_supxlabel().endswith(": 29, 30")


@pytest.mark.parametrize(
    ("formula", "weights"), [(r"`$\\bad$` ~ 1", None), ("x ~ 0", None), (r"`$\\bad$` ~ g", "x")]
)
def test_awkward_fits_still_draw(formula, weights):
    data = {r"$\bad$": [1, 3, 2, 5, 4, 7], "x": range(6), "g": list("aabbcc")}
    nf.lm(formula, data, weights).plot().draw_without_rendering()


def test_refusals_leave_no_file(tmp_path):
    with pytest.raises(nf.NearfitError, match=r"End its name in \.png"):
        nf.lm("mpg ~ wt", MTCARS).plot(tmp_path / "fit.txt")
    with pytest.raises(nf.NearfitError, match="no residuals to plot"):
        nf.lm("mpg ~ model", MTCARS).plot(tmp_path / "fit.png")
    assert not list(tmp_path.iterdir())


def test_a_generalised_fit_shows_pearson_residuals_against_its_linear_predictor():
    fit, cars = nf.glm("am ~ wt", MTCARS, "binomial"), nf.read_table(MTCARS)
    chance, first, second = fit.predict(cars), *fit.plot().axes[:2]
    pearson = (cars["am"].to_numpy() - chance) / np.sqrt(chance * (1 - chance))
    assert_allclose(first.collections[0].get_offsets().T, [fit.predict(cars, scale="link"), pearson])
    assert_allclose(second.collections[0].get_offsets()[:, 1], fit.influence()["rstandard"].abs().sort())
