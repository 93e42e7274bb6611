"""Matrix products and convolutions on the GPU, under emulation: their results, and the code that gets them."""

import itertools
import re

import numpy as np
import pytest

from graphs import BFLOAT16, Graph, Weight, assert_close, floats, integers
from ptx_tools import assert_no_spills, needs_ptxas
from random_products import FORMS, Case, convolution, factors, integer_matmul, matmul, random_case

BYTES = [np.uint8, np.int8]
INSTRUCTIONS = {
    "f32": "fma.rn.f32",
    "tf32": "m16n8k8.row.col.f32.tf32.tf32.f32",
    "f16": "m16n8k16.row.col.f32.f16.f16.f32",
    "bf16": "m16n8k16.row.col.f32.bf16.bf16.f32",
}


def kernel_count(case, program):
    """Outside the setup."""
    return len(re.findall(r"^  kernel", case.emit(program, "ir"), re.MULTILINE))


def run_emulated(graph, precision=None):
    return graph.session("cuda-emulated", precision=precision).run(None, graph.feeds)[0]


@pytest.mark.parametrize("form", FORMS)
def test_matmul_at_odd_tiny_and_empty_sizes(form):
    sizes = [(2, 19, 37, 21), (1, 1, 1, 1), (0, 3, 4, 5), (1, 0, 4, 5), (1, 3, 0, 5), (1, 3, 4, 0), (1, 70, 130, 67)]
    matmul(form, sizes, dims="bmkn", epilogue=True).check()
    matmul(form, [(1, 33, 147, 45)], weights=True).check()
    matmul(form, [(1, 7, 0, 9)]).check()


