"""These tests need the gpu extra, and a card or TRITON_INTERPRET=1. `make test-gpu` runs them."""

import gc

import pytest
import torch

from nearfit.errors import NearfitError
from nearfit.runtime.card import open_card
from nearfit.search.gpu.engine import Engine


def pytest_configure():
    try:
        open_card()
    except NearfitError as error:
        raise pytest.UsageError(f"{error} Without a card, run: TRITON_INTERPRET=1 make test-gpu") from None
    torch.set_num_threads(1)


def pytest_unconfigure():
    gc.unfreeze()  # or Triton would report its frozen objects as leaks, at exit


@pytest.fixture
def card():
    return open_card()


@pytest.fixture
def answered(monkeypatch):
    """Give a list that receives, for each query that reaches the card, whether the card answered it."""
    marks = []
    search = Engine.search

    def watched(engine, job):
        search(engine, job)
        marks.extend(job.is_answered.tolist())

    monkeypatch.setattr(Engine, "search", watched)
    return marks
