"""The compiled passes against a plain float64 network, whose own gradient is checked by finite differences.

Training departs from the gradient of one fixed loss in two ways, and the plain network states both:

- For numbers, the estimates' own squared error is divided by the predictions' squared error, and that
  divisor counts as a constant.
- The forward pass has (1 − x/256)²⁵⁶ in place of exp(−x), but the backward pass puts the resulting weights
  into the exact softmax's gradient. So the plain network takes its `decay` as an argument. With the exact
  decay its gradient must equal finite differences, and with the stand-in it must equal the kernels'.
  Further tests bound how far the kernels' gradient is from the true one of either decay.
"""

from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import nearfit as nf
from nearfit.models.automatic import config
from nearfit.models.automatic.additive import Additive
from nearfit.models.automatic.additive_terms import as_scipy
from nearfit.models.automatic.binning import Binning
from nearfit.models.automatic.inputs import inputs_of
from nearfit.models.automatic.losses import CorrectedOdds, SquaredError, Vote
from nearfit.models.automatic.network import HIDDEN, SOFTNESS
from nearfit.models.automatic.passes import Parameters, Workspace, forward
from nearfit.models.automatic.rows import Fold, LearningRows
from nearfit.models.automatic.selection import Selection
from nearfit.models.automatic.sparse import STRIDE
from nearfit.models.automatic.trainer import Trainer

N_ROWS = 120
WHOLE_BATCH, PADDED_BATCH, TINY_BATCH = 64, 41, 12
L1_SHARPNESS = 20
DISTANCE_FLOOR = 1e-3  # is added to each squared distance
# Squared distances come from float32 dot products, which err by about 1e-5. Between equal rows, of which
# the table has many, the root of the floor makes that about 2e-4 of distance, and so of a weight.
FLOAT32_ERROR = 5e-4

WEIGHTED_GROUPS = {"sample_weight": "weight", "groups": "group"}
# The response, the style, the options of `nf.knn`, and the loss that they lead to.
CASES = {
    "number, fine": ("y", config.FINE, {}, SquaredError),
    "number, coarse, weighted groups": ("y", config.COARSE, WEIGHTED_GROUPS, SquaredError),
    "two numbers, fine, weighted groups": ("cbind(y, z)", config.FINE, WEIGHTED_GROUPS, SquaredError),
    "two classes, coarse": ("two", config.COARSE, {}, CorrectedOdds),
    # Nine estimates take the outputs into a second vector.
    "nine classes, coarse, weighted groups": ("nine", config.COARSE, WEIGHTED_GROUPS, CorrectedOdds),
    "three classes, fine, weighted groups": ("three", config.FINE, WEIGHTED_GROUPS, Vote),
}


