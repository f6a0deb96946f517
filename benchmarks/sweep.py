"""Look for cliffs in the automatic model, on synthetic tables: `python -m benchmarks.sweep [AXIS ...]`.

An axis varies one property of a table whose truth is known. Where the fitting has a threshold, the axis has
a pair of points, one on each side. The two share their seeds and nearly all their data, so a step between
them comes from the threshold. README.md explains the columns and the marks.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

import nearfit as nf

LEVEL = 0.9
NEW_ROWS = 3000
QUICK_ROWS = 150
LEAST_COVERAGE, MOST_BIAS, MOST_OVER_CONSTANT = 0.85, 0.1, 1.05
# A step is a cliff if it exceeds both this size and so many of its standard errors over the seeds.
LEAST_STEPS, STANDARD_ERRORS = {"loss": 0.03, "bias": 0.05, "coverage": 0.04}, 3
LEAST_PROBABILITY = 1e-6  # keeps the log loss finite for a class that training lacked
HEADS = "   point seeds    loss      ± constant    bias coverage  CPU s"


class Table(NamedTuple):
    """The new rows, followed by the training rows. So a longer table keeps the same new rows."""

    columns: dict[str, np.ndarray]
    y: np.ndarray  # numbers, or the classes' indices
    truth: np.ndarray  # each row's expected value, or (row, class) probabilities
    is_like_new: np.ndarray | None = None  # where the new rows are all of one rare kind

    def take(self, rows):
        return Table(
            {name: values[rows] for name, values in self.columns.items()}, self.y[rows], self.truth[rows]
        )


class Score(NamedTuple):
    loss: float  # over that of the truth
    constant: float  # the same for the training rows' mean, or their classes' shares
    bias: float
    coverage: float


# The tables. Each takes a generator, the number of new and training rows together, and its point on the axis.


def curved(rng, n, _):
    a, b, c, d, noise = rng.normal(size=(n, 5)).T
    truth = a + np.sin(2 * b) + 0.5 * a * c
    return Table(_named([a, b, c, d]), truth + 0.5 * noise, truth)


def linear(rng, n, n_columns, n_useful):
    """Return a table whose first columns, or all of them, count equally."""
    noise, predictors = rng.normal(size=n), rng.normal(size=(n_columns, n))
    useful = predictors[:n_useful]
    truth = useful.sum(axis=0) * np.sqrt(2 / max(len(useful), 1))
    return Table(_named(predictors), truth + noise, truth)


def levels(rng, n, n_levels, spread, store_spread):
    """Return a table with effects of a category's levels, and optionally of 46 stores beside them."""
    row_rng, effect_rng = rng.spawn(2)
    a, noise = row_rng.normal(size=(2, n))
    level = (row_rng.random(n) * n_levels).astype(int)
    store_effects, level_effects = np.split(effect_rng.normal(size=46 + n_levels), [46])
    columns = {"a": a, "kind": np.char.add("kind ", level.astype(str))}
    truth = spread * level_effects[level]
    if store_spread:
        store = row_rng.integers(46, size=n)
        columns["store"] = np.char.add("store ", store.astype(str))
        truth += store_spread * store_effects[store]
    return Table(columns, truth + 0.2 * noise, truth)


def multinomial(rng, n, n_classes):
    slope_rng, choice_rng = rng.spawn(2)
    predictors = rng.normal(size=(6, n))
    logits = slope_rng.normal(0, 1.5, (n_classes, 6)) @ predictors
    # Adding Gumbel noise draws from the softmax, and one class more changes few of the draws.
    y = (logits + choice_rng.gumbel(size=(n_classes, n))).argmax(axis=0)
    return Table(_named(predictors), y, softmax(logits.T, axis=1))


def tailed(rng, n, sigma):
    """Return a table whose noise is a lognormal factor with mean 1, or a normal one if `sigma` is 0."""
    a, b, c, noise = rng.normal(size=(4, n))
    truth = np.exp(0.6 * a + 0.4 * b)
    factor = np.exp(sigma * noise - sigma**2 / 2) if sigma else 1 + 0.15 * noise
    return Table(_named([a, b, c]), truth * factor, truth)


def claims(rng, n, sigma):
    """Return insurance claims: a Poisson count, mostly 0, times a lognormal size."""
    a, b, c = rng.normal(size=(3, n))
    rate = 0.05 * np.exp(0.6 * a + 0.4 * b)
    y = rng.poisson(rate) * rng.lognormal(7, sigma, n)
    return Table(_named([a, b, c]), y, rate * np.exp(7 + sigma**2 / 2))


def huge_lots(rng, n, share):
    """Return prices that rise with a lot's size. All the new rows have huge lots."""
    lot, is_huge = _with_extremes(rng, n, share)
    a, b, noise = rng.normal(size=(3, n))
    truth = 300 + 40 * a + 0.13 * lot
    return Table(_named([a, b, lot]), truth + 30 * noise, truth, is_huge)


