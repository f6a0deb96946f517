"""Damaged model files are refused or work; nothing but NearfitError comes out.

For a longer run: python tests/storage/test_fuzz.py SECONDS
"""

import copy
import io
import json
import random
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from itertools import count
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import nearfit as nf

pytestmark = pytest.mark.slow

_RANDOM = np.random.default_rng(0)
DATA = {
    "y": _RANDOM.uniform(1, 9, 40),
    "x": _RANDOM.uniform(1, 2, 40),
    "gaps": np.where(np.arange(40) % 9, _RANDOM.normal(size=40), np.nan),
    "day": np.datetime64("2024-01-01") + _RANDOM.integers(0, 99, 40),
    "colour": _RANDOM.choice(["red", "blue"], 40),
    "gappy": np.where(np.arange(40) % 7, 1.0, np.nan),
    "z": _RANDOM.normal(size=40),
    "is_new": _RANDOM.random(40) < 0.5,
    "g": _RANDOM.choice(["a", "b", "c"], 40),
    "flag": _RANDOM.random(40) < 0.5,
    "w": _RANDOM.uniform(0.5, 2, 40),
    "vector": _RANDOM.normal(size=(40, 3)),
}
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    39,
    41,
    2**31,
    2**63,
    10**400,
    0.5,
    -1e308,
    1e308,
    1e-320,
    "",
    "x",
    "`",
]
ODD_VALUES += [
    [],
    [[]],
    {},
    {"float": "nan"},
    {"float": "inf"},
    {"array": 0},
    "\ud800",
    "log(g)",
    "poly(x, 3)",
]
ODD_NUMBERS = [0, -1, -2, 1, 3, 40, 2**31 - 1, np.nan, np.inf, 1e300, -1e308, 1e-320]


def sound_files(folder):
    models = [
        nf.knn("y ~ x + log(w) + gaps + day + g", DATA, k="auto", weights="tricube"),
        nf.knn("g ~ x + flag", DATA, k=3, sample_weight="w"),
        nf.knn("y ~ x + gaps", DATA, k=5, aggregate=nf.Quantile(0.3), groups="g"),
        nf.knn("y ~ x + g + gaps", DATA),
        nf.knn("ordered(g) ~ vector + geo(x, w)", DATA, radius=1.5, keep="flag", class_weight="balanced"),
        nf.knn("y ~ x + g", DATA, k=9, metric="mahalanobis", aggregate=nf.LocalPolynomial()).remove([3]),
        nf.lm("log(y) ~ poly(x, 2) * g + scale(gaps) + flag + day + offset(w)", DATA, weights="w"),
        nf.glm("flag ~ ns(x, 2) + bs(y) + month(day)", DATA, "binomial"),
    ]
    for position, model in enumerate(models):
        model.save(folder / f"{position}.nf")
    kept = [
        Path(__file__).with_name("format_1") / f"{name}.nf"
        for name in ("automatic_regressor", "textbook_classifier")
    ]
    return [path.read_bytes() for path in (*sorted(folder.glob("*.nf")), *kept)]


def places(node):
    """Every container in a JSON tree, once for each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def mutated_bytes(content, rng):
    start = rng.randrange(len(content))
    return (
        content[:start]
        + rng.randbytes(rng.choice([0, 1, 1, 4]))
        + content[start + rng.choice([1, 1, 4, 99]) :]
    )


def mutated_json(content, rng):
    tree = json.loads(content)
    everywhere = list(places(tree))
    holder, key = rng.choice(everywhere)
    alike = [other[at] for other, at in everywhere if at == key or type(other[at]) is type(holder[key])]
    move = rng.random()
    if move < 0.15:
        del holder[key]
    elif move < 0.25 and isinstance(holder, list):
        holder.append(holder[key])
    else:
        holder[key] = copy.deepcopy(rng.choice(alike if move < 0.65 else ODD_VALUES))
    return json.dumps(tree).encode()


def mutated_array(content, rng):
    array = np.load(io.BytesIO(content))
    if array.size and rng.random() < 0.7:
        where = rng.choice([rng.randrange(array.size), slice(None)])
        array.flat[where] = np.array(rng.choice(ODD_NUMBERS)).astype(array.dtype)
    else:
        array = rng.choice([array[1:], array[:0], array[::-1], array[None], array.ravel(), array.sum()])
    np.save(buffer := io.BytesIO(), np.asarray(array, order="C"))
    return buffer.getvalue()


def mutated(content, rng):
    """Most changes are made inside the zip, where its checksums would otherwise stop them."""
    if rng.random() < 0.1:
        return mutated_bytes(content, rng)
    with ZipFile(io.BytesIO(content)) as old:
        members = {name: old.read(name) for name in old.namelist()}
    name = "model.json" if rng.random() < 0.6 else rng.choice(list(members))
    mutate = mutated_bytes if rng.random() < 0.15 else mutated_json if name == "model.json" else mutated_array
    members[name] = mutate(members[name], rng)
    with ZipFile(buffer := io.BytesIO(), "w") as new:
        for name, member in members.items():
            new.writestr(name, member)
    return buffer.getvalue()


def uses(model):
    yield from (lambda: repr(model), lambda: json.dumps(model.to_dict(), allow_nan=False))
    yield from (lambda: model.predict(DATA), lambda: model.predict_interval(DATA, 0.8))
    yield lambda: repr(model.evaluate(DATA))
    if hasattr(model, "explain"):
        yield from (lambda: model.explain(DATA), lambda: model.predict_table(DATA, 0.8))
        yield lambda: model.add(DATA).remove([0]).predict(DATA)
        yield lambda: repr(model.tuning) if not model.core.is_automatic else None
    else:
        yield from (
            lambda: repr(model.summary("hc3")),
            model.anova,
            model.influence,
            model.confint,
            model.vif,
        )


def loads_and_works(files, seed, path):
    rng = random.Random(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # absurd numbers may overflow
        path.write_bytes(mutated(rng.choice(files), rng))
        try:
            model = nf.load(path)
        except nf.NearfitError:
            return False
        for use in uses(model):
            with suppress(nf.NearfitError):
                use()
    return True


def test_a_damaged_file_is_refused_or_works(tmp_path):
    files = sound_files(tmp_path)
    n_loaded = sum(loads_and_works(files, seed, tmp_path / "damaged.nf") for seed in range(300))
    assert 20 < n_loaded < 200


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        files, n_loaded, n_failed = sound_files(Path(name)), 0, 0
        deadline = time.monotonic() + float(sys.argv[1])
        for seed in count():
            try:
                n_loaded += loads_and_works(files, seed, Path(name, "damaged.nf"))
            except Exception as error:
                n_failed += 1
                place = [
                    frame
                    for frame in traceback.extract_tb(error.__traceback__)
                    if "nearfit" in frame.filename
                ]
                print(
                    f"seed {seed}: {error!r:.100} at {place[-1].filename}:{place[-1].lineno}"
                    if place
                    else error
                )
            if time.monotonic() > deadline:
                break
        print(f"{seed + 1:,} files, {n_loaded:,} loaded and used, {n_failed:,} failures")
        sys.exit(n_failed > 0)
