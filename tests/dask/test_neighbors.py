"""A model of a Dask frame answers as the model of the same rows in memory does."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.dask import candidates, columns

pytestmark = pytest.mark.slow


def both(formula, table, frame, **options):
    return nf.knn(formula, table, **options), nf.knn(formula, frame, **options)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("price ~ . - grade", {"k": 7, "sample_weight": "w"}),
        ("price ~ size + rooms", {"k": 5, "ties": "first", "scale": False, "aggregate": "median"}),
        ("price ~ size + town + state", {"k": 9, "ties": "all", "weights": "tricube", "scale": "robust"}),
        ("price ~ size + built + garden", {"k": 4, "metric": "gower", "weights": "rank"}),
        ("price ~ size + rooms + town", {"k": 6, "metric": "cosine", "weights": "distance"}),
        ("cbind(price, w) ~ scale(size) + factor(rooms)", {"k": 30, "aggregate": nf.LocalPolynomial()}),
        ("price ~ size + rooms + built", {"radius": 0.8, "weights": "cos"}),
        ("price ~ geo(rooms, size) + built", {"k": [3, 9, 20]}),
        ("price ~ size", {"k": 396, "weights": "gaussian"}),
    ],
)
def test_regression_is_that_of_one_machine(table, frame, queries, formula, options):
    local, spread = both(formula, table, frame, **options)
    assert spread.to_dict() == local.to_dict()
    assert_allclose(spread.predict(queries), local.predict(queries), rtol=1e-11)


@pytest.mark.parametrize("class_weight", ["balanced", {"rare": 0, "low": 2}])
def test_classes_are_those_of_one_machine(table, frame, queries, split, class_weight):
    local, spread = both("grade ~ size + rooms + town", table, frame, k=4, class_weight=class_weight)
    assert str(spread) == str(local)
    assert_array_equal(spread.predict(queries), local.predict(queries))
    probabilities = spread.predict_proba(split(queries, 20)).compute()
    assert list(probabilities) == ["high", "low", "rare"]
    assert_allclose(probabilities, local.predict_proba(queries), atol=1e-12)


def test_lazy_intervals_keep_the_partitions_and_the_index(table, frame, queries, split, client):
    local, spread = both("price ~ size + rooms + town", table, frame, k=5)
    lazy = spread.predict_interval(split(queries, 9, 9), level=0.8)
    assert lazy.map_partitions(len).compute().tolist() == [9, 0, len(queries) - 9]
    expected = pd.DataFrame(local.predict_interval(queries, 0.8), queries.index, ["lower", "upper"])
    pd.testing.assert_frame_equal(lazy.compute(), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("grade ~ size + rooms", {"k": "auto", "sample_weight": "w"}),
        ("price ~ rooms", {"k": [1, 3, 20], "ties": "first", "aggregate": "median"}),
    ],
)
def test_k_is_chosen_as_on_one_machine(table, frame, monkeypatch, formula, options):
    monkeypatch.setattr(candidates, "_BLOCK_CELLS", 60_000)  # so that the scored rows take several blocks
    local, spread = both(formula, table, frame, **options)
    assert (spread.k, spread.tuning.n_scored) == (local.k, local.tuning.n_scored)
    assert_allclose(spread.core.curve.losses, local.core.curve.losses, rtol=1e-10)


@pytest.mark.parametrize("response", ["price", "grade"])
def test_explanations_flags_and_groups_are_those_of_one_machine(table, frame, queries, response, client):
    options = {
        "k": [2, 9],
        "groups": "w",
        "keep": ["name"],
        "aggregate": nf.LocalPolynomial(),
        "weights": "cos",
    }
    local, spread = both(
        f"{response} ~ size + rooms + town",
        table,
        frame,
        **options,
        task=None if response == "price" else "classification",
    )
    assert_allclose(spread.tuning.losses, local.tuning.losses, rtol=1e-9)
    for ask in (
        lambda model: model.explain(queries, adjustments=True).sort_values(
            ["query", "row"], ignore_index=True
        ),
        lambda model: model.predict_table(queries, 0.8),
    ):
        pd.testing.assert_frame_equal(ask(spread), ask(local), atol=1e-9)


def test_the_automatic_model_is_that_of_one_machine(table, frame, queries, client):
    local, spread = both("price ~ size + rooms + town", table, frame)
    assert_allclose(spread.predict_interval(queries), local.predict_interval(queries), rtol=1e-9)


def test_a_sample_and_the_copies_do_not_depend_on_the_partitions(split):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600), "y": rng.normal(size=600)})
    table = pd.concat([table, table[:200], table[:1].loc[[0] * 200]], ignore_index=True)
    with dask.config.set(scheduler="synchronous"):
        models = [nf.knn("y ~ x", frame, k=1) for frame in (split(table, 500), split(table[::-1], 9, 700))]
        first, second = (np.sort(model.core.source.sample(100).targets[:, 0]) for model in models)
        assert [model.to_dict()["n_copies"] for model in models] == [400, 400]
    assert_array_equal(first, second)
    assert len(first) == 100 and (first == table["y"][0]).sum() in (20, 21)


def test_predictions_stay_with_their_rows_though_the_files_share_an_index(table, frame, tmp_path, client):
    for i in range(3):
        table[i::3].to_csv(tmp_path / f"{i}.csv", index=False)
    new, (local, spread) = dd.read_csv(tmp_path / "*.csv"), both("price ~ size + rooms", table, frame, k=3)
    scored = new.assign(guess=spread.predict(new)).compute()
    assert len(scored) == len(table)
    assert_allclose(scored["guess"], local.predict(scored))


def test_medians_and_scales_keep_the_digits_of_timestamps(split):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"t": 1.7e9 + np.sort(rng.random(9000)), "x": rng.lognormal(size=9000), "y": 0.5})
    table.loc[::9, "x"] = np.nan
    local, spread = both("y ~ t + x", table, split(table, 100, 6000), k=1)
    assert_array_equal(spread.core.encoder.medians.values, local.core.encoder.medians.values)
    assert_allclose(spread.core.method.transform.scale, local.core.method.transform.scale, rtol=1e-14)


def test_a_column_that_is_distinct_only_within_partitions_identifies_nothing(split):
    table = pd.DataFrame({"shop": [f"s{i}" for i in range(20)] * 3, "y": np.arange(60) / 7})
    assert nf.knn("y ~ .", split(table, 20, 40), k=1).to_dict()["left_out"] == {}


def test_the_task_is_judged_on_all_partitions(split):
    table = pd.DataFrame({"x": np.arange(6.0), "y": [1, 2, 3, 1, 2, 3]})
    with pytest.raises(nf.NearfitError, match="amounts or classes"):
        nf.knn("y ~ x", split(table, 3), k=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 3, "groups": "town"}, "partition 3.*Row 95 has no group"),
        ({"metric": "mahalanobis"}, "all the training rows at once"),
        ({"k": 397}, "396.*4 without a response"),
        ({"k": 3, "sample_weight": "size"}, "partition 4.*Row 90 has weight nan"),
        ({"k": 3, "sample_weight": "sise"}, "^The table has no column 'sise'. Did you mean 'size'"),
    ],
)
def test_fits_that_cannot_be_made_are_refused(frame, options, message):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn("price ~ rooms", frame, **options)


@pytest.mark.parametrize(("column", "value"), [("x", np.inf), ("y", np.inf), ("y", -1.0)])
def test_a_bad_value_is_located_in_its_partition(split, column, value):
    table = pd.DataFrame({"x": np.arange(9.0), "y": [np.nan] * 6 + [1.5] * 3})
    table.loc[7, column] = value
    with pytest.raises(nf.NearfitError, match=r"In partition 1.*row 3" if value > 0 else "row 7"):
        nf.knn("y ~ x", split(table, 4), k=1, aggregate="harmonic")


def test_too_many_levels_or_ties_are_refused(frame, queries, monkeypatch):
    monkeypatch.setattr(columns, "MAX_LEVELS", 50)
    monkeypatch.setattr(candidates, "MAX_PAIRS", 50)
    with dask.config.set(scheduler="synchronous"):  # the limits are lowered in this process only
        with pytest.raises(nf.NearfitError, match="name has over 50 levels"):
            nf.knn("price ~ name", frame, k=1)
        with pytest.raises(nf.NearfitError, match="ties='first'"):
            nf.knn("price ~ rooms", frame, k=1).predict(queries)
        assert len(nf.knn("price ~ rooms", frame, k=1, ties="first").predict(queries)) == len(queries)


def test_what_needs_all_the_rows_is_refused(frame, queries, tmp_path):
    model = nf.knn("price ~ rooms", frame, k=3)
    for call in (model.save, model.plot):
        with pytest.raises(nf.NearfitError, match="stay on the workers"):
            call(tmp_path / "out")
    assert model.evaluate(queries).n == queries["price"].count()


@pytest.mark.parametrize(
    "options",
    [
        {"k": [2, 5], "same": "town", "different": "name"},
        {"radius": 0.5, "max_difference": {"rooms": 0}, "earlier": True, "different": "id"},
    ],
)
def test_restrictions_hold_across_shards(table, frame, queries, options):
    """Only the last shard has the town Ash, and none has Ely."""
    in_memory, on_dask = both("price ~ size + garden", table, frame, **options)
    assert_allclose(on_dask.predict(queries), in_memory.predict(queries))
    assert_allclose(on_dask.predict_interval(queries), in_memory.predict_interval(queries))
    assert_array_equal(on_dask.explain(queries)["row"], in_memory.explain(queries)["row"])
    lazy = on_dask.predict(dd.from_pandas(queries, 2, sort=False))
    assert_allclose(lazy.compute(), in_memory.predict(queries))


def test_a_parcel_number_is_left_out_of_the_dot(table, split):
    parcels = table[["price", "size"]].assign(parcel=table["id"] ** 2)
    model = nf.knn("price ~ .", split(parcels, 200), k=3, different="parcel")
    assert list(model.to_dict()["left_out"]) == ["parcel"]
