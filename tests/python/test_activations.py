"""SiLU and GELU, which are computed whole, against their documented bounds."""

import math

import numpy as np
import pytest

from graphs import Graph, Weight

POINTS = np.concatenate([np.linspace(-87, 87, 4001), np.linspace(-7, 7, 40001), np.geomspace(1e-30, 3e38, 99)])
EDGES = [np.nan, np.inf, -np.inf, -3e38, -200, 0, 1e-44]


def number(value):
    return Weight(np.float32(value))


def normal_distribution(x):
    return np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in x])


def run(build, x):
    graph = Graph(20)
    build(graph, graph.input(np.float32(x)))
    return graph.session("cpu").run(None, graph.feeds)[0]


def gelu(grouping, root=2**0.5):
    def build(graph, x):
        step = graph.add("Add", number(1), graph.add("Erf", graph.add("Div", x, number(root))))
        first, second, third = ({"x": x, "h": number(0.5), "s": step}[name] for name in grouping)
        graph.add("Mul", third, graph.add("Mul", first, second))

    return build


def silu(graph, x):
    graph.add("Mul", graph.add("Sigmoid", x), x)


def gelu_by_tanh(graph, x):
    graph.add("Gelu", x, approximate="tanh")


@pytest.mark.parametrize("build", [silu, gelu_by_tanh, gelu("xsh")])
def test_edges_are_those_of_the_parts(build):
    np.testing.assert_allclose(run(build, EDGES), [np.nan, np.inf, np.nan, 0, 0, 0, 5e-45], rtol=0, atol=1.5e-45)


def test_silu_is_within_its_bound():
    x = np.float32(POINTS).astype("f8")
    exact = x / (1 + np.exp(-x))
    assert (np.abs(run(silu, x) - exact) <= 7 * np.spacing(np.abs(np.float32(exact)))).all()
    assert run(silu, [-95]) == 0, "the sigmoid alone is subnormal there"


def test_gelu_by_tanh_keeps_the_tail_that_its_parts_cancel():
    x = np.float32(np.linspace(-8, 8, 4001)).astype("f8")
    exact = x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    assert (np.abs(run(gelu_by_tanh, x) - exact) <= 5e-7 * np.abs(exact) * (1 + x * x / 2)).all()


def test_gelu_is_one_function_within_its_bound_however_it_is_grouped():
    x = np.float32(POINTS).astype("f8")
    whole = run(lambda graph, x: graph.add("Gelu", x), x)
    assert (np.abs(whole - x * normal_distribution(x)) <= 4e-7 * np.abs(x)).all()
    for grouping in ["xsh", "xhs", "shx"]:
        np.testing.assert_array_equal(run(gelu(grouping), x), whole)


def test_another_width_is_not_taken_for_gelu():
    x = np.linspace(-5, 5, 101)
    np.testing.assert_allclose(run(gelu("xsh", 1.4143), x), x * normal_distribution(x * 2**0.5 / 1.4143), atol=1e-6)


def test_a_gated_tanh_is_within_its_bound():
    x = np.float32(np.concatenate([POINTS, EDGES[:-1]]))
    y = np.random.default_rng(0).permutation(np.float32(np.linspace(-20, 20, len(x))))
    y[:4] = np.nan, np.inf, -np.inf, -95
    found = run(lambda graph, x: graph.add("Mul", graph.add("Tanh", x), graph.add("Sigmoid", y)), x)
    exact = np.tanh(x.astype("f8")) / (1 + np.exp(-y.astype("f8")))
    assert found[3] == 0, "the sigmoid alone is subnormal there"
    np.testing.assert_allclose(found, exact, rtol=16 * 2**-24, atol=1e-38)
