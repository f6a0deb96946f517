"""Reasons: how far each column takes a prediction from the average prediction for the training rows.

1. A few training rows, chosen by their content and spread over the range of predictions, are the
   *background*. The change from each of them to the query is split among the columns, and the splits are
   averaged. The automatic model splits the change in its estimate, in one pass through the networks. Any
   other model walks from one row to the other a column at a time, which samples Shapley values.
2. A few rows are not quite average. So the same is done for many training rows, and the mean of each
   column's part over those is taken off.
3. What is then left of prediction − average is shared among the columns in proportion to the sizes of their
   parts. In the automatic model, that is mostly what the comparables add to the estimate.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import NO_OWNER, source_columns, term_label
from nearfit.models.automatic.heads import ClassHead, softmax
from nearfit.models.automatic.model import AutomaticModel
from nearfit.models.knn import NeighborModel
from nearfit.runtime.threads import in_chunks

AVERAGED_ROWS = 10_000  # of a larger table, a sample of this size gives the average prediction
_MOST_BACKGROUND = 32
_FEWEST_WALKS = 8
_STEPS_PER_QUERY = 256  # each step of a walk is a prediction, so more columns get fewer walks
_CENTRING_WALKS = 128  # the walks that centre the parts, as a multiple of those for one query
_PAIRS_AT_ONCE = 256  # in the cache
_CELLS_AT_ONCE = 2**22
_NS_PER_PAIR = 20_000


class Factor(NamedTuple):
    """One thing that can be a reason: a column with all its terms, or a term that reads several columns."""

    name: str
    sources: tuple[str, ...]  # the columns of the table that it reads
    columns: Ints  # of the matrix


def factors_of(model: NeighborModel) -> list[Factor]:
    """List the model's factors.

    The textbook method's include its restricted columns, except those that only keep a row's own sale out.
    The automatic model's do not, because no restriction changes its estimate.
    """
    encoder = model.encoder
    readers = [(term, np.flatnonzero(encoder.terms_of_columns == t)) for t, term in enumerate(encoder.terms)]
    for restriction, condition in zip(encoder.restrictions, encoder.conditions):
        if restriction.option != "different" and not model.is_automatic:
            readers.append(((restriction.variable,), condition.start + np.arange(condition.width)))
    factors: dict[tuple[str, ...], Factor] = {}
    for term, columns in readers:
        sources = source_columns([term])
        name = sources[0] if len(sources) == 1 else term_label(term)
        known = factors.get(sources, Factor(name, sources, columns[:0]))
        factors[sources] = known._replace(columns=np.concatenate([known.columns, columns]))
    return list(factors.values())


class Reasons(NamedTuple):
    """A query's prediction is the average prediction plus the effects of all the factors."""

    averages: Floats  # (query, asked)
    effects: Floats  # (query, asked, factor)


class Background:
    """What a model's predictions are compared with. It holds no reference to the model or to all its rows."""

    def __init__(self, model: NeighborModel) -> None:
        self.factors = factors_of(model)
        sample = model.source.sample(AVERAGED_ROWS)
        matrix = sample.matrix[sample.content_order.rows]
        predictions = model.predict_encoded(matrix).values
        self.average = predictions.mean(axis=0)
        self._offsets: dict[int, Floats] = {}  # by output, once it has been asked about
        self._split = _split_for(model, self.factors, sample, matrix, predictions)
        if self._split is not None:
            # In single precision, predictions that differ by rounding alone keep their content order.
            rounded = predictions.astype(np.float32)
            ascending = np.lexsort((rounded.max(axis=1), rounded.argmax(axis=1)))
            n_origins = self._split.n_origins
            n_ends = n_origins * min(len(ascending), self._split.n_centring)
            self._origins = matrix[_spread_over(ascending, n_origins)]
            self._typical = matrix[_spread_over(ascending, n_ends)]

    def prepare(self, model: NeighborModel) -> None:
        """Find now all that any later question needs, for a copy of the model that will lack most rows."""
        if self._split is not None:
            self._offsets_of(model, [*range(len(self.average))])

    @property
    def searches_again(self) -> bool:
        """Whether reasons need the neighbours of other rows than the queries themselves."""
        return isinstance(self._split, _Walks)

    def reasons(self, model: NeighborModel, queries: Floats, predictions: Floats, asked: Ints) -> Reasons:
        """Split the `predictions` for encoded queries. `asked` has the outputs to explain for each query."""
        parts = np.zeros((*asked.shape, len(self.factors)))
        if self._split is not None and len(asked):
            n_origins = len(self._origins)
            n_at_once = _CELLS_AT_ONCE // (n_origins * parts[0].size) + 1
            for start in range(0, len(asked), n_at_once):
                block = slice(start, start + n_at_once)
                ends = np.arange(len(asked[block])).repeat(n_origins)
                by_pair = self._parts(model, queries[block], ends, asked[block][ends])
                parts[block] = _mean_of_runs(by_pair, n_origins)
            outputs, positions = np.unique(asked, return_inverse=True)
            parts -= self._offsets_of(model, outputs.tolist())[positions.reshape(asked.shape)]

        averages = self.average[asked]
        left = np.take_along_axis(predictions, asked, axis=1) - averages - parts.sum(axis=2)
        sizes = np.abs(parts)
        sizes[~sizes.any(axis=2)] = 1
        return Reasons(averages, parts + sizes * (left / sizes.sum(axis=2))[..., None])

    def _offsets_of(self, model: NeighborModel, outputs: list[int]) -> Floats:
        """Return each factor's mean part over the training rows, as (output, factor)."""
        new = [output for output in outputs if output not in self._offsets]
        if new:
            n_ends = len(self._typical)
            parts = self._parts(model, self._typical, np.arange(n_ends), np.tile(new, (n_ends, 1)))
            self._offsets.update(zip(new, _mean_of_runs(parts, n_ends)[0]))
        return np.array([self._offsets[output] for output in outputs])

    def _parts(self, model: NeighborModel, rows: Floats, ends: Ints, asked: Ints) -> Floats:
        """Pair the `rows` at `ends` with the background rows in turn, and split each pair's change."""
        assert self._split is not None
        origins = np.arange(len(ends)) % len(self._origins)
        return self._split.parts(model, _Pairs(self._origins, origins, rows, ends, asked))


