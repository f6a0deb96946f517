"""This package is the command line, which turns arguments into calls of the library and prints the results.

The modules that declare commands and flags import nothing heavy at the top, so that `--help` is instant.
They are `app`, `flags`, `fitting`, `saved_models` and `unsupervised`. A command that streams rows imports
the module that does its work when it runs: `predictions`, `explanations` or `searching`.
"""

import gc
import io
import signal
import sys

from nearfit.cli.app import run


def main() -> None:
    """Run the `nearfit` program. What only a whole process may do is here; tests call `run`."""
    # Python would die on the spot, and leave its temporary files behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing Numba makes a great many objects and no garbage, so collecting is time wasted, at exit too.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    if "triton" not in sys.modules:  # which would report its frozen objects as leaks
        gc.freeze()
    sys.exit(status)
