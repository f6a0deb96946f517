import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from tests.neighbors import naive

QUERIES = naive.tied_rows(40, values=9, seed=1)[0] / 2


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 5.0}], ids=str)
@pytest.mark.parametrize("ties", naive.TIES)
@pytest.mark.parametrize("n", [40, 300])
def test_probabilities_are_shares_of_the_vote_under_row_and_class_weights(class_weight, ties, n):
    X, y = naive.tied_rows(n)
    labels, weights = y.astype(int) % 3, np.random.default_rng(2).uniform(0.1, 3, n)
    by_class = (
        1 / np.bincount(labels, weights) if class_weight == "balanced" else [1, 5 if class_weight else 1, 1]
    )
    model = nf.KNNClassifier(6, "gaussian", scale=False, ties=ties, class_weight=class_weight)
    both = weights * np.take(by_class, labels)
    votes = [naive.votes(naive.distances(X, q), 6, "gaussian", ties, both) for q in QUERIES]
    assert_allclose(
        model.fit(X, labels, weights).predict_proba(QUERIES), [np.bincount(labels, w) for w in votes]
    )


@pytest.mark.parametrize(
    ("x", "labels", "winner"),
    [([1, -2, 9], "zaa", "z"), ([1, -1, 9], "zaz", "z"), ([1, -1, 9], "zam", "a")],
    ids=["closer voters", "then the more frequent class", "then the first label"],
)
def test_a_tied_vote_is_won_by_one_ulp(x, labels, winner):
    model = nf.knn("label ~ x", {"x": x, "label": list(labels)}, k=2)
    probabilities = model.predict_proba({"x": 0})[0]
    assert model.predict({"x": 0})[0] == winner == model.classes[probabilities.argmax()]
    assert sorted(probabilities)[-2:] == [0.5, np.nextafter(0.5, 1)]


def test_random_tie_breaks_are_seeded_fair_and_only_among_the_leaders():
    def winners(seed):
        model = nf.KNNClassifier(2, tie_break="random", random_state=seed).fit([[1], [2], [9]], list("abc"))
        return model.predict(np.zeros((400, 1)))

    assert_array_equal(winners(1), winners(1))
    assert (winners(1) != winners(2)).any()
    assert set(winners(1)) == {"a", "b"}
    assert 160 < (winners(1) == "a").sum() < 240


def test_a_class_of_weight_zero_leaves_the_neighbours_but_keeps_its_column():
    model = nf.KNNClassifier(1, class_weight={"a": 0}).fit([[0], [1], [2]], list("abc"))
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
