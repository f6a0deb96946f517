"""The examples in the docstrings run, and give what they show."""

import doctest
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import nearfit as nf

SOURCE = Path(nf.__file__).parent
MODULES = [
    ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(SOURCE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", MODULES)
def test_a_modules_examples_hold(module, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, tried = doctest.testmod(import_module(module), extraglobs={"nf": nf, "np": np}, optionflags=flags)
    assert tried and not failed
