import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.special import expit

import nearfit as nf
from nearfit.data.source import InMemory
from nearfit.formula import read_formula
from nearfit.io.inputs import as_table
from nearfit.models.linear import scoring
from nearfit.models.linear.families import Binomial, FamilyResponse
from nearfit.models.linear.fitting import learn_design
from nearfit.runtime.threads import using_threads


def simulated(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n_rows))
    table = {"x": x, "z": z, "g": rng.choice(list("abc"), n_rows), "firm": rng.integers(0, 9, n_rows)}
    return pd.DataFrame(table | {"y": 1.0 * (rng.random(n_rows) < expit(x)), "n": rng.poisson(np.exp(x / 2))})


TABLE = simulated(200)


def estimates(*request, **options):
    return nf.glm(*request, **options).coef_table()["estimate"].to_numpy()


def is_separated(matrix, sides):
    """Whether some direction takes no row away from its outcome, and some row towards it."""
    towards, fixed = (sides[:, None] * matrix)[sides != 0], matrix[sides == 0]
    zeros = np.zeros(len(towards)), np.zeros(len(fixed))
    return linprog(-towards.sum(axis=0), -towards, zeros[0], fixed, zeros[1], bounds=(-1, 1)).fun < -1e-7


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_fit_is_refused_exactly_when_a_linear_program_finds_separation(family, n_tables=40):
    verdicts = []
    for seed in range(n_tables):
        table = simulated(8 + seed % 17, seed).round(seed % 3)
        matrix = np.column_stack([table.x, table.z, pd.get_dummies(table.g)]).astype(float)
        name, sides = ("y", 2 * table.y - 1) if family == "binomial" else ("n", np.sign(table.n) - 1)
        verdicts.append(is_separated(matrix, sides.to_numpy()))
        if verdicts[-1]:
            with pytest.raises(nf.NearfitError, match="no finite estimate"):
                nf.glm(f"{name} ~ x + z + g", table, family)
        else:
            score = (table[name] - nf.glm(f"{name} ~ x + z + g", table, family).predict(table)) @ matrix
            assert_allclose(score, 0, atol=1e-6)
    assert 0 < sum(verdicts) < n_tables


@pytest.mark.parametrize(
    ("formula", "family", "change", "column", "message"),
    [
        ("y ~ x + z + g", "binomial", {"y": TABLE.z > 0.3}, "z", "y is separated by z: .* estimate for z\\."),
        ("y ~ g + x + z", "binomial", {"y": TABLE.z > 2 * TABLE.x}, "x", "separated by x, z:"),
        ("y ~ x + g", "binomial", {"y": TABLE.y * (TABLE.g != "c")}, "g", "by g: .* estimate for gc\\."),
        (
            "y ~ x + g",
            "binomial",
            {"y": TABLE.y * (TABLE.g != "a")},
            "g",
            f"by g: .* row {TABLE.g.eq('a').idxmax()} ",
        ),
        ("n ~ x + g", "poisson", {"n": TABLE.n * (TABLE.g != "b")}, "g", "a count of 0 .* for gb\\."),
        ("y ~ x + offset(z)", "binomial", {"y": 0}, "y", "same outcome in every row"),
        ("g ~ x", "binomial", {}, "g", 'have 3. .* I\\(g == "a"\\)'),
        ("g ~ x", "poisson", {}, "g", "holds categories"),
        ("y ~ x", "binomial", {"y": [np.nan, 0, 2, *TABLE.y[3:]]}, "y", "y is 2 in row 2"),
        ("cbind(n, y) ~ x", "binomial", {"y": -1}, "y", "cannot be negative"),
        ("cbind(n, y) ~ x", "binomial", {"y": 0, "n": 0}, None, "No row has any trials"),
        ("cbind(n, y) ~ x", "poisson", {}, None, "needs family='binomial'"),
        ("y ~ x", "binomal", {}, None, "Did you mean 'binomial'"),
    ],
)
def test_a_refusal_names_what_is_to_blame(formula, family, change, column, message):
    with pytest.raises(nf.NearfitError, match=message) as refusal:
        nf.glm(formula, TABLE.assign(**change), family)
    assert refusal.value.column == column


def test_a_fit_that_runs_out_of_steps_is_refused(monkeypatch):
    monkeypatch.setattr(scoring, "MAX_ITERATIONS", 2)
    with pytest.raises(nf.NearfitError, match="does not converge: the estimate for x"):
        nf.glm("y ~ x", TABLE, "binomial")


@pytest.mark.parametrize("wild", [1e3, 1e6])
def test_one_wild_value_on_the_right_side_is_not_separation(wild):
    table = pd.concat([TABLE, TABLE[:1].assign(x=wild, y=1)])
    assert_allclose(estimates("y ~ x", table, "binomial"), estimates("y ~ x", TABLE, "binomial"), rtol=1e-6)


def test_the_units_of_weights_counts_and_columns_do_not_matter():
    slope = estimates("n ~ x", TABLE, "poisson")[1]
    for table in (
        TABLE.assign(w=1e-14),
        TABLE.assign(w=1, n=TABLE.n * 1e12),
        TABLE.assign(w=1, x=TABLE.x + 1e8),
    ):
        assert estimates("n ~ x", table, "poisson", "w")[1] == pytest.approx(slope, 1e-6)


def test_a_weightless_row_changes_nothing_however_wild():
    table = pd.concat([TABLE.assign(w=1), TABLE[:1].assign(x=1e5, w=0, firm=None)], ignore_index=True)
    with_it, without = nf.glm("n ~ x", table, "poisson", "w"), nf.glm("n ~ x", TABLE, "poisson")
    for options in ({}, {"se": "hc1"}, {"cluster": "firm"}, {"se": "hc2", "cluster": "firm"}):
        assert (
            str(with_it.summary(**options)).partition("Coef")[2]
            == str(without.summary(**options)).partition("Coef")[2]
        )


