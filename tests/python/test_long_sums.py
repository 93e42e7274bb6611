"""Sums of many equal terms keep their digits."""

import numpy as np
import pytest

from graphs import Graph, Weight, assert_near_in_norm


@pytest.mark.parametrize("target", ["cpu", "cuda-emulated"])
@pytest.mark.parametrize("sides", [["h", "w"], [700, 601]])
def test_the_statistics_of_a_large_flat_image_are_accurate(sides, target):
    """Equal terms round the same way, so summing pixel by pixel loses most digits."""
    random, graph = np.random.default_rng(0), Graph()
    image = np.where(random.random((1, 1, 700, 601)) < 0.9, 0.7, 0.2).astype(np.float32)
    weights = random.uniform(1, 2, (8, 1, 1, 1)).astype(np.float32)
    x = graph.add("Conv", graph.input(image, [1, 1, *sides]), Weight(weights))
    graph.add("InstanceNormalization", x, Weight(np.ones(8, np.float32)), Weight(np.zeros(8, np.float32)))
    exact = image.astype(np.float64) * weights.reshape(1, 8, 1, 1)
    expected = (exact - exact.mean((2, 3), keepdims=True)) / np.sqrt(exact.var((2, 3), keepdims=True) + 1e-5)
    [found] = graph.session(target).run(None, graph.feeds)
    assert_near_in_norm(found, expected, 1e-4)


def test_the_mean_of_a_small_symbolic_image_is_accurate():
    graph, colour = Graph(), np.linspace(1, 2, 8, dtype=np.float32)
    graph.add("ReduceMean", graph.input(np.tile(colour, (30, 33, 1)), ["h", "w", 8]), [0, 1], keepdims=0)
    np.testing.assert_allclose(graph.session("cpu").run(None, graph.feeds)[0], colour, rtol=2e-6)


@pytest.mark.parametrize("row", [(), (2,), (40,)], ids=str)
def test_a_sum_along_one_symbolic_axis_is_accurate_at_any_length(row):
    graph = Graph()
    x = graph.input(np.zeros((1, *row), np.float32), ["n", *row])
    graph.add("ReduceSum", x, [0], keepdims=0)
    session = graph.session("cpu")
    for length in (0, 1, 127, 1001, 4_000_003 // max(row, default=1)):
        [found] = session.run(None, {x: np.full((length, *row), 0.1, np.float32)})
        np.testing.assert_allclose(found, np.full(row, 0.1 * length), rtol=5e-5)
