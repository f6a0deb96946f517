"""Learning what a table's text says about its targets, and which text columns help.

One ridge is fitted to the terms of all the text columns together with the other columns, so that a text's
score holds only what those cannot say. It is fitted in eight folds. Each row is scored by a fold that learned
neither from it nor from its group or its copies. Where rows have times, a row of the later blocks is scored
by a fold that learned only from the rows before its block.

A column helps if its held-out score predicts the target beyond the other scores and a ridge without any text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints, Singles
from nearfit.data.dataset import Dataset, positions_in
from nearfit.data.encoder import Encoder
from nearfit.data.splitter import by_first_appearance, make_folds
from nearfit.runtime.threads import each
from nearfit.tables.columns import Categories
from nearfit.text.cells import counted_strings, strings_of
from nearfit.text.ridge import N_FOLDS, Block, predictions, solve
from nearfit.text.vocabulary import TermVectors, Vocabulary

NEW_ROWS = N_FOLDS  # in place of a fold, for a row that none has learned from
MOST_SCORES = 128  # the rarest of more classes than this get none

_PENALTIES = np.array([1.0, 2, 4, 8, 16, 32, 64])
_MOST_TERMS, _MOST_WEIGHTS = 2**18, 2**22  # of one column; the second counts terms × scores
_FEWEST_ROWS_OF_A_TERM = 2  # a term of one row cannot be checked on another
_WORD_WEIGHT = 2.0  # words and pairs are far fewer than runs of characters, and say about as much
_KNOTS, _NUMBER_SIZE, _LEVEL_SIZE = 6, 1.0, 1.1  # of the other columns; a larger one is penalised less
_FULL_SIZE_NUMBERS, _MOST_NUMBERS = 16, 100
_LEAST_EVIDENCE = 8.0  # in χ², which for held-out scores is about twice too large by chance


@dataclass(frozen=True, eq=False)
class Folds:
    """Which rows each fold learns from, and which fold scores a row."""

    cutoffs: Floats  # the times at which the later blocks start
    units: Ints  # the groups, or else the numbers, of the rows that were dealt into folds; ascending
    fold_of_unit: Ints

    @classmethod
    def deal(cls, sample: Dataset, cutoffs: Floats) -> "Folds":
        """Deal out rows that are in the order of their content."""
        cutoffs = cutoffs[: N_FOLDS // 2]
        n_dealt = N_FOLDS - len(cutoffs) - 1 if len(cutoffs) else N_FOLDS
        labels = sample.labels if sample.n_classes else None
        folds = make_folds(len(sample), n_dealt, labels, sample.group_codes)
        units, first_rows = np.unique(_units(sample), return_index=True)
        return cls(cutoffs, units, folds[first_rows])

    def scoring(self, rows: Dataset) -> Ints:
        """Return the fold that scores each row, or `NEW_ROWS`."""
        places = positions_in(self.units, _units(rows))
        if not len(self.cutoffs) or rows.times is None:
            return np.where(places < 0, NEW_ROWS, self.fold_of_unit[places])
        blocks = np.searchsorted(self.cutoffs, rows.times, "right")
        return np.where(blocks > 0, self._first_in_time + blocks - 1, self.fold_of_unit[places])

    def learning(self, rows: Dataset) -> Bools:
        """Return which (row, fold) pairs are learned from."""
        scoring, folds = self.scoring(rows)[:, None], np.arange(N_FOLDS)
        if not len(self.cutoffs):
            return scoring != folds
        return (scoring < np.maximum(folds, self._first_in_time)) & (scoring != folds)

    @property
    def shares(self) -> Floats:
        """New rows get this mean of the folds' weights. In time, the last fold has learned from every row."""
        return np.eye(N_FOLDS)[-1] if len(self.cutoffs) else np.full(N_FOLDS, 1 / N_FOLDS)

    @property
    def _first_in_time(self) -> int:
        return N_FOLDS - len(self.cutoffs) - 1


def _units(rows: Dataset) -> Ints:
    return rows.numbers if rows.groups is None else rows.groups


class TextWeights(NamedTuple):
    """What was learned of one text column: a set of weights for each fold, and then one for new rows."""

    vocabulary: Vocabulary
    weights: Singles  # (set, term, score)
    centres: Floats  # (set, score)


class _Fit(NamedTuple):
    duals: list[Floats]  # for each score, as (row, fold)
    held_out: Floats  # (row, score): the prediction of the fold that scores the row