def fraud(rng, n, share):
    """Return payments of which the huge ones are mostly fraud. All the new rows are huge."""
    amount, is_huge = _with_extremes(rng, n, share)
    chance = np.where(is_huge, 0.9, 0.02)
    y = (rng.random(n) < chance).astype(int)
    return Table(_named([*rng.normal(size=(2, n)), amount]), y, np.c_[1 - chance, chance], is_huge)


def far_limit(rng, n, share):
    """Return amounts of about 200, of which a share, at random, are at a limit of 100,000."""
    columns, y, truth, _ = tailed(rng, n, 0.5)
    is_at_limit = np.r_[_chosen(rng, NEW_ROWS, share), _chosen(rng, n - NEW_ROWS, share)]
    return Table(columns, np.where(is_at_limit, 1e5, 150 * y), share * 1e5 + (1 - share) * 150 * truth)


def _with_extremes(rng, n, share):
    is_extreme = np.r_[np.ones(NEW_ROWS, bool), _chosen(rng, n - NEW_ROWS, share)]
    positions = rng.random(n)
    return np.where(is_extreme, 5000 + 5000 * positions, 5 + 195 * positions), is_extreme


def _chosen(rng, n, share):
    """Choose an exact share of the rows, so that every seed falls on the same side of a threshold."""
    return rng.permutation(n) < max(1, round(share * n))


def _named(predictors):
    return {f"x{j}": values for j, values in enumerate(predictors)}


class Axis(NamedTuple):
    title: str
    table: Callable[..., Table]
    n_rows: Callable[[float], int]  # for training, at a point
    seeds: dict  # their number for each point, or for each pair of points around a threshold


_SHARES = {0.001: 2, 0.003: 2, (0.0096, 0.0104): 2, 0.015: 2, 0.05: 2}
AXES = {
    "rows": Axis(
        "training rows",
        curved,
        lambda n_rows: n_rows,
        {12: 30, 20: 30, (32, 33): 20, 40: 10, 60: 8, (199, 200): 3, (400, 401): 3, (1000, 1001): 2}
        | {(5000, 5001): 1, (6000, 6001): 1, (50_000, 50_001): 1, 60_000: 1},
    ),
    "sparse": Axis(
        "columns in 200 rows, of which two count",
        partial(linear, n_useful=2),
        lambda _: 200,
        {3: 3, (49, 51): 2, (60, 61): 2, (64, 65): 2, (300, 301): 2, 2000: 1},
    ),
    "dense": Axis(
        "columns in 400 rows, which all count",
        partial(linear, n_useful=None),
        lambda _: 400,
        {3: 2, (60, 61): 2, (99, 101): 2, (300, 301): 1},
    ),
    "noise": Axis(
        "columns in 200 rows, of which none counts",
        partial(linear, n_useful=0),
        lambda _: 200,
        {3: 3, 60: 2, 500: 2},
    ),
    "levels": Axis(
        "levels, in 2,000 rows or five rows for each",
        partial(levels, spread=1.0, store_spread=0.0),
        lambda n_levels: max(2000, 5 * n_levels),
        {2: 1, 20: 1, (99, 102): 2, (295, 310): 2, (495, 510): 2, (1950, 2150): 4, 4000: 1, 10_000: 1},
    ),
    "weak-levels": Axis(
        "levels with small effects, beside 46 stores with large ones, in 4,000 rows",
        partial(levels, spread=0.25, store_spread=1.3),
        lambda _: 4000,
        {20: 1, (100, 104): 2, 300: 1},
    ),
    "classes": Axis(
        "classes in 4,000 rows",
        multinomial,
        lambda _: 4000,
        {2: 1, 8: 1, (32, 33): 2, (128, 129): 1, 200: 1},
    ),
    "tails": Axis(
        "sigma of lognormal noise in 3,000 rows, where 0 is normal noise",
        tailed,
        lambda _: 3000,
        {0: 1, 0.5: 1, 1: 2, 1.5: 3, 2: 4},
    ),
    "claims": Axis(
        "sigma of the claims' sizes in 3,000 rows", claims, lambda _: 3000, {0.5: 3, 1.5: 4, 2: 4}
    ),
    "extremes": Axis(
        "share of huge lots in 5,000 rows, scored on huge lots", huge_lots, lambda _: 5000, _SHARES
    ),
    "fraud": Axis(
        "share of huge amounts in 5,000 rows, scored on huge amounts", fraud, lambda _: 5000, _SHARES
    ),
    "limit": Axis(
        "share of targets at a far limit in 4,000 rows",
        far_limit,
        lambda _: 4000,
        {0.0005: 2, 0.003: 2, 0.01: 2, (0.0195, 0.0205): 2, 0.05: 2},
    ),
}


