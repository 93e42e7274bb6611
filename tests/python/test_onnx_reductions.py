"""Reductions, pools, softmax and normalisation."""

import numpy as np
import pytest

from graphs import TARGETS, Graph, Weight, check, check_equals, floats, integers, onnx_reference, single

REDUCTIONS = ["Sum", "Mean", "Min", "Max", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


@pytest.mark.parametrize("kind", REDUCTIONS)
@pytest.mark.parametrize("opset", [11, 13, 18])
def test_reduce(kind, opset):
    graph = Graph(opset)
    x = graph.input(abs(floats(3, 1, 4, 5)) + 0.25)
    takes_input = opset >= (13 if kind == "Sum" else 18)
    outputs = [
        graph.add(f"Reduce{kind}", x, axes, keepdims=keep)
        if takes_input
        else graph.add(f"Reduce{kind}", x, axes=axes, keepdims=keep)
        for axes, keep in [(None, 1), (None, 0), ([-1], 1), ([2, 0], 0), ([1], 0)]
    ]
    check(graph, outputs=outputs)


@pytest.mark.parametrize("kind", ["Sum", "Mean", "Min", "Max", "Prod", "L1", "L2"])
def test_reduce_integers(kind):
    check(single(f"Reduce{kind}", integers(4, 5, dtype=np.int32), [1]))


@pytest.mark.parametrize("kind, identity", [("Sum", 0), ("Prod", 1), ("Max", -np.inf), ("LogSumExp", -np.inf)])
def test_reducing_nothing_gives_the_identity(kind, identity):
    check_equals(single(f"Reduce{kind}", floats(2, 0), [1], keepdims=0), np.full(2, identity, np.float32))


def test_no_axes_can_mean_none():
    check_equals(single("ReduceSumSquare", floats(2, 3), [], noop_with_empty_axes=1), floats(2, 3) ** 2)


def test_log_sum_exp_does_not_overflow():
    x = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]], np.float32)
    check_equals(single("ReduceLogSumExp", x, [1], keepdims=0), np.logaddexp(x[:, 0], x[:, 1]))


@pytest.mark.parametrize("operator", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
def test_extreme_positions_with_ties_and_nan(operator, last):
    x = integers(6, 21, low=0, high=3, dtype=np.float32)
    x[0, [3, 9]], x[1], x[2] = np.nan, np.inf, -np.inf
    check(single(operator, x, axis=-1, select_last_index=last), oracle=onnx_reference)
    check(single(operator, integers(6, 5, high=-7, dtype=np.int32), keepdims=0, select_last_index=last))


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_softmax(operator, opset, axis):
    check(single(operator, floats(2, 3, 19) + 200, axis=axis, opset=opset))


WINDOWS = [
    {"kernel_shape": [3, 2]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 2, 1]},
    {"kernel_shape": [2, 3], "dilations": [2, 2], "pads": [1, 1, 1, 1]},
    {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
    {"kernel_shape": [2, 3], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [3, 2], "strides": [2, 3], "auto_pad": "VALID"},
]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("dims", [None, ["n", 3, "h", "w"]], ids=["static", "symbolic"])
def test_pools(window, dims):
    graph = Graph(22)
    x = graph.input(floats(2, 3, 8, 9) - 3, dims)
    outputs = [graph.add("AveragePool", x, count_include_pad=counts, **window) for counts in (0, 1)]
    for order in (0, 1):
        outputs += graph.add("MaxPool", x, outputs=2, storage_order=order, **window)
    check(graph, *([[floats(1, 3, 5, 4)], [floats(1, 3, 7, 11)]] if dims else []), outputs=outputs)


@pytest.mark.parametrize("shape", [(2, 3, 9), (1, 2, 4, 5, 6)], ids=str)
@pytest.mark.parametrize("kind", ["Max", "Average"])
def test_pools_of_other_ranks(shape, kind):
    rank = len(shape) - 2
    check(single(f"{kind}Pool", floats(*shape), kernel_shape=[3] * rank, pads=[1] * 2 * rank, opset=7))
    check(single(f"Global{kind}Pool", floats(*shape)))


def test_max_pool_pads_integers_with_their_lowest():
    check(single("MaxPool", integers(1, 2, 5, 5, high=-1, dtype=np.int8), kernel_shape=[3, 3], pads=[1] * 4))


@pytest.mark.parametrize("axis", [-1, 1, 0])
def test_layer_normalization(axis):
    x = floats(2, 3, 17) + 1
    scale, bias = floats(*x.shape[axis:], seed=1), floats(*x.shape[axis:], seed=2)
    check(single("LayerNormalization", x, Weight(scale), Weight(bias), axis=axis, outputs=3))
    check(single("LayerNormalization", x, scale, axis=axis, epsilon=0.5))
    check(single("RMSNormalization", x, scale, axis=axis, opset=23))


def test_layer_normalization_of_narrow_floats_has_wide_statistics():
    check(single("LayerNormalization", floats(3, 40, dtype="f2"), floats(40, dtype="f2"), outputs=3))


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 5), (2, 3, 4, 5)], ids=str)
@pytest.mark.parametrize("opset", [7, 9, 15])
def test_batch_normalization(shape, opset):
    statistics = [Weight(abs(floats(3, seed=seed))) for seed in range(4)]
    check(single("BatchNormalization", floats(*shape), *statistics, epsilon=0.01, momentum=0.9, opset=opset))


def test_batch_normalization_for_each_element():
    statistics = [abs(floats(3, 4, seed=seed)) + 0.1 for seed in range(4)]
    check(single("BatchNormalization", floats(2, 3, 4), *statistics, spatial=0, opset=7))


def test_instance_normalization():
    check(single("InstanceNormalization", floats(2, 3, 4, 5), Weight(floats(3)), floats(3, seed=1)))


@pytest.mark.parametrize("between", ["Identity", "Sqrt"])
@pytest.mark.parametrize("reduction", ["ReduceSum", "ReduceMean", "ReduceProd"])
def test_the_logarithm_of_exponentials_that_are_reduced(reduction, between):
    """Only their plain sum is rewritten. The rows have no, one and several powers of 1."""
    x = np.array([[-30, -31, -29], [0, -1, 2], [0, 0, -3], [5, 1, 1e-3]], np.float32)
    graph = Graph(18)
    powers = graph.add(between, graph.add("Exp", graph.input(x / 2, ["n", "m"])))
    graph.add("Log", graph.add(reduction, powers, [1], keepdims=0))
    check(graph)


def test_a_log_softmax_that_is_written_out_keeps_small_probabilities():
    graph = Graph(18)
    graph.add("Log", graph.add("ReduceSum", graph.add("Exp", np.array([0, -20, -20], np.float32)), keepdims=0))
    for target in TARGETS:
        [found] = graph.session(target).run(None, graph.feeds)
        np.testing.assert_allclose(found, 2 * np.exp(-20), rtol=1e-6)


def test_batch_normalization_of_a_vector():
    check(single("BatchNormalization", floats(5), *(np.float32([x]) for x in (2, 3, 0.5, 4))))


def test_layer_normalization_takes_the_type_of_its_scale():
    """So it does in ONNX Runtime, before opset 17."""
    check(single("LayerNormalization", floats(2, 5, dtype=np.float16), floats(5), floats(5, seed=1), opset=14))
