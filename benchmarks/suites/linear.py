"""The linear model: from a formula to its coefficient table, and its diagnostics."""

from io import BytesIO

import numpy as np

import nearfit as nf
from benchmarks.cases import Race
from benchmarks.entrants import Entrant, ours
from benchmarks.results import Figure
from benchmarks.synthetic import as_frames, count_text, supervised
from benchmarks.workers import Library

WIDTH = 20
FORMULA = "y ~ " + " + ".join([*(f"x{j}" for j in range(WIDTH)), "g"])
_STATSMODELS, _PYFIXEST = Library(("statsmodels.formula.api",)), Library(("pyfixest",))


def cases(options):
    def race(work, n_rows, *entrants, **rules):
        name = f"{work}, {count_text(n_rows)} × {WIDTH} and a factor"
        return Race(name, lambda: _task(n_rows, options.shrink), *entrants, **rules)

    peers = [Entrant("pyfixest", _PYFIXEST, _pyfixest), Entrant("statsmodels", _STATSMODELS, _statsmodels)]
    fits = ours(_our_table), lambda task: peers
    yield race("coefficient table", 10**6, *fits, target=5, must_agree=True, figures=_memory)
    yield race("coefficient table", 400, *fits, target=2, must_agree=True)
    peer = Entrant("statsmodels", _STATSMODELS, _their_influence)
    yield race("fit and influence", 10**6, ours(_our_influence), lambda task: [peer], must_agree=True)
    yield race("diagnostic plots as PNG", 10**6, ours(_our_plot, times_build=False))


def _task(n_rows, shrink):
    return as_frames(supervised(n_rows, WIDTH, 0, shrink), n_levels=10)


def _memory(task, ours, rival):
    note = f"{ours.added_bytes / 1e6:.0f} MB against {rival.added_bytes / 1e6:.0f} MB"
    share = ours.added_bytes / max(1, rival.added_bytes)
    return [Figure("added memory, as a share of the fastest peer's", share, most=1 / 3, note=note)]


# Each fit answers with its t values, sorted because the libraries order their terms differently.
def _our_table(task):
    return lambda Q: np.sort(nf.lm(FORMULA, task.X).coef_table()["t"])


def _statsmodels(task):
    def table(Q):
        fit = _ols(task)
        return np.sort(np.column_stack([fit.tvalues, fit.params, fit.bse, fit.pvalues])[:, 0])

    return table


def _pyfixest(task):
    from pyfixest import feols

    settings = {"vcov": "iid", "copy_data": False, "store_data": False, "lean": True}
    return lambda Q: np.sort(feols(FORMULA, task.X, **settings).tidy()["t value"])


def _ols(task):
    from statsmodels.formula.api import ols

    return ols(FORMULA, task.X).fit()


def _our_influence(task):
    fit = nf.lm(FORMULA, task.X)
    return lambda Q: fit.influence()["cooks_distance"].to_numpy() * len(task.X)


def _their_influence(task):
    fit = _ols(task)
    return lambda Q: np.asarray(fit.get_influence().cooks_distance[0]) * len(task.X)


def _our_plot(task):
    fit = nf.lm(FORMULA, task.X)
    return lambda Q: fit.plot().savefig(BytesIO(), format="png")
