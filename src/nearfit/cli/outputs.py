"""Refusing a bad output path before the work, and not after it."""

import os
from collections.abc import Sequence

from nearfit.errors import NearfitError


def check_outputs(inputs: Sequence[str], *files: str | None, plot: str | None = None) -> None:
    from nearfit.io import check_not_an_input, check_writable

    paths = [path for path in (*files, plot) if path is not None]
    if "-" in paths:
        raise NearfitError("Only a table can go to standard output. Give a file's name in place of -.")
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise NearfitError(f"Two outputs would both be {paths[-1]}. Give each a name of its own.")
    for path in paths:
        check_not_an_input(path, inputs)
        check_writable(path)
    if plot is not None:
        from nearfit.presentation.plots.canvas import FORMATS

        if not plot.lower().endswith(tuple(f".{suffix}" for suffix in FORMATS)):
            raise NearfitError(f"--plot {plot!r} names no format. End it in .{', .'.join(FORMATS)}.")
