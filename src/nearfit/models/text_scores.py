"""The step that turns a table's text into scores, before the automatic model is fitted to it.

A text column that helps becomes one number for each target or class (see `text_ridge`), and keeps its levels
if its phrases repeat. One that does not help stays levels if it was levels, and is otherwise left out.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints, Singles
from nearfit.data.dataset import Dataset, evenly
from nearfit.data.encoder import Encoder, Term, bare_name, scored_features, term_label, texts_of
from nearfit.data.encoder_fitting import reencoded, without_terms
from nearfit.data.ordering import cell_keys
from nearfit.data.source import InMemory, RowSource
from nearfit.data.splitter import Splitter
from nearfit.models.text_ridge import MOST_SCORES, NEW_ROWS, Folds, TextRidge, TextWeights, scored_classes
from nearfit.tables.columns import MISSING, Categories
from nearfit.tables.table import Table
from nearfit.text.cells import Fingerprints, folded_levels, is_phrase, strings_of
from nearfit.text.scores import Scorer, scores_of
from nearfit.text.terms import has_several_words

UNHELPFUL = "is text that did not help on held-out rows"

# The ridge learns from a sample that keeps within all of these.
_MOST_ROWS = 128_000
_MOST_CHARACTERS = 12_000_000  # which bounds its memory
_MOST_CHARACTER_SCORES, _MOST_ROW_SCORES = 60_000_000, 2**20  # and these its time, with many classes

# Words can add to levels only if there are many, some are phrases, and some rows have a rare one.
_FEWEST_LEVELS, _PHRASE_SHARE = 20, 0.1
_RARE_LEVEL, _RARE_SHARE = 20, 0.02


def with_text_scores(encoder: Encoder, source: RowSource) -> tuple[Encoder, RowSource]:
    """Return the encoder and the encoded rows, with scores for each text column that helps."""
    candidates = _candidates(encoder)
    if not candidates:
        return encoder, source
    splitter = Splitter(source)
    sample, texts = _sample(encoder, splitter.screening.inliers, candidates)
    if not texts:
        return encoder, source

    free = [position for position in texts if encoder.terms[position][0].is_text]
    folds = Folds.deal(sample, splitter.cutoffs)
    ridge = TextRidge(encoder, sample, texts, folds)
    helpful = ridge.helpful(keeps_one=len(free) == len(encoder.terms))
    if unhelpful := [position for position in free if position not in helpful]:
        # They had a say in the sample and the folds. Starting again gives the model of a table without them.
        del ridge
        return with_text_scores(*reencoded(without_terms(encoder, unhelpful, UNHELPFUL), encoder, source))
    if not helpful:
        return encoder, source

    learned = ridge.weights(helpful)
    del ridge  # its sparse rows are the largest thing in memory
    scored, features = encoder, list(encoder.features)
    for position, weights in learned.items():
        term = encoder.terms[position]
        numbers, stored = _training_scores(splitter.screening.grouped, term, weights, folds)
        scorer = Scorer(
            term_label(term),
            _has_repeated_phrases(texts[position]),
            weights.vocabulary,
            weights.weights[NEW_ROWS].copy(),
            weights.centres[NEW_ROWS],
            numbers,
            stored,
            tuple(scored_classes(sample).tolist()) if sample.n_classes else (),
        )
        features = [feature for feature in features if feature.term != position]
        features += scored_features(position, scorer, _examples(source, term, scorer.has_levels))
        scored = replace(scored, scorers=(*scored.scorers, scorer))

    scored = replace(scored, features=tuple(sorted(features, key=lambda feature: feature.term)))
    return reencoded(scored, encoder, source)


def _candidates(encoder: Encoder) -> list[int]:
    """Return the positions of the terms that are free text, or that are levels among which are phrases."""
    named = {term[0].columns for term in encoder.terms if term[0].is_text}
    positions = []
    for feature in encoder.features:
        term = encoder.terms[feature.term]
        if feature.kind == "words":
            positions.append(feature.term)
        elif feature.is_coded and len(feature.levels) >= _FEWEST_LEVELS and bare_name(term) is not None:
            has_phrases = any(isinstance(level, str) and has_several_words(level) for level in feature.levels)
            if has_phrases and term[0].columns not in named:
                positions.append(feature.term)
    return positions


def _sample(
    encoder: Encoder, rows: RowSource, candidates: list[int]
) -> tuple[Dataset, dict[int, Categories]]:
    """Return rows to learn from, and the texts that may help, both in the order of their content."""
    n_scores = min(rows.example.n_outputs, MOST_SCORES)
    sample = rows.sample(min(_MOST_ROWS, _MOST_ROW_SCORES // n_scores))
    table = encoder.table_of(sample)
    texts = {position: texts_of(encoder.terms[position], table) for position in candidates}
    texts = {
        position: column
        for position, column in texts.items()
        if encoder.terms[position][0].is_text or _has_rare_phrases(column)
    }

    n_characters = sum(_lengths(column).sum() for column in texts.values())
    n_affordable = min(_MOST_CHARACTERS, _MOST_CHARACTER_SCORES // n_scores)
    count = max(1, len(sample) * n_affordable // max(n_characters, n_affordable))
    picked = sample.content_order.rows[evenly(len(sample), count)]
    texts = {position: column.take(picked).without_empty_levels() for position, column in texts.items()}
    keys = {position: cell_keys(Fingerprints.of(column).values).sum() for position, column in texts.items()}
    order = sorted(texts, key=lambda position: (keys[position], term_label(encoder.terms[position])))
    sample = replace(sample, table=Table((), (), len(sample))).take(picked)
    return sample, {position: texts[position] for position in order}


def _lengths(texts: Categories) -> Ints:
    return np.array([len(text) for text in strings_of(texts)])[texts.codes]


def _has_rare_phrases(texts: Categories) -> bool:
    is_filled = ~texts.missing
    is_rare = np.bincount(texts.codes[is_filled]) < _RARE_LEVEL
    n_rare = is_rare[texts.codes[is_filled]].sum()
    return bool(
        is_phrase(texts).sum() >= _PHRASE_SHARE * is_filled.sum() and n_rare >= _RARE_SHARE * len(texts)
    )


def _has_repeated_phrases(texts: Categories) -> bool:
    return 0 < 2 * len(folded_levels(texts).levels) <= int(np.count_nonzero(~texts.missing))


def _training_scores(
    source: RowSource, term: Term, learned: TextWeights, folds: Folds
) -> tuple[Ints, Singles]:
    """Return the numbers of the training rows whose scores are stored, ascending, and those scores.

    Storing all of them spares reading the text again on loading. Of a Dask frame's rows, only those are
    stored that must not be scored as new ones.
    """
    stores_all = isinstance(source, InMemory)

    def measure(rows: Dataset) -> tuple[Ints, Singles]:
        which = folds.scoring(rows)
        kept = np.flatnonzero((which != NEW_ROWS) | stores_all)
        texts = texts_of(term, rows.table).take(kept)
        return rows.numbers[kept], scores_of(texts, *learned, which[kept])

    def joined(parts: list[tuple[Ints, Singles]]) -> tuple[Ints, Singles]:
        numbers, scores = zip(*parts)
        return np.concatenate(numbers), np.concatenate(scores)

    numbers, scores = source.fold(measure, joined)
    order = np.argsort(numbers)
    return numbers[order], scores[order]


def _examples(source: RowSource, term: Term, has_levels: bool) -> Categories:
    """Return a few cells that show whether the column has blanks, and if it `has_levels`, each of them."""

    def distinct(rows: Dataset) -> set[str | None]:
        texts = texts_of(term, rows.table)
        levels = texts.levels if has_levels else texts.levels[:1]
        return {*levels, *[None] * bool(texts.missing.any())}  # type: ignore[arg-type]

    found = source.fold(distinct, lambda parts: set().union(*parts))
    levels = tuple(level for level in found if level is not None)
    return Categories(np.arange(MISSING if None in found else 0, len(levels), dtype=np.int32), levels)


def holds_words_of(encoder: Encoder, removed: Table, kept: Table) -> bool:
    """Return whether the encoder has a weight for a term that only the `removed` rows have."""
    term_by_label = {term_label(term): term for term in encoder.terms}
    return any(
        scorer.holds_terms_of(*(texts_of(term_by_label[scorer.label], table) for table in (removed, kept)))
        for scorer in encoder.scorers
    )


class Word(NamedTuple):
    """A word's part in a score. It is in the score's own unit, so only signs and ratios mean anything."""

    word: str
    part: float  # a positive one raises the target, or the odds of the class
    is_own: bool  # whether the text has the word, and not only the other that it is compared with


def weighty_words(encoder: Encoder, label: str, text: str, other: str = "", output: int = 0) -> list[Word]:
    """Return the words that move the score of the term with this `label`, the weightiest first.

    The parts are those of the difference from an `other` text. `output` is a target's or a class's position.
    """
    (scorer,) = (scorer for scorer in encoder.scorers if scorer.label == label)
    direction = _direction(scorer, output)
    own = scorer.words(text, direction)
    others = scorer.words(other, direction) if other else {}
    words = (Word(word, own.get(word, 0) - others.get(word, 0), word in own) for word in own | others)
    moving = (word for word in words if abs(word.part) > 1e-9)
    return sorted(moving, key=lambda word: (-abs(word.part), word.word))


def _direction(scorer: Scorer, output: int) -> Floats:
    """Return how much each of the scores says for a target or a class."""
    if not scorer.classes:
        return np.eye(scorer.n_scores)[output]
    is_own = np.array(scorer.classes) == output
    return 1.0 * is_own if is_own.any() else np.full(scorer.n_scores, -1.0)
