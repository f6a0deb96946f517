import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import nearfit as nf
from nearfit.search import radius

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": rng.integers(0, 9, 300) * 0.1, "b": rng.integers(0, 9, 300) * 0.3})
TABLE = TABLE.assign(c=rng.integers(0, 3, 300) * 0.7, kind=rng.choice([*"xyz"], 300), id=np.arange(300))
NUMBERS = TABLE[[*"abc"]]
POINTS = np.hstack([NUMBERS / NUMBERS.std(), pd.get_dummies(TABLE["kind"])])
DISTANCES = cdist(POINTS, POINTS)


@pytest.mark.parametrize("new", [None, TABLE], ids=["own", "new"])
def test_pairs_agree_with_every_distance(new):
    near, expected = nf.Neighbors(TABLE), DISTANCES + np.diag(np.full(300, np.inf if new is None else 0))
    nearest, within = near.query(new, 4), near.within(new, 1)
    assert_allclose(nearest["distance"], np.sort(expected)[:, :4].ravel(), atol=1e-12)
    assert sorted(zip(within["query"], within["row"])) == [*zip(*np.nonzero(expected <= 1))]
    for pairs in (nearest, within):
        assert_allclose(pairs["distance"], expected[pairs["query"], pairs["row"]], atol=1e-12)


def test_ties_are_settled_by_content_and_not_by_order():
    def neighbors_in(table):
        return table[[*"abc", "kind"]].to_numpy()[nf.Neighbors(table).query(TABLE, 6)["row"]]

    assert_array_equal(neighbors_in(TABLE), neighbors_in(TABLE.sample(frac=1, random_state=0).iloc[:, ::-1]))


def test_a_graph_may_link_each_row_to_itself_first_even_among_copies_or_with_no_neighbour():
    near = nf.Neighbors({"x": [1, 1, 9, 5, 7]}, scale=False)
    graph = near.graph(radius=1, include_self=True)
    assert (graph.indptr.tolist(), graph.indices.tolist()) == ([0, 2, 4, 5, 6, 7], [0, 1, 1, 0, 2, 3, 4])
    assert near.graph(1, include_self=True).data.tolist() == [0, 0, 0, 0, 0, 2, 0, 2, 0, 2]


def test_a_graph_keeps_copies_as_stored_zeros_and_omits_the_row_itself():
    graph = nf.Neighbors({"x": [1, 1, 1, 1, 5]}, scale=False).graph(2)
    assert graph.data.tolist() == [0] * 8 + [4, 4] and (graph.indices != np.arange(5).repeat(2)).all()
    assert nf.Neighbors(TABLE).graph(radius=1, mode="connectivity").sum() == (DISTANCES <= 1).sum() - 300


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis", "gower"])
def test_it_answers_alike_once_saved_or_pickled(metric, tmp_path):
    table = pd.read_csv("examples/penguins.csv").assign(secret="hush")
    near = nf.Neighbors(table, "~ . - secret", metric)
    near.save(tmp_path / "near.nf")
    assert b"hush" not in (tmp_path / "near.nf").read_bytes()
    for again in (nf.load(tmp_path / "near.nf"), pickle.loads(pickle.dumps(near))):
        assert repr(again) == repr(near)
        for method in ("query", "outliers", *["impute"] * (metric != "mahalanobis")):
            pd.testing.assert_frame_equal(getattr(again, method)(), getattr(near, method)(), check_exact=True)


def typed_table():
    """The last row lacks all but `x`, and is nearest to the first."""
    moments = pd.to_datetime(["2020-01-01 10:00", "2021-01-01 11:00", None]).tz_localize("Asia/Tokyo")
    return pd.DataFrame(
        {
            "x": [1.0, 9.0, 2.0],
            "count": pd.array([3, 2**60 + 1, None], "Int64"),
            "small": np.array([0.5, 0.1, np.nan], np.float32),
            "text": ["u", "v", None],
            "flag": pd.array([True, False, None], "boolean"),
            "grade": pd.Categorical(["low", "high", None], ["low", "mid", "high"], ordered=True),
            "day": [dt.date(2020, 1, 1), dt.date(2020, 5, 1), None],
            "moment": moments,
            "wait": pd.to_timedelta([5, 9, None], "s"),
            "unused": [None, "w", None],
        },
        index=[7, 7, 3],
    )


