"""The frozen encoding from a table to the matrix in which neighbours are sought.

Each *term* of the formula gives one or more *features*: one for `area` or `log(price)`, two for `poly(x, 2)`,
and one for each part of a vector or a place. The matrix has a row for each row of the table, and four blocks
of columns:

    numbers   one for each feature that is not coded. A missing value is filled with the training median.
    flags     one for each of those that had missing values in training: 1 where it is missing, or else 0.
    keys      those that the restrictions compare (see `restrictions`). They are not predictors or features.
    codes     one for each coded feature, however many levels it has. Its values run from 0 to n_levels - 1.

So `~ area + town + age`, where some ages are missing, gives the columns area, age, "age is missing" and town.

An `Encoder` holds all that this takes, as `encoder_fitting` learned it, so new rows are encoded just as the
training rows were. A float matrix whose columns are all used as they are is its own encoding, and so is a
sparse matrix. Those two skip the work by column.

A text is one of the numbers, as its fingerprint (see `nearfit.text.cells`). In the automatic model it has a
`Scorer` instead, and gives one feature for each score, and one more if its phrases count as levels too.

What differs between kinds of feature is in the section "Kinds of feature" below.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, get_args

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.response import Response
from nearfit.data.restrictions import Condition, Restriction, restricted_columns
from nearfit.errors import NearfitError, row_number
from nearfit.formula import Variable
from nearfit.search.matrices import checked_floats, is_sparse, stacked
from nearfit.tables.columns import (
    MISSING,
    UNSEEN,
    Categories,
    Column,
    Kind,
    Label,
    NumberKind,
    Numbers,
    ReadKind,
    Vectors,
    codes_in,
    numbers_in,
)
from nearfit.tables.table import MatrixColumns, Table
from nearfit.text.cells import Fingerprints, TextMatrix, as_texts, folded_levels
from nearfit.text.scores import Scorer

Term = tuple[Variable, ...]
FeatureKind = Kind | Literal["vector", "words", "score"]
NO_OWNER = -1  # stands for the feature, or the term, of a key
LARGEST = 1e300  # the largest size of a value in the matrix, which leaves room for sums and differences


@dataclass(frozen=True)
class Feature:
    """A feature is one column that a term gives: its only one, a power of a `poly`, or a part of a vector.

    The parts of a vector or a place have one label, one scale and one flag between them.
    """

    term: int  # the position of its term in `Encoder.terms`
    label: str
    kind: FeatureKind
    levels: tuple[Label, ...] = ()
    has_missing: bool = False  # training had a missing value
    is_empty: bool = False  # training had no value, so it counts for nothing
    continues: bool = False  # it is a later part of a vector that an earlier feature began

    @property
    def is_coded(self) -> bool:
        """A coded feature has levels with no order, so two of its values are only equal or different."""
        return _ENCODINGS[self.kind].is_coded

    def values(self, column: Column) -> np.ndarray:
        """Return this feature's column of the matrix, with NaN where a number is missing."""
        return _ENCODINGS[self.kind].values(self, column)

    def is_unknown(self, column: Column) -> Bools:
        """Return which cells have a level that training never had, or are missing where it had none."""
        is_unknown = np.zeros(len(column), bool)
        if self.continues:  # the vector's first part answers for it
            return is_unknown
        if self.levels:
            is_unknown |= codes_in(column, self.levels) == UNSEEN
        if not self.has_missing:
            is_unknown |= column.missing
        return is_unknown


# Kinds of feature.
#
# A kind of column becomes features in three steps, which are all in this section:
#
# 1. `evaluate_term` splits a term into columns of single values.
# 2. `describe_features` gives each column a kind, whose `_Encoding.learn` says what to keep from training.
# 3. That kind's `_Encoding.values` turns a column of any table into a column of the matrix.
#
# A new kind needs a name in `FeatureKind` and in the schema of model files, an `_Encoding` listed in
# `_ENCODINGS`, and, if a cell gives several numbers, a case in steps 1 and 2 as vectors have. The kind that
# is called "text" is for strings that are levels. Free text is "words", until it has a "score".


