import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from nearfit.io.inputs import as_table
from nearfit.storage.linear import MODEL

PENGUINS = Path(__file__).parents[2] / "examples/penguins.csv"
FORMULA = "log(body_mass_g) ~ poly(bill_depth_mm, 2) * species + sex + scale(year) + I(island == 'Dream')"


@pytest.fixture(scope="module")
def fit():
    return nf.lm(FORMULA, PENGUINS, weights="flipper_length_mm")


@pytest.mark.parametrize(
    ("make", "kind"), [(pd.DataFrame,) * 2, (pl.DataFrame,) * 2, (pa.table, pa.Table), (dict, pl.DataFrame)]
)
def test_tables_come_back_in_the_callers_library(make, kind):
    fit = nf.lm("y ~ x", make({"y": [1.0, 3, 2, 5], "x": [1, 2, 3, 4]}))
    tables = [fit.coef_table(), fit.confint(), fit.influence(), fit.vif(), fit.anova().table()]
    assert all(isinstance(table, kind) for table in tables)


def test_neither_the_data_nor_the_results_share_memory_with_the_fit():
    data = {"y": np.array([1.0, 3, 2, 5]), "x": np.arange(4.0)}
    fit, expected = nf.lm("y ~ x", data), nf.lm("y ~ x", data).influence()
    assert data["x"].tolist() == [0, 1, 2, 3]
    data["y"][:] = 0
    assert fit.influence().equals(expected)


def test_statistics_are_plain_numbers(fit):
    assert type(fit.n) is int
    assert {type(getattr(fit, name)) for name in ("sigma", "r2", "adj_r2", "f_statistic", "aic", "bic")} == {
        float
    }


def test_kinds_and_actual_serve_a_new_table(fit):
    assert list(fit.kinds) == ["bill_depth_mm", "species", "sex", "year", "island"]
    assert fit.core.actual(as_table({"body_mass_g": [1]})).tolist() == [0]


def test_a_fit_prints_and_turns_into_strict_json(fit):
    assert "333 rows (11 incomplete dropped), weighted by flipper_length_mm" in repr(fit)
    facts = json.loads(json.dumps(fit.summary(se="hc3").to_dict(), allow_nan=False))
    assert [row["se"] for row in facts["coefficients"]] == fit.coef_table("hc3")["se"].to_list()
    assert fit.anova().to_dict()["rows"][-1]["p"] is None


def test_a_loaded_fit_is_whole(fit, tmp_path):
    fit.save(tmp_path / "fit.nf")
    loaded = nf.load(tmp_path / "fit.nf")
    assert (str(loaded.summary()), str(loaded.anova())) == (str(fit.summary()), str(fit.anova()))
    assert loaded.influence().equals(fit.influence())
    assert_array_equal(loaded.predict_interval(PENGUINS), fit.predict_interval(PENGUINS))


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("solution", lambda s: {"r": s.r[:, 1:]}),
        ("solution", lambda s: {"r": 0 * s.r}),
        ("solution", lambda s: {"rss": -1.0}),
        ("solution", lambda s: {"n": s.n + 1}),
        ("solution", lambda s: {"intercept": False}),
        ("design", lambda d: {"codings": d.codings[1:]}),
        ("design", lambda d: {"weights": "absent"}),
        (
            "design",
            lambda d: {
                "terms": replace(d.terms, responses=(replace(d.response, source="open(body_mass_g)"),))
            },
        ),
    ],
)
def test_an_inconsistent_file_is_refused(fit, part, change):
    whole = getattr(fit.core, part)
    data = MODEL.write(replace(fit.core, **{part: replace(whole, **change(whole))}), arrays := [])
    with pytest.raises(nf.NearfitError):
        MODEL.read(data, arrays)


@pytest.mark.parametrize("fault", ["dropped", "columns"])
def test_inconsistent_rows_are_refused(fit, fault):
    data = MODEL.write(fit.core, arrays := [])
    if fault == "dropped":
        arrays[data["rows"]["dropped"]["array"]] += 1000
    else:
        del data["rows"]["table"]["names"][0], data["rows"]["table"]["columns"][0]
    with pytest.raises(nf.NearfitError, match=fault):
        MODEL.read(data, arrays)


def test_fitting_loads_no_compiler():
    script = (
        "import sys, nearfit; print(nearfit.lm('body_mass_g ~ sex', sys.argv[1]).n, 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, PENGUINS]).split() == [b"333", b"False"]


def test_predicting_from_a_file_loads_no_heavy_library(fit, tmp_path):
    fit.save(tmp_path / "fit.nf")
    script = (
        "import sys; from nearfit import load;"
        "load(sys.argv[1]).predict_interval(sys.argv[2]);"
        "print([name for name in sys.argv[3:] if name in sys.modules])"
    )
    command = [sys.executable, "-c", script, tmp_path / "fit.nf", PENGUINS]
    command += ["sklearn", "matplotlib", "scipy.stats", "pandas", "numba"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == "[]"


def test_the_original_scale_undoes_the_response():
    table = {"x": [1, 2, 3, 4], "y": [2, 5, 7, 20]}
    logged, plain = nf.lm("log(y + 1) ~ x", table), nf.lm("y ~ x", table)
    for method in (logged.predict, logged.predict_interval):
        assert_array_equal(method(table, scale="original"), np.exp(method(table)) - 1)
    assert_array_equal(plain.predict(table, scale="original"), plain.predict(table))
