"""Operators that choose elements by their values."""

import numpy as np
import pytest
from onnx import numpy_helper

from graphs import Graph, Weight, check, check_equals, floats, integers, onnx_reference, single


def dynamic(operator, first, *operands, opset=18, **attributes):
    graph = Graph(opset)
    graph.add(operator, graph.input(first, [f"d{i}" for i in range(first.ndim)]), *operands, **attributes)
    return graph


@pytest.mark.parametrize("dtype", [np.bool_, np.float32, np.int64])
def test_nonzero(dtype):
    shapes = [(2, 3, 4), (1, 1, 1), (3, 0, 2), (5, 1, 67)]
    first, *others = (integers(*shape, low=0, high=1, dtype=dtype) for shape in shapes)
    check(dynamic("NonZero", first), *([x] for x in [*others, np.zeros((2, 2, 2), dtype)]))


def test_nonzero_of_a_large_sparse_mask():
    graph = Graph()
    x = graph.input(np.zeros((1, 2051), bool), ["n", 2051])
    graph.add("NonZero", x)
    random = np.random.default_rng(0)
    masks = [random.random((rows, 2051)) < share for rows, share in [(3, 0.004), (2, 1), (0, 1)]]
    masks[0][-1, -1] = True
    check(graph, *([mask] for mask in masks))


def test_nonzero_of_special_values_and_shapes():
    check(single("NonZero", np.float32([0, -0.0, np.nan, 2])))
    check(single("NonZero", floats(2, 0)))
    check_equals(single("NonZero", np.float32(3)), np.zeros((0, 1), np.int64))


def test_nonzero_of_ones_counts_up():
    graph = Graph()
    ones = graph.add(
        "ConstantOfShape",
        graph.add("Shape", graph.input(floats(5), ["n"])),
        value=numpy_helper.from_array(np.array([1])),
    )
    graph.add("NonZero", ones)
    check(graph, [floats(0)], [floats(40)])


@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -1}])
def test_compress(axis):
    graph = Graph()
    graph.add("Compress", graph.input(floats(4, 5)), graph.input(np.array([0, 1, 1, 0], bool), ["n"]), **axis)
    check(graph, *([floats(4, 5), np.array(mask, bool)] for mask in [[0, 0], [1], [1, 1, 1, 1]]))


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [{}, {"axis": 1}])
def test_unique(is_sorted, axis):
    first, *others = (integers(*shape, low=-1, high=0).astype("f4") for shape in [(2, 37, 2), (1, 1, 1), (1, 9, 3)])
    graph = dynamic("Unique", first, outputs=4, sorted=is_sorted, **axis)
    check(graph, *([x] for x in [*others, floats(3, 5, 7), floats(2, 0, 2)]), oracle=onnx_reference)


def test_unique_merges_zeros_and_nans():
    check(single("Unique", np.float32([np.nan, 0, -1, -0.0, -np.nan]), outputs=4), oracle=onnx_reference)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_prefers_the_earlier_of_equal_elements(dtype, largest):
    x = integers(3, 37, 2, low=-3, high=3, dtype=dtype)
    graph = dynamic("TopK", x, np.array([4]), axis=1, largest=largest, outputs=2)
    check(graph, [x, np.array([37])], [x, np.array([0])], [x[:, :1], np.array([1])])
    check(dynamic("TopK", x, [5], axis=-2, largest=largest, outputs=2))


def test_top_k_of_long_rows():
    k = 7
    rows = [integers(2, length, low=-999, high=999, dtype=np.int32) for length in (k, 8 * k + 3, 131 * k)]
    rows[1][0, 0] = 2**31 - 1
    check(dynamic("TopK", rows[0], [k], outputs=2), *([x] for x in rows[1:]))
    check(single("TopK", rows[2].T.copy(), [k], axis=0, largest=0, outputs=2))
    check(single("TopK", rows[1], np.array([k]), outputs=2), [rows[1], np.array([1])], [rows[1], np.array([0])])


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_top_k_sorts_rows_on_either_side_of_each_power_of_two(dtype):
    graph = dynamic("TopK", np.zeros((2, 1), dtype), np.array([1]), outputs=2)
    session = graph.session("cpu")
    for length in sorted({2**bits + step for bits in range(16) for step in (-1, 0, 1)}):
        x = integers(2, length, low=-length // 3, high=length // 3, dtype=dtype)
        expected = np.argsort(-x, kind="stable")
        values, positions = session.run(None, dict(zip(graph.feeds, [x, np.array([length])], strict=True)))
        np.testing.assert_array_equal(positions, expected)
        np.testing.assert_array_equal(values, np.take_along_axis(x, expected, 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float64])
@pytest.mark.parametrize("width", [2, 3, 4, 8])
def test_the_columns_of_short_rows_are_dealt_out(dtype, width):
    graph, x = Graph(), integers(75, width, low=0, high=99, dtype=dtype)
    columns = graph.add("Split", x, num_outputs=width, axis=1, outputs=width)
    graph.add("Sub", graph.add("Cast", graph.add("Max", *columns), to=1), graph.add("Cast", columns[1], to=1))
    check_equals(graph, x.max(1, keepdims=True).astype(np.float32) - x[:, 1:2].astype(np.float32))


def test_top_k_of_special_values_and_in_opset_9():
    graph = single("TopK", np.float32([-0.0, 0, -np.nan, -1]), [3], outputs=2)
    check_equals(graph, np.float32([np.nan, 0, 0]), np.array([2, 0, 1]))
    check(single("TopK", floats(3, 6), k=2, opset=9, outputs=2))


@pytest.mark.parametrize("is_centred", [0, 1])
def test_non_max_suppression(is_centred):
    def operands(batch, classes, count, most, overlap, score):
        scores = floats(batch, classes, count).round(1)
        return [np.abs(floats(batch, count, 4)), scores, np.array([most]), np.float32([overlap]), np.float32([score])]

    graph = Graph()
    boxes, scores, *settings = operands(2, 3, 90, 2**63 - 1, 0.2, 0)
    names = [graph.input(boxes, ["b", "n", 4]), graph.input(scores, ["b", "c", "n"])]
    graph.add("NonMaxSuppression", *names, *settings, center_point_box=is_centred)
    cases = [(1, 4, 33, 3, 0.5, -9), (2, 2, 9, 0, 0.5, 0), (2, 2, 9, 5, 0, 9), (1, 1, 0, 5, 0.5, 0), (3, 5, 7, 9, 1, 1)]
    check(graph, *(operands(*case) for case in cases), oracle=onnx_reference)


def test_non_max_suppression_without_settings():
    check(single("NonMaxSuppression", floats(1, 5, 4), floats(1, 2, 5)))
    check(single("NonMaxSuppression", floats(1, 5, 4), floats(1, 2, 5), [2]))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot(axis):
    indices, values = integers(2, 7, low=-6, high=6), np.float32([-1, 2])
    check(single("OneHot", indices, np.array(4), values, axis=axis), [indices, np.array(1), values])


def test_one_hot_ignores_negative_indices_in_opset_9():
    graph = single("OneHot", np.array([-1, 1]), 2, Weight(np.array([0, 1])), opset=9)
    check_equals(graph, np.array([[0, 0], [0, 1]]))
