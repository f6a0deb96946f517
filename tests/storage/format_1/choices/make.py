"""Made a model file for each choice and column type of format 1, and their answers. Never make them again."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import polars as pl

import nearfit as nf

HERE = Path(__file__).parent

rng, n = np.random.default_rng(1), 54
x, z = rng.normal(size=(2, n)).round(2)
colour = rng.choice(["red", "green", "blue"], n)
y = (5 + x**2 + z + (colour == "red") + rng.normal(0, 0.3, n)).round(2)
table = pl.DataFrame(
    {
        "x": x,
        "z": z,
        "gappy": pl.Series(np.where(rng.random(n) < 0.2, np.nan, z)).fill_nan(None),
        "colour": colour,
        "shade": [rng.choice(["pale", "deep", None]) for _ in range(n)],
        "size": pl.Series(rng.choice(["S", "M", "L"], n), dtype=pl.Enum(["S", "M", "L"])),
        "lat": rng.uniform(-1, 1, n).round(3),
        "lon": rng.uniform(-3, 3, n).round(3),
        "stamp": np.datetime64("2024-01-01", "ms") + 1000 * rng.integers(10**7, size=n),
        "clock": [dt.time(int(hour), 30) for hour in rng.integers(24, size=n)],
        "wait": [dt.timedelta(minutes=int(minutes)) for minutes in rng.integers(500, size=n)],
        "code": 2**60 + rng.integers(3, size=n),
        "dose": rng.integers(1, 4, n),
        "site": rng.integers(12, size=n),
        "w": rng.integers(0, 4, n),
        "y": y,
        "holed": pl.Series(np.where(rng.random(n) < 0.1, np.nan, y)).fill_nan(None),
        "is_high": y > 6,
        "kind": np.array(["low", "mid", "high"])[np.digitize(y, [5.5, 7])],
    }
)
train, new = table[:48], table[48:]
kernels = ["distance", "gaussian", "epanechnikov", "biweight", "triweight", "cos", "rank", "optimal"]
metrics = ["chebyshev", "cosine", "hamming", "mahalanobis", nf.Minkowski(3)]
aggregates = ["median", "mode", "harmonic", nf.TrimmedMean(0.2), nf.LocalPolynomial(2, 0.01)]
models = {}
for i, weights in enumerate(kernels):
    options = {"metric": metrics[i], "aggregate": aggregates[i]} if i < len(metrics) else {}
    models[weights] = nf.knn("y ~ x + z + colour", train, 9, weights=weights, **options)
models |= {
    "haversine": nf.knn("y ~ lat + lon", train, 4, metric="haversine"),
    "local_line": nf.knn("y ~ x + z", train, 12, aggregate=nf.LocalPolynomial(1, 0), scale="robust"),
    "types": nf.knn("holed ~ size + shade + stamp + clock + wait + factor(code)", train, [3, 5], ties="all"),
    "terms": nf.knn("log(y) ~ poly(x, 2) + scale(z) + x:z + cut(lat, 3)", train, 5, scale="range"),
    "two_targets": nf.knn("cbind(y, lat) ~ x + gappy", train.to_pandas(), "auto", groups="site"),
    "logical_classes": nf.knn("is_high ~ x + z", train, 4, tie_break="random", random_state=3, ties="first"),
    "number_classes": nf.knn("factor(dose) ~ x + z", train, 6, class_weight="balanced", sample_weight="w"),
    "automatic_two_targets": nf.knn("cbind(y, lat) ~ x + z + size + shade", train),
    "automatic_classes": nf.knn("kind ~ x + gappy + stamp", train.to_arrow(), class_weight={"low": 2}),
    "linear_weighted": nf.lm("holed ~ x * colour + size + offset(z) + I(2 * x) + gappy", train, "w"),
    "linear_terms": nf.lm("log(y) ~ 0 + cut(x, 3) + scale(z) + poly(lat, 2, raw = TRUE) + stamp", train),
}
answers = {}
for name, model in models.items():
    model.save(HERE / f"{name}.nf")
    methods = ["predict_proba", "predict_set"] if "classes" in name else ["predict_interval"]
    methods += [] if "linear" in name else ["unfamiliar"]
    answers[name] = {method: getattr(model, method)(new).tolist() for method in ["predict", *methods]}
new.write_parquet(HERE / "new.parquet")
(HERE / "answers.json").write_text(json.dumps(answers) + "\n")
