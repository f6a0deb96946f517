"""Calls a function in a fresh process that has loaded one library and no other.

A worker imports its library once, and forks for each call. So a call starts in milliseconds, its
crash costs nothing, and no thread is left spinning while the next library runs.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle


class Unfinished(Exception):
    """A call gave no answer; the message says why."""


class TooSlow(Unfinished):
    """A call was stopped, or never begun, because it would take too long. Nothing is wrong with it."""


@dataclass(frozen=True)
class Library:
    modules: tuple[str, ...]
    environment: tuple[tuple[str, str], ...] = ()
    start: Callable[[], object] | None = None  # slow set-up that a fork can inherit
    is_ours: bool = False
    compiles: bool = False  # as it runs

    def load(self):
        for module in (*self.modules, "benchmarks.timing"):
            import_module(module)
        if self.start:
            self.start()

    def call(self, function, *arguments):
        worker = _worker(self)
        worker.send_bytes(cloudpickle.dumps((function, arguments)))
        reply = worker.recv()
        if isinstance(reply, Unfinished):
            raise reply
        return reply


def scratch():
    """The folder that calls run in. It is removed at exit."""
    return Path(_scratch().name)


@contextmanager
def deadline(seconds):
    """End the process when time is up. A Python handler would have to wait for native code to return."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@cache
def _scratch():
    return TemporaryDirectory(prefix="nearfit-bench-")


@cache
def _worker(library):
    # Not a daemon of multiprocessing, in which joblib would hold scikit-learn to one thread.
    near, far = Pipe()
    code = f"from benchmarks.workers import serve; serve({far.fileno()})"
    environment = os.environ | dict(library.environment) | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.Popen([sys.executable, "-c", code], cwd=scratch(), env=environment, pass_fds=[far.fileno()])
    near.send(library)
    return near


def serve(descriptor):
    """Answer calls until the benchmark ends."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    connection = Connection(descriptor)
    library = connection.recv()
    with suppress(Exception):  # each call will meet the same fault, and report it
        library.load()
    with suppress(EOFError, ConnectionError):
        while request := connection.recv_bytes():
            if not (child := os.fork()):
                _answer(request, library, connection)
            if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                connection.send(
                    TooSlow("cut off") if code == -signal.SIGALRM else Unfinished(f"crashed ({code})")
                )


def _answer(request, library, connection):
    try:
        function, arguments = pickle.loads(request)
        connection.send(function(*arguments))
    except Unfinished as reason:
        connection.send(reason)
    except (Exception, SystemExit) as error:
        if library.is_ours:
            traceback.print_exception(error)
        connection.send(Unfinished(f"failed ({type(error).__name__}: {' '.join(str(error).split())[:80]})"))
    finally:
        os._exit(0)
