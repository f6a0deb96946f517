"""Intervals are honest: of two models that are equally good, one seldom beats the other."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

from nearfit.data.splitter import periods
from nearfit.validation.comparison import PERIODS, HeldOutPredictions
from nearfit.validation.metrics import MEASURES, Entry
from nearfit.validation.ranking import rank_models
from nearfit.validation.truth import Truth


def has_a_winner(score, truth, predictions, units=None):
    n = len(truth.rows)
    chosen = {model: each.argmax(axis=1) for model, each in predictions.items() if truth.classes}
    whole = SimpleNamespace(score=score, positive=1)
    ranking = rank_models(
        HeldOutPredictions(whole, truth, predictions, chosen, np.ones(n), units, "", np.zeros(n), [], n, n, 0)
    )
    return ranking.beats("a", "b") or ranking.beats("b", "a")


@pytest.mark.parametrize("score", ["brier", "log_loss", "error", "auc"])
def test_equal_classifiers_differ_one_time_in_twenty(score):
    rng, wins = np.random.default_rng(0), []
    for _ in range(150):
        signals = rng.normal(size=(2, 200))
        labels = rng.logistic(size=200) < signals.sum(axis=0) - 1.5
        chances = 1 / (1 + np.exp(1.3 - signals))
        truth = Truth(("y",), np.arange(200), 1.0 * labels[:, None], (0, 1))
        wins.append(has_a_winner(score, truth, {m: np.c_[1 - p, p] for m, p in zip("ab", chances)}))
    assert 0.01 < np.mean(wins) < 0.1


def test_errors_that_linger_in_time_do_not_make_a_winner():
    rng, wins = np.random.default_rng(0), []
    truth = Truth(("y",), np.arange(1000), np.ones((1000, 1)))
    for _ in range(40):
        errors = dict(zip("ab", 1 + lfilter([1], [1, -0.97], rng.normal(size=(2, 1000, 1)), axis=1)))
        wins.append(
            [
                has_a_winner("rmse", truth, errors, units)
                for units in (None, periods(np.arange(1000.0), PERIODS))
            ]
        )
    by_rows, by_periods = np.mean(wins, axis=0)
    assert by_rows > 0.5 and by_periods <= 0.125


def test_auc_is_scikit_learns_and_ranks_only_within_a_block():
    rng = np.random.default_rng(0)
    labels, chances, weights = rng.integers(2, size=60), rng.integers(5, size=60) / 5, rng.dirichlet([1] * 60)
    truth = Truth(("y",), np.arange(60), 1.0 * labels[:, None], (0, 1))
    entry = Entry(truth, np.c_[1 - chances, chances], None, weights, np.zeros(60))
    assert MEASURES["auc"].of(entry).value == pytest.approx(
        roc_auc_score(labels, chances, sample_weight=weights)
    )
    assert MEASURES["auc"].of(entry._replace(strata=chances)).value == pytest.approx(0.5)
