"""Times one entrant, inside its own process."""

import ctypes
import math
import pickle
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.oracle import checked_positions
from benchmarks.workers import TooSlow, deadline

BUDGET_SECONDS = 1.5  # no repeat starts after this
ENOUGH_REPEATS, ENOUGH_SECONDS = 5, 0.1
CUT_OFF_FACTOR, GRACE_SECONDS = 1.3, 0.1
HOPELESS_FACTOR = 2
_WARM_UP_ROWS, _WARM_UP_QUERIES, _WARM_UP_SECONDS = 2000, 256, 30
_SHORTEST_TRIAL_SECONDS = 0.04


@dataclass(frozen=True)
class Outcome:
    seconds: float = math.inf
    added_bytes: float = math.nan
    answer: Any = None  # to the checked queries only
    fault: str = ""
    has_crashed: bool = False  # or raised an error; being stopped for slowness is neither
    recall: float | None = None  # of an approximate entrant


def time_entrant(entrant, task_file, to_beat):
    """The best of a few runs, unless it proves slower than `to_beat` seconds."""
    with task_file.open("rb") as file:
        whole = pickle.load(file)
    if entrant.library.compiles:  # the size decides which kernels are compiled or loaded
        warm_up = whole
    else:
        warm_up = whole.thinned(max(1, whole.X.shape[0] // _WARM_UP_ROWS), _WARM_UP_QUERIES)
    with deadline(to_beat + _WARM_UP_SECONDS):
        _runner(entrant, entrant.convert(warm_up))()
    task, limit = entrant.convert(whole), CUT_OFF_FACTOR * to_beat + GRACE_SECONDS
    if entrant.trial and entrant.times_build and to_beat > ENOUGH_SECONDS:
        with deadline(2 * limit):
            _rule_out_if_hopeless(entrant, task, to_beat)

    run = _runner(entrant, task)
    resident = _reset_peak_memory()
    with deadline(limit):
        seconds, answer = timed(run)
    added_bytes = _memory("VmHWM") - resident
    answer = answer[checked_positions(len(answer), task)] if isinstance(answer, np.ndarray) else None
    return Outcome(_best_of_repeats(run, seconds, to_beat) / entrant.share, added_bytes, answer)


def timed(function, *arguments):
    start = perf_counter()
    result = function(*arguments)
    return perf_counter() - start, result


def _runner(entrant, task):
    if entrant.times_build:
        return lambda: entrant.build(task)(task.Q)
    query = entrant.build(task)
    return lambda: query(task.Q)


def _best_of_repeats(run, first, to_beat):
    best, spent, count = first, first, 1
    while spent < BUDGET_SECONDS:
        is_trailing = count >= 2 and best > CUT_OFF_FACTOR * to_beat
        if spent > ENOUGH_SECONDS and (count >= ENOUGH_REPEATS or is_trailing):
            break
        seconds = timed(run)[0]
        best, spent, count = min(best, seconds), spent + seconds, count + 1
    return best


def _rule_out_if_hopeless(entrant, task, to_beat):
    """Projections favour the entrant: more rows make neither a query nor a row of the build cheaper."""

    def projected_seconds(step):
        build_seconds, query = timed(entrant.build, task.thinned(step, 0))
        return step * build_seconds + len(task.Q) * _seconds_per_query(query, task.Q, entrant.trial)

    for step in entrant.trial.row_steps:
        if len(task.X) < 4 * step * task.k:
            continue
        # A second try keeps one hiccup from ruling it out.
        if all((seconds := projected_seconds(step)) > HOPELESS_FACTOR * to_beat for _ in range(2)):
            raise TooSlow(f"ruled out (a trial projects over {seconds:.2g} s)")


def _seconds_per_query(query, Q, trial):
    """From the difference between two batches, so that the cost of a call does not count."""
    count, rate = trial.fewest_queries, 0.0
    if 4 * count > len(Q):
        return rate
    seconds = timed(query, Q[: count // 4])[0]
    while True:
        before, seconds = seconds, timed(query, Q[:count])[0]
        rate, count = max(0, seconds - before) / (0.75 * count), 4 * count
        if seconds > _SHORTEST_TRIAL_SECONDS or 4 * count > len(Q):
            return rate


def _reset_peak_memory():
    """Give the resident size, from which the peak now counts. Only Linux can."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # or the run would reuse the warm-up's memory unseen
        Path("/proc/self/clear_refs").write_text("5")
        return _memory("VmRSS")
    return math.nan


def _memory(field):
    with suppress(OSError):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return math.nan