def score(table):
    """Fit the automatic model to a table's training rows, and judge it on the new rows."""
    new, training = table.take(slice(NEW_ROWS)), table.take(slice(NEW_ROWS, None))
    alike = training if table.is_like_new is None else training.take(table.is_like_new[NEW_ROWS:])
    has_classes = table.truth.ndim == 2
    task = "classification" if has_classes else "regression"
    model = nf.knn("y", training.columns | {"y": training.y}, task=task)
    return (_score_classes if has_classes else _score_numbers)(model, new, training, alike)


def _score_numbers(model, new, training, alike):
    def loss(predicted):
        return np.sqrt(np.mean((predicted - new.y) ** 2) / np.mean((new.truth - new.y) ** 2))

    predictions = model.predict(new.columns)
    lower, upper = model.predict_interval(new.columns, LEVEL).T
    coverage = np.mean((lower <= new.y) & (new.y <= upper))
    unit = alike.y.mean() if new.y.min() >= 0 else alike.y.std()
    bias = _excess(predictions, new, alike.y, alike) / unit
    return Score(loss(predictions), loss(training.y.mean()), bias, coverage)


def _score_classes(model, new, training, alike):
    one_hot = np.eye(new.truth.shape[1], dtype=bool)
    is_right = one_hot[new.y]

    def loss(predicted):
        right = (predicted * is_right).sum(axis=1).clip(LEAST_PROBABILITY)
        return np.log(right).mean() / np.log(new.truth[is_right]).mean()

    probabilities, sets = np.zeros(is_right.shape), np.zeros(is_right.shape, bool)
    probabilities[:, model.classes] = model.predict_proba(new.columns)
    sets[:, model.classes] = model.predict_set(new.columns, LEVEL)
    bias = np.abs(_excess(probabilities, new, one_hot[alike.y], alike)).sum() / 2
    return Score(loss(probabilities), loss(one_hot[training.y].mean(axis=0)), bias, sets[is_right].mean())


def _excess(predictions, new, outcomes, training):
    """Return the mean prediction less the mean training outcome.

    Each is measured from its own rows' truth, since the two samples' predictors differ by chance.
    """
    return (predictions - new.truth).mean(axis=0) - (outcomes - training.truth).mean(axis=0)


def marks(scores, before):
    """Name what is wrong at a point. Both arguments are (seed, measure); `before` is across a threshold."""
    mean = Score(*scores.mean(axis=0))
    if before is not None:
        steps = Score(*(scores - before).T)
        steps = steps._replace(loss=steps.loss / Score(*before.T).loss)
        for measure, least in LEAST_STEPS.items():
            step = getattr(steps, measure)
            if abs(step.mean()) > max(least, STANDARD_ERRORS * _standard_error(step)):
                yield f"CLIFF in {measure} ({step.mean():+.0%})"
    if mean.coverage < LEAST_COVERAGE:
        yield "LOW COVERAGE"
    if abs(mean.bias) > MOST_BIAS + _standard_error(Score(*scores.T).bias):
        yield "BIASED"
    if mean.loss > MOST_OVER_CONSTANT * mean.constant:
        yield "WORSE THAN A CONSTANT"


def _standard_error(values):
    return values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else 0.0


def sweep(name, is_quick):
    """Print an axis's table, a row at a time."""
    axis = AXES[name]
    print(f"\n{name}: {axis.title}")
    print(HEADS)
    plan = list(axis.seeds.items())
    for points, n_seeds in [(points, 1) for points, _ in plan[:2]] if is_quick else plan:
        before = None
        for point in points if isinstance(points, tuple) else [points]:
            n_rows = min(axis.n_rows(point), QUICK_ROWS) if is_quick else axis.n_rows(point)
            started = time.process_time()
            generators = map(np.random.default_rng, range(n_seeds))
            scores = np.array([score(axis.table(rng, NEW_ROWS + n_rows, point)) for rng in generators])
            line = _line(point, scores, time.process_time() - started)
            print(line, *marks(scores, before), sep="  ", flush=True)
            before = scores


def _line(point, scores, seconds):
    mean = Score(*scores.mean(axis=0))
    error = f"{_standard_error(Score(*scores.T).loss):.3f}" if len(scores) > 1 else ""
    losses = f"{mean.loss:7.3f} {error:>6} {mean.constant:8.3f}"
    return f"{point:8g} {len(scores):5} {losses} {mean.bias:+7.1%} {mean.coverage:8.1%} {seconds:6.1f}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__.splitlines()[0])
    parser.add_argument("axes", nargs="*", metavar="AXIS", help=f"any of {', '.join(AXES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="a few tiny cases, to test the sweep itself")
    options = parser.parse_args()
    if unknown := [name for name in options.axes if name not in AXES]:
        parser.error(f"there is no axis {unknown[0]!r}. Choose from {', '.join(AXES)}.")
    if options.quick:
        print(f"Each case has one seed and at most {QUICK_ROWS} rows, so the figures mean little.")
    for name in options.axes or AXES:
        sweep(name, options.quick)


if __name__ == "__main__":
    main()
