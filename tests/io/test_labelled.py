"""The files of Stata, SPSS and SAS."""

import datetime as dt
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import nearfit as nf
from nearfit.errors import NearfitError
from nearfit.io import read_batches, read_table, readstat_script, write_batches
from nearfit.io.inputs import as_table

SURVEY = pd.DataFrame({"sex": [2, 1, None, 1], "age": [30.5, 99, 41, 8], "town": ["NA", "", "b", "c"]})
LABELS = {"sex": {1: "male", 2: "female"}, "age": {99: "refused"}}


@pytest.mark.parametrize("suffix", ["dta", "sav", "xport"])
def test_value_labels_are_levels(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("nearfit.io.labelled.BLOCK_CELLS", 3)
    labels = {} if suffix == "xport" else {"variable_value_labels": LABELS}
    getattr(pyreadstat, f"write_{suffix}")(SURVEY, tmp_path / "d", **labels)
    sexes = ["female", "male", None, "male"] if labels else [2, 1, None, 1]
    table = read_table(tmp_path / "d", missing=[99]).to_dict(as_series=False)
    assert table == {"sex": sexes, "age": [30.5, None, 41, 8], "town": ["NA", None, "b", "c"]}


def test_an_ordinal_measure_keeps_its_order(tmp_path):
    pyreadstat.write_sav(
        SURVEY, tmp_path / "d", variable_value_labels=LABELS, variable_measure={"sex": "ordinal"}
    )
    table = read_table(tmp_path / "d")
    assert table["sex"].dtype == pl.Enum(["male", "female"])
    assert table["age"].to_list() == [30.5, 99, 41, 8]  # of which only one has a label


def test_a_crash_in_readstat_is_a_refusal(file, tmp_path, monkeypatch):
    (tmp_path / "crash.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setattr("nearfit.io.readstat_script.__file__", str(tmp_path / "crash.py"))
    with pytest.raises(NearfitError, match=r"not a readable SPSS file \(it is damaged\)"):
        read_table(file(b"$FL2@(#) SPSS"))


def test_without_pyreadstat_the_extra_is_named(tmp_path, monkeypatch):
    SURVEY.to_stata(tmp_path / "d.dta", version=114)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(NearfitError, match=r"Stata file.*nearfit\[formats\]"):
        read_table(tmp_path / "d.dta")


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_levels_keep_the_order_of_their_codes_and_are_not_ranked(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("nearfit.io.labelled.BLOCK_CELLS", 300)
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    frame = pd.DataFrame(
        {"died": (x + rng.logistic(size=300) > 0) * 1, "x": x, "area": np.arange(300) // 100}
    )
    labels = {"died": {0: "Survived", 1: "Died"}, "area": {0: "West", 1: "North", 2: "East", 9: "Unused"}}
    getattr(pyreadstat, f"write_{suffix}")(frame, tmp_path / "d", variable_value_labels=labels)
    expected = nf.glm("died ~ x + factor(area)", frame, "binomial").coef_table()
    for data in (tmp_path / "d", read_table(tmp_path / "d")):
        found = nf.glm("died ~ x + area", data, "binomial").coef_table()
        assert list(found["term"]) == ["(Intercept)", "x", "areaNorth", "areaEast"]
        assert list(found["estimate"]) == pytest.approx(list(expected["estimate"]))


HOURS_30 = dt.timedelta(hours=30)
SPSS_2020 = (dt.date(2020, 4, 1) - dt.date(1582, 10, 14)).days * 86_400
SAS_2020 = (dt.date(2020, 4, 1) - dt.date(1960, 1, 1)).days
APRIL = dt.date(2020, 4, 1)


@pytest.mark.parametrize(
    ("suffix", "display_format", "number", "value"),
    [
        ("sav", "TIME8", 108_000, HOURS_30),
        ("sav", "TIME11.2", -1.5, dt.timedelta(seconds=-1.5)),
        ("sav", "TIME8", 3600, dt.time(1)),
        ("sav", "DTIME11", 108_000, HOURS_30),
        ("sav", "DTIME11", 3600, dt.timedelta(hours=1)),
        ("sav", "MTIME5", 90, dt.timedelta(seconds=90)),
        *[("sav", each, SPSS_2020, APRIL) for each in ("QYR8", "MOYR8", "WKYR10", "EDATE10")],
        ("sav", "DATETIME20", SPSS_2020 + 60, dt.datetime(2020, 4, 1, 0, 1)),
        ("xport", "TIME8.", 108_000, HOURS_30),
        ("xport", "TOD8.", 108_000, dt.time(6)),
        *[("xport", each, SAS_2020, APRIL) for each in ("DATE9.", "MONYY7.", "YYQ6.", "YYMMDD10.")],
        ("xport", "DATETIME20.", SAS_2020 * 86_400 + 60, dt.datetime(2020, 4, 1, 0, 1)),
        ("dta", "%tdDD/NN/CCYY", SAS_2020, APRIL),
        ("dta", "%tc", SAS_2020 * 86_400_000 + 60_000, dt.datetime(2020, 4, 1, 0, 1)),
        ("dta", "%tcHH:MM", 3_600_000, dt.time(1)),
        ("dta", "%tm", 723, APRIL),
        ("dta", "%tq", -1, dt.date(1959, 10, 1)),
        ("dta", "%th", 121, dt.date(2020, 7, 1)),
        ("dta", "%tw", 3121, dt.date(2020, 1, 8)),
        ("dta", "%ty", 2020, 2020),
    ],
)
def test_a_display_format_says_what_a_number_counts(
    tmp_path, suffix, display_format, number, value, in_process
):
    frame = pd.DataFrame({"when": [float(number), None], "n": [1.0, 2.0]})
    getattr(pyreadstat, f"write_{suffix}")(frame, tmp_path / "d", variable_format={"when": display_format})
    assert read_table(tmp_path / "d")["when"].to_list() == [value, None]


@pytest.fixture
def in_process(monkeypatch):
    """Run the reading script in this process, which saves starting Python for each small file."""

    def script_output(arguments, *_):
        objects = []
        monkeypatch.setattr("nearfit.io.readstat_script.pickle.dump", lambda each, _: objects.append(each))
        readstat_script.main(*arguments)
        yield from objects

    monkeypatch.setattr("nearfit.io.labelled._script_output", script_output)


def test_a_long_duration_in_a_late_batch_passes_through_to_text(tmp_path, monkeypatch, in_process):
    monkeypatch.setattr("nearfit.io.labelled.BLOCK_CELLS", 1)
    frame = pd.DataFrame({"took": [60.0, 120.0, 108_000.0]})
    pyreadstat.write_sav(frame, tmp_path / "d", variable_format={"took": "TIME8"})
    assert as_table(tmp_path / "d").kinds == {"took": "duration"}
    write_batches(read_batches(tmp_path / "d", {"took": "duration"}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["took", "00:01:00", "00:02:00", "30:00:00"]


def test_a_portable_file_of_spss_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("nearfit.io.labelled.BLOCK_CELLS", 3)
    columns = {"AGE": [30.5, None, 41, 8, 9], "TOWN": ["a", "b", "c", "d", "e"]}
    pyreadstat.write_por(pd.DataFrame(columns), tmp_path / "d.por")
    assert read_table(tmp_path / "d.por").to_dict(as_series=False) == columns


def test_an_encoding_goes_by_its_name_in_python(tmp_path):
    pd.DataFrame({"town": ["Zürich"]}).to_stata(tmp_path / "d.dta", version=114, write_index=False)
    assert read_table(tmp_path / "d.dta", encoding="latin-1")["town"].to_list() == ["Zürich"]
    with pytest.raises(NearfitError, match=r"cannot be decoded.*encoding="):
        read_table(tmp_path / "d.dta", encoding="utf-8")
