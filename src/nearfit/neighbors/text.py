"""Distance between rows that have text, for the textbook method and `Neighbors`.

A text becomes its vector of terms, which has length 1. So the squared distance between two texts is twice
their cosine distance. That is 2 for texts with nothing in common, just as it is for two unequal levels, and
on average for two standardised numbers. Where a text is the only column, users are shown the cosine distance.
"""

from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, Term, texts_of
from nearfit.data.source import RowSource
from nearfit.errors import bad_value, require
from nearfit.neighbors.metrics import Cosine, Euclidean
from nearfit.neighbors.transform import ScaledTransform
from nearfit.search.searcher import Norm
from nearfit.search.space import EPSILON
from nearfit.search.sparse import LARGEST_VALUE, SparseSearcher
from nearfit.text.cells import TextMatrix, counted_strings
from nearfit.text.vocabulary import Vocabulary

_ROUNDING = 256 * EPSILON  # of a vector's length, which is a sum of many terms


@dataclass(frozen=True, eq=False)
class TextTransform(ScaledTransform):
    """The points are sparse rows: the scaled numbers, a dummy for each level, and each text's vector."""

    text_columns: tuple[int, ...] = ()  # of the matrix, which hold fingerprints
    vocabularies: tuple[Vocabulary, ...] = ()

    norm = Norm(np.empty(0), 0, 2.0)

    @classmethod
    def learn(cls, scaled: ScaledTransform, encoder: Encoder, source: RowSource) -> "TextTransform":
        """Add the vocabulary of each text column to the transform of the other columns."""
        is_alone = encoder.is_predictor.sum() == 1
        if not isinstance(scaled.metric, Euclidean | Cosine if is_alone else Euclidean):
            fault = "cannot measure text() beside these columns. Leave it out, or leave out the text."
            raise bad_value("metric", scaled.metric.name, fault)

        columns = encoder.text_columns
        is_text = np.isin(np.arange(len(scaled.scale)), columns)
        settings: dict[str, Any] = {field.name: getattr(scaled, field.name) for field in fields(scaled)} | {
            "metric": Cosine() if is_alone else scaled.metric,
            "centre": np.where(is_text, 0, scaled.centre),
            "scale": np.where(is_text, 1, scaled.scale),
        }
        terms = (encoder.terms[encoder.terms_of_columns[column]] for column in columns)
        vocabularies = tuple(source.fold(partial(_vocabulary, term), Vocabulary.joined) for term in terms)
        return cls(**settings, text_columns=columns, vocabularies=vocabularies)

    def points(self, matrix: Floats) -> Any:
        from scipy.sparse import csr_array, hstack

        from nearfit.tables.sparse import SparseRows

        assert isinstance(matrix, TextMatrix)
        n = len(matrix)
        blocks = []
        for column, vocabulary in zip(self.text_columns, self.vocabularies):
            texts = matrix.column_of_texts(column)
            starts, terms, values = vocabulary.vectors(texts.levels)  # type: ignore[arg-type]
            vectors = csr_array((values, terms, starts), shape=(len(texts.levels), vocabulary.width))
            vectors.sort_indices()
            blocks.append(vectors[texts.codes])

        numbers = np.setdiff1d(np.flatnonzero(self.scale[: self.n_numbers]), self.text_columns)
        if len(numbers):
            with np.errstate(over="ignore"):
                scaled = (matrix[:, numbers] - self.centre[numbers]) * self.scale[numbers]
            blocks.append(csr_array(scaled.clip(-LARGEST_VALUE, LARGEST_VALUE)))
        for column, n_levels in enumerate(self.n_levels, self.n_numbers):
            if self.scale[column]:  # the last dummy is for any level that training lacked
                codes = np.where(matrix[:, column] < 0, n_levels, matrix[:, column]).astype(np.int64)
                dummies = np.full(n, self.scale[column]), codes, np.arange(n + 1)
                blocks.append(csr_array(dummies, shape=(n, n_levels + 1)))
        return SparseRows(blocks[0] if len(blocks) == 1 else hstack(blocks, format="csr"))

    def distances(self, norms: Floats) -> Floats:
        return np.where(norms < np.inf, np.minimum(norms * norms / 2, 1), norms) if self._is_alone else norms

    @property
    def rounding(self) -> float:
        return _ROUNDING + EPSILON * float(np.abs(self.centre * self.scale).max())

    def searcher(self, points: Any, groups: Codes | None = None) -> Any:
        return SparseSearcher(points, groups)

    def check(self) -> None:
        what = "The terms of a text column"
        require(0 < len(self.text_columns) == len(self.vocabularies), what)
        require(np.isin(self.text_columns, range(self.n_numbers)).all(), what)
        require(isinstance(self.metric, Euclidean | Cosine), what)

    @property
    def _is_alone(self) -> bool:
        return isinstance(self.metric, Cosine)


def _vocabulary(term: Term, rows: Dataset) -> Vocabulary:
    return Vocabulary.of(*counted_strings(texts_of(term, rows.table)))
