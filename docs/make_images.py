"""Draws the pictures that explain the methods. Run it from the repository's root:

    python docs/make_images.py

They go into docs/images/, or into the folder that is given as an argument.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

import nearfit as nf
from nearfit.presentation.plots.canvas import ACCENT, GRID, INK, MUTED, POINTS, new_figure

CARS = "examples/auto.csv"
FORMULA = "mpg ~ horsepower + displacement + year"
LEARNED = "#9CC7E4"


def adjusted_comparables():
    """Draw each comparable of one car, from its own target to its adjusted one."""
    model = nf.knn(FORMULA, CARS, comparables=5, keep=["name"])
    car = {"horsepower": 120, "displacement": 140, "year": 76}
    rows = model.explain(car).sort("weight")
    prediction = model.predict(car)[0]

    figure, [[axes]] = new_figure(size=(7.5, 3.4))
    heights = np.arange(len(rows))
    axes.hlines(heights, rows["target"], rows["adjusted"], color=MUTED, linewidth=1, zorder=1)
    axes.scatter(rows["target"], heights, s=50, facecolor="white", edgecolor=INK, label="Its own mpg")
    axes.scatter(rows["adjusted"], heights, s=50, color=POINTS, label="After the adjustments")
    axes.axvline(prediction, color=ACCENT, zorder=1, label=f"Prediction: {prediction:.1f}")
    labels = [f"{name}, counts {weight:.0%}" for name, weight in zip(rows["name"], rows["weight"])]
    axes.set_yticks(heights, labels)
    axes.set_xlabel("mpg")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure


def effects():
    """Draw the curves of the additive model, as a user would."""
    return nf.knn(FORMULA, CARS).effects.plot()


def three_values_of_k():
    """Draw the textbook method's predictions when k is too small, well chosen and too large."""
    cars = nf.read_table(CARS)
    weights = np.linspace(cars["weight"].min(), cars["weight"].max(), 600)
    figure, [panels] = new_figure(columns=3, size=(8, 3))
    for axes, k, verdict in zip(panels, (1, "auto", 300), ("follows the noise", "chosen", "too flat")):
        model = nf.knn("mpg ~ weight", cars, k=k)
        axes.scatter(cars["weight"], cars["mpg"], s=6, color=LEARNED)
        axes.plot(weights, model.predict({"weight": weights}), color=ACCENT, linewidth=1.3)
        axes.set_title(f"k = {model.k}: {verdict}", fontsize=10)
        axes.set_xlabel("weight (lb)")
    panels[0].set_ylabel("mpg")
    return figure


def interval_band():
    """Draw an interval that follows the size of the errors, and widens beyond the training rows."""
    cars = nf.read_table(CARS)
    model = nf.knn("mpg ~ weight", cars)
    weights = np.linspace(cars["weight"].min(), 6500, 300)
    answers = model.predict_table({"weight": weights}, level=0.9)
    first_unfamiliar = weights[answers["unfamiliar"].to_numpy()].min()

    figure, [[axes]] = new_figure(size=(7.5, 3.6))
    axes.axvspan(first_unfamiliar, weights[-1], color=GRID, label="Flagged as unfamiliar")
    axes.fill_between(weights, answers["lower"], answers["upper"], color=LEARNED, label="90% interval")
    axes.scatter(cars["weight"], cars["mpg"], s=6, color=INK, label="Training rows")
    axes.plot(weights, answers["prediction"], color=ACCENT, label="Prediction")
    axes.set(xlabel="weight (lb)", ylabel="mpg")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def held_out_rows():
    """Draw a diagram of three ways to hold rows out, each in four folds."""
    learned, held_out, unused = range(3)
    rows = np.arange(24)
    folds = np.arange(4)[:, None]
    at_random = np.random.default_rng(3).permutation(rows) % 4 == folds
    by_group = np.array([2, 0, 3, 1, 0, 2, 1, 3])[rows // 3] == folds
    block_starts = 12 + 3 * folds
    in_time = np.select([rows < block_starts, rows < block_starts + 3], [learned, held_out], unused)
    ways = {
        "Independent rows: any row may be held out": at_random,
        "Groups, here of three rows: each is held out whole": by_group,
        "Rows in time order, earliest first: each block is predicted from the rows before it": in_time,
    }

    colours = (LEARNED, ACCENT, GRID)
    figure, panels = new_figure(rows=3, size=(7.5, 4.8))
    for axes, (title, roles) in zip(panels.flat, ways.items()):
        axes.pcolormesh(roles, cmap=ListedColormap(colours), vmin=learned, vmax=unused, edgecolor="white")
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_yticks(folds.ravel() + 0.5, [f"Fold {fold + 1}" for fold in folds.ravel()])
        axes.set_xticks([])
        axes.invert_yaxis()
        axes.grid(False)
        axes.spines[:].set_visible(False)
    names = ("Learned from", "Held out and predicted", "Not used")
    keys = [Patch(color=colour, label=name) for colour, name in zip(colours, names)]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    return figure


PICTURES = {
    "comparables.png": adjusted_comparables,
    "effects.png": effects,
    "k.png": three_values_of_k,
    "interval.png": interval_band,
    "holding-out.png": held_out_rows,
}


def draw_all(folder):
    for name, draw in PICTURES.items():
        draw().savefig(folder / name, dpi=140)


if __name__ == "__main__":
    draw_all(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("images"))
