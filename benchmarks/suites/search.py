"""The table of cases for the bare search, `nf.Index`."""

from dataclasses import replace
from functools import partial

import numpy as np

import nearfit as nf
from benchmarks import machine, real
from benchmarks import synthetic as data
from benchmarks.cases import Race
from benchmarks.entrants import SCIKIT_LEARN, Entrant, ours
from benchmarks.oracle import MINKOWSKI_P, neighbour_judge
from benchmarks.peers import contenders, search_peers
from benchmarks.results import Figure
from benchmarks.synthetic import Synthetic

K, M = 10**3, 10**6

# Distribution, rows, columns, queries.
HEADLINE = (
    Synthetic(data.gaussian, 1 * M, 3, 1 * M),
    Synthetic(data.gaussian, 200 * K, 8, 50 * K),
    Synthetic(data.gaussian, 100 * K, 32, 10 * K),
    Synthetic(data.gaussian, 100 * K, 128, 5 * K),
)
EUCLIDEAN = (
    Synthetic(data.gaussian, 500 * K, 1, 200 * K),
    Synthetic(data.gaussian, 500 * K, 2, 200 * K, k=1),
    Synthetic(data.gaussian, 5 * M, 3, 100 * K),
    Synthetic(data.gaussian, 100 * K, 3, 20 * K, k=100),
    Synthetic(data.gaussian, 100 * K, 5, twist=data.against_itself),
    Synthetic(data.gaussian, 50 * K, 12, 5 * K),
    Synthetic(data.gaussian, 50 * K, 16, 5 * K, k=1),
    Synthetic(data.gaussian, 50 * K, 32, 2 * K, k=100),
    Synthetic(data.gaussian, 10 * K, 64, twist=data.against_itself),
    Synthetic(data.gaussian, 10 * K, 784, 2 * K),
    Synthetic(data.gaussian_float32, 200 * K, 4, 100 * K),
    Synthetic(data.gaussian_float32, 50 * K, 96, 2 * K),
    Synthetic(data.clustered, 100 * K, 8, 20 * K),
    Synthetic(data.clustered, 50 * K, 48, 5 * K),
    Synthetic(data.low_rank, 50 * K, 64, 5 * K),
    Synthetic(data.heavy_tailed, 100 * K, 4, 50 * K),
    Synthetic(data.heavy_tailed, 50 * K, 24, 4 * K),
    Synthetic(data.gaussian, 200 * K, 3, 100 * K, twist=data.sorted_rows),
    Synthetic(data.gaussian, 50 * K, 32, 4 * K, twist=data.sorted_rows),
)
LARGE = (
    Synthetic(data.gaussian, 500 * K, 3, 300 * K),
    Synthetic(data.gaussian, 100 * K, 8, 20 * K),
    Synthetic(data.gaussian, 100 * K, 32, 10 * K),
    Synthetic(data.gaussian, 80 * K, 50, 5 * K),
    Synthetic(data.gaussian, 100 * K, 128, 5 * K),
    Synthetic(data.quarter_rank, 60 * K, 300, 4 * K),
    # The search was not tuned to the distributions from here on.
    Synthetic(data.uniform, 300 * K, 5, 100 * K, k=5),
    Synthetic(data.uniform, 70 * K, 20, 8 * K, k=20),
    Synthetic(data.counts, 60 * K, 40, 6 * K, k=15),
    Synthetic(data.decaying, 120 * K, 24, 5 * K, k=64),
    Synthetic(data.decaying, 50 * K, 200, 4 * K),
    Synthetic(data.uniform, 30 * K, 60, 2 * K, metric="manhattan"),
)
FEW = (
    Synthetic(data.gaussian, 100 * K, 32, 1),
    Synthetic(data.gaussian, 100 * K, 32, 100),
    Synthetic(data.gaussian, 100 * K, 3, 100),
    Synthetic(data.gaussian, 50 * K, 3, 5 * K, twist=data.far_queries),
    Synthetic(data.gaussian, 20 * K, 32, 2 * K, twist=data.far_queries),
)
AWKWARD = (
    Synthetic(data.binary, 50 * K, 8, 5 * K),
    Synthetic(data.binary, 30 * K, 40, 3 * K),
    Synthetic(data.one_hot, 30 * K, 50, 3 * K),
    Synthetic(data.duplicated, 100 * K, 6, 20 * K),
    Synthetic(data.half_equal, 50 * K, 4, 5 * K),
    Synthetic(data.one_outlier, 100 * K, 3, 50 * K),
    Synthetic(data.one_outlier, 30 * K, 32, 2 * K),
    Synthetic(data.lognormal, 50 * K, 8, 10 * K),
    Synthetic(data.offset, 100 * K, 3, 50 * K),
    Synthetic(data.offset, 20 * K, 32, 1 * K),
    Synthetic(data.gaussian, 200 * K, 2, 50 * K, twist=data.rise_and_fall),
    Synthetic(data.gaussian, 50 * K, 3, 5 * K, twist=data.far_queries),
    Synthetic(data.gaussian, 20 * K, 32, 2 * K, twist=data.far_queries),
    Synthetic(data.gaussian, 50 * K, 3, 2 * K, k=1000),
    Synthetic(data.gaussian, 20 * K, 32, 1 * K, k=1000),
    Synthetic(data.gaussian, 100, 4, 100),
    Synthetic(data.gaussian, 100, 4, 1),
    Synthetic(data.gaussian, 100 * K, 3, 1),
    Synthetic(data.gaussian, 100 * K, 32, 1),
    Synthetic(data.gaussian, 100 * K, 3, 100),
    Synthetic(data.gaussian, 100 * K, 32, 100),
)
RADII = (
    (Synthetic(data.gaussian, 100 * K, 3, 30 * K), 0.15),
    (Synthetic(data.gaussian, 50 * K, 32, 5 * K), 5.2),
)
# Metric, name, how many of the commonest words are dropped, target.
SPARSE = (
    ("cosine", "TF-IDF", 100, 5),
    ("cosine", "TF-IDF with the commonest words,", 0, 8),
    ("euclidean", "TF-IDF", 100, 5),
)
FAST_METRICS = (
    Synthetic(data.gaussian, 100 * K, 4, 50 * K, metric="manhattan"),
    Synthetic(data.gaussian, 20 * K, 32, 2 * K, metric="manhattan"),
    Synthetic(data.gaussian, 50 * K, 64, 4 * K, metric="cosine"),
    Synthetic(data.correlated, 10 * K, 8, 2 * K, metric="mahalanobis"),
    Synthetic(data.on_sphere, 100 * K, 2, 10 * K, metric="haversine"),
)
OTHER_METRICS = (
    Synthetic(data.gaussian, 100 * K, 4, 50 * K, metric="chebyshev"),
    Synthetic(data.gaussian, 20 * K, 32, 2 * K, metric="chebyshev"),
    Synthetic(data.gaussian, 50 * K, 4, 10 * K, metric="minkowski"),
    Synthetic(data.gaussian, 5 * K, 16, 1 * K, metric="minkowski"),
    Synthetic(data.binary, 20 * K, 32, 2 * K, metric="hamming"),
    Synthetic(data.unit_range, 50 * K, 8, 5 * K, metric="gower"),
)


