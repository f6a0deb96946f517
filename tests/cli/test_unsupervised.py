import io
from pathlib import Path

import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

import nearfit as nf


@pytest.mark.parametrize("output", ["filled.csv", "filled.parquet"])
def test_impute_fills_as_python_does(nearfit, small_batches, output):
    assert "Filled 19 gaps." in nearfit(f"impute penguins.csv -o {output}").err
    assert_frame_equal(nf.read_table(output), nf.Neighbors("penguins.csv").impute("penguins.csv"))


def test_impute_writes_values_as_their_column_does_and_leaves_other_cells_alone(nearfit):
    lines = [
        "x;price;share;ok;day;note",
        "1,0;€1.200,50;5%;TRUE;25.12.2020;",
        "9,0;€7,00;60%;FALSE;01.01.2021;NA",
    ]
    Path("shop.csv").write_text("\n".join([*lines, "2,0;;NA;;;x\n"]), encoding="utf-8")
    written = nearfit("impute shop.csv -k 1", "~ . - note").out
    assert written.splitlines() == [*lines, "2,0;€1200,5;5%;TRUE;2020-12-25;x"]
    Path("shop.csv").write_text(written, encoding="utf-8")
    assert nf.read_table("shop.csv").row(2)[1:5] == nf.read_table("shop.csv").row(0)[1:5]


def test_impute_from_another_file_brings_in_no_formula(nearfit):
    Path("known.csv").write_text("Body Mass,kind\n1,=1+1\n9,b\n")
    Path("new.csv").write_text("kind,body_mass\n,1\nb,\n")
    assert nearfit("impute new.csv --from known.csv -k 1").out == "kind,body_mass\n'=1+1,1\nb,9\n"


@pytest.mark.parametrize("dtype", [None, pl.String, pl.Categorical])
def test_impute_fills_in_no_formula_from_the_file_itself(nearfit, dtype):
    Path("d").write_text("x,kind\n1,=cmd|'/c calc'!A0\n2,\n9,b\n")
    if dtype:
        nf.read_table("d").cast({"kind": dtype}).write_parquet("d")
    lines = nearfit("impute d -k 1").out.splitlines()
    assert lines == ["x,kind", "1,=cmd|'/c calc'!A0", "2,'=cmd|'/c calc'!A0", "9,b"]
    assert nearfit("impute d -k 1 --json").json[1]["kind"] == "=cmd|'/c calc'!A0"


def test_impute_writes_a_labelled_column_as_labels_throughout(nearfit):
    frame = pl.DataFrame({"x": [1.0, 2, 9], "area": [0.0, None, 1]})
    pyreadstat.write_sav(frame, "d.sav", variable_value_labels={"area": {0: "West", 1: "East"}})
    assert nearfit("impute d.sav -k 1").out.split() == ["x,area", "1.0,West", "2.0,West", "9.0,East"]
    assert [row["area"] for row in nearfit("impute d.sav -k 1 --json").json] == ["West", "West", "East"]


def test_impute_writes_a_duration_that_reads_again(nearfit):
    Path("d.csv").write_text("x,took\n1,30:00:00\n2,\n9,0:00:05\n")
    assert nearfit("impute d.csv -k 1").out.splitlines()[2] == "2,30:00:00"


def test_outliers_follow_the_rows_of_a_pipe(nearfit, small_batches, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("auto.csv").read_bytes())))
    outcome = nearfit("outliers - -k 9")
    assert_frame_equal(
        pl.read_csv(outcome.out.encode(), columns=[9, 10, 11]), nf.Neighbors("auto.csv").outliers(k=9)
    )
    assert "Not used: name" in outcome.err


