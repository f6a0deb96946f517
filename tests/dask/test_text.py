import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf
from tests.text.naive import reviews


@pytest.mark.slow
@pytest.mark.parametrize(("formula", "k"), [("score ~ .", None), ("score ~ text(review) + size", 5)])
def test_text_gives_the_answers_that_it_gives_in_memory(formula, k, split, client):
    train, test = reviews(300), reviews(20, 1)
    train.loc[280:285, "review"] = None
    expected = nf.knn(formula, train, k=k).predict(test)
    model = nf.knn(formula, split(train, 0, 3, 200), k=k)
    assert_allclose(model.predict(test), expected, rtol=1e-6)
    assert_allclose(np.asarray(model.predict(split(test, 7)).compute()), expected, rtol=1e-6)
