"""The t, F and chi-squared distributions, from scipy.special: scipy.stats is slow to import."""

from numbers import Real
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import bad_value


def t_p_value(t: Floats, df: float) -> Floats:
    """Return two-sided p-values. With infinite degrees of freedom, they are the normal distribution's."""
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(t))


def f_p_value(f: Any, df_top: Any, df_bottom: int) -> Any:
    from scipy.special import fdtrc

    return fdtrc(df_top, df_bottom, f)


def chi_squared_p_value(statistics: Floats, df: Floats) -> Floats:
    from scipy.special import chdtrc

    return chdtrc(df, statistics)


def t_multiplier(level: float, df: float) -> float:
    """Return how many standard errors reach from the middle to the end of an interval."""
    from scipy.special import stdtrit

    if not isinstance(level, Real) or not 0 < level < 1:
        raise bad_value("level", level, "is not a share between 0 and 1. For 95%, give 0.95.")
    return float(-stdtrit(df, (1 - level) / 2))
