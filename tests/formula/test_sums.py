import math

import dask.array as da
import numpy as np
import pytest

from nearfit.formula import Variable, sums
from nearfit.io.inputs import as_table


@pytest.mark.parametrize("size", [1e-310, 1.0, 1e295])
def test_a_total_is_correctly_rounded_in_any_order_and_any_chunks(size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000) * np.exp(rng.normal(size=5000) * 4) * size
    assert sums.total(x) == sums.total(rng.permutation(x)) == math.fsum(x)
    assert sums.total(da.from_array(x[::-1], chunks=1777)) == math.fsum(x)


def test_the_mean_of_equal_values_is_that_value():
    assert [sums.mean(np.full(49, value)) for value in (0.1, 0.0, 1e308)] == [0.1, 0.0, 1e308]


@pytest.mark.parametrize(
    "source", ["poly(x, 4)", "scale(x)", "I(mean(x) + sd(x) + median(x))", "cut(x, 3)", "ns(x, 4)"]
)
def test_what_is_learned_does_not_depend_on_the_order_of_rows(source):
    rng = np.random.default_rng(1)
    x = rng.lognormal(size=999)
    assert len({Variable(source).learn(as_table({"x": rng.permutation(x)})) for _ in range(5)}) == 1
