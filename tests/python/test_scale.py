"""Large graphs, and kernels that are compiled once for many sizes."""

import numpy as np

from graphs import Graph, check, floats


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
