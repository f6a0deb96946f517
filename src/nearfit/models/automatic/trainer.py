"""One network in training: its parameters, its gradient on a batch, and its steps by Adam."""

import math

import numpy as np

from nearfit.arrays import Ints, Singles
from nearfit.models.automatic import config
from nearfit.models.automatic.additive import Additive
from nearfit.models.automatic.config import Style
from nearfit.models.automatic.inputs import Inputs
from nearfit.models.automatic.losses import Batch, CorrectedOdds, Loss, SquaredError, Vote, soft_neighbours
from nearfit.models.automatic.network import HIDDEN, Ensemble
from nearfit.models.automatic.passes import Layout, Parameters, Workspace, backward, forward
from nearfit.models.automatic.rows import Fold, LearningRows, pseudo_random
from nearfit.models.automatic.sparse import STRIDE, SparseRows
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import aligned

_L1_SHARPNESS = 20  # tanh of this times a gate stands in for its sign


def output_count(n_estimates: int) -> int:
    """Return how many outputs a network has: its embedding and its estimates, in whole vectors."""
    return math.ceil((config.EMBEDDING_WIDTH + n_estimates) / STRIDE) * STRIDE


def vote_smoothing(n_classes: int) -> float:
    """Return what is added to each class's vote, so that no class is ruled out."""
    return min(0.003, 0.03 / n_classes)


