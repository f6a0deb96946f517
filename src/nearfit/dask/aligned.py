"""A result for each partition of a frame, by any graph, which Dask knows to be in the frame's own rows.

`from_delayed` would do but for that. Dask would then join the result to the frame by index, and the rows of
a frame from several files share their index, so `assign` would give them each other's answers.
"""

import os
from collections.abc import Callable
from typing import Any

import dask.dataframe as dd
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise
from dask.delayed import Delayed

from nearfit.dask.partitions import parts_of

Graph = Callable[[int, Delayed], Delayed]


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
