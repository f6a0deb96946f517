"""Match treated rows to controls, and measure the balance between the two groups as R's MatchIt does."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.encoder import Encoder, term_label
from nearfit.errors import NearfitError, bad_value, row_number
from nearfit.models.unsupervised.assignment import Assignment, empty_costs
from nearfit.models.unsupervised.reference import Reference, find_nearest
from nearfit.neighbors.metrics import Cosine
from nearfit.neighbors.neighborhood import RADIUS_SLACK
from nearfit.options import as_distance, as_k
from nearfit.runtime.progress import stage
from nearfit.search.duplicates import as_cells, find_copies
from nearfit.search.radius import check_room
from nearfit.tables.columns import MISSING, UNSEEN, Column, as_categories, codes_in, level_text
from nearfit.tables.table import Table

_FIRST_LISTED = 16  # controls for each treated row, beyond the k that it wants
_GROWTH = 4
# With one pair in so many listed, solving for all is quicker, if they are few.
_DENSE, _MOST_DENSE = 16, 2**24
_PAIR_BYTES = 64  # as found, and in the solver's lists with their room to grow

BALANCE_COLUMNS = (
    "treated_before",
    "control_before",
    "smd_before",
    "treated_after",
    "control_after",
    "smd_after",
)


class Matches(NamedTuple):
    """Pairs of a treated row and a control, ordered by treated row and then by distance."""

    treated: Ints
    controls: Ints
    distances: Floats

    def take(self, entries: Ints | Bools) -> "Matches":
        return Matches(self.treated[entries], self.controls[entries], self.distances[entries])


@dataclass(frozen=True, eq=False)
class MatchedRows:
    """The pairs of a matching, by the user's row numbers, and its balance."""

    pairs: Matches
    treated: Ints  # all of them, matched or not
    n_controls: int
    balance: dict[str, list | Floats]

    @property
    def unmatched(self) -> Ints:
        return np.setdiff1d(self.treated, self.pairs.treated)

    @property
    def counts(self) -> dict[str, float]:
        return {
            "n_treated": len(self.treated),
            "n_matched": len(self.treated) - len(self.unmatched),
            "n_controls": self.n_controls,
            "n_controls_used": len(np.unique(self.pairs.controls)),
            "n_pairs": len(self.pairs.treated),
            "total_distance": float(self.pairs.distances.sum()),
        }


def match_new(controls: Reference, table: Table, k: int, caliper: float | None, replace: bool) -> MatchedRows:
    """Match the rows of `table`, which are treated, to the reference rows."""
    return _match(controls, controls.encoder.encode(table), k, caliper, replace)


def match_marked(
    reference: Reference, marks: Column, k: int, caliper: float | None, replace: bool
) -> MatchedRows:
    """Match the reference rows that are marked as treated to the others."""
    is_treated = _read_marks(reference, marks)
    _refuse_treatment_as_term(reference, is_treated)
    treated = np.flatnonzero(is_treated)
    controls = np.flatnonzero(~is_treated)
    matched = _match(reference.take(controls), reference.matrix[treated], k, caliper, replace)
    pairs = Matches(treated[matched.pairs.treated], controls[matched.pairs.controls], matched.pairs.distances)
    return MatchedRows(pairs, treated, len(controls), matched.balance)


def _match(controls: Reference, treated: Floats, k: int, caliper: float | None, replace: bool) -> MatchedRows:
    if not isinstance(replace, bool | np.bool_):
        raise bad_value("replace", replace, "is neither True nor False. Choose one.")
    limit = np.inf if caliper is None else as_distance("caliper", caliper)
    if not (len(treated) and len(controls)):
        lacking = "control" if len(treated) else "treated row"
        raise NearfitError(f"There is no {lacking}. Give at least one of each kind.", option="treated")
    pairs = _find_pairs(controls, treated, k, limit, replace)
    balance = _balance(controls.encoder, treated, controls.matrix, pairs)
    return MatchedRows(pairs, np.arange(len(treated)), len(controls), balance)


def _read_marks(reference: Reference, column: Column) -> Bools:
    if len(column) != len(reference):
        fault = (
            f"The treatment has {len(column):,} values for {len(reference):,} rows. Give one for each row."
        )
        raise NearfitError(fault, option="treated")
    codes = codes_in(column, (False, True))
    if len(faults := np.flatnonzero((codes == MISSING) | (codes == UNSEEN))):
        found = as_categories(column.take(faults[:1]))
        shown = "missing" if found.missing[0] else repr(found.levels[found.codes[0]])
        raise NearfitError(
            f"The treatment is {shown} in row {row_number(faults[0])}. Give every row true or false, 1 or 0, "
            "or yes or no.",
            option="treated",
        )
    return codes == 1


