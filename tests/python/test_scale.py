"""Large graphs, and kernels that are compiled once for many sizes."""

import numpy as np
import onnx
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


@pytest.mark.parametrize(("depth", "is_hurried"), [(2, False), (100, True)])
def test_only_very_much_code_is_compiled_in_a_hurry(cli, tmp_path, depth, is_hurried):
    graph = Graph()
    rows = graph.input(floats(29, 70), ["rows", 70])
    for width in range(70, 70 + depth):
        rows = graph.add("Tanh", graph.add("MatMul", rows, Weight(floats(width, width + 1) / width**0.5)))
    onnx.save(graph.model(), tmp_path / "model.onnx")
    assert ("llvm.expect" in cli("compile", "model.onnx", "--emit", "llvm").stdout) == is_hurried
    assert_close(graph.session("cpu").run(None, graph.feeds)[0], onnx_runtime(graph.model(), graph.feeds)[0])
