import numpy as np
import pytest

import nearfit as nf

TABLE = {"x": [1.0, 2, 4, 8], "y": [1.5, 2, 3, 4], "label": ["cat", "dog", "cat", "dog"]}


@pytest.mark.parametrize(
    ("options", "is_automatic"),
    [
        ({}, True),
        ({"n_jobs": 1, "task": "regression"}, True),
        *(({name: value}, False) for name, value in [("k", 2), ("k", "auto"), ("weights", "uniform")]),
        *(({name: value}, False) for name, value in [("aggregate", "mean"), ("metric", "euclidean")]),
    ],
    ids=str,
)
def test_a_model_is_automatic_unless_a_textbook_option_is_given(options, is_automatic):
    assert nf.knn("y ~ x", TABLE, **options).core.is_automatic == is_automatic


@pytest.mark.parametrize("k", [2, np.int8(2), [2], (2, 2), range(2, 3), np.array([2]), {2}], ids=repr)
def test_k_may_be_any_whole_number_or_list_of_them(k):
    assert nf.knn("y ~ x", TABLE, k=k).k == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"k": k}, "k=.* whole number") for k in (0, 2.5, True, "5", [], [1, 0], [[1], [2, 3]])),
        ({"k": 10**30}, "only 4 training rows"),
        ({"weights": "gausian"}, "Did you mean 'gaussian'"),
        ({"weights": [1, 2, 1, 2]}, "sample_weight"),
        ({"weights": "x"}, "sample_weight"),
        ({"aggregate": "average"}, "Choose from 'mean'"),
        ({"aggregate": nf.Quantile}, r"Call it: nf\.Quantile\("),
        ({"aggregate": "quantile"}, r"Quantile\("),
        ({"aggregate": "median", "task": "classification"}, "needs numbers"),
        ({"metric": "manhatan"}, "Did you mean 'manhattan'"),
        ({"metric": "minkowski"}, r"Minkowski\("),
        ({"scale": "yes"}, "scale='yes'"),
        ({"k": None, "scale": False}, "automatic model learns its own scales"),
        ({"ties": "last"}, "ties='last'"),
        ({"tie_break": "first"}, "tie_break='first'"),
        ({"random_state": -1}, "random_state=-1"),
        ({"n_jobs": 1.5}, "n_jobs=1.5"),
        ({"task": "cluster"}, "task='cluster'"),
        ({"class_weight": "balanced"}, "for classification"),
    ],
    ids=str,
)
def test_a_wrong_option_is_refused_with_the_remedy(options, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn("y ~ x", TABLE, **{"k": 1} | options)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("equal", "'balanced', or a dict"),
        ({"dgo": 2}, "Did you mean 'dog'"),
        ({"dog": -1}, "'dog' has weight -1"),
        ({"dog": np.nan}, "'dog' has weight nan"),
        ({"dog": 0, "cat": 0}, "every row weight zero"),
    ],
    ids=str,
)
def test_wrong_class_weights_are_refused(class_weight, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn("label ~ x", TABLE, k=1, class_weight=class_weight)


@pytest.mark.parametrize(("labels", "key"), [([0, 1], "1"), ([0, 1], np.float64(1)), ([False, True], "TRUE")])
def test_a_class_weight_may_name_its_class_as_it_prints(labels, key):
    model = nf.knn("label ~ x", TABLE | {"label": labels * 2}, k=4, class_weight={key: 3})
    assert model.predict_proba({"x": 0}).tolist() == [[0.25, 0.75]]


def test_class_weights_that_leave_one_group_are_refused():
    with pytest.raises(nf.NearfitError, match="one group"):
        nf.knn("label ~ x", TABLE | {"g": list("abab")}, k="auto", groups="g", class_weight={"cat": 0})


def test_class_weights_may_cover_a_class_that_a_fold_lacks():
    model = nf.knn("label ~ x", TABLE, k=4, class_weight={"cat": 3, "dog": 1, "emu": 9})
    assert model.predict_proba({"x": 0}).tolist() == [[0.75, 0.25]]
