"""The search against the rate of its inner loop, and at larger sizes."""

from dataclasses import replace

from benchmarks.entrants import NEARFIT
from benchmarks.results import Figure
from benchmarks.suites.search import HEADLINE, memory_of, search_race


def cases(options):
    widest = max(HEADLINE, key=lambda source: source.width)
    yield _alone(widest, options, "scan rate", _rates)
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
                f"the inner loop's {kind} multiply-adds",
                peak / 1e9,
                "billion/s",
                note="all cores, on one tile in the cache",
            )
            for kind, peak in NEARFIT.call(_peak).items()
        ),
    ]


def _peak():
    from benchmarks.peak import multiply_adds_per_second

    return multiply_adds_per_second()
