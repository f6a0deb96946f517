"""The range that the automatic model keeps its predictions in, which follows its rows when they change."""

from dataclasses import replace

from nearfit.data.splitter import Splitter
from nearfit.models.automatic.rules import Closeness
from nearfit.neighbors.blend import Blend


def with_limits(blend: Blend, splitter: Splitter) -> Blend:
    """Wild targets do not widen the range, and get no weight."""
    limits = splitter.tame.range_of(lambda rows: rows.targets)
    view = blend.views[0]
    if not isinstance(kernel := view.rules[0].kernel, Closeness):
        return replace(blend, limits=limits)
    rule = replace(view.rules[0], kernel=replace(kernel, tame=None if splitter.wild is None else limits))
    return Blend((replace(view, rules=(rule,)),), limits)
