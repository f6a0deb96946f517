"""The other jobs of neighbours: graphs, radii, restrictions, outliers, imputing, matching, and updating."""

import json
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import geometric_mean

import numpy as np

import nearfit as nf
from benchmarks.cases import Race, Study
from benchmarks.entrants import NEARFIT, SCIKIT_LEARN, Entrant, ours
from benchmarks.results import Figure
from benchmarks.synthetic import (
    Synthetic,
    as_frames,
    count_text,
    gaussian,
    low_rank,
    shrunk,
    supervised,
    tf_idf,
)

ROWS, GAPS, IMPUTED_SHARE, MOST_TABLE_ROWS = 20_000, 0.1, 0.25, 2000
MILLION, RESTRICTED_QUERIES = 1_000_000, 20_000
# For each, the share of the rows that qualify for a typical query. See `_with_keys` for the columns.
RESTRICTIONS = {
    "same, 50%": {"same": "sex"},
    "same, 0.01%": {"same": "street"},
    "different, 50%": {"different": "sex"},
    "earlier, 50%": {"earlier": "day"},
    "max_difference, 0.01%": {"max_difference": {"day": 0.5}},
    "kilometres, 0.01%": {"max_difference": {"geo(lat, lon)": 0.63}},
}


def cases(options):
    def task(width, k, n_rows=ROWS, n_queries=ROWS):
        return partial(supervised, n_rows, width, n_queries, options.shrink, k=k)

    for n_rows, width in ((ROWS, 3), (200_000, 3), (ROWS, 8), (ROWS, 32)):
        shape, algorithm = f"{count_text(n_rows)} × {width}", "kd_tree" if width < 8 else "brute"
        yield _race(f"graph, k = 15: {shape}", task(width, 15, n_rows, 1), _graph, algorithm)
        yield _race(f"outlier factors: {shape}", task(width, 20, n_rows, 1), _factors, algorithm)
    for width, radius, algorithm in ((3, 0.25, "kd_tree"), (16, 3.0, "brute")):
        shape = f"{count_text(ROWS)} × {width}"
        yield _race(f"radius graph: {shape}", task(width, 1), partial(_radius_graph, radius), algorithm)
        yield _race(f"predicting by radius: {shape}", task(width, 1), partial(_by_radius, radius), algorithm)
    for width, (name, restrictions) in product((3, 16), RESTRICTIONS.items()):
        free = replace(ours(_searching, convert=partial(_fitted, {})), name="nearfit, unrestricted")
        yield Race(
            f"restricted by {name}: {count_text(MILLION)} × {width}",
            partial(_with_keys, task(width, 10, MILLION, RESTRICTED_QUERIES)),
            ours(_searching, convert=partial(_fitted, restrictions)),
            lambda _, free=free: [free],
            target=0.5,
        )
    words = partial(tf_idf, ROWS, 2000, options.shrink)
    yield _race(f"sparse cosine: TF-IDF, {count_text(ROWS)} rows", words, _sparse, "brute")
    for width in (8, 32):
        name = f"scikit-learn, projected from {IMPUTED_SHARE:.0%} of the rows"
        rival = Entrant(name, SCIKIT_LEARN, _their_imputer, share=IMPUTED_SHARE)
        yield Race(
            f"imputing, {GAPS:.0%} gaps: {count_text(ROWS)} × {width}",
            partial(_gapped, task(width, 5)),
            ours(_our_imputer),
            lambda _, rival=rival: [rival],
            target=20,
            figures=lambda task, mine, _, w=width: [
                Figure(f"imputing, added memory: {w} columns", mine.added_bytes / 1e6, "MB", most=100)
            ],
        )
    yield Race("optimal matching: 5k to 15k × 5", task(5, 1, 15_000, 5000), ours(_matching))
    yield from _growth_cases(options.shrink)
    refit = replace(ours(_refit), name="nearfit, fitting again")
    yield Race(
        f"adding 200 rows to the automatic model: {count_text(ROWS)} × 10",
        lambda: as_frames(task(10, 1, n_queries=1)(), n_levels=0),
        ours(_adding, times_build=False),
        lambda _: [refit],
        target=10,
    )
    for index in (path for folder in options.data if (path := folder / "index.json").exists()):
        yield Study(f"imputing's error: {index.parent.name}", partial(_error_figures, index, options.shrink))


def _growth_cases(shrink):
    """Imputing and matching at two sizes, on independent columns and on columns of rank 5."""
    for distribution, n_rows in product((gaussian, low_rank), (ROWS, 10 * ROWS)):
        table = Synthetic(distribution, n_rows, 10, k=10)
        make = partial(table.task, shrink)
        yield Race(f"growth of imputing: {table.name}", partial(_gapped, make), ours(_imputing))
        yield Race(f"growth of matching: {table.name}", partial(_treated, make), ours(_matching_marked))


def _race(name, task, job, algorithm):
    """`job` takes the library and its options."""
    rival = Entrant(f"scikit-learn {algorithm}", SCIKIT_LEARN, partial(_theirs, job, algorithm))
    return Race(name, task, ours(partial(_ours, job)), lambda _: [rival], target=5, must_agree=True)


def _ours(job, task):
    return partial(job, nf, task, scale=False)


def _theirs(job, algorithm, task):
    from sklearn import neighbors

    return partial(job, neighbors, task, algorithm=algorithm, n_jobs=-1)


