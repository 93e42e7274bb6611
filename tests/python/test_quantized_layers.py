"""The rewrites between the products of a quantised model: each fires, and gives the reference's codes."""

import numpy as np
import pytest

from graphs import Graph, Weight, check_target, floats, integers

CPUS = ["host", "haswell", "nehalem"]
BYTES = [np.uint8, np.int8]


def all_codes(*shape, dtype):
    return np.random.default_rng(0).permutation(np.resize(np.arange(256), np.prod(shape))).reshape(shape).astype(dtype)


def parameters(scale, zero, dtype):
    return Weight(np.float32(scale)), Weight(np.array(zero + np.iinfo(dtype).min).astype(dtype))


def requantized(graph, x, *given):
    return graph.add("DequantizeLinear", graph.add("QuantizeLinear", x, *given), *given)


def check_exactly(graph, cpu="host", *more_feeds, outputs=None):
    check_target(graph, "cpu", *more_feeds, outputs=outputs, cpu=cpu, tolerance=0)


@pytest.fixture
def after(ir_after):
    return lambda graph, name: ir_after(graph, name, "cascadelake")


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("last_scale", [0.03, 0.07])
def test_a_maximum_is_taken_of_codes_if_the_quantizers_agree(after, dtype, last_scale):
    graph = Graph()
    x = requantized(graph, floats(1, 19, 7, 6) * 2, *parameters(0.03, 101, dtype))
    pooled = graph.add("MaxPool", x, kernel_shape=[3, 3], pads=[1, 2, 1, 2], strides=[2, 1])
    graph.add("QuantizeLinear", pooled, *parameters(last_scale, 101, dtype))
    assert ("f32(-inf)" in after(graph, "store-codes")) == (last_scale != 0.03)
    check_exactly(graph)


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_pieces_of_a_quantized_concatenation_are_bytes(after, is_shared):
    graph, given = Graph(), parameters(0.03, 100, np.uint8)
    left = requantized(graph, graph.add("Abs", floats(5, 19)), *given)
    right = requantized(graph, floats(5, 21), *parameters(0.02, 7, np.uint8))
    joined = graph.add("QuantizeLinear", graph.add("Concat", left, right, axis=1), *given)
    assert ": f32[5, 40]" not in after(graph, "store-codes")
    check_exactly(graph, outputs=[joined, graph.add("Neg", right)] if is_shared else None)


def test_a_tensor_that_two_quantizers_or_a_float_op_read_stays_floats():
    graph = Graph()
    x = graph.add("ReduceMax", floats(40, 3), [1])
    first, second = (graph.add("QuantizeLinear", x, *parameters(scale, 9, np.uint8)) for scale in (0.01, 0.02))
    check_exactly(graph, outputs=[first, second])
    check_exactly(graph, outputs=[first, graph.add("Neg", x)])


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", BYTES)
def test_an_activation_between_quantizers_is_a_table(after, cpu, dtype):
    graph = Graph()
    x = graph.add("DequantizeLinear", graph.input(all_codes(259, dtype=dtype), ["n"]), *parameters(0.05, 120, dtype))
    gate = requantized(graph, graph.add("Sigmoid", x), *parameters(1 / 255, 0, dtype))
    graph.add("QuantizeLinear", graph.add("Mul", x, gate), *parameters(0.027, 11, dtype))
    assert "sigmoid" not in after(graph, "tabulate-bytes")
    check_exactly(graph, cpu, [all_codes(3, dtype=dtype)], [all_codes(0, dtype=dtype)])


def test_a_function_of_two_bytes_is_computed(after):
    graph, given = Graph(), parameters(0.05, 120, np.uint8)
    x, y = (graph.add("DequantizeLinear", all_codes(size, dtype=np.uint8), *given) for size in (300, 1))
    graph.add("QuantizeLinear", graph.add("Div", x, y), *given)
    assert "divide" in after(graph, "tabulate-bytes")
    check_exactly(graph)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 0), (np.uint8, 131), (np.int8, 0), (np.int8, 131)])
def test_packed_bytes_round_and_saturate(on_graph, cpu, dtype, zero):
    specials = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 32767, 32768, 65536, -32769, -0.0]
    x = np.concatenate([specials, np.arange(-1200, 1200) / 4]).astype("f4")
    graph = Graph()
    graph.add("QuantizeLinear", graph.input(x, ["n"]), *parameters(1, zero, dtype))
    assert "vpackssdw" in on_graph("compile", graph, "--emit", "asm", "--cpu", "haswell")
    check_exactly(graph, cpu, [x[:5]], [x[:77]])


def residual_block(scales, channels):
    """A convolution, a quantised sum with its input, and a depthwise convolution."""
    graph, given = (
        Graph(),
        [parameters(scale, zero, np.uint8) for scale, zero in zip(scales, (3, 128, 77, 100), strict=True)],
    )

    def convolution(x, *shape, **attributes):
        w = graph.add(
            "DequantizeLinear", Weight(integers(*shape, dtype=np.int8)), Weight(np.full(channels, 1 / 64, "f4")), axis=0
        )
        return graph.add("Conv", x, w, Weight(integers(channels).astype("f4") / 4), **attributes)

    x = graph.add("DequantizeLinear", all_codes(1, channels, 9, 7, dtype=np.uint8), *given[0])
    y = requantized(graph, convolution(x, channels, channels, 1, 1), *given[1])
    y = requantized(graph, graph.add("Relu", graph.add("Add", y, x)), *given[2])
    graph.add("QuantizeLinear", convolution(y, channels, 1, 3, 3, group=channels, pads=[1] * 4), *given[3])
    return graph


@pytest.mark.parametrize("cpu", CPUS[:2])
@pytest.mark.parametrize("channels", [5, 48, 70])
def test_steps_that_fold_without_rounding_change_no_code(cpu, channels):
    check_exactly(residual_block([1 / 32, 1 / 8, 1 / 4, 1 / 16], channels), cpu)


def test_other_steps_fold_too_and_move_few_codes(after):
    graph = residual_block([0.031, 0.13, 0.09, 0.05], 40)
    [found], [expected] = (graph.session(target).run(None, graph.feeds) for target in ("cpu", "reference"))
    assert np.abs(found.astype(int) - expected).max() <= 1
    assert np.mean(found != expected) < 0.01
    assert "f32(-0.13)" not in after(graph, "round-cheaply")


def test_a_step_folds_into_a_long_chain_of_diamonds():
    graph = Graph()
    y = graph.add("MatMul", integers(4, 8, dtype=np.float32), Weight(integers(8, 16, dtype=np.float32)))
    for _ in range(30):
        y = graph.add("Add", y, graph.add("Min", y, Weight(np.float32(0.5))))
    graph.add("QuantizeLinear", y, *parameters(2, 128, np.uint8))
    check_exactly(graph)
