import io
import sys
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import nearfit as nf


def with_cell(file, row, column, value):
    cells = pl.read_csv(file, infer_schema=False)
    cells[row, column] = value
    cells.write_csv("new.csv")


def test_predict_adds_to_the_unchanged_rows_across_batches(nearfit, small_batches):
    assert "Wrote 397 rows" in nearfit("predict cars.nf auto_raw.csv --interval 0.9 -o out.csv").err
    lines, written = (Path(name).read_text().splitlines() for name in ("auto_raw.csv", "out.csv"))
    assert [line.rsplit(",", 4)[0] for line in written] == lines
    expected = nf.load("cars.nf").predict_table("auto_raw.csv", 0.9)
    assert_frame_equal(pl.read_csv("out.csv", infer_schema_length=None)[:, -4:], expected)


def test_classes_get_probabilities_and_sets(nearfit):
    table = pl.read_csv(io.StringIO(nearfit("predict iris.nf iris.csv --set 0.9").out))
    assert_frame_equal(table[:, 5:], nf.load("iris.nf").predict_table("iris.csv", 0.9))


@pytest.mark.parametrize(("flag", "kind"), [("", "prediction"), ("--confidence", "confidence")])
def test_a_linear_model_predicts_too(nearfit, flag, kind):
    assert (
        "No prediction for 5 rows"
        in nearfit(f"predict line.nf auto_raw.csv --interval 0.8 -o o.parquet {flag}").err
    )
    fit, table = nf.load("line.nf"), pl.read_parquet("o.parquet")
    assert_array_equal(table["prediction"], fit.predict("auto_raw.csv"))
    assert_array_equal(table["lower", "upper"], fit.predict_interval("auto_raw.csv", 0.8, kind))


def test_an_input_column_is_never_overwritten(nearfit):
    Path("new.csv").write_text("prediction,weight,horsepower\nmine,3000,100\n")
    (row,) = nearfit("predict cars.nf new.csv --json").json
    assert list(row) == ["prediction", "weight", "horsepower", "prediction_2", "unfamiliar"]
    assert row["prediction"] == "mine"


def test_json_spans_batches_and_summarises_a_file(nearfit, small_batches):
    assert len(nearfit("predict cars.nf auto.csv --json").json) == 392
    assert nearfit("predict cars.nf auto.csv --json -o out.json").json["rows"] == len(
        pl.read_json("out.json")
    )


@pytest.mark.parametrize("model", ["cars.nf", "line.nf"])
def test_no_rows_give_only_a_header(nearfit, model):
    Path("new.csv").write_text("weight,horsepower,origin\n")
    assert nearfit(f"predict {model} new.csv --interval 0.9").out.startswith(
        "weight,horsepower,origin,prediction,"
    )
    assert nearfit(f"predict {model} new.csv --json").json == []


@pytest.mark.parametrize(
    ("words", "column", "value", "message"),
    [
        ("predict cars.nf", "weight", "inf", "in row 300."),
        ("explain cars.nf --rows 298-301", "weight", "inf", "in row 300."),
        ("predict line.nf -o out.csv", "origin", "7", "Row 300 has the level '7'"),
        ("predict cars.nf -o auto.csv", "weight", "1..", "line 302: column 'weight'"),
    ],
)
def test_a_late_fault_is_placed_in_the_whole_file(refusal, small_batches, words, column, value, message):
    with_cell("auto.csv", 300, column, value)
    assert message in refusal(f"{words} new.csv")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict cars.nf iris.csv", "lacks 2 columns that the model needs: 'horsepower', 'weight'"),
        ("predict auto.csv cars.nf", "auto.csv is not a nearfit model"),
        ("predict cars.nf auto.csv -o cars.nf", "also an input"),
        ("predict cars.nf auto.csv -o out.xlsx", "End the name in .csv"),
        ("predict cars.nf auto.csv --interval 90", "--interval 90.0 is not a probability"),
        ("predict cars.nf auto.csv --confidence", "needs a linear model"),
        ("predict cars.nf auto.csv --jobs 0", "--jobs 0 is not"),
        ("explain line.nf auto.csv", "no neighbours"),
        ("explain cars.nf auto.csv --rows 392", "0 to 391"),
        ("explain cars.nf auto.csv --sheet a.html", "1 to 200 rows, and there are 392"),
        ("explain cars.nf auto.csv --sheet a.html --json", "takes the place of -o and --json"),
        ("explain cars.nf auto.csv --interval 0.8", "Add --sheet FILE.html"),
        ("evaluate iris.nf auto.csv", "Species"),
        ("evaluate cars.nf auto.csv --positive 1", "--positive is for classes"),
    ],
)
def test_mistakes_are_refused(refusal, words, message):
    assert message in refusal(words)


def test_a_terminal_gets_a_table_that_fits_and_cannot_steer_it(nearfit, monkeypatch):
    with_cell("auto.csv", 0, "mpg", "\x1b[2J[red]")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "70")
    outcome = nearfit("predict cars.nf new.csv")
    lines = outcome.out.splitlines()
    assert lines[0].split()[-2:] == ["prediction", "unfamiliar"]
    assert lines[1].startswith(r"\x1b[2J[red]")
    assert max(map(len, lines)) <= 70
    assert "Showing 40 of 392 rows" in outcome.err


def test_explain_writes_what_python_gives(nearfit, small_batches):
    nearfit("explain cars.nf auto.csv -o why.parquet")
    assert_frame_equal(pl.read_parquet("why.parquet"), nf.load("cars.nf").explain("auto.csv"))


def test_explain_picks_rows_and_neighbours(nearfit, small_batches):
    rows = nearfit("explain cars.nf auto.csv --rows 3,200-201 --top 2 --json").json
    assert [row["query"] for row in rows] == [3, 3, 200, 200, 201, 201]


def test_explain_prints_each_prediction_over_its_neighbours(nearfit):
    outcome = nearfit("explain iris.nf iris.csv --top 3")
    title, values, heading, *rest = outcome.out.split("\n\n")[0].splitlines()
    assert (title, values.split(",")[0]) == ("Row 0: prediction setosa", "  Sepal.Length 5.1")
    assert heading.split()[:4] == ["row", "distance", "weight", "target"]
    assert rest[3:] == ["  and more, of weight 0.4 in all"]
    assert "Showing 20 of 150 rows" in outcome.err


@pytest.mark.parametrize("model", ["cars.nf", "line.nf"])
def test_evaluate_takes_either_model_and_the_reading_flags(nearfit, model):
    Path("wide.csv").write_text(Path("auto.csv").read_text(), encoding="utf-16")
    scores = nearfit(f"evaluate {model} wide.csv --encoding utf-16 --json --plot e.png").json
    assert_allclose(scores["rmse"], nf.load(model).evaluate("auto.csv").rmse)
    assert Path("e.png").stat().st_size
