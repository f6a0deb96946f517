"""Text and dates in the index are read alike in all partitions, and as in memory."""

import numpy as np
import pandas as pd
import pytest

import nearfit as nf


@pytest.fixture(scope="module")
def sales():
    """Only later rows show that the day comes first, have a fee, or have a fraction in a price."""
    rng = np.random.default_rng(0)
    prices = [f"${price}" for price in [*rng.integers(1, 99, 59), 4.5]]
    return pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=60).strftime("%d/%m/%Y"),
            "price": prices,
            "fee": [None] * 10 + [f"{fee}%" for fee in rng.integers(1, 9, 50)],
            "at": [f"{hour}:30" for hour in rng.integers(0, 24, 60)],
            "y": rng.normal(size=60),
        }
    )


@pytest.mark.parametrize("in_index", [False, True])
@pytest.mark.parametrize("fit", [nf.lm, lambda *given: nf.knn(*given, k=3)])
def test_partitions_are_read_as_the_whole_is(sales, split, fit, in_index):
    table = sales.set_index("day") if in_index else sales
    model = fit("y ~ .", split(table, 0, 5, 30))
    expected = fit("y ~ .", table)
    assert model.kinds == expected.kinds
    np.testing.assert_allclose(model.predict(split(table, 30)).compute(), expected.predict(table))
    assert "left out the unit '$' of 'price'" in str(model.summary() if fit is nf.lm else model)


def test_dates_that_no_partition_settles_are_refused(sales, split):
    with pytest.raises(nf.NearfitError, match="day or the month"):
        nf.lm("y ~ day", split(sales.head(12), 5))
