"""The terms that a column's training rows had, and the vectors that texts become by them.

A text's vector has length 1. Before it is scaled to that, a term that occurs c times in it counts

    (1 + log c) × (1 + log((1 + n) / (1 + d)))

where d of the n training rows had the term. That is tf-idf with a sublinear term frequency. The vector has
one more column than the vocabulary has terms, and all the terms that are not in the vocabulary share it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.errors import require
from nearfit.runtime.compiling import kernel
from nearfit.text.terms import TermCounts, count_terms, in_blocks


class TermVectors(NamedTuple):
    """Sparse rows. Row i has the entries from `starts[i]` up to `starts[i + 1]`, in no particular order."""

    starts: Ints
    columns: Codes
    values: Floats

    @classmethod
    def joined(cls, parts: Sequence["TermVectors"]) -> "TermVectors":
        sizes = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
        columns = np.concatenate([part.columns for part in parts])
        return cls(np.cumsum(sizes), columns, np.concatenate([part.values for part in parts]))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The hashes of some terms, ascending, with the number of rows that had each."""

    hashes: Ints
    row_counts: Ints
    n_rows: int
    word_weight: float = 1.0  # how much more a word or a pair counts than a run of characters
    counts_unknown: bool = True  # whether other terms count towards a vector's length

    @classmethod
    def of(cls, texts: Sequence[str], repeats: Ints) -> "Vocabulary":
        """Return all the terms of the texts, each of which stands for so many rows, or for none."""

        def terms_of(block: slice) -> Ints:
            terms = count_terms(texts[block])
            return terms.hashes.repeat(repeats[block].repeat(np.diff(terms.starts)))

        hashes, row_counts = np.unique(np.concatenate(in_blocks(terms_of, texts)), return_counts=True)
        return cls(hashes, row_counts, int(repeats.sum()))

    @classmethod
    def joined(cls, parts: Sequence["Vocabulary"]) -> "Vocabulary":
        """Return the vocabulary of all the rows, from those of some parts of them."""
        hashes, places = np.unique(np.concatenate([part.hashes for part in parts]), return_inverse=True)
        row_counts = np.bincount(places, np.concatenate([part.row_counts for part in parts]))
        return cls(hashes, row_counts.astype(np.int64), sum(part.n_rows for part in parts))

    def commonest(self, count: int, fewest_rows: int) -> "Vocabulary":
        """Keep up to `count` terms, of those that at least `fewest_rows` rows had."""
        kept = np.flatnonzero(self.row_counts >= fewest_rows)
        kept = np.sort(kept[np.argsort(-self.row_counts[kept], kind="stable")[:count]])
        return replace(self, hashes=self.hashes[kept], row_counts=self.row_counts[kept])

    @property
    def width(self) -> int:
        return len(self.hashes) + 1

    def vectors(self, texts: Sequence[str], dtype: type = np.float64) -> TermVectors:
        """Return the vector of each text."""

        def of_block(block: slice) -> TermVectors:
            starts, columns, values = self.weighed(count_terms(texts[block]))
            return TermVectors(starts, columns.copy(), values.astype(dtype))

        return TermVectors.joined(in_blocks(of_block, texts))

    def weighed(self, terms: TermCounts) -> TermVectors:
        """Return the vectors of texts whose terms have been counted."""
        size = len(terms.hashes)
        out = TermVectors(np.zeros_like(terms.starts), np.empty(size, np.int32), np.empty(size))
        _weigh(terms, self._lookup, float(self.word_weight), out)
        return TermVectors(out.starts, out.columns[: out.starts[-1]], out.values[: out.starts[-1]])

    def check(self) -> None:
        hashes, counts, what = self.hashes, self.row_counts, "The terms of a text column"
        require(hashes.shape == counts.shape and (hashes >= 0).all() and (np.diff(hashes) > 0).all(), what)
        require(0 < self.n_rows < 2**62 and ((counts > 0) & (counts <= self.n_rows)).all(), what)
        require(1e-3 < self.word_weight < 1e3, what)

    @cached_property
    def _lookup(self) -> "_Lookup":
        n_bits = len(self.hashes).bit_length() + 1
        shift = 63 - n_bits
        sizes = np.bincount(self.hashes >> shift, minlength=2**n_bits)
        rarities = 1 + np.log((1 + self.n_rows) / (1 + np.append(self.row_counts, 0)))
        rarities[-1] *= self.counts_unknown
        firsts = (np.cumsum(sizes) - sizes).astype(np.int32)
        return _Lookup(np.append(self.hashes, np.iinfo(np.int64).max), firsts, shift, rarities)


class _Lookup(NamedTuple):
    """A vocabulary as the kernel reads it. Hashes are spread evenly, so their top bits say where to look."""

    hashes: Ints  # with the greatest integer last, at which every search stops
    firsts: Codes  # for each value of `hash >> shift`, the first position that has it or a greater one
    shift: int
    rarities: Floats  # the inverse document frequency of each column


@kernel
def _weigh(terms: TermCounts, lookup: _Lookup, word_weight: float, out: TermVectors) -> None:
    unknown = len(lookup.hashes) - 1
    # The lookups come first and alone, so that their cache misses overlap.
    for entry in range(len(terms.hashes)):
        out.columns[entry] = lookup.firsts[terms.hashes[entry] >> lookup.shift]
    for entry in range(len(terms.hashes)):
        column = out.columns[entry]
        while lookup.hashes[column] < terms.hashes[entry]:
            column += 1
        out.columns[entry] = column if lookup.hashes[column] == terms.hashes[entry] else unknown

    size = 0
    for i in range(len(terms.starts) - 1):
        squares = unknown_squares = 0.0
        for entry in range(terms.starts[i], terms.starts[i + 1]):
            column = out.columns[entry]
            value = lookup.rarities[column] * (1.0 if terms.hashes[entry] & 1 else word_weight)
            if terms.counts[entry] > 1:
                value *= 1 + np.log(terms.counts[entry])
            squares += value * value
            if column == unknown:
                unknown_squares += value * value
            else:
                out.columns[size] = column
                out.values[size] = value
                size += 1
        if unknown_squares:
            out.columns[size] = unknown
            out.values[size] = np.sqrt(unknown_squares)
            size += 1
        for entry in range(out.starts[i], size):
            out.values[entry] *= 1 / np.sqrt(squares)
        out.starts[i + 1] = size
