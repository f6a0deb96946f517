"""Terms and their vectors, spelt out slowly for plain words, and some made-up reviews."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

GOOD, BAD = ["superb", "lovely", "sturdy"], ["awful", "flimsy", "broken"]


def terms_of(text):
    words = text.lower().split()
    padded = [f" {word} " for word in words]
    runs = [word[at : at + n] for word in padded for n in (3, 4, 5) for at in range(len(word) - n + 1)]
    return Counter([*((word,) for word in words), *pairwise(words), *runs] or [None])


def cosine_distances(queries, rows):
    row_counts = Counter(term for row in rows for term in terms_of(row))

    def vector(text):
        weights = {
            term: (1 + np.log(count)) * (1 + np.log((1 + len(rows)) / (1 + row_counts[term])))
            for term, count in terms_of(text).items()
        }
        length = np.linalg.norm(list(weights.values()))
        return {term: weight / length for term, weight in weights.items()}

    vectors = list(map(vector, rows))
    products = [[sum(w * b.get(t, 0) for t, w in a.items()) for b in vectors] for a in map(vector, queries)]
    return 1 - np.array(products)


def phrases(rng, count, length=6, n_words=200):
    letters = np.random.default_rng(0).choice(list("bcdghjmnqtvxz"), (n_words, 5))
    return [" ".join(words) for words in rng.choice(["".join(word) for word in letters], (count, length))]


def reviews(count, seed=0):
    """The score follows `size`, and one word of the `review`. The `note` is noise."""
    rng = np.random.default_rng(seed)
    verdicts = rng.choice([*GOOD, *BAD], count)
    size = rng.normal(size=count)
    return pd.DataFrame(
        {
            "review": [
                f"{a} {b} {c}" for a, b, c in zip(phrases(rng, count, 3), verdicts, phrases(rng, count, 2))
            ],
            "size": size,
            "note": phrases(rng, count),
            "score": np.where(np.isin(verdicts, GOOD), 2, -2) + size + 0.5 * rng.normal(size=count),
        }
    )
