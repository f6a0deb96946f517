"""Every row's 15 nearest others, against the approximate searches that people use for that.

Each entrant lists 16 rows for a row, since the peers count the row itself among its neighbours.
"""

import math
from functools import partial

import numpy as np

import nearfit as nf
from benchmarks import real
from benchmarks import synthetic as data
from benchmarks.cases import Race
from benchmarks.entrants import Entrant, Task, ours
from benchmarks.machine import CORES
from benchmarks.oracle import neighbour_judge
from benchmarks.synthetic import Synthetic
from benchmarks.workers import Library

N_OTHERS = 15
N_CHECKED = 300  # rows, which measure a recall to within about 0.01
HNSW_LINKS, IVF_PROBES = 32, 8

GENERATED = (
    Synthetic(data.sheets, 100_000, 50),
    Synthetic(data.sheets, 400_000, 50),
    Synthetic(data.sheets, 100_000, 100),
    Synthetic(data.clustered, 100_000, 50),
    Synthetic(data.overlapping, 200_000, 30),
    Synthetic(data.overlapping, 50_000, 50),
)
MILLION = Synthetic(data.sheets, 1_000_000, 50)

_PYNNDESCENT = Library(("pynndescent",), compiles=True)
_FAISS = Library(("faiss",))


def cases(options):
    return [_race(source, options) for source in (*GENERATED, *real.graph_tables(options.data))]


def million(options):
    return [_race(MILLION, options)]


def _race(source, options):
    return Race(
        f"graph: {source.name}",
        partial(_task, source, options.shrink),
        ours(_ours),
        lambda task: [_peer("pynndescent", _PYNNDESCENT, _pynndescent)],
        judge=neighbour_judge,
        also_shown=[_peer("faiss HNSW", _FAISS, _hnsw), _peer("faiss IVF", _FAISS, _ivf)],
    )


def _task(source, shrink):
    X = source.task(shrink).X
    return Task(X, X, k=N_OTHERS + 1, n_checked=N_CHECKED)


def _peer(name, library, build):
    return Entrant(name, library, build, partial(Task.as_type, dtype=np.float32), is_approximate=True)


def _ours(task):
    search = nf.NearestNeighbors(n_neighbors=task.k - 1, scale=False).fit(task.X)
    return lambda Q: np.column_stack([np.arange(len(Q)), search.kneighbors()[1]])


def _pynndescent(task):
    from pynndescent import NNDescent

    built = NNDescent(task.X, n_neighbors=task.k)
    return lambda Q: built.neighbor_graph[0]


def _hnsw(task):
    import faiss

    return _searched_by_faiss(faiss.IndexHNSWFlat(task.X.shape[1], HNSW_LINKS), task)


def _ivf(task):
    import faiss

    n_rows, width = task.X.shape
    index = faiss.index_factory(width, f"IVF{math.isqrt(n_rows)},Flat")
    index.cp.min_points_per_centroid = 1  # it only decides when to warn, as the small warm-up would
    index.nprobe = IVF_PROBES
    return _searched_by_faiss(index, task)


def _searched_by_faiss(index, task):
    import faiss

    faiss.omp_set_num_threads(CORES)
    index.train(task.X)
    index.add(task.X)
    return lambda Q: index.search(Q, task.k)[1]