def test_many_blocks_give_one_answer_on_any_threads_and_in_any_order():
    table = simulated(60_000)
    request = "y ~ x + z + g * factor(firm)"
    with using_threads(1):
        serial = nf.glm(request, table, "binomial")
    with using_threads(3):
        assert nf.glm(request, table, "binomial").coef_table().equals(serial.coef_table())
    pd.testing.assert_frame_equal(
        nf.glm(request, table[::-1], "binomial").coef_table(), serial.coef_table(), rtol=1e-9
    )
    assert abs((table.y - serial.predict(table)) @ table.x) < 1e-5
    clustered = serial.coef_table("hc3", cluster=np.arange(60_000) // 3000)["se"]
    assert_allclose(clustered / serial.coef_table()["se"], 1, atol=0.6)


def test_a_ridge_gives_separated_rows_the_penalised_maximum():
    table = TABLE.assign(up=1.0 * (TABLE.x > 0))
    terms = read_formula("up ~ 0 + x + z", table.columns)
    design, source, _ = learn_design(terms, InMemory.of_table(as_table(table)), None)
    penalised = scoring.Scoring(design, FamilyResponse(Binomial()), np.zeros(3), ridge=np.array([1.0, 2.0]))
    ending = scoring.maximise_likelihood(penalised, source)
    matrix = table[["x", "z"]].to_numpy()
    gradient = (table.up - expit(matrix @ ending.coefficients)) @ matrix
    assert ending.has_converged
    assert_allclose(gradient, ending.coefficients * [1, 4], atol=1e-7)


def test_a_step_that_overshoots_is_halved():
    table = {"x": [0, 0, 1, 1, 2, 2], "y": [0, 1, 0, 1, 1, 0], "z": [9, -9, 0, 30, -20, 4]}
    residuals = table["y"] - nf.glm("y ~ x + offset(z)", table, "binomial").predict(table)
    assert_allclose([residuals.sum(), residuals @ table["x"]], 0, atol=1e-6)


@pytest.mark.parametrize("y", [TABLE.y, TABLE.y > 0, TABLE.y.map({0: "no", 1: "yes"})])
def test_a_binomial_fit_is_evaluated_as_a_classifier(y):
    table = TABLE.assign(y=y)
    fit = nf.glm("y ~ x", table, "binomial")
    scores = fit.evaluate(table.assign(x=table.x.where(table.index > 0)))
    assert (scores.n, scores.accuracy) == (199, ((fit.predict(table) > 0.5) == TABLE.y)[1:].mean())


@pytest.mark.parametrize(
    ("formula", "family", "actual"),
    [("n ~ x", "poisson", TABLE.n), ("cbind(n, y) ~ x", "binomial", TABLE.n / (TABLE.n + TABLE.y))],
)
def test_counts_and_shares_are_evaluated_as_numbers(formula, family, actual):
    fit = nf.glm(formula, TABLE, family)
    assert fit.evaluate(TABLE).mae == pytest.approx((fit.predict(TABLE) - actual).abs().mean())


def test_clusters_are_never_read_from_a_table_that_has_changed_or_travelled():
    table = TABLE.copy()
    fit = nf.lm("n ~ x", table)
    expected = fit.coef_table(cluster="firm")["se"]
    copy = pickle.loads(pickle.dumps(fit))
    assert_array_equal(copy.coef_table(cluster=TABLE.firm)["se"], expected)
    table["x"] = table.x.to_numpy()[::-1]
    for model, message in ((fit, "has changed"), (copy, "Pass that column's values")):
        with pytest.raises(nf.NearfitError, match=message):
            model.coef_table(cluster="firm")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.coef_table("classical", "firm"), "independent"),
        (lambda fit: fit.coef_table(cluster=[1, 2]), "2 labels, and the table had 200"),
        (lambda fit: fit.coef_table(cluster=[1] * 200), "one cluster"),
        (lambda fit: fit.coef_table(cluster=[None, *range(199)]), "Row 0 has no cluster"),
        (lambda fit: fit.coef_table("hc3", "g"), "cluster 'a' alone decides"),
        (lambda fit: fit.predict_interval(TABLE, kind="prediction"), "limits for its mean"),
        (lambda fit: fit.odds_ratios(), "need family='binomial'"),
        (lambda fit: nf.anova(fit, nf.lm("n ~ x", TABLE)), "by lm, or by glm"),
        (lambda fit: nf.anova(fit, nf.glm("n ~ x", TABLE)), "one family"),
        (lambda fit: nf.anova(fit, nf.glm("n ~ z", TABLE, "poisson")), "not nested"),
    ],
)
def test_a_question_without_an_answer_is_refused(call, message):
    with pytest.raises(nf.NearfitError, match=message):
        call(nf.glm("n ~ x + g", TABLE, "poisson"))


@pytest.mark.parametrize(
    ("formula", "family"),
    [("factor(y) ~ ns(x, 3) + g", "binomial"), ("cbind(n, y) ~ bs(z, 4)", "binomial"), ("n ~ x", "poisson")],
)
def test_a_loaded_fit_answers_as_the_saved_one(formula, family, tmp_path):
    fit = nf.glm(formula, TABLE, family, weights="firm")
    fit.save(tmp_path / "fit.nf")
    loaded = nf.load(tmp_path / "fit.nf")
    assert loaded.summary("hc3").to_dict() == fit.summary("hc3").to_dict()
    assert_array_equal(loaded.predict_interval(TABLE), fit.predict_interval(TABLE))
