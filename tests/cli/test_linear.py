import io
from pathlib import Path

import polars as pl
from numpy.testing import assert_allclose

import nearfit as nf

FORMULA = "mpg~horsepower+weight"


def test_lm_prints_saves_and_draws(nearfit):
    fit = nf.lm(FORMULA, "auto.csv", weights="year")
    words = f"lm auto.csv {FORMULA} --weights year --se hc3 --anova"
    assert nearfit(f"{words} -o m.nf --plot d.png").out == f"{fit.summary('hc3')}\n\n{fit.anova()}\n"
    assert nearfit(f"{words} --json").json == fit.summary("hc3").to_dict() | {
        "anova": fit.anova().to_dict()["rows"]
    }
    assert nf.load("m.nf").r2 == fit.r2
    assert Path("d.png").read_bytes().startswith(b"\x89PNG")


def test_a_family_and_clusters_work_on_standard_input(nearfit, monkeypatch):
    fit = nf.glm("sex~body_mass_g", "penguins.csv", "binomial")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("penguins.csv").read_bytes())))
    printed = nearfit("lm - sex~body_mass_g --family binomial --cluster island --anova").out
    assert printed == f"{fit.summary(cluster='island')}\n\n{fit.anova()}\n"


def test_separation_is_refused_and_nothing_is_saved(refusal):
    assert "separated by wt" in refusal("lm mtcars.csv I(wt>3)~wt+hp --family binomial -o m.nf")


def test_what_the_reader_left_out_is_printed(nearfit):
    Path("prices.csv").write_text("x,price\n1,$5\n2,$8\n3,$9\n")
    for text in (nearfit("lm prices.csv price~x").out, str(nf.glm("price~x", "prices.csv", "poisson"))):
        assert text.strip().splitlines()[-1].startswith("Reading: left out the unit")


def test_a_saved_logistic_model_predicts_and_is_evaluated(nearfit, refusal):
    nearfit("lm carseats.csv US~ns(Price,2)+Advertising --family binomial -o m.nf")
    fit, added = nf.load("m.nf"), nearfit("predict m.nf carseats.csv --interval 0.9 --confidence").out
    assert_allclose(pl.read_csv(io.StringIO(added))["prediction"], fit.predict("carseats.csv"))
    assert nearfit("evaluate m.nf carseats.csv --json").json == fit.evaluate("carseats.csv").to_dict()
    assert "Ask for confidence limits" in refusal("predict m.nf carseats.csv --interval 0.9")
