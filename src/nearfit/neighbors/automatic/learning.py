"""Learning the views of the automatic model."""

from dataclasses import replace

from nearfit.data.encoding import Encoding
from nearfit.neighbors.aggregators import Mean
from nearfit.neighbors.ensemble import Pools, View
from nearfit.neighbors.kernels import Tricube
from nearfit.neighbors.rule import Rule
from nearfit.neighbors.sample import Sample
from nearfit.neighbors.scaling import learn_axes
from nearfit.neighbors.tuning import choose_k
from nearfit.search.metrics import Euclidean


def learn_views(sample: Sample, encoding: Encoding) -> tuple[View, ...]:
    axes, rule = learn_axes(sample.matrix, encoding, "standard", Euclidean()), Rule(1, Tricube(), Mean())
    if len(sample) > 1:
        rule = replace(rule, k=choose_k(Pools(sample, Euclidean(), axes), rule).best_k)
    return (View(Euclidean(), axes, (rule,)),)
