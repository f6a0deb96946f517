"""The `gpu` suite of the benchmarks runs, at a size that only tests it."""

import sys

import pytest

from benchmarks import __main__ as command
from benchmarks import results


@pytest.mark.slow
def test_the_suite_runs_and_finds_no_fault(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(results, "FOLDER", tmp_path)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "gpu", "--shrink", "1000000", "--only", "× 50"])
    assert command.main() == 0
    printed = capsys.readouterr().out
    assert "Geometric mean of 1 of 1 cases" in printed
    assert "queries answered on the card: one outlier" in printed
