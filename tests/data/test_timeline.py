"""A table with dates is in time order."""

import numpy as np
import pandas as pd
import pytest

import nearfit as nf


def demand(days=60):
    """A daily cycle, and a drift that only the hour next door gives away."""
    rng, n = np.random.default_rng(0), 24 * days
    stamp = pd.date_range("2024-01-01", periods=n, freq="h")
    drift = np.convolve(rng.normal(size=n + 47), np.ones(48) / 48**0.5, "valid")
    return pd.DataFrame({"stamp": stamp, "z": rng.normal(size=n), "y": 3 * np.sin(stamp.hour / 3.82) + drift})


TABLE = demand()
PAST, FUTURE = TABLE[:1200], TABLE[1200:]


@pytest.mark.parametrize("options", [{}, {"k": "auto"}], ids=["automatic", "textbook"])
def test_intervals_cover_later_rows(options):
    model = nf.knn("y", PAST, **options)
    lower, upper = model.predict_interval(FUTURE).T
    assert ((lower <= FUTURE["y"]) & (FUTURE["y"] <= upper)).mean() > 0.75
    assert "stamp; later rows are held out from earlier ones" in str(model)


def test_the_automatic_model_gets_the_cycles_that_the_rows_span():
    model = nf.knn("y", PAST)
    assert model.to_dict()["columns"] == ["stamp", "z", "hour(stamp)", "weekday(stamp)"]
    # The drift cannot be foreseen, so only what varies about the errors' mean is judged.
    assert (model.predict(FUTURE) - FUTURE["y"]).std() < 0.35 * FUTURE["y"].std()
    assert list(model.kinds) == ["stamp", "z"]


@pytest.mark.parametrize(
    ("options", "time"),
    [
        ({}, "stamp"),
        ({"time": False}, None),
        ({"time": "day"}, "day"),
        ({"time": "z"}, "z"),
        ({"groups": "day"}, None),
    ],
)
def test_the_timeline_is_the_date_with_most_values_unless_one_is_named(options, time):
    table = PAST.assign(day=PAST["stamp"].dt.floor("D"))[["day", "z", "y", "stamp"]]
    assert nf.knn("y ~ z", table, k=3, **options).to_dict()["time"] == time


def test_an_estimator_tunes_by_time_too_and_the_order_of_the_rows_does_not_matter():
    X, y = PAST[["stamp"]], PAST["y"]
    by_time, shuffled = (nf.KNNRegressor(time=time).fit(X, y).model_.k for time in (None, False))
    assert by_time == nf.KNNRegressor().fit(X[::-1], y[::-1]).model_.k > 10 * shuffled


def test_a_date_that_never_changes_is_no_timeline():
    assert nf.knn("y", PAST.assign(stamp=PAST["stamp"][0]), k="auto").to_dict()["time"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "stomp"}, "Did you mean 'stamp'"),
        ({"time": 3}, "not a column"),
    ],
)
def test_a_time_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn("y", PAST, k=3, **options)


@pytest.mark.parametrize("is_kept", [TABLE.index < 3, TABLE.index % 3 == 0], ids=["export", "outcome"])
def test_a_date_that_most_rows_share_or_lack_is_no_timeline(is_kept):
    others = pd.NaT if is_kept.sum() > 3 else TABLE["stamp"].max()
    table = TABLE.assign(stamp=TABLE["stamp"].where(is_kept, others))
    assert nf.knn("y ~ .", table, k=3).to_dict()["time"] is None


def test_a_named_time_that_cannot_split_the_rows_is_refused():
    with pytest.raises(nf.NearfitError, match="Nearly all rows have one time"):
        nf.knn("y ~ .", TABLE.assign(week=1), k=3, time="week")
