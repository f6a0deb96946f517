"""Compile the kernels for a card that need not be there, and print as JSON what came of each.

The engine's own code makes the launches, so the kernels are specialised just as they would be on the card.
Run it as `python -m tests.search.gpu.compiling CAPABILITY`, without TRITON_INTERPRET.
"""

import json
import re
import sys

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from nearfit.search.gpu import kernels
from nearfit.search.gpu.part import Batch, Part
from nearfit.search.gpu.rounding import Rounding
from nearfit.search.space import make_space

# Columns, how many of them are numbers, whether there are groups, the rows' type, and the queries. Between
# them they take every branch of the kernels, the widest tile, and the sizes of 1 that Triton makes constants.
CASES = [(1, 1, False, np.float64, 1), (128, 128, False, np.float32, 32), (200, 198, True, np.float64, 5)]


class AbsentCard:
    """As much of a Triton driver as compiling needs."""

    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


class CompiledOnly:
    """Stands in for a kernel. A launch compiles it, and zeroes the output in place of running."""

    def __init__(self, kernel, facts):
        self.kernel, self.facts = kernel, facts

    def __getitem__(self, grid):
        def launch(*arguments, **options):
            compiled = self.kernel.warmup(*arguments, grid=grid, **options)
            instructions = set(
                re.findall(r"^\s+(?:@\S+ )?([a-z]\w+\.[\w.]+)", compiled.asm["ptx"], re.MULTILINE)
            )
            self.facts.append((compiled.name, compiled.metadata.shared, sorted(instructions)))
            arguments[self.kernel.arg_names.index("out")].zero_()

        return launch


def main(capability):
    triton.runtime.driver.set_active(AbsentCard(capability))
    facts = []
    for name in "bundle_minima", "reopen", "measure":
        setattr(kernels, name, CompiledOnly(getattr(kernels, name), facts))
    host = torch.device("cpu")
    for width, n_numbers, has_groups, dtype, count in CASES:
        points = np.zeros((600, width), dtype)
        space = make_space(
            points, np.ones(width), n_numbers, 2, np.zeros(600, np.int32) if has_groups else None
        )
        part = Part(space, 0, len(points), Rounding(space, host), host, 2**30)
        nothing = torch.empty(count, 0, dtype=torch.int64)
        queries = torch.zeros(count, width, dtype=torch.float64)
        part._try(
            Batch(queries, torch.zeros(count, dtype=torch.int32), nothing.double(), nothing), 1, 9, np.inf
        )
    print(json.dumps(facts))


if __name__ == "__main__":
    main(int(sys.argv[1]))
