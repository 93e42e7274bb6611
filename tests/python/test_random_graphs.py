"""Seeded random graphs agree between ONNX Runtime, the reference interpreter and generated code.

These seeds feature every operator once. random_cases.py checks any others.
"""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphs import Graph, check, floats
from random_cases import HAS_AVX2, OPERATORS, featured_operator, make_case
from random_schemas import MICROSOFT

SEEDS = [*range(0, 2 * len(OPERATORS), 2), *range(1, 200, 2)]
DRAW_RANDOM_NUMBERS = "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
WITHOUT_KERNELS = """BiasAdd BiasSoftmax BiasSplitGelu GemmFastGelu GroupNorm NhwcConv QLinearReduceMean
RelativePositionBias SkipGroupNorm"""
NOT_GENERATED = {
    **dict.fromkeys(DRAW_RANDOM_NUMBERS.split(), "no two engines draw the same numbers"),
    **{f"{MICROSOFT}.{name}": "ONNX Runtime has no CPU kernel" for name in WITHOUT_KERNELS.split()},
    "ai.onnx.preview.FlexAttention": "ONNX Runtime has no CPU kernel",
    f"{MICROSOFT}.QLinearSoftmax": "ONNX Runtime's table of exponentials is a code off now and then",
    f"{MICROSOFT}.DynamicQuantizeLSTM": "a rounding that flips in one step changes all that follow",
}


@pytest.fixture(scope="module", params=SEEDS, ids=lambda seed: f"{seed}-{featured_operator(seed) or 'layers'}")
def case(request):
    case = make_case(request.param)
    assert featured_operator(request.param) in {None, *case.operators}
    print(onnx.printer.to_text(case.model.graph)[-4000:])
    return case


def test_reference(case):
    case.check("reference")


def test_cpu_with_the_same_bits_at_any_thread_count(case):
    assert case.check("cpu", threads=1) == case.check("cpu", threads=3)


def test_emulated_gpu(case):
    case.check("cuda-emulated")


@pytest.mark.skipif(not HAS_AVX2, reason="this machine has no AVX2")
def test_avx2(case):
    case.check("cpu", cpu="haswell", threads=2)


def test_every_documented_operator_is_generated_or_has_a_reason():
    page = Path(__file__).parents[2].joinpath("docs", "operators.md").read_text()
    listed = page[page.index("<!--") : page.index("<!-- End")]
    documented = set()
    for domain, table in re.findall(r"### (\S+)([^#]*)", listed):
        prefix = "" if domain == "ai.onnx" else f"{domain}."
        documented |= {prefix + name for name in re.findall(r"`(\w+)`", table)}
    assert documented == {*OPERATORS, *NOT_GENERATED}


def test_a_product_of_a_tensor_that_is_padded_on_every_side_compiles_quickly():
    """Each unrolled step of the sum lies under eight guards, and once masked all the earlier steps anew."""
    graph = Graph()
    padded = graph.add("CenterCropPad", floats(7, 4, 9, 2), np.array([9, 2, 1, 4]))
    graph.add("MatMul", padded, floats(9, 1, 4, 1))
    check(graph)


def test_a_triangle_of_a_product_is_cut_before_the_next_operator():
    """The guard fell on the sum's register, and was dropped as if that were a masked load."""
    graph = Graph()
    graph.add("Abs", graph.add("Trilu", graph.add("MatMul", floats(14, 16), floats(16, 14))))
    check(graph)


def test_a_product_of_the_last_few_rows_has_few_tasks():
    """There are at most two rows, which bounds do not show. Strips of a strip once made 2^40 / 28 empty tasks."""
    graph = Graph()
    rows = graph.add("Slice", graph.input(floats(3, 3), ["rows", "depth"]), [-3], [-1], [0])
    graph.add("MatMul", rows, graph.input(floats(3, 7), ["depth", 7]))
    check(graph, [floats(8, 9), floats(9, 7)])


def test_scratch_for_the_last_few_columns_is_small():
    """It was sized for the 2^40 columns that their bounds allowed."""
    graph = Graph()
    columns = graph.add("Slice", graph.input(floats(15, 32), ["depth", "columns"]), [-3], [2**63 - 1], [1])
    graph.add("Elu", graph.add("Gemm", columns, graph.input(floats(15, 7), ["depth", 7]), transA=1))
    check(graph)
