import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import nearfit as nf
from nearfit.models.unsupervised import matching

ROOT = Path(__file__).parents[3]
STORES = pd.read_csv(ROOT / "examples/carseats.csv")
TREATED = (STORES["Advertising"] > 10) & (STORES["Income"] > 60)


@pytest.mark.parametrize("case", json.loads((ROOT / "tests/reference/match_cases.json").read_text()))
def test_pairs_and_balance_equal_matchits(case):
    near = nf.Neighbors(STORES, case["formula"], scale=case["scale"])
    found = near.match(TREATED, case["k"], case["caliper"], case["replace"])
    assert sorted(found.pairs[["treated", "control"]].to_numpy().tolist()) == case["pairs"]
    assert found.balance["term"].str.replace(": ", "").tolist() == case["terms"]
    assert_allclose(found.balance.iloc[:, 1:], case["balance"], atol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_the_matching_is_as_good_as_the_best_over_every_pair(seed, monkeypatch):
    monkeypatch.setattr(matching, "_FIRST_LISTED", 0)
    monkeypatch.setattr(matching, "_DENSE", 16 * (seed % 5 == 0))
    rng, k, caliper = np.random.default_rng(seed), 1 + seed % 2, [None, None, 0.77][seed % 3]
    treated, controls = (rng.normal(shift, size=(rng.integers(1, 70), 2)) for shift in (1, 0))
    if seed % 4 == 0:
        treated, controls = treated.round(), controls.round()
    pairs = nf.Neighbors(controls, scale=False).match(treated, k, caliper).pairs
    distances = np.tile(cdist(treated, controls), (k, 1))
    rewards = np.repeat(k - np.arange(k), len(treated))[:, None] * 1e4  # most for a first control
    best = linear_sum_assignment(costs := np.where(distances <= (caliper or 99), distances - rewards, 0))
    assert len(pairs) == pairs["control"].n_unique() == (costs[best] < 0).sum()
    assert pairs["distance"].sum() == pytest.approx(distances[best][costs[best] < 0].sum())
    assert_allclose(pairs["distance"], distances[pairs["treated"], pairs["control"]])


@pytest.mark.parametrize("k", [1, 2])
def test_pairing_equal_rows_first_loses_nothing(k):
    rng = np.random.default_rng(k)
    treated, controls = rng.integers(1, 6, (30, 2)), rng.integers(0, 5, (70, 2))
    pairs, distances = nf.Neighbors(controls, scale=False).match(treated, k).pairs, cdist(treated, controls)
    assert pairs["control"].n_unique() == 30 * k and (np.bincount(pairs["treated"]) == k).all()
    assert_allclose(pairs["distance"], distances[pairs["treated"], pairs["control"]])
    costs = np.tile(distances, (k, 1))
    assert pairs["distance"].sum() == pytest.approx(costs[linear_sum_assignment(costs)].sum())


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_places_left_empty_are_tried_again_when_longer_distances_appear(unit, monkeypatch):
    monkeypatch.setattr(matching, "_FIRST_LISTED", 0)
    monkeypatch.setattr(matching, "_DENSE", 0)
    controls = {"x": unit * np.array([0, 0, 0, 1, 2, 50, 900]), "site": [*"abbbbbb"]}
    treated = {"x": np.zeros(9), "site": [*"aabbbbbbc"]}
    pairs = nf.Neighbors(controls, "~ x", scale=False, same=["site"]).match(treated).pairs
    assert sorted(pairs["control"]) == [*range(7)] and pairs["treated"].n_unique() == 7


def test_competing_rows_list_a_few_controls_each(monkeypatch):
    sizes = []
    extend = matching.Assignment.extend

    def counted(self, treated, controls, *rest):
        sizes.append(controls.size)
        extend(self, treated, controls, *rest)

    monkeypatch.setattr(matching.Assignment, "extend", counted)
    rng = np.random.default_rng(0)
    treated, controls = rng.normal(0.2, size=(200, 6)), rng.normal(size=(900, 6))
    pairs, distances = nf.Neighbors(controls, scale=False).match(treated).pairs, cdist(treated, controls)
    assert pairs["distance"].sum() == pytest.approx(distances[linear_sum_assignment(distances)].sum())
    assert 0 < sum(sizes) < 25 * len(treated)


@pytest.mark.parametrize(("replace", "dense"), [(False, 0), (False, 16), (True, 16)])
def test_no_order_of_rows_or_columns_changes_who_is_matched(replace, dense, monkeypatch):
    monkeypatch.setattr(matching, "_DENSE", dense)

    def matched(table):
        near = nf.Neighbors(table, "~ . - treated")
        pairs = near.match(table["treated"], 2, replace=replace).pairs
        rows = table[["Age", "Education", "US"]].to_numpy().tolist()
        return sorted((rows[a], rows[b]) for a, b in zip(pairs["treated"], pairs["control"]))

    table = STORES[["Age", "Education", "US"]].assign(treated=TREATED, Age=STORES["Age"] // 5 * 0.1)
    assert matched(table) == matched(table.sample(frac=1, random_state=0).iloc[:, ::-1])


def test_a_caliper_that_nothing_meets_leaves_all_unmatched():
    found = nf.Neighbors({"x": [1, 2]}, scale=False).match({"x": [5, 7]}, caliper=1)
    assert (len(found.pairs), found.unmatched.tolist()) == (0, [0, 1])
    assert "Matched 0 of 2 treated rows" in repr(found) and found.to_dict()["balance"][0]["smd_after"] is None


@pytest.mark.parametrize(
    "treated, options, message",
    [
        ([1, 0], {}, "2 values for 4 rows"),
        ([1, 0, 2, 0], {}, "is 2 in row 2"),
        ([1, 0, None, 0], {}, "is missing in row 2"),
        ([1, 1, 1, 1], {}, "no control"),
        ("drug", {}, r"table\['drug'\]"),
        ([1, 0, 0, 1], {}, r"~ \. - drug"),
        ([1, 0, 0, 0], {"caliper": -1}, "caliper=-1 is not a distance"),
        ([1, 0, 0, 0], {"replace": "no"}, "neither True nor False"),
    ],
)
def test_mistakes_are_refused(treated, options, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.Neighbors({"x": [1, 2, 3, 4], "drug": ["yes", "no", "no", "yes"]}).match(treated, **options)


@pytest.mark.parametrize(
    ("values", "expected"),
    [((0, 1), -0.592), (("no", "yes"), -0.592), ((0, 2), -0.25 / np.sqrt(380 * 0.25 * 0.75 / 398))],
)
def test_a_column_that_is_constant_among_the_treated_takes_matchits_pooled_spread(values, expected):
    marked = np.r_[np.zeros(20, int), np.arange(380) % 4 == 0]
    table = {"marked": np.array(values)[marked], "x": np.random.default_rng(0).normal(size=400)}
    balance = nf.Neighbors(table).match(np.arange(400) < 20).balance
    assert balance["smd_before"][-2] == pytest.approx(expected, abs=5e-4)
