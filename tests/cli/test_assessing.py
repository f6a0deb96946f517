from pathlib import Path

import pytest

import nearfit as nf


def test_a_sheet_shows_the_chosen_rows_under_their_names(nearfit):
    nearfit("fit auto.csv mpg~weight -k 9 --keep name -o named.nf")
    nearfit("explain named.nf auto.csv --rows 1,391 --interval 0.8 --sheet cars.html")
    page = Path("cars.html").read_text(encoding="utf-8")
    assert ">buick skylark 320</h1>" in page and ">chevy s-10</h1>" in page
    assert page.count("80% interval") == 2


def test_adjustments_lead_from_a_target_to_the_adjusted_one(nearfit):
    nearfit("fit auto.csv mpg~weight -k 30 --aggregate local:degree=1 -o local.nf")
    [row] = nearfit("explain local.nf auto.csv --rows 0 --top 1 --adjustments --json").json
    assert row["adjust_weight"] and row["target"] + row["adjust_weight"] == pytest.approx(row["adjusted"])


def test_evaluate_takes_a_positive_class_and_costs(nearfit):
    nearfit("fit mtcars.csv am~wt -k 7 -o gears.nf")
    scores = nearfit("evaluate gears.nf mtcars.csv --positive 0 --costs 1:0=9 --json --plot e.png").json
    assert scores["positive"] == 0
    assert scores["cost"] == nf.load("gears.nf").evaluate("mtcars.csv", costs={(1, 0): 9}).cost


@pytest.mark.parametrize(("file", "family"), [("cars.nf", "knn"), ("line.nf", "lm"), ("odds.nf", "glm")])
def test_info_describes_every_family(nearfit, file, family):
    nf.glm("am ~ wt", "mtcars.csv", "binomial").save("odds.nf")
    model, facts = nf.load(file), nearfit(f"info {file} --json").json
    assert (facts["type"], facts["needs"]) == (family, model.kinds)
    assert nearfit(f"info {file}").out.startswith(f"{model!r}\nColumns that new rows need")


def test_evaluate_takes_a_scale_and_a_column_of_levels(nearfit, refusal):
    nearfit("fit auto.csv log(mpg)~weight -k 9 -o logs.nf")
    rows = nearfit("evaluate logs.nf auto.csv --scale original --by origin --json").json["rows"]
    expected = nf.load("logs.nf").evaluate("auto.csv", scale="original", by="origin")
    assert rows == expected.table().to_dicts() and len(rows) == 3
    assert "Did you mean 'origin'?" in refusal("evaluate logs.nf auto.csv --by orign")


def test_explain_gives_reasons_and_predict_gives_quantiles(nearfit, refusal):
    model = nf.load("cars.nf")
    assert nearfit("explain cars.nf auto.csv --reasons --top 1 --json").json == (
        model.reasons("auto.csv", top=1).to_dicts()
    )
    assert "weight      3693" in nearfit("explain cars.nf auto.csv --reasons --rows 1").out
    rows = nearfit("predict cars.nf auto.csv --quantiles 0.1,0.9 --json").json
    assert [row["quantile_0.9"] for row in rows] == model.predict_quantiles("auto.csv", [0.9])[:, 0].tolist()
    assert "Write 0.1,0.5,0.9" in refusal("predict cars.nf auto.csv --quantiles low")
    assert "model of numbers" in refusal("predict line.nf auto.csv --quantiles 0.5")
    assert "--quantiles is for regression" in refusal("predict iris.nf iris.csv --quantiles 0.5")


def test_predict_names_the_commonest_reasons_for_unfamiliar_rows(nearfit):
    Path("odd.csv").write_text("horsepower,weight\n100,3000\n100,90000\n90,80000\n9000,3000\n")
    assert nearfit("predict cars.nf odd.csv").err.endswith(
        "Unfamiliar: 3 rows. In 2, weight is outside its training range; "
        "in 1, horsepower is outside its training range.\n"
    )


def test_a_sheet_takes_the_rule_of_a_decision(nearfit, refusal):
    nearfit("fit mtcars.csv am~wt -k 7 -o gears.nf")
    nearfit("explain gears.nf mtcars.csv --rows 0 --threshold 0.1 --sheet gears.html")
    assert "reaches the threshold of 10%" in Path("gears.html").read_text(encoding="utf-8")
    assert "--threshold is shown on a sheet" in refusal("explain gears.nf mtcars.csv --threshold 0.1")
    assert "is for classes" in refusal("explain cars.nf auto.csv --rows 0 --threshold 0.1 --sheet a.html")
