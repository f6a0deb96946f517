"""The search against the processor's limit, without AVX-512, and at larger sizes."""

import platform
from dataclasses import replace

from benchmarks.cases import Race
from benchmarks.entrants import NEARFIT, NEARFIT_AVX2
from benchmarks.results import Figure
from benchmarks.suites.search import HEADLINE, headline, memory_of, search_race


def cases(options):
    widest = max(HEADLINE, key=lambda source: source.width)
    yield _alone(widest, options, "scan rate", _rates)
    if platform.machine() == "x86_64":
        for race in headline(options):
            ours = replace(race.ours, library=NEARFIT_AVX2)
            name = f"AVX2 alone: {race.name}"
            yield Race(name, race.task, ours, race.rivals, judge=race.judge, rivals_as_in=race.name)
    for source in HEADLINE:
        larger = replace(source, n_rows=10 * source.n_rows)
        yield _alone(larger, options, "ten times the rows", memory_of(larger))


def _alone(source, options, label, figures):
    race = search_race(source, options, figures=figures)
    return replace(race, name=f"{label}: {race.name}", rivals=lambda task: ())


def _rates(task, ours, rival):
    rate = task.X.size * len(task.Q) / ours.seconds
    return [
        Figure("the scan's multiply-adds", rate / 1e9, "billion/s", note="building and measuring included"),
        *(
            Figure(
                f"the processor's {kind} multiply-adds",
                peak / 1e9,
                "billion/s",
                note="all cores, in registers",
            )
            for kind, peak in NEARFIT.call(_peak).items()
        ),
    ]


def _peak():
    from benchmarks.peak import multiply_adds_per_second

    return multiply_adds_per_second()
