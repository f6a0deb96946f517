import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.cli import run
from tests.text.naive import cosine_distances, phrases, reviews


def firms(count, seed):
    rng = np.random.default_rng(seed)
    names = [f"{name} ltd" for name in phrases(rng, count, 2, 40)]
    names[:3] = "", "unheard of", names[3]
    return pd.DataFrame({"name": names, "city": rng.choice(["a", "b", "c"], count), "age": rng.random(count)})


def distances_of(found, k):
    return found["distance"].to_numpy().reshape(-1, k)


def test_text_alone_is_at_its_cosine_distance():
    rows, queries = firms(300, 0), firms(40, 1).replace("unheard of", "wholly new")
    expected = cosine_distances(queries["name"], rows["name"])
    near = nf.Neighbors(rows, "~ text(name)")
    found = near.query(queries, k=4)
    assert_allclose(distances_of(found, 4), np.sort(expected)[:, :4], atol=1e-12)
    assert_allclose(expected[found["query"], found["row"]], found["distance"], atol=1e-12)
    assert len(near.within(queries, 0.6)) == (expected <= 0.6).sum()


def test_text_counts_as_one_column_beside_others():
    rows, queries = firms(300, 0), firms(40, 1)
    queries.loc[5, "city"] = "unseen"
    squares = 2 * cosine_distances(queries["name"], rows["name"])
    squares += 2 * (queries["city"].to_numpy()[:, None] != rows["city"].to_numpy())
    squares += ((queries["age"].to_numpy()[:, None] - rows["age"].to_numpy()) / rows["age"].std()) ** 2
    found = nf.Neighbors(rows, "~ text(name) + city + age").query(queries, k=4)
    assert_allclose(distances_of(found, 4) ** 2, np.sort(squares)[:, :4], atol=1e-10)


def test_a_join_keeps_to_its_restrictions():
    rows, queries = firms(300, 0), firms(40, 1)
    is_same = queries["city"].to_numpy()[:, None] == rows["city"].to_numpy()
    expected = np.where(is_same, cosine_distances(queries["name"], rows["name"]), np.inf)
    near = nf.Neighbors(rows, "~ text(name)", same=["city"])
    assert_allclose(distances_of(near.query(queries, k=4), 4), np.sort(expected)[:, :4], atol=1e-12)
    assert len(near.within(queries, 0.6)) == (expected <= 0.6).sum()
    model = nf.knn("age ~ text(name)", rows, k=3, same=["city"])
    found = model.explain(queries)
    assert is_same[found["query"], found["row"]].all()


def test_names_are_joined_in_any_script_from_the_command_line(tmp_path):
    clean = [
        "Müller & Söhne GmbH",
        "北京东方科技有限公司",
        "上海浦江贸易有限公司",
        "บริษัทสยามการค้า",
        "Acme Tools",
    ]
    messy = ["ACME TOOL INC", "สยามการค้า", "浦江贸易", "东方科技（北京）", "MULLER SOHNE"]
    for name, values in (("clean", clean), ("messy", messy)):
        pd.DataFrame({"name": values}).to_csv(tmp_path / f"{name}.csv", index=False)
    files = [str(tmp_path / f"{name}.csv") for name in ("messy", "clean", "out")]
    assert run(["neighbors", files[0], "~ text(name)", "--from", files[1], "-k", "1", "-o", files[2]]) == 0
    assert pd.read_csv(files[2])["row"].tolist() == [4, 3, 2, 1, 0]


def test_the_other_jobs_of_neighbors_take_text(tmp_path):
    rows, queries = firms(100, 0), firms(10, 1)
    near = nf.Neighbors(rows, "~ text(name) + age")
    near.save(tmp_path / "near.nf")
    for again in (nf.load(tmp_path / "near.nf"), pickle.loads(pickle.dumps(near))):
        assert again.query(queries, k=2).equals(near.query(queries, k=2))
    assert near.graph(k=3).nnz == 300
    assert len(near.outliers(k=5)) == 100
    assert "age" in str(near.match(queries))


@pytest.mark.parametrize("formula", ["score ~ text(review)", "score ~ review", "score ~ text(review) + size"])
def test_the_textbook_model_predicts_explains_and_is_saved(formula, tmp_path):
    train, test = reviews(400), reviews(100, 1)
    model = nf.knn(formula, train, k="auto")
    predicted = model.predict(test)
    assert np.std(predicted - test["score"]) < 0.75 * test["score"].std()
    assert_allclose(nf.knn(formula, train[::-1], k="auto").predict(test), predicted)
    assert len(model.explain(test[:2], top=3)) == 6
    effects = model.reasons(test[:1], top=None)
    assert "review" in effects["column"].tolist()
    assert "review" in model.sheet(test[:1]).html
    low, high = np.asarray(model.predict_interval(test)).T
    assert 0.8 < ((low <= test["score"]) & (test["score"] <= high)).mean() < 1
    model.save(tmp_path / "model.nf")
    assert_array_equal(nf.load(tmp_path / "model.nf").predict(test), predicted)


def test_a_textbook_model_that_is_updated_equals_a_new_one():
    train, test = reviews(200), reviews(30, 1)
    model = nf.knn("score ~ text(review)", train[:150], k=5).add(train[150:]).remove(range(20))
    assert_allclose(model.predict(test), nf.knn("score ~ text(review)", train[20:], k=5).predict(test))


def test_a_dot_leaves_free_text_out_of_the_textbook_model_and_says_how_to_use_it():
    assert "review (it is free text, which counts here only inside text())" in str(
        nf.knn("score ~ .", reviews(50), k=3)
    )


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda rows: nf.knn("score ~ text(review)", rows, metric="manhattan"), "cannot measure text"),
        (lambda rows: nf.knn("score ~ text(review)", rows, aggregate=nf.LocalPolynomial(1)), "needs numbers"),
        (lambda rows: nf.knn("score ~ text(review):size", rows, k=3), "only plain numbers"),
        (lambda rows: nf.knn("score ~ is.na(text(review))", rows), "a term of its own"),
        (lambda rows: nf.lm("score ~ text(review)", rows), "cannot read text"),
        (lambda rows: nf.Neighbors(rows, "~ text(review) + size").impute(), "cannot measure by text"),
        (
            lambda rows: nf.Neighbors({"a": ["a", "b " * 500_001]}, "~ text(a)"),
            "1,000,000 characters in row 1",
        ),
    ],
)
def test_a_refusal_names_its_cause(attempt, message):
    with pytest.raises(nf.NearfitError, match=message):
        attempt(reviews(30))
