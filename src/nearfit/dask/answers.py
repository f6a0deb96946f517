"""Lazy answers for a Dask frame of queries, with its partitions and its index."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from operator import add
from threading import Lock
from typing import Any, TypeAlias

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe import from_delayed
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed
from dask.tokenize import tokenize

from nearfit.arrays import Floats
from nearfit.dask.candidates import candidate_rows
from nearfit.dask.partitions import in_partition, parts_of, shared, task
from nearfit.dask.source import Shards
from nearfit.data.source import InMemory
from nearfit.io.inputs import as_table
from nearfit.models.knn import NeighborModel

Answer: TypeAlias = pd.Series | pd.DataFrame
_opening = Lock()

Graph = Callable[[int, Delayed], Delayed]


@dataclass(frozen=True)
class Question:
    """A call of a model's method on each partition, and how to label what it gives."""

    method: str
    options: Mapping[str, Any]
    labels: str | Sequence[Any] | None  # of a series, or of a frame's columns; None if it gives a frame

    def meta(self, model: Any, frame: Any) -> Answer:
        """The answer for no rows. It refuses mistakes at once, and calibrates before the model is sent."""
        return self.answer(model, make_meta(frame))

    def answer(self, model: Any, queries: pd.DataFrame) -> Answer:
        values = getattr(model, self.method)(queries, **self.options)
        if self.labels is None:
            return values.set_axis(queries.index)
        if isinstance(self.labels, str):
            return pd.Series(values, queries.index, values.dtype, self.labels)
        return pd.DataFrame(np.reshape(values, (len(queries), len(self.labels))), queries.index, self.labels)


@dataclass(frozen=True)
class Parcel:
    """A model on its way to the workers.

    Dask may drop a worker's copy between tasks, so each process keeps the last two that it opened, with
    the search structures that it has built.
    """

    token: str
    contents: bytes = field(compare=False, repr=False)

    @classmethod
    def of(cls, model: Any) -> "Parcel":
        contents = cloudpickle.dumps(model)
        return cls(tokenize(contents), contents)

    def open(self) -> Any:
        with _opening:
            return _opened(self)

    def __sizeof__(self) -> int:
        return len(self.contents)


def lazy_answers(question: Question, frame: Any, meta: Answer, model: Any) -> Any:
    """For a model that each worker can hold whole."""
    parcel = shared(Parcel.of(model))
    return frame.map_partitions(partial(_answer, question), parcel, meta=meta, enforce_metadata=False)


def lazy_pairs(question: Question, frame: Any, model: Any) -> Any:
    """For answers with any number of lines for each `query`, which counts over the whole frame.

    Not `by_partition`: Dask would apply `tail` to the frame first, and the count would start there.
    """
    meta, parcel = _pairs(question, make_meta(frame), model, 0), shared(Parcel.of(model))
    results, first_row = [], shared(0)
    for position, part in enumerate(parts_of(frame)):
        ask = partial(in_partition, position, partial(_pairs, question))
        results.append(task(ask, part, task(Parcel.open, parcel), first_row))
        first_row = task(add, first_row, task(len, part))
    return from_delayed(results, meta, frame.divisions, verify_meta=False)


def lazy_answers_from_shards(
    question: Question, frame: Any, meta: Answer, core: NeighborModel, wrap: Callable[[NeighborModel], Any]
) -> Any:
    """The model travels without its rows, and is lent those that are near each partition."""
    assert isinstance(core.source, Shards)
    parcel = shared(Parcel.of(replace(core, source=InMemory(core.source.example))))
    shards, searches = core.source.parts, core.method.searches

    def answer(position: int, part: Delayed) -> Delayed:
        nearby = candidate_rows(
            shards, searches, task(partial(in_partition, position, _encoded), parcel, part)
        )
        return task(partial(_answer_among, question, wrap), part, parcel, nearby)

    return by_partition(frame, answer, meta)


def _answer(question: Question, queries: pd.DataFrame, parcel: Parcel, partition_info: Any = None) -> Answer:
    return in_partition(partition_info["number"], question.answer, parcel.open(), queries)


def _pairs(question: Question, queries: pd.DataFrame, model: Any, first_row: int) -> pd.DataFrame:
    pairs = getattr(model, question.method)(queries, **question.options)
    return pairs.assign(query=pairs["query"] + first_row).set_axis(queries.index[pairs["query"]])


def _answer_among(
    question: Question, wrap: Callable, queries: pd.DataFrame, parcel: Parcel, nearby: InMemory
) -> Answer:
    return question.answer(wrap(replace(parcel.open(), source=nearby)), queries)


def _encoded(parcel: Parcel, queries: pd.DataFrame) -> Floats:
    return parcel.open().encoder.encode(as_table(queries))


@lru_cache(maxsize=2)
def _opened(parcel: Parcel) -> Any:
    return cloudpickle.loads(parcel.contents)


def by_partition(frame: Any, graph: Graph, meta: Any) -> Any:
    """`graph` gets each partition and its position."""
    return new_collection(_ByPartition(frame.expr, _Recipe(graph, meta)))


class _Recipe:
    def __init__(self, graph: Graph, meta: Any) -> None:
        self.graph, self.meta, self._token = graph, meta, os.urandom(16)

    def __dask_tokenize__(self) -> bytes:
        return self._token


class _ByPartition(Blockwise):
    """It becomes tasks only once Dask has settled the frame's partitions, which it may fuse or select."""

    _parameters = ["frame", "recipe"]  # noqa: RUF012

    @property
    def _meta(self) -> Any:
        return self.recipe.meta

    def _lower(self) -> Any:
        frame = new_collection(self.frame)
        results = [self.recipe.graph(position, part) for position, part in enumerate(parts_of(frame))]
        return dd.from_delayed(results, self._meta, frame.divisions, verify_meta=False).expr
