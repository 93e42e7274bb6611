"""Large graphs, and kernels that are compiled once for many sizes."""

import numpy as np
import pytest

from graphs import Graph, Weight, assert_close, check, floats, onnx_runtime


def test_unrelated_sizes_share_their_kernels():
    graph = Graph()
    kept = [graph.add("Softmax", graph.input(floats(i % 7, 3 + i), [f"m{i}", f"n{i}"])) for i in range(80)]
    outputs = [graph.add("Softmax", graph.add("Softmax", x, axis=0)) for x in kept]
    check(graph, [floats(90 - i, 1 + i % 5) for i in range(80)], outputs=outputs)


def test_long_unsorted_chain():
    graph = Graph()
    x = graph.input(floats(5))
    for _ in range(50_001):
        x = graph.add("Neg", x)
    graph.nodes.reverse()
    np.testing.assert_array_equal(graph.session("cpu", [x]).run(None, graph.feeds)[0], -floats(5))


@pytest.mark.parametrize("length", [19, 150])
@pytest.mark.parametrize("between", ["Identity", "Neg"])
def test_a_long_chain_of_views_that_do_not_cancel(length, between):
    graph, expected = Graph(), np.arange(840, dtype=np.float32).reshape(6, 10, 14)
    x = graph.input(expected)
    for i in range(length):
        shape = [[6, 10, 14], [7, 8, 15], [4, 35, 6]][i % 3]
        x = graph.add(between, graph.add("Reshape", graph.add("Transpose", x, perm=[2, 0, 1]), shape))
        expected = expected.transpose(2, 0, 1).reshape(shape) * (-1 if between == "Neg" else 1)
    np.testing.assert_array_equal(graph.session("cpu").run(None, graph.feeds)[0], expected)


@pytest.mark.parametrize(("depth", "is_hurried"), [(2, False), (100, True)])
def test_only_very_much_code_is_compiled_in_a_hurry(on_graph, depth, is_hurried):
    graph = Graph()
    rows = graph.input(floats(29, 70), ["rows", 70])
    for width in range(70, 70 + depth):
        rows = graph.add("Tanh", graph.add("MatMul", rows, Weight(floats(width, width + 1) / width**0.5)))
    assert ("llvm.expect" in on_graph("compile", graph, "--emit", "llvm")) == is_hurried
    assert_close(graph.session("cpu").run(None, graph.feeds)[0], onnx_runtime(graph.model(), graph.feeds)[0])
