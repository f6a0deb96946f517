"""The linear and logistic models: from a formula to the coefficient table, and diagnostics."""

from functools import partial
from io import BytesIO

import numpy as np

import nearfit as nf
from benchmarks.cases import Race
from benchmarks.entrants import Entrant, ours
from benchmarks.results import Figure
from benchmarks.synthetic import as_frames, count_text, supervised
from benchmarks.workers import Library

WIDTH = 20
_SOLVERS = ("lbfgs", "newton-cholesky")
FORMULA = "y ~ " + " + ".join([*(f"x{j}" for j in range(WIDTH)), "g"])
_STATSMODELS, _PYFIXEST = Library(("statsmodels.formula.api",)), Library(("pyfixest",))
_GLUM, _LOGISTIC = Library(("glum",)), Library(("sklearn.linear_model", "pandas"))


def cases(options):
    def race(work, n_rows, *entrants, has_classes=False, **rules):
        name = f"{work}, {count_text(n_rows)} × {WIDTH} and a factor"
        return Race(name, lambda: _task(n_rows, options.shrink, has_classes), *entrants, **rules)

    peers = [Entrant("pyfixest", _PYFIXEST, _pyfixest), Entrant("statsmodels", _STATSMODELS, _statsmodels)]
    fits = ours(_our_table), lambda task: peers
    yield race("coefficient table", 10**6, *fits, target=5, must_agree=True, figures=_memory)
    yield race("coefficient table", 400, *fits, target=2, must_agree=True)
    peer = Entrant("statsmodels", _STATSMODELS, _their_influence)
    yield race("fit and influence", 10**6, ours(_our_influence), lambda task: [peer], must_agree=True)
    yield race("diagnostic plots as PNG", 10**6, ours(_our_plot, times_build=False))

    logistic = partial(race, has_classes=True)
    peer_table = Entrant("statsmodels", _STATSMODELS, _their_logistic_table)
    tables = ours(_our_logistic_table), lambda task: [peer_table]
    yield logistic("logistic table", 10**6, *tables, target=5, must_agree=True, figures=_logistic_memory)
    # These give no standard errors, and at their default tolerances they stop some digits short.
    solvers = [Entrant(f"scikit-learn {name}", _LOGISTIC, partial(_scikit_learn, name)) for name in _SOLVERS]
    solvers.append(Entrant("glum", _GLUM, _glum))
    yield logistic("logistic estimates", 10**6, ours(_our_logistic_table), lambda task: solvers, target=1)


def _task(n_rows, shrink, has_classes):
    return as_frames(supervised(n_rows, WIDTH, 0, shrink, has_classes), n_levels=10)


def _memory(task, ours, rival):
    note = f"{ours.added_bytes / 1e6:.0f} MB against {rival.added_bytes / 1e6:.0f} MB"
    share = ours.added_bytes / max(1, rival.added_bytes)
    return [Figure("added memory, as a share of the fastest peer's", share, most=1 / 3, note=note)]


def _logistic_memory(task, ours, rival):
    return [Figure("added memory of the logistic fit", ours.added_bytes / 1e6, "MB", most=400)]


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


def _our_logistic_table(task):
    return lambda Q: np.sort(nf.glm(FORMULA, task.X, "binomial").coef_table()["estimate"])


def _their_logistic_table(task):
    from statsmodels.formula.api import logit  # which is quicker than its glm

    def table(Q):
        fit = logit(FORMULA, task.X).fit(disp=False)
        return np.sort(np.column_stack([fit.params, fit.bse, fit.pvalues])[:, 0])

    return table


def _scikit_learn(solver, task):
    import pandas as pd
    from sklearn.linear_model import LogisticRegression

    def estimates(Q):
        matrix = pd.get_dummies(task.X.drop(columns="y"), drop_first=True, dtype=float)
        return LogisticRegression(C=np.inf, solver=solver).fit(matrix, task.X["y"]).coef_[0]

    return estimates


def _glum(task):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
    return lambda Q: model.fit(task.X.drop(columns="y"), task.X["y"]).coef_
