from dataclasses import replace

import numpy as np
import polars as pl

import nearfit as nf
from nearfit.data.source import InMemory
from nearfit.data.splitter import Splitter

ROWS = pl.DataFrame(
    {"x": np.random.default_rng(0).normal(size=100), "y": ["a"] * 80 + ["b"] * 20, "g": np.arange(100) // 5}
)


def splitter(rows=ROWS, groups=None):
    return nf.knn("y ~ poly(x, 2)", rows, k=1, groups=groups).core.splitter


def test_folds_hold_every_row_once_and_each_class_evenly():
    folds = splitter().folds(10)
    assert sorted(np.concatenate([scored for _, scored in folds])) == list(range(100))
    assert {(len(scored), (scored >= 80).sum()) for _, scored in folds} == {(10, 2)}
    assert all(sorted(np.concatenate(fold)) == list(range(100)) for fold in folds)


def test_a_held_out_share_is_of_each_class_or_of_whole_groups():
    rows = splitter().hold_out(0.25).scored
    assert (len(rows), (rows >= 80).sum()) == (25, 5)
    groups, sizes = np.unique(splitter(groups="g").hold_out(0.25).scored // 5, return_counts=True)
    assert (len(groups), set(sizes)) == (5, {5})


def test_folds_follow_the_rows_content_and_the_seed():
    def first_fold(rows, seed):
        return rows["x"][splitter(rows).folds(5, seed)[0].scored].to_list()

    assert first_fold(ROWS, 0) == first_fold(ROWS.reverse(), 0) != first_fold(ROWS, 1)


def test_with_few_groups_a_limit_takes_rows_from_every_fold():
    grouped = splitter(groups="g")
    assert [len(scored) for _, scored in grouped.worth_scoring(grouped.folds(4), 20)] == [5] * 4


def test_copies_are_in_the_same_fold():
    for learned, scored in splitter(pl.concat([ROWS, ROWS])).folds(5):
        assert set(learned % 100).isdisjoint(scored % 100)


def test_rows_with_times_are_predicted_from_earlier_ones_alone():
    times = np.random.default_rng(0).permutation(100) // 3 * 1.0
    timed = Splitter(InMemory(replace(splitter().source.rows, times=times)))
    pairs = [(times[learned], times[scored]) for learned, scored in [*timed.folds(5), timed.hold_out(0.2)]]
    pairs += [(source.rows.times, scored.times) for source, scored, _ in timed.trials(1000)]
    assert len(pairs) == 10
    for learned, scored in pairs:
        assert learned.max() < scored.min() and len(learned) == (times < scored.min()).sum()
    assert sum(len(scored) for _, scored in pairs[:5]) == 52
