import numpy as np
import pytest

import nearfit as nf


def cloud(n, seed):
    rng = np.random.default_rng(seed)
    return {"a": rng.normal(size=n), "b": rng.normal(size=n) * 1000, "y": rng.normal(size=n)}


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "mahalanobis"])
def test_far_rows_are_unfamiliar_and_ordinary_ones_seldom_are(metric):
    model = nf.knn("y ~ .", cloud(500, 0), k=5, metric=metric)
    assert model.unfamiliar(cloud(1000, 1)).mean() < 0.02
    assert model.unfamiliar({"a": [0, 9, 0], "b": [0, 0, -9000]}).tolist() == [False, True, True]


def test_duplicates_do_not_make_the_gaps_between_them_unfamiliar():
    model = nf.knn("y ~ x", {"x": np.arange(500) % 10, "y": np.arange(500)}, k=3)
    assert model.unfamiliar({"x": [4.5, 30]}).tolist() == [False, True]


def test_a_level_that_training_lacks_is_unfamiliar():
    model = nf.knn("y ~ .", cloud(50, 0) | {"g": ["u", "v"] * 25}, k=3)
    new = {"a": [0] * 3, "b": [0] * 3, "g": ["u", "w", None]}
    assert model.unfamiliar(new).tolist() == [False, True, True]


def test_a_model_of_one_row_knows_that_row():
    assert nf.knn("y ~ x", {"x": [1], "y": [2.5]}, k=1).unfamiliar({"x": 1}).tolist() == [False]
