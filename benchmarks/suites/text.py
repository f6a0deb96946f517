"""Text columns: a join of two lists of names, a million reviews, and real tables against CatBoost."""

import json
import resource
from functools import partial
from statistics import geometric_mean, median
from time import process_time

import numpy as np

import nearfit as nf
from benchmarks.cases import Study
from benchmarks.entrants import NEARFIT
from benchmarks.results import Figure
from benchmarks.synthetic import shrunk
from benchmarks.timing import timed
from benchmarks.workers import Library

SCIKIT_LEARN = Library(("sklearn.feature_extraction.text", "sklearn.neighbors"))
_LEGAL_FORMS = ["Ltd", "Limited", "Inc", "LLC", "GmbH", "Holdings", "Group", "Company", "& Sons", ""]
_PEER_QUERIES = 5000  # scikit-learn's search is timed on so many, and scaled up


def cases(options):
    yield Study("join, 100k × 100k names", partial(_join, shrunk(10**5, options.shrink)))
    yield Study("1M rows of 30 words", partial(_million, shrunk(10**6, options.shrink)))

    pairs = []

    def table(entry, path):
        loss, seconds = NEARFIT.call(_loss_and_cpu_seconds, entry, path, options.shrink)
        peer = min((name for name in entry["losses"] if name.startswith("catboost")), key=entry["losses"].get)
        pairs.append((loss / entry["losses"][peer], entry["cpu_seconds"][peer] / seconds))
        return [
            Figure(f"loss over CatBoost's: {entry['name']}", pairs[-1][0], most=1.05),
            Figure(
                f"speed over CatBoost's: {entry['name']}", pairs[-1][1], "×", note=f"{seconds:.1f} s of CPU"
            ),
        ]

    def means():
        loss, speed = map(geometric_mean, zip(*pairs))
        return [
            Figure("loss over CatBoost's: geometric mean", loss, most=0.91),
            Figure(
                "speed over CatBoost's: geometric mean", speed, "×", least=5, note="by its stored CPU time"
            ),
        ]

    for index in (path for folder in options.data if (path := folder / "index.json").exists()):
        for entry in json.loads(index.read_text()):
            if "text_columns" in entry:
                path = index.with_name(f"{entry['name']}.parquet")
                yield Study(f"text against CatBoost: {entry['name']}", partial(table, entry, path))
    if pairs:  # each case has run before the next is asked for
        yield Study("text against CatBoost: geometric mean", means)


def _made_up_words(rng, count):
    """Return words of two or three syllables, and a frequency for each by Zipf's law."""
    syllables = [a + b + c for a in "bcdfghklmnprstvw" for b in "aeiou" for c in ("", "", "n", "r", "s", "l")]
    words = ["".join(rng.choice(syllables, rng.integers(2, 4))) for _ in range(count)]
    frequencies = 1 / (np.arange(count) + 10)
    return np.array(words, object), frequencies / frequencies.sum()


def _names(count):
    """Return names of firms, and each again with a letter lost, and often another case or legal form."""
    rng = np.random.default_rng(0)
    words, frequencies = _made_up_words(rng, 50_000)
    stems = [" ".join(row).title() for row in rng.choice(words, (count, 3), p=frequencies)]
    forms = rng.choice(_LEGAL_FORMS, count)
    messy = []
    for stem, form in zip(stems, forms):
        lost = rng.integers(len(stem))
        name = f"{stem[:lost]}{stem[lost + 1 :]} {form if rng.random() < 0.6 else rng.choice(_LEGAL_FORMS)}"
        messy.append(name.upper() if rng.random() < 0.3 else name)
    return [f"{stem} {form}" for stem, form in zip(stems, forms)], messy


