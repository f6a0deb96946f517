import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.models.text_scores import weighty_words
from nearfit.text.terms import count_terms
from tests.text.naive import BAD, GOOD, phrases, reviews

pytestmark = pytest.mark.slow

TRAIN, TEST = reviews(400), reviews(400, 1)


@pytest.fixture(scope="module")
def model():
    return nf.knn("score ~ .", TRAIN)


def rmse(model, rows):
    return np.sqrt(np.mean((model.predict(rows) - rows["score"]) ** 2))


def stored_scores(model):
    return model.core.encoder.scorers[0].stored[:, 0]


def test_text_that_helps_is_used_and_noise_is_neither_stored_nor_asked_for(model, tmp_path):
    assert rmse(model, TEST.drop(columns="note")) < 0.65
    assert model.to_dict()["text"] == ["review"]
    assert "note (it is text that did not help on held-out rows)" in str(model)
    model.save(tmp_path / "model.nf")
    stored = zipfile.ZipFile(tmp_path / "model.nf").read("model.json").decode()
    assert TRAIN["review"][0] in stored and TRAIN["note"][0] not in stored


def test_noise_changes_no_prediction(model):
    assert_array_equal(nf.knn("score ~ . - note", TRAIN).predict(TEST), model.predict(TEST))
    with_noise, without = (nf.knn(formula, TRAIN) for formula in ("score ~ size + note", "score ~ size"))
    assert_array_equal(with_noise.predict(TEST), without.predict(TEST))


def test_intervals_cover(model):
    low, high = np.asarray(model.predict_interval(TEST, level=0.9)).T
    assert 0.85 < ((low <= TEST["score"]) & (TEST["score"] <= high)).mean() < 0.97


def test_the_order_of_rows_and_columns_and_the_threads_play_no_part(model):
    shuffled = TRAIN.sample(frac=1, random_state=0)[TRAIN.columns[::-1]]
    assert_allclose(nf.knn("score ~ .", shuffled, n_jobs=1).predict(TEST), model.predict(TEST), rtol=1e-9)


def test_case_blanks_and_unseen_words(model):
    assert_array_equal(model.predict(TEST.assign(review=TEST["review"].str.upper())), model.predict(TEST))
    odd = pd.DataFrame({"review": [None, "", " ", "üüü ööö"], "size": 0.0})
    predicted = model.predict(odd)
    assert predicted[0] == predicted[1] == predicted[2] and (np.abs(predicted) < 2.5).all()


def test_a_new_table_without_the_text_is_told_how_to_do_without(model):
    with pytest.raises(nf.NearfitError, match="`- review`"):
        model.predict({"size": 1.0})


def test_a_text_has_one_adjustment_and_its_weightiest_word_is_named(model):
    columns = model.explain(TEST[:1], adjustments=True).columns
    assert [name for name in columns if "adjust_re" in name] == ["adjust_review"]
    for text in TEST["review"][:20]:
        word, part, _ = weighty_words(model.core.encoder, "review", text)[0]
        assert word in (GOOD if part > 0 else BAD)
    difference = weighty_words(model.core.encoder, "review", "very superb", "very awful")
    assert {word for word, part, _ in difference[:2] if part > 0} == {"superb", "awful"}


def test_reasons_and_the_sheet_name_the_words_and_show_text_as_text(model):
    row = {"review": "<script>alert(1)</script> SUPERB", "size": 0.0}
    found = model.reasons(row)
    assert found["column"].to_list() == ["review", "size"]
    assert found["words"][0].startswith("superb (+)") and found["words"][1] is None
    page = model.sheet(row).html
    assert "superb (+)" in page and 'class="words"' in page and "<script>alert" not in page


