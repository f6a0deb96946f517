"""Finding rows that were copied, as by a file appended twice or a join, so that they are held out together.

Equal rows need not be copies: a table of a few yes/no columns has many *repeats* by chance. So `are_copied`
estimates how many repeats chance would give each distinct row i. Let p[i, j] be the probability that another
row has the same value in column j, and m[i, j] the number of rows that differ from it in column j alone. Then

    expected[i] = max(n * product over j of p[i, j],  largest over j of m[i, j] * p[i, j] / (1 - p[i, j]))

The first estimate takes the columns to be independent. The second allows for columns that are not: where near
misses are common, so are exact hits. Repeats are copies if few were expected, and many more were found.

Copies may also differ a little, in the columns that a join added or by rounding. `coarsenings` proposes
changes that erase such differences, after which the same test applies.

Where the user's groups hold copies of each other's rows, as when a patient is entered twice, `regrouped`
joins them.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset, evenly, positions_in
from nearfit.data.ordering import cell_keys, keys_of, row_keys
from nearfit.data.source import RowSource
from nearfit.search.duplicates import find_copies, mixed

Coarsening = Callable[[Dataset], Dataset]  # a change to rows that erases small differences between them
ColumnChange = Callable[[Floats], Floats]

_TINY = 1e-300  # keeps the logarithm of 0 finite


# Copies and chance repeats.

_MIN_DISTINCT_ROWS = 20  # fewer cannot show how often values agree by chance
_MIN_COPIES = 5  # fewer copies than this count, or than the share of the rows below, mislead no score
_MIN_COPIED_SHARE = 0.02
_MAX_EXPECTED_REPEATS = 0.1  # a row that chance would repeat this many times is never called copied
_MIN_EXCESS_OVER_CHANCE = 3  # the repeats found must be this many times those expected
_MIN_DISAGREEMENT = 1e-3  # a floor on 1 - p, for a column that is nearly constant
# Targets are noisy if rows with equal predictors differ in them this often for each time that they agree.
_MIN_NOISY_RATIO = 1 / 4
_TARGET_AGREEMENT_FACTOR = 4  # allows for like rows sharing a target more often than any two rows do


def are_copied(distinct: Dataset, counts: Ints, n_rows: int) -> Bools:
    """Return which of the `distinct` rows owe their `counts` to copying, and not to chance.

    They may be a sample of a table of `n_rows` rows. Copies that are too few to mislead count as none.
    """
    none_copied = np.zeros(len(counts), bool)
    min_copies = max(_MIN_COPIES, _MIN_COPIED_SHARE * counts.sum())
    n_repeats = counts - 1
    if len(counts) < _MIN_DISTINCT_ROWS or n_repeats.sum() < min_copies:
        return none_copied

    expected = _expected_repeats(distinct, counts) * n_rows / counts.sum()
    is_rare = expected < _MAX_EXPECTED_REPEATS
    # Among many rows that are each unlikely to repeat, some do, so the total must be unlikely too.
    n_needed = max(min_copies, _MIN_EXCESS_OVER_CHANCE * expected[is_rare].sum())
    if n_repeats[is_rare].sum() >= n_needed:
        return is_rare & (n_repeats > 0)
    return none_copied


def _expected_repeats(distinct: Dataset, counts: Ints) -> Floats:
    """Return how many repeats chance would give each distinct row, by the formula atop this module."""
    keys = keys_of(distinct.cells)
    n_alike = _totals_by_key(keys, counts)  # the rows with the same predictors
    log_agreement = np.zeros(len(counts))
    from_near_misses = np.zeros(len(counts))
    for j, column in enumerate(distinct.cells.T):
        agreement = _agreement(column)
        log_agreement += np.log(np.maximum(agreement, _TINY))
        keys_without_column = keys - cell_keys(column, j)
        n_near_misses = _totals_by_key(keys_without_column, counts) - n_alike
        disagreement = np.maximum(1 - agreement, _MIN_DISAGREEMENT)
        from_near_misses = np.maximum(from_near_misses, n_near_misses * agreement / disagreement)
    if_independent = counts.sum() * np.exp(log_agreement)
    expected = np.maximum(if_independent, from_near_misses)

    # Where like rows often differ in their numeric targets, agreeing in those too is evidence of copying.
    has_numeric_targets = not distinct.n_classes and distinct.targets.size > 0
    n_differing_pairs = counts @ (n_alike - counts)
    n_agreeing_pairs = counts @ (counts - 1)
    if has_numeric_targets and n_differing_pairs >= _MIN_NOISY_RATIO * n_agreeing_pairs:
        target_agreement = _agreement(keys_of(distinct.targets))
        return expected * np.minimum(1, _TARGET_AGREEMENT_FACTOR * target_agreement)
    return expected


def _agreement(values: Floats | Ints) -> Floats:
    """Return the probability that another row has each row's value."""
    codes = _value_codes(values)
    sizes = np.bincount(codes)
    n_others = sizes[codes] - 1
    # A value that was seen once could still recur, about as often as this column's values do.
    share_recurring = (sizes > 1).mean()
    return np.maximum(n_others, share_recurring) / len(values)


