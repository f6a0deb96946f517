"""The flags for time, decisions, scales and updates."""

import polars as pl
from numpy.testing import assert_allclose

import nearfit as nf


def column(outcome, name):
    return pl.read_csv(outcome.out.encode(), infer_schema_length=None)[name].to_numpy()


def test_costs_and_a_threshold_decide_as_in_python(nearfit, refusal):
    nearfit("fit carseats.csv US -k 25 -o us.nf")
    model = nf.load("us.nf")
    for flags, options in [
        ("--costs No:Yes=4", {"costs": {("No", "Yes"): 4}}),
        ("--threshold 0.2 --positive No", {"threshold": 0.2, "positive": "No"}),
    ]:
        decided = column(nearfit(f"predict us.nf carseats.csv {flags}"), "prediction")
        assert (
            list(decided)
            == list(model.predict("carseats.csv", **options))
            != list(model.predict("carseats.csv"))
        )
    in_set = column(nearfit("predict us.nf carseats.csv --set 0.9 --no-by-class"), "in_set_No")
    assert list(in_set) == list(model.predict_set("carseats.csv", by_class=False)[:, 0])
    assert "--costs and --threshold both" in refusal(
        "predict us.nf carseats.csv --costs No:Yes=4 --threshold 0.2"
    )
    assert "ACTUAL:PREDICTED=COST" in refusal("predict us.nf carseats.csv --costs 4")
    assert "--threshold is for a nearest" in refusal("predict line.nf auto.csv --threshold 0.2")


def test_a_logged_response_comes_back_on_its_own_scale(nearfit):
    for command in ("fit auto.csv log(mpg)~weight -k 5", "lm auto.csv log(mpg)~weight"):
        nearfit(f"{command} -o log.nf")
        upper = column(nearfit("predict log.nf auto.csv --scale original --interval 0.9"), "upper")
        assert_allclose(upper, nf.load("log.nf").predict_interval("auto.csv", 0.9, scale="original")[:, 1])


def test_time_radius_and_keep_reach_the_model(nearfit, refusal):
    facts = nearfit("fit auto.csv mpg~weight --radius 0.2 --time year --keep name --json").json
    assert (facts["radius"], facts["time"], facts["kept"]) == (0.2, "year", ["name"])
    assert "contradict" in refusal("fit auto.csv mpg --time year --no-time")


def test_a_model_is_updated_from_file_to_file(nearfit, refusal):
    facts = nearfit("update cars.nf --add auto.csv --remove 0,5-9 -o newer.nf --json").json
    assert facts["n_rows"] == len(nf.load("newer.nf").core.source) == 2 * 392 - 6
    assert "no row 392" in refusal("update cars.nf --remove 390-999999999999 -o other.nf")
    assert "nearest-neighbour" in refusal("update line.nf --remove 1 -o other.nf")


def test_a_model_keeps_the_spellings_of_missing_that_it_was_fitted_with(nearfit, folder):
    (folder / "new.csv").write_text("weight,mpg\n-99,20\n3000,20\n")
    nearfit("lm auto.csv mpg~weight --missing -99 -o line.nf")
    assert "No prediction for 1 row" in nearfit("predict line.nf new.csv").err
    assert nf.load("line.nf").evaluate("new.csv").n == 1
    nearfit("fit auto.csv mpg~weight -k 1 --missing -99 -o cars.nf")
    expected = nf.load("cars.nf").explain({"weight": [None, 3000]})["row"].to_list()
    assert nf.load("cars.nf").explain("new.csv")["row"].to_list() == expected
    assert nf.load("cars.nf").remove([0]).missing == ("-99",)
    assert list(column(nearfit("explain cars.nf new.csv -o -"), "row")) == expected
