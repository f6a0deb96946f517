"""Whatever takes `device="cuda"` gives the processor's answer, and does use the card, or refuses by name."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import nearfit as nf
from nearfit.cli import run
from nearfit.search.gpu import engine, part, resident
from tests.search.oracle import awkward

ROOT = Path(__file__).parents[3]
X, Q = awkward("decimals", 200, 5, seed=0, n_queries=2)

_rng = np.random.default_rng(0)
SALES = pl.DataFrame(
    {
        "area": _rng.normal(100, 20, 24).round(),
        "age": _rng.integers(50, size=24),
        "town": _rng.choice(["a", "b", "c"], 24),
        "street": np.arange(24) // 3,
    }
).with_columns(price=pl.col("area") * 2 - pl.col("age"))
NEW = SALES.head(3).with_columns(pl.col("area") + 0.5, town=pl.Series(["a", "b", "unseen"]))


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "mahalanobis", "haversine", nf.Minkowski(2)], ids=str
)
def test_an_index_by_each_metric_that_is_euclidean_underneath(metric, answered):
    rows, queries = (X[:, :2] / 4, Q[:, :2] / 4) if metric == "haversine" else (X, Q)
    on_card, on_host = nf.Index(rows, metric, device="cuda"), nf.Index(rows, metric)
    distances, _ = expected = on_host.query(queries, 4)
    assert_same(on_card.query(queries, 4), expected)
    assert_same(on_card.within(queries, distances[0, 2]), on_host.within(queries, distances[0, 2]))
    assert answered == [True] * 6


@pytest.mark.parametrize(
    ("rows", "queries"),
    [
        (X[::-1, ::2], np.asfortranarray(Q[:, ::2])),
        (X[:, :1][:, ::-1], Q[:1, :1][::-1]),
        (np.broadcast_to(X, X.shape), Q.tolist()),
        ((X * 10).astype(np.int16), Q.astype(np.float32)),
        (X.astype(np.float32), Q),
        (X * 1e-200, Q * 1e-200),
        (X * 1e200, Q * 1e200),
        (X, np.r_[Q[:1], Q[1:] * 1e200]),
        (np.zeros((700, 5)), Q[:1]),
        (np.repeat(X[:30], 20, axis=0).tolist(), X[:20]),
        (X, Q[:0]),
        (pl.DataFrame(X), pl.DataFrame(Q).select(reversed(pl.DataFrame(Q).columns))),
        (csr_array(X), csr_array(Q)),
    ],
    ids=[
        *(
            "strided",
            "one column",
            "read-only",
            "integers",
            "float32",
            "tiny",
            "huge",
            "overflowing",
            "all tied",
        ),
        *("copies", "no queries", "tables", "sparse"),
    ],
)
def test_an_index_takes_what_the_processor_takes(rows, queries):
    assert_same(nf.Index(rows, device="cuda").query(queries, 3), nf.Index(rows).query(queries, 3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_tensors_get_tensors(dtype, metric, card):
    rows, queries = (torch.tensor(each, dtype=dtype, device=card, requires_grad=True) for each in (X, Q))
    found = nf.Index(rows, metric, device="cuda").query(queries, 3)
    assert [each.device for each in found] == [card, card]
    assert_same([each.cpu().numpy() for each in found], nf.Index(rows, metric).query(queries, 3))


def test_tensors_stay_on_the_card_until_a_query_passes_on(card):
    table, queries = np.r_[X, X + 0.01, X - 0.01], np.r_[Q[:1], Q[1:2] + 1e9]
    rows = torch.tensor(table, device=card)
    index = nf.Index(rows, device="cuda")
    rows.zero_()  # the index has its own copy
    index.query(torch.tensor(Q, device=card), 3)
    assert "_index" not in vars(index)
    found = index.query(torch.tensor(queries, device=card), 3)
    assert "_index" in vars(index)
    assert_same([each.cpu().numpy() for each in found], nf.Index(table).query(queries, 3))


def test_an_index_that_outgrows_the_card(monkeypatch, answered):
    for module in engine, resident:
        monkeypatch.setattr(module, "free_bytes", lambda card: 20_000)
    assert_same(nf.Index(X, device="cuda").query(Q, 3), nf.Index(X).query(Q, 3))
    assert answered == [True] * 3


def test_a_very_large_k_is_left_to_the_processor(monkeypatch, answered):
    monkeypatch.setattr(engine, "LARGEST_K", 2)
    assert_same(nf.Index(X, device="cuda").query(Q, 3), nf.Index(X).query(Q, 3))
    assert answered == [False] * 3


@pytest.mark.parametrize(("bad", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("n", [3, 200])
def test_values_that_are_not_finite_are_refused(bad, name, n):
    spoilt = Q.copy()
    spoilt[2, 1] = bad
    with pytest.raises(nf.NearfitError, match=f"X has {name} in row 2, column 1"):
        nf.Index(spoilt, device="cuda")
    with pytest.raises(nf.NearfitError, match=f"Q has {name} in row 2, column 1"):
        nf.Index(X[:n], device="cuda").query(spoilt)


def test_threads_may_share_an_index():
    index = nf.Index(X, "cosine", device="cuda")
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda query: index.query([query], 3), Q))
    assert_same(map(np.vstack, zip(*found)), nf.Index(X, "cosine").query(Q, 3))


def test_pickles_keep_the_device_and_hold_no_tensor(answered):
    index = nf.Index(X, device="cuda")
    model = nf.knn("price ~ .", SALES, k=3, device="cuda")
    near = nf.Neighbors(SALES, device="cuda")

    def ask(index, model, near):
        return *index.query(Q, 3), model.predict(NEW), near.query(NEW, 2).to_numpy()

    expected = ask(index, model, near)
    pickled = pickle.dumps((index, model, near))
    assert b"torch" not in pickled and b"search.gpu" not in pickled
    answered.clear()
    assert_same(ask(*pickle.loads(pickled)), expected)
    assert answered == [True] * 9


@pytest.mark.parametrize(
    "options",
    [{"k": 3}, {"radius": 1.5}, {"k": [1, 3], "groups": "street"}],
    ids=["k", "radius", "tuned without own group"],
)
def test_a_textbook_model(options, answered):
    on_card, on_host = (
        nf.knn("price ~ area + age + town", SALES, device=d, **options) for d in ("cuda", "cpu")
    )
    assert on_card.k == on_host.k
    assert on_card.explain(NEW).equals(on_host.explain(NEW))
    assert np.mean(answered) > 0.9


def test_restrictions(answered):
    table = {"x": X[:, 0], "y": X[:, 1], "street": np.arange(len(X)) % 9}
    new = {"x": Q[:, 0], "y": Q[:, 1], "street": [0, 1, 2]}
    found = [
        nf.Neighbors(table, "~ x + y", different="street", device=d).query(new, 2) for d in ("cuda", "cpu")
    ]
    assert found[0].equals(found[1])
    assert len(answered) >= 3 and all(answered)


def test_the_automatic_model(answered):
    on_card, on_host = (nf.knn("price ~ area + age", SALES.head(12), device=d) for d in ("cuda", "cpu"))
    assert np.mean(answered) > 0.9
    assert on_card.predict_table(NEW).equals(on_host.predict_table(NEW))
    assert on_card.remove([0]).device == on_card.add(NEW).device == "cuda"


def test_a_model_file_does_not_record_the_device(tmp_path, answered):
    nf.knn("price ~ .", SALES, k=3, device="cuda").save(tmp_path / "model.nf")
    nf.Neighbors(SALES, device="cuda").save(tmp_path / "near.nf")
    answered.clear()
    expected = (
        nf.load(tmp_path / "model.nf").predict(NEW),
        nf.load(tmp_path / "near.nf").query(NEW).to_numpy(),
    )
    assert answered == []
    model, near = (nf.load(tmp_path / name, device="cuda") for name in ("model.nf", "near.nf"))
    assert_same((model.predict(NEW), near.query(NEW).to_numpy()), expected)
    assert answered == [True] * 6


def test_text_and_gaps_are_searched_by_the_processor(answered):
    firms = {"name": ["acme tools", "acme tool co", "zenith foods"], "size": [1, None, 9]}
    for formula, method in ("~ text(name)", "query"), ("~ size", "impute"):
        found = [getattr(nf.Neighbors(firms, formula, device=d), method)(k=1) for d in ("cuda", "cpu")]
        assert found[0].equals(found[1])
    assert answered == []


def test_new_rows_on_dask(answered):
    import dask.dataframe as dd

    model = nf.knn("price ~ .", SALES, k=3, device="cuda")
    found = model.predict(dd.from_pandas(NEW.to_pandas(), npartitions=2)).compute()
    assert len(answered) >= 3 and all(answered)
    assert_array_equal(found, nf.knn("price ~ .", SALES, k=3).predict(NEW))


def test_training_rows_on_dask():
    import dask.dataframe as dd

    rows = dd.from_pandas(SALES.to_pandas(), npartitions=2)
    assert_array_equal(*(nf.knn("price ~ .", rows, k=3, device=d).predict(NEW) for d in ("cuda", "cpu")))


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (nf.KNNRegressor(3), "predict"),
        (nf.KNNClassifier(3), "predict_proba"),
        (nf.NearestNeighbors(3), "kneighbors"),
        (nf.KNeighborsTransformer(n_neighbors=3), "kneighbors"),
        (nf.LocalOutlierFactor(3, novelty=True), "score_samples"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_the_estimators(estimator, method, answered):
    found = getattr(estimator.set_params(device="cuda").fit(X[:12], X[:12, 0] > 0), method)(Q)
    assert len(answered) >= 3 and all(answered)
    answered.clear()
    assert_array_equal(found, getattr(estimator.set_params(device="cpu"), method)(Q))
    assert answered == []


def test_the_command_line(tmp_path, monkeypatch, capsys, answered):
    monkeypatch.chdir(tmp_path)
    SALES.head(8).write_csv("sales.csv")
    NEW.write_csv("new.csv")
    for command in [
        "fit sales.csv price -k 1,2 -o model.nf",
        "predict model.nf new.csv",
        "explain model.nf new.csv --json",
        "evaluate model.nf new.csv",
        "neighbors new.csv --from sales.csv -k 2",
    ]:
        printed = []
        for device in "cpu", "cuda":
            answered.clear()
            assert run([*command.split(), "--device", device]) == 0
            assert any(answered) == (device == "cuda")
            printed.append(capsys.readouterr().out)
        assert printed[0] == printed[1] != ""


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "hamming", "gower", nf.Minkowski(3)], ids=str)
def test_other_metrics_are_refused_by_name(metric, tmp_path):
    nf.knn("price ~ .", SALES, k=3, metric=metric).save(tmp_path / "model.nf")
    for make in [
        lambda: nf.Index(X, metric, device="cuda"),
        lambda: nf.knn("price ~ .", SALES, k=3, metric=metric, device="cuda"),
        lambda: nf.Neighbors(SALES, metric=metric, device="cuda"),
        lambda: nf.NearestNeighbors(metric=metric, device="cuda").fit(X),
        lambda: nf.KNNRegressor(3, metric=metric, device="cuda").fit(X, X[:, 0]),
        lambda: nf.load(tmp_path / "model.nf", device="cuda"),
    ]:
        with pytest.raises(nf.NearfitError, match=f"cannot search by the {str(metric)[:7]}"):
            make()


def test_a_metric_is_refused_when_the_device_is_changed_later():
    model = nf.knn("price ~ .", SALES, k=3, metric="manhattan")
    model.device = "cuda"
    with pytest.raises(nf.NearfitError, match="cannot search by a metric of power 1"):
        model.predict(NEW)


def test_a_linear_model_refuses_the_card(tmp_path):
    nf.lm("price ~ area", SALES).save(tmp_path / "line.nf")
    with pytest.raises(nf.NearfitError, match="a linear model makes none"):
        nf.load(tmp_path / "line.nf", device="cuda")


def test_a_full_card_is_a_refusal(monkeypatch):
    def fail(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(part.Part, "search", fail)
    with pytest.raises(nf.NearfitError, match="ran out of memory"):
        nf.Index(X, device="cuda").query(Q)


def test_a_missing_card_is_a_refusal():
    code = "import nearfit as nf; nf.Index([[0]], device='cuda')"
    environment = os.environ | {"TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert "NearfitError: device='cuda' finds no card" in done.stderr
    assert done.stderr.endswith("or use device='cpu'.\n")


def test_the_manuals_examples_run(tmp_path, monkeypatch, answered):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/gpu.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), {})
    assert len(answered) >= 7 and all(answered)
