import io
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf

FORMULA = "mpg~horsepower+weight"


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-k 3 --scale none --ties first", {"k": 3, "scale": False, "ties": "first"}),
        ("-k auto --weights distance --jobs 1", {"k": "auto", "weights": "distance"}),
        ("-k 1,4-6 --groups year", {"k": [1, 4, 5, 6], "groups": "year"}),
        ("-k 9 --aggregate trimmed:0.2", {"k": 9, "aggregate": nf.TrimmedMean(0.2)}),
        (
            "-k 9 --aggregate quantile:0.75 --scale robust",
            {"k": 9, "aggregate": nf.Quantile(0.75), "scale": "robust"},
        ),
        ("-k 30 --aggregate local:2,ridge=0", {"k": 30, "aggregate": nf.LocalPolynomial(2, 0)}),
        ("-k 4 --metric minkowski:3", {"k": 4, "metric": nf.Minkowski(3)}),
        ("-k 4 --sample-weight acceleration", {"k": 4, "sample_weight": "acceleration"}),
    ],
)
def test_flags_give_the_model_that_python_gives(nearfit, flags, options):
    outcome = nearfit(f"fit auto.csv {FORMULA} -o m.nf --json {flags}")
    expected = nf.knn(FORMULA, "auto.csv", **options)
    assert outcome.json == expected.to_dict()
    assert_array_equal(nf.load("m.nf").predict("auto.csv"), expected.predict("auto.csv"))


@pytest.mark.parametrize(("typed", "weights"), [("balanced", "balanced"), ("2=5,3=0.5", {2: 5, 3: 0.5})])
def test_class_flags(nearfit, typed, weights):
    flags = f"-k 4 --task classification --tie-break random --seed 3 --class-weight {typed}"
    nearfit(f"fit auto.csv origin~weight -o m.nf {flags}")
    options = {"task": "classification", "tie_break": "random", "random_state": 3, "class_weight": weights}
    expected = nf.knn("origin ~ weight", "auto.csv", k=4, **options)
    assert_array_equal(nf.load("m.nf").predict_proba("auto.csv"), expected.predict_proba("auto.csv"))


@pytest.mark.parametrize("name", ["price ($)", "a ~ b", "[red]x[/red]", "2024", "y`s", "a\x1b[31m"])
def test_a_bare_name_is_a_response_whatever_it_holds(nearfit, name):
    pl.DataFrame({name: [1.5, 2.5, 4.0], "x": [1, 2, 3]}).write_csv("odd.csv")
    assert nearfit("fit odd.csv -k 1 --json", name).json["columns"] == ["x"]
    assert "\x1b" not in nearfit("fit odd.csv -k 1", name).out


def test_no_flags_give_the_automatic_model(nearfit):
    outcome = nearfit("fit mtcars.csv mpg~wt+hp")
    assert outcome.out.startswith("Automatic KNN regression")
    assert "not saved" in outcome.err


