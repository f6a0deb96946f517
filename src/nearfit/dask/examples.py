"""A few rows that have the types, the levels and the gaps of all the rows.

They are joined as Dask would join whole partitions, so they settle the order of levels, and a type on which
partitions differ, as computing the frame would.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from dask.delayed import Delayed

from nearfit.arrays import Ints
from nearfit.dask.partitions import Partitions
from nearfit.dask.tasks import folded
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.tables.columns import Categories, Column
from nearfit.tables.table import Table

MAX_LEVELS = 100_000


def examples(partitions: Partitions, pick: Callable[[Table], Ints]) -> Delayed:
    """A pandas frame of the rows that `pick` chooses, from each partition and again from what they chose."""
    return folded(partitions.map_frames(partial(_picked, pick)), partial(_picked_again, pick))


def one_of_each(columns: Iterable[tuple[str, Column]]) -> Ints:
    """For each labelled column, a row of each level, or one with a number, and a row with neither."""
    rows = [np.empty(0, np.int64)]
    for label, column in columns:
        marks = column.codes + 1 if isinstance(column, Categories) else column.missing.view(np.uint8)
        first = np.full(int(marks.max(initial=0)) + 1, len(marks))
        np.minimum.at(first, marks, np.arange(len(marks)))
        rows.append(first[first < len(marks)])
        if len(rows[-1]) > MAX_LEVELS + 1:
            raise NearfitError(
                f"{label} has over {MAX_LEVELS:,} levels, which is the limit on a Dask frame. "
                "Merge the rare ones, or leave it out of the formula."
            )
    return np.concatenate(rows)


def _picked(pick: Callable[[Table], Ints], frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[np.unique(pick(as_table(frame)))].reset_index(drop=True) if len(frame) else frame


def _picked_again(pick: Callable[[Table], Ints], frames: list[pd.DataFrame]) -> pd.DataFrame:
    # A frame from which nothing was picked may have any types.
    return _picked(pick, concat([frame for frame in frames if len(frame)] or frames[:1]))
