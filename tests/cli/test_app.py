import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import nearfit as nf
from nearfit.models.settings import CHOICES
from nearfit.runtime import progress

PROGRAM = [sys.executable, "-m", "nearfit"]
HEAVY = {"numpy", "polars", "numba", "scipy", "sklearn", "matplotlib", "pandas", "rich"}
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pipes")


def libraries_loaded_by(code):
    script = f"import sys, nearfit\n{code}\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_importing_and_help_load_nothing_heavy():
    loaded = libraries_loaded_by("from nearfit.cli import run; assert run(['fit', '--help']) == 0")
    assert not loaded & {*HEAVY, "pydantic"}


def test_predict_loads_neither_scikit_learn_nor_matplotlib():
    runs = (
        f"assert run(['predict', '{m}', 'auto.csv', '--interval', '0.9']) == 0"
        for m in ("cars.nf", "line.nf")
    )
    loaded = libraries_loaded_by("\n".join(["from nearfit.cli import run", *runs]))
    assert not loaded & {"sklearn", "matplotlib", "pandas"}


def test_version_and_usage(nearfit):
    assert nearfit("--version").out == f"nearfit {nf.__version__}\n"
    assert "[red]" in nearfit("[red]", status=2).err


def test_help_names_every_choice_that_the_library_has(nearfit):
    text = nearfit("fit --help").out
    kinds = [kind for family in CHOICES.values() for kind in family.named().values()]
    assert [kind for kind in kinds if kind.__module__.startswith("nearfit") and kind.name not in text] == []


def test_compiling_is_announced_once(nearfit, monkeypatch):
    def load(path, device, real=nf.load):
        for listener in progress.on_compile * 2:
            listener()
        return real(path, device)

    monkeypatch.setattr(nf, "load", load)
    assert nearfit("predict cars.nf auto.csv").err.count("Compiling") == 1


def test_a_terminal_sees_progress(nearfit, monkeypatch, small_batches):
    monkeypatch.setattr("nearfit.runtime.progress._PATIENCE_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    shown = nearfit("predict cars.nf auto.csv -o out.csv").err
    assert "Predicting" in shown
    assert "100%" in shown


@on_posix
def test_a_closed_pipe_is_quiet():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*PROGRAM, "predict", "line.nf", "auto.csv"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@on_posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_is_quiet_and_leaves_nothing(folder, stop):
    (spool := folder / "spool").mkdir()
    before = set(folder.rglob("*"))
    with subprocess.Popen(
        [*PROGRAM, "predict", "line.nf", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(spool)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        while process.poll() is None and not any(Path(spool).glob("*/input")):
            time.sleep(0.02)
        process.send_signal(stop)
        assert process.wait(30) == 128 + stop
        assert process.stderr.read().strip() == b""
    assert set(folder.rglob("*")) == before
