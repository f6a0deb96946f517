"""The command line, timed as whole processes."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cases import Race, Study
from benchmarks.entrants import Entrant, ours
from benchmarks.results import Figure
from benchmarks.synthetic import as_frames, supervised
from benchmarks.timing import timed
from benchmarks.workers import Library, Unfinished, scratch

NEARFIT = Path(sys.executable).with_name("nearfit")
AUTO = Path(__file__).parents[2] / "examples" / "auto.csv"
FIT = (NEARFIT, "fit", "train.csv", "y", "-k", "10", "-o", "model.nf")
PREDICT = (NEARFIT, "predict", "model.nf", "new.csv", "-o", "out.csv")
SCRIPT = """
import pandas as pd
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

train, new = pd.read_csv("train.csv"), pd.read_csv("new.csv")
model = make_pipeline(StandardScaler(), KNeighborsRegressor(10, n_jobs=-1))
model.fit(train.drop(columns="y"), train["y"])
new.assign(prediction=model.predict(new)).to_csv("out.csv", index=False)
"""


def cases(options):
    def race(name, n_rows, n_queries, our_entrant, rival_name, code, target):
        rival = Entrant(rival_name, Library(()), partial(_python, code), _write_files)
        task = partial(_task, n_rows, n_queries, options.shrink)
        return Race(name, task, our_entrant, lambda task: [rival], target)

    yield Study("--help", _help)
    predict_alone = ours(_fit_and_predict, convert=_write_files, times_build=False)
    yield race(
        "small predict", 400, 100, predict_alone, "import sklearn.neighbors", "import sklearn.neighbors", 1
    )
    both = ours(_fit_and_predict, convert=_write_files)
    yield race("CSV to CSV, 100k × 4, 1M queries", 10**5, 10**6, both, "pandas and scikit-learn", SCRIPT, 5)
    for model, settings in (("textbook", ("-k", "5")), ("automatic", ())):
        name = f"compiling in the first fit, {model}"
        yield Study(name, partial(_compiling, name, settings))


def _task(n_rows, n_queries, shrink):
    return as_frames(supervised(n_rows, 4, n_queries, shrink), n_levels=0)


def _run(*command, folder=None, **environment):
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise Unfinished(f"failed ({done.stderr.strip().rpartition(os.linesep)[2]})")


def _write_files(task):
    import polars as pl

    for name, frame in (("train.csv", task.X), ("new.csv", task.Q)):
        pl.from_pandas(frame).write_csv(name, float_precision=6)
    return task


def _fit_and_predict(task):
    _run(*FIT)
    return lambda Q: _run(*PREDICT)


def _python(code, task):
    return lambda Q: _run(sys.executable, "-c", code)


def _help():
    return [Figure("--help", min(timed(_run, NEARFIT, "--help")[0] for _ in range(5)), "s", most=0.3)]


def _compiling(name, settings):
    command = (NEARFIT, "fit", AUTO, "mpg ~ . - name", *settings, "-o", "cars.nf")
    with TemporaryDirectory() as empty:
        cold, warm = (
            timed(partial(_run, *command, folder=scratch(), NUMBA_CACHE_DIR=empty))[0] for _ in range(2)
        )
    return [Figure(name, cold - warm, "s", most=10, note=f"{cold:.1f} s, and then {warm:.1f} s")]