def _join(count):
    ours, our_share = NEARFIT.call(_our_join, count)
    theirs, their_share = SCIKIT_LEARN.call(_their_join, count)
    note = f"{ours:.1f} s against {theirs:.0f} s, projected from {_PEER_QUERIES:,} queries"
    return [
        Figure("join: speed over scikit-learn's", theirs / ours, "×", least=3, note=note),
        Figure("join: share of names matched", our_share, note=f"scikit-learn matches {their_share:.3f}"),
    ]


def _our_join(count):
    def join(clean, messy):
        return nf.Neighbors({"name": clean}, "~ text(name)").query({"name": messy}, k=1)["row"].to_numpy()

    clean, messy = _names(count)
    join(clean[:1000], messy[:1000])  # to load its kernels
    seconds, rows = timed(join, clean, messy)
    return seconds, (rows == np.arange(count)).mean()


def _their_join(count):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.neighbors import NearestNeighbors

    def build():
        terms = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
        search = NearestNeighbors(n_neighbors=1, metric="cosine", algorithm="brute", n_jobs=-1)
        return search.fit(terms.fit_transform(clean)), terms.transform(messy)

    clean, messy = _names(count)
    build_seconds, (search, queries) = timed(build)
    seconds, (_, rows) = timed(search.kneighbors, queries[:_PEER_QUERIES])
    return build_seconds + seconds * count / len(rows), (rows[:, 0] == np.arange(len(rows))).mean()


def _million(count):
    seconds, gigabytes, row_seconds = NEARFIT.call(_fit_reviews, count)
    return [
        Figure("1M rows of 30 words: fit", seconds, "s", most=120),
        Figure("1M rows of 30 words: peak memory, with the table", gigabytes, "GB", most=3),
        Figure("1M rows of 30 words: predict one row", 1000 * row_seconds, "ms", most=3),
    ]


def _fit_reviews(count):
    import polars as pl

    rng = np.random.default_rng(0)
    words, frequencies = _made_up_words(rng, 50_000)
    effects = rng.normal(size=len(words)) * (rng.random(len(words)) < 0.1)
    parts = []
    for start in range(0, count, 50_000):
        picked = rng.choice(len(words), (min(50_000, count - start), 30), p=frequencies)
        x = rng.normal(size=len(picked))
        score = effects[picked].sum(axis=1) + x + rng.normal(size=len(x))
        parts.append(
            pl.DataFrame({"review": [" ".join(row) for row in words[picked]], "x": x, "score": score})
        )
    table = pl.concat(parts)

    nf.knn("score ~ .", table[:3000])  # to load its kernels
    seconds, model = timed(nf.knn, "score ~ .", table)
    assert model.to_dict()["text"]
    rows = table[:200].drop("score").to_dicts()
    row_seconds = median(timed(model.predict, row | {"x": 0.5})[0] for row in rows)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, row_seconds


def _loss_and_cpu_seconds(entry, path, shrink):
    """Score one 75/25 split. nearfit is not told which columns are text."""
    import pandas as pd
    from sklearn.model_selection import train_test_split

    table, target = pd.read_parquet(path), entry["target"]
    has_classes = entry["task"] == "classification"
    for name, column in table.items():
        is_numeric = pd.api.types.is_numeric_dtype(column) and not (has_classes and name == target)
        table[name] = column.astype(float) if is_numeric else column.astype(object).fillna("").astype(str)
    train, test = train_test_split(
        table, test_size=0.25, random_state=0, stratify=table[target] if has_classes else None
    )
    train = train[: shrunk(len(train), shrink)]

    nf.knn(target, train[:500]).predict(test)  # to load its kernels
    start = process_time()
    model = nf.knn(target, train)
    predicted = np.asarray(model.predict_proba(test) if has_classes else model.predict(test))
    seconds = process_time() - start
    truth = test[target].to_numpy()
    if not has_classes:
        return np.sqrt(np.mean((predicted - truth) ** 2)), seconds
    right = (predicted * (truth[:, None] == np.asarray(model.classes))).sum(axis=1)
    return -np.log(np.maximum(right, 1e-6)).mean(), seconds
