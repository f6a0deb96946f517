"""The automatic model: learned column weights, local fits, and a blend of the best."""

from nearfit.models.automatic.learning import learn_blend

__all__ = ["learn_blend"]
