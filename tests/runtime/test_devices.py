"""What `device` does without PyTorch. The card's own tests are in `tests/search/gpu`."""

import sys

import pytest

import nearfit as nf
from nearfit.cli import run

TABLE = {"x": [0, 1, 5], "y": [1, 2, 3]}
USES = {
    "Index": lambda device: nf.Index([[0]], device=device),
    "knn": lambda device: nf.knn("y ~ x", TABLE, k=1, device=device),
    "compare": lambda device: nf.compare("y ~ x", TABLE, device=device),
    "load": lambda device: nf.load("model.nf", device=device),
    "Neighbors": lambda device: nf.Neighbors(TABLE, device=device),
    "KNNRegressor": lambda device: nf.KNNRegressor(1, device=device).fit([[0], [1]], [0, 1]),
    "AutoKNNClassifier": lambda device: nf.AutoKNNClassifier(device=device).fit([[0], [1]], [0, 1]),
    "NearestNeighbors": lambda device: nf.NearestNeighbors(device=device).fit([[0]]),
}


@pytest.fixture
def without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "nearfit.runtime.card", None)


@pytest.mark.parametrize("use", USES)
def test_a_missing_extra_is_named(use, without_the_extra):
    with pytest.raises(nf.NearfitError, match=r"device='cuda' needs PyTorch.*gpu extra") as refusal:
        USES[use]("cuda")
    assert refusal.value.option == "device"


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("device", ["gpu", "cuda:1", None])
def test_an_unknown_device_is_refused(use, device):
    with pytest.raises(nf.NearfitError, match=r"is not known.*'cuda'"):
        USES[use](device)


def test_the_command_line_names_its_own_flag(without_the_extra, capsys):
    assert run(["predict", "model.nf", "new.csv", "--device", "cuda"]) != 0
    assert "--device cuda needs PyTorch" in capsys.readouterr().err


def test_the_processor_imports_nothing_of_the_cards():
    before = set(sys.modules)
    nf.Index([[0], [1]]).query([[0]])
    nf.knn("y ~ x", TABLE, k=1).predict(TABLE)
    assert not {"torch", "triton", "nearfit.search.gpu"} & (set(sys.modules) - before)


def test_a_model_that_is_set_to_a_card_prints_and_saves_without_one(without_the_extra, tmp_path):
    model = nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10.5, 20, 5]}, k=1)
    printed = str(model)
    model.device = "cuda"
    model.save(tmp_path / "model.nf")
    assert str(model) == printed == str(nf.load(tmp_path / "model.nf"))
