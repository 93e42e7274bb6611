"""Einsum, scatters, running totals, and the less common normalisations and functions."""

import numpy as np
import pytest

from graphs import (
    Graph,
    Weight,
    check,
    check_equals,
    expect_failure,
    floats,
    integers,
    onnx_reference,
    single,
    type_code,
)


@pytest.mark.parametrize("operator", ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh"])
def test_trigonometry(operator):
    for dtype in np.float16, np.float32:
        check(single(operator, np.linspace(-0.99, 0.99, 37).astype(dtype), opset=9), oracle=onnx_reference)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bqc,bchw->bqhw", [(2, 3, 4), (2, 4, 5, 6)]),
        ("ij,jk,kl,l", [(3, 4), (4, 5), (5, 6), (6,)]),
        ("i,j,ij->", [(3,), (4,), (3, 4)]),
        ("i , j -> ji", [(3,), (4,)]),
        ("bA,ab", [(2, 3), (4, 2)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("i...j,...j->...i", [(2, 5, 1, 4), (3, 4)]),
        ("ab,ab,ac->a", [(2, 1), (2, 3), (1, 4)]),
        ("ij,jk->k", [(2, 0), (0, 3)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [integers(*shape).astype(np.float32) for shape in shapes]
    check_equals(single("Einsum", *operands, equation=equation), np.einsum(equation, *operands))


def test_einsum_broadcasts_a_size_that_turns_out_to_be_one():
    graph = Graph()
    operands = graph.input(floats(2, 3, 4), ["a", 3, 4]), graph.input(floats(2, 4), ["b", 4])
    graph.add("Einsum", *operands, equation="...ij,...j->...i")
    check(graph, [floats(1, 3, 4), floats(5, 4)], oracle=onnx_reference)


def test_einsum_multiplies_the_cheapest_pair_first():
    """From left to right this would make a matrix of 10^12 elements."""
    x = np.ones((10**6, 1 + 1), np.float32)
    graph = single("Einsum", x, x, x[:, 0].copy(), equation="ik,jk,j->i")
    np.testing.assert_array_equal(graph.session("cpu").run(None, graph.feeds)[0], 2 * 10**6)


@pytest.mark.parametrize(
    "equation", ["ij", "i,j", "ij,j,", "ij,j->k", "ij,j->ii", "i.j,j", "ij,j->i->i", "ii,j", "ijk...,j"]
)
def test_einsum_rejects(equation):
    expect_failure(single("Einsum", floats(2, 3), floats(3), equation=equation), "expected")


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters_apply_repeated_indices_in_order(reduction):
    graph = Graph()
    operands = floats(4, 5, 3), integers(3, 9, 2, low=-5, high=4), floats(3, 9, 2)
    dims = ["a", "b", "c"], ["d", "e", "f"], ["d", "e", "f"]
    graph.add("ScatterElements", *map(graph.input, operands, dims), axis=1, reduction=reduction)
    check(graph, [floats(1, 2, 1), integers(1, 0, 1), floats(1, 0, 1)])
    tuples = integers(2, 9, 2, low=-3, high=2)
    check(single("ScatterND", floats(3, 4, 19), tuples, floats(2, 9, 19), reduction=reduction), oracle=onnx_reference)


def test_scatter_mean_of_integers_rounds_down_without_overflow():
    large = 2**63 - 1
    data, updates = np.array([large, -large, -1, 5]), np.array([large - 3, -large, 1 - large, -2])
    graph = single("ScatterElements", data, np.array([0, 1, 1, 2]), updates, opset=29, reduction="mean")
    check_equals(graph, np.array([large - 2, -large, -2, 5]))


def test_scatters_reject_an_index_out_of_range():
    expect_failure(single("ScatterND", floats(3, 2), np.array([[3]]), floats(1, 2)), "out of range")
    expect_failure(single("Scatter", floats(3), np.array([-4]), floats(1), opset=9), "out of range")
    graph = single("MaxUnpool", floats(1, 1, 1), np.array([[[2]]]), kernel_shape=[2])
    expect_failure(graph, "out of range")


@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_cumulative_sum(exclusive, reverse):
    graph = Graph()
    graph.add("CumSum", graph.input(integers(3, 7, 2), ["a", "b", 2]), -2, exclusive=exclusive, reverse=reverse)
    check(graph, [integers(1, 1, 2)], [integers(2, 0, 2)])


def test_cumulative_sum_of_halves_accumulates_in_f32():
    check_equals(single("CumSum", np.ones(3000, np.float16), 0), np.arange(1, 3001).astype(np.float16))


@pytest.mark.parametrize(("opset", "count"), [(18, 2), (21, 6)])
def test_group_normalization_scales_groups_and_later_channels(opset, count):
    graph = Graph(opset)
    x = graph.input(floats(2, 6, 3, 4), ["n", 6, "h", "w"])
    graph.add("GroupNormalization", x, Weight(floats(count)), Weight(floats(count, seed=1)), num_groups=2)
    check(graph, [floats(1, 6, 1, 5)])


@pytest.mark.parametrize(("size", "beta"), [(5, 0.75), (2, 0.6), (2**31 - 1, 1.0)])
def test_local_response_normalization(size, beta):
    graph = Graph()
    graph.add("LRN", graph.input(floats(2, 4, 3, 2), ["n", "c", 3, 2]), size=size, beta=beta, alpha=0.5)
    check(graph, [floats(1, 1, 3, 2)], oracle=onnx_reference)


def test_lp_normalization_of_zeros_and_huge_values():
    x = np.array([[0, 0], [3e30, -4e30]], np.float32)
    check_equals(single("LpNormalization", x), np.array([[0, 0], [0.6, -0.8]], np.float32))


def test_batch_normalization_in_training_mode():
    parameters = [np.abs(floats(3, seed=seed)) for seed in range(4)]
    graph = single("BatchNormalization", floats(2, 3, 4), *parameters, outputs=3, training_mode=1, momentum=0.7)
    check(graph, oracle=onnx_reference)


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, (1,))])
def test_hardmax_marks_the_first_maximum(opset, axes):
    expected = np.zeros((2, 3, 2), np.float32)
    expected[(slice(None), *[0] * len(axes))] = 1
    check_equals(single("Hardmax", np.ones_like(expected), axis=1, opset=opset), expected)


def test_determinant_of_any_size():
    graph = Graph()
    graph.add("Det", graph.input(floats(2, 3, 3), ["n", "k", "k"]))
    more = floats(1, 6, 6), np.ones((1, 2, 2), np.float32), floats(2, 0, 0)
    check(graph, *([matrices] for matrices in more), oracle=onnx_reference)


def test_eye_like():
    graph = Graph()
    graph.add("EyeLike", graph.input(floats(3, 4), ["a", "b"]), k=-1, dtype=type_code(np.int32))
    check(graph, [floats(5, 1)])


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy_skips_the_ignored_label(reduction):
    graph = Graph(13)
    labels = np.array([[0, -100, 3], [2, 2, -100]])
    operands = graph.input(floats(2, 4, 3), ["n", 4, "d"]), graph.input(labels, ["n", "d"]), np.abs(floats(4))
    graph.add("SoftmaxCrossEntropyLoss", *operands, outputs=2, ignore_index=-100, reduction=reduction)
    check(graph)
    expect_failure(single("NegativeLogLikelihoodLoss", floats(2, 4, 3), labels), "labels of 4 classes")