class Trainer:
    """A network that learns from one fold's training rows, starting from that fold's additive model."""

    def __init__(
        self,
        learning: LearningRows,
        expanded: SparseRows,
        fold: Fold,
        additive: Additive,
        inputs: Inputs,
        style: Style,
        seed: int,
    ) -> None:
        self.learning = learning
        self.fold = fold
        self.style = style
        self.seed = seed
        self.loss = _loss_for(learning, style)
        self.has_estimates = not isinstance(self.loss, Vote)
        self.n_steps = 0
        self._expanded = expanded
        self._inputs = inputs
        self._additive = additive
        rows, n_estimates = learning.rows, learning.n_estimates
        targets: np.ndarray = rows.targets
        if additive.trend:  # the network learns what the trend leaves
            targets = targets - additive.trend.at(rows.matrix)
        if isinstance(self.loss, CorrectedOdds):
            targets = learning.estimate_of_class[rows.labels, None]
        self._every_row = Batch(
            *(np.asarray(part, np.float32) for part in (targets, rows.weights, learning.groups))
        )

        n_bins, n_outputs = len(additive.effects), output_count(n_estimates)
        self._width = n_outputs - n_estimates  # of the embedding
        self._row_additive = additive.row_estimates.astype(np.float32)

        output_scales = np.full(n_outputs, config.OUTPUT_SCALE, np.float32)
        output_scales[self._width :] *= self.has_estimates * (1 if rows.n_classes else config.NUMBER_SCALE)
        n_inputs = len(inputs.columns)
        self.layout = Layout(
            expanded=expanded,
            increments=inputs.increments,
            every_bin=inputs.increments.every_row,
            gate_of_input=np.arange(n_inputs) if style.has_l1_gates else inputs.columns,
            output_scales=output_scales,
            is_embedding=(np.arange(n_outputs) < self._width).astype(np.float32),
            gated=inputs.increments.values.copy(),
            table=aligned((n_bins, HIDDEN + n_outputs), np.float32),
        )
        self._workspaces: dict[int, tuple[Workspace, Singles]] = {}  # by the size of the batch

        n_gates = self.layout.gate_of_input[-1] + 1
        inner, outer = (n_inputs, HIDDEN + n_outputs), (HIDDEN, n_outputs)
        self._shapes = inner, (HIDDEN,), outer, (n_gates,), (n_estimates,), (1,), (1,)
        size = math.ceil(sum(map(math.prod, self._shapes)) / STRIDE) * STRIDE
        # The rows are the parameters, their gradient, Adam's two moments, and the parameters' running mean.
        self._state = aligned((5, size), np.float32)
        self._state.fill(0)
        self._final = np.zeros(size, np.float32)
        self.parameters = self._viewed(self._state[0])
        self.gradient = self._viewed(self._state[1])
        self._initialise()

    def step(self, rows: Ints, n_planned: int) -> None:
        """Learn from one batch, on a schedule of `n_planned` steps."""
        self.find_gradient(rows)
        self.n_steps += 1
        step = self.n_steps
        pace = math.sqrt(1 - (1 - config.VARIANCE_RATE) ** step) / (1 - (1 - config.MOMENTUM_RATE) ** step)
        pace *= min(1, 2 * (1.05 - step / n_planned))  # it slows down over the second half
        rate = config.LEARNING_RATE if self.has_estimates else config.VOTE_LEARNING_RATE
        averaging = max(config.AVERAGING_RATE, min(1.0, 4 / step))
        n_weights = sum(part.size for part in self.parameters[:3])
        _adam(self._state, n_weights, pace * rate, pace * config.GATE_LEARNING_RATE, averaging)

    def find_gradient(self, rows: Ints) -> None:
        """Fill `gradient` for this batch of training rows."""
        now, gradient = self.parameters, self.gradient
        rows, batch = self._padded(rows)
        if len(rows) not in self._workspaces:
            work = Workspace.for_batch(len(rows), len(self.layout.output_scales))
            self._workspaces[len(rows)] = work, np.zeros_like(work.outputs)
        work, by_output = self._workspaces[len(rows)]

        forward(self.layout, now, rows, batch.groups, batch.weights, work)
        additive = self._row_additive[rows]
        estimates = work.outputs[:, self._width :] + now.additive_weight * additive + now.estimate_bias
        by_logit, by_estimate = self.loss.gradients(work.weights, estimates, batch)

        by_output[:, self._width :] = by_estimate
        gradient.estimate_bias[:] = by_estimate.sum(axis=0)
        gradient.additive_weight[:] = (by_estimate * additive).sum()
        gradient.gates[:] = 0
        if self.style.has_l1_gates:
            gradient.gates[:] = np.tanh(_L1_SHARPNESS * now.gates) / len(self.fold.learned)
        backward(self.layout, now, rows, by_logit, by_output, work, gradient)
        gradient.inner[self._inputs.signed, :HIDDEN] = 0

    def held_out_loss(self) -> float:
        """Return the loss of the parameters' running mean, summed over some of the fold's held-out rows."""
        if not len(self.fold.scored):
            return 0.0
        network = self._network(self._viewed(self._state[4]))
        rows, batch = self._padded(self.fold.scored[: config.CHECKED_ROWS])
        pool_rows, pool = self._padded(self.fold.learned[: config.CHECK_NEIGHBOURS])
        mine = network.outputs(self._expanded, rows)[:, 0]
        theirs = network.outputs(self._expanded, pool_rows)[:, 0]
        centre, width = theirs.mean(axis=0), self._width
        weights = soft_neighbours((mine - centre)[:, :width], batch, (theirs - centre)[:, :width], pool)
        return self.loss.held_out(weights, mine[:, width:], batch, theirs[:, width:], pool)

    def keep(self, share: float) -> None:
        """Move the final parameters this far towards the running mean of the present ones."""
        self._final += np.float32(share) * (self._state[4] - self._final)

    @property
    def network(self) -> Ensemble:
        """The network with its final parameters."""
        return self._network(self._viewed(self._final))

    @property
    def additive_weight(self) -> float:
        """How much of the additive model the final network's estimates include."""
        return float(self._viewed(self._final).additive_weight[0])

    def embedded(self, rows: Ints) -> Singles:
        """Return the present embedding of some training rows."""
        return self._network(self.parameters).outputs(self._expanded, rows)[:, 0, : self._width]

    def _initialise(self) -> None:
        """Start with random directions, in which the columns with large additive effects count more."""
        now, inputs = self.parameters, self._inputs
        gates = (inputs.importance + 0.05) ** 0.25
        gates = gates[inputs.columns] if self.style.has_l1_gates else gates
        now.gates[:] = gates / np.sqrt((gates**2).mean())
        now.additive_weight[:] = config.INITIAL_ADDITIVE_WEIGHT * self.has_estimates
        now.hidden_bias[:] = 0.3 * pseudo_random(np.array([self.seed]), HIDDEN)
        n_random = HIDDEN + self._width
        directions = pseudo_random(inputs.seeds + (self.seed << 32), n_random)
        now.inner[:, :n_random] = directions * inputs.starts_random[:, None]
        now.inner[inputs.signed, :HIDDEN] = 0

        # Scale them so that a hidden unit's input has variance 1, and the embedding has its initial spread.
        some_rows = self.fold.learned[: config.CHECK_NEIGHBOURS]
        variances = self._expanded.times(self._first_layer(now), some_rows).var(axis=0) + 1e-4
        now.inner[:, :HIDDEN] /= np.sqrt(variances[:HIDDEN].mean())
        now.inner[:, HIDDEN:] *= config.INITIAL_SPREAD / np.sqrt(variances[HIDDEN:].sum())

    def _first_layer(self, parameters: Parameters) -> Singles:
        increments = self._inputs.increments
        gates = parameters.gates[self.layout.gate_of_input].take(increments.columns)
        return increments._replace(values=increments.values * gates).times(parameters.inner, cumulative=True)

    def _network(self, parameters: Parameters) -> Ensemble:
        """Fold the gates, the temperature and the additive model into the weights that predict."""
        first_estimate = HIDDEN + self._width
        inverse_temperature = np.exp(parameters.log_inverse_temperature)
        table = self._first_layer(parameters)
        table[:, HIDDEN:first_estimate] *= inverse_temperature
        table[:, first_estimate:] = parameters.additive_weight * self._additive.effects
        outer = parameters.outer * self.layout.output_scales
        outer[:, : self._width] *= inverse_temperature
        bias = np.zeros(table.shape[1], np.float32)
        bias[:HIDDEN] = parameters.hidden_bias
        bias[first_estimate:] = (
            parameters.additive_weight * self._additive.intercept + parameters.estimate_bias
        )
        return Ensemble(table[:, None], bias[None], outer[None])

    def _padded(self, rows: Ints) -> tuple[Ints, Batch]:
        """Fill a batch up to whole vectors with rows of weight 0."""
        padded = np.concatenate([rows, np.full(-len(rows) % STRIDE, rows[0])])
        batch = Batch(*(part[padded] for part in self._every_row))
        batch.weights[len(rows) :] = 0
        return padded, batch

    def _viewed(self, flat: Singles) -> Parameters:
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self._shapes]))
        return Parameters(*(part.reshape(shape) for part, shape in zip(parts, self._shapes)))


