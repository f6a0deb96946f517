"""The two kinds of case, and how a race is run."""

import math
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.entrants import Entrant, Task
from benchmarks.results import Figure, Ratio
from benchmarks.timing import Outcome, time_entrant
from benchmarks.workers import TooSlow, Unfinished, scratch

LONGEST_SECONDS = 600
_FIRST_BAR = 25  # times our own time; it keeps a hopeless setting that goes first from running for minutes


@dataclass(frozen=True)
class Study:
    """Figures that come from no race."""

    name: str
    figures: Callable[[], list[Figure]]

    def run(self, rival_times):
        try:
            return self.figures()
        except Unfinished as reason:
            return [Figure(self.name, math.nan, fault=str(reason))]


@dataclass(frozen=True)
class Race:
    """Our time against that of the fastest rival, if there are any."""

    name: str
    task: Callable[[], Task]
    ours: Entrant
    rivals: Callable[[Task], Sequence[Entrant]] = lambda task: ()  # the likeliest winner first
    target: float | None = None
    small_below: float = 0.0  # seconds; against a rival this quick, the target is only to be no slower
    judge: Callable[[Task], Callable[[np.ndarray], bool]] | None = None
    needs_right_rival: bool = False
    must_agree: bool = False  # with the fastest rival's answer
    figures: Callable[[Task, Outcome, Outcome], list[Figure]] = lambda task, ours, rival: []
    also_shown: Sequence[Entrant] = ()  # each runs to its end and gets a row, but is no rival

    def run(self, rival_times):
        task = self.task()
        track = _Track(task, self.judge(task) if self.judge else None)
        ours = track.run(self.ours, LONGEST_SECONDS)
        if not math.isfinite(ours.seconds):
            return [Figure(self.name, math.nan, fault=ours.fault)]
        if not (rivals := self.rivals(task)):
            alone = Figure(self.name, ours.seconds, "s", fault=ours.fault)
            return [alone, *self.figures(task, ours, Outcome())]

        is_against_ourselves = rivals[0].library.is_ours
        outcomes = None if is_against_ourselves else rival_times.recall(self.name)
        if outcomes is None:
            last_winner = self._winner(rival_times.earlier.get(self.name, {}))[0]
            outcomes = self._race(track, sorted(rivals, key=lambda rival: rival.name != last_winner), ours)
            rival_times.remember(self.name, outcomes)
        name, rival = self._winner(outcomes)
        shown = [self._shown(track, entrant, ours, rival_times) for entrant in self.also_shown]
        return [self._ratio(ours, name, rival, outcomes), *shown, *self.figures(task, ours, rival)]

    def _race(self, track, rivals, ours):
        first_bars = [_FIRST_BAR * ours.seconds + 0.5] if len(rivals) > 1 else []
        for bar in [*first_bars, LONGEST_SECONDS]:
            outcomes = {}
            for rival in rivals:
                outcomes[rival.name] = track.run(rival, min(bar, self._winner(outcomes)[1].seconds))
            if self._winner(outcomes)[1].seconds <= bar or _crashes(outcomes):
                break
        return outcomes

    def _shown(self, track, entrant, ours, rival_times):
        name = f"speed over {entrant.name}: {self.name}"
        outcomes = rival_times.recall(name) or {entrant.name: track.run(entrant, LONGEST_SECONDS)}
        rival_times.remember(name, outcomes)
        outcome = outcomes[entrant.name]
        if not math.isfinite(outcome.seconds):
            return Figure(name, math.nan, note=outcome.fault, fault=_crashes(outcomes))
        note = ", ".join(filter(None, [f"{outcome.seconds:.3g} s", _remark(outcome)]))
        return Figure(name, outcome.seconds / ours.seconds, "×", note=note)

    def _winner(self, outcomes):
        counted = [
            (name, outcome)
            for name, outcome in outcomes.items()
            if math.isfinite(outcome.seconds) and not (self.needs_right_rival and outcome.fault)
        ]
        return min(counted, key=lambda entry: entry[1].seconds, default=("none", Outcome(math.inf)))

    def _ratio(self, ours, name, rival, outcomes):
        fault = ours.fault
        if crashes := _crashes(outcomes):  # one of them might have been the fastest
            fault = "; ".join(filter(None, [ours.fault, crashes]))
        elif not math.isfinite(rival.seconds):
            fault = "no rival finished"
        elif self.must_agree and not np.allclose(ours.answer, rival.answer, rtol=1e-6):
            fault = "answers differ"
        is_small = rival.seconds < self.small_below
        return Ratio(
            self.name,
            ours.seconds,
            rival.seconds,
            f"{name} ({_remark(rival)})" if _remark(rival) else name,
            target=1 if is_small else self.target,
            is_in_mean=not is_small,
            fault=fault,
            field={name: (outcome.seconds, outcome.fault) for name, outcome in outcomes.items()},
        )


def _crashes(outcomes):
    return "; ".join(f"{name} {outcome.fault}" for name, outcome in outcomes.items() if outcome.has_crashed)


def _remark(outcome):
    return outcome.fault if outcome.recall is None else f"recall {outcome.recall:.3f}"


class _Track:
    """One task, on disk for each entrant to read a copy of its own."""

    def __init__(self, task, judge):
        self.file, self.judge = scratch() / "task.pickle", judge
        with self.file.open("wb") as file:
            pickle.dump(task, file, pickle.HIGHEST_PROTOCOL)

    def run(self, entrant, to_beat):
        try:
            outcome = entrant.library.call(time_entrant, entrant, self.file, to_beat)
        except Unfinished as reason:
            return Outcome(fault=str(reason), has_crashed=not isinstance(reason, TooSlow))
        if entrant.is_approximate:
            return replace(outcome, answer=None, recall=self.judge.recall(outcome.answer))
        if self.judge:
            return replace(outcome, answer=None, fault="" if self.judge(outcome.answer) else "inexact")
        return outcome
