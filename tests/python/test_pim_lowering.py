"""Whatever a graph means on a CPU, its layers mean on a PIM chip."""

import numpy as np
import pytest

import tegula
import tosa_graphs
from graphs import Graph, Weight, assert_close, check, floats, integers, single
from tosa_graphs import array, keyword


def run_on_pim(source, feeds):
    return tegula.InferenceSession(source, target="pim").run(None, feeds)


def compare(source, feeds, rounding=0):
    """A quantised model rounds after each layer and an f32 simulation does not, so they may differ by `rounding`."""
    expected = tegula.InferenceSession(source, target="cpu").run(None, feeds)
    for found, wanted in zip(run_on_pim(source, feeds), expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        assert_close(found.astype(float), wanted.astype(float), tolerance=rounding or 1e-4 * max(1, abs(wanted).max()))


def agree(graph, outputs=None, **options):
    compare(graph.model(outputs).SerializeToString(), graph.feeds, **options)


def refusal(graph, outputs=None):
    with pytest.raises(tegula.InvalidModel, match="PIM") as caught:
        run_on_pim(graph.model(outputs).SerializeToString(), graph.feeds)
    return str(caught.value)


def number(value):
    return Weight(np.float32(value))


class Network(Graph):
    """A graph whose methods take and give (name, channels)."""

    def __init__(self, seed=0):
        super().__init__(opset=19)
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def weights(self, *shape):
        return Weight((self.random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32))

    def image(self, *shape):
        return self.input(floats(*shape, seed=len(self.inputs))), shape[1]

    def apply(self, operator, x, *operands, **attributes):
        return self.add(operator, x[0], *operands, **attributes), x[1]

    def convolve(self, x, channels, kernel=(1, 1), group=1, **attributes):
        weights = self.weights(channels, x[1] // group, *kernel)
        bias = self.pick(None, self.weights(channels))
        return self.add("Conv", x[0], weights, bias, group=group, **attributes), channels

    def concatenate(self, *parts):
        return self.add("Concat", *(name for name, _ in parts), axis=1), sum(count for _, count in parts)


@pytest.mark.parametrize("seed", range(40))
def test_random_gemms(seed):
    graph = Network(seed)
    rows, depth, columns = (graph.pick(1, 2, 5, 17, 150) for _ in range(3))
    flips = graph.pick(0, 1), graph.pick(0, 1)
    left, right = floats(rows, depth), floats(depth, columns)
    factors = [left.T if flips[0] else left, right.T if flips[1] else right]
    side = graph.pick(0, 1)
    factors[side] = Weight(factors[side])
    bias = floats(*graph.pick((), (columns,), (rows, 1), (rows, columns)), seed=1)
    scales = {"alpha": graph.pick(1.0, -1.0, 0.3), "beta": graph.pick(1.0, 2.5)}
    graph.add("Gemm", *factors, graph.pick(None, Weight(bias), bias), transA=flips[0], transB=flips[1], **scales)
    agree(graph)


def convolution(graph, x):
    kernel, dilations, strides = ([graph.pick(1, 2, 3), graph.pick(1, 2)] for _ in range(3))
    reach = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
    pads = [graph.pick(0, 1, 2), graph.pick(0, 1), *reach]
    group = graph.pick(1, 1, 2, x[1])
    channels = graph.pick(1, 2) * x[1] if group > 2 else graph.pick(4, 6, 8)
    return graph.convolve(x, channels, kernel, group, dilations=dilations, strides=strides, pads=pads)


def pool(graph, x):
    window = {"kernel_shape": [3, 2], "strides": [graph.pick(1, 2)] * 2, "pads": [1] * 4, "ceil_mode": graph.pick(0, 1)}
    if graph.pick(True, False):
        return graph.apply("MaxPool", x, **window)
    return graph.apply("AveragePool", x, count_include_pad=graph.pick(0, 1), **window)


def activation(graph, x):
    return graph.apply(graph.pick("Relu", "HardSwish", "HardSigmoid", "Sigmoid", "Tanh", "LeakyRelu", "Abs"), x)


def clip(graph, x):
    return graph.apply("Clip", graph.apply("Div", x, number(0.7)), number(graph.pick(0, -0.5)), number(0.6))


def silu(graph, x):
    return graph.apply("Mul", x, graph.add("Sigmoid", x[0]))


def batch_norm(graph, x):
    parameters = [graph.weights(x[1]) for _ in range(3)]
    return graph.apply("BatchNormalization", x, *parameters, Weight(floats(x[1]) ** 2 + 0.5))


def residual(graph, x):
    return graph.apply(graph.pick("Add", "Sub", "Min"), graph.convolve(x, x[1], (3, 3), pads=[1] * 4), x[0])


def squeeze_excite(graph, x):
    gate = graph.convolve(graph.apply("ReduceMean", x, [2, 3]), x[1])
    return graph.apply("Mul", x, graph.add("Sigmoid", gate[0]))


def inception(graph, x):
    first, second, third = (graph.apply("Relu", graph.convolve(x, channels)) for channels in (2, 4, 2))
    return graph.concatenate(third, graph.convolve(second, 2, (3, 3), pads=[1] * 4), x, first)


def shuffle(graph, x):
    order = np.arange(x[1]).reshape(2, -1).T.ravel()
    return graph.apply("Gather", x, order.tolist(), axis=1)


def split(graph, x):
    first, second = ((name, x[1] // 2) for name in graph.add("Split", x[0], outputs=2, axis=1, num_outputs=2))
    return graph.concatenate(graph.convolve(second, second[1]), first)


def pad(graph, x):
    return graph.pick(convolution, activation)(graph, graph.apply("Pad", x, [0, 0, 1, 0, 0, 2, 2, 1])[:1] + (x[1] + 2,))


BLOCKS = [
    convolution,
    pool,
    activation,
    clip,
    silu,
    batch_norm,
    residual,
    squeeze_excite,
    inception,
    shuffle,
    split,
    pad,
]


@pytest.mark.parametrize("seed", range(60))
def test_random_cnns(seed):
    graph = Network(seed)
    x = graph.image(graph.pick(1, 1, 2), 4, graph.pick(1, 6, 9), graph.pick(5, 8))
    for _ in range(5):
        x = graph.pick(convolution, *BLOCKS)(graph, x)
    if graph.pick(True, False):
        x = graph.apply(graph.pick("GlobalAveragePool", "GlobalMaxPool"), x)
        graph.add("MatMul", graph.add("Flatten", x[0]), graph.weights(x[1], 3))
    agree(graph)


def flatten_an_image(graph):
    x = graph.apply("Relu", graph.convolve(graph.image(1, 3, 6, 5), 4, (3, 3)))
    graph.add("Gemm", graph.add("Flatten", x[0]), graph.weights(7, 48), transB=1)


def convolve_a_flat_input(graph):
    graph.convolve((graph.add("Reshape", floats(1, 784), [1, 1, 28, 28]), 1), 4, (5, 5))


def convolve_in_one_dimension(graph):
    x = graph.convolve(graph.image(3, 4, 20), 6, (3,), strides=[2], pads=[1, 1])
    graph.apply("MaxPool", x, kernel_shape=[2])


def shuffle_by_transposition(graph):
    groups = graph.add("Reshape", graph.convolve(graph.image(1, 3, 4, 4), 6)[0], [1, 2, 3, 4, 4])
    x = graph.add("Reshape", graph.add("Transpose", groups, perm=[0, 2, 1, 3, 4]), [1, 6, 4, 4]), 6
    graph.convolve(graph.convolve(x, 6, (3, 3), 6), 4, group=2)


def multiply_on_both_sides(graph):
    graph.add("MatMul", graph.weights(4, 5), graph.add("MatMul", floats(5, 6), graph.weights(6, 3)))


def multiply_batches(graph):
    graph.add("MatMul", graph.add("MatMul", floats(2, 3, 4, 5), graph.weights(5, 6)), graph.weights(3, 6, 2))


def reduce_the_channels(graph):
    x = graph.convolve(graph.image(1, 3, 5, 5), 4, (2, 2))
    graph.add("Sum", x[0], graph.add("ReduceMean", x[0], [1]), graph.add("ReduceMax", x[0], [1]))


def add_a_strided_shortcut(graph):
    x = graph.image(1, 3, 6, 6)
    shortcut = graph.add("Pad", graph.add("Slice", x[0], [0, 0], [6, 6], [2, 3], [2, 2]), [0, 1, 0, 0] * 2)
    graph.apply("Add", graph.convolve(x, 5, (3, 3), strides=[2, 2], pads=[1] * 4), shortcut)


def concatenate_rows(graph):
    parts = [graph.add("MatMul", floats(rows, 4), graph.weights(4, 3)) for rows in (2, 3)]
    graph.add("MatMul", graph.add("Concat", *parts, axis=0), graph.weights(3, 2))


def concatenate_a_constant(graph):
    x = graph.concatenate(graph.image(1, 2, 3, 3), (graph.weight(floats(1, 3, 3, 3)), 3))
    graph.apply("PRelu", graph.convolve(x, 4, (2, 2)), graph.weights(4, 1, 1))


def pad_before_pooling(graph):
    x = graph.apply("Pad", graph.convolve(graph.image(1, 2, 5, 5), 3), [0, 0, 1, 1] * 2)
    graph.concatenate(
        *(graph.apply(name, x, kernel_shape=[3, 3], strides=[2, 2]) for name in ("MaxPool", "AveragePool"))
    )


def pad_with_ones(graph):
    graph.convolve(graph.apply("Pad", graph.image(1, 2, 4, 4), [0, 0, 1, 1] * 2, number(1)), 3, (3, 3), pads=[1] * 4)


@pytest.mark.parametrize(
    "build",
    [
        flatten_an_image,
        convolve_a_flat_input,
        convolve_in_one_dimension,
        shuffle_by_transposition,
        multiply_on_both_sides,
        multiply_batches,
        reduce_the_channels,
        add_a_strided_shortcut,
        concatenate_rows,
        concatenate_a_constant,
        pad_before_pooling,
        pad_with_ones,
    ],
)
def test_index_maps_beyond_plain_layers(build):
    graph = Network()
    build(graph)
    agree(graph)


def test_sibling_convolutions_share_their_passes_through_the_crossbars():
    def passes(*widths):
        graph = Network()
        x = graph.image(1, 8, 6, 6)
        parts = [(graph.add("Conv", x[0], graph.weights(width, 8, 1, 1)), width) for width in widths]
        graph.apply("GlobalMaxPool", graph.concatenate(*parts))
        agree(graph)
        return graph.session("pim").pim.figures().mvmul_count

    assert passes(3, 4, 5) == passes(12)


def test_outputs_may_be_views_inputs_and_constants():
    graph = Network()
    x = graph.image(1, 3, 4, 5)
    first, second = graph.convolve(x, 2)[0], graph.convolve(x, 2)[0]
    outputs = [
        graph.add("Transpose", first, perm=[3, 1, 0, 2]),
        graph.add("Concat", first, second, axis=3),
        graph.add("Concat", first, first, axis=1),
        graph.add("Slice", second, [1, 1], [2, 3], [1, 2]),
        graph.add("Identity", x[0]),
        graph.add("Neg", graph.weights(2, 3)),
    ]
    agree(graph, outputs)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_a_trailing_softmax_runs_on_the_host(operator):
    graph = Network()
    graph.add(operator, graph.add("MatMul", floats(3, 8), graph.weights(8, 10)))
    agree(graph)


def test_so_does_a_log_softmax_that_is_written_out():
    graph = Network()
    x = graph.add("MatMul", floats(3, 8), graph.weights(8, 10))
    shifted = graph.add("Sub", x, graph.add("ReduceMax", x, [1]))
    graph.add("Sub", shifted, graph.add("Log", graph.add("ReduceSum", graph.add("Exp", shifted), [1])))
    agree(graph)


def test_every_node_that_a_chip_cannot_compute_is_named():
    graph = Network()
    x = graph.add("Softmax", graph.add("MatMul", floats(3, 8), graph.weights(8, 8)))
    x = graph.add("MatMul", graph.add("Erf", graph.add("MatMul", x, graph.weights(8, 8))), graph.weights(8, 8))
    graph.add("MatMul", x, floats(8, 2))
    message = refusal(graph)
    for words in '"n1" (Softmax)', '"n3" (Erf)', "`erf`", '"n5" (MatMul)', "neither factor":
        assert words in message
    assert '"n0"' not in message
    assert '"n4"' not in message


@pytest.mark.parametrize("operator", ["Round", "Exp", "Reciprocal"])
def test_arithmetic_without_an_instruction_is_refused(operator):
    assert f"({operator})" in refusal(single(operator, floats(2, 3)))


def test_a_gather_needs_constant_indices_in_range():
    assert "(Gather)" in refusal(single("Gather", floats(4, 3), integers(2, low=0, high=3)))
    with pytest.raises(tegula.InvalidModel, match="out of range"):
        single("Gather", floats(4, 3), [1, 4]).session("pim")


def test_a_symbolic_batch_is_one_sample_and_other_symbols_need_a_size():
    def network(*dims):
        graph = Network()
        x = graph.convolve((graph.input(floats(1, 3, 4, 4), dims), 3), 2, (3, 3))
        graph.add("Flatten", x[0])
        return graph

    agree(network("batch", 3, 4, 4))
    assert "--dim height=N" in refusal(network("batch", 3, "height", 4))


def quantised_network(dtype):
    graph = Network()

    def snap(x, scale, zero_point):
        parameters = number(scale), Weight(np.array(zero_point + (128 if dtype == np.uint8 else 0), dtype))
        return graph.add("DequantizeLinear", graph.add("QuantizeLinear", x, *parameters), *parameters)

    def constant(values, scale):
        return graph.add("DequantizeLinear", Weight(values), Weight(np.full(len(values), scale, np.float32)), axis=0)

    x = snap(floats(1, 3, 6, 6), 0.03, 5)
    for inputs, zero_point in (3, -128), (4, 0):
        weights = constant(integers(4, inputs, 3, 3, low=-127, high=127, dtype=np.int8), 0.002)
        x = graph.add("Conv", x, weights, constant(integers(4, low=-999, high=999, dtype=np.int32), 6e-5), pads=[1] * 4)
        x = snap(x, 0.02, zero_point)
    return graph


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_quantise_dequantise_pairs_keep_their_clamps_but_not_their_rounding(dtype):
    graph = quantised_network(dtype)
    check(graph)
    agree(graph, rounding=2 * 0.02)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_quantised_simulation_takes_the_models_own_steps(dtype):
    graph = quantised_network(dtype)
    [found] = graph.session("pim", sum_bits=32).pim.run_quantized(None, graph.feeds)
    assert_close(found, np.rint(found / 0.02) * np.float32(0.02))
    assert_close(found, graph.session("cpu").run(None, graph.feeds)[0], tolerance=2.01 * 0.02)


def tosa_network(element):
    graph = tosa_graphs.Graph()
    is_float = element == "f32"
    wide = "f32" if is_float else "i32"

    def zero_point(value, element=element):
        return graph.constant(element, [0 if is_float else value])

    def layer(name, x, weights, channels, points):
        bounds = (-0.3, 0.3) if is_float else None
        operands = [
            graph.constant(element, graph.values(element, weights, bounds)),
            graph.constant(wide, range(channels)),
        ]
        window = {"pad": array([1] * 4), "stride": array([1, 1]), "dilation": array([1, 1]), "acc_type": wide}
        x = graph.op(name, [x, *operands, zero_point(points[0]), zero_point(0)], wide, (1, 6, 6, channels), **window)
        if is_float:
            return graph.op("clamp", [x], element, x.shape, min_val="0.0 : f32", max_val="6.0 : f32")
        multipliers = graph.constant("i32", graph.integers(channels, 1 << 30, (1 << 31) - 1))
        operands = [x, multipliers, graph.constant("i8", [40] * channels), zero_point(0, wide), zero_point(points[1])]
        flags = {"scale32": True, "per_channel": True, "input_unsigned": False, "output_unsigned": False}
        return graph.op(
            "rescale", operands, element, x.shape, rounding_mode=keyword("rounding_mode", "DOUBLE_ROUND"), **flags
        )

    x = layer("conv2d", graph.input(element, (1, 6, 6, 3)), (4, 3, 3, 3), 4, (-3, -128))
    x = layer("depthwise_conv2d", x, (3, 3, 4, 2), 8, (-128, 7))
    window = {"kernel": array([2, 2]), "stride": array([2, 2]), "pad": array([0] * 4)}
    x = graph.op("max_pool2d", [x], element, (1, 3, 3, 8), **window)
    window = {"kernel": array([2, 2]), "stride": array([1, 1]), "pad": array([0, 1, 0, 1]), "acc_type": wide}
    graph.output(graph.op("avg_pool2d", [x, zero_point(7), zero_point(-2)], element, x.shape, **window))
    return graph


@pytest.mark.parametrize(("element", "rounding"), [("f32", 0), ("i8", 1)])
def test_a_tosa_network(element, rounding):
    graph = tosa_network(element)
    compare(graph.text().encode(), graph.feed(), rounding)


def test_a_stablehlo_network():
    jax = pytest.importorskip("jax")

    def network(x):
        layout = "NHWC", "HWIO", "NHWC"
        x = jax.lax.conv_general_dilated(x, floats(3, 3, 2, 6) / 4, (1, 1), "SAME", None, None, layout, 2)
        x = jax.lax.reduce_window(jax.nn.silu(x), -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        x = jax.nn.relu6(x.reshape(2, -1) @ floats(54, 5) / 8)
        return jax.nn.softmax(x), jax.nn.log_softmax(x)

    x = floats(2, 6, 6, 4)
    compare(jax.jit(network).lower(x).as_text().encode(), {"arg0": x})