class _Encoding:
    """An encoding says how features of one kind are learned and become values. This one is for numbers."""

    is_coded = False  # whether the values go in the matrix's block of codes, and not that of numbers

    def learn(self, feature: Feature, column: Any, term: Term, part: int) -> Feature:
        """Return `feature` with what it must keep from training. `column` is number `part` of its term's."""
        return feature

    def values(self, feature: Feature, column: Column) -> np.ndarray:
        """Return the feature's column of the matrix."""
        return numbers_in(column, feature.kind, feature.label)  # type: ignore[arg-type]


class _OrderedEncoding(_Encoding):
    """An ordered level becomes a number: its rank. A level that training never had counts as missing."""

    def learn(self, feature: Feature, column: Categories, term: Term, part: int) -> Feature:
        # A level that no row has still has a rank, which keeps those on each side of it apart.
        return replace(feature, levels=column.as_learned(keep_empty=True).levels)

    def values(self, feature: Feature, column: Column) -> np.ndarray:
        ranks = codes_in(column, feature.levels)
        return np.where(ranks < 0, np.nan, ranks)


class _CodedEncoding(_Encoding):
    """A level becomes its code. Missing is one more level if training had it; any other code is negative."""

    is_coded = True

    def learn(self, feature: Feature, column: Categories, term: Term, part: int) -> Feature:
        return replace(feature, levels=column.as_learned().sorted().levels)

    def values(self, feature: Feature, column: Column) -> np.ndarray:
        codes = codes_in(column, feature.levels)
        if feature.has_missing:
            return np.where(codes == MISSING, len(feature.levels), codes)
        return codes


class _VectorEncoding(_Encoding):
    """Each part of a vector or a place is a number, and all the parts have their term's label."""

    def learn(self, feature: Feature, column: Numbers, term: Term, part: int) -> Feature:
        return replace(feature, label=term_label(term), continues=part > 0)


_ENCODINGS: dict[FeatureKind, _Encoding] = {
    **dict.fromkeys(get_args(NumberKind), _Encoding()),
    "ordered": _OrderedEncoding(),
    "text": _CodedEncoding(),
    "logical": _CodedEncoding(),
    "category": _CodedEncoding(),
    "vector": _VectorEncoding(),
    "words": _Encoding(),
    "score": _Encoding(),
}
_PLAIN_KINDS = ("real", "integer")  # a float matrix already holds these as they are encoded


def evaluate_term(term: Term, table: Table) -> list[tuple[str, Column]]:
    """Return the columns that a term gives for a table, one for each of its features, with their labels."""
    if len(term) > 1:
        return [(term_label(term), _interaction(term, table))]
    variable = term[0]
    if variable.is_text:
        return [(term_label(term), Fingerprints.of(texts_of(term, table)))]
    if variable.name is not None:
        column = table.any_column(variable.name)
        if isinstance(column, Vectors):
            return [(variable.name, part) for part in _vector_parts(column, table.n_rows)]
    label = variable.name or variable.label
    return [(label + suffix, column) for suffix, column in variable.evaluate(table)]


def texts_of(term: Term, table: Table) -> Categories:
    """Return the cells of a term that counts by its words."""
    name = bare_name(term)
    if name is not None and name not in table:
        raise NearfitError(
            f"The table has no column {name!r}, whose text the model uses. Add the column, or fit the model "
            f"again with `- {term[0].label}` in its formula.",
            column=name,
        )
    ((_, column),) = term[0].evaluate(table)
    return as_texts(column, term_label(term))


def scored_features(position: int, scorer: Scorer, texts: Categories) -> list[Feature]:
    """Return the features of a text that has scores. `texts` must show what `describe_features` needs."""
    first = Feature(position, scorer.label, "score", has_missing=bool(texts.missing.any()))
    features = [replace(first, continues=part > 0) for part in range(scorer.n_scores)]
    if scorer.has_levels:
        features.append(replace(first, kind="text", levels=tuple(sorted(folded_levels(texts).levels))))
    return features


