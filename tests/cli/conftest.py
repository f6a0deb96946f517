import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import nearfit as nf
from nearfit.cli.app import run

EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for file in EXAMPLES.glob("*.csv"):
        shutil.copy(file, folder)
    nf.knn("mpg ~ horsepower + weight", folder / "auto.csv", k=5).save(folder / "cars.nf")
    nf.knn("Species", folder / "iris.csv", k=5).save(folder / "iris.nf")
    nf.lm("mpg ~ horsepower + factor(origin)", folder / "auto.csv").save(folder / "line.nf")
    return folder


@pytest.fixture(autouse=True)
def folder(samples, tmp_path, monkeypatch):
    """Each test works in a folder of its own, with the sample files and three models."""
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def nearfit(capsys):
    """Run a command in this process. `words` is split at spaces, and `more` is passed as it is."""

    def call(words, *more, status=0):
        outcome = Outcome(run([*words.split(), *more]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return call


@pytest.fixture
def refusal(nearfit, folder):
    """The message of a command that must fail, print no result and leave no file."""

    def call(words, *more):
        before = {file: file.read_bytes() for file in folder.iterdir()}
        outcome = nearfit(words, *more, status=1)
        assert outcome.out == ""
        assert {file: file.read_bytes() for file in folder.iterdir()} == before
        return outcome.err

    return call


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("nearfit.io.text.BLOCK_CHARS", 2000)
