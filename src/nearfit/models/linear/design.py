"""The frozen recipe that turns any table into R's model matrix, a block of rows at a time.

Each variable has a coding, which gives its columns. A term's columns are the products of its variables'.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple, get_args

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.errors import NearfitError, row_number, suggest
from nearfit.formula import Terms, Variable
from nearfit.formula.values import numeric
from nearfit.tables.columns import (
    UNSEEN,
    Categories,
    Column,
    Kind,
    Label,
    NumberKind,
    Numbers,
    ReadKind,
    as_categories,
    codes_in,
    kind_to_read,
    level_text,
    numbers_in,
)
from nearfit.tables.table import Table

MAX_COEFFICIENTS = 5_000
BLOCK_CELLS = 2**16  # half a megabyte, which stays in the processor's cache through a QR
BLOCKS_PER_CHUNK = 32  # variables are evaluated for this many blocks at once, to spread Python's cost


@dataclass(frozen=True)
class Numeric:
    """The coding of numbers, which enter as they are. Only `poly` and splines have more than one suffix."""

    suffixes: tuple[str, ...]

    def names(self, full: bool) -> Sequence[str]:
        return self.suffixes

    def columns(self, values: Sequence[Floats], rows: slice, full: bool) -> Floats:
        return values[0][None, rows] if len(values) == 1 else np.array([column[rows] for column in values])


@dataclass(frozen=True)
class Factor:
    """The coding of categories.

    With `full`, each level has a 0/1 column. Otherwise there are contrasts: polynomial ones for ordered
    levels, or else treatment contrasts.
    """

    levels: tuple[Label, ...]
    ordered: bool

    def names(self, full: bool) -> Sequence[str]:
        if self.ordered and not full:
            return [f".{'LQC'[k - 1]}" if k <= 3 else f"^{k}" for k in range(1, len(self.levels))]
        return [level_text(level) for level in self.levels[0 if full else 1 :]]

    def columns(self, codes: Codes, rows: slice, full: bool) -> Floats:
        codes = codes[rows]
        if self.ordered and not full:
            columns = self._polynomials[:, codes]
        else:
            columns = (
                codes == np.arange(0 if full else 1, len(self.levels), dtype=np.int32)[:, None]
            ).astype(float)
        if codes.min() < 0:
            columns[:, codes < 0] = np.nan
        return columns

    @cached_property
    def _polynomials(self) -> Floats:
        # The eigenvectors of the recurrence's matrix are the polynomials' values. Orthogonalising the
        # powers of the scores instead loses every digit beyond some twenty levels.
        count = len(self.levels)
        degree = np.arange(1.0, count)
        recurrence = np.diag(degree * np.sqrt((count**2 - degree**2) / (16 * degree**2 - 4)), -1)
        vectors = np.linalg.eigh(recurrence).eigenvectors
        return vectors[1:] * np.sign(vectors[0])

    def check(self) -> None:
        if len(set(self.levels)) < max(2, len(self.levels)):
            raise NearfitError("A factor needs two or more distinct levels.")


Coding = Numeric | Factor


class Part(NamedTuple):
    """One variable's share in a term."""

    position: int  # among the variables
    coding: Coding
    full: bool


class Block(NamedTuple):
    """Some rows of the model matrix.

    `matrix` is (coefficients + 1, rows), and is the receiver's to overwrite.
    """

    rows: slice
    matrix: Floats


