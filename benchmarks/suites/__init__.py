"""A suite is a function from the command's options to cases."""

from benchmarks.suites import (
    accuracy,
    boosting,
    commands,
    gpu,
    graph,
    hardware,
    jobs,
    linear,
    models,
    search,
    text,
)

SUITES = {
    "headline": search.headline,
    "search": search.euclidean,
    "large": search.large,
    "wide": search.wide,
    "graph": graph.cases,
    "graph-million": graph.million,
    "gpu": gpu.cases,
    "few": search.few,
    "radius": search.radius_and_sparse,
    "awkward": search.awkward,
    "metrics": search.metrics,
    "estimators": models.estimators,
    "features": models.features,
    "tuning": models.tuning,
    "jobs": jobs.cases,
    "linear": linear.cases,
    "automatic": models.automatic,
    "accuracy": accuracy.cases,
    "catboost": boosting.cases,
    "text": text.cases,
    "cli": commands.cases,
    "threads": search.threads,
    "hardware": hardware.cases,
}
MEAN_TARGETS = {"headline": 2.5, "search": 4, "large": 5, "graph": 1, "gpu": 15}
AVX2_MEAN_TARGETS = {"large": 4}  # in their place, wherever AVX-512 is not in use