@pytest.mark.parametrize(
    "convert", [lambda t: t, pl.from_pandas, pa.Table.from_pandas], ids=["pd", "pl", "pa"]
)
def test_imputing_keeps_every_type_and_column(convert):
    table, expected = typed_table(), typed_table()
    expected.iloc[2, 1:-1] = expected.iloc[0, 1:-1]
    given = convert(table)
    filled = nf.Neighbors(given, "~ x + count + small + text + flag + grade + day + moment + wait").impute(
        given, 1
    )
    assert filled.equals(convert(expected)) and given.equals(convert(typed_table()))
    assert getattr(filled, "schema", None) == getattr(given, "schema", None)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_widens_for_a_value_that_its_type_lacks(library):
    near = nf.Neighbors({"x": [1, 9], "size": [0.5, 7.0], "kind": ["new", "old"], "note": ["a", "b"]})
    new = {"x": [1, 9], "size": [None, 7], "kind": [None, "old"], "note": [np.nan, np.nan]}
    types = {"size": "Int64", "kind": "category"} if library is pd else {"kind": pl.Enum(["old"])}
    new = pd.DataFrame(new).astype(types) if library is pd else pl.DataFrame(new, schema_overrides=types)
    filled = near.impute(new, 1)
    assert [[*filled[name]] for name in ("size", "kind", "note")] == [[0.5, 7], ["new", "old"], ["a", "b"]]


def test_text_can_fill_a_column_that_pandas_took_for_numbers():
    near = nf.Neighbors({"x": [1, 9], "code": ["1", "x"]})
    assert near.impute(pd.DataFrame({"x": [1, 9], "code": [1, None]}), 1)["code"].tolist() == [1, "x"]


def test_no_new_rows_give_empty_answers():
    near = nf.Neighbors(TABLE)
    found = near.query(TABLE[:0]), near.within(TABLE[:0], 1), near.impute(TABLE[:0]), near.outliers(TABLE[:0])
    assert [each.shape for each in found] == [(0, 3), (0, 3), (0, 5), (0, 3)]


@pytest.mark.parametrize(
    "call",
    [lambda near: near.graph(299), lambda near: near.within(radius=9), lambda near: near.outliers(k=299)],
)
def test_an_answer_too_large_for_memory_is_refused_with_its_size(call, monkeypatch):
    monkeypatch.setattr(radius, "memory_bytes", lambda: 10**6)
    with pytest.raises(nf.NearfitError, match="about 90,000 pairs"):
        call(nf.Neighbors(TABLE))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: nf.Neighbors(TABLE, "a ~ b"), "Start with the ~"),
        (lambda: nf.Neighbors(TABLE, "~ a + knid"), "Did you mean 'kind'"),
        (lambda: nf.Neighbors(TABLE, "~ a ~ b"), "~"),
        (lambda: nf.Neighbors(TABLE, "~ a - a"), "leaves no column"),
        (lambda: nf.Neighbors(TABLE, "~ a + offset(b)"), "offset"),
        (lambda: nf.Neighbors(TABLE[:0]), "no rows"),
        (lambda: nf.Neighbors(TABLE).query(k=300), "only 299"),
        (lambda: nf.Neighbors(TABLE).query(TABLE[["a"]]), "no column 'b'"),
        (lambda: nf.Neighbors(TABLE).within(TABLE), "radius is needed"),
        (lambda: nf.Neighbors(TABLE).within(TABLE, np.nan), "not a distance"),
        (lambda: nf.Neighbors(TABLE).graph(3, radius=1), "only one"),
        (lambda: nf.Neighbors(TABLE).impute(weights="near"), "weights='near' is not known"),
    ],
)
def test_mistakes_are_refused(call, message):
    with pytest.raises(nf.NearfitError, match=message):
        call()
