"""The linear model of a Dask frame has the summary of the same rows in memory."""

import pickle
from functools import partial

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearfit as nf


@pytest.mark.parametrize(
    ("formula", "weights"),
    [
        ("price ~ . - name - w", "w"),
        ("log(price) ~ poly(size, 2) * garden + offset(scale(id)) + cut(rooms - median(rooms), 2)", None),
        ("price ~ 0 + relevel(factor(rooms), ref = '3') + as.numeric(state) + I(state > 'fair')", None),
    ],
)
def test_the_summary_is_that_of_one_machine(table, frame, formula, weights):
    local, spread = nf.lm(formula, table, weights), nf.lm(formula, frame, weights)
    assert str(spread.summary()) == str(local.summary())
    assert str(spread.anova()) == str(local.anova())
    assert_allclose(spread.core.residual_quartiles, local.core.residual_quartiles, atol=1e-9)
    pd.testing.assert_frame_equal(spread.coef_table("hc3"), local.coef_table("hc3"), rtol=1e-7)
    assert_allclose(spread.predict(table[5:]), local.predict(table[5:]), rtol=1e-10)


def test_a_tiny_fit_numbers_its_residuals_as_in_the_whole_frame(table, split):
    few = table[:9]
    spread = nf.lm("price ~ size", split(few, 4, 7))
    assert str(spread.summary()) == str(nf.lm("price ~ size", few).summary())


def test_an_ill_conditioned_fit_is_refined_across_partitions(split, client):
    x = np.linspace(3, 9, 80)
    table, formula = pd.DataFrame({"x": x, "y": np.sin(x)}), "y ~ poly(x, 10, raw = TRUE)"
    estimates = [nf.lm(formula, data).coef_table()["estimate"] for data in (split(table, 5, 40), table)]
    assert_allclose(*estimates, rtol=1e-11)


def test_unknown_categories_are_ordered_as_in_the_computed_frame(table, split):
    frame = split(table[["price", "town"]], 200).astype({"town": "category"})
    assert str(nf.lm("price ~ town", frame)) == str(nf.lm("price ~ town", frame.compute()))


@pytest.mark.parametrize(
    ("fit", "passes"), [(nf.lm, 3), (partial(nf.knn, k=3, time=False), 3), (partial(nf.knn, k=3), 4)]
)
def test_a_fit_reads_each_partition_a_few_times(table, split, fit, passes):
    reads = []

    def counted(part):
        reads.extend(part.index[:1])
        return part

    with dask.config.set(scheduler="synchronous"):
        fit("price ~ size", split(table, 200).map_partitions(counted, meta=table[:0]))
    assert reads.count(200) == passes


def test_a_fit_can_be_pickled(table, frame):
    fit = nf.lm("price ~ poly(rooms, 2)", frame)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(table), fit.predict(table))


def test_what_needs_all_the_rows_is_refused(frame, tmp_path):
    fit = nf.lm("price ~ rooms", frame)
    for call in (fit.influence, fit.plot, lambda: fit.save(tmp_path / "fit.nf"), lambda: nf.anova(fit, fit)):
        with pytest.raises(nf.NearfitError, match="stay on the workers"):
            call()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "n_rows", "message"),
    [
        ("price ~ size", 0, "no rows"),
        ("price ~ size", 3, "No row is complete"),
        ("price ~ log(w)", 400, r"^log\(w\) is infinite in row 17"),
        ("price ~ log(399 - id)", 400, r"In partition 0.*log\(399 - id\) is infinite in row 399"),
    ],
)
def test_unusable_rows_are_refused(table, split, formula, n_rows, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.lm(formula, split(table[:n_rows]))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("garden ~ ns(size, 3) + town", "binomial"),
        ("factor(rooms > 2) ~ size", "binomial"),
        ("rooms ~ bs(size, 4) + offset(log(size)/9)", "poisson"),
    ],
)
def test_a_generalised_fit_is_that_of_one_machine(table, frame, formula, family, client):
    with dask.config.set(scheduler="synchronous"):
        local, spread = (nf.glm(formula, data, family, "w") for data in (table, frame))
        assert str(spread.summary()) == str(local.summary())
        assert str(spread.summary(cluster="id")) == str(local.summary(cluster="id"))
        assert_allclose(spread.predict(frame).compute(), local.predict(table), rtol=1e-9)


def test_clusters_may_span_partitions(table, frame, client):
    with dask.config.set(scheduler="synchronous"):
        tables = (nf.lm("price ~ size + rooms", data).coef_table(cluster="rooms") for data in (table, frame))
        pd.testing.assert_frame_equal(*tables, rtol=1e-9)