@dataclass(frozen=True, eq=False)
class Design:
    terms: Terms
    codings: tuple[Coding, ...]  # one for each of `terms.variables`
    kinds: tuple[tuple[str, Kind], ...]  # of every column that the model reads
    weights: str | None

    @property
    def response(self) -> Variable:
        return self.terms.responses[0]

    @property
    def response_label(self) -> str:
        labels = ", ".join(response.label for response in self.terms.responses)
        return f"cbind({labels})" if len(self.terms.responses) > 1 else labels

    @property
    def response_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for response in self.terms.responses for name in response.columns))

    @cached_property
    def predictor_columns(self) -> tuple[str, ...]:
        variables = (*self.terms.variables, *self.terms.offsets)
        return tuple(dict.fromkeys(name for variable in variables for name in variable.columns))

    @cached_property
    def reading_kinds(self) -> dict[str, ReadKind]:
        """How to read each column from a file, where a level may be spelt like a missing value."""
        levels: dict[str, tuple[Label, ...]] = defaultdict(tuple)
        for variable, coding in zip(self.terms.variables, self.codings):
            if isinstance(coding, Factor):
                levels[variable.columns[0]] += coding.levels
        return {name: kind_to_read(kind, levels[name]) for name, kind in self.kinds}

    @cached_property
    def term_labels(self) -> tuple[str, ...]:
        return tuple(":".join(variable.label for variable in term) for term in self.terms.terms)

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """The columns of each term."""
        widths = (math.prod(len(part.coding.names(part.full)) for part in term) for term in self._parts)
        return tuple(slice(*ends) for ends in pairwise(accumulate(widths, initial=int(self.terms.intercept))))

    @property
    def width(self) -> int:
        return self.spans[-1].stop if self.spans else int(self.terms.intercept)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names. In an interaction, the first variable changes fastest."""
        names = ["(Intercept)"] if self.terms.intercept else []
        for term, parts in zip(self.terms.terms, self._parts):
            each = [[v.label + name for name in part.coding.names(part.full)] for v, part in zip(term, parts)]
            names += (":".join(reversed(chosen)) for chosen in product(*reversed(each)))
        return tuple(names)

    @cached_property
    def _parts(self) -> list[list[Part]]:
        """The coding of each variable in each term.

        By R's rule, a factor is coded by contrasts if the rest of its term lies within an earlier term.
        """
        positions = {variable: position for position, variable in enumerate(self.terms.variables)}
        earlier: dict[int, set[int]] = defaultdict(set)  # the terms so far that hold each variable
        lacks_constant = not self.terms.intercept
        terms: list[list[Part]] = []
        for term in self.terms.terms:
            members = [positions[variable] for variable in term]
            parts = []
            for member in members:
                full = False
                if isinstance(self.codings[member], Factor):
                    holders = [earlier[other] for other in members if other != member]
                    full = lacks_constant or (bool(holders) and not set.intersection(*holders))
                    lacks_constant = False
                parts.append(Part(member, self.codings[member], full))
            for member in members:
                earlier[member].add(len(terms))
            terms.append(parts)
        return terms

    @property
    def block_rows(self) -> int:
        return max(BLOCK_CELLS // (self.width + 1), 2 * (self.width + 1))

    def with_terms(self, positions: Sequence[int]) -> "Design":
        """Return a smaller model of the same rows, with the same intercept and offsets."""
        terms = replace(self.terms, terms=tuple(self.terms.terms[position] for position in positions))
        codings = dict(zip(self.terms.variables, self.codings))
        return replace(self, terms=terms, codings=tuple(codings[variable] for variable in terms.variables))

    def conform(self, table: Table, names: tuple[str, ...]) -> Table:
        """Return some columns of new data, in the types and units that they had in training."""
        kinds = dict(self.kinds)
        return Table(names, [_conformed(table[name], kinds[name], name) for name in names], table.n_rows)

    def blocks(self, table: Table, with_response: bool = True, size: int | None = None) -> Iterator[Block]:
        """Yield the model matrix in blocks of rows.

        The last matrix column is the response, or else zero, less the offsets.
        """
        size = size or self.block_rows
        for first in range(0, table.n_rows, size * BLOCKS_PER_CHUNK):
            chunk = table.take(slice(first, first + size * BLOCKS_PER_CHUNK))
            values = [
                _values(v, coding, chunk, first) for v, coding in zip(self.terms.variables, self.codings)
            ]
            target = numbers_of(self.response, chunk) if with_response else np.zeros(chunk.n_rows)
            for offset in self.terms.offsets:
                target = target - numbers_of(offset, chunk)
            for start in range(0, chunk.n_rows, size):
                rows = slice(start, min(start + size, chunk.n_rows))
                yield Block(slice(first + start, first + rows.stop), self._matrix(values, target, rows))

    @np.errstate(over="ignore", invalid="ignore")  # the receivers refuse what is not finite
    def _matrix(self, values: list[Any], target: Floats, rows: slice) -> Floats:
        matrix = np.empty((self.width + 1, rows.stop - rows.start))
        matrix[: int(self.terms.intercept)] = 1
        for span, parts in zip(self.spans, self._parts):
            columns, *others = [coding.columns(values[i], rows, full) for i, coding, full in parts]
            for other in others:
                columns = (other[:, None] * columns).reshape(-1, matrix.shape[1])
            matrix[span] = columns
        matrix[-1] = target[rows]
        return matrix

    def check(self) -> None:
        read = {*self.predictor_columns, *self.response_columns, self.weights} - {None}
        if len(self.codings) != len(self.terms.variables) or read != dict(self.kinds).keys():
            raise NearfitError("The design does not match its formula.")
        if self.width > MAX_COEFFICIENTS:
            label, span = max(
                zip(self.term_labels, self.spans), key=lambda term: term[1].stop - term[1].start
            )
            raise NearfitError(
                f"The model needs {self.width:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. The "
                f"largest term, {label}, takes {span.stop - span.start:,}. Remove terms, as in '. - {label}'."
            )


def numbers_of(variable: Variable, table: Table) -> Floats:
    """Compute a response or an offset, with logicals as 0 and 1."""
    return numeric(variable.evaluate(table)[0][1])


def _conformed(column: Column, kind: Any, name: str) -> Column:
    if kind in get_args(NumberKind):
        remainders = column.remainders if isinstance(column, Numbers) else None
        return Numbers(numbers_in(column, kind, name), "real" if kind == "integer" else kind, remainders)
    if kind == "logical":
        return Categories(_known_codes(column, Factor((False, True), False), name, 0), (False, True), kind)
    return column


def _values(variable: Variable, coding: Coding, chunk: Table, first_row: int) -> Any:
    columns = [column for _, column in variable.evaluate(chunk)]
    if isinstance(coding, Factor):
        return _known_codes(columns[0], coding, variable.label, first_row)
    if len(columns) != len(coding.suffixes):
        raise NearfitError(f"{variable.label} does not match its coding. Fit the model again.")
    return [numeric(column) for column in columns]


def _known_codes(column: Column, factor: Factor, label: str, first_row: int) -> Any:
    codes = codes_in(column, factor.levels)
    if codes.min(initial=0) == UNSEEN:
        row = int(codes.argmin())
        column = as_categories(column)
        level = level_text(column.levels[column.codes[row]])
        raise NearfitError(
            f"Row {row_number(first_row + row)} has the level {level!r} of {label}, "
            f"which the model never saw, so it has no coefficient. "
            + suggest(level, map(level_text, factor.levels)),
        )
    return codes