def _totals_by_key(keys: Ints, counts: Ints) -> Floats:
    """Return, for each row, the sum of the counts of the rows that have its key."""
    codes = _value_codes(keys)
    return np.bincount(codes, counts).astype(np.float64)[codes]


def _value_codes(values: Floats | Ints) -> Ints:
    """Number the distinct values from 0. This hashes them, which is quicker than sorting."""
    if values.dtype.kind != "f":
        values = values // 2**11  # leaves the 53 bits of a key that a float can hold
    return find_copies(np.array(values, np.float64)[:, None]).point_of_row


# Copies that differ a little.


def coarsenings(sample: Dataset, may_be_rounded: bool) -> Iterator[Coarsening]:
    """Yield changes that may make more rows equal: zeroing the columns that a join added, and rounding.

    They are judged by `sample`, which has distinct rows in their content order.
    """
    joined_columns = _joined_columns(sample)
    if len(joined_columns):
        zeroings = dict.fromkeys(joined_columns.tolist(), np.zeros_like)
        yield partial(_with_changed_columns, zeroings)
    if may_be_rounded and isinstance(sample.matrix, np.ndarray):
        roundings = _column_roundings(sample)
        if roundings and _rounding_finds_copies(sample, _with_changed_columns(roundings, sample)):
            yield partial(_with_changed_columns, roundings)


def _with_changed_columns(changes: Mapping[int, ColumnChange], rows: Dataset) -> Dataset:
    """Return a copy of the rows with these columns changed. The targets are numbered after the matrix."""
    matrix = rows.matrix.copy()
    targets = rows.targets.copy()
    columns = [*matrix.T, *targets.T]
    for j, change in changes.items():
        columns[j][:] = change(columns[j])
    return replace(rows, matrix=matrix, targets=targets)


# Copies that a join left.

_MIN_MATCHES = 10  # the rows that must match an earlier one, for the columns that differ to be believed
_N_MATCHING_COLUMNS = 3  # rows are matched by each pair of so many columns, in case the join added one
_MAX_DIFFERING_SHARE = 0.1  # a column differs if more than this share of the matches disagree in it
_MIN_SHARED_COLUMNS = 3  # the informative columns in which the matches must agree
_MAX_CHANCE_AGREEMENT = 0.5  # a column is informative if two rows at random agree in it less often


def _joined_columns(sample: Dataset) -> Ints:
    """Return the columns in which otherwise equal rows differ, as a join to several records leaves them.

    Rows are matched by their targets and two of the most varied columns. The matches must then agree in at
    least as many informative columns as they differ in. The pair of columns that matches most rows decides.
    """
    cells = sample.cells
    joined = np.empty(0, np.int64)
    if cells.shape[1] <= _MIN_SHARED_COLUMNS or len(cells) < 2 or not sample.targets.size:
        return joined
    varied = _most_varied_columns(cells)
    if len(varied) < 2:
        return joined

    # In the content order, successive rows are as good as random pairs.
    chance_agreement = (cells[1:] == cells[:-1]).mean(axis=0)
    is_informative = chance_agreement < _MAX_CHANCE_AGREEMENT
    target_keys = mixed(keys_of(sample.targets))
    n_needed = _MIN_MATCHES
    for pair in combinations(varied, 2):
        later, earlier = _matches(keys_of(cells[:, pair]) + target_keys)
        if len(later) < n_needed:
            continue
        differs = (cells[later] != cells[earlier]).mean(axis=0) > _MAX_DIFFERING_SHARE
        n_shared = (~differs & is_informative).sum()
        if n_shared >= max(_MIN_SHARED_COLUMNS, differs.sum()):
            joined = np.flatnonzero(differs)
            n_needed = len(later) + 1
    return joined


