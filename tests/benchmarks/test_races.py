"""The rules of a race, on entrants that only sleep or crash. They need `fork`, as the benchmark does."""

import os
import signal
import sys
import time

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks import results
from benchmarks.cases import Race
from benchmarks.entrants import Entrant, Task
from benchmarks.oracle import neighbour_judge
from benchmarks.workers import Library

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PLAIN = Library(())
ROWS = np.arange(8.0)[:, None]


@pytest.fixture
def benchmark(monkeypatch, tmp_path, capsys):
    """Give a function from a race's peers to the exit status and the output of a suite of that race."""

    # Local functions reach the workers by value. The workers could not import this file.
    def entrant(name, act=lambda: None):
        return Entrant(name, PLAIN, lambda task: lambda Q: act())

    def run(rivals, also_shown=()):
        race = Race(
            "a race",
            lambda: Task(ROWS, ROWS),
            entrant("nearfit", lambda: time.sleep(0.03)),
            lambda task: [entrant("steady", lambda: time.sleep(0.03)), *(entrant(*each) for each in rivals)],
            also_shown=[entrant(*each) for each in also_shown],
        )
        monkeypatch.setitem(command.SUITES, "large", lambda options: [race])
        return command.main(), capsys.readouterr().out

    monkeypatch.setattr(results, "FOLDER", tmp_path)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "large"])
    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("act", "said"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "frail crashed (-9)"),
        (lambda: 1 / 0, "frail failed (ZeroDivisionError"),
        (lambda: sys.exit(0), "frail failed (SystemExit"),
    ],
)
@pytest.mark.parametrize("is_rival", [True, False])
def test_a_peer_that_crashes_fails_the_benchmark(benchmark, act, said, is_rival):
    status, output = benchmark([("frail", act)]) if is_rival else benchmark([], [("frail", act)])
    assert status == 1
    assert f"FAULT: {said}" in output
    assert ("no ratio" in output) == is_rival
    assert ("Geometric mean" in output) != is_rival


@pytest.mark.slow
def test_a_peer_that_is_cut_off_does_not(benchmark):
    waits = iter([0, 600])  # in its warm-up, and in its timed run
    status, output = benchmark([("slow", lambda: time.sleep(next(waits)))])
    assert status == 0
    assert "cut off: slow" in output
    assert "Geometric mean of 1 of 1" in output


def test_recall_counts_ties_but_no_row_that_repeats_or_does_not_exist():
    judge = neighbour_judge(Task(ROWS, ROWS[[3]], k=4))  # rows 3, 2 and 4, and then 1 or 5
    for rows, recall in (([3, 2, 4, 1], 1), ([5, 4, 3, 2], 1), ([3, 2, 4, 6], 0.75), ([3, 3, -1, 8], 0.25)):
        assert judge.recall(np.array([rows])) == recall
        assert judge(np.array([rows])) == (recall == 1)
