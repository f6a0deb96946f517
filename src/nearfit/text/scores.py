"""A text's score: the sum of its terms' weights, which a ridge has learned from the targets.

There is one score for each target, or for each class. The automatic model sees a text column as those
numbers. A training row's score comes from weights that were learned without it, and is stored. Any other
row's comes from the weights that are kept here.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from nearfit.arrays import Floats, Ints, Singles
from nearfit.errors import require
from nearfit.runtime.compiling import kernel
from nearfit.tables.columns import Categories
from nearfit.text.cells import strings_of
from nearfit.text.terms import (
    LETTER,
    SEPARATOR,
    UNSPACED,
    characters_of,
    count_terms,
    folded,
    in_blocks,
    occurrences,
)
from nearfit.text.vocabulary import TermVectors, Vocabulary

_UNSPACED_WORD = 4  # the most characters that are shown as one word, in a script without spaces


@dataclass(frozen=True, eq=False)
class Scorer:
    """All that the automatic model keeps of one text column, besides the cells themselves."""

    label: str  # of its term in the formula
    has_levels: bool  # whether its phrases repeat, so that they count as levels too
    vocabulary: Vocabulary
    weights: Singles  # (term, score)
    centres: Floats  # are taken from the sums, so that the average training row scores 0
    numbers: Ints  # of the training rows whose scores are stored, ascending
    stored: Singles  # (row, score)
    classes: tuple[int, ...] = ()  # the class that each score is for

    @property
    def n_scores(self) -> int:
        return len(self.centres)

    def scores(self, texts: Categories, numbers: Ints | None = None) -> Floats:
        """Return (row, score), with NaN for a blank cell. Training rows come with their `numbers`."""
        scores = np.empty((len(texts), self.n_scores))
        is_new = np.ones(len(texts), bool)
        if numbers is not None and len(self.numbers):
            places = np.searchsorted(self.numbers, numbers).clip(max=len(self.numbers) - 1)
            is_new = self.numbers[places] != numbers
            scores[:] = self.stored[places]
        if is_new.any():
            only_set = np.zeros(is_new.sum(), np.int64)
            sets = self.weights[None], self.centres[None]
            scores[is_new] = scores_of(texts.take(is_new), self.vocabulary, *sets, only_set)
        scores[texts.missing] = np.nan
        return scores

    def words(self, text: str, direction: Floats) -> dict[str, float]:
        """Share a text's sum of weights among its words. `direction` says how much each score counts.

        A term's part goes evenly to the characters that it spans, so each word of a pair gets some.
        """
        text = folded(text)
        found = occurrences(text)
        vector = self.vocabulary.weighed(count_terms([text]))
        is_known = vector.columns < len(self.vocabulary.hashes)
        columns = vector.columns[is_known]
        parts = vector.values[is_known] * (self.weights[columns] @ direction)
        part_of_term = dict(zip(self.vocabulary.hashes[columns].tolist(), parts.tolist()))

        _, classes = characters_of(text)
        is_in_word = classes != SEPARATOR
        terms, which, counts = np.unique(found.hashes, return_inverse=True, return_counts=True)
        each_time = (np.array([part_of_term.get(term, 0.0) for term in terms.tolist()]) / counts)[which]
        n_before = np.r_[0, np.cumsum(is_in_word)]
        each_character = each_time / np.maximum(n_before[found.ends] - n_before[found.firsts], 1)
        steps = np.bincount(found.firsts, each_character, len(text) + 1)
        steps -= np.bincount(found.ends, each_character, len(text) + 1)
        by_character = np.cumsum(steps[:-1], dtype=np.float64)

        by_word: dict[str, float] = defaultdict(float)
        for span in _word_spans(classes, by_character):
            by_word[text[span]] += float(by_character[span].sum())
        return dict(by_word)

    def without_rows(self, numbers: Ints) -> "Scorer":
        """Return the scorer without the stored scores of these training rows."""
        is_kept = ~np.isin(self.numbers, numbers)
        return replace(self, numbers=self.numbers[is_kept], stored=self.stored[is_kept])

    def holds_terms_of(self, removed: Categories, kept: Categories) -> bool:
        """Return whether the vocabulary has a term that the `removed` texts have, and no `kept` one."""
        at_risk = np.unique(self.vocabulary.vectors(strings_of(removed)[:-1]).columns)
        is_kept = np.zeros(self.vocabulary.width, bool)
        is_kept[-1] = True  # the column of the terms that it does not hold
        strings = strings_of(kept)

        def mark(block: slice) -> None:
            if not is_kept[at_risk].all():
                is_kept[self.vocabulary.weighed(count_terms(strings[block])).columns] = True

        in_blocks(mark, strings)
        return not is_kept[at_risk].all()

    def check(self) -> None:
        what = "The scores of a text column"
        require(self.n_scores and self.weights.shape == (self.vocabulary.width, self.n_scores), what)
        require(self.stored.shape == (len(self.numbers), self.n_scores), what)
        require((np.diff(self.numbers) > 0).all() and len(self.classes) in (0, self.n_scores), what)
        require(all((np.abs(part) < 1e30).all() for part in (self.weights, self.centres, self.stored)), what)


def scores_of(
    texts: Categories, vocabulary: Vocabulary, weights: Singles, centres: Floats, which: Ints
) -> Singles:
    """Return (row, score), given several sets of `weights` and `centres`, and `which` set is each row's."""
    strings = strings_of(texts)
    n_sets = len(weights)
    keys, key_of_row = np.unique(texts.codes.astype(np.int64) * n_sets + which, return_inverse=True)
    codes, sets = np.divmod(keys, n_sets)
    distinct = [strings[code] for code in codes.tolist()]
    sums = np.zeros((len(distinct), weights.shape[2]))

    def add_up(block: slice) -> None:
        _add_weights(vocabulary.weighed(count_terms(distinct[block])), weights, sets[block], sums[block])

    in_blocks(add_up, distinct)
    return (sums - centres[sets]).astype(np.float32)[key_of_row]


