"""The table of peers for the bare search. Each gives the row numbers of the neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import product

import numpy as np

from benchmarks.entrants import SCAN, SCIKIT_LEARN, TREE, Entrant, Task, Trial
from benchmarks.machine import CORES, IS_X86
from benchmarks.oracle import MINKOWSKI_P, inverse_covariance
from benchmarks.workers import Library

# Gower's cases have ranges of 1, so any peer with Manhattan has Gower too.
_POWERS = {"euclidean": 2, "manhattan": 1, "gower": 1, "chebyshev": np.inf, "minkowski": MINKOWSKI_P}
_FEW_QUERIES = 1000  # up to here, one thread may beat several
_TREES_WIN_UP_TO = 10  # columns; this only decides who goes first


def _nearest_neighbors(module, algorithm, task, threads):
    options = {"metric": "manhattan" if task.metric == "gower" else task.metric}
    if task.metric == "minkowski":
        options["p"] = MINKOWSKI_P
    if task.metric == "mahalanobis":
        options["metric_params"] = {"VI": inverse_covariance(task.X)}
    searcher = import_module(module).NearestNeighbors(
        n_neighbors=task.k, algorithm=algorithm, n_jobs=threads, **options
    )
    searcher.fit(task.X)
    return lambda Q: searcher.kneighbors(Q)[1]


def _sklearn(algorithm):
    return partial(_nearest_neighbors, "sklearn.neighbors", algorithm)


def _intel(algorithm):
    return partial(_nearest_neighbors, "sklearnex.neighbors", algorithm)


def _faiss(uses_blas, task, threads):
    import faiss

    faiss.omp_set_num_threads(threads)
    faiss.cvar.distance_compute_blas_threshold = 0 if uses_blas else 2**31 - 1
    if task.metric == "cosine":
        directions = task.X.copy()
        faiss.normalize_L2(directions)  # a query's own length changes no order
        return lambda Q: faiss.knn(Q, directions, task.k, faiss.METRIC_INNER_PRODUCT)[1]
    power = _POWERS[task.metric]
    metric = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}.get(power, faiss.METRIC_Lp)
    return lambda Q: faiss.knn(Q, task.X, task.k, metric, power)[1]


def _scipy(task, threads):
    from scipy.spatial import cKDTree

    # Midpoint splits build faster than medians, and search as well.
    tree = cKDTree(task.X, _leaf_size(task), balanced_tree=False, compact_nodes=False)
    return lambda Q: tree.query(Q, task.k, p=_POWERS[task.metric], workers=threads)[1]


def _pykdtree(task, threads):
    from pykdtree.kdtree import KDTree

    tree = KDTree(task.X, _leaf_size(task))
    return lambda Q: tree.query(Q, task.k, sqr_dists=True)[1]


def _napf(task, threads):
    from napf import KDT

    tree = KDT(task.X, _POWERS[task.metric], _leaf_size(task), threads)
    return lambda Q: tree.knn_search(Q, task.k)[1]


def _leaf_size(task):
    return 16 if task.X.shape[1] <= 4 and task.k <= 10 else 32


@dataclass(frozen=True)
class Peer:
    name: str
    library: Library
    build: Callable
    trial: Trial
    metrics: tuple[str, ...]
    dtypes: tuple[str, ...] = ("float64",)
    takes_threads: bool = True


_INTEL, _FAISS = Library(("sklearnex.neighbors",)), Library(("faiss",))
_SCIPY, _NAPF = Library(("scipy.spatial",)), Library(("napf",))
_PYKDTREE = Library(("pykdtree.kdtree",))
_BOTH, _SINGLE = ("float32", "float64"), ("float32",)
_EUCLIDEAN, _NORMS = ("euclidean",), tuple(_POWERS)
_TRUE_METRICS = (*_NORMS, "mahalanobis", "haversine", "hamming")

PEERS = (
    Peer("pykdtree", _PYKDTREE, _pykdtree, TREE, _EUCLIDEAN, _BOTH, takes_threads=False),
    Peer("napf", _NAPF, _napf, TREE, ("euclidean", "manhattan", "gower"), _BOTH),
    Peer("Intel k-d", _INTEL, _intel("kd_tree"), TREE, _EUCLIDEAN, _BOTH),
    Peer("SciPy", _SCIPY, _scipy, TREE, _NORMS),
    Peer("scikit-learn k-d", SCIKIT_LEARN, _sklearn("kd_tree"), TREE, _NORMS),
    Peer("scikit-learn ball", SCIKIT_LEARN, _sklearn("ball_tree"), TREE, _TRUE_METRICS),
    Peer("Intel brute", _INTEL, _intel("brute"), SCAN, (*_NORMS, "cosine"), _BOTH),
    Peer("faiss BLAS", _FAISS, partial(_faiss, True), SCAN, ("euclidean", "cosine"), _SINGLE),
    Peer("faiss direct", _FAISS, partial(_faiss, False), SCAN, (*_NORMS, "cosine"), _SINGLE),
    Peer("scikit-learn brute", SCIKIT_LEARN, _sklearn("brute"), SCAN, (*_TRUE_METRICS, "cosine")),
)


def search_peers(task):
    """Every setting of every peer that has the task's metric."""
    thread_counts = (CORES, 1) if len(task.Q) <= _FEW_QUERIES and CORES > 1 else (CORES,)
    entrants = [
        Entrant(
            peer.name + " float32" * (dtype == "float32") + " serial" * (threads < CORES),
            peer.library,
            partial(peer.build, threads=threads),
            partial(Task.as_type, dtype=dtype),
            peer.trial,
        )
        for peer in PEERS
        for dtype, threads in product(peer.dtypes, thread_counts)
        if task.metric in peer.metrics and (peer.takes_threads or threads == CORES)
        if IS_X86 or peer.library is not _INTEL  # which exists for no other processor
    ]
    return likeliest_first(entrants, task)


def contenders(task):
    """The few settings that win races of this shape when all of them run."""
    width, is_far = task.X.shape[1], np.abs(task.Q[0]).max() > 1e4 * np.abs(task.X[0]).max()
    if is_far:  # float32 cannot rank the rows
        names = ("pykdtree", "napf") if width <= _TREES_WIN_UP_TO else ("Intel brute", "scikit-learn brute")
    elif task.metric == "manhattan":
        names = ("Intel brute float32", "faiss direct float32", "napf float32")
    elif len(task.Q) <= _FEW_QUERIES // 10:
        names = ("Intel brute float32", "faiss BLAS float32", "faiss direct float32", "pykdtree float32")
    elif width <= 5:
        names = ("pykdtree float32", "napf float32")
    elif width <= 2 * _TREES_WIN_UP_TO:
        names = ("Intel brute float32", "Intel k-d float32", "napf float32")
    else:
        names = ("Intel brute float32", "faiss BLAS float32", *["Intel k-d float32"] * (width <= 64))
    return [entrant for entrant in search_peers(task) if entrant.name.removesuffix(" serial") in names]


def likeliest_first(entrants, task):
    likeliest = TREE if task.X.shape[1] <= _TREES_WIN_UP_TO else SCAN
    return sorted(entrants, key=lambda entrant: entrant.trial != likeliest)