def _refuse_treatment_as_term(reference: Reference, is_treated: Bools) -> None:
    """Refuse a term that has one value in all treated rows, and another in all controls."""
    if len(is_treated) <= 2 or is_treated.all() or not is_treated.any():
        return
    first_treated = reference.matrix[is_treated.argmax()]
    first_control = reference.matrix[is_treated.argmin()]
    first_of_group = np.where(is_treated[:, None], first_treated, first_control)
    is_treatment = (reference.matrix == first_of_group).all(axis=0) & (first_treated != first_control)
    is_treatment &= reference.encoder.is_predictor
    if is_treatment.any():
        label = term_label(reference.encoder.terms[reference.encoder.terms_of_columns[is_treatment.argmax()]])
        raise NearfitError(
            f"{label} is the treatment itself, so no control can be like a treated row in it. "
            f"Leave it out of the formula: ~ . - {label}",
            column=label,
        )


def _find_pairs(controls: Reference, treated: Floats, k: int, caliper: float, replace: bool) -> Matches:
    """Pair the treated rows with controls.

    A treated row gets fewer than k controls where the caliper, or their number, allows no more.
    """
    k = min(as_k(k), len(controls))
    caliper = caliper * RADIUS_SLACK
    if replace:
        return _within_caliper(*find_nearest(controls, treated, k), caliper)
    # Of several equally good matchings, the solver's choice depends on the order in which it meets the rows.
    keys = treated[:, controls.encoder.keys]
    order = np.lexsort(np.hstack([keys, as_cells(controls.index.points_of(treated))]).T)
    with stage("Matching", 1):
        ordered = treated[order]
        found = _after_copies(controls, ordered, k, caliper) or _optimal(controls, ordered, k, caliper)
    found = found._replace(treated=order[found.treated])
    return found.take(np.lexsort((found.distances, found.treated)))


def _within_caliper(distances: Floats, rows: Ints, caliper: float) -> Matches:
    """Return the pairs in (treated row, slot) arrays that the caliper and the restrictions allow."""
    is_near = (distances <= caliper) & (rows >= 0)
    return Matches(np.nonzero(is_near)[0], rows[is_near], distances[is_near])


def _after_copies(controls: Reference, treated: Floats, k: int, caliper: float) -> Matches | None:
    """Pair equal rows first, which spares the solver the many ties of coarse data.

    By the triangle inequality that costs nothing, provided that the rest can all be served. Under
    restrictions, an equal row may not qualify, or may be the only one that qualifies for another.
    """
    n = len(controls)
    if k * len(treated) > n or controls.rows.conditions or isinstance(controls.transform.metric, Cosine):
        return None
    points = find_copies(np.vstack([controls.matrix, treated])).point_of_row
    owners = np.arange(len(treated)).repeat(k)
    control_keys = _numbered(points[:n])
    treated_keys = _numbered(points[n:][owners])
    _, taken, served = np.intersect1d(control_keys, treated_keys, assume_unique=True, return_indices=True)
    waiting = np.delete(owners, served)
    if not len(served) or (len(waiting) and caliper < np.inf):
        return None
    found = Matches(owners[served], taken, np.zeros(len(taken)))
    if not len(waiting):
        return found
    spare = np.delete(np.arange(n), taken)
    rest = _optimal(controls.take(spare), treated[waiting], 1, caliper)
    return _joined([found, Matches(waiting[rest.treated], spare[rest.controls], rest.distances)])


def _joined(parts: list[Matches]) -> Matches:
    return Matches(*map(np.concatenate, zip(*parts)))


def _numbered(points: Ints) -> Ints:
    """Give one key to the first row at each point, another to the second, and so on."""
    order = np.argsort(points, kind="stable")
    keys = points << 32
    keys[order] += np.arange(len(points)) - np.searchsorted(points[order], points[order])
    return keys


