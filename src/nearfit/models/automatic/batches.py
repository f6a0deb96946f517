"""The batches that a member trains on. A row's neighbours in training are the other rows of its batch."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from nearfit.arrays import Ints, Singles
from nearfit.models.automatic.canonical import CanonicalRows, drawn, stretches
from nearfit.search.duplicates import mixed

BATCH_ROWS = 256
_FEWEST_LOCAL = 10  # batches
_MOST_AT_RANDOM = 50  # batches in one pass
_ROWS_OF_A_CLASS = 4


def batches(
    canonical: CanonicalRows, rows: Ints, seed: int, places: Callable[[Ints], Singles]
) -> Iterator[Ints]:
    """Without end. In a long table most hold rows that are near each other, as the comparables will be."""
    n_batches = max(1, round(len(rows) / BATCH_ROWS))
    for turn in count():
        salt = np.array([(seed << 20) + turn])
        keys = mixed(canonical.hashes[rows] + mixed(salt))
        if n_batches >= _FEWEST_LOCAL and turn % 5:
            found = places(rows)
            sides = drawn(salt, 12 * found.shape[1]).reshape(12, -1).astype(np.float32) @ found.T
            parts = _halved(np.arange(len(rows)), n_batches, sides)
            yield from (rows[parts[i]] for i in np.argsort(mixed(salt + np.arange(n_batches))))
            continue
        if canonical.rows.n_classes and not canonical.n_guesses:  # or a row would seldom meet its own class
            labels = canonical.rows.labels[rows]
            n_bunches = np.bincount(labels)[labels] // _ROWS_OF_A_CLASS + 1
            keys = mixed((labels << 32) + keys % n_bunches + mixed(salt))
        # By ranges of the keys and not by rank, so that a row's batch does not depend on the other rows.
        homes = stretches(keys, n_batches)
        drawn_batches = (rows[homes == part] for part in range(min(n_batches, _MOST_AT_RANDOM)))
        yield from filter(len, drawn_batches)


def _halved(rows: Ints, n_parts: int, sides: np.ndarray) -> list[Ints]:
    """Split at the median along each direction in turn."""
    if n_parts == 1:
        return [rows]
    rows, n_first = rows[np.argsort(sides[0][rows])], n_parts // 2
    first, second = np.split(rows, [len(rows) * n_first // n_parts])
    return _halved(first, n_first, sides[1:]) + _halved(second, n_parts - n_first, sides[1:])
