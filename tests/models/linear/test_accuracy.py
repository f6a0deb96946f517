"""Ill-conditioned fits, against exact rational arithmetic."""

import json
import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from nearfit.models.linear import design

EXTRA = json.loads((Path(__file__).parents[2] / "reference/lm_extra.json").read_text(encoding="utf-8"))
STEPS = np.arange(49)
Y = STEPS * 37 % 23 + STEPS


def exact_estimates(columns, y, weights=1):
    x = np.array([[Fraction(value) for value in column] for column in [*columns, y.tolist()]])
    system = x[:-1] * weights @ x.T
    for i in range(len(system)):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    return system[:, -1].astype(float)


def correct_digits(estimates, exact):
    return -np.log10(max(1e-16, np.max(np.abs(np.array(estimates, float) / exact - 1))))


@pytest.mark.parametrize(
    "case", [c for c in EXTRA if c["topic"] == "polynomial"], ids=lambda c: f"{c['low']}-{c['degree']}"
)
def test_raw_polynomials_keep_every_term_and_more_digits_than_r(case):
    x, degree = case["low"] + STEPS / 8, case["degree"]
    exact = exact_estimates([[Fraction(v) ** k for v in x] for k in range(degree + 1)], Y)
    estimates = nf.lm(f"y ~ poly(x, {degree}, raw = TRUE)", {"x": x, "y": Y}).coef_table()["estimate"]
    assert not np.isnan(estimates.to_numpy()).any()
    digits_of_r = 0 if None in case["estimates"] else correct_digits(case["estimates"], exact)
    assert correct_digits(estimates, exact) >= max(digits_of_r, 12)
    written_out = " + ".join(f"I(x^{k})" for k in range(1, degree + 1))
    assert correct_digits(nf.lm(f"y ~ {written_out}", {"x": x, "y": Y}).coef_table()["estimate"], exact) >= 12


@pytest.mark.parametrize("intercept", [0, 1])
def test_refinement_reaches_the_exact_weighted_solution_across_blocks(monkeypatch, intercept):
    monkeypatch.setattr(design, "BLOCK_CELLS", 1)
    powers = {f"x{k}": (3 + STEPS / 8.1) ** k for k in range(1, 9)}
    fit = nf.lm(f"y ~ {intercept} + . - w", {"y": Y, "w": STEPS % 3, **powers}, weights="w")
    exact = exact_estimates([np.ones(49)] * intercept + list(powers.values()), Y, (STEPS % 3).astype(object))
    assert correct_digits(fit.coef_table()["estimate"], exact) > 13


def test_a_duration_is_aliased_with_the_timestamps_it_came_from():
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 500), rng.uniform(1, 20, 500)
    fit = nf.lm(
        "y ~ .", {"y": rng.normal(size=500), "start": start, "end": start + duration, "duration": duration}
    )
    assert np.isnan(fit.coef_table()["estimate"].to_numpy()).tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("share", "is_kept", "has_note"), [(1e-6, True, False), (1e-10, True, True), (1e-13, False, False)]
)
def test_the_share_that_remains_decides_aliasing(share, is_kept, has_note):
    x, noise, y = np.random.default_rng(1).normal(size=(3, 200))
    fit = nf.lm("y ~ x + z", {"y": y, "x": x, "z": x + share * noise})
    assert np.isfinite(fit.coef_table()["estimate"][2]) == is_kept
    assert ("z is nearly collinear with earlier terms, and R would drop it" in str(fit.summary())) == has_note


def test_the_size_of_the_blocks_changes_nothing(monkeypatch):
    rng = np.random.default_rng(2)
    data = {
        "y": rng.normal(size=1500),
        "x": rng.normal(size=1500),
        "k": np.arange(1500) // 400,
        "w": rng.integers(0, 3, 1500),
    }

    def answers():
        fit = nf.lm("y ~ poly(x, 2) * factor(k) + x", data, weights="w")
        return [fit.coef_table("hc3").drop("term"), fit.influence(), fit.predict_interval(data), [fit.aic]]

    whole = answers()
    monkeypatch.setattr(design, "BLOCK_CELLS", 1)
    for blocked, expected in zip(answers(), whole):
        assert_allclose(np.array(blocked), np.array(expected), rtol=1e-8, atol=1e-11)


def test_the_model_matrix_is_never_whole_in_memory():
    n, levels = 50_000, 60
    data = {"y": np.sin(np.arange(n)), "k": np.arange(n) % levels}
    nf.lm("y ~ k", data).coef_table()  # imports are not part of the measurement
    tracemalloc.start()
    nf.lm("y ~ factor(k)", data).coef_table()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * levels / 4
