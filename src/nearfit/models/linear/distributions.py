"""Student's t and Fisher's F, from scipy.special: scipy.stats takes many times as long to import."""

from numbers import Real
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError


def t_p_value(t: Floats, df: int) -> Floats:
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(t))


def f_p_value(f: Any, df_top: Any, df_bottom: int) -> Any:
    from scipy.special import fdtrc

    return fdtrc(df_top, df_bottom, f)


def t_multiplier(level: float, df: int) -> float:
    """How many standard errors reach from the middle to the end of an interval."""
    from scipy.special import stdtrit

    if not isinstance(level, Real) or not 0 < level < 1:
        raise NearfitError(f"level={level!r} is not a share between 0 and 1. For 95%, give 0.95.")
    return float(-stdtrit(df, (1 - level) / 2))
