"""Leave-one-out on a cluster: some training rows, each against all the others."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import dask
import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.dask.candidates import blocks, nearby_rows
from nearfit.dask.shards import Rows, Shards
from nearfit.dask.tasks import shared, task
from nearfit.neighbors.ensemble import Ensemble, Pools, View
from nearfit.neighbors.sample import Sample
from nearfit.neighbors.tuning import MAX_ROWS, Curve, leave_one_out, widening_search

T = TypeVar("T")


def choose_k(shards: Shards, view: View, ks: tuple[int, ...]) -> Curve:
    """Among `ks`, or if there are none, over a range that widens as need be."""
    score = partial(_curve, shards, view, shards.spread_rows(MAX_ROWS))
    return score(np.array(ks)) if ks else widening_search(score, len(shards) - 1)


def held_out_predictions(shards: Shards, view: View, scored: Rows) -> Floats:
    return np.concatenate(_by_blocks(shards, view, scored, partial(_predictions, view)))


def with_k(view: View, k: int) -> View:
    return replace(view, rules=(replace(view.rules[0], k=k),))


def _curve(shards: Shards, view: View, scored: Rows, ks: Ints) -> Curve:
    curves, weights = zip(*_by_blocks(shards, with_k(view, int(ks[-1])), scored, partial(_losses, view, ks)))
    losses = np.average([curve.losses for curve in curves], axis=0, weights=weights)
    return replace(curves[0], losses=losses, n_scored=len(scored))


def _by_blocks(shards: Shards, view: View, scored: Rows, use: Callable[[Sample, Ints], T]) -> tuple[T, ...]:
    """`use` gets a sample that holds a block of `scored` and its neighbours, and the block's places in it."""
    wider, results = with_k(view, view.k + 1), []  # each row will find itself
    for block in blocks(len(scored), wider):
        own = scored.take(np.arange(len(scored))[block])
        nearby = nearby_rows(shards.parts, wider, shared(own.sample.matrix))
        results.append(task(partial(_among, use, own), nearby))
    return dask.compute(*results)


def _among(use: Callable[[Sample, Ints], T], own: Rows, nearby: Rows) -> T:
    rows = Rows.joined([own, nearby])  # with ties="first", earlier copies may have crowded a row out
    numbers, first = np.unique(rows.numbers, return_index=True)
    return use(rows.sample.take(first), np.searchsorted(numbers, own.numbers))


def _losses(view: View, ks: Ints, sample: Sample, own: Ints) -> tuple[Curve, float]:
    curve = leave_one_out(Pools(sample, view.metric, view.axes), view.rules[0], ks, own)
    return curve, float(sample.weights[own].sum())


def _predictions(view: View, sample: Sample, own: Ints) -> Floats:
    return Ensemble(sample, [view]).forecast(sample.matrix[own], own).values
