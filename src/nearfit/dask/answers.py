"""Lazy answers for a Dask frame of queries, with its partitions and its index."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from operator import add
from threading import Lock
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise, DelayedsExpr
from dask.dataframe.dask_expr.io._delayed import FromDelayed, identity
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef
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
    classes: Sequence[Any] = ()  # that its `prediction` can hold, if they are text or other objects

    def meta(self, model: Any, frame: Any) -> Answer:
        """Return the answer for no rows.

        That refuses mistakes at once, and calibrates before the model is sent.
        """
        return self.answer(model, make_meta(frame))

    def answer(self, model: Any, queries: pd.DataFrame) -> Answer:
        values = getattr(model, self.method)(queries, **self.options)
        answer = self._labelled(values, queries.index)
        if not self.classes:
            return answer
        # Dask cannot tell the type of a column of objects, and then cannot write it to Parquet.
        is_text = all(isinstance(label, str) for label in self.classes)
        return answer.astype({"prediction": "string" if is_text else pd.Series(self.classes).dtype})

    def _labelled(self, values: Any, index: pd.Index) -> Answer:
        if self.labels is None:
            return values.set_axis(index)
        if isinstance(self.labels, str):
            return pd.Series(values, index, values.dtype, self.labels)
        return pd.DataFrame(np.reshape(values, (len(index), len(self.labels))), index, self.labels)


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
    """Answer each partition with a model that each worker can hold whole."""
    parcel = shared(Parcel.of(model))
    return frame.map_partitions(partial(_answer, question), parcel, meta=meta, enforce_metadata=False)


def lazy_pairs(question: Question, frame: Any, model: Any, lend: Graph | None = None) -> Any:
    """Give answers with any number of lines for each `query`, which counts over the whole frame.

    A model whose rows lie on the workers needs `lend`, from `lender`.
    Not `by_partition`: Dask would apply `tail` to the frame first, and the count would start there.
    """
    meta = _pairs(question, make_meta(frame), model, 0)
    parcel = None if lend else shared(Parcel.of(model))
    results = []
    first_row = shared(0)
    for position, part in enumerate(parts_of(frame)):
        ask = partial(in_partition, position, partial(_pairs, question))
        opened = lend(position, part) if lend else task(Parcel.open, parcel)
        results.append(task(ask, part, opened, first_row))
        first_row = task(add, first_row, task(len, part))
    return new_collection(_FromResults.of(results, meta, frame.divisions))


def lazy_answers_from_shards(question: Question, frame: Any, meta: Answer, lend: Graph) -> Any:
    """Answer with a model whose training rows lie on the workers. `lend` is from `lender`."""

    def answer(position: int, part: Delayed) -> Delayed:
        return task(question.answer, lend(position, part), part)

    return by_partition(frame, answer, meta)


def lender(core: NeighborModel, wrap: Callable[[NeighborModel], Any]) -> Graph:
    """Return the graph that gives a model for each partition of queries, as `wrap` makes it from its core.

    The model travels without its rows, and is lent those that are near the partition.
    """
    assert isinstance(core.source, Shards)
    parcel = shared(Parcel.of(replace(core, source=InMemory(core.source.example))))
    wrapper = shared(wrap)
    shards = core.source.parts
    searches = core.method.searches

    def lend(position: int, part: Delayed) -> Delayed:
        queries = task(partial(in_partition, position, _encoded), parcel, part)
        return task(_among, wrapper, parcel, candidate_rows(shards, searches, queries))

    return lend


def _answer(question: Question, queries: pd.DataFrame, parcel: Parcel, partition_info: Any = None) -> Answer:
    return in_partition(partition_info["number"], question.answer, parcel.open(), queries)


def _pairs(question: Question, queries: pd.DataFrame, model: Any, first_row: int) -> pd.DataFrame:
    pairs = getattr(model, question.method)(queries, **question.options)
    return pairs.assign(query=pairs["query"] + first_row).set_axis(queries.index[pairs["query"]])


def _among(wrap: Callable, parcel: Parcel, nearby: InMemory) -> Any:
    return wrap(replace(parcel.open(), source=nearby))


def _encoded(parcel: Parcel, queries: pd.DataFrame) -> Floats:
    model = parcel.open()
    return model.encode(as_table(queries, dict(model.encoder.kinds)))


@lru_cache(maxsize=2)
def _opened(parcel: Parcel) -> Any:
    return cloudpickle.loads(parcel.contents)


def by_partition(frame: Any, graph: Graph, meta: Any) -> Any:
    """Give a result for each partition of a frame, which Dask knows to be in the frame's own rows.

    `graph` gets each partition and its position. With `from_delayed`, Dask would join the result to the frame
    by index. The rows of a frame from several files share their index, so `assign` would give them each
    other's answers.
    """
    return new_collection(_ByPartition(frame.expr, _Recipe(graph, meta)))


class _Recipe:
    def __init__(self, graph: Graph, meta: Any) -> None:
        self.graph = graph
        self.meta = meta
        self._token = os.urandom(16)

    def __dask_tokenize__(self) -> bytes:
        return self._token


class _ByPartition(Blockwise):
    """An expression that becomes tasks only once Dask has settled the frame's partitions, which it may fuse
    or select.
    """

    _parameters = ["frame", "recipe"]  # noqa: RUF012

    @property
    def _meta(self) -> Any:
        return self.recipe.meta

    def _lower(self) -> Any:
        frame = new_collection(self.frame)
        results = [self.recipe.graph(position, part) for position, part in enumerate(parts_of(frame))]
        return _FromResults.of(results, self._meta, frame.divisions)


class _FromResults(FromDelayed):
    """The frame that `from_delayed` gives with `verify_meta=False`, in a form that can become an array.

    Dask's own makes each partition an alias, whose key is lost when it is fused with a later step.
    """

    @classmethod
    def of(cls, results: Sequence[Delayed], meta: Answer, divisions: tuple) -> "_FromResults":
        return cls(DelayedsExpr(*results), meta, divisions, False)

    def _filtered_task(self, name: Any, index: int) -> Task:
        return Task(name, identity, TaskRef((self.operands[0]._name, index)))
