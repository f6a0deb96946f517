from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import nearfit as nf

CARS = nf.read_table(Path(__file__).parents[3] / "examples/mtcars.csv")
ONE_PANEL = {
    "curve": lambda: nf.knn("mpg ~ wt", CARS, k=3),
    "surface": lambda: nf.knn("mpg ~ wt + hp", CARS, k=3),
    "regions": lambda: nf.knn("factor(am) ~ wt + hp", CARS, k=3),
    "tuning": lambda: nf.knn("mpg ~ wt", CARS, k=[1, 3]).tuning,
    "error curve": lambda: nf.knn("mpg ~ wt", CARS[:20], k=3).error_curve(CARS[20:], [1, 3]),
    "weights": lambda: nf.knn("mpg ~ wt + hp", CARS, k=3).column_weights,
    "effect": lambda: nf.knn("mpg ~ wt", CARS).effects,
    "evaluation": lambda: nf.lm("mpg ~ wt", CARS).evaluate(CARS),
    "correlations": lambda: nf.correlations(CARS, ["mpg", "wt"]),
}
SEVERAL_PANELS = {
    "curves": lambda: nf.knn("mpg ~ wt + hp + qsec", CARS, k=3).plot,
    "diagnostics": lambda: nf.lm("mpg ~ wt", CARS).plot,
    "classes": lambda: nf.glm("am ~ wt", CARS, "binomial").evaluate(CARS).plot,
    "comparison": lambda: nf.compare("mpg ~ wt", CARS, test=0.3).plot,
    "simulation": lambda: nf.bias_variance(np.sin, k=[1, 3], n_datasets=2).plot,
    "pairs": lambda: lambda ax: nf.pairs(CARS, ["mpg", "wt"], ax=ax),
}


@pytest.mark.parametrize("name", ONE_PANEL)
def test_a_plot_of_one_panel_keeps_to_the_given_axes_and_their_style(name):
    with matplotlib.rc_context({"axes.labelcolor": "white"}):
        figure = Figure()
        other, given = figure.subplots(1, 2)
    assert ONE_PANEL[name]().plot(ax=given) is figure
    assert given.has_data() and given.get_title("left") and given.xaxis.label.get_color() == "white"
    assert not (other.has_data() or figure.texts or figure.legends)


@pytest.mark.parametrize("name", SEVERAL_PANELS)
def test_a_plot_of_several_panels_refuses_axes_before_it_draws(name):
    given = Figure().subplots()
    with pytest.raises(nf.NearfitError, match=r"ax holds one panel, and this plot has \d"):
        SEVERAL_PANELS[name]()(ax=given)
    assert not given.has_data()


def test_the_usual_slips_with_axes_are_explained():
    both = Figure().subplots(1, 2)
    correlations = ONE_PANEL["correlations"]()
    with pytest.raises(nf.NearfitError, match="one matplotlib Axes, not ndarray"):
        correlations.plot(ax=both)
    with pytest.raises(nf.NearfitError, match="as ax="):
        correlations.plot(both[0])


@pytest.mark.parametrize(("option", "setting"), [({"k": 7}, "k = 7"), ({"radius": 0.5}, "radius = 0.5")])
def test_the_title_of_a_decision_boundary_has_its_k(option, setting):
    model = nf.knn("am ~ wt + hp", CARS, task="classification", **option)
    assert model.plot().get_suptitle() == f"am ~ wt + hp, {setting}"
    assert model.plot(ax=Figure().subplots()).axes[0].get_title("left") == f"am, {setting}"