def headline(options):
    sources = [*HEADLINE, *real.headline_tables(options.data)]
    return [search_race(source, options, target=1.5, figures=memory_of(source)) for source in sources]


def euclidean(options):
    sources = [*EUCLIDEAN, *real.other_tables(options.data)]
    return [search_race(source, options, target=2, small_below=0.02) for source in sources]


def large(options):
    sources, target = [*LARGE, *real.headline_tables(options.data)], 3 if machine.uses_avx512() else 1.5
    return [search_race(source, options, contenders, target=target) for source in sources]


def wide(options):
    target = 6 if machine.uses_avx512() else 4
    return [
        search_race(source, options, contenders, target=target) for source in real.wide_tables(options.data)
    ]


def few(options):
    return [search_race(source, options, contenders, target=1, needs_right_rival=True) for source in FEW]


def radius_and_sparse(options):
    for source, radius in RADII:
        task, build = partial(source.task, options.shrink), partial(_counts_within, radius)
        rivals = [
            Entrant(f"scikit-learn {algorithm}", SCIKIT_LEARN, partial(_sklearn_counts, radius, algorithm))
            for algorithm in (("kd_tree",) if source.width <= 10 else ("brute",))
        ]
        yield Race(
            f"radius: {source.name}", task, ours(build), lambda _, r=rivals: r, target=5, must_agree=True
        )
    for metric, words, n_dropped, target in SPARSE:
        task = partial(data.tf_idf, 30 * K, 2 * K, options.shrink, n_dropped=n_dropped)
        rivals = [
            Entrant(name, SCIKIT_LEARN, partial(_sklearn_distances, metric, n_jobs))
            for name, n_jobs in (("scikit-learn serial", None), ("scikit-learn", -1))
        ]
        name, mine = f"sparse {metric}: {words} 30k × 30k, 2k queries", ours(partial(_distances, metric))
        yield Race(name, task, mine, lambda _, r=rivals: r, target=target, must_agree=True)


def _counts_within(radius, task):
    built = nf.Index(task.X)
    return lambda Q: np.diff(built.within(Q, radius)[0])


def _sklearn_counts(radius, algorithm, task):
    from sklearn.neighbors import NearestNeighbors

    built = NearestNeighbors(radius=radius, algorithm=algorithm, n_jobs=-1).fit(task.X)
    return lambda Q: np.fromiter(map(len, built.radius_neighbors(Q, sort_results=True)[1]), int)


def _distances(metric, task):
    built = nf.Index(task.X, metric)
    return lambda Q: built.query(Q, task.k)[0]


def _sklearn_distances(metric, n_jobs, task):
    from sklearn.neighbors import NearestNeighbors

    built = NearestNeighbors(n_neighbors=task.k, metric=metric, n_jobs=n_jobs).fit(task.X)
    return lambda Q: built.kneighbors(Q)[0]


def awkward(options):
    return [search_race(source, options, target=1, needs_right_rival=True) for source in AWKWARD]


def metrics(options):
    groups = ((FAST_METRICS, 3), (OTHER_METRICS, 1))
    return [search_race(source, options, target=target) for sources, target in groups for source in sources]


def threads(options):
    two, one = (ours(partial(index, n_jobs=count)) for count in (2, 1))
    rivals = [replace(one, name="nearfit, one thread")]
    for source in HEADLINE:
        race = search_race(source, options, target=1.8)
        yield replace(race, name=f"two threads: {source.name}", ours=two, rivals=lambda task: rivals)


def index(task, n_jobs=None):
    metric = nf.Minkowski(MINKOWSKI_P) if task.metric == "minkowski" else task.metric
    built = nf.Index(task.X, metric, n_jobs)
    return lambda Q: built.query(Q, task.k)[1]


def search_race(source, options, peers=search_peers, **rules):
    task = partial(source.task, options.shrink)
    return Race(source.name, task, ours(index), peers, judge=neighbour_judge, **rules)


def memory_of(source):
    def figures(task, ours, rival):
        results = len(task.Q) * task.k * 16  # a distance and a row number for each neighbour
        allowed = 3 * task.X.nbytes + results
        return [Figure(f"added memory: {source.name}", ours.added_bytes / 1e6, "MB", most=allowed / 1e6)]

    return figures