def _graph(library, task, Q, **options):
    return (
        library.KNeighborsTransformer(n_neighbors=task.k, **options)
        .fit_transform(task.X)
        .data[task.k :: task.k + 1]
    )


def _factors(library, task, Q, **options):
    return library.LocalOutlierFactor(task.k, **options).fit(task.X).negative_outlier_factor_


def _radius_graph(radius, library, task, Q, **options):
    search = library.NearestNeighbors(radius=radius, **options).fit(task.X)
    return np.diff(search.radius_neighbors_graph(Q, mode="distance", sort_results=True).indptr)


def _by_radius(radius, library, task, Q, **options):
    """For the training rows, so that no neighbourhood is empty, where the two libraries differ."""
    kind = nf.KNNRegressor if library is nf else library.RadiusNeighborsRegressor
    return kind(radius=radius, **options).fit(task.X, task.y).predict(task.X)


def _sparse(library, task, Q, **options):
    return (
        library.NearestNeighbors(n_neighbors=task.k, metric="cosine", **options).fit(task.X).kneighbors(Q)[0]
    )


def _with_keys(make):
    """Add columns to restrict by. The places fill a square whose sides are 111 km."""
    task = as_frames(make(), n_levels=0)
    rng = np.random.default_rng(4)
    for frame in (task.X, task.Q):
        for name, n_values in (("sex", 2), ("street", 10_000), ("day", 10_000)):
            frame[name] = rng.integers(n_values, size=len(frame))
        frame["lat"], frame["lon"] = rng.random((2, len(frame)))
    return task


def _fitted(restrictions, task):
    """Return the task with a fitted model in place of its targets."""
    formula = "y ~ " + " + ".join(name for name in task.Q if name.startswith("x"))
    return replace(task, y=nf.knn(formula, task.X, task.k, **restrictions))


def _searching(task):
    """The time is that of building the index and of searching it, without encoding the training rows."""
    model = task.y
    model.core.source.indexes.clear()
    return model.predict


def _gapped(make):
    task = make()
    X = np.where(np.random.default_rng(3).random(task.X.shape) < GAPS, np.nan, task.X)
    return replace(task, X=X, Q=X)


def _our_imputer(task):
    return nf.KNNImputer(n_neighbors=task.k).fit(task.X).transform


def _their_imputer(task):
    from sklearn.impute import KNNImputer

    imputer = KNNImputer(n_neighbors=task.k).fit(task.X)
    return lambda Q: imputer.transform(Q[: int(len(Q) * IMPUTED_SHARE)])


def _matching(task):
    return lambda Q: nf.Neighbors(task.X).match(Q + 0.3).pairs["control"].to_numpy()


def _imputing(task):
    return lambda Q: np.asarray(nf.Neighbors(task.X).impute(Q, task.k))


def _treated(make):
    """Mark a quarter of the rows as treated. The odds grow with the first column, so that they compete."""
    task = make()
    scores = task.X[:, 0] / task.X[:, 0].std() + np.random.default_rng(5).logistic(size=len(task.X))
    return replace(task, Q=task.X, y=scores > np.quantile(scores, 0.75))


def _matching_marked(task):
    return lambda Q: nf.Neighbors(Q).match(task.y).pairs["control"].to_numpy()


def _adding(task):
    model = nf.knn("y ~ .", task.X[200:])
    return lambda Q: model.add(task.X[:200]).predict(Q)


def _refit(task):
    return nf.knn("y ~ .", task.X).predict


def _error_figures(index, shrink):
    names = [entry["name"] for entry in json.loads(index.read_text())]
    errors = [NEARFIT.call(_errors, index.with_name(f"{name}.parquet"), shrink) for name in names]
    figures = []
    for ours_name in ("Neighbors.impute", "KNNImputer"):
        for theirs in ("scikit-learn", "scikit-learn on standardised columns"):
            ratios = [each[ours_name] / each[theirs] for each in errors if each]
            note = f"lower on {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}, worst {max(ratios):.2f}"
            name = f"imputing's error on {index.parent.name}: {ours_name} over {theirs}"
            figures.append(Figure(name, geometric_mean(ratios), most=1, note=note))
    return figures


def _errors(path, shrink):
    """The RMSE of hidden numbers, in standard deviations. Only `Neighbors` sees the other columns."""
    import pandas as pd
    from sklearn.impute import KNNImputer

    whole = pd.read_parquet(path)
    whole = whole.sample(min(len(whole), shrunk(MOST_TABLE_ROWS, shrink)), random_state=0)
    numbers = whole.select_dtypes("number").astype(float)
    if not (numbers := numbers.loc[:, numbers.std() > 0]).shape[1]:
        return None
    hidden = whole.assign(**numbers).mask(np.random.default_rng(0).random(whole.shape) < GAPS)
    gapped, spread = hidden[numbers.columns].to_numpy(), numbers.std().to_numpy()
    filled = {
        "Neighbors.impute": nf.Neighbors(hidden).impute(hidden)[numbers.columns].to_numpy(),
        "KNNImputer": nf.KNNImputer(keep_empty_features=True).fit_transform(gapped),
        "scikit-learn": KNNImputer(keep_empty_features=True).fit_transform(gapped),
        "scikit-learn on standardised columns": KNNImputer(keep_empty_features=True).fit_transform(
            gapped / spread
        )
        * spread,
    }
    return {
        name: np.sqrt(np.nansum(((values - numbers.to_numpy()) / spread) ** 2))
        for name, values in filled.items()
    }