@pytest.mark.parametrize("transposed", list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("form", INSTRUCTIONS)
def test_every_transposition_is_copied_in_vectors_without_conflicts(program, form, transposed):
    case = matmul(form, [(1, 40, 584, 24)], transposed=transposed)
    case.check()
    code = case.emit(program, "ptx")
    assert INSTRUCTIONS[form] in code
    assert "cp.async.cg" in code
    assert "cp.async.ca" not in code
    assert ("ldmatrix" in code) or FORMS[form][0] == np.float32
    assert sum(kernel["bank_conflicts"] for kernel in case.kernels(program)) == 0


@pytest.mark.parametrize("types", list(itertools.product(BYTES, BYTES)))
def test_bytes_with_zero_points(program, types):
    integer_matmul(types, 19, 75, 21, zero_points=(5, 100)).check()
    case = integer_matmul(types, 35, 1200, 24, zero_points=(100, 3), weights=True)
    case.check()
    assert "m16n8k32" in case.emit(program, "ptx")
    assert sum(kernel["loop_bank_conflicts"] for kernel in case.kernels(program)) == 0


@pytest.mark.parametrize("form", [*INSTRUCTIONS, "f32_as_bf16", np.uint8])
def test_convolutions(program, form):
    images = [(2, 16, 7, 9), (0, 16, 3, 3), (1, 16, 1, 1)]
    dims = ["n", None, "h", "w"]
    convolution(form, images, 21, (3, 3), channels_last=True, dims=dims, pads=[1] * 4, strides=[1, 2]).check()
    convolution(form, [(1, 18, 6, 5)], 33, (2, 3), group=3, dilations=[2, 1], weights=False).check()
    case = convolution(form, [(1, 48, 7, 7)], 24, (3, 3), pads=[1] * 4)
    case.check()
    assert sum(kernel["loop_bank_conflicts"] for kernel in case.kernels(program)) == 0


@pytest.mark.parametrize("form", ["f32", "f32_as_bf16"])
def test_three_channels_are_padded_for_copies(program, form):
    case = convolution(form, [(1, 3, 15, 15)], 16, (7, 7), pads=[3] * 4, strides=[2, 2])
    case.check()
    assert re.search(rf"cp\.async\.c[ag].*, {16 if form == 'f32' else 8}, %r", case.emit(program, "ptx"))


@pytest.mark.parametrize("seed", range(10))
def test_random_products(seed):
    build, arguments, keywords = random_case(seed)
    build(*arguments, **keywords).check()


@pytest.mark.parametrize(("form", "sizes"), [("f32_as_bf16", (1, 64, 298, 32)), ("bf16", (1, 96, 1198, 170))])
def test_narrow_copies_have_no_conflicts(program, form, sizes):
    case = matmul(form, [sizes], transposed=(False, True))
    assert sum(kernel["loop_bank_conflicts"] for kernel in case.kernels(program)) == 0


def test_padding_is_masked_at_sizes_without_a_bound():
    convolution(np.uint8, [(1, 1, 5)], 29, [3], dims=["n", None, "x"], strides=[2], pads=[0, 2]).check()


def test_a_long_sum_with_few_results_is_split(program):
    case = matmul("f32", [(1, 17, 5000, 20)], epilogue=True)
    case.check()
    assert kernel_count(case, program) == 2


def test_symbolic_rows_get_a_kernel_for_each_range_of_sizes(program):
    case = matmul("f16", [(1, rows, 32, 512) for rows in (3, 64, 65, 1030)], weights=True, dims=[None, "m", None, None])
    case.check("cpu")
    assert kernel_count(case, program) > 1


def test_large_tiles():
    matmul("bf16", [(1, 1400, 264, 1500)], transposed=(False, True)).check("cpu")


@needs_ptxas
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_largest_tiles_do_not_spill(program, tmp_path, architecture):
    graph = Graph()
    graph.add("MatMul", *(graph.input(np.zeros(1, BFLOAT16), [4096, 4096]) for _ in range(2)))
    assert_no_spills(Case(graph).emit(program, "ptx", "--cpu", architecture), architecture, tmp_path)


def round_to_tf32(array):
    return ((array.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


@pytest.mark.parametrize(
    ("precision", "rounded"), [(None, np.asarray), ("tf32", round_to_tf32), ("bf16", lambda x: x.astype(BFLOAT16))]
)
def test_factors_are_rounded_only_as_asked(precision, rounded):
    a, b = floats(20, 72), floats(72, 24)
    a[3, 5], a[4, 6] = np.inf, np.nan
    graph = Graph()
    graph.add("MatMul", a, Weight(b))
    expected = rounded(a).astype(np.float64) @ rounded(b).astype(np.float64)
    assert_close(run_emulated(graph, precision), expected.astype(np.float32))


@pytest.mark.parametrize(("other_reader", "stored"), [(None, "bf16"), ("Exp", "f32")])
def test_activations_are_stored_rounded_if_every_reader_allows(program, other_reader, stored):
    graph = Graph()
    hidden = graph.add("Relu", graph.add("MatMul", floats(16, 32), Weight(floats(32, 48))))
    result = graph.add("MatMul", hidden, Weight(floats(48, 40)))
    if other_reader:
        graph.add("Concat", result, graph.add(other_reader, hidden), axis=1)
    case = Case(graph, "bf16")
    assert f": {stored}[16, 48] = generic" in case.emit(program, "ir", "--stop-after", "round-factors")
    assert re.search(r"cvt\.rn\.bf16(x2)?\.f32", case.emit(program, "ptx"))


def test_narrow_weights_stay_narrow(program):
    graph = Graph()
    weights = graph.add("DequantizeLinear", Weight(integers(64, 24, dtype=np.int8)), Weight(factors(24, dtype="f4")))
    graph.add("MatMul", factors(20, 64, dtype="f4"), weights)
    case = Case(graph)
    case.check()
    assert "f32[1536]" not in case.emit(program, "ir")


@pytest.mark.parametrize("rows", [1, 19])
def test_products_of_the_same_data_are_one_launch(program, rows):
    graph = Graph()
    x = graph.input(factors(rows, 64, dtype="f4"))
    q, k, v = (graph.add("MatMul", x, Weight(factors(64, 24, dtype="f4", seed=i))) for i in range(3))
    q, v = graph.add("Add", q, Weight(floats(24))), graph.add("Relu", graph.add("Add", v, Weight(floats(24, seed=1))))
    graph.add("MatMul", graph.add("MatMul", q, graph.add("Transpose", k)), v)
    case = Case(graph)
    case.check()
    assert kernel_count(case, program) == 3