def _word_spans(classes: np.ndarray, parts: Floats) -> Iterator[slice]:
    """Yield the characters of each word, given each character's class and its part of the score."""
    end = 0
    for kind, stretch in groupby(classes.tolist()):
        first, end = end, end + len(list(stretch))
        if kind == LETTER:
            yield slice(first, end)
        elif kind == UNSPACED:
            yield from _unspaced_words(parts, first, end)
        elif kind != SEPARATOR:
            yield from (slice(at, at + 1) for at in range(first, end))


def _unspaced_words(parts: Floats, first: int, end: int) -> Iterator[slice]:
    """Cut a stretch without spaces into words: the weightiest character with those like it, and so on."""
    is_free = dict.fromkeys(range(first, end), True)
    for peak in (first + np.argsort(-np.abs(parts[first:end]), kind="stable")).tolist():
        if not is_free[peak]:
            continue
        low, high = peak, peak + 1
        while high - low < _UNSPACED_WORD:
            beside = [at for at in (low - 1, high) if is_free.get(at)]
            alike = [at for at in beside if 3 * parts[at] * parts[peak] >= parts[peak] ** 2]
            if not alike:
                break
            heaviest = max(alike, key=lambda at: abs(parts[at]))
            low, high = min(low, heaviest), max(high, heaviest + 1)
        is_free |= dict.fromkeys(range(low, high), False)
        yield slice(low, high)


@kernel
def _add_weights(vectors: TermVectors, weights: Singles, sets: Ints, out: Floats) -> None:
    for row in range(len(out)):
        for entry in range(vectors.starts[row], vectors.starts[row + 1]):
            for score in range(out.shape[1]):
                out[row, score] += vectors.values[entry] * weights[sets[row], vectors.columns[entry], score]