def _most_varied_columns(cells: Floats) -> list[int]:
    """Return the columns with most distinct values, of those that repeat often enough to match rows by."""
    n_distinct = np.array([_value_codes(column).max() + 1 for column in cells.T])
    n_repeats = len(cells) - n_distinct
    usable = [j for j in np.argsort(n_repeats, kind="stable") if n_repeats[j] >= _MIN_MATCHES]
    return usable[:_N_MATCHING_COLUMNS]


def _matches(keys: Ints) -> tuple[Ints, Ints]:
    """Return the rows whose key an earlier row has, and for each of them the first row with that key."""
    _, first_of_key, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    first_of_row = first_of_key[key_of_row]
    later = np.flatnonzero(first_of_row != np.arange(len(keys)))
    return later, first_of_row[later]


# Copies that were rounded.

_ROWS_FOR_ROUNDING = 256  # enough to measure the shares below
# A rounding must fit this much more of a column than the next coarser one. Chance gives a tenth: the values
# whose last digit is 0.
_MIN_ROUNDED_SHARE = 0.16
_MAX_ROUNDED_SHARE = 0.9  # a rounding that fits this much of a column is just the column's precision
_MIN_PAIRING_OVER_CHANCE = 5  # see `_rounding_finds_copies`
_DECIMALS = np.arange(-1, 11)  # the numbers of decimals that are tried, from the coarsest
_DIGITS = np.arange(1, 16)  # and the numbers of significant digits
_FLOAT32_DIGITS = 7  # a value with more digits than this is taken to be a float32 that was written out
_FLOAT32_TEXT_DISCOUNT = 0.05  # nine digits only hint at float32, so their share counts for this much less
_POWERS_OF_TEN = 10.0 ** np.arange(23)  # those that a float holds exactly


def _column_roundings(sample: Dataset) -> dict[int, ColumnChange]:
    """Return the rounding of each partly rounded column, numbered as `_with_changed_columns` takes them."""
    rows = evenly(len(sample), _ROWS_FOR_ROUNDING)
    columns = np.hstack([sample.matrix[rows], sample.targets[rows]]).T
    roundings = map(_partial_rounding, columns)
    return {j: rounding for j, rounding in enumerate(roundings) if rounding}


def _rounding_finds_copies(given: Dataset, rounded: Dataset) -> bool:
    """Return whether rounding pairs precise rows with coarse ones far more often than with each other.

    A coarse row is one that the rounding leaves as it is. Chance would make both kinds of pair equally often:
    the test is `mixed_pairs / n_coarse >= factor * precise_pairs / n_precise`, with the divisions cleared.
    """
    keys = row_keys(rounded)
    is_coarse = keys == row_keys(given)
    key_of_row = np.unique(keys, return_inverse=True)[1]
    n_coarse = np.bincount(key_of_row, is_coarse)
    n_precise = np.bincount(key_of_row, ~is_coarse)
    mixed_pairs = n_precise @ n_coarse
    precise_pairs = n_precise @ (n_precise - 1)
    return bool(mixed_pairs * n_precise.sum() >= _MIN_PAIRING_OVER_CHANCE * precise_pairs * n_coarse.sum())


def _partial_rounding(values: Floats) -> ColumnChange | None:
    """Return the rounding that a good share of the values have had and the others have not, if any."""
    values = values[values != 0]
    if (values == np.floor(values)).all():
        return None

    # Each scale has the share of the values that a rounding leaves unchanged, from coarse roundings to fine.
    by_decimals = (_to_decimals(_DECIMALS[:, None], values) == values).mean(axis=1)
    by_digits = (_to_digits(_DIGITS[:, None], values) == values).mean(axis=1)
    # Float32 shows as itself, or once written as text, as seven to nine digits.
    six_digits = by_digits[6 - 1]
    nine_digits = by_digits[9 - 1]
    as_float32 = (_to_float32(values) == values).mean()
    by_float32 = np.array([six_digits, max(as_float32, nine_digits - _FLOAT32_TEXT_DISCOUNT)])

    # The right rounding fits many more values than the next coarser one on its scale does.
    scales = (by_decimals, by_digits, by_float32)
    gains = np.concatenate([np.diff(shares) * (shares[1:] < _MAX_ROUNDED_SHARE) for shares in scales])
    return _ROUNDINGS[gains.argmax()] if gains.max() >= _MIN_ROUNDED_SHARE else None


