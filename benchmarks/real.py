"""Real tables, from the user's folders and from installed packages."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.entrants import Task
from benchmarks.synthetic import shrunk

_HEADLINE_TARGETS = {"diamonds.parquet": "price", "letter.parquet": "lettr"}
_FASHION_FILES = ("train-images-idx3-ubyte.gz", "t10k-images-idx3-ubyte.gz")
_FASHION_QUERIES = 5000


@dataclass(frozen=True)
class Real:
    name: str
    load: Callable[[], tuple[np.ndarray, np.ndarray]]

    def task(self, shrink):
        X, Q = (rows[: shrunk(len(rows), shrink)] for rows in self.load())
        dtype = np.float32 if X.dtype == np.float32 else float
        return Task(np.ascontiguousarray(X, dtype), np.ascontiguousarray(Q, dtype))


def headline_tables(folders):
    return [
        Real(path.stem, partial(_parquet, path, _HEADLINE_TARGETS[name]))
        for name, path in _parquet_files(folders).items()
        if name in _HEADLINE_TARGETS
    ]


def wide_tables(folders):
    fashion = [folder for folder in folders if all((folder / name).exists() for name in _FASHION_FILES)]
    vectors = [
        Real(path.stem, partial(_vectors, path)) for folder in folders for path in folder.glob("*.npy")
    ]
    return [*(Real("Fashion-MNIST", partial(_fashion, folder)) for folder in fashion[:1]), *vectors]


def other_tables(folders):
    bundled = [Real("digits", _digits), *(Real(n, partial(_statsmodels, n)) for n in ("randhie", "fair"))]
    files = _parquet_files(folders)
    return bundled + [
        Real(path.stem, partial(_parquet, path))
        for name, path in files.items()
        if name not in _HEADLINE_TARGETS
    ]


def _parquet_files(folders):
    """Of files with one name, the largest."""
    paths = [path for folder in folders for path in folder.glob("*.parquet")]
    return {path.name: path for path in sorted(paths, key=lambda path: path.stat().st_size)}


def _parquet(path, target=None):
    import pandas as pd

    frame = pd.read_parquet(path).drop(columns=target or [])
    for name in frame.columns.difference(frame.select_dtypes("number").columns):
        frame[name] = frame[name].astype("category").cat.codes
    return _standardised_split(frame.fillna(frame.median()).to_numpy(float))


def _vectors(path):
    rows = np.load(path)
    return np.split(rows, [len(rows) * 4 // 5])


def _digits():
    from sklearn.datasets import load_digits

    return _standardised_split(load_digits().data)


def _statsmodels(name):
    return _standardised_split(
        import_module(f"statsmodels.datasets.{name}").load_pandas().exog.to_numpy(float)
    )


def _fashion(folder):
    train, test = (
        np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=16).reshape(-1, 784)
        for name in _FASHION_FILES
    )
    return train, test[:_FASHION_QUERIES]  # pixels share one scale already


def _standardised_split(rows):
    spread = rows.std(axis=0)
    rows = np.random.default_rng(0).permutation((rows - rows.mean(axis=0)) / np.where(spread > 0, spread, 1))
    return np.split(rows, [len(rows) * 4 // 5])