def _loss_for(learning: LearningRows, style: Style) -> Loss:
    """Choose a network's loss. One style learns classes by the vote alone.

    Where classes hardly overlap, estimates are soon sure of every training row, and the vote learns more.
    Both styles do so where most rows are of classes that share one estimate.
    """
    if not learning.rows.n_classes:
        return SquaredError()
    smoothing = np.float32(vote_smoothing(learning.rows.n_classes))
    estimate_of_class = learning.estimate_of_class
    shares_its_estimate = np.bincount(estimate_of_class)[estimate_of_class] > 1
    if style.has_l1_gates or shares_its_estimate[learning.rows.labels].mean() > 0.5:
        return Vote(smoothing)
    return CorrectedOdds(smoothing)


@kernel
def _adam(state: Singles, n_weights: int, weight_rate: float, gate_rate: float, averaging: float) -> None:
    values, gradient, mean, square, average = state[0], state[1], state[2], state[3], state[4]
    for i in range(len(values)):
        # The tiny terms keep the moments of an idle parameter out of the denormal numbers, which are slow.
        mean[i] += np.float32(config.MOMENTUM_RATE) * (gradient[i] + np.float32(1e-20) - mean[i])
        square[i] += np.float32(config.VARIANCE_RATE) * (
            gradient[i] * gradient[i] + np.float32(1e-14) - square[i]
        )
        values[i] -= np.float32(weight_rate if i < n_weights else gate_rate) * mean[i] / np.sqrt(square[i])
        average[i] += np.float32(averaging) * (values[i] - average[i])
