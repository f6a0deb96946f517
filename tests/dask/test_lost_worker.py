"""Dask redoes the work of a worker that is stopped in the middle of a run."""

import os
import signal
import time

import dask
import dask.dataframe as dd
from distributed import Event, futures_of
from numpy.testing import assert_allclose

import nearfit as nf


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_answers_survive_the_loss_of_a_worker_and_its_shards(client, table, queries, split):
    formula = "price ~ size + rooms + town"
    model = nf.knn(formula, split(table, *range(40, 400, 40)), k=5)
    reached, released = Event("reached", client), Event("released", client)

    def held_back(part):
        reached.set()
        released.wait(60)
        return part

    parts = [dask.delayed(queries[:30]), dask.delayed(held_back)(queries[30:])]
    running = client.compute(model.predict(dd.from_delayed(parts, queries[:0], verify_meta=False)))
    assert reached.wait(60)
    holders = client.who_has(futures_of(model.core.source.parts))
    address = next(workers[0] for workers in holders.values() if len(workers) == 1)
    nanny = next(n for n in client.cluster.workers.values() if n.worker_address == address)
    os.kill(nanny.pid, signal.SIGTERM)  # it hands no data over, and its nanny starts another
    wait_until(lambda: address not in client.nthreads())
    assert not running.done()
    released.set()
    assert_allclose(running.result(120), nf.knn(formula, table, k=5).predict(queries), rtol=1e-11)
    wait_until(lambda: len(client.nthreads()) == 2)