def describe_features(
    terms: Sequence[Term], table: Table, scorers: Sequence[Scorer] = ()
) -> tuple[Feature, ...]:
    """Return the features of terms whose variables are frozen.

    `table` must show every level of each column, and a missing value if the column has any.
    """
    features = []
    scorer_by_label = {scorer.label: scorer for scorer in scorers}
    for position, term in enumerate(terms):
        if scorer := scorer_by_label.get(term_label(term)):
            features += scored_features(position, scorer, texts_of(term, table))
            continue
        if len(term) == 1 and term[0].is_text:
            features.append(Feature(position, term_label(term), "words"))
            continue
        is_vector = _is_vector(term, table)
        for part, (label, column) in enumerate(evaluate_term(term, table)):
            kind: FeatureKind = "vector" if is_vector else column.kind
            n_missing = int(column.missing.sum())
            feature = Feature(
                position, label, kind, has_missing=n_missing > 0, is_empty=n_missing == len(column)
            )
            features.append(_ENCODINGS[kind].learn(feature, column, term, part))
    return tuple(features)


def _is_vector(term: Term, table: Table) -> bool:
    name = bare_name(term)
    return is_place(term[0]) if name is None else table.any_column(name).kind == "vector"


def _vector_parts(vectors: Vectors, n_rows: int) -> list[Numbers]:
    if is_sparse(vectors.values):
        # A sparse matrix is its own encoding, and one feature of zeros stands for it.
        return [Numbers(np.zeros(n_rows))]
    return [Numbers(part) for part in np.ascontiguousarray(vectors.values.T)]


def _interaction(term: Term, table: Table) -> Numbers:
    """Return the product of a term's variables, each of which must give one column of numbers."""
    product = np.ones(table.n_rows)
    for variable in term:
        (_, column), *more = variable.evaluate(table)
        has_levels = isinstance(column, Categories) and not column.missing.all()
        if more or has_levels:
            raise NearfitError(
                f"Nearest neighbours can multiply only plain numbers, and {term_label(term)} is not such a "
                "product. They find interactions by themselves, so join the columns with + instead."
            )
        with np.errstate(all="ignore"):
            product = product * numbers_in(column, "real", variable.label)
    return Numbers(product)


# The encoder.


class Medians:
    """The medians of the matrix's columns are found when first needed, since most tables miss no value."""

    def __init__(self, values: Floats | Callable[[], Floats]) -> None:
        """Take the medians themselves, or a function that finds them."""
        self._values = values

    @property
    def values(self) -> Floats:
        """There is one for each column of the matrix. That of a column with no value is 0."""
        values = self._values  # read once, since another thread may replace it
        if callable(values):
            values = np.nan_to_num(values())
            self._values = values
        return values

    def __reduce__(self) -> tuple:
        return Medians, (self.values,)


@dataclass(frozen=True)
class Omissions:
    """Omissions are the rows and columns of the table that the model is without."""

    n_without_response: int = 0
    n_weightless: int = 0
    columns: tuple[tuple[str, str], ...] = ()  # the name of each, and why it was left out
    in_reading: tuple[str, ...] = ()  # what the file's reader left out or converted
    n_removed: int = 0  # the rows that were removed after the fit

    @property
    def rows(self) -> str:
        """This phrase counts the dropped rows, as in "3 without a response and 1 of weight 0"."""
        reasons = [(self.n_without_response, "without a response"), (self.n_weightless, "of weight 0")]
        return " and ".join(f"{count:,} {reason}" for count, reason in reasons if count)


