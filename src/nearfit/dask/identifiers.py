"""Finding the columns that identify rows, without ever collecting their values."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearfit.dask.partitions import Partitions
from nearfit.dask.tasks import folded
from nearfit.data.identifiers import why_identifier
from nearfit.tables.columns import Kind
from nearfit.tables.contents import to_any_column


class Extent(NamedTuple):
    kinds: frozenset[Kind]
    low: float = np.inf
    high: float = -np.inf
    most_distinct: int = 0  # partitions may share values, so the true count may be lower


def identifiers(partitions: Partitions, names: Sequence[str]) -> dict[str, str]:
    """Each such column among `names`, and why."""
    frame = partitions.frame
    labels = {str(label): label for label in frame.columns}
    by_part = partitions.map_frames(partial(_extents, [labels[name] for name in names]))
    (extents,) = partitions.compute(folded(by_part, _joined))
    found = {}
    for name, (kinds, low, high, most_distinct) in zip(names, extents):
        kind: Kind = "text" if "text" in kinds else "integer" if kinds == {"integer"} else "real"
        why = partial(why_identifier, name, kind, int(partitions.lengths.sum()), (low, high))
        # The exact count takes a shuffle, and the bound clears most columns without one.
        if why(partial(int, most_distinct)) and (reason := why(partial(_n_distinct, frame[labels[name]]))):
            found[name] = reason
    return found


def _n_distinct(column: Any) -> int:
    # Plain tasks, because Dask's default shuffle logs a warning whenever it starts or ends.
    return len(column.dropna().drop_duplicates(split_out=True, shuffle_method="tasks"))


def _extents(labels: list, frame: pd.DataFrame) -> list[Extent]:
    return [_extent(frame[label].dropna(), str(label)) for label in labels]


def _extent(present: pd.Series, name: str) -> Extent:
    if present.empty:
        return Extent(frozenset())
    # The type is read from a few rows, because sorting a million names into levels takes seconds.
    kind = to_any_column(present.head(100), name).kind
    if kind == "integer":
        return Extent(frozenset([kind]), float(present.min()), float(present.max()), len(present))
    if kind == "vector":
        return Extent(frozenset())
    return Extent(frozenset([kind]), most_distinct=present.nunique() if kind == "text" else 0)


def _joined(by_part: list[list[Extent]]) -> list[Extent]:
    fields = (zip(*extents) for extents in zip(*by_part))
    return [Extent(frozenset().union(*k), min(low), max(high), sum(most)) for k, low, high, most in fields]