def _spread_over(ascending: Ints, count: int) -> Ints:
    """Return the middle entry of each of `count` equal stretches."""
    return ascending[(2 * np.arange(count) + 1) * len(ascending) // (2 * count)]


def _mean_of_runs(values: Floats, length: int) -> Floats:
    """Average each run of `length` entries. They are added in turn, so that the batch changes no bit."""
    runs = values.reshape(-1, length, *values.shape[1:])
    return runs.cumsum(axis=1)[:, -1] / length


class _Pairs(NamedTuple):
    """Some pairs of a background row and another row."""

    background: Floats
    origins: Ints  # each pair's position in `background`
    rows: Floats
    ends: Ints  # each pair's position in `rows`, ascending
    asked: Ints  # (pair, asked): the outputs to explain

    def part(self, start: int, stop: int) -> "_Pairs":
        ends = self.ends[start:stop]
        rows = self.rows[ends[0] : ends[-1] + 1]
        return _Pairs(self.background, self.origins[start:stop], rows, ends - ends[0], self.asked[start:stop])


class _Split(ABC):
    """A way to split the change in a prediction, from one row to another, among the factors."""

    n_origins: int  # the background rows that it can afford
    n_centring: int  # the training rows that it can afford to pair with each of those

    @abstractmethod
    def parts(self, model: NeighborModel, pairs: _Pairs) -> Floats:
        """Return each factor's part in each pair's change, as (pair, asked, factor)."""


def _split_for(
    model: NeighborModel, factors: list[Factor], sample: Dataset, matrix: Floats, predictions: Floats
) -> _Split | None:
    """Choose the split that suits the model. A lone factor needs none, since the whole change is its own."""
    if len(factors) == 1:
        return None
    if isinstance(model.method, AutomaticModel) and model.method.transform.n_estimates:
        return _ThroughNetworks(model.method, factors, matrix, predictions)
    return _Walks(factors, sample.content_order.columns)


class _Walks(_Split):
    """Change one factor at a time, in a seeded order, and give each the step that the prediction takes."""

    def __init__(self, factors: list[Factor], column_order: Ints) -> None:
        n_factors = len(factors)
        affordable = _STEPS_PER_QUERY // (n_factors + 1)
        self.n_origins = 2 * int(np.clip(affordable, _FEWEST_WALKS, _MOST_BACKGROUND) // 2)
        self.n_centring = max(1, _CENTRING_WALKS * _STEPS_PER_QUERY // (self.n_origins * (n_factors + 1)))

        # Turns are dealt to the factors in their content order, so that the table's order plays no part.
        places = np.argsort(column_order)
        by_content = np.argsort([places[factor.columns].min() for factor in factors])
        random = np.random.default_rng(0)
        dealt = np.array([random.permutation(n_factors) for _ in range(self.n_origins // 2)])
        # A walk and its reverse together share the interaction of any two factors evenly.
        self._turns = np.empty((self.n_origins, n_factors), np.int64)
        self._turns[:, by_content] = np.stack([dealt, n_factors - 1 - dealt], axis=1).reshape(-1, n_factors)

        # A column of no factor has the query's value from the start.
        self._column_turns = np.full((self.n_origins, len(column_order)), NO_OWNER)
        for position, factor in enumerate(factors):
            self._column_turns[:, factor.columns] = self._turns[:, [position]]

    def parts(self, model: NeighborModel, pairs: _Pairs) -> Floats:
        n_stops = self._turns.shape[1] + 1
        width = max(pairs.rows.shape[1], model.source.example.n_outputs)
        n_at_once = _CELLS_AT_ONCE // (n_stops * width) + 1
        starts = range(0, len(pairs.ends), n_at_once)
        return np.concatenate([self._walk(model, pairs.part(start, start + n_at_once)) for start in starts])

    def _walk(self, model: NeighborModel, pairs: _Pairs) -> Floats:
        stops = np.arange(self._turns.shape[1] + 1)
        is_changed = self._column_turns[pairs.origins, None] < stops[:, None]
        visited = np.where(is_changed, pairs.rows[pairs.ends, None], pairs.background[pairs.origins, None])
        predictions = model.predict_encoded(visited.reshape(-1, visited.shape[2])).values
        predictions = predictions.reshape(len(visited), len(stops), -1).mT
        steps = np.diff(np.take_along_axis(predictions, pairs.asked[..., None], axis=1))
        return np.take_along_axis(steps, self._turns[pairs.origins, None], axis=2)


class _ThroughNetworks(_Split):
    """Split the change in the automatic model's estimate, or in the probabilities that it implies."""

    n_origins = _MOST_BACKGROUND
    n_centring = 64

    def __init__(
        self, method: AutomaticModel, factors: list[Factor], matrix: Floats, predictions: Floats
    ) -> None:
        if isinstance(method.head, ClassHead):
            # The votes may carry the whole prediction, and the mix is then near 0 or below it. So each
            # member counts as it does in weighing the comparables.
            mix = np.broadcast_to(method.shares.sum(axis=1)[:, None], method.head.mix.shape)
            method = replace(method, head=replace(method.head, mix=mix))
        self._method = method
        self._columns = np.concatenate([factor.columns for factor in factors])
        self._starts = np.cumsum([0, *(len(factor.columns) for factor in factors[:-1])])

        # The comparables can strengthen or damp the estimate as a whole. The slope of the predictions on
        # the estimates allows for that, and also brings them to the units of the target or the class.
        estimated = self._estimated(matrix)
        if isinstance(method.head, ClassHead):
            estimated = estimated[:, method.head.estimate_of_class]
        centred = estimated - estimated.mean(axis=0)
        spreads = (centred**2).sum(axis=0)
        covariances = (centred * (predictions - predictions.mean(axis=0))).sum(axis=0)
        self._gains = covariances / np.where(spreads > 0, spreads, np.inf)

    def parts(self, model: NeighborModel, pairs: _Pairs) -> Floats:
        out = np.empty((*pairs.asked.shape, len(self._starts)))

        def fill(start: int, stop: int) -> None:
            for at in range(start, stop, _PAIRS_AT_ONCE):
                until = min(stop, at + _PAIRS_AT_ONCE)
                out[at:until] = self._differences(pairs.part(at, until))

        in_chunks(fill, len(out), _NS_PER_PAIR * pairs.asked.shape[1])
        return out * self._gains[pairs.asked, None]

    def _differences(self, pairs: _Pairs) -> Floats:
        head, embedding = self._method.head, self._method.transform
        matrix = np.vstack([pairs.background, pairs.rows])
        ends = len(pairs.background) + pairs.ends
        if isinstance(head, ClassHead):
            probabilities = self._estimated(matrix)
            asked = head.estimate_of_class[pairs.asked]
            slopes = _softmax_secants(probabilities[pairs.origins], probabilities[ends], asked)
        else:
            slopes = np.eye(embedding.n_estimates)[pairs.asked]

        parts = []
        for contrasts in slopes.swapaxes(0, 1):
            by_column = self._method.differences(matrix, pairs.origins, ends, contrasts)
            parts.append(np.add.reduceat(by_column[:, self._columns], self._starts, axis=1))
        return np.stack(parts, axis=1)

    def _estimated(self, matrix: Floats) -> Floats:
        """Return the rows' estimates, or for classes the probabilities that those log-odds give."""
        estimates = self._method.estimates(matrix)
        return softmax(estimates) if isinstance(self._method.head, ClassHead) else estimates


def _softmax_secants(before: Floats, after: Floats, asked: Ints) -> Floats:
    """Return the slopes that turn a change in the log-odds into the exact change in the `asked` probability.

    With L the logarithmic mean of a probability's two values, the slope of probability c in log-odds k is
    L[c] × ([k is c] − L[k] / ΣL). The result is (pair, asked, k).
    """
    log_ratios = np.log(after / before)
    is_level = np.abs(log_ratios) < 1e-8
    means = np.where(is_level, before, (after - before) / np.where(is_level, 1, log_ratios))
    shares = means / means.sum(axis=1, keepdims=True)
    is_asked = asked[..., None] == np.arange(means.shape[1])
    return np.take_along_axis(means, asked, axis=1)[..., None] * (is_asked - shares[:, None])
