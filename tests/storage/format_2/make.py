"""Made the model files here, and their answers. They stand for users' files, so never make them again."""

import json
from pathlib import Path

import numpy as np
import polars as pl

import nearfit as nf

HERE = Path(__file__).parent

rng, n = np.random.default_rng(2), 64
x, z = rng.normal(size=(2, n)).round(2)
colour = rng.choice(["red", "green", "blue"], n)
y = (5 + x**2 + z + (colour == "red") + rng.normal(0, 0.3, n)).round(2)
grades = ["low", "mid", "high"]
table = pl.DataFrame(
    {
        "x": x,
        "z": z,
        "gappy": pl.Series(np.where(rng.random(n) < 0.2, np.nan, z)).fill_nan(None),
        "colour": colour,
        "name": [f"house {i}" for i in range(n)],
        "lat": rng.uniform(40, 50, n).round(2),
        "lon": rng.uniform(-9, 9, n).round(2),
        "embedding": rng.normal(size=(n, 4)).round(2),
        "day": np.datetime64("2024-01-01") + rng.integers(365, size=n),
        "site": rng.integers(12, size=n),
        "w": rng.integers(0, 4, n),
        "count": rng.poisson(np.exp(x / 2)),
        "y": y,
        "answer": np.where(y + rng.normal(size=n) > 6, "yes", "no"),
        "grade": pl.Series(np.take(grades, np.digitize(y, [5.5, 7])), dtype=pl.Enum(grades)),
    }
)
train, new = table[:60], table[60:]
numbers, classes = ["predict", "predict_interval"], ["predict", "predict_proba", "predict_set"]
fits = {
    "dated": (nf.knn("log(y) ~ x + gappy + day", train, "auto", keep="name"), numbers),
    "radius": (nf.knn("y ~ geo(lat, lon) + embedding", train, radius=1.5, groups="site"), numbers),
    "copies": (nf.knn("y ~ x + z", pl.concat([train, train]), 4, time=False), numbers),
    "updated": (nf.knn("answer ~ x + colour", train[:50], 5).add(train[50:]).remove([3, 55]), classes),
    "local": (nf.knn("y ~ x + z", train, 12, aggregate=nf.LocalPolynomial(1), metric="mahalanobis"), numbers),
    "automatic_numbers": (nf.knn("y ~ x + gappy + colour", train, sample_weight="w", time=False), numbers),
    "automatic_ordered": (nf.knn("grade ~ x + z", train, time=False), classes),
    "linear": (nf.lm("y ~ ns(x, 3) + gappy + colour + month(day)", train, "w"), numbers),
    "logistic": (nf.glm("answer ~ z + bs(x, 3)", train, "binomial"), numbers),
    "poisson": (nf.glm("count ~ x + gappy + offset(log(y))", train, "poisson", "w"), numbers),
    "neighbors": (nf.Neighbors(train, "~ x + gappy + colour"), ["query", "outliers"]),
}
answers = {}
for name, (model, methods) in fits.items():
    model.save(HERE / f"{name}.nf")
    found = {method: getattr(model, method)(new) for method in methods}
    answers[name] = {
        method: (each[:, :2] if method == "query" else each[:, 0]).to_numpy().tolist()
        if name == "neighbors"
        else each.tolist()
        for method, each in found.items()
    }
new.write_parquet(HERE / "new.parquet")
(HERE / "answers.json").write_text(json.dumps(answers) + "\n")
