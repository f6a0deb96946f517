"""The scan's inner loop, compiled for every processor in the table, and run on those that this one can be."""

import ctypes
import re

import numpy as np
import pytest
from llvmlite import binding, ir

from nearfit.search.grid import LONGEST_HALF
from nearfit.search.processors import PROCESSORS
from nearfit.search.tiles import BYTES, MAXIMA, SHORTS, TILE_QUERIES, TILE_ROWS, define_tile

MODELS = {
    "AVX-512 VNNI": ("x86_64", "icelake-server"),
    "AVX-512": ("x86_64", "skylake-avx512"),
    "AVX-VNNI": ("x86_64", "alderlake"),
    "AVX2": ("x86_64", "znver3"),
    "NEON dotprod": ("aarch64", "neoverse-n1"),
    "NEON": ("aarch64", "cortex-a72"),
    "generic": ("x86_64", "x86-64"),
}
LOOPS = [
    (name, kind)
    for name, each in PROCESSORS.items()
    for kind in (SHORTS, MAXIMA, BYTES)[: 2 + bool(each.bytes)]
]


def compiled(name, kind, triple, cpu, features="", keeps_minima=False):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)
    source = ir.Module()
    source.triple = triple
    define_tile(source, PROCESSORS[name], kind, keeps_minima).linkage = ""
    module = binding.parse_assembly(str(source))
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    return machine, module


def inner_loop(name, kind):
    """The lines of the innermost loop that has the most vector work."""
    architecture, cpu = MODELS[name]
    machine, module = compiled(name, kind, f"{architecture}-unknown-linux-gnu", cpu)
    blocks = re.findall(
        r"^(\.LBB\w+):\n((?:\t.*\n)*?\t\S+\t.*\1\n)", machine.emit_assembly(module), re.MULTILINE
    )
    return max((body for _, body in blocks), key=len).splitlines()


@pytest.mark.parametrize(("name", "kind"), LOOPS)
def test_the_inner_loop_has_its_instruction_and_keeps_its_totals_in_registers(name, kind):
    processor, loop = PROCESSORS[name], inner_loop(name, kind)
    product = processor.bytes if kind == BYTES else processor.shorts
    wanted = "pmaxsw|smax" if kind == MAXIMA else product.instruction
    n_registers = TILE_QUERIES * product.strip // processor.lanes
    assert sum(bool(re.search(wanted, line)) for line in loop) >= n_registers
    assert not any(re.search(r"\(%rsp|\[sp", line) for line in loop)


@pytest.mark.parametrize(("name", "kind"), LOOPS)
def test_a_tile_scores_exactly_up_to_the_edge_of_its_grid(name, kind):
    processor, host = PROCESSORS[name], binding.get_host_cpu_features()
    features = processor.features
    if name == "AVX-VNNI" and host.get("avx512vnni"):  # the same instructions, in another encoding
        features = "+avx512vl,+avx512vnni"
    if not all(host.get(feature[1:]) for feature in features.split(",") if feature):
        pytest.skip(f"needs {name}")
    machine, module = compiled(name, kind, binding.get_process_triple(), "", features, keeps_minima=True)
    engine = binding.create_mcjit_compiler(module, machine)
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 8)
    tile = signature(engine.get_function_address(f"score_tile_{kind}_with_minima"))

    product, dtype = (processor.bytes, np.int8) if kind == BYTES else (processor.shorts, np.int16)
    rng, edge, width = np.random.default_rng(0), min(product.radius, 5000), 32 // dtype().itemsize
    X, Q = (rng.integers(-edge, edge + 1, (count, width)) for count in (TILE_ROWS, TILE_QUERIES))
    X[0], X[1], Q[0], Q[1] = edge, -edge, edge, -edge
    if product.run > 1:  # the grid also bounds the length of each half of a run
        X, Q = ((each * LONGEST_HALF / 4 / edge).astype(int) for each in (X, Q))
    rows, queries = (X + product.bias).astype(dtype).view(np.int32).T.copy(), Q.astype(dtype).view(np.int32)
    if product.run > 1:
        starts = -product.bias * Q.reshape(TILE_QUERIES, 1, -1, 2, 2).sum(axis=(2, 4))
        queries = np.c_[queries, starts.astype(np.int16).view(np.int32)[:, :, 0]]
    constants = rng.integers(1000, size=TILE_ROWS, dtype=np.int32)
    sums = (
        np.maximum(Q[:, None], X).sum(axis=2)
        if kind == MAXIMA
        else Q @ (X + product.bias * (product.run == 1)).T
    )
    limits = ((sums + constants).min(axis=1) - [0, 1, 1, 0]).astype(np.int32)
    scores = np.empty((TILE_QUERIES, TILE_ROWS), np.int32)
    chosen = np.array([2, 0, 3, 1], np.int32)
    query_constants = rng.integers(1000, size=TILE_QUERIES, dtype=np.int32)
    minima = np.zeros(TILE_ROWS, np.int32)
    arrays = (rows, constants, queries, chosen, limits, scores, query_constants, minima)
    hits = tile(len(rows), queries.shape[1], *(array.ctypes.data for array in arrays))
    np.testing.assert_array_equal(scores, (sums + constants)[chosen])
    np.testing.assert_array_equal(
        minima, (sums + constants + query_constants[:, None]).min(axis=0).clip(max=0)
    )
    assert hits == 0b0110
