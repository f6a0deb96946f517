"""Encoded training rows, kept on the worker that read them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed

from nearfit.arrays import Bools, Floats, Ints
from nearfit.dask.problem import Reader, SpreadProblem
from nearfit.dask.quantiles import quantiles
from nearfit.dask.tasks import folded, task
from nearfit.data.encoding import Encoding
from nearfit.neighbors.aggregators import Aggregator
from nearfit.neighbors.ensemble import Pools, View
from nearfit.neighbors.sample import Sample
from nearfit.neighbors.scaling import QUARTILES, MatrixStatistics
from nearfit.neighbors.training import imputed
from nearfit.tables.table import Table

_INDEX_BYTES_PER_CELL, _INDEX_BYTES_PER_ROW = (
    6,
    16,
)  # a float32 tree and an int16 scan, which may both be built


@dataclass(frozen=True, eq=False)
class Rows:
    numbers: Ints  # in the whole frame, ascending
    sample: Sample

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Ints) -> "Rows":
        return Rows(self.numbers[rows], self.sample.take(rows))

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        arrays = ((p.numbers, p.sample.matrix, p.sample.targets, p.sample.weights) for p in parts)
        numbers, matrix, targets, weights = map(np.concatenate, zip(*arrays))
        return Rows(numbers, Sample(matrix, targets, parts[0].sample.n_classes, weights))

    def __sizeof__(self) -> int:
        """Dask places tasks, and spills to disk, by this."""
        sample = self.sample
        return sum(array.nbytes for array in (self.numbers, sample.matrix, sample.targets, sample.weights))


@dataclass(eq=False)
class Shard:
    """One partition's rows and their index. A shard that is spilled or moved builds its index again."""

    rows: Rows
    _pools: Pools | None = field(default=None, repr=False)

    def pools(self, view: View) -> Pools:
        """A shard belongs to one model, whose views differ only in k."""
        self._pools = self._pools or Pools(self.rows.sample, view.metric, view.axes)
        return self._pools

    def __reduce__(self) -> tuple:
        return Shard, (self.rows,)

    def __sizeof__(self) -> int:
        n, width = self.rows.sample.matrix.shape
        return self.rows.__sizeof__() + n * (_INDEX_BYTES_PER_CELL * width + _INDEX_BYTES_PER_ROW)


@dataclass(frozen=True, eq=False)
class Shards:
    """They also give the `scaling.Statistics` of all their rows."""

    parts: tuple[Delayed, ...]
    lengths: Ints
    medians: Floats
    summary: "_Summary"

    @classmethod
    def build(cls, problem: SpreadProblem, aggregator: Aggregator) -> "Shards":
        encoding, partitions = problem.outline.training.encoding, problem.partitions
        encoded = dask.persist(*partitions.map(partial(_encoded, problem.reader, encoding, aggregator)))
        medians = np.nan_to_num(quantiles(encoded, lambda rows: rows.sample.matrix, [0.5])[0])
        finish = partial(_finished, medians, problem.census.largest_weight)
        parts = [task(finish, *placed) for placed in zip(encoded, partitions.first_rows)]
        # Together, so that a shard is summarised before it can be spilled.
        parts, pending = dask.persist(parts, [task(partial(_summarised, medians), part) for part in parts])
        del encoded  # lets the workers drop each one as its shard is made
        by_part = dask.compute(*pending)
        summaries = [summary for summary in by_part if summary]
        lengths = np.array([summary.n for summary in summaries])
        return cls(tuple(compress(parts, by_part)), lengths, medians, _joined_summaries(summaries))

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def spread_rows(self, count: int) -> Rows:
        """Up to `count` rows, from each shard in proportion to its size."""
        counts = np.diff(np.r_[0, np.cumsum(self.lengths)] * min(count, len(self)) // len(self))
        picked = [task(_spread_rows, part, int(n)) for part, n in zip(self.parts, counts) if n]
        return folded(picked, Rows.joined).compute()

    def moments(self) -> tuple[Floats, Floats]:
        return self.medians + self.summary.mean, self.summary.norm / np.sqrt(max(1, len(self) - 1))

    def extremes(self) -> tuple[Floats, Floats]:
        return self.summary.low, self.summary.high

    def quartiles(self) -> Floats:
        return quantiles(self.parts, lambda shard: shard.rows.sample.matrix, QUARTILES)

    def is_constant(self) -> Bools:
        return self.summary.low == self.summary.high


class _Summary(NamedTuple):
    n: int
    mean: Floats  # less the median, or rounding it would cost timestamps their digits
    norm: Floats  # of the differences from the mean
    low: Floats
    high: Floats


def _encoded(reader: Reader, encoding: Encoding, aggregator: Aggregator, table: Table) -> Rows:
    """With its gaps still open."""
    training = reader.training(table, encoding)
    if not training.classes:
        aggregator.check_targets(training.targets, training.rows)
    matrix = np.empty((0, len(encoding.owners)))
    if len(training.rows):
        matrix, _ = encoding.encode(training.table, training.rows)
    return Rows(training.rows, Sample(matrix, training.targets, len(training.classes), training.weights))


def _finished(medians: Floats, largest_weight: float, rows: Rows, first: int) -> Shard:
    matrix, weights = imputed(rows.sample.matrix, medians), rows.sample.weights / largest_weight
    return Shard(Rows(first + rows.numbers, replace(rows.sample, matrix=matrix, weights=weights)))


def _spread_rows(shard: Shard, count: int) -> Rows:
    unkept = replace(shard.rows.sample)  # a copy, so that the shard does not cache an order of all its rows
    return shard.rows.take(np.sort(unkept.spread_rows(count)))


def _summarised(medians: Floats, shard: Shard) -> _Summary | None:
    matrix = shard.rows.sample.matrix
    if not len(matrix):
        return None
    mean, deviation = MatrixStatistics(matrix - medians).moments()
    norm = deviation * np.sqrt(len(matrix) - 1)
    return _Summary(len(matrix), mean, norm, *MatrixStatistics(matrix).extremes())


def _joined_summaries(summaries: list[_Summary]) -> _Summary:
    counts, means, norms, lows, highs = map(np.array, zip(*summaries))
    mean = counts / counts.sum() @ means
    norm = np.hypot.reduce([*norms, *(np.sqrt(counts)[:, None] * (means - mean))])  # squares could overflow
    return _Summary(int(counts.sum()), mean, norm, lows.min(axis=0), highs.max(axis=0))
