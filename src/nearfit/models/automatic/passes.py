"""One network's forward and backward pass over a batch, each as one compiled loop.

In training, the first layer is factored into inputs (see `inputs.py`), gates and weights:

    table   = (the inputs' values at each bin × their gates) @ inner
    a, s    = expand(row) @ table
    outputs = hinge(a + hidden_bias) @ (outer × output_scales) + s      s feeds the embedding alone
    z       = the embedding × exp(log_inverse_temperature)

`tests/models/automatic/test_gradients.py` holds the same in plain NumPy. As NumPy calls the passes were as
quick on one thread, but two threads spent all their gain on handing over the GIL.
"""

from typing import NamedTuple, cast

import numpy as np

from nearfit.arrays import Ints, Singles
from nearfit.models.automatic.losses import fill_weights
from nearfit.models.automatic.network import HIDDEN, SOFTNESS
from nearfit.models.automatic.sparse import STRIDE, SparseRows, fill_product, fill_transposed_product
from nearfit.runtime.compiling import as_int, kernel, shared
from nearfit.runtime.simd import aligned, load, multiply_add, read, root, splat, store, summed

# A literal would have its callee compiled once more.
_CUMULATIVE, _ROW_BY_ROW = cast(bool, np.True_), cast(bool, np.False_)


class Parameters(NamedTuple):
    """A network's parameters, as views of one flat array. Those from the gates on learn faster."""

    inner: Singles  # (input, hidden unit and then output)
    hidden_bias: Singles
    outer: Singles  # (hidden unit, output)
    gates: Singles
    estimate_bias: Singles
    log_inverse_temperature: Singles
    additive_weight: Singles  # how much of the additive model the estimates include


class Layout(NamedTuple):
    """What stays the same in every pass."""

    expanded: SparseRows  # (training row, bin)
    increments: SparseRows  # (bin, input): see `Inputs`
    every_bin: Ints
    gate_of_input: Ints
    output_scales: Singles
    is_embedding: Singles  # 1 or 0 for each output
    gated: Singles  # room for the increments times their gates
    table: Singles  # room for the first layer


class Workspace(NamedTuple):
    """Room for one size of batch. The backward pass overwrites most of it with gradients."""

    first_layer: Singles
    hidden: Singles
    hinge_slopes: Singles
    outer: Singles
    outer_transposed: Singles
    outputs: Singles
    embedded: Singles
    embedded_transposed: Singles
    norms: Singles
    weights: Singles
    over_distances: Singles

    @classmethod
    def for_batch(cls, n_rows: int, n_outputs: int) -> "Workspace":
        def room(*shape: int) -> Singles:
            return aligned(shape, np.float32)

        return cls(
            first_layer=room(n_rows, HIDDEN + n_outputs),
            hidden=room(n_rows, HIDDEN),
            hinge_slopes=room(n_rows, HIDDEN),
            outer=room(HIDDEN, n_outputs),
            outer_transposed=room(n_outputs, HIDDEN),
            outputs=room(n_rows, n_outputs),
            embedded=room(n_rows, n_outputs),
            embedded_transposed=room(n_outputs, n_rows),
            norms=room(n_rows),
            weights=room(n_rows, n_rows),
            over_distances=room(n_rows, n_rows),
        )


@kernel
def forward(
    layout: Layout, now: Parameters, rows: Ints, groups: Singles, row_weights: Singles, work: Workspace
) -> None:
    """Find the rows' outputs, and the weights that they have in each other's predictions."""
    first_layer, outputs = work.first_layer, work.outputs
    width = outputs.shape[1]
    inverse_temperature = np.exp(now.log_inverse_temperature[0])

    # The first layer.
    starts, inputs, increments = layout.increments
    for entry in range(len(increments)):
        layout.gated[entry] = increments[entry] * now.gates[layout.gate_of_input[inputs[entry]]]
    fill_product(starts, inputs, layout.gated, layout.every_bin, now.inner, _CUMULATIVE, layout.table)
    starts, bins, shares = layout.expanded
    fill_product(starts, bins, shares, rows, layout.table, _ROW_BY_ROW, first_layer)

    # The hidden units, and the output layer.
    for i in range(len(rows)):
        for at in range(0, HIDDEN, STRIDE):
            a = load(first_layer[i], at, STRIDE) + load(now.hidden_bias, at, STRIDE)
            size = root(a * a + SOFTNESS)
            store(work.hidden[i], at, (a + size) * 0.5)
            store(work.hinge_slopes[i], at, (a + size) * 0.5 / size)
    for unit in range(HIDDEN):
        for t in range(width):
            work.outer[unit, t] = now.outer[unit, t] * layout.output_scales[t]
            work.outer_transposed[t, unit] = work.outer[unit, t]
    _product(work.hidden, as_int(HIDDEN), work.outer, outputs)

    # The embedding. Distances come from dot products, which lose digits far from the origin,
    # so it is measured from the batch's first row.
    for i in range(len(rows)):
        squares = splat(np.float32(0), STRIDE)
        for at in range(0, width, STRIDE):
            is_embedding = load(layout.is_embedding, at, STRIDE)
            skipped = load(first_layer[i], HIDDEN + at, STRIDE) * is_embedding
            store(outputs[i], at, load(outputs[i], at, STRIDE) + skipped)
            z = (
                (load(outputs[i], at, STRIDE) - load(outputs, at, STRIDE))
                * is_embedding
                * inverse_temperature
            )
            store(work.embedded[i], at, z)
            squares = multiply_add(z, z, squares)
        work.norms[i] = summed(squares)
        for t in range(width):
            work.embedded_transposed[t, i] = work.embedded[i, t]

    # The neighbours' weights.
    _product(work.embedded, width, work.embedded_transposed, work.weights)
    fill_weights(work.norms, groups, work.norms, groups, row_weights, work.weights, work.over_distances)