def small_table():
    """Return a table whose columns have few values, so that the networks have few inputs."""
    rng = np.random.default_rng(0)
    size, flag = rng.integers(4, size=N_ROWS) ** 1.5, rng.integers(2, size=N_ROWS)
    colour = rng.choice(list("pqr"), N_ROWS)
    y = size * flag + (colour == "q") + rng.normal(size=N_ROWS)
    ranks = y.argsort().argsort()
    return {
        "size": size,
        "flag": flag,
        "colour": colour,
        "weight": rng.uniform(0.2, 3, N_ROWS),
        "group": rng.integers(15, size=N_ROWS),
        "y": y,
        "z": size + rng.normal(size=N_ROWS),
        "two": (ranks * 2 // N_ROWS).astype(str),
        "three": (ranks * 3 // N_ROWS).astype(str),
        "nine": (ranks * 9 // N_ROWS).astype(str),
    }


def new_trainer(response, style, options, rng):
    """Return an untrained network, and the random additive model that it starts from."""
    core = nf.knn(f"{response} ~ size + flag + colour", small_table(), k=3, **options).core
    learning = LearningRows(core.source.sample(N_ROWS), core.encoder)
    selection = Selection(learning.columns, {})
    binning = Binning(learning, [selection])
    expanded = binning.expanded
    fold = Fold(learned=learning.rows.numbers[:-20], scored=learning.rows.numbers[-20:])
    additive = rng.normal(0, 0.5, (binning.basis.n_bins + 1, learning.n_estimates))
    inputs = inputs_of(learning, binning, selection, additive[:-1], style)
    by_row = as_scipy(expanded, binning.basis.n_bins) @ additive[:-1] + additive[-1]
    fitted = Additive(additive[:-1], additive[:0], additive[-1], by_row)
    return Trainer(learning, expanded, fold, fitted, inputs, style, seed=1), additive


@cache
def prepared(case):
    """Return a case's trainer and additive model, with the parameters moved to where every term counts."""
    response, style, options, loss = CASES[case]
    rng = np.random.default_rng(1)
    trainer, additive = new_trainer(response, style, options, rng)
    assert isinstance(trainer.loss, loss)
    for block in trainer.parameters:  # some start at 0, which would hide the gradients behind them
        block += rng.normal(0, 0.1, block.shape)
    trainer.parameters.gates[0] = -0.04  # where the penalty is curved
    return trainer, additive


def exact_decay(x):
    return np.exp(-x)


def kernel_decay(x):
    return (1 - np.minimum(x, 25) / 256) ** 256


def softmax(logits):
    raised = np.exp(logits - logits.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def through_softmax(shares, by_share):
    """Return the gradient by a softmax's logits, from the gradient by its shares."""
    return shares * (by_share - (shares * by_share).sum(axis=1, keepdims=True))


def dense(sparse, n_columns):
    shape = len(sparse.starts) - 1, n_columns
    return csr_array((sparse.values, sparse.columns, sparse.starts), shape).toarray().astype(float)


# Each plain loss has its `value`, and its `gradients` by the neighbours' weights and by the estimates.


@dataclass
class PlainSquaredError:
    targets: np.ndarray
    row_weights: np.ndarray
    divisor: float = np.nan  # of the estimates' own error: the predictions' error, held constant

    def total(self, errors):
        return self.row_weights @ (errors**2).sum(axis=1)

    def errors(self, weights, estimates):
        return estimates + weights @ (self.targets - estimates) - self.targets

    def value(self, weights, estimates):
        own = self.total(estimates - self.targets) / self.divisor
        return (np.log(self.total(self.errors(weights, estimates))) + config.ESTIMATE_LOSS_WEIGHT * own) / 2

    def gradients(self, weights, estimates):
        errors = self.errors(weights, estimates)
        by_prediction = self.row_weights[:, None] * errors / self.total(errors)
        own = self.row_weights[:, None] * (estimates - self.targets) / self.divisor
        by_estimate = by_prediction - weights.T @ by_prediction + config.ESTIMATE_LOSS_WEIGHT * own
        return by_prediction @ (self.targets - estimates).T, by_estimate


@dataclass
class PlainCorrectedOdds:
    outcomes: np.ndarray  # one-hot
    row_weights: np.ndarray
    smoothing: float

    def parts(self, weights, estimates):
        priors = softmax(estimates)
        observed = weights @ self.outcomes + self.smoothing
        expected = weights @ priors + self.smoothing
        return priors, observed, expected, softmax(estimates + np.log(observed / expected))

    def value(self, weights, estimates):
        priors, _, _, corrected = self.parts(weights, estimates)
        logs = np.log(corrected) + config.ESTIMATE_LOSS_WEIGHT * np.log(priors)
        return -self.row_weights @ (self.outcomes * logs).sum(axis=1)

    def gradients(self, weights, estimates):
        priors, observed, expected, corrected = self.parts(weights, estimates)
        by_log_odds = self.row_weights[:, None] * (corrected - self.outcomes)
        by_observed, by_expected = by_log_odds / observed, -by_log_odds / expected
        by_weight = by_observed @ self.outcomes.T + by_expected @ priors.T
        own = self.row_weights[:, None] * (priors - self.outcomes)
        as_neighbour = through_softmax(priors, weights.T @ by_expected)
        return by_weight, by_log_odds + as_neighbour + config.ESTIMATE_LOSS_WEIGHT * own


@dataclass
class PlainVote:
    is_same_class: np.ndarray
    row_weights: np.ndarray
    smoothing: float

    def right_votes(self, weights):
        return (weights * self.is_same_class).sum(axis=1) + self.smoothing

    def value(self, weights, estimates):
        return -self.row_weights @ np.log(self.right_votes(weights))

    def gradients(self, weights, estimates):
        by_vote = -self.row_weights / self.right_votes(weights)
        return by_vote[:, None] * self.is_same_class, np.zeros_like(estimates)


class PlainNetwork:
    """A case's network on one batch, in dense float64 arrays and without padding."""

    def __init__(self, case, n_rows, decay):
        trainer, additive = prepared(case)
        layout, learning = trainer.layout, trainer.learning
        self.trainer, self.decay = trainer, decay
        self.parameters = Parameters(*(block.astype(float) for block in trainer.parameters))
        self.rows = np.random.default_rng(2).permutation(trainer.fold.learned)[:n_rows]
        self.n_padded = n_rows + -n_rows % STRIDE

        bins = dense(layout.expanded, len(additive) - 1)[self.rows]
        self.inputs = bins @ dense(layout.increments, len(self.parameters.inner)).cumsum(axis=0)
        self.additive = bins @ additive[:-1] + additive[-1]
        self.gate_of_input, self.output_scales = layout.gate_of_input, layout.output_scales.astype(float)
        self.width = len(self.output_scales) - additive.shape[1]  # of the embedding
        self.penalty = trainer.style.has_l1_gates / len(trainer.fold.learned)

        self.row_weights, self.groups = learning.rows.weights[self.rows], learning.groups[self.rows]
        self.is_seen = self.groups[:, None] != self.groups
        self.loss = self._plain_loss(learning.rows.targets[self.rows])

    def _plain_loss(self, targets):
        if isinstance(self.trainer.loss, SquaredError):
            loss, now = PlainSquaredError(targets, self.row_weights), self.forward()
            loss.divisor = loss.total(loss.errors(now.weights, now.estimates))
            return loss
        shares = self.row_weights / self.n_padded  # the mean over a batch counts its padding
        smoothing = float(self.trainer.loss.smoothing)
        if isinstance(self.trainer.loss, Vote):
            return PlainVote(targets == targets.T, shares, smoothing)
        return PlainCorrectedOdds(1.0 * (targets == np.arange(self.additive.shape[1])), shares, smoothing)

    def forward(self):
        now, width = self.parameters, self.width
        gated = self.inputs * now.gates[self.gate_of_input]
        first_layer = gated @ now.inner
        activations = first_layer[:, :HIDDEN] + now.hidden_bias
        hidden = (activations + np.sqrt(activations**2 + SOFTNESS)) / 2
        outputs = hidden @ (now.outer * self.output_scales)
        outputs[:, :width] += first_layer[:, HIDDEN : HIDDEN + width]
        estimates = outputs[:, width:] + now.additive_weight * self.additive + now.estimate_bias

        embedded = outputs[:, :width] * np.exp(now.log_inverse_temperature)
        differences = embedded[:, None] - embedded
        distances = np.sqrt((differences**2).sum(axis=2) + DISTANCE_FLOOR)
        seen = np.where(self.is_seen, distances, np.inf)
        raised = self.is_seen * self.row_weights * self.decay(seen - seen.min(axis=1, keepdims=True))
        return SimpleNamespace(
            gated=gated,
            activations=activations,
            hidden=hidden,
            outputs=outputs,
            estimates=estimates,
            embedded=embedded,
            differences=differences,
            distances=distances,
            weights=raised / raised.sum(axis=1, keepdims=True),
        )

    def objective(self):
        passed = self.forward()
        smooth_sizes = np.log(np.cosh(L1_SHARPNESS * self.parameters.gates)) / L1_SHARPNESS
        return self.loss.value(passed.weights, passed.estimates) + self.penalty * smooth_sizes.sum()

    def gradient(self):
        now, passed = self.parameters, self.forward()
        by_weight, by_estimate = self.loss.gradients(passed.weights, passed.estimates)
        by_distance = -through_softmax(passed.weights, by_weight)
        by_difference = (by_distance / passed.distances)[:, :, None] * passed.differences
        by_embedded = by_difference.sum(axis=1) - by_difference.sum(axis=0)

        by_skipped = by_embedded * np.exp(now.log_inverse_temperature)
        by_output = np.hstack([by_skipped, by_estimate])
        by_hidden = by_output @ (now.outer * self.output_scales).T
        by_activation = by_hidden * (1 + passed.activations / np.sqrt(passed.activations**2 + SOFTNESS)) / 2
        by_first_layer = np.hstack([by_activation, by_skipped, np.zeros_like(by_estimate)])
        by_input_gate = (self.inputs * (by_first_layer @ now.inner.T)).sum(axis=0)
        by_penalty = self.penalty * np.tanh(L1_SHARPNESS * now.gates)
        return Parameters(
            inner=passed.gated.T @ by_first_layer,
            hidden_bias=by_activation.sum(axis=0),
            outer=passed.hidden.T @ by_output * self.output_scales,
            gates=np.bincount(self.gate_of_input, by_input_gate) + by_penalty,
            estimate_bias=by_estimate.sum(axis=0),
            log_inverse_temperature=np.array([(by_embedded * passed.embedded).sum()]),
            additive_weight=np.array([(by_estimate * self.additive).sum()]),
        )


def finite_differences(plain, block, step=1e-5):
    """Return the objective's central difference by each entry of one block of the parameters."""
    slopes = np.empty_like(block)
    for entry, value in np.ndenumerate(block):
        block[entry] = value + step
        above = plain.objective()
        block[entry] = value - step
        below = plain.objective()
        block[entry] = value
        slopes[entry] = (above - below) / (2 * step)
    return slopes


def compiled_gradient(plain):
    for block in plain.trainer.gradient:  # so that an entry which is not written fails
        block.fill(np.nan)
    plain.trainer.find_gradient(plain.rows)
    return Parameters(*(block.copy() for block in plain.trainer.gradient))


def assert_gradients_match(actual, expected, error):
    """Allow each entry this share of its block's largest, since a small entry is a sum of large terms.

    The terms of a block with one entry can cancel too, so a block counts as a tenth of the largest at least.
    """
    sizes = [np.abs(block).max() for block in expected]
    for name, ours, theirs, size in zip(Parameters._fields, actual, expected, sizes, strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=error * max(size, max(sizes) / 10), err_msg=name)


def relative_distance(actual, expected):
    """Return the length of two gradients' difference, over the length of the second."""
    actual, expected = (np.concatenate(blocks, axis=None) for blocks in (actual, expected))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_plain_gradient_equals_finite_differences_in_every_entry(case):
    plain = PlainNetwork(case, TINY_BATCH, exact_decay)
    slopes = [finite_differences(plain, block) for block in plain.parameters]
    assert_gradients_match(plain.gradient(), slopes, 1e-6)


@pytest.mark.parametrize("n_rows", [WHOLE_BATCH, PADDED_BATCH])
@pytest.mark.parametrize("case", CASES)
def test_forward_pass_gives_the_plain_outputs_and_weights(case, n_rows):
    plain = PlainNetwork(case, n_rows, kernel_decay)
    trainer, padding = plain.trainer, (0, plain.n_padded - n_rows)
    rows = np.pad(plain.rows, padding, "edge")
    groups = np.pad(plain.groups, padding, "edge").astype(np.float32)
    row_weights = np.pad(plain.row_weights, padding).astype(np.float32)
    work = Workspace.for_batch(len(rows), len(plain.output_scales))
    forward(trainer.layout, trainer.parameters, rows, groups, row_weights, work)

    expected = plain.forward()
    assert_allclose(work.outputs[:n_rows], expected.outputs, rtol=1e-5, atol=1e-5)
    assert_allclose(work.weights[:n_rows, :n_rows], expected.weights, rtol=2 * FLOAT32_ERROR)
    assert not work.weights[:, n_rows:].any()


@pytest.mark.parametrize("n_rows", [WHOLE_BATCH, PADDED_BATCH, TINY_BATCH])
@pytest.mark.parametrize("case", CASES)
def test_compiled_gradient_equals_the_plain_one_in_every_entry(case, n_rows):
    plain = PlainNetwork(case, n_rows, kernel_decay)
    assert_gradients_match(compiled_gradient(plain), plain.gradient(), FLOAT32_ERROR)


def test_the_stand_in_for_exp_is_within_about_a_thousandth():
    # Its logarithm is about −x − x²/512, so the gap is widest at x = 2: e⁻² × 4/512.
    x = np.linspace(0, 100, 10_001)
    assert np.abs(kernel_decay(x) - exact_decay(x)).max() < 1.1e-3


@pytest.mark.parametrize("case", CASES)
def test_compiled_gradient_is_near_that_of_the_exact_softmax(case):
    exact = PlainNetwork(case, WHOLE_BATCH, exact_decay)
    assert relative_distance(compiled_gradient(exact), exact.gradient()) < 0.05


def test_compiled_gradient_is_near_the_true_slope_of_the_stand_in():
    # The stand-in's logarithm has the slope −1 / (1 − x/256), where the backward pass takes −1.
    plain = PlainNetwork("three classes, fine, weighted groups", TINY_BATCH, kernel_decay)
    slopes = [finite_differences(plain, block) for block in plain.parameters]
    assert relative_distance(compiled_gradient(plain), slopes) < 0.05


@pytest.mark.parametrize("factor", [0, 0.5])
@pytest.mark.parametrize("name", Parameters._fields)
@pytest.mark.parametrize("case", ["number, fine", "two classes, coarse"])
def test_the_comparison_notices_any_one_block_scaled_down(case, name, factor):
    plain = PlainNetwork(case, PADDED_BATCH, kernel_decay)
    gradient = compiled_gradient(plain)
    getattr(gradient, name)[:] *= factor
    with pytest.raises(AssertionError, match=name):
        assert_gradients_match(gradient, plain.gradient(), FLOAT32_ERROR)