@dataclass(frozen=True, eq=False)
class Encoder:
    """An encoder turns any table with the training table's columns into a matrix.

    A draft has only the fields up to `restrictions`. `encoder_fitting` learns the others from the rows.
    """

    formula: str
    response: Response
    terms: tuple[Term, ...]
    kept: tuple[str, ...] = ()  # columns that are shown with the rows, and are no predictors
    omissions: Omissions = Omissions()
    restrictions: tuple[Restriction, ...] = ()  # on which rows may be neighbours
    features: tuple[Feature, ...] = ()
    kinds: tuple[tuple[str, ReadKind | None], ...] = ()  # how to read each source column from a file
    verbatim: tuple[str, ...] = ()  # the source columns that the matrix holds as they are
    sparse_width: int = 0  # the width of the only column, if that is a sparse matrix
    medians: Medians = field(default_factory=lambda: Medians(np.empty(0)))
    scorers: tuple[Scorer, ...] = ()  # for the text that the automatic model uses

    def encode(self, table: Table) -> Floats:
        """Return the matrix of new rows, with their missing values filled."""
        matrix, has_missing = self._matrix(table)
        return self.filled(matrix) if has_missing else matrix

    def encoded(self, rows: Dataset) -> Dataset:
        """Return training rows with their matrix, in which missing numbers are still NaN.

        The result shares no memory with the user's table.
        """
        matrix, _ = self._matrix(rows.table, rows.numbers)
        rest = rows.table.snapshot(name for name in self.shown if name not in self._verbatim)
        return replace(rows, matrix=matrix, table=rest, n_levels=self.n_levels, conditions=self.conditions)

    def filled(self, matrix: Floats) -> Floats:
        """Return a copy of the matrix with each NaN replaced by the median of its column."""
        filled = matrix.copy()
        np.copyto(filled, self.medians.values, where=np.isnan(matrix))
        return filled

    def table_of(self, rows: Dataset) -> Table:
        """Return the user's own values in encoded rows, from their table and their matrix."""
        is_all_in_matrix = self.shown == self._plain_names == self.verbatim
        if is_all_in_matrix and all(kind == "real" for _, kind in self.kinds):
            return Table(self.shown, MatrixColumns(rows.matrix), len(rows), rows.table.library)
        columns: list[Column | Vectors] = []
        for name in self.shown:
            if name in self._verbatim:
                j, kind = self._verbatim[name]
                columns.append(Numbers(rows.matrix[:, j], kind))
            else:
                columns.append(rows.table.any_column(name))
        return Table(self.shown, columns, len(rows), rows.table.library)

    def unknown_cells(self, table: Table) -> tuple[Bools, Bools]:
        """Return two (row, feature) masks: the cells like nothing in training, and the missing ones."""
        pairs = [(f.is_unknown(c), c.missing) for f, c in zip(self.features, self._columns(table))]
        unknown, missing = np.array(pairs).transpose(1, 2, 0)
        return unknown, missing

    def is_missing(self, matrix: Floats) -> Bools:
        """Return which (row, feature) cells of encoded training rows were missing."""
        is_missing = np.zeros((len(matrix), len(self.features)), bool)
        _, flags, _, codes = np.hsplit(matrix, [len(self.numbers), self.keys.start, self.keys.stop])
        is_missing[:, self.flagged] = flags > 0
        is_missing[:, self.coded] = codes == [len(self.features[i].levels) for i in self.coded]
        return is_missing

    @cached_property
    def timeline(self) -> int | None:
        """The timeline is this column of the matrix, if it is a predictor as it stands."""
        names = [bare_name(self.terms[self.features[i].term]) for i in self.numbers]
        name = self.response.time_column
        return names.index(name) if name is not None and name in names else None

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The sources are the columns of the table that the terms or the restrictions read."""
        return tuple(dict.fromkeys([*source_columns(self.terms), *restricted_columns(self.restrictions)]))

    @cached_property
    def shown(self) -> tuple[str, ...]:
        """The columns that are shown with a training row are those kept, and then the sources."""
        return tuple(dict.fromkeys([*self.kept, *self.sources]))

    @cached_property
    def numbers(self) -> list[int]:
        """These positions in `features` are those of the matrix's block of numbers."""
        return [i for i, feature in enumerate(self.features) if not feature.is_coded]

    @cached_property
    def flagged(self) -> list[int]:
        """These positions in `features` are those of the matrix's block of flags."""
        return [i for i in self.numbers if self.features[i].has_missing and not self.features[i].continues]

    @cached_property
    def coded(self) -> list[int]:
        """These positions in `features` are those of the matrix's block of codes."""
        return [i for i, feature in enumerate(self.features) if feature.is_coded]

    @cached_property
    def keys(self) -> range:
        """These columns of the matrix are its block of keys."""
        start = len(self.numbers) + len(self.flagged)
        return range(start, start + sum(restriction.width for restriction in self.restrictions))

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """The conditions are the restrictions in terms of the matrix."""
        starts = accumulate((each.width for each in self.restrictions), initial=self.keys.start)
        return tuple(each.condition(start) for each, start in zip(self.restrictions, starts))

    @cached_property
    def is_predictor(self) -> Bools:
        """Every column of the matrix is a predictor, except for the keys."""
        return self.owners != NO_OWNER

    @property
    def n_levels(self) -> tuple[int, ...]:
        """Each column of codes has this many levels. Missing, if training had it, is the last."""
        return tuple(len(self.features[i].levels) + self.features[i].has_missing for i in self.coded)

    @cached_property
    def owners(self) -> Ints:
        """The owner of a column of the matrix is the position of the feature behind it, or `NO_OWNER`."""
        return np.array([*self.numbers, *self.flagged, *[NO_OWNER] * len(self.keys), *self.coded], np.int64)

    @cached_property
    def terms_of_columns(self) -> Ints:
        """Each column of the matrix comes from the term at this position in `terms`, or has `NO_OWNER`."""
        terms = np.array([feature.term for feature in self.features])
        return np.where(self.is_predictor, terms[self.owners], NO_OWNER)

    @cached_property
    def vectors(self) -> list[Ints]:
        """Each vector or place has these columns in the matrix's block of numbers."""
        terms = sorted({feature.term for feature in self.features if feature.kind == "vector"})
        terms_of_numbers = self.terms_of_columns[: len(self.numbers)]
        return [np.flatnonzero(terms_of_numbers == term) for term in terms]

    @cached_property
    def text_columns(self) -> tuple[int, ...]:
        """These columns of the matrix hold the fingerprints of texts."""
        return tuple(j for j, i in enumerate(self.numbers) if self.features[i].kind == "words")

    @cached_property
    def _verbatim(self) -> dict[str, tuple]:
        """This maps the name of each verbatim column to its column in the matrix and its kind."""
        names = set(self.verbatim)
        number_features = (self.features[i] for i in self.numbers)
        return {
            feature.label: (j, feature.kind)
            for j, feature in enumerate(number_features)
            if feature.label in names and bare_name(self.terms[feature.term]) is not None
        }

    @cached_property
    def _plain_names(self) -> tuple[str, ...] | None:
        """A float matrix of the columns with these names is its own encoding. None means that none is."""
        is_plain = all(feature.kind in _PLAIN_KINDS for feature in self.features) and not self.flagged
        is_bare = all(bare_name(term) is not None for term in self.terms)
        return self.sources if is_plain and is_bare and not self.restrictions else None

    def _matrix(self, table: Table, numbers: Ints | None = None) -> tuple[Floats, bool]:
        """Return the matrix of a table, and whether NaN is left in it.

        Training rows come with their `numbers`, and never share memory with the table. New rows may.
        """
        if self.sparse_width:
            return self._sparse(table), False
        is_shared = isinstance(table.columns, MatrixColumns) and table.names == self._plain_names
        columns = [] if is_shared else list(self._columns(table, numbers))
        matrix = table.columns.matrix if is_shared else self._stacked(table, columns)  # type: ignore[attr-defined]
        matrix, is_finite = checked_floats(matrix, copy=is_shared and numbers is not None, largest=LARGEST)
        if not is_finite:
            self._refuse_infinite(matrix, numbers)
        if self.text_columns:
            matrix = TextMatrix.of(
                matrix, [column.texts for column in columns if isinstance(column, Fingerprints)]
            )
        return matrix, not is_finite

    def _stacked(self, table: Table, columns: list[Column]) -> Floats:
        """Encode each feature, and lay out the blocks of the matrix."""
        pairs = zip(self.features, columns, strict=True)
        values = [feature.values(column) for feature, column in pairs]
        numbers = [values[i] for i in self.numbers]
        flags = [np.isnan(values[i]) for i in self.flagged]
        keys = [key for restriction in self.restrictions for key in restriction.values(table)]
        codes = [values[i] for i in self.coded]
        return stacked([*numbers, *flags, *keys, *codes])

    def _refuse_infinite(self, matrix: Floats, numbers: Ints | None) -> None:
        """Raise an error for the first value beyond ±`LARGEST`, if there is one."""
        infinite = np.argwhere(np.abs(matrix) > LARGEST)
        if not len(infinite):
            return
        row, column = infinite[0]
        label = self.features[self.owners[column]].label
        if column in self.keys:
            key_labels = [each.label for each in self.restrictions for _ in range(each.width)]
            label = key_labels[column - self.keys.start]
        raise NearfitError(
            f"Column {label!r} is infinite, or beyond ±{LARGEST:g}, in row "
            f"{row_number(row) if numbers is None else numbers[row]}. "
            "Correct the value, or make it a missing one.",
            column=label,
        )

    def _sparse(self, table: Table) -> Floats:
        """Return the sparse matrix that is the table's only predictor."""
        values: Any = getattr(table.any_column(self.sources[0]), "values", None)
        if not is_sparse(values) or values.shape[1] != self.sparse_width:
            raise NearfitError(
                f"The model needs a sparse matrix of {self.sparse_width:,} columns. Pass it one."
            )
        return values

    def _columns(self, table: Table, numbers: Ints | None = None) -> Iterator[Column]:
        """Yield the table's column for each feature. Training rows come with their `numbers`."""
        first_feature = 0
        for term, width in zip(self.terms, self._widths):
            # A term that was empty in training is not read, so new tables need not have its columns.
            is_read = not self.features[first_feature].is_empty
            columns = self._columns_of(term, table, numbers) if is_read else []
            # With no value, a column cannot show that it is one of vectors.
            if len(columns) != width and all(column.missing.all() for column in columns):
                columns = [Numbers(np.full(table.n_rows, np.nan))] * width
            if len(columns) != width:
                label = term_label(term)
                raise NearfitError(
                    f"Column {label!r} has {len(columns)} number(s) in each row, but training had {width}. "
                    "Give it the same.",
                    column=label,
                )
            first_feature += width
            yield from columns

    def _columns_of(self, term: Term, table: Table, numbers: Ints | None) -> list[Column]:
        scorer = next((scorer for scorer in self.scorers if scorer.label == term_label(term)), None)
        if scorer is None:
            return [column for _, column in evaluate_term(term, table)]
        texts = texts_of(term, table)
        scores: list[Column] = [
            Numbers(score) for score in np.ascontiguousarray(scorer.scores(texts, numbers).T)
        ]
        return [*scores, folded_levels(texts)] if scorer.has_levels else scores

    @cached_property
    def _widths(self) -> list[int]:
        """A term's width is the number of its features."""
        return list(Counter(feature.term for feature in self.features).values())


# Terms.


def bare_name(term: Term) -> str | None:
    """Return the name of the column that a term is, or None if the term computes anything."""
    return term[0].name if len(term) == 1 else None


def is_place(variable: Variable) -> bool:
    """Return whether a variable is a geographic place, written `geo(latitude, longitude)`."""
    return variable.source.startswith("geo(")


def term_label(term: Term) -> str:
    """Return the name by which printouts and errors call a term."""
    return bare_name(term) or ":".join(variable.label for variable in term)


def source_columns(terms: Sequence[Term]) -> tuple[str, ...]:
    """Return the names of the columns that the terms read, each once, in order of first use."""
    names = (name for term in terms for variable in term for name in variable.columns)
    return tuple(dict.fromkeys(names))
