import numpy as np
import polars as pl

from nearfit.io.inputs import as_table
from nearfit.neighbors.problem import read_problem
from nearfit.validation.splits import cross_validation, hold_out, worth_scoring

ROWS = pl.DataFrame(
    {"x": np.random.default_rng(0).normal(size=100), "y": ["a"] * 80 + ["b"] * 20, "g": np.arange(100) // 5}
)


def training(rows=ROWS, groups=None):
    return read_problem("y ~ poly(x, 2)", as_table(rows), groups=groups).training


def test_folds_hold_every_row_once_and_each_class_evenly():
    folds = cross_validation(training(), 10, 0)
    assert sorted(np.concatenate(folds)) == list(range(100))
    assert {(len(rows), (rows >= 80).sum()) for rows in folds} == {(10, 2)}


def test_a_held_out_share_is_of_each_class_or_of_whole_groups():
    rows = hold_out(training(), 0.25, 0)
    assert (len(rows), (rows >= 80).sum()) == (25, 5)
    groups, sizes = np.unique(hold_out(training(groups="g"), 0.25, 0) // 5, return_counts=True)
    assert (len(groups), set(sizes)) == (5, {5})


def test_folds_follow_the_rows_content_and_the_seed():
    def first_fold(rows, seed):
        return rows["x"][cross_validation(training(rows), 5, seed)[0]].to_list()

    assert first_fold(ROWS, 0) == first_fold(ROWS.reverse(), 0) != first_fold(ROWS, 1)


def test_with_few_groups_a_limit_takes_rows_from_every_fold():
    grouped = training(groups="g")
    assert [len(rows) for rows in worth_scoring(grouped, cross_validation(grouped, 4, 0), 20)] == [5] * 4
