"""Whole models: the estimators and formulas, their features, choosing k, and the automatic model."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

import nearfit as nf
from benchmarks.cases import Race
from benchmarks.entrants import SCAN, SCIKIT_LEARN, TREE, Entrant, ours
from benchmarks.machine import CORES
from benchmarks.peers import likeliest_first
from benchmarks.synthetic import as_frames, count_text, supervised

# Rows, columns, queries.
ESTIMATOR_SHAPES = ((10_000, 4, 2000), (10_000, 16, 2000), (10_000, 100, 2000), (200_000, 3, 50_000))
ESTIMATOR_SHAPES += ((50_000, 8, 10_000), (50_000, 32, 5000))
FORMULA_SHAPES = ((10_000, 6, 2000), (100_000, 6, 10_000))
# How many of the default 100 trees are timed, by the number of rows. Every core gets an equal share.
FOREST_TREES = {2000: 100, 20_000: min(100, 10 * CORES), 200_000: min(100, 3 * CORES)}
CANDIDATE_KS, SEARCHED_KS = range(1, 101), (25, 75)
KERNELS = ("distance", "gaussian", "triangular", "epanechnikov", "biweight", "triweight", "tricube", "cos")
KERNELS += ("rank", "optimal")
_ODD_K = 11  # so that two classes never tie, and answers can be compared


def estimators(options):
    for shape, has_classes in product(ESTIMATOR_SHAPES, (False, True)):
        yield Race(
            f"{'classifier' if has_classes else 'regressor'} {_shape_text(*shape)}",
            partial(supervised, *shape, options.shrink, has_classes, _ODD_K),
            ours(_our_estimator),
            _each_algorithm(_their_estimator),
            target=5,
            must_agree=True,
        )
    for shape, library in product(FORMULA_SHAPES, ("pandas", "polars")):
        yield Race(
            f"formula with a factor, {library} {_shape_text(*shape)}",
            lambda shape=shape: as_frames(supervised(*shape, options.shrink), n_levels=5),
            ours(_our_formula, convert=_to_polars) if library == "polars" else ours(_our_formula),
            _each_algorithm(_their_pipeline),
            target=5,
        )
    for width in (4, 32):
        yield Race(
            f"predicting one row, {count_text(20_000)} × {width}",
            partial(supervised, 20_000, width, 1, options.shrink),
            ours(_our_estimator, times_build=False),
            _each_algorithm(
                partial(_their_estimator, n_jobs=None), times_build=False
            ),  # threads only slow it
            target=5,
            must_agree=True,
        )


def features(options):
    def task():
        plain = supervised(100_000, 4, 50_000, options.shrink, k=20)
        return replace(plain, y=np.round(plain.y - plain.y.min() + 1, 1))  # suits the mode and harmonic mean

    def against_mean(name, target=None, **settings):
        mean = replace(ours(_our_estimator), name="nearfit, plain mean")
        return Race(name, task, ours(partial(_our_estimator, **settings)), lambda task: [mean], target)

    for aggregate in ("median", nf.Quantile(0.75), nf.TrimmedMean(0.1), "mode"):
        yield against_mean(f"aggregate: {aggregate}", 1 / 1.3, aggregate=aggregate)
    yield against_mean("aggregate: harmonic", aggregate="harmonic")
    for degree in (1, 2):
        yield against_mean(
            f"aggregate: local polynomial of degree {degree}", aggregate=nf.LocalPolynomial(degree)
        )
    for kernel in KERNELS:
        yield against_mean(f"weights: {kernel}", weights=kernel)

    def frames():
        return as_frames(task(), n_levels=0)

    predict = replace(ours(_our_formula), name="nearfit, fit and predict")
    for method in ("predict_interval", "explain", "unfamiliar"):
        yield Race(
            f"fit and {method}", frames, ours(partial(_our_formula, method=method)), lambda task: [predict]
        )
    yield Race("fit, save, load and predict", frames, ours(_saved_and_loaded), lambda task: [predict])


def tuning(options):
    name = f"GridSearchCV, projected from {len(SEARCHED_KS)} values of k"
    grid = Entrant(name, SCIKIT_LEARN, _grid_search, share=len(SEARCHED_KS) / len(CANDIDATE_KS))
    for width in (4, 16):
        race = Race(
            f"k from 1 to 100, {count_text(50_000)} × {width}",
            partial(supervised, 50_000, width, 0, options.shrink, k=max(CANDIDATE_KS)),
            ours(_our_best_k),
        )
        yield replace(race, rivals=_each_algorithm(_their_best_k), target=3, must_agree=True)
        if width == 4:
            yield replace(race, name=f"{race.name}, against a grid search", rivals=lambda task: [grid])


def automatic(options):
    for n_rows, has_classes in product((*FOREST_TREES, 10**6), (False, True)):
        shape, trees = (n_rows, 10, min(n_rows // 4, 50_000)), FOREST_TREES.get(n_rows)
        race = Race(
            f"automatic {'classifier' if has_classes else 'regressor'} {_shape_text(*shape)}",
            partial(supervised, *shape, options.shrink, has_classes),
            ours(_our_automatic),
        )
        if trees:
            name = "random forest" + f", projected from {trees} trees" * (trees < 100)
            forest = Entrant(name, SCIKIT_LEARN, partial(_forest, trees), share=trees / 100)
            yield replace(race, rivals=lambda task, forest=forest: [forest], target=1)
        elif not has_classes:
            yield race


def _shape_text(n_rows, width, n_queries):
    return f"{count_text(n_rows)} × {width}, {count_text(n_queries)} queries"


def _has_classes(task):
    return task.y.dtype.kind == "i"


def _each_algorithm(build, **options):
    """scikit-learn's "auto" picks one of these, and not always the faster."""
    entrants = [
        Entrant(f"scikit-learn {name}", SCIKIT_LEARN, partial(build, algorithm=name), trial=trial, **options)
        for name, trial in (("kd_tree", TREE), ("brute", SCAN))
    ]
    return partial(likeliest_first, entrants)