@kernel
def backward(
    layout: Layout,
    now: Parameters,
    rows: Ints,
    by_logit: Singles,
    by_estimate: Singles,
    work: Workspace,
    out: Parameters,
) -> None:
    """Find the gradient by every parameter but `estimate_bias` and `additive_weight`.

    `by_estimate` has a column for every output, with 0 for the embedding. The gates' gradient is added to.
    """
    by_first_layer, by_output, by_hidden = work.first_layer, work.outputs, work.hidden
    n, width = len(rows), by_output.shape[1]
    inverse_temperature = np.exp(now.log_inverse_temperature[0])
    zero = splat(np.float32(0), STRIDE)

    # With cᵢⱼ = wᵢⱼ × by_logitᵢⱼ / distanceᵢⱼ, the gradient by zᵢ is Σⱼ (cᵢⱼ + cⱼᵢ)(zⱼ − zᵢ).
    c, both = work.over_distances, work.weights
    for i in range(n):
        for at in range(0, n, STRIDE):
            store(c[i], at, load(c[i], at, STRIDE) * load(by_logit[i], at, STRIDE))
    for first in range(0, n, STRIDE):  # in strips, so that the transposed reads stay in the cache
        for i in range(n):
            for j in range(np.uint64(first), np.uint64(first + STRIDE)):
                both[i, j] = c[i, j] + c[j, i]
    _product(both, n, work.embedded, by_output)

    # The temperature, the skip connection and the outputs.
    by_temperature = zero
    for i in range(n):
        total = zero
        for at in range(0, n, STRIDE):
            total += load(both[i], at, STRIDE)
        for at in range(0, width, STRIDE):
            z = load(work.embedded[i], at, STRIDE)
            by_z = load(by_output[i], at, STRIDE) - z * summed(total)
            by_temperature = multiply_add(by_z, z, by_temperature)
            store(by_first_layer[i], HIDDEN + at, by_z * inverse_temperature)
            store(by_output[i], at, by_z * inverse_temperature + load(by_estimate[i], at, STRIDE))
    out.log_inverse_temperature[0] = summed(by_temperature)

    # The output layer.
    _product(work.hidden, as_int(1), by_output, out.outer)
    for unit in range(HIDDEN):
        for at in range(0, width, STRIDE):
            scales = load(layout.output_scales, at, STRIDE)
            store(out.outer[unit], at, load(out.outer[unit], at, STRIDE) * scales)

    # The hidden units.
    _product(by_output, width, work.outer_transposed, by_hidden)
    for at in range(0, HIDDEN, STRIDE):
        total = zero
        for i in range(n):
            by_unit = load(by_hidden[i], at, STRIDE) * load(work.hinge_slopes[i], at, STRIDE)
            store(by_first_layer[i], at, by_unit)
            total += by_unit
        store(out.hidden_bias, at, total)

    # The first layer: back through the bins to the gated inputs, and then through the gates.
    starts, bins, shares = layout.expanded
    fill_transposed_product(starts, bins, shares, rows, by_first_layer, _ROW_BY_ROW, layout.table)
    starts, inputs, increments = layout.increments
    fill_transposed_product(
        starts, inputs, increments, layout.every_bin, layout.table, _CUMULATIVE, out.inner
    )
    for each in range(len(now.inner)):
        gate = layout.gate_of_input[each]
        total = zero
        for at in range(0, HIDDEN + width, STRIDE):
            by_gated = load(out.inner[each], at, STRIDE)
            total = multiply_add(by_gated, load(now.inner[each], at, STRIDE), total)
            store(out.inner[each], at, by_gated * now.gates[gate])
        out.gates[gate] += summed(total)


@shared
def _product(left: Singles, row_step: int, right: Singles, out: Singles) -> None:
    """Compute `left @ right`, four rows at a time. With a `row_step` of 1, it is `left.T @ right`."""
    depth, width = right.shape
    step = 1 if row_step > 1 else left.shape[1]
    for at in range(0, width, STRIDE):
        for i in range(0, len(out), 4):
            a = b = c = d = splat(np.float32(0), STRIDE)
            for k in range(depth):
                factors = load(right, k * width + at, STRIDE)
                first = i * row_step + k * step
                a = multiply_add(factors, read(left, first), a)
                b = multiply_add(factors, read(left, first + row_step), b)
                c = multiply_add(factors, read(left, first + 2 * row_step), c)
                d = multiply_add(factors, read(left, first + 3 * row_step), d)
            store(out[i], at, a)
            store(out[i + 1], at, b)
            store(out[i + 2], at, c)
            store(out[i + 3], at, d)
