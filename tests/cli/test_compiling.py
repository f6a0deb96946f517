import pytest

from nearfit.cli import workload
from nearfit.runtime import caching
from tests.search.children import output_of

EVERY_KERNEL = """
    import importlib, pkgutil, nearfit
    from nearfit.cli import compiling
    from nearfit.runtime.caching import Cache

    compiling.compile()
    kernels = {}
    for found in pkgutil.walk_packages(nearfit.__path__, "nearfit."):
        source = found.module_finder.find_spec(found.name).loader.get_source(found.name)
        if "@kernel" in source:
            for value in vars(importlib.import_module(found.name)).values():
                if type(value).__name__ == "CPUDispatcher" and isinstance(value._cache, Cache):
                    kernels[f"{value.py_func.__module__}.{value.py_func.__name__}"] = value
    print("unused:", *sorted(name for name, kernel in kernels.items() if not kernel.signatures), len(kernels))
"""
# These share no data and few options with the command's own jobs.
USERS_JOBS = """
    import tempfile, warnings
    import numpy as np, pandas as pd, nearfit as nf
    from scipy import sparse
    from nearfit.runtime.caching import Cache

    warnings.simplefilter("ignore")
    Cache.save_overload = lambda self, signature, compiled: print(self._stem, signature)
    rng = np.random.default_rng(1)

    for n_rows, width in ((50, 2), (3000, 8), (50_000, 2), (30_000, 64)):
        for dtype in (np.float32, np.float64):
            X = rng.normal(size=(n_rows, width)).astype(dtype)
            X += 5 * rng.normal(size=(20, width))[rng.integers(20, size=n_rows)]
            y = X[:, 0] + rng.normal(size=n_rows)
            for rows in (X, np.asfortranarray(X), pd.DataFrame(X)):
                nf.Index(rows).query(rows[:1000], 5)
                nf.KNNRegressor(5).fit(rows, y).predict(rows[:1000])
            nf.Index(X, "manhattan").query(X[:500], 5)
            nf.Index(X, "cosine").query(X[:500], 5)
            nf.Index(X).within(X[:500], 0.2)
            nf.KNNClassifier(5, weights="distance").fit(X, y > 0).predict_proba(X[:1000])
            nf.KNeighborsTransformer(n_neighbors=15, scale=False).fit_transform(X)
            nf.NearestNeighbors(radius=0.1).fit(X).radius_neighbors(X[:500])
            nf.LocalOutlierFactor().fit(X[:3000])
            nf.KNNImputer().fit_transform(np.where(rng.random(X.shape) < 0.05, np.nan, X)[:5000])
            shape = min(n_rows, 3000), 2000
            words = sparse.random_array(shape, density=0.01, dtype=dtype, format="csr", rng=0)
            nf.NearestNeighbors(metric="cosine").fit(words).kneighbors()

    with tempfile.TemporaryDirectory() as folder:
        for formula, file in (("mpg", "auto"), ("species", "penguins"), ("default", "default")):
            table = nf.read_table(f"examples/{file}.csv")
            for k in (None, 7, "auto"):
                fitted = nf.knn(formula, table, k)
                fitted.save(f"{folder}/model.nf")
                for model in (fitted, nf.load(f"{folder}/model.nf")):
                    model.predict(table)
                    model.explain(table[:2])
                    model.evaluate(table)
            near = nf.Neighbors(table)
            near.impute(table), near.outliers(), near.match(np.arange(len(table)) % 9 == 0)
    nf.knn("mpg ~ weight", "examples/auto.csv", radius=0.5).predict_interval("examples/auto.csv")
    nf.knn("mpg ~ weight", "examples/auto.csv", 5, same="origin").predict("examples/auto.csv")
    nf.Neighbors("examples/auto.csv", "~ text(name)").query({"name": ["ford pinto"]})
    nf.lm("mpg ~ horsepower * weight", "examples/auto.csv").summary()
    nf.glm("default ~ balance", "examples/default.csv", family="binomial").summary()
"""


@pytest.mark.slow
def test_every_kernel_is_compiled_and_ordinary_jobs_then_compile_nothing(tmp_path):
    empty = tmp_path / "kernels"
    words = output_of(EVERY_KERNEL, NUMBA_CACHE_DIR=empty)
    (folder,) = empty.iterdir()
    *unused, n_kernels = words[words.index("unused:") + 1 :]
    assert unused == [], "Add a job that calls these to cli/workload.py."
    assert str(folder) in words
    assert len(list(folder.iterdir())) >= int(n_kernels) > 40
    assert " ".join(output_of(USERS_JOBS, NUMBA_CACHE_DIR=empty)) == ""


@pytest.fixture
def jobs(monkeypatch):
    """Stand in for the command's jobs, and record that they were run."""
    calls = []
    monkeypatch.setattr(workload, "run_every_job", lambda: calls.append(True))
    monkeypatch.setattr(caching, "failures", [])
    return calls


def test_it_prints_the_folder(nearfit, jobs):
    assert nearfit("compile").out.endswith(f" in {caching.writable_folder()}\n")
    assert jobs == [True]


def test_it_refuses_at_once_if_no_folder_can_be_written(nearfit, jobs, monkeypatch, folder):
    beneath_a_file = folder / "auto.csv" / "cache"  # which stops even root
    monkeypatch.setattr(caching, "candidate_folders", lambda: [beneath_a_file])
    monkeypatch.setattr(caching, "writable_folder", caching.writable_folder.__wrapped__)
    message = nearfit("compile", status=1).err
    assert str(beneath_a_file) in message and "Set NUMBA_CACHE_DIR" in message
    assert jobs == []


def test_it_fails_if_a_kernel_could_not_be_saved(nearfit, jobs):
    caching.failures.append("No space left on device")
    assert "No space left on device" in nearfit("compile", status=1).err
