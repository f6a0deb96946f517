"""Files on which widely used readers go wrong, through `fit` and `predict`."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import nearfit as nf

ROWS = "".join(f"{i / 2},{i * i}\n" for i in range(12))


@pytest.fixture
def fitted(nearfit):
    def fit(text, name="d.csv"):
        Path(name).write_text(text)
        nearfit("fit -k 1 -o m.nf", name, "y")
        return nf.load("m.nf")

    return fit


@pytest.mark.parametrize("cell", ["NA", "?", "", " 7"])
def test_a_numeric_column_stays_numeric(fitted, nearfit, cell):
    assert fitted(f"y,x\n{ROWS}9.5,{cell}\n").kinds == {"x": "integer"}
    assert nearfit("predict m.nf d.csv --json").json[-1]["prediction"] == 9.5


def test_question_marks_in_a_real_file_are_imputed(nearfit):
    assert nearfit("fit auto_raw.csv mpg -k 5 --json").json["imputed"] == ["horsepower"]


def test_a_typo_is_refused_with_its_place(fitted, refusal):
    fitted(f"y,x\n{ROWS}")
    Path("typo.csv").write_text(f"y,x\n{ROWS}1,12..5\n")
    for words in ("fit typo.csv y", "predict m.nf typo.csv"):
        assert "line 14: column 'x' has '12..5'" in refusal(words)


def test_none_is_a_level(fitted):
    model = fitted("y,extras\n1.5,None\n2.5,Some\n4.5,\n")
    assert model.predict({"extras": ["None", None]}).tolist() == [1.5, 4.5]


def test_a_late_fraction_is_a_number(fitted, nearfit, small_batches):
    assert fitted("y,x\n" + "0.5,1\n0.5,2\n" * 5000 + "7.5,1.5\n").kinds == {"x": "real"}
    assert nearfit("predict m.nf d.csv --json").json[-1]["prediction"] == 7.5


def test_codes_pass_through(fitted, nearfit):
    fitted("y,zip\n1.50,01234\n2.50,00007\n")
    assert nearfit("predict m.nf d.csv").out.splitlines()[1:] == [
        "1.50,01234,1.5,false",
        "2.50,00007,2.5,false",
    ]


def test_row_labels_are_no_feature_but_pass_through(fitted, nearfit):
    assert list(fitted('"","y","x"\n"a",1.5,1\n"b",2.5,2\n').kinds) == ["x"]
    assert nearfit("predict m.nf d.csv").out.splitlines()[1].startswith("a,1.5,1,")


def test_blank_last_lines_and_brackets_in_the_name(fitted, nearfit):
    fitted(f"y,x\n{ROWS}\n\n", "d[1].csv")
    assert len(nearfit("predict m.nf d[1].csv --json").json) == 12


@pytest.mark.parametrize("row", ["1", "1,2,3"])
def test_a_ragged_row_is_refused_with_its_line(refusal, row):
    Path("d.csv").write_text(f"horsepower,weight\n{ROWS}{row}\n{ROWS}")
    for words in ("fit d.csv weight", "predict cars.nf d.csv"):
        assert "d.csv, line 14" in refusal(words)


def test_a_stray_spelling_is_pointed_out(nearfit):
    Path("d.csv").write_text("y,shelf\n" + "1.5,Good\n2.5,Bad\n" * 5 + "3.5,good\n")
    assert "Warning: d.csv: column 'shelf' has both 'Good' and 'good'" in nearfit("fit d.csv y -k 1").err


def test_answers_come_in_parts_sized_by_their_bytes(fitted, nearfit, monkeypatch):
    fitted("y,x\n" + "".join(f"c{i % 50},{i / 2}\n" for i in range(600)))
    whole = nearfit("predict m.nf d.csv").out
    monkeypatch.setattr("nearfit.cli.predictions.PART_BYTES", 50 * 8 * 40)
    monkeypatch.setattr("nearfit.cli.predictions.FIRST_PART_ROWS", 10)
    assert nearfit("predict m.nf d.csv").out == whole
    monkeypatch.setattr("nearfit.io.writing._GROUP_BYTES", 1)
    nearfit("predict m.nf d.csv -o out.parquet")
    written = pq.read_metadata("out.parquet")
    assert written.num_rows == 600
    assert max(written.row_group(i).num_rows for i in range(written.num_row_groups)) <= 40


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_a_full_disk_is_named_and_leaves_no_file(refusal, name):
    resource = pytest.importorskip("resource")
    nf.load("cars.nf").predict("auto.csv")  # so that nothing else is written under the limit
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        message = refusal("predict cars.nf auto.csv -o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"Cannot write {name}: File too large" in message


def test_flags_read_a_bare_file_with_its_own_missing_marker(nearfit, refusal):
    Path("d.csv").write_text(f"{ROWS}9.5,**\n")
    assert "--header-row 0" in refusal("fit d.csv column_1")
    assert "--missing '**'" in refusal("fit d.csv column_1 --header-row 0")
    nearfit("fit d.csv column_1 -k 1 -o m.nf --header-row 0 --missing **")
    assert (
        nearfit("predict m.nf d.csv --header-row 0 --missing **")
        .out.splitlines()[-1]
        .startswith("9.5,**,9.5")
    )


def test_the_skip_rows_that_refusals_name_work(nearfit, refusal):
    Path("d.csv").write_text(f"y,x\nkg,m\n{ROWS}\nSource: us\nPrinted today\n")
    assert "--skip-rows 2. " in refusal("fit d.csv y")
    assert "--skip-rows 2,-2,-1. " in refusal("fit d.csv y --skip-rows 2")
    nearfit("fit d.csv y -k 1 -o m.nf --skip-rows 2,-2,-1")
    outcome = nearfit("predict m.nf d.csv --skip-rows -2:-1 --skip-rows 2-3")
    assert len(outcome.out.splitlines()) == ROWS.count("\n")
    assert "Reading: skipped lines -2 to -1, 2 to 3 as asked." in outcome.err
    assert "--skip-rows 0 must list" in refusal("fit d.csv y --skip-rows 0")


def test_the_flags_that_a_refusal_names_work(nearfit, refusal):
    Path("d.csv").write_text(f"y,x\n{ROWS}9.5,810 b\n8.5,:\n")
    assert "--flags b and --missing :" in refusal("fit d.csv y")
    nearfit("fit d.csv y -k 1 --flags b --missing :")


def test_predict_says_what_it_left_out(fitted, nearfit):
    fitted(f"y,x\n{ROWS}")
    Path("new.csv").write_text("Offers,,\nid,x,town\na,$4,b\n")
    outcome = nearfit("predict m.nf new.csv")
    assert outcome.out.splitlines()[1].startswith("a,$4,b,1.0,")
    assert "Reading: skipped 1 line above the header; left out the unit '$' of 'x'." in outcome.err
