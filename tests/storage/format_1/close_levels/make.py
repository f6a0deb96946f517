"""Made models with two levels that print alike, which format 1 kept apart. Never make them again."""

import json
from pathlib import Path

import numpy as np
import polars as pl

import nearfit as nf

HERE = Path(__file__).parent

x = np.random.default_rng(0).normal(size=24).round(2)
train = pl.DataFrame(
    {"dose": [0.3, 0.1 + 0.2, 0.5, 0.7] * 6, "x": x, "y": np.tile([1, 5, 9, 13], 6) + x / 10}
)
new = train[:4]
models = {"linear": nf.lm("y ~ factor(dose)", train), "textbook": nf.knn("y ~ factor(dose) + x", train, 2)}
for name, model in models.items():
    model.save(HERE / f"{name}.nf")
new.write_parquet(HERE / "new.parquet")
answers = {name: {"predict": model.predict(new).tolist()} for name, model in models.items()}
(HERE / "answers.json").write_text(json.dumps(answers) + "\n")