def test_standard_input_and_reading_flags(nearfit, monkeypatch):
    text = "Title\ny|día|code\n1,5|01/02/2024|1\n2,5|01/03/2024|2\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode("cp1252"))))
    flags = "--separator | --decimal , --encoding cp1252 --date-order mdy --header-row 2 --text code"
    nearfit(f"fit - y -k 1 -o m.nf {flags}")
    model = nf.load("m.nf")
    assert model.kinds == {"día": "date", "code": "text"}
    assert model.predict({"día": "2024-01-03", "code": "2"}).tolist() == [2.5]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit auto.csv mgp", "Did you mean 'mpg'?"),
        ("fit absent.csv mpg", "Cannot read absent.csv"),
        ("fit auto.csv origin", "with --task regression or --task classification.\n"),
        ("fit auto.csv mpg -k 500", "-k 500, but there are only 392 training rows. "),
        ("fit auto.csv mpg -k five", "-k 'five' is not a whole number"),
        ("fit auto.csv mpg -k 1-999999999999", "Give fewer"),
        ("fit auto.csv mpg --aggregate quantile", "Write quantile:q=NUMBER"),
        ("fit auto.csv mpg --aggregate trimed", "--aggregate trimed is not known. Did you mean 'trimmed'?"),
        ("fit auto.csv mpg --metric cosine:2", "takes no setting"),
        ("fit auto.csv mpg --scale none", "with -k auto"),
        ("fit auto.csv mpg -k 1 --class-weight balanced", "--class-weight is for classification"),
        ("fit iris.csv Species --class-weight setosa", "such as yes=5,no=1"),
        ("fit auto.csv mpg --seed -1", "--seed -1 is no seed"),
        ("fit auto.csv mpg --plot-kind k", "Add --plot"),
        ("lm auto.csv mpg~wieght -o m.nf", "Did you mean 'weight'?"),
        ("compare auto.csv mpg --folds 3 --test 0.2", "only one"),
    ],
)
def test_a_mistake_is_named_in_the_command_lines_terms(refusal, words, message):
    assert message in refusal(words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit auto.csv nothing -o ./auto.csv", "also an input"),
        ("fit auto.csv nothing -o absent/m.nf", "no folder"),
        ("fit auto.csv nothing -o .", "is a folder"),
        ("fit auto.csv nothing -o -", "Only a table"),
        ("lm auto.csv nothing --plot picture.doc", "names no format"),
        ("lm auto.csv nothing -o a.png --plot a.png", "Two outputs"),
        ("compare auto.csv nothing --test iris.csv --report iris.csv", "also an input"),
    ],
)
def test_outputs_are_checked_before_the_work(refusal, words, message):
    assert message in refusal(words)


@pytest.mark.parametrize("kind", ["fit", "k", "weights"])
def test_fit_draws(nearfit, kind):
    nearfit(f"fit mtcars.csv mpg~wt -k auto --plot m.svg --plot-kind {kind}")
    assert "<svg" in Path("m.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--folds 2", {"folds": 2}),
        ("--test 0.3", {"test": 0.3}),
        ("--test mtcars.csv", {"test": "mtcars.csv"}),
    ],
)
def test_compare_gives_what_python_gives(nearfit, flags, options):
    expected = nf.compare("mpg ~ wt", "mtcars.csv", k=3, random_state=1, **options)
    assert nearfit(f"compare mtcars.csv mpg~wt -k 3 --seed 1 --json {flags}").json == expected.to_dict()


def test_compare_writes_its_report(nearfit):
    assert "Linear model" in nearfit("compare mtcars.csv mpg~wt --folds 2 --report r.html --plot c.png").out
    assert "<html" in Path("r.html").read_text()
    assert Path("c.png").stat().st_size


def test_fit_takes_the_options_for_comparables(nearfit):
    flags = "--comparables 6 --sign weight=- --same origin --different name --max-difference year=2"
    nearfit(f"fit auto.csv {FORMULA} {flags} --earlier-by year -o model.nf")
    options = {"same": "origin", "different": "name", "max_difference": {"year": 2}, "earlier": "year"}
    model = nf.knn(FORMULA, "auto.csv", comparables=6, signs={"weight": -1}, **options)
    assert_array_equal(nf.load("model.nf").predict("auto.csv"), model.predict("auto.csv"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--same orign", "--same names 'orign'"),
        ("--max-difference year", "Write it as area=50"),
        ("--max-difference year=2d", "--max-difference names 'year', which holds plain numbers"),
        ("--max-difference year=2 --max-difference year=3", "'year' twice"),
        ("--sign weight=up", "--sign has 'up' for 'weight'"),
        ("--earlier", "as in --earlier-by year"),
    ],
)
@pytest.mark.parametrize("command", ["fit", "compare"])
def test_a_bad_restriction_is_refused_by_its_flag(refusal, command, flags, message):
    assert message in refusal(f"{command} auto.csv {FORMULA} {flags}")
