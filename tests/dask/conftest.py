"""One cluster of two worker processes, and a table that is awkward to split."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def cluster_client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def in_this_process():
    """Far quicker than a cluster, which a test of each kind of task asks for as `client`."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def client(cluster_client, in_this_process):
    """The default only within a test, so that no others find it."""
    with cluster_client.as_current(), dask.config.set(scheduler="distributed"):
        yield cluster_client


@pytest.fixture(scope="session")
def split():
    def at(table, *cuts):
        """Partitions from cut to cut; a repeated cut makes an empty one."""
        parts = [dask.delayed(table.iloc[a:b]) for a, b in pairwise([0, *cuts, len(table)])]
        return dd.from_delayed(parts, table.iloc[:0], verify_meta=False)

    return at


@pytest.fixture(scope="session")
def table():
    """Coarse values tie often. Only the last rows have the town Ash, the class rare, or a gap in `size`."""
    rng, n = np.random.default_rng(0), 400
    table = pd.DataFrame(
        {
            "id": np.arange(n),
            "name": [f"row {i}" for i in range(n)],
            "size": rng.integers(0, 12, n) * 0.1 + 30,
            "rooms": rng.integers(1, 5, n),
            "town": rng.choice(["bath", "Cork", "derby"], n),
            "garden": rng.random(n) < 0.5,
            "state": pd.Categorical(rng.choice(["poor", "good"], n), ["poor", "fair", "good"], ordered=True),
            "built": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 3, n), "D"),
            "floors": 2.0,
            "w": rng.integers(0, 6, n) * 0.5,
        }
    )
    table["price"] = 5 * table["size"] + table["rooms"] + rng.normal(size=n)
    table["grade"] = np.where(table["price"] + rng.normal(size=n) > 155, "high", "low")
    table.loc[390:, "town"], table.loc[394:, "grade"] = "Ash", "rare"
    table.loc[380:386, "size"] = table.loc[[0, 1, 2, 77], "price"] = np.nan
    table.loc[[0, 1, 2, 90], "grade"] = table.loc[100:104, "town"] = None
    return table


@pytest.fixture(scope="session")
def frame(table, split):
    """An empty partition, one with no response, one smaller than any k, and two larger ones."""
    return split(table, 0, 3, 5, 290)


@pytest.fixture(scope="session")
def queries(table):
    queries = table.iloc[::7].copy()
    queries.loc[7, "town"], queries.loc[14, "size"], queries.loc[21, "rooms"] = "Ely", 99.0, None
    return queries.set_axis(queries.index[::-1] * 10)
