"""The search on a card, against PyTorch's usual recipe: `addmm` and `topk` in float32, which is inexact.

Times are of build plus query. Under TRITON_INTERPRET=1 and with a large `--shrink`, it runs without a card,
which only tests the suite.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import nearfit as nf
from benchmarks import synthetic as data
from benchmarks.cases import Study
from benchmarks.entrants import NEARFIT
from benchmarks.results import Figure, Ratio
from benchmarks.synthetic import Synthetic
from benchmarks.timing import timed
from benchmarks.workers import Unfinished

RECIPE = "addmm and topk, float32"
_REPEATS, _ENOUGH_SECONDS = 3, 3.0
_RECIPE_QUERIES = 50_000  # the recipe's time for more is projected
_RECIPE_CELLS = 2**31  # distances that it holds at once
_N_CHECKED = 2000  # queries whose answers must equal the processor's
_FEWEST_QUERIES = 2


def blobs(rng, n, width):
    """Rows of float32 around 200 centres, which differ most in the first columns."""
    centres = (rng.standard_normal((200, width)) * np.linspace(2, 0.2, width)).astype(np.float32)
    return centres[rng.integers(200, size=n)] + rng.standard_normal((n, width), np.float32)


# Each with the seconds that it may take from host to host on an H100. A prototype of the engine, which had
# none of its checks, took so long there.
TIMED = {
    Synthetic(blobs, 1_000_000, 32, 100_000): 0.055,
    Synthetic(blobs, 1_000_000, 128, 100_000): 0.14,
    Synthetic(blobs, 1_000_000, 128, 100_000, k=100): 0.28,
    Synthetic(blobs, 1_000_000, 768, 20_000): 0.45,
    Synthetic(blobs, 1_000_000, 50, 1_000_000, k=15): 0.71,
}
AWKWARD = [
    Synthetic(distribution, 1_000_000, 50, 10_000)
    for distribution in (data.heavy_tailed, data.one_outlier, data.offset, data.binary)
]


@dataclass(frozen=True)
class _OnCard(Study):
    """A study that runs in a worker, since a process that has used a card cannot fork."""

    def run(self, rival_times):
        return Study(self.name, partial(NEARFIT.call, self.figures)).run(rival_times)


def cases(options):
    try:
        card_name = NEARFIT.call(_card_name)
    except Unfinished as reason:
        print(f"The gpu suite is left out: {reason}")
        return
    for source, most in TIMED.items():
        most = most if "H100" in card_name and options.shrink == 1 else None
        yield _OnCard(source.name, partial(_times, source, options.shrink, card_name, most))
    for source in AWKWARD:
        yield _OnCard(source.name, partial(_share_on_card, source, options.shrink))


def _card_name():
    from nearfit.runtime.devices import check_device

    try:
        check_device("cuda")
    except nf.NearfitError as error:
        raise Unfinished(str(error)) from None
    import torch

    return torch.cuda.get_device_name() if _card().type == "cuda" else "Triton's interpreter"


def _card():
    from nearfit.runtime.card import open_card

    return open_card()


def _task(source, shrink):
    """Return the source's task. It shrinks to very few queries, since the interpreter is slow."""
    task = source.task(shrink)
    return replace(task, Q=task.Q[: max(source.n_queries // shrink, _FEWEST_QUERIES)])


def _times(source, shrink, card_name, most_from_host):
    import torch

    task = _task(source, shrink)
    rows, queries = (torch.from_numpy(each).to(_card()) for each in (task.X, task.Q))
    ours, found = _best_time(_ours, rows, queries, task.k)
    from_host, found_from_host = _best_time(_ours, task.X, task.Q, task.k)
    some = queries[:_RECIPE_QUERIES]
    theirs = _best_time(_recipe, rows, some, task.k)[0] * len(queries) / len(some)

    fault = _fault(task, [each.cpu().numpy() for each in found], found_from_host)
    rival = RECIPE + ", projected" * (len(some) < len(queries))
    return [
        Ratio(f"on the card: {source.name}", ours, theirs, rival, None, True, fault, {rival: (theirs, "")}),
        Figure(f"from host to host: {source.name}", from_host, "s", most=most_from_host, note=card_name),
    ]


def _share_on_card(source, shrink):
    from nearfit.search.gpu.engine import Engine
    from nearfit.search.space import make_space, new_job

    task = _task(source, shrink)
    width = task.X.shape[1]
    job = new_job(task.Q, task.k)
    Engine(make_space(task.X, np.ones(width), width, 2, None), _card()).search(job)
    proven = job.is_answered
    fault = _fault(replace(task, Q=task.Q[proven]), (job.distances[proven], job.rows[proven]))
    return [Figure(f"queries answered on the card: {source.name}", 100 * proven.mean(), "%", 50, fault=fault)]


def _ours(rows, queries, k):
    return nf.Index(rows, device="cuda").query(queries, k)


def _recipe(rows, queries, k):
    import torch

    squares = (rows * rows).sum(dim=1)
    blocks = queries.split(max(1, _RECIPE_CELLS // len(rows)))
    found = [torch.addmm(squares, block, rows.T, alpha=-2).topk(k, largest=False).indices for block in blocks]
    return torch.cat(found)


def _best_time(work, *arguments):
    """Return the least seconds of a few runs, and the answer. The first run compiles, and does not count."""
    import torch

    def finished():
        answer = work(*arguments)
        if _card().type == "cuda":
            torch.cuda.synchronize()
        return answer

    answer = finished()
    best, spent = math.inf, 0.0
    for _ in range(_REPEATS):
        seconds = timed(finished)[0]
        best, spent = min(best, seconds), spent + seconds
        if spent > _ENOUGH_SECONDS:
            break
    return best, answer


def _fault(task, *answers):
    """Say if any of these pairs of distances and rows differs from the processor's, for some queries."""
    checked = slice(None, None, len(task.Q) // _N_CHECKED + 1)
    expected = nf.Index(task.X).query(task.Q[checked], task.k)
    is_equal = all(
        np.array_equal(ours[checked], right) for each in answers for ours, right in zip(each, expected)
    )
    return "" if is_equal else "differs from the processor"
