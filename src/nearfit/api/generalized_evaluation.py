"""A generalised linear model's predictions, in the form that `Evaluation` scores."""

from dataclasses import replace

import numpy as np

from nearfit.api.evaluation import Evaluation, _evaluation
from nearfit.io.inputs import as_table
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.options import Data
from nearfit.tables.columns import Numbers
from nearfit.validation.truth import kinds_to_read, read_truth, require_responses


def evaluate_generalized(model: GeneralizedModel, test: "Data") -> Evaluation:
    design, classes = model.design, model.response.classes
    responses = design.terms.responses
    table = as_table(test, kinds_to_read(dict(design.kinds), responses, classes) | model.kinds)
    require_responses(responses, table)
    means = model.family.mean(model.predict(table))
    if classes:
        [(_, actual)] = design.response.evaluate(design.conform(table, design.response_columns))
    else:
        actual = Numbers(model.actual(table))
        is_one_trial = model.family.name == "binomial" and len(responses) == 1
        classes = (0, 1) if is_one_trial and np.isin(actual.values[~actual.missing], (0, 1)).all() else ()
    truth = read_truth(responses[:1], [actual], classes)
    if len(responses) > 1:
        truth = replace(truth, names=(f"share of {design.response.label}",))
    return _evaluation(table, truth, np.column_stack([1 - means, means] if classes else [means])[truth.rows])
