"""Forecasts follow growth as far as the past supports it, and their intervals widen with the horizon."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import nearfit as nf

pytestmark = pytest.mark.slow

TEXAS = pd.read_csv(Path(__file__).parents[3] / "examples" / "texas.csv", parse_dates=["day"])
PAST, FUTURE = TEXAS[TEXAS["day"] < "2013"], TEXAS[TEXAS["day"] >= "2013"]
STEPS = np.arange(480)


def daily(values):
    """Return the first 400 days, and the 80 after them."""
    table = pd.DataFrame({"day": pd.date_range("2024", periods=len(values)), "y": values})
    return table[:400], table[400:]


def noise(seed):
    return np.random.default_rng(seed).normal(size=len(STEPS))


def is_covered(model, table, truth):
    lower, upper = model.predict_interval(table).T
    return (lower <= truth) & (truth <= upper)


@pytest.fixture(scope="module")
def texas():
    return nf.knn("log(median) ~ city + day", PAST)


def test_a_growing_market_is_followed_and_covered_in_every_year(texas):
    ratios = np.exp(texas.predict(FUTURE)) / FUTURE["median"]
    assert (ratios - 1).abs().mean() < 0.105
    covered = is_covered(texas, FUTURE, np.log(FUTURE["median"]))
    assert covered.groupby(FUTURE["day"].dt.year).mean().min() >= 0.8
    assert texas.to_dict()["trend"] == ["day", "city"]


def test_monthly_rows_get_a_month_and_no_weekday(texas):
    assert texas.to_dict()["columns"] == ["city", "day", "month(day)"]


def test_growth_is_the_adjustment_for_the_date_and_a_reason(texas):
    later = pd.DataFrame({"city": ["Austin"], "day": pd.Timestamp("2015-06-01")})
    why = texas.explain(later, adjustments=True)
    assert_allclose((why["weight"] * why["adjusted"]).sum(), texas.predict(later)[0])
    assert (why["weight"] * why["adjust_day"]).sum() > 0.02
    reasons = texas.reasons(later).set_index("column")
    assert reasons.loc["day", "effect"] > 0.1


def test_a_saved_or_shuffled_forecast_is_the_same(texas, tmp_path):
    texas.save(tmp_path / "model.nf")
    shuffled = nf.knn("log(median) ~ city + day", PAST.sample(frac=1, random_state=0))
    for other in (nf.load(tmp_path / "model.nf"), shuffled):
        assert_allclose(other.predict_interval(FUTURE), texas.predict_interval(FUTURE), atol=1e-7)


@pytest.mark.parametrize("time", [None, "day"])
def test_groups_keep_the_calendar_and_combine_with_time(time):
    past = PAST[PAST["city"] < "G"]
    facts = nf.knn("log(median) ~ city + day", past, groups="city", time=time).to_dict()
    assert "month(day)" in facts["columns"]
    assert (facts["groups"], facts["time"]) == ("city", time)


def test_steady_growth_leaves_the_range_of_the_targets():
    past, future = daily(STEPS / 20 + 0.3 * noise(0))
    predicted = nf.knn("y", past).predict(future)
    assert predicted[-1] > past["y"].max() + 2
    assert np.abs(predicted - future["y"]).mean() < 0.5


def test_growth_fades_in_the_far_future():
    past, _ = daily(STEPS / 20 + 0.3 * noise(0))
    model, far = nf.knn("y", past), {"day": pd.to_datetime(["2050", "2150"]).to_numpy()}
    assert model.predict(far).max() < 2 * past["y"].max()
    assert model.unfamiliar(far).all()


def test_random_walks_stay_near_where_they_ended_and_their_intervals_widen():
    moves, widenings = [], []
    for seed in range(4):
        past, future = daily(noise(seed).cumsum())
        model = nf.knn("y", past)
        moves.append(np.abs(model.predict(future) - past["y"].iloc[-1]).mean())
        widths = np.ptp(model.predict_interval(future), axis=1)
        widenings.append(widths[-1] / widths[0])
    assert np.mean(moves) < 3  # the walk itself moves by 9 in 80 days
    assert np.median(widenings) > 2


def test_a_shift_in_level_is_kept_and_not_taken_for_growth():
    past, future = daily(noise(1) + 5 * (STEPS > 300))
    assert np.abs(nf.knn("y", past).predict(future) - 5).max() < 1


def test_levels_that_move_apart_each_get_their_trend():
    rng, slopes = np.random.default_rng(2), {"a": 0.1, "b": 0, "c": -0.1}
    weeks = pd.DataFrame({"week": np.arange(120)})
    table = pd.concat(
        weeks.assign(shop=shop, y=slope * weeks["week"] + rng.normal(0, 0.3, 120))
        for shop, slope in slopes.items()
    )
    model = nf.knn("y", table[table["week"] < 100], time="week")
    last = table[table["week"] == 119]
    assert_allclose(model.predict(last), 119 * last["shop"].map(slopes), atol=1)


def test_a_date_of_birth_costs_little_for_being_taken_as_the_timeline():
    rng = np.random.default_rng(0)
    days, x = rng.integers(0, 20_000, 2000), rng.normal(size=2000)
    born = pd.Timestamp("1950") + pd.to_timedelta(days, "D")
    table = pd.DataFrame({"born": born, "x": x, "y": days / 2000 + x + rng.normal(0, 0.3, 2000)})
    train, test = table[:1200], table[1200:]
    timed, untimed = nf.knn("y", train), nf.knn("y", train, time=False)
    widths = [np.ptp(model.predict_interval(test), axis=1).mean() for model in (timed, untimed)]
    assert widths[0] < 1.5 * widths[1]
    assert is_covered(timed, test, test["y"]).mean() > 0.85
    assert abs((timed.predict(test) - test["y"])[days[1200:] > 19_000].mean()) < 0.15


def test_the_naive_baselines_repeat_each_series_own_past():
    past = PAST[(PAST["city"] < "C") & (PAST["day"] >= "2008")]
    future = FUTURE[FUTURE["city"] < "C"].reset_index(drop=True)
    comparison = nf.compare("median ~ city + day", past, test=future)
    predictions = comparison.predictions()
    last_year = past[past["day"] >= "2012"]
    by_month = last_year.set_index(["city", last_year["day"].dt.month])["median"]
    assert_allclose(predictions["last_value"], future["city"].map(by_month.xs(12, level=1)))
    assert_allclose(predictions["last_season"], by_month[[*zip(future["city"], future["day"].dt.month)]])
    assert "each city's latest value" in str(comparison)
    assert len(comparison.plot().axes) == 3
