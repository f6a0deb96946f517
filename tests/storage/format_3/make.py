"""Made the model files here with release 0.3.0. They stand for users' files, so never make them again."""

import json
from pathlib import Path

import numpy as np
import polars as pl

import nearfit as nf

HERE = Path(__file__).parent

rng, n = np.random.default_rng(3), 124
x, z = rng.normal(size=(2, n)).round(2)
town = rng.choice(["north", "south", "west"], n)
days = rng.integers(1500, size=n)
words = rng.choice(["bright", "damp", "quiet", "old", "new", "garden", "corner", "small"], (n, 4))
y = 8 + x + z**2 / 2 + (town == "west") + days / 400 + 2 * (words == "bright").sum(axis=1)
y = (y + rng.normal(0, 0.3, n)).round(2)
table = pl.DataFrame(
    {
        "x": x,
        "z": z,
        "gappy": pl.Series(np.where(rng.random(n) < 0.2, np.nan, z)).fill_nan(None),
        "town": town,
        "parcel": rng.integers(90, size=n),
        "note": [" ".join(row) for row in words],
        "lat": rng.uniform(42, 42.2, n).round(3),
        "lon": rng.uniform(-93.7, -93.5, n).round(3),
        "day": np.datetime64("2020-01-01") + days,
        "y": y,
        "answer": np.where(y + rng.normal(size=n) > 11, "yes", "no"),
    }
)
train, new = table[:120], table[120:]
numbers, classes = ["predict", "predict_interval"], ["predict", "predict_proba", "predict_set"]
restrictions = {"different": "parcel", "max_difference": {"geo(lat, lon)": 20}, "earlier": True}
valuation = nf.knn(
    "log(y) ~ x + z + day + geo(lat, lon)", train, comparables=6, signs={"x": 1}, **restrictions
)
fits = {
    "automatic_valuation": (valuation, numbers),
    "automatic_text": (nf.knn("answer ~ x + gappy + town + text(note)", train, time=False), classes),
    "restricted": (nf.knn("y ~ x + gappy", train, 4, same="town", max_difference={"day": "400d"}), numbers),
    "text": (nf.knn("answer ~ x + text(note)", train, "auto", time=False), classes),
    "linear": (nf.lm("y ~ ns(x, 3) + town + day", train), numbers),
    "neighbors": (nf.Neighbors(train, "~ x + text(note)", same="town"), ["query"]),
}
answers = {}
for name, (model, methods) in fits.items():
    model.save(HERE / f"{name}.nf")
    found = {method: getattr(model, method)(new) for method in methods}
    if name == "neighbors":
        found = {"query": found["query"]["query", "row"].to_numpy()}
    answers[name] = {method: values.tolist() for method, values in found.items()}
new.write_parquet(HERE / "new.parquet")
(HERE / "answers.json").write_text(json.dumps(answers) + "\n")
