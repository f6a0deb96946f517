"""Training rows that no worker can hold: `python -m benchmarks.cluster [--rows N]`.

Fits and predicts from Parquet with one worker and then with two, each of one thread, and checks the answers
against distances that plain NumPy measures to every row.
"""

import argparse
import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose

import nearfit as nf

FEATURES = [f"x{j}" for j in range(8)]
SLOPES = np.arange(1.0, len(FEATURES) + 1)
BYTES_PER_ROW = 8 * (len(FEATURES) + 1)
PARTITION_ROWS = 250_000
K, CHECKED_QUERIES = 10, 10
MB = 10**6
CLIENT_TARGET_MB, SPEED_UP_TARGET = 500, 1.6


@dataclass(frozen=True)
class Run:
    seconds: dict[str, float]
    predictions: np.ndarray
    estimates: np.ndarray


def simulate(seed, n_rows):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, len(FEATURES))), columns=FEATURES)
    return table.assign(y=table.to_numpy() @ SLOPES + rng.normal(size=n_rows))


def write_partition(folder, number, n_rows):
    simulate(number + 1, n_rows).to_parquet(folder / f"{number:05}.parquet")


@contextmanager
def cluster_of(n_workers, limit_mb, scratch):
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit=limit_mb * MB,
        local_directory=scratch,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs="ERROR",
    )
    with cluster, Client(cluster) as client:
        yield client


def write_table(folder, n_rows):
    sizes = np.diff([*range(0, n_rows, PARTITION_ROWS), n_rows]).tolist()
    dask.compute(*(dask.delayed(write_partition)(folder, number, size) for number, size in enumerate(sizes)))


def warm_up():
    """Imports and compiling happen once in a worker's life, and are no part of its throughput."""
    table = simulate(0, 50_000)
    nf.knn("y ~ .", table, k=K).predict(table[:5000])
    nf.lm("y ~ .", table)


def measure(client, folder, queries):
    wait([client.submit(warm_up, workers=[worker], pure=False) for worker in client.nthreads()])
    frame, seconds = dd.read_parquet(folder), {}

    def timed(name, work):
        start = time.perf_counter()
        result = work()
        seconds[name] = time.perf_counter() - start
        return result

    fit = timed("lm", lambda: nf.lm("y ~ .", frame))
    model = timed("knn fit", lambda: nf.knn("y ~ .", frame, k=K))
    predictions = timed("knn predict", lambda: model.predict(queries))
    seconds["knn in all"] = seconds["knn fit"] + seconds["knn predict"]
    return Run(seconds, predictions, fit.coef_table()["estimate"].to_numpy())


def nearest_in_partition(queries, spread, part):
    """(squared distance or target, query, K)."""
    points, found = part[FEATURES].to_numpy(), []
    for query in queries:
        squared = (((points - query) / spread) ** 2).sum(axis=1)
        rows = np.argsort(squared)[:K]
        found.append([squared[rows], part["y"].to_numpy()[rows]])
    return np.swapaxes(found, 0, 1)


def naive_predictions(folder, queries):
    frame = dd.read_parquet(folder)
    search = partial(
        nearest_in_partition, queries[FEATURES].to_numpy(), frame.std().compute()[FEATURES].values
    )
    squared, targets = np.concatenate(dask.compute(*map(dask.delayed(search), frame.to_delayed())), axis=2)
    return np.take_along_axis(targets, np.argsort(squared)[:, :K], axis=1).mean(axis=1)


def check(one, two, expected, n_rows):
    assert_allclose(two.predictions[: len(expected)], expected, rtol=1e-9)
    assert_allclose(one.predictions, two.predictions, rtol=1e-9)
    assert_allclose(one.estimates, two.estimates, atol=1e-9)
    assert_allclose(two.estimates, [0, *SLOPES], atol=6 / np.sqrt(n_rows))  # six standard errors


def client_peak_mb():
    """The scheduler of a `LocalCluster` is in this process, so it counts too."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB


def report(one, two, n_rows, n_queries):
    print(f"{'':12}{'1 worker':>10}{'2 workers':>11}{'speed-up':>10}")
    for name, alone in one.seconds.items():
        print(f"{name:12}{alone:9.1f}s{two.seconds[name]:10.1f}s{alone / two.seconds[name]:9.2f}×")
    print(f"Target for knn in all: {SPEED_UP_TARGET}×. For each of two workers:")
    for name in ("lm", "knn fit"):
        print(f"  {name}: {n_rows / two.seconds[name] / 2:,.0f} rows a second")
    visits = n_queries * -(-n_rows // PARTITION_ROWS) / two.seconds["knn predict"] / 2
    print(f"  knn predict: {visits:,.0f} searches of a partition a second, reloading and indexing included")
    print(f"Client's peak memory: {client_peak_mb():.0f} MB (target: under {CLIENT_TARGET_MB})")
    print(f"Both runs agree, and {CHECKED_QUERIES} predictions equal those from measuring every row.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--memory-limit", type=int, default=1200, help="of each worker, in MB")
    options = parser.parse_args()
    print(
        f"{options.rows:,} rows of {len(FEATURES)} features ({options.rows * BYTES_PER_ROW / MB:,.0f} MB), "
        f"{options.queries:,} queries, k = {K}, {options.memory_limit:,} MB for each worker"
    )
    queries = simulate(0, options.queries)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "table")
        folder.mkdir()
        with cluster_of(2, options.memory_limit, scratch) as client:
            write_table(folder, options.rows)
            two = measure(client, folder, queries)
            expected = naive_predictions(folder, queries[:CHECKED_QUERIES])
        with cluster_of(1, options.memory_limit, scratch) as client:
            one = measure(client, folder, queries)
    check(one, two, expected, options.rows)
    report(one, two, options.rows, options.queries)


if __name__ == "__main__":
    main()