def _our_estimator(task, **settings):
    kind = nf.KNNClassifier if _has_classes(task) else nf.KNNRegressor
    return kind(task.k, scale=False, **settings).fit(task.X, task.y).predict


def _their_estimator(task, algorithm, n_jobs=-1):
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

    kind = KNeighborsClassifier if _has_classes(task) else KNeighborsRegressor
    return kind(task.k, algorithm=algorithm, n_jobs=n_jobs).fit(task.X, task.y).predict


def _our_formula(task, method="predict"):
    return getattr(nf.knn("y ~ .", task.X, task.k), method)


def _saved_and_loaded(task):
    nf.knn("y ~ .", task.X, task.k).save("model.nf")
    return nf.load("model.nf").predict


def _to_polars(task):
    import polars as pl

    return replace(task, X=pl.from_pandas(task.X), Q=pl.from_pandas(task.Q))


def _their_pipeline(task, algorithm):
    from sklearn.compose import make_column_transformer
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["g"]), remainder=StandardScaler())
    pipeline = make_pipeline(encoder, KNeighborsRegressor(task.k, algorithm=algorithm, n_jobs=-1))
    return pipeline.fit(task.X.drop(columns="y"), task.X["y"]).predict


def _our_best_k(task):
    best = nf.KNNRegressor(CANDIDATE_KS, scale=False).fit(task.X, task.y).model_.k
    return lambda Q: np.array([best])


def _their_best_k(task, algorithm):
    from sklearn.neighbors import NearestNeighbors

    searcher = NearestNeighbors(n_neighbors=task.k, algorithm=algorithm, n_jobs=-1).fit(task.X)

    def best_k(Q):
        means = task.y[searcher.kneighbors(return_distance=False)].cumsum(axis=1) / np.array(CANDIDATE_KS)
        return np.array([CANDIDATE_KS[((means - task.y[:, None]) ** 2).mean(axis=0).argmin()]])

    return best_k


def _grid_search(task):
    from joblib import parallel_config
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsRegressor

    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": SEARCHED_KS}, n_jobs=-1, refit=False)
    with parallel_config("threading"):  # the search frees the GIL, and no process needs starting
        search.fit(task.X, task.y)
    return lambda Q: None


def _our_automatic(task):
    kind = nf.AutoKNNClassifier if _has_classes(task) else nf.AutoKNNRegressor
    return kind().fit(task.X, task.y).predict


def _forest(trees, task):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestClassifier if _has_classes(task) else RandomForestRegressor
    return kind(trees, n_jobs=-1, random_state=0).fit(task.X, task.y).predict
