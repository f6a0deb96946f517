"""Made the model files here, and their answers. They stand for users' files, so never make them again."""

import json
from pathlib import Path

import numpy as np
import polars as pl

import nearfit as nf

HERE = Path(__file__).parent

rng, n = np.random.default_rng(0), 64
x, z = rng.normal(size=(2, n)).round(2)
colour = rng.choice(["red", "green", "blue"], n)
y = (x**2 + z + (colour == "red") + rng.normal(0, 0.3, n)).round(2)
table = pl.DataFrame(
    {
        "x": x,
        "z": z,
        "gappy": pl.Series(np.where(rng.random(n) < 0.2, np.nan, z)).fill_nan(None),
        "colour": colour,
        "dose": rng.integers(1, 4, n),
        "is_new": rng.random(n) < 0.5,
        "day": np.datetime64("2024-01-01") + rng.integers(365, size=n),
        "site": rng.integers(12, size=n),
        "w": rng.integers(1, 4, n),
        "y": y,
        "kind": np.array(["low", "mid", "high"])[np.digitize(y, [0.5, 2])],
    }
)
train, new = table[:60], table[60:]
models = {
    "textbook_regressor": nf.knn("y ~ x + z", train, weights="triangular", aggregate=nf.Quantile(0.6)),
    "textbook_classifier": nf.knn("kind ~ x + gappy + colour + is_new + day", train, 5, metric="gower"),
    "automatic_regressor": nf.knn("y ~ x + gappy + colour", train, sample_weight="w", groups="site"),
    "automatic_classifier": nf.knn("kind ~ x + z + colour", train),
    "linear": nf.lm("y ~ poly(x, 2) + z + colour + factor(dose)", train),
}
answers = {}
for name, model in models.items():
    model.save(HERE / f"{name}.nf")
    methods = ["predict_proba", "predict_set"] if "classifier" in name else ["predict_interval"]
    answers[name] = {method: getattr(model, method)(new).tolist() for method in ["predict", *methods]}
new.write_csv(HERE / "new.csv")
(HERE / "answers.json").write_text(json.dumps(answers) + "\n")
