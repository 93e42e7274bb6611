"""Chains of two products, which the CPU takes in whichever order needs far fewer multiplies."""

import numpy as np
import pytest

from graphs import Graph, Weight, check, floats


def linear(graph, x, inputs, outputs, seed=0):
    weights = floats(inputs, outputs, seed=seed) / np.float32(inputs**0.5)
    return graph.add("Add", Weight(floats(outputs, seed=seed)), graph.add("MatMul", x, Weight(weights)))


def layers(width, between=lambda graph, x: x, rows=37):
    graph = Graph()
    hidden = linear(graph, graph.input(floats(37, 19), [rows, 19]), 19, width)
    linear(graph, between(graph, hidden), width, 21)
    return graph


def computes(ir_after, graph, shape):
    return f"f32[{shape}] = generic" in ir_after(graph, "reorder-products")


@pytest.mark.parametrize("rows", [37, "n"])
def test_two_linear_layers_become_one(ir_after, rows):
    graph = layers(101, lambda graph, x: graph.add("Mul", x, Weight(np.float32(0.3))), rows)
    assert not computes(ir_after, graph, f"{rows}, 101")
    check(graph)


def test_a_bottleneck_stays(ir_after):
    graph = Graph()
    linear(graph, linear(graph, graph.input(floats(300, 40)), 40, 7), 7, 41)
    assert computes(ir_after, graph, "300, 7")


@pytest.mark.parametrize(
    "between",
    [lambda graph, x: graph.add("Relu", x), lambda graph, x: graph.add("Mul", x, Weight(floats(101)))],
    ids=["relu", "a scale for each column"],
)
def test_other_work_between_them_keeps_them_apart(ir_after, between):
    assert computes(ir_after, layers(101, between), "37, 101")
    check(layers(101, between))


def pooled(queries):
    """Three heads attend to 45 tokens."""
    graph = Graph()
    x = graph.input(floats(2, 45, 33), ["b", 45, 33])
    keys, values = (
        graph.add("Transpose", graph.add("Reshape", linear(graph, x, 33, 48, seed), [0, 45, 3, 16]), perm=order)
        for seed, order in enumerate([[0, 2, 3, 1], [0, 2, 1, 3]])
    )
    query = graph.input(floats(2, 3, 1, 16) / 4, ["b", 3, queries, 16])
    graph.add("MatMul", graph.add("Softmax", graph.add("MatMul", query, keys)), values)
    return graph


def test_one_query_is_projected_in_place_of_the_keys_and_values(ir_after):
    assert not computes(ir_after, pooled(1), "b, 45, 48")
    check(pooled(1), [floats(1, 45, 33), floats(1, 3, 1, 16) / 4])


def test_an_order_that_loses_at_a_large_size_is_not_taken(ir_after):
    graph = Graph()
    keys = graph.add("MatMul", graph.input(floats(2000, 300)), Weight(floats(300, 200)))
    graph.add("MatMul", graph.input(floats(1, 200), ["n", 200]), graph.add("Transpose", keys))
    assert computes(ir_after, graph, "2000, 200")
