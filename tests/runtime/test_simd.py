import platform

import pytest
from llvmlite.binding import get_host_cpu_features

from tests.search.children import output_of

SCRIPT = """
    from tests.search.oracle import awkward, every_distance, nearest
    from tests.search.engines import ENGINES, answer, assert_answers

    for engine in ENGINES.keys() - {"fine direct", "fine tree"}:
        for kind in ("gaussian", "decimals", "outliers"):
            for n, width, k in [(700, 6, 7), (900, 19, 40)]:
                X, Q = awkward(kind, n, width, 0)
                for power in (1, 2):
                    expected = nearest(every_distance(X, Q, power=power), k)
                    assert_answers(answer(engine, X, Q, k, power=power), expected, 0.5)
                    print(True)
"""
HAS_AVX512 = platform.machine() in ("x86_64", "AMD64") and get_host_cpu_features()["avx512bw"]
NEEDS_MORE = pytest.mark.skipif(not HAS_AVX512, reason="AVX2 is no lesser processor than this one")


@pytest.mark.parametrize(
    ("name", "features"),
    [
        pytest.param("generic", "", marks=pytest.mark.slow),
        pytest.param("haswell", "+avx,+avx2,+fma", marks=NEEDS_MORE),
    ],
)
def test_every_engine_is_exact_when_compiled_for_a_lesser_processor(name, features):
    assert set(output_of(SCRIPT, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)) == {"True"}
