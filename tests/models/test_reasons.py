import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.models.automatic.heads import softmax
from nearfit.models.reasons import _softmax_secants

METHODS = {"automatic": {}, "textbook": {"k": 15}}


def made(n, seed):
    """Rows whose outcome is mostly set by their grade, which near rows therefore share."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"size": random.normal(size=n), "noise": random.normal(size=n), "same": 1.0})
    rows["grade"] = random.choice(["good", "poor"], n, p=[0.75, 0.25])
    rows["y"] = 6.0 * (rows.grade == "poor") + rows["size"] + random.normal(0, 0.3, n)
    rows["risk"] = pd.cut(rows.y, [-np.inf, 0, 5, np.inf], labels=["low", "mid", "high"]).astype(str)
    return rows


TRAIN, NEW = made(400, 0), made(40, 1)
PREDICTORS = "size + noise + same + grade"


@pytest.fixture(scope="module", params=METHODS)
def options(request):
    return METHODS[request.param]


@pytest.fixture(scope="module")
def numbers(options):
    return nf.knn(f"y ~ {PREDICTORS}", TRAIN, **options)


@pytest.fixture(scope="module")
def classes(options):
    return nf.knn(f"risk ~ {PREDICTORS}", TRAIN, **options)


def effects(reasons, name="effect"):
    return reasons.pivot(index="query", columns="column", values=name)


def test_effects_lead_from_the_average_prediction_to_each_one(numbers):
    found = effects(numbers.reasons(NEW, top=None))
    assert_allclose(found.sum(axis=1), numbers.predict(NEW) - numbers.predict(TRAIN).mean(), atol=1e-12)
    assert not found["same"].any()
    assert_allclose(found["size"], NEW["size"] - TRAIN["size"].mean(), atol=0.9)
    assert np.abs(effects(numbers.reasons(TRAIN, top=None)).mean()).max() < 0.1


def test_effects_lead_to_the_probability_of_the_asked_or_the_predicted_class(classes):
    changes = classes.predict_proba(NEW) - classes.predict_proba(TRAIN).mean(axis=0)
    for label, change in zip(classes.classes, changes.T):
        assert_allclose(effects(classes.reasons(NEW, None, of_class=label)).sum(axis=1), change, atol=1e-12)
    predicted = changes[classes.predict(NEW)[:, None] == classes.classes]
    assert_allclose(effects(classes.reasons(NEW, None)).sum(axis=1), predicted, atol=1e-12)


def test_a_column_that_all_comparables_share_is_still_the_main_reason(numbers, classes):
    poor = NEW[(NEW.grade == "poor") & (NEW["size"] > -0.5)]
    for model in (numbers, classes):
        assert set(model.explain(poor, top=5).grade) == {"poor"}
        main = model.reasons(poor, top=1)
        assert len(main) == len(poor) and set(zip(main.column, main.value)) == {("grade", "poor")}
        assert (main.effect > 0).all()


def test_the_largest_come_first_whatever_the_batch(classes):
    together = classes.reasons(NEW, top=3)
    assert list(together) == ["query", "column", "value", "effect"]
    assert (np.diff(together.effect.abs().to_numpy().reshape(-1, 3)) <= 0).all()
    assert_array_equal(classes.reasons(NEW[7:8], top=3).effect, together.effect[21:24])
    assert classes.reasons(NEW[:0]).shape == (0, 4)


def test_the_order_of_training_rows_and_columns_plays_no_part(numbers, options):
    shuffled = nf.knn("y ~ grade + same + noise + size", TRAIN.sample(frac=1, random_state=0), **options)
    assert_allclose(effects(shuffled.reasons(NEW, None)), effects(numbers.reasons(NEW, None)), atol=1e-9)


def test_a_columns_terms_make_one_reason_and_values_are_written_as_given():
    rows = TRAIN.assign(day=pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(400), "D"), z=-TRAIN.y)
    model = nf.knn("cbind(y, z) ~ size + I(size^2) + day + geo(noise, same)", rows, k=5, time=False)
    found = model.reasons(rows[:1].assign(size=None, noise=1.5), top=None).set_index("column")
    assert found.value.fillna("").to_dict() == {"size": "", "day": "2024-03-01", "geo(noise, same)": "1.5, 1"}
    assert_allclose(found.effect_y, -found.effect_z)


def test_a_lone_column_takes_the_whole_difference():
    model = nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10.5, 20, 59.5]}, k=1)
    assert model.reasons({"x": 8}).rows() == [(0, "x", "8", 29.5)]


def test_secants_give_the_exact_change_in_a_probability():
    before, after = np.random.default_rng(0).normal(0, 4, (2, 50, 4))
    after[0] = before[0]
    slopes = _softmax_secants(softmax(before), softmax(after), np.tile(np.arange(4), (50, 1)))
    changes = np.einsum("pak,pk->pa", slopes, after - before)
    assert_allclose(changes, softmax(after) - softmax(before), atol=1e-12)


@pytest.mark.parametrize(
    ("given", "message"), [({"top": 0}, "not a number of reasons"), ({"of_class": "a"}, "predicts numbers")]
)
def test_wrong_options_are_refused(numbers, given, message):
    with pytest.raises(nf.NearfitError, match=message):
        numbers.reasons(NEW, **given)


def test_a_restricted_column_can_be_a_reason_but_not_one_that_only_keeps_a_row_out():
    model = nf.knn("y ~ size", TRAIN.assign(id=range(400)), k=15, same="grade", different="id")
    found = model.reasons(NEW[NEW.grade == "poor"].assign(id=0), top=None)
    assert set(found.column[::2]) == {"grade"} and set(found.column[1::2]) == {"size"}
