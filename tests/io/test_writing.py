import gzip

import polars as pl
import pytest

from nearfit.errors import NearfitError
from nearfit.io import read_batches, write_batches


@pytest.fixture
def answer(tmp_path, monkeypatch):
    """Pass a file through in many batches, adding half of its column x."""
    monkeypatch.setattr("nearfit.io.text.BLOCK_CHARS", 4)

    def run(content, name="out.csv"):
        (tmp_path / "in.csv").write_bytes(content.encode())
        batches = read_batches(tmp_path / "in.csv", {"x": "real"})
        answers = (b.with_added(b.typed.select(prediction=pl.col("x") / 2)) for b in batches)
        write_batches(answers, name and tmp_path / name)
        return name and (tmp_path / name).read_bytes()

    return run


def test_the_users_cells_pass_through_unchanged(answer):
    written = answer('"",zip,x,note\n1,01234,1.50,=A1\n2,00007,NA,"a, ""b"""\n3,, 3,\n')
    assert written == b'"",zip,x,note,prediction\n1,01234,1.50,=A1,0.75\n2,00007,NA,"a, ""b""",\n3,, 3,,1.5\n'


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        ("\ufeffa;x\nb;1,5\n", "out.csv", "\ufeffa;x;prediction\nb;1,5;0,75\n"),
        ("a;x\nb;1.5\n", "out.csv", "a;x;prediction\nb;1.5;0.75\n"),
        ("a,x\nb,1.5\n", "out.TSV", "a\tx\tprediction\nb\t1.5\t0.75\n"),
        ("a\tx\nb\t1.5\n", "out.csv", "a,x,prediction\nb,1.5,0.75\n"),
        ("prediction,x\nb,1\n", "out.csv", "prediction,x,prediction_2\nb,1,0.5\n"),
        ("a,x\n", "out.csv", "a,x,prediction\n"),
    ],
)
def test_the_answer_is_in_the_dialect_of_the_question(answer, content, name, expected):
    assert answer(content, name).decode() == expected


def test_gzip(answer):
    assert gzip.decompress(answer("x\n1\n", "out.csv.gz")) == b"x,prediction\n1,0.5\n"


def test_standard_output(answer, capfd):
    answer("x\n1\n", None)
    assert capfd.readouterr().out == "x,prediction\n1,0.5\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", None])
def test_a_late_refusal_leaves_no_output(answer, tmp_path, capfd, name):
    with pytest.raises(NearfitError, match="line 12"):
        answer("x\n" + "1\n" * 10 + "oops\n", name)
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
    assert not capfd.readouterr().out


def test_added_text_cannot_run_as_a_formula(tmp_path):
    labels = pl.DataFrame({"=name": ["=1+1", "@SUM(A1)", "+cmd", "-1", "-2.5e3", "+", "a=b"]})
    write_batches([labels], tmp_path / "out.csv")
    written = (tmp_path / "out.csv").read_text().split()
    assert written == ["'=name", "'=1+1", "'@SUM(A1)", "'+cmd", "-1", "-2.5e3", "+", "a=b"]


@pytest.mark.parametrize("name", ["out.xlsx", "out.xml", "out.parquet.gz"])
def test_other_formats_are_refused(answer, name):
    with pytest.raises(NearfitError, match=r"End the name in \.csv"):
        answer("x\n1\n", name)