class TextRidge:
    """The ridge of some text columns, which are known by the positions of their terms."""

    def __init__(
        self, encoder: Encoder, sample: Dataset, texts: Mapping[int, Categories], folds: Folds
    ) -> None:
        """Fit it to all the `texts`. They, and the rows of `sample`, are in the order of their content."""
        self._ridge = _Ridge(sample, folds)
        most_terms = min(_MOST_TERMS, _MOST_WEIGHTS // self._ridge.targets.shape[1])
        self._vocabularies = {term: _vocabulary(column, most_terms) for term, column in texts.items()}
        self._blocks = {term: _text_block(self._vocabularies[term], texts[term]) for term in texts}
        self._others = _other_columns(encoder, sample)
        self._fit = self._ridge.fit([self._others, *self._blocks.values()])

    def helpful(self, keeps_one: bool) -> list[int]:
        """Return the columns that help. If it `keeps_one`, the best is returned even if it does not."""
        ridge = self._ridge
        parts = {term: ridge.held_out_part(block, self._fit) for term, block in self._blocks.items()}
        without_text = [ridge.fit([self._others]).held_out, self._fit.held_out - sum(parts.values())]
        return _helpful(ridge.targets, ridge.row_weights, without_text, parts, keeps_one)

    def weights(self, terms: Sequence[int]) -> dict[int, TextWeights]:
        """Return the weights that these columns have in a ridge without the other texts."""
        fit = self._fit
        if 0 < len(terms) < len(self._blocks):
            fit = self._ridge.fit([self._others, *(self._blocks[term] for term in terms)])
        return {
            term: TextWeights(self._vocabularies[term], *self._ridge.weights(self._blocks[term], fit))
            for term in terms
        }


def score_targets(rows: Dataset) -> Floats:
    """Return what the scores predict: the standardised targets, or 1 for each row's class.

    The classes are in the order of `scored_classes`.
    """
    if rows.n_classes:
        return 1.0 * (rows.labels[:, None] == scored_classes(rows))
    offsets = rows.targets - rows.targets[0]
    offsets /= np.maximum(np.abs(offsets).max(axis=0), 1e-300)
    # Coarse, so that the targets' unit changes no bit.
    return (offsets / np.maximum(offsets.std(axis=0), 1e-300)).astype(np.float32).astype(np.float64)


def scored_classes(rows: Dataset) -> Ints:
    """Return the classes that get a score, the commonest first. Of two classes, one is enough."""
    first_rows = np.unique(by_first_appearance(rows.labels), return_index=True)[1]
    classes = rows.labels[first_rows]
    commonest = classes[np.argsort(-np.bincount(rows.labels)[classes], kind="stable")]
    return commonest[: 1 if len(classes) <= 2 else MOST_SCORES]


class _Ridge:
    """The targets and the folds of a sample, to which any blocks of columns can be fitted."""

    def __init__(self, sample: Dataset, folds: Folds) -> None:
        self.targets = score_targets(sample)
        self.shares = folds.shares
        self.scoring = folds.scoring(sample)[:, None]
        weights = sample.relative_weights.astype(np.float32).astype(np.float64)
        self.row_weights = weights / weights.mean()
        by_fold = folds.learning(sample) * self.row_weights[:, None]
        self.roots = np.sqrt(by_fold)
        totals = np.einsum("rf,rs->sf", by_fold, self.targets)
        self.means = totals / np.maximum(by_fold.sum(axis=0), 1e-300)  # (score, fold)

    def fit(self, blocks: Sequence[Block]) -> _Fit:
        """Fit at every penalty, and keep the one whose held-out predictions are best."""

        def fit_score(score: int) -> tuple[Singles, Floats]:
            means = self.means[score]
            duals = solve(blocks, self.targets[:, score, None] - means, self.roots, _PENALTIES)
            held_out = [self._own(predictions(blocks, at_penalty) + means) for at_penalty in duals]
            return duals.astype(np.float32), np.array(held_out)

        duals, by_score = zip(*each(fit_score, range(self.targets.shape[1])))
        held_out = np.stack(by_score, axis=-1)
        best = np.einsum("prs,r->p", (held_out - self.targets) ** 2, self.row_weights).argmin()
        return _Fit([at_penalties[best] for at_penalties in duals], held_out[best])

    def held_out_part(self, block: Block, fit: _Fit) -> Floats:
        """Return one block's part of the held-out predictions, as (row, score)."""

        def part(duals: Floats) -> Floats:
            by_fold = predictions([block], duals)
            return self._own(by_fold - by_fold.mean(axis=0))

        return np.column_stack(each(part, fit.duals))

    def weights(self, block: Block, fit: _Fit) -> tuple[Singles, Floats]:
        """Return one block's weights and centres, as `TextWeights` holds them."""
        weights = np.empty((N_FOLDS + 1, block.width, len(fit.duals)), np.float32)
        centres = np.empty((N_FOLDS + 1, len(fit.duals)))
        for score, duals in enumerate(fit.duals):
            by_fold = block.weights(duals)
            weights[:N_FOLDS, :, score] = by_fold.T
            centres[:N_FOLDS, score] = block.times(by_fold).mean(axis=0, dtype=np.float64)
            weights[NEW_ROWS, :, score] = np.einsum("tf,f->t", by_fold, self.shares)
        centres[NEW_ROWS] = np.einsum("fs,f->s", centres[:N_FOLDS], self.shares)
        return weights, centres

    def _own(self, by_fold: Floats) -> Floats:
        return np.take_along_axis(by_fold, self.scoring, axis=1)[:, 0]


def _helpful(
    targets: Floats, weights: Floats, others: list[Floats], parts: dict[int, Floats], keeps_one: bool
) -> list[int]:
    """Regress the targets on all the held-out predictions, and drop the weakest part until all are strong."""
    centred = [values - np.average(values, 0, weights) for values in (targets, *others, *parts.values())]
    stacked = np.array([(np.sqrt(weights)[:, None] * values).ravel() for values in centred])
    products = np.einsum("ai,bi->ab", stacked, stacked)
    kept = dict(zip(parts, range(1 + len(others), len(stacked))))
    while len(kept) > keeps_one:
        used = [*range(1, 1 + len(others)), *kept.values()]
        ridge = 1e-9 * products[0, 0] + 1e-30
        inverse = np.linalg.inv(products[np.ix_(used, used)] + ridge * np.eye(len(used)))
        slopes = inverse @ products[used, 0]
        variance = max(products[0, 0] - slopes @ products[used, 0], ridge) / targets.size
        evidence = (slopes * np.abs(slopes) / (variance * np.diag(inverse)))[len(others) :]
        if evidence.min() >= _LEAST_EVIDENCE:
            break
        del kept[list(kept)[evidence.argmin()]]
    return list(kept)


def _vocabulary(texts: Categories, most_terms: int) -> Vocabulary:
    common = Vocabulary.of(*counted_strings(texts)).commonest(most_terms, _FEWEST_ROWS_OF_A_TERM)
    return replace(common, word_weight=_WORD_WEIGHT, counts_unknown=False)


def _text_block(vocabulary: Vocabulary, texts: Categories) -> Block:
    strings = strings_of(texts)
    return Block.of(vocabulary.vectors(strings, np.float32), vocabulary.width, texts.codes % len(strings))


def _other_columns(encoder: Encoder, sample: Dataset) -> Block:
    """Give each level a column, and each number a few, which draw a broken line through its ranks."""
    matrix = np.asarray(sample.matrix)
    first_code = matrix.shape[1] - len(sample.n_levels)
    n_numbers = len(encoder.numbers) + len(encoder.flagged)
    order = [j for j in sample.content_order.columns.tolist() if np.ptp(matrix[:, j])]
    numbers = [j for j in order if j < n_numbers and encoder.features[encoder.owners[j]].kind != "words"]
    numbers = sorted(numbers, key=lambda j: encoder.features[encoder.owners[j]].kind == "vector")
    size = _NUMBER_SIZE * min(1, np.sqrt(_FULL_SIZE_NUMBERS / np.clip(len(numbers), 1, _MOST_NUMBERS)))

    columns, values, width = [np.zeros(len(matrix), np.int64)], [np.zeros(len(matrix))], 1
    for j in numbers[:_MOST_NUMBERS]:
        ascending = np.sort(matrix[:, j])
        ranks = sum(np.searchsorted(ascending, matrix[:, j], side) for side in ("left", "right"))
        knots, fractions = np.divmod(ranks * (_KNOTS - 1) / (2 * len(matrix)), 1)
        columns += [width + knots, width + knots + 1]
        values += [size * (1 - fractions), size * fractions]
        width += _KNOTS
    for j in (j for j in order if j >= first_code):
        columns.append(width + matrix[:, j].clip(0))
        values.append(np.full(len(matrix), _LEVEL_SIZE))
        width += sample.n_levels[j - first_code]
    starts = np.arange(len(matrix) + 1) * len(columns)
    entries = np.column_stack(columns).astype(np.int32).ravel(), np.column_stack(values).ravel()
    return Block.of(TermVectors(starts, *entries), width, np.arange(len(matrix)))