def test_a_fault_in_a_pipe_is_blamed_on_it(refusal, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,2\n3,4,5\n")))
    assert refusal("impute -").startswith("Error: standard input")


def test_impute_keeps_the_types_of_a_parquet_file(nearfit):
    table = nf.read_table("penguins.csv").cast({"body_mass_g": pl.UInt16, "bill_depth_mm": pl.Float32})
    table.write_parquet("in.parquet")
    nearfit("impute in.parquet -o out.parquet")
    assert_frame_equal(pl.read_parquet("out.parquet"), nf.Neighbors(table).impute(table))


def test_new_rows_are_held_against_a_table_or_a_saved_one(nearfit, small_batches):
    near = nf.Neighbors("auto.csv")
    near.save("near.nf")
    for words, expected in [
        ("neighbors auto_raw.csv --from auto.csv -k 2", near.query("auto_raw.csv", 2)),
        ("neighbors auto_raw.csv --from near.nf --radius 0.5", near.within("auto_raw.csv", 0.5)),
        ("neighbors auto.csv", near.query()),
        ("outliers auto_raw.csv --from near.nf", near.outliers("auto_raw.csv")),
    ]:
        assert nearfit(f"{words} -o out.parquet --json").json["rows"] == len(expected)
        assert_frame_equal(pl.read_parquet("out.parquet")[:, -3:], expected)


def test_saved_rows_are_described_and_cannot_predict(nearfit, refusal):
    nf.Neighbors("iris.csv").save("near.nf")
    assert nearfit("info near.nf --json").json["type"] == "neighbors"
    for command in ("predict", "explain", "evaluate"):
        assert "without a response" in refusal(f"{command} near.nf iris.csv")


def test_match_writes_the_pairs_and_prints_the_balance(nearfit):
    stores = nf.read_table("carseats.csv")
    expected = nf.Neighbors(stores, "~ . - Advertising").match(stores["Advertising"] > 12, 2, 2.5)
    outcome = nearfit("match carseats.csv -k 2 --caliper 2.5 -o pairs.csv", "Advertising > 12 ~ .")
    assert outcome.out == f"{expected}\n"
    assert_frame_equal(pl.read_csv("pairs.csv"), expected.pairs)
    piped = nearfit("match auto_raw.csv ~weight --from auto.csv --replace")
    assert piped.out.startswith("treated,control,distance\n") and "Matched 397 of 397" in piped.err


@pytest.mark.parametrize(
    "words, message",
    [
        ("impute penguins.csv -o penguins.csv", "penguins.csv"),
        ("impute penguins.csv --from iris.csv -o iris.csv", "iris.csv"),
        ("impute penguins.csv --metric cosine -o out.csv", "--metric cosine cannot"),
        ("impute penguins.csv sex~. -o out.csv", "Start with the ~"),
        ("outliers iris.csv -k 150 -o out.csv", "-k 150"),
        ("neighbors iris.csv -k 1 --radius 1", "only one"),
        ("neighbors iris.csv --from cars.nf", "a model with a response"),
        ("neighbors iris.csv --from auto.csv -o out.csv", "lacks 8 columns"),
        ("match iris.csv ~. -o out.csv", "marks the treated rows"),
        ("match iris.csv Species -o out.csv", "'setosa' in row 0"),
    ],
)
def test_mistakes_are_refused(refusal, words, message):
    assert message in refusal(words)


def test_a_closed_standard_input_is_refused(refusal, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert "Standard input is closed" in refusal("impute -")


def test_neighbors_and_match_keep_to_restrictions(nearfit):
    stores = nf.read_table("carseats.csv")
    near = nf.Neighbors(stores, "~ Income + Price", same="ShelveLoc", max_difference={"Age": 2})
    flags = "--same ShelveLoc --max-difference Age=2 -o pairs.csv"
    nearfit(f"neighbors carseats.csv ~Income+Price {flags}")
    assert_frame_equal(pl.read_csv("pairs.csv"), near.query())
    nearfit(f"match carseats.csv Urban~Income+Price {flags}")
    assert_frame_equal(pl.read_csv("pairs.csv"), near.match(stores["Urban"]).pairs)
