"""How the four options are read, and what they refuse."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import nearfit as nf


@pytest.fixture(scope="module")
def sales():
    rng, n = np.random.default_rng(0), 40
    return pd.DataFrame(
        {
            "price": rng.normal(size=n),
            "area": rng.normal(size=n),
            "town": rng.choice(["Ash", "Bath"], n),
            "parcel": rng.integers(10**6, 10**7, n),
            "date": pd.date_range("2020-01-01", periods=n),
            "lat": rng.uniform(47, 48, n),
            "lon": rng.uniform(7, 8, n),
            "empty": np.nan,
        }
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"same": ["twon"]}, "same names 'twon'.*Did you mean 'town'"),
        ({"different": [3]}, "not a column's name"),
        ({"same": {"town": 1}}, "not a list of columns"),
        ({"same": "town", "different": "town"}, "no row could qualify"),
        ({"same": "geo(lat, lon)"}, "is a place"),
        ({"same": "price"}, "'price', which is the response"),
        ({"same": "empty"}, "'empty', which is blank in every row"),
        ({"same": "poly(area, 2)"}, "several numbers"),
        ({"max_difference": ["area"]}, "Pass a dict"),
        ({"max_difference": {"area": "3d"}}, "'area', which holds plain numbers"),
        ({"max_difference": {"area": -1}}, "'area', which has the limit -1"),
        ({"max_difference": {"area": True}}, "'area', which has the limit True"),
        ({"max_difference": {"date": 365}}, "'date', which holds dates.*'365d'"),
        ({"max_difference": {"date": "3m"}}, "'date', which has the limit '3m'"),
        ({"max_difference": {"date": "3ms"}}, "'date', which has the limit '3ms'"),
        ({"max_difference": {"date": np.timedelta64(1, "Y")}}, "'date', which has the limit"),
        ({"max_difference": {"town": 1}}, "'town', which holds categories"),
        ({"max_difference": {"geo(lat, lon)": "1d"}}, "kilometres"),
        ({"max_difference": {"geo(lon, lat)": 1}}, "longitude first"),
        ({"max_difference": {"geo(lat, long)": 1}}, "no column 'long'"),
        ({"earlier": "town"}, "'town', which holds categories"),
        ({"earlier": 3}, "Give True, False"),
    ],
)
def test_a_bad_restriction_is_refused_by_name(sales, options, message):
    with pytest.raises(nf.NearfitError, match=message) as caught:
        nf.knn("price ~ area", sales, 3, **options)
    assert caught.value.option in options


def test_earlier_needs_one_column_to_go_by(sales):
    with pytest.raises(nf.NearfitError, match="no column of dates"):
        nf.Neighbors(sales.drop(columns="date"), "~ area", earlier=True)
    with pytest.raises(nf.NearfitError, match="several columns of dates: date, built"):
        nf.Neighbors(sales.assign(built=sales["date"]), "~ area", earlier=True)
    model = nf.knn("price ~ area", sales, 3, time="parcel", earlier=True)
    assert (model.explain(sales[5:6])["parcel"] <= sales["parcel"][5]).all()


@pytest.mark.parametrize(
    "limit", ["7d", "1w", "168 hours", dt.timedelta(7), pd.Timedelta(days=7), np.timedelta64(7, "D")]
)
@pytest.mark.parametrize("has_hours", [False, True])
def test_a_duration_may_be_written_in_several_ways(sales, limit, has_hours):
    table = sales.assign(date=sales["date"] + pd.Timedelta(hours=5 * has_hours))
    pairs = nf.Neighbors(table, "~ area", max_difference={"date": limit}).query(table[20:21], k=40)
    assert sorted(pairs["row"]) == list(range(13, 28))


@pytest.mark.parametrize("kind", [int, str])
def test_the_dot_leaves_out_only_the_columns_that_identify_rows(sales, kind):
    table = sales[["price", "area", "town", "parcel"]].astype({"parcel": kind})
    facts = nf.knn("price ~ .", table, 3, same="town", different="parcel").to_dict()
    assert (facts["columns"], list(facts["left_out"])) == (["area", "town"], ["parcel"])


def test_a_parcel_is_known_however_its_number_is_typed():
    long = [2**60 + 1, 2**60 + 2, 2**60 + 3]
    for known, asked in ((["0017", "0018", "0019"], 17), ([17, 18, 19], "17"), (long, long[0])):
        near = nf.Neighbors({"x": [0, 1, 2], "parcel": known}, "~ x", different="parcel")
        assert near.query({"x": [0], "parcel": [asked]}, k=3)["row"].to_list() == [1, 2]


def test_new_rows_must_have_the_restricting_columns(sales):
    with pytest.raises(nf.NearfitError, match="no column 'town'"):
        nf.knn("price ~ area", sales, 3, same="town").predict({"area": [0]})


@pytest.mark.parametrize("method", ["impute", "outliers"])
def test_what_cannot_keep_to_restrictions_refuses_them(sales, method):
    with pytest.raises(nf.NearfitError, match=f"same does not apply to {method}"):
        getattr(nf.Neighbors(sales, "~ area", same="town"), method)()
