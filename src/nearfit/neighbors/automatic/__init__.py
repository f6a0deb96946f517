"""The automatic model: learned column weights, local fits, and a blend of the best."""

from nearfit.neighbors.automatic.learning import learn_views

__all__ = ["learn_views"]