def test_a_saved_model_answers_alike_without_scikit_learn(model, tmp_path):
    model.save(tmp_path / "model.nf")
    assert_array_equal(nf.load(tmp_path / "model.nf").predict(TEST), model.predict(TEST))
    code = "import sys, nearfit; nearfit.load(sys.argv[1]).predict({'review': 'so awful', 'size': 1})"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'sklearn' not in sys.modules", tmp_path / "model.nf"],
        check=True,
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_chinese_text_alone_tells_classes_apart(n_classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(n_classes, size=500)
    fillers = ["".join(map(chr, row)) for row in rng.integers(0x4E00, 0x4F00, (500, 12))]
    marks = ["非常满意", "质量糟糕", "还算可以"]
    texts = [filler[:5] + marks[label] + filler[5:] for filler, label in zip(fillers, labels)]
    rows = pd.DataFrame({"review": texts, "kind": np.array(["p", "q", "r"])[labels]})
    model = nf.knn("kind ~ .", rows[:400])
    assert (np.asarray(model.predict(rows[400:])) == rows["kind"][400:]).mean() > 0.95
    word, part, _ = weighty_words(model.core.encoder, "review", texts[-1], output=labels[-1])[0]
    assert word in marks[labels[-1]] and part > 0


def test_repeated_phrases_count_as_levels_and_as_text():
    rng = np.random.default_rng(0)
    titles = reviews(120)
    rows = titles.iloc[rng.integers(100, size=500)][["review", "score"]]
    model = nf.knn("score ~ .", rows.assign(score=rows["score"] + rng.normal(size=500)))
    assert [feature.kind for feature in model.core.encoder.features] == ["score", "text"]
    assert rmse(model, titles[:100]) < 0.8
    assert rmse(model, titles[100:]) < 1.7  # which are new levels
    assert_array_equal(model.predict({"review": titles["review"].str.upper()}), model.predict(titles))


def test_codes_stay_identifiers():
    rows = TRAIN[["size", "score"]].assign(
        code=[f"AB-{i}" for i in range(400)], order=[f"No {i}" for i in range(400)]
    )
    assert set(nf.knn("score ~ .", rows).to_dict()["left_out"].values()) == {
        "is text that mostly differs from row to row"
    }


@pytest.mark.parametrize("holding_out", ["copies", "groups", "time"])
def test_text_that_only_identifies_copies_groups_or_periods_does_not_help(holding_out):
    rng = np.random.default_rng(0)
    unit = np.arange(360) // 3
    rows = pd.DataFrame({"x": rng.normal(size=120)[unit], "score": rng.normal(size=120)[unit]})
    rows["note"] = np.array(phrases(rng, 120))[unit]
    options = {}
    if holding_out != "copies":
        rows["note"] += [f" {word}" for word in phrases(rng, 360, 1)]
        rows = rows.assign(
            x=rng.normal(size=360), score=rows["score"] + 0.1 * rng.normal(size=360), unit=unit
        )
        options = {holding_out: "unit"}
    model = nf.knn("score ~ x + text(note)", rows, **options)
    if holding_out == "time":  # only the later half is held out in time
        scores = np.zeros(360) if not model.core.encoder.scorers else stored_scores(model)
        assert abs(scores[180:] @ rows["score"][180:]) <= 0.3 * np.linalg.norm(scores[180:]) * 180**0.5
    else:
        assert not model.to_dict()["text"]


def test_a_rows_own_target_never_reaches_its_score():
    rows = TRAIN[["note", "score"]]  # the only column is kept, though it is noise
    assert abs(np.corrcoef(stored_scores(nf.knn("score ~ .", rows)), rows["score"])[0, 1]) < 0.2


def test_added_rows_are_scored_as_new_ones(model):
    grown = model.add(TEST[:20])
    assert not grown.to_dict()["refitted"]
    assert_array_equal(grown.core.source.rows.matrix[:400], model.core.source.rows.matrix)
    assert grown.explain(TEST[:1], top=1)["row"].tolist() == [400]
    assert rmse(model.add(TEST[:200]), TEST[200:]) < 0.65


def test_removing_rows_takes_their_words_away(tmp_path):
    rows = TRAIN.copy()
    rows.loc[[3, 4], "review"] += " zebrafish"
    model = nf.knn("score ~ .", rows)
    secret = count_terms(["zebrafish"]).hashes
    assert np.isin(secret, model.core.encoder.scorers[0].vocabulary.hashes).all()
    for smaller in (model.remove([3, 4]), model.remove([3]).remove([4])):
        (scorer,) = smaller.core.encoder.scorers
        assert not np.isin(secret, scorer.vocabulary.hashes).any() and len(scorer.numbers) == 398
        smaller.save(tmp_path / "model.nf")
        assert b"zebrafish" not in (tmp_path / "model.nf").read_bytes()


@pytest.mark.parametrize("n_rows", [2, 9])
def test_a_tiny_table_of_text_fits(n_rows):
    assert np.isfinite(nf.knn("score ~ text(review)", TRAIN[:n_rows]).predict(TEST)).all()


@pytest.mark.parametrize("formula", ["score ~ .", "score ~ review", "I(score > 0) ~ text(review)"])
def test_compare_gives_the_automatic_model_the_text(formula):
    comparison = nf.compare(formula, TRAIN[:200], test=0.3)
    losses = dict(comparison.table().iloc[:, :2].to_numpy())
    assert losses["automatic"] < 0.7 * losses["constant"], str(comparison)


def test_the_estimators_effects_and_plots_take_text(model):
    estimator = nf.AutoKNNRegressor().fit(TRAIN.drop(columns="score"), TRAIN["score"])
    assert_allclose(estimator.predict(TEST.drop(columns="score")), model.predict(TEST))
    assert "review" in str(model.effects)
    assert model.plot().axes
