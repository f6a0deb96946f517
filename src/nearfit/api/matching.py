"""A matching of treated rows to controls, as users hold it."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nearfit.api.arrays import is_frame
from nearfit.api.display import Result, records
from nearfit.arrays import Bools, Ints
from nearfit.data.encoder import term_label
from nearfit.errors import NearfitError, bad_value, row_number
from nearfit.io import DataFile
from nearfit.models.unsupervised.balance import COLUMNS, balance
from nearfit.models.unsupervised.matching import Matches, match
from nearfit.models.unsupervised.reference import Reference
from nearfit.options import Frame, as_distance
from nearfit.tables.columns import MISSING, UNSEEN, Column, as_categories, codes_in
from nearfit.tables.convert import to_column
from nearfit.tables.layout import align
from nearfit.tables.numerals import format_number
from nearfit.tables.table import Library, Table, to_frame
from nearfit.validation.wording import counted


class Matching(Result):
    """Pairs of a treated row and a control. Printing it shows the balance.

    Attributes
    ----------
    pairs : table
        `treated` and `control`, which are row numbers from 0, and `distance`.
    unmatched : array
        The treated rows that have no control.
    balance : table
        For each `term`, the two groups' means and their standardised difference (`smd`), before and after.

    Examples
    --------
    >>> controls, treated = {"age": [32, 36, 60]}, {"age": [30, 33, 80]}
    >>> matching = nf.Neighbors(controls, scale=False).match(treated, caliper=5)
    >>> matching.unmatched.tolist(), matching.balance["control_after"].to_list()
    ([2], [34.0])
    """

    def __init__(
        self, found: Matches, treated: Ints, n_controls: int, figures: Mapping[str, Any], library: Library
    ) -> None:
        self.unmatched = np.setdiff1d(treated, found.treated)
        self.pairs: Frame = to_frame(dict(zip(("treated", "control", "distance"), found)), library)
        self.balance: Frame = to_frame(figures, library)
        self._figures = figures
        self._counts = {
            "n_treated": len(treated),
            "n_matched": len(treated) - len(self.unmatched),
            "n_controls": n_controls,
            "n_controls_used": len(np.unique(found.controls)),
            "n_pairs": len(found.treated),
            "total_distance": float(found.distances.sum()),
        }

    def _facts(self) -> Mapping[str, Any]:
        return self._counts | {"unmatched": self.unmatched, "balance": records(self._figures)}

    def _text(self) -> str:
        counts = self._counts
        lines = [["", "Before:", "", "", "After:", "", ""], ["", *["treated", "control", "SMD"] * 2]]
        for line in records(self._figures):
            cells = (f"{line[c]:.3f}" if c.startswith("smd") else format_number(line[c], 4) for c in COLUMNS)
            lines.append([line["term"], *cells])
        title = (
            f"Matched {counts['n_matched']:,} of {counted(int(counts['n_treated']), 'treated row')} to "
            f"{counts['n_controls_used']:,} of {counted(int(counts['n_controls']), 'control')}."
        )
        legend = "SMD: the difference of the means, in standard deviations of the treated rows."
        return "\n".join([title, "", *align(lines, gap=2), "", legend])


def match_rows(
    reference: Reference,
    treated: Any,
    as_table: Callable[[Any], Table],
    k: int,
    caliper: float | None,
    replace: bool,
) -> Matching:
    if not isinstance(replace, bool | np.bool_):
        raise bad_value("replace", replace, "is neither True nor False. Choose one.")
    limit = np.inf if caliper is None else as_distance("caliper", caliper)
    library = reference.rows.table.library
    if isinstance(treated, str) and not os.path.lexists(os.path.expanduser(treated)):  # noqa: PTH111
        fault = f"is no file. For a column that marks the treated rows, pass its values: table[{treated!r}]."
        raise bad_value("treated", treated, fault)
    is_table = is_frame(treated) or isinstance(treated, str | os.PathLike | DataFile | Table)
    if is_table or np.ndim(treated) == 2:
        table = as_table(treated)
        queries, library = reference.encoder.encode(table), table.library
        own, others, controls = np.arange(len(queries)), np.arange(len(reference)), reference
    else:
        is_treated = _marked(reference, to_column(treated, "treated"))
        own, others = np.flatnonzero(is_treated), np.flatnonzero(~is_treated)
        queries, controls = reference.matrix[own], reference.take(others)
    if not (len(own) and len(others)):
        lacking = "control" if len(own) else "treated row"
        raise NearfitError(f"There is no {lacking}. Give at least one of each kind.", option="treated")
    found = match(controls, queries, k, limit, replace)
    figures = balance(reference.encoder, queries, controls.matrix, found)
    numbered = Matches(own[found.treated], others[found.controls], found.distances)
    return Matching(numbered, own, len(others), figures, library)


def _marked(reference: Reference, column: Column) -> Bools:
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
    is_treated, matrix = codes == 1, reference.matrix
    if len(codes) > 2 and 0 < is_treated.sum() < len(codes):
        mine, theirs = matrix[is_treated.argmax()], matrix[is_treated.argmin()]
        is_same = (matrix == np.where(is_treated[:, None], mine, theirs)).all(axis=0) & (mine != theirs)
        for term in reference.encoder.terms_of_columns[is_same]:
            label = term_label(reference.encoder.terms[term])
            raise NearfitError(
                f"{label} is the treatment itself, so no control can be like a treated row in it. "
                f"Leave it out of the formula: ~ . - {label}",
                column=label,
            )
    return is_treated
