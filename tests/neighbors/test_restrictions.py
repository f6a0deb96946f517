"""Restricted searches against an oracle that tests every pair of rows."""

import datetime as dt
import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.neighbors import restrictions

RESTRICTIONS = {
    "same": {"same": ["town"]},
    "same numbers": {"same": ["rooms", "parcel"]},
    "different": {"different": "parcel"},
    "different towns": {"different": ["town"]},
    "earlier": {"earlier": True},
    "area": {"max_difference": {"area": 0.3}},
    "place": {"max_difference": {"geo(lat, lon)": 4}},
    "all": {
        "same": "town",
        "different": "parcel",
        "max_difference": {"date": "200d", "geo(lat, lon)": 9},
        "earlier": True,
    },
}
each_restriction = pytest.mark.parametrize("options", RESTRICTIONS.values(), ids=RESTRICTIONS)


def houses(n, seed, levels=9):
    """The predictors a and b tie often, and every restricting column has blanks."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": rng.integers(0, levels, n) * 1.0,
            "b": rng.integers(0, levels, n) * 1.0,
            "town": rng.choice(["Ash", "Bath", "Cork", f"only {seed}"], n, p=[0.6, 0.3, 0.09, 0.01]),
            "rooms": rng.integers(1, 3, n),
            "parcel": rng.integers(0, 300, n),
            "area": 1000 + rng.integers(0, 40, n) / 10,
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "lat": rng.uniform(47, 47.3, n),
            "lon": rng.uniform(-122.3, -122, n),
        }
    )
    table["y"] = table["a"] + rng.normal(size=n)
    for name in ("town", "parcel", "area", "date", "lat"):
        table[name] = table[name].mask(rng.random(n) < 0.03)
    return table


def qualifies(new, rows, same=(), different=(), max_difference=(), earlier=False):
    def pair(name):
        return new[name].to_numpy()[:, None], rows[name].to_numpy()

    def are_equal(name):
        return np.equal(*pair(name)) & new[name].notna().to_numpy()[:, None]

    allowed = np.ones((len(new), len(rows)), bool)
    for name in np.atleast_1d(same):
        allowed &= are_equal(name)
    for name in np.atleast_1d(different):
        allowed &= ~are_equal(name)
    for name, limit in dict(max_difference).items():
        if name == "date":
            allowed &= np.abs(np.subtract(*pair(name))) <= pd.Timedelta(limit.upper()).to_numpy()
        elif name == "area":
            allowed &= np.abs(np.subtract(*pair(name))).round(6) <= limit
        else:
            (p, q), (r, s) = map(np.radians, pair("lat")), map(np.radians, pair("lon"))
            haversine = np.sin((p - q) / 2) ** 2 + np.cos(p) * np.cos(q) * np.sin((r - s) / 2) ** 2
            allowed &= 2 * 6371.0088 * np.arcsin(np.sqrt(haversine)) <= limit
    return allowed & np.greater_equal(*pair("date")) if earlier else allowed


def distances_between(new, rows):
    return np.hypot(*(new[name].to_numpy()[:, None] - rows[name].to_numpy() for name in "ab"))


def predictions(new, rows, options, k, radius=None, is_candidate=True):
    """Ties share the last votes. A query that nothing qualifies for takes its nearest rows regardless."""
    allowed = qualifies(new, rows, **options) & is_candidate
    allowed |= ~allowed.any(axis=1, keepdims=True) & is_candidate
    means = []
    for distances, mask in zip(distances_between(new, rows).round(9), allowed):
        near, targets = distances[mask], rows["y"].to_numpy()[mask]
        if radius is None:
            nearer, tied = (near < near[:, None]).sum(axis=1), (near == near[:, None]).sum(axis=1)
            votes = np.clip((k - nearer) / tied, 0, 1)
        else:
            votes = near <= max(radius, near.min())
        means.append(np.average(targets, weights=votes))
    return np.array(means)


@pytest.fixture(params=["fetching", "measuring", "in windows", "as planned"])
def way(request, monkeypatch):
    """The tables are small, so each way of searching is also made to seem free."""
    if request.param == "in windows":
        for name in ("_TREE_NS", "_WINDOW_NS", "_CALL_NS"):
            monkeypatch.setattr(restrictions, name, 0)
        monkeypatch.setattr(restrictions._Rows, "measuring_ns", lambda _, shares: shares * 1e6)
    elif request.param != "as planned":
        cost = 0 if request.param == "fetching" else 1e12
        monkeypatch.setattr(restrictions._Rows, "fetching_ns", lambda _, widths: widths * 0 + cost)


@pytest.fixture(scope="module")
def rows():
    return houses(400, 0)


@pytest.fixture(scope="module")
def new():
    return houses(60, 1)


@each_restriction
def test_predictions_agree_with_the_oracle_in_any_order_of_rows(rows, new, options, way):
    expected = predictions(new, rows, options, 5)
    for table in (rows, rows.sample(frac=1, random_state=0)):
        model = nf.knn("y ~ a + b", table, 5, scale=False, **options)
        assert_allclose(model.predict(new), expected)
    found = model.core.predict_encoded(model.core.encode(model._table(new)))
    assert_array_equal(found.is_unmatched, ~qualifies(new, rows, **options).any(axis=1))


@each_restriction
def test_a_radius_takes_the_rows_that_qualify(rows, new, options, way):
    model = nf.knn("y ~ a + b", rows, radius=1.5, scale=False, **options)
    assert_allclose(model.predict(new), predictions(new, rows, options, None, 1.5))


@pytest.mark.parametrize("name", ["same", "different", "all"])
@pytest.mark.parametrize("levels", [2, 9], ids=["merged", "single"])
def test_k_is_tuned_under_the_restrictions(name, levels, way):
    rows, options = houses(300, 2, levels), RESTRICTIONS[name]
    timing = {"earlier": "date"} if "earlier" in options else {}
    model = nf.knn("y ~ a + b", rows, [1, 4], scale=False, time=False, **options | timing)
    others = ~np.eye(len(rows), dtype=bool)
    losses = [np.mean((predictions(rows, rows, options, k, None, others) - rows["y"]) ** 2) for k in (1, 4)]
    assert_allclose(model.core.curve.losses, losses)


def test_a_group_is_held_out_under_the_restrictions(rows, way):
    table = rows.assign(owner=np.arange(len(rows)) % 7)
    model = nf.knn("y ~ a + b", table, [1, 4], scale=False, groups="owner", same="parcel")
    others = table["owner"].to_numpy() != table[["owner"]].to_numpy()
    expected = predictions(table, table, {"same": "parcel"}, 4, None, others)
    assert model.core.curve.losses[1] == pytest.approx(np.mean((expected - table["y"]) ** 2))


@each_restriction
def test_neighbors_lists_only_rows_that_qualify(rows, new, options, way):
    near = nf.Neighbors(rows, "~ a + b", scale=False, **options)
    for queries, asked in ((new, new), (rows, None)):
        allowed = qualifies(queries, rows, **options)
        if asked is None:
            np.fill_diagonal(allowed, False)
        distances = np.where(allowed, distances_between(queries, rows), np.inf)
        pairs, nearest = near.query(asked, k=4), np.sort(distances)[:, :4]
        assert_array_equal(pairs["query"], np.nonzero(nearest < np.inf)[0])
        assert_allclose(pairs["distance"], nearest[nearest < np.inf])
        assert_allclose(pairs["distance"], distances[pairs["query"], pairs["row"]])
        close = near.within(asked, 2).sort_values(["query", "row"])
        assert_array_equal(close[["query", "row"]], np.argwhere(distances <= 2))
    assert near.graph(4).nnz == len(pairs)


def test_the_neighbours_that_tie_do_not_depend_on_the_order_of_rows(rows, new):
    order = np.random.default_rng(0).permutation(len(rows))
    first, second = (
        nf.Neighbors(table, "~ a + b", **RESTRICTIONS["all"]).query(new) for table in (rows, rows.iloc[order])
    )
    assert_array_equal(first["row"], order[second["row"]])


def test_all_ways_give_the_same_bits_where_selectivity_varies(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(20_000, 5)), columns=list("abcde"))
    table["t"] = table["a"] + 0.3 * rng.normal(size=len(table))  # so the nearest rows often fail
    near = nf.Neighbors(table, "~ . - t", earlier="t")
    queries = table[:2000].assign(t=table["t"][:2000] - 1)
    planned = near.query(queries, 7)
    assert near.core.index._restricted._windows
    monkeypatch.setattr(restrictions._Rows, "fetching_ns", lambda _, widths: widths * 0 + 1e12)
    pd.testing.assert_frame_equal(planned, near.query(queries, 7), check_exact=True)


def test_wide_rows_are_measured_where_they_lie():
    rng = np.random.default_rng(0)
    points, teams = rng.normal(size=(300, 40)), rng.integers(30, size=300)
    near = nf.Neighbors(np.c_[points, teams], "~ . - x40", scale=False, same="x40")
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    distances[(teams[:, None] != teams) | np.eye(300, dtype=bool)] = np.inf
    assert_array_equal(near.query(k=1)["row"], distances.argmin(axis=1))


def test_distances_that_overflow_are_still_ranked():
    table = {"x": [1e200, -3e200, 2e200, 0, 1, 2, 3], "g": list("aaabbbb")}
    pairs = nf.Neighbors(table, "~ x", scale=False, same="g").query({"x": [0], "g": ["a"]}, k=2)
    assert pairs["row", "distance"].rows() == [(0, 1e200), (2, 2e200)]


@pytest.mark.parametrize(
    "options",
    [
        *({"metric": metric} for metric in ("cosine", "mahalanobis", "hamming", "gower", "haversine")),
        {"aggregate": nf.LocalPolynomial(), "weights": "optimal"},
    ],
)
def test_a_restricting_column_counts_in_no_distance(rows, new, options):
    train, queries = (table.assign(a=table["a"] / 9, b=table["b"] / 9) for table in (rows, new))
    train["serial"], queries["serial"] = np.arange(len(train)) ** 2, -1
    free = nf.knn("y ~ a + b", train, 9, **options)
    restricted = nf.knn("y ~ a + b", train, 9, different="serial", **options)
    assert_allclose(restricted.predict(queries), free.predict(queries))


def test_matching_is_optimal_among_the_pairs_that_qualify(way):
    options = {"same": "rooms", "max_difference": {"area": 1.0}}
    for seed in range(6):
        controls, treated = houses(6, seed, 3), houses(4, seed + 10, 3)
        costs = np.where(qualifies(treated, controls, **options), distances_between(treated, controls), 1000)
        least = min(costs[range(4), taken].sum() for taken in permutations(range(6), 4))
        matching = nf.Neighbors(controls, "~ a + b", scale=False, **options).match(treated)
        pairs = matching.pairs
        total = costs[pairs["treated"], pairs["control"]].sum() + 1000 * len(matching.unmatched)
        assert total == pytest.approx(least)
        assert matching.balance["term"].tolist() == ["a", "b"]


@pytest.mark.parametrize("replace", [False, True])
def test_marked_rows_are_matched_exactly(rows, replace):
    pairs = nf.Neighbors(rows, "~ a + b", same="town").match(rows["rooms"] == 1, replace=replace).pairs
    assert len(pairs) > 150
    assert qualifies(rows, rows, same="town")[pairs["treated"], pairs["control"]].all()


def test_a_neighbour_is_far_only_by_the_standard_of_the_restrictions():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1100, 3)), columns=["a", "b", "y"])
    table["street"] = np.arange(1100) % 200
    model = nf.knn("y ~ a + b", table[:1000], 3, same="street")
    assert model.unfamiliar(table[1000:]).mean() < 0.05


def test_the_automatic_model_keeps_to_them(rows, new):
    options = RESTRICTIONS["all"]
    model = nf.knn("y ~ a + b", rows, **options)
    allowed = qualifies(new, rows, **options)
    why = model.explain(new)
    why = why[allowed.any(axis=1)[why["query"]]]
    assert len(why) and allowed[why["query"], why["row"]].all()


@pytest.mark.parametrize("k", [5, None])
def test_they_outlast_saving_adding_and_removing(rows, new, k, tmp_path):
    options = {"same": "town", "different": "parcel", "max_difference": {"date": dt.timedelta(300)}}
    added = houses(3, 2).assign(town="Ely", date=pd.Timestamp("2021-01-01"), parcel=[1001, 1002, 1003])
    model = nf.knn("y ~ a + b", rows, k, time=False, **options).add(added).remove([0, 401])
    model.save(tmp_path / "model.nf")
    for copy in (nf.load(tmp_path / "model.nf"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(new), model.predict(new))
        assert copy.explain(added[:1])["row"].tolist() == [402]


def test_saved_neighbors_keep_them(rows, new, tmp_path):
    near = nf.Neighbors(rows, "~ a + b", "mahalanobis", **RESTRICTIONS["all"])
    near.save(tmp_path / "near.nf")
    loaded = nf.load(tmp_path / "near.nf")
    pd.testing.assert_frame_equal(loaded.query(new), near.query(new))
    assert loaded.to_dict()["restrictions"] == [
        "the same town",
        "a different parcel",
        "date within 200 days",
        "geo(lat, lon) within 9 km",
        "no later date",
    ]


def test_compare_restricts_both_models_but_not_the_linear_one(rows, new):
    options = {"same": "town", "max_difference": {"area": 1}}
    restricted = nf.compare("y ~ a + b + factor(rooms)", rows, test=new, k=5, comparables=6, **options)
    free = nf.compare("y ~ a + b + factor(rooms)", rows, test=new, k=5)
    assert restricted.errors["linear"] == pytest.approx(free.errors["linear"])
    for name, own in (("textbook", {"k": 5}), ("automatic", {"comparables": 6})):
        model = nf.knn("y ~ a + b + factor(rooms)", rows, **own, **options)
        assert restricted.errors[name] == pytest.approx(model.evaluate(new).rmse)
