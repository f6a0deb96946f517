import pickle
import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearfit.text.cells import TextMatrix
from nearfit.text.ridge import N_FOLDS, Block, solve
from nearfit.text.terms import count_terms, has_several_words
from nearfit.text.vocabulary import Vocabulary
from tests.text.naive import phrases, terms_of


@pytest.mark.parametrize("text", ["", "a", "to be or not to be", "banana bandana", "x" * 40])
def test_terms_are_counted_as_the_oracle_counts_them(text):
    assert sorted(count_terms([text]).counts) == sorted(terms_of(text).values())


@pytest.mark.parametrize(
    "text", ["Große Straße, Köln", "ışık İstanbul", "Οδός ΣΟΦΊΑΣ", "ﬁne ｗｉｄｅ", "한국어 문장"]
)
def test_case_and_unicode_form_make_no_difference(text):
    forms = [
        text.upper(),
        text.lower(),
        unicodedata.normalize("NFD", text),
        unicodedata.normalize("NFKC", text),
    ]
    for form in forms:
        assert_array_equal(count_terms([form]).hashes, count_terms([text]).hashes)


def test_the_hashes_that_saved_models_hold_never_change():
    assert count_terms(["ok 好!"]).hashes.tolist() == [
        418698594018969166,
        5383031664235523667,
        5707287764490665489,
        4803230038294464557,
        7584579369694528566,
        8806698437815136750,
        6263439511962176900,
        8108083059726824280,
    ]


def test_a_lone_surrogate_is_a_separator():
    assert_array_equal(count_terms(["ab\ud800cd"]).hashes, count_terms(["ab cd"]).hashes)


def test_phrases_are_told_from_codes():
    assert all(map(has_several_words, ["red ale", "Drama|Comedy", "12 Main St", "质量很好", "อาหารอร่อย"]))
    assert not any(map(has_several_words, ["AB-1207-x", "Order 1207", "a@b.org", "北京", " word ", ""]))


def test_the_ridge_equals_a_direct_solution_at_every_fold_and_penalty():
    rng = np.random.default_rng(0)
    texts = phrases(rng, 30, n_words=20)
    vocabulary = Vocabulary.of(texts, np.ones(30, int))
    vectors = vocabulary.vectors(texts)
    lines = np.zeros((30, vocabulary.width))
    lines[np.arange(30).repeat(np.diff(vectors.starts)), vectors.columns] = vectors.values
    line_of_row = rng.integers(30, size=50)
    targets, roots = rng.normal(size=(50, N_FOLDS)), rng.integers(3, size=(50, N_FOLDS)) * 1.0
    roots[:, 0] = 0  # a fold with no rows
    penalties = np.array([1.0, 4, 64])
    duals = solve([Block.of(vectors, vocabulary.width, line_of_row)], targets, roots, penalties)
    for penalty, found in zip(penalties, duals):
        for root, y, dual in zip(roots.T, targets.T, found.T):
            X = root[:, None] * lines[line_of_row]
            expected = root * np.linalg.solve(X @ X.T + penalty * np.eye(50), root * y)
            assert_allclose(dual, expected, atol=0.03 * np.abs(expected).max())


def test_a_matrix_keeps_its_own_texts_when_it_is_cut_joined_and_pickled():
    first = TextMatrix.of(np.array([[1.0], [2.0]]), [{1.0: "one", 2.0: "two"}])
    second = TextMatrix.of(np.array([[3.0]]), [{3.0: "three"}])
    joined = pickle.loads(pickle.dumps(np.vstack([first.take([1], axis=0), second.copy()])))
    assert joined.texts == {2.0: "two", 3.0: "three"}
    assert type(joined + 1) is np.ndarray
