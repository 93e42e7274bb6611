"""The rewrites that make quantised models fast: each gives the plain formula's result, and leaves near misses alone."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest

from graphs import Graph, Weight, check_target, codes, floats, integers

CPUS = ["host", "haswell", "nehalem"]
BYTES = [np.uint8, np.int8]


@pytest.fixture
def lowered(on_graph):
    return lambda graph, cpu="haswell": on_graph("compile", graph, "--emit", "ir", "--cpu", cpu)


def check_on(graph, cpu, *more_feeds, tolerance=None):
    check_target(graph, "cpu", *more_feeds, cpu=cpu, tolerance=tolerance)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(("left", "right"), list(itertools.product(BYTES, BYTES)))
def test_extreme_bytes_do_not_saturate(cpu, left, right):
    def extremes(dtype, *shape):
        return np.where(integers(*shape) > -8, np.iinfo(dtype).max, np.iinfo(dtype).min).astype(dtype)

    graph = Graph()
    a, b = extremes(left, 7, 301), extremes(right, 301, 37)
    graph.add("MatMulInteger", a, Weight(b))
    [found] = graph.session("cpu", cpu=cpu).run(None, graph.feeds)
    np.testing.assert_array_equal(found, a.astype(np.int32) @ b.astype(np.int32))


@pytest.mark.parametrize("cpu", CPUS[:2])
@pytest.mark.parametrize("constant", [Weight, np.asarray])
@pytest.mark.parametrize(("left", "right"), [(np.uint8, np.uint8), (np.int8, np.int8)])
def test_zero_points_leave_the_sum(cpu, constant, left, right):
    graph = Graph()
    a = graph.input(codes(left, 2, 9, 30), [2, "rows", 30])
    graph.add("MatMulInteger", a, constant(codes(right, 30, 21)), left(77), constant(codes(right, 21)))
    check_on(graph, cpu, [codes(left, 2, 1, 30), *list(graph.feeds.values())[1:]])


@pytest.mark.parametrize("cpu", CPUS[:2])
def test_a_sum_of_symbolic_length_and_a_transposed_operand(cpu):
    graph = Graph()
    a = graph.add("Transpose", graph.input(codes(np.int8, 13, 5), ["k", 5]))
    graph.add("MatMulInteger", a, graph.input(codes(np.uint8, 13, 19), ["k", 19]), np.int8(-3), np.uint8(200))
    rest = list(graph.feeds.values())[2:]
    check_on(graph, cpu, *([codes(np.int8, k, 5), codes(np.uint8, k, 19), *rest] for k in (0, 1, 4, 66)))


@pytest.mark.parametrize("cpu", CPUS[:2])
@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("channels", "group", "stride"), [(3, 1, 2), (8, 1, 1), (6, 2, 1), (18, 18, 1)])
def test_padding_stands_for_the_zero_point(cpu, dtype, channels, group, stride):
    graph = Graph()
    x, w = codes(dtype, 2, channels, 9, 7), codes(dtype, 18, channels // group, 3, 3)
    zero_points = Weight(dtype(100)), Weight(dtype(7))
    graph.add("ConvInteger", x, Weight(w), *zero_points, pads=[1, 2, 1, 0], strides=[stride] * 2, group=group)
    check_on(graph, cpu)


@pytest.mark.parametrize("cpu", CPUS[:2])
def test_a_convolution_that_meets_only_padding(cpu):
    graph = Graph()
    x, w = codes(np.int8, 1, 1, 7, 1), Weight(codes(np.int8, 1, 1, 5, 2))
    graph.add("ConvInteger", x, w, dilations=[1, 2], pads=[2, 1, 2, 1], strides=[2, 2])
    check_on(graph, cpu)


def dequantized_product(x, x_scale, w, w_scale, x_axis=1, w_axis=1):
    graph = Graph(21)
    left = graph.add("DequantizeLinear", x, Weight(x_scale), Weight(np.full(x_scale.shape, 3, x.dtype)), axis=x_axis)
    graph.add("MatMul", left, graph.add("DequantizeLinear", Weight(w), Weight(w_scale), axis=w_axis))
    return graph


def scales(*shape):
    return np.float32(0.002) + np.abs(floats(*shape)) / 100


@pytest.mark.parametrize("x_scale", [scales(), scales(5)])
def test_a_product_of_dequantized_bytes_sums_integers(lowered, x_scale):
    graph = dequantized_product(codes(np.uint8, 5, 40), x_scale, codes(np.int8, 40, 24), scales(24), 0)
    assert "fma_pairs" in lowered(graph)
    assert "fma_quads" in lowered(graph, "cascadelake")
    check_on(graph, "host")


@pytest.mark.parametrize(
    "graph",
    [
        dequantized_product(codes(np.uint8, 5, 40), scales(40), codes(np.int8, 40, 24), scales(24)),
        dequantized_product(codes(np.uint8, 5, 40), scales(), codes(np.int8, 40, 24), scales(40), 1, 0),
        dequantized_product(codes(np.uint16, 5, 40), scales(), codes(np.int8, 40, 24), scales(24)),
    ],
    ids=["row scale along the sum", "weight scale along the sum", "16 bits"],
)
def test_other_dequantized_products_stay_floats(lowered, graph):
    assert "fma_pairs" not in lowered(graph)
    check_on(graph, "host")


@pytest.mark.parametrize("stride", [1, 2])
def test_without_vnni_a_convolution_for_winograd_stays_floats(lowered, stride):
    graph = Graph()
    x = graph.add("DequantizeLinear", codes(np.uint8, 1, 32, 12, 12), Weight(scales()))
    w = graph.add("DequantizeLinear", Weight(codes(np.int8, 32, 32, 3, 3)), Weight(scales(32)), axis=0)
    graph.add("Conv", x, w, pads=[1] * 4, strides=[stride] * 2)
    assert ("fma_pairs" in lowered(graph)) == (stride == 2)
    assert "fma_quads" in lowered(graph, "cascadelake")
    check_on(graph, "haswell", tolerance=1e-3)


def test_a_sum_that_could_overflow_32_bits_stays_floats():
    length, scale = 70_000, np.float32(1)
    graph = dequantized_product(np.full((1, length), 255, np.uint8), scale, np.full((length, 2), 127, np.int8), scale)
    [found] = graph.session("cpu").run(None, graph.feeds)
    np.testing.assert_allclose(found, np.full((1, 2), 252.0 * 127 * length), 1e-3)


@pytest.mark.parametrize("cpu", CPUS[:2])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize(("length", "block"), [(96, 32), (36, 4), (100, 32)])
def test_weights_in_blocks_for_few_and_many_rows(cpu, dtype, length, block):
    graph, blocks = Graph(21), -(-length // block)
    parameters = Weight(scales(blocks, 70)), Weight(codes(dtype, blocks, 70, seed=1))
    w = graph.add("DequantizeLinear", Weight(codes(dtype, length, 70)), *parameters, axis=0, block_size=block)
    graph.add("MatMul", graph.input(floats(2, 1, length), [2, "rows", length]), w)
    check_on(graph, cpu, *([floats(2, rows, length)] for rows in (0, 3, 4, 61)))


@pytest.mark.parametrize(("dtype", "bytes_each"), [(ml_dtypes.int4, 0.5), (np.int8, 1), (np.float16, 2)])
def test_narrow_weights_stay_narrow_in_memory(on_graph, dtype, bytes_each):
    graph = Graph(21)
    if dtype == np.float16:
        w = graph.add("Cast", Weight(floats(512, 256, dtype=dtype)), to=1)
    else:
        w = graph.add("DequantizeLinear", Weight(codes(dtype, 512, 256)), Weight(scales(256)))
    graph.add("MatMul", floats(40, 512), w)
    assert int(re.search(r"weights: (\d+) bytes", on_graph("inspect", graph))[1]) <= 512 * 256 * bytes_each + 1024
    check_on(graph, "host")


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16, ml_dtypes.int4])
@pytest.mark.parametrize("scale", [0.1, 1 / 3, 0.0173, 1.9999999, 1e-20, 1e-40, -0.3, 1e30])
def test_quantizing_rounds_as_a_division_does(dtype, scale):
    scale = np.float32(scale)
    ties = (np.concatenate([np.arange(-300, 300), np.arange(-66000, 66000, 41)]).astype("f4") + 0.5) * scale
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([ties, *near, np.array([np.nan, np.inf, -np.inf, 0, -0.0, 3e38, -3e38, 1e-45], "f4")])
    graph, parameters = Graph(21), (Weight(scale), Weight(np.array(5, dtype)))
    graph.add("DequantizeLinear", graph.add("QuantizeLinear", x, *parameters), *parameters)
    check_on(graph, "host", tolerance=0)
