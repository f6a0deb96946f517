"""The automatic model's local fit: a slope and a bend for each of the columns that matter most."""

from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats
from nearfit.neighbors.design import Basis, basis_of
from nearfit.neighbors.local import LocalCurve
from nearfit.neighbors.transform import Transform

MAX_SLOPES, MAX_BENDS = 64, 16


def curve_through(matrix: Floats, transform: Transform, ridges: tuple[float, ...]) -> LocalCurve:
    columns, levels, scale, *_ = basis_of(transform, degree=1)
    values = matrix[:: len(matrix) * len(columns) // 2**18 + 1, columns]
    terms = np.where(np.isnan(levels), values - transform.centre[columns], values == levels) * scale
    kept = np.argsort(-terms.std(axis=0), kind="stable")[:MAX_SLOPES]
    # A term of two values has no bend.
    can_bend = ((terms > terms.min(axis=0)) & (terms < terms.max(axis=0))).any(axis=0)[kept]
    kept = np.r_[kept[can_bend], kept[~can_bend]]
    return LocalCurve(
        Basis(columns[kept], levels[kept], scale[kept], 0, min(MAX_BENDS, int(can_bend.sum()))), ridges
    )


def blended(curve: LocalCurve, shares: Floats) -> LocalCurve:
    """With only the ridges that have a share."""
    ridges, parts = np.array(curve.ridges)[shares > 0], shares[shares > 0] / shares.sum()
    return replace(curve, ridges=tuple(ridges.tolist()), shares=tuple(parts.tolist()))
