"""Made the model files here with release 0.2.1, and their answers.

They stand for users' files, so never make them again.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl

import nearfit as nf

HERE = Path(__file__).parent

rng, n = np.random.default_rng(3), 1212
x, z = (rng.normal(size=(2, n)) * 2).round() / 2  # few distinct values keep the files small
lat, lon = rng.integers(40, 46, n) * 1.0, rng.integers(-3, 3, n) * 1.0
embedding = rng.normal(size=(n, 4)).round(2)
colour = rng.choice(["red", "green", "blue"], n)
days = rng.integers(8, size=n) * 100
y = 5 + x**2 + z + (colour == "red") + np.sin(lat) + embedding[:, 0] + days / 300 + rng.normal(0, 0.3, n)
table = pl.DataFrame(
    {
        "x": x,
        "z": z,
        "colour": colour,
        "lat": lat,
        "lon": lon,
        "embedding": embedding,
        "day": np.datetime64("2022-01-01") + days,
        "site": rng.integers(30, size=n),
        "y": y.round(2),
        "other": (x - z + rng.normal(0, 0.3, n)).round(2),
        "answer": np.where(y + rng.normal(size=n) > 7, "yes", "no"),
        "code": [f"c{int(value)}" for value in (6 * x + 2 * z + rng.normal(0, 2, n)).clip(-19, 19) + 19],
    }
)
train = table[:1200]
# The last rows have a fill value, a value past the range, a blank, a new level and a later date.
new = table[1200:].with_columns(
    x=pl.Series([*x[1200:1208], -999, 6, None, 0], dtype=pl.Float64, strict=False),
    colour=pl.Series([*colour[1200:1211], "pink"]),
    day=pl.Series(np.datetime64("2022-01-01") + np.arange(12) * 90),
)
spoiled = train.with_columns(y=pl.when(pl.int_range(1200) == 7).then(-999).otherwise("y"))
numbers = ["predict", "predict_interval", "unfamiliar"]
classes = ["predict", "predict_proba", "predict_set", "unfamiliar"]
undated = {"time": False}
fits = {
    "automatic_updated": (
        nf.knn("y ~ x + colour", train[:1100], **undated).add(train[1100:]).remove([3, 1150]),
        numbers,
    ),
    "automatic_places": (nf.knn("y ~ geo(lat, lon) + embedding", train, groups="site"), numbers),
    "automatic_many_classes": (nf.knn("code ~ x + z", train, **undated), classes),
    "automatic_two_classes": (nf.knn("answer ~ x + colour", train, **undated), classes),
    "automatic_dated": (nf.knn("y ~ x + day", train), numbers),
    "automatic_outlier": (nf.knn("cbind(y, other) ~ x", spoiled, **undated), numbers),
    "automatic_constant": (nf.knn("y ~ x", train[:20].with_columns(x=1.0), **undated), numbers),
    "radius_classes": (nf.knn("answer ~ x + colour", train[:200], radius=0.6, **undated), classes),
    "textbook_outlier": (nf.knn("y ~ x + colour", spoiled[:200], "auto", **undated), numbers),
    "textbook_many_classes": (nf.knn("code ~ x + z", train[:400], 9, **undated), classes),
}
answers = {}
for name, (model, methods) in fits.items():
    model.save(HERE / f"{name}.nf")
    answers[name] = {method: getattr(model, method)(new).tolist() for method in methods}
new.write_parquet(HERE / "new.parquet")
(HERE / "answers.json").write_text(json.dumps(answers) + "\n")
