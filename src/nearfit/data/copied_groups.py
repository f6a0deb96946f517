"""Groups that hold copies of each other's rows, as when a patient is entered twice."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearfit.arrays import Ints
from nearfit.data.dataset import Dataset, positions_in
from nearfit.data.source import RowSource
from nearfit.search.duplicates import mixed


def regrouped(source: RowSource, keys_of: Callable[[Dataset], Ints]) -> RowSource:
    """With all the rows of each key in one group. Where that is so already, it is `source` itself."""
    keys, groups = source.fold(lambda rows: _distinct_pairs([(keys_of(rows), rows.groups)]), _distinct_pairs)
    known, codes = np.unique(keys, return_inverse=True)
    if len(known) == len(keys):
        return source
    homes = _homes(codes, np.unique(groups, return_inverse=True)[1])
    return source.map(lambda rows: replace(rows, groups=homes[positions_in(known, keys_of(rows))])).held()


def _distinct_pairs(parts: list[tuple[Ints, Any]]) -> tuple[Ints, Ints]:
    keys, groups = map(np.concatenate, zip(*parts))
    first = np.unique(keys + mixed(groups), return_index=True)[1]
    return keys[first], groups[first]


def _homes(keys: Ints, groups: Ints) -> Ints:
    """A group for each key, from the pairs of the two, both numbered from 0."""
    from scipy.sparse import coo_array, csgraph

    n_keys = keys.max() + 1
    links = coo_array((np.ones(len(keys)), (keys, n_keys + groups)), (n_keys + groups.max() + 1,) * 2)
    merged = csgraph.connected_components(links, directed=False)[1][:n_keys].astype(np.int64)
    if 2 * np.bincount(merged).max() <= n_keys:
        return merged
    # Merging would leave too little to learn from, so copies go to the group with most rows of its own.
    n_own = np.bincount(groups, np.bincount(keys)[keys] == 1)
    order = np.lexsort((groups, -n_own[groups]))
    homes = groups[order[np.unique(keys[order], return_index=True)[1]]]
    return homes if np.ptp(homes) else np.arange(n_keys)