@np.errstate(over="ignore")
def _to_decimals(decimals: Ints, values: Floats) -> Floats:
    """Round as `np.round` does, but to a number of decimals that may differ from value to value."""
    # A negative power of ten is not exact, so one of these two is 1 and the other a positive power.
    up = _POWERS_OF_TEN.take(decimals, mode="clip")
    down = _POWERS_OF_TEN.take(-decimals, mode="clip")
    return np.rint(values * up / down) * down / up


def _to_digits(digits: Ints, values: Floats) -> Floats:
    """Round to a number of significant digits."""
    exponents = np.floor(np.log10(np.abs(values) + _TINY)).astype(np.int64)
    return _to_decimals(digits - 1 - exponents, values)


@np.errstate(over="ignore")
def _to_float32(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


# These are in the order of the gains in `_partial_rounding`, where the first step of each scale has none.
_ROUNDINGS: list[ColumnChange] = [
    *(partial(_to_decimals, decimals) for decimals in _DECIMALS[1:]),
    *(partial(_to_digits, digits) if digits <= _FLOAT32_DIGITS else _to_float32 for digits in _DIGITS[1:]),
    _to_float32,
]


# Groups that share copies.

_MAX_MERGED_SHARE = 0.5  # of the distinct rows. Holding out a larger group leaves too little to learn from.


def regrouped(source: RowSource, copy_keys: Callable[[Dataset], Ints]) -> RowSource:
    """Return the rows with groups such that all the rows of each key are in one.

    `copy_keys` gives rows keys that copies share. If no key spans two groups, the result is `source` itself.
    """

    def pairs_of(rows: Dataset) -> tuple[Ints, Ints]:
        return _distinct_pairs([(copy_keys(rows), rows.groups)])

    keys, groups = source.fold(pairs_of, _distinct_pairs)
    distinct_keys, key_codes = np.unique(keys, return_inverse=True)
    if len(distinct_keys) == len(keys):
        return source
    group_codes = np.unique(groups, return_inverse=True)[1]
    group_of_key = _group_of_each_key(key_codes, group_codes)

    def with_new_groups(rows: Dataset) -> Dataset:
        return replace(rows, groups=group_of_key[positions_in(distinct_keys, copy_keys(rows))])

    return source.map(with_new_groups).held()


def _distinct_pairs(parts: list[tuple[Ints, Any]]) -> tuple[Ints, Ints]:
    """Join (keys, groups) pairs of arrays into one that has each pair of a key and a group once."""
    keys, groups = map(np.concatenate, zip(*parts))
    firsts = np.unique(keys + mixed(groups), return_index=True)[1]
    return keys[firsts], groups[firsts]


def _group_of_each_key(keys: Ints, groups: Ints) -> Ints:
    """Return a new group for each key, from the distinct pairs of a key and a group, both numbered from 0."""
    from scipy.sparse import coo_array, csgraph

    # Merge the groups that a chain of copies links: the components of the graph of keys and groups.
    n_keys = keys.max() + 1
    n_nodes = n_keys + groups.max() + 1
    links = coo_array((np.ones(len(keys)), (keys, n_keys + groups)), (n_nodes, n_nodes))
    _, components = csgraph.connected_components(links, directed=False)
    merged = components[:n_keys].astype(np.int64)
    if np.bincount(merged).max() <= _MAX_MERGED_SHARE * n_keys:
        return merged

    # Otherwise each key goes to that one of its groups which has most rows of its own.
    is_unshared = np.bincount(keys)[keys] == 1
    n_own_rows = np.bincount(groups, is_unshared)
    by_preference = np.lexsort((groups, -n_own_rows[groups]))
    first_choices = np.unique(keys[by_preference], return_index=True)[1]
    chosen = groups[by_preference[first_choices]]
    # If that leaves a single group, nothing could be held out, so each key becomes a group.
    return chosen if np.ptp(chosen) else np.arange(n_keys)