def _optimal(controls: Reference, treated: Floats, k: int, caliper: float) -> Matches:
    """Make as many pairs as can be, with the least total distance, and without measuring every pair.

    Each treated row lists its nearest controls, and lists more only if the `Assignment` may need them.
    """
    n = len(controls)
    assignment = Assignment(len(treated), n, k)
    sizes = np.full(len(treated), min(n, k + _FIRST_LISTED))
    halfway = np.empty(len(treated))  # the distance at the middle of each list
    is_growing = np.ones(len(treated), bool)
    while True:
        n_listed = assignment.n_entries + sizes[is_growing].sum()
        is_dense = len(treated) * n < _DENSE * n_listed and k * len(treated) * n <= _MOST_DENSE
        remedy = "Give a narrow caliper, match with replacement, or match within groups of rows."
        check_room(None, k * len(treated) * n if is_dense else n_listed, remedy, _PAIR_BYTES)
        if is_dense:
            return _among_all_pairs(controls, treated, k, caliper)
        for size in np.unique(sizes[is_growing]):
            asked = np.flatnonzero(is_growing & (sizes == size))
            distances, rows = controls.index.nearest(treated[asked], int(size))
            is_allowed = (distances <= caliper) & (rows >= 0)
            assignment.extend(asked, rows, distances, is_allowed)
            halfway[asked] = np.where(is_allowed[:, -1] & (size < n), distances[:, size // 2], np.inf)
        is_short = assignment.solve()
        if not is_short.any():
            return Matches(*assignment.pairs())
        # A row that is halfway through its list is likely to be the next that runs short.
        is_growing = is_short | (assignment.outlays > halfway)
        sizes[is_growing] = np.minimum(sizes[is_growing] * _GROWTH, n)


def _among_all_pairs(controls: Reference, treated: Floats, k: int, caliper: float) -> Matches:
    """Find the best matching from the distance of every pair."""
    from scipy.optimize import linear_sum_assignment

    n = len(controls)
    listed = _within_caliper(*controls.index.nearest(treated, n), caliper)
    if not len(listed.treated):
        return listed
    columns = np.argsort(controls.rows.content_order.rows)[listed.controls]
    unit = min(listed.distances.max(), 1e300) or 1.0
    savings = np.zeros((k, len(treated), n))
    savings[:, listed.treated, columns] = empty_costs(len(treated), k) - np.minimum(
        listed.distances / unit, 1
    )
    by_place = savings.reshape(-1, n)
    places, taken = linear_sum_assignment(by_place, maximize=True)
    is_pair = by_place[places, taken] > 0
    owners = np.full(n, -1)
    owners[taken[is_pair]] = places[is_pair] % len(treated)
    return listed.take(owners[columns] == listed.treated)


def _balance(encoder: Encoder, treated: Floats, controls: Floats, found: Matches) -> dict[str, list | Floats]:
    """Return each term's means, and their difference in standard deviations of all the treated rows.

    After matching, a treated row counts once, and its controls count once between them.
    """
    counts = np.bincount(found.treated, minlength=len(treated))
    control_weights = np.bincount(found.controls, 1 / counts[found.treated], len(controls))
    groups: list[tuple[Floats, np.ndarray]] = [
        (treated, np.ones(len(treated))),
        (controls, np.ones(len(controls))),
        (treated, 1.0 * (counts > 0)),
        (controls, control_weights),
    ]
    labels = []
    parts = []
    with np.errstate(all="ignore"):  # with no pair, or no spread, there is no figure
        for j, names, is_coded in _balance_lines(encoder):
            n_levels = len(names) if is_coded else 0
            means = np.array([_group_means(rows[:, j], weights, n_levels) for rows, weights in groups])
            if is_coded:
                squares = [
                    len(rows) * shares * (1 - shares) for rows, shares in zip((treated, controls), means)
                ]
            else:
                squares = [len(rows) * np.var(rows[:, j] - rows[0, j]) for rows in (treated, controls)]
            is_binary = is_coded or all(np.isin(rows[:, j], (0, 1)).all() for rows in (treated, controls))
            spread = _spread(squares, len(treated), len(controls), is_binary)
            before, after = (np.where(a == b, 0, (a - b) / spread) for a, b in (means[:2], means[2:]))
            labels += names
            parts.append(np.array([*means[:2], before, *means[2:], after]))
    return {"term": labels} | dict(zip(BALANCE_COLUMNS, np.hstack(parts)))


def _balance_lines(encoder: Encoder) -> Iterator[tuple[int, list[str], bool]]:
    """Yield the matrix's columns in the formula's order, each with the labels of its lines."""
    part = 0
    in_order = np.argsort(encoder.owners, kind="stable")
    for j in in_order[encoder.is_predictor[in_order]].tolist():
        feature = encoder.features[encoder.owners[j]]
        if feature.kind == "words":  # a text has no mean
            continue
        if feature.is_coded:
            levels = [*map(level_text, feature.levels), *["missing"] * feature.has_missing]
            yield j, [f"{feature.label}: {level}" for level in levels], True
        else:
            part = part + 1 if feature.continues else 1
            suffix = ": missing" if j >= len(encoder.numbers) else f"[{part}]" * (feature.kind == "vector")
            yield j, [feature.label + suffix], False


def _group_means(values: Floats, mass: Floats, n_levels: int) -> Floats:
    """Return the mean, or each level's share."""
    if not n_levels:
        return np.array([values[0] + (values - values[0]) @ mass / mass.sum()])
    is_seen = values >= 0
    return np.bincount(values[is_seen].astype(np.int64), mass[is_seen], n_levels) / mass.sum()


def _spread(squares: list[Floats], n_treated: int, n_controls: int, is_binary: bool) -> Floats:
    """Return the treated rows' standard deviation, or where that is 0, the pooled one of both groups.

    `squares` holds each group's sum of squares about its own mean. As in MatchIt, the variance of a 0/1
    column is p(1 − p), which loses no degree of freedom to the mean.
    """
    treated_squares, control_squares = squares
    lost = 0 if is_binary else 1
    own = treated_squares / max(n_treated - lost, 1)
    pooled = (treated_squares + control_squares) / max(n_treated + n_controls - 2 * lost, 1)
    return np.sqrt(np.where(own > 0, own, pooled))
