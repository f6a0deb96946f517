"""The interpreter hides compile errors and the choice of instructions, so the kernels are compiled too."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
ARITHMETIC = ("add", "sub", "mul", "fma", "mad", "div", "sqrt", "rsqrt", "rcp")
SHARED_BYTES = {80: 99 * 1024, 90: 227 * 1024, 100: 227 * 1024, 120: 99 * 1024}  # the least of each family


@pytest.mark.parametrize(
    "capability",
    [80, 90, pytest.param(100, marks=pytest.mark.slow), pytest.param(120, marks=pytest.mark.slow)],
)
def test_the_kernels_compile_to_the_instructions_that_the_proof_assumes(capability):
    command = [sys.executable, "-m", "tests.search.gpu.compiling", str(capability)]
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    facts = json.loads(done.stdout)
    assert [name for name, _, _ in facts] == ["bundle_minima", "reopen", "measure"] * 3

    for name, shared_bytes, instructions in facts:
        assert shared_bytes <= SHARED_BYTES[capability]
        if name == "bundle_minima":
            assert any(
                "mma" in each and ("f32.f16.f16" in each or "tcgen05" in each) for each in instructions
            )
        if name == "measure":
            # With an explicit rounding, the assembler may not fuse a product and a sum either.
            arithmetic = {
                each for each in instructions if each.endswith(".f64") and each.startswith(ARITHMETIC)
            }
            assert arithmetic - {"add.rn.f64"} == {"sub.rn.f64", "mul.rn.f64", "sqrt.rn.f64"}
