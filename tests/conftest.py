import gc
from pathlib import Path

import pytest
from hypothesis import settings

from nearfit.models.automatic import config

# The same examples on every run. No deadline, because a first example may pay for compiling.
settings.register_profile("seeded", derandomize=True, deadline=None)
settings.load_profile("seeded")

JUDGING_ACCURACY = {"models", "text"}  # the folders whose tests need the networks fully trained
FULL_TRAINING = config.FEWEST_STEPS, config.MOST_STEPS
BRIEF_TRAINING = 30, 30


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Train briefly where tests are of interfaces. This is a hook so that it precedes all fixtures."""
    folder = item.path.relative_to(Path(__file__).parent).parts[0]
    config.FEWEST_STEPS, config.MOST_STEPS = FULL_TRAINING if folder in JUDGING_ACCURACY else BRIEF_TRAINING


def pytest_collection_finish():
    """Spare the garbage collector from walking through every library and test case again and again."""
    gc.freeze()
    gc.set_threshold(20_000)
