"""Every TOSA operator against Arm's reference model. Set TEGULA_TOSA_SEEDS to try more than one seed."""

import os

import pytest

from graphs import TARGETS
from tosa_cases import CASES, convolve
from tosa_graphs import Graph, array, run_reference_model


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEGULA_TOSA_SEEDS", "1"))))
@pytest.mark.parametrize("name", sorted(CASES))
def test_operator_agrees_with_the_reference_model(name, seed, tmp_path):
    graph = Graph([seed, *name.encode()])
    add_case, all_types = CASES[name]
    for types in all_types:
        add_case(graph, types)
    expected = run_reference_model(graph, tmp_path)
    for target in TARGETS:
        graph.expect(graph.run(target), expected)


@pytest.mark.parametrize("types", [("i8", "i8", "i32", "i32"), ("i16", "i8", "i48", "i48")])
@pytest.mark.parametrize(("size", "channels", "features"), [(1, 70, 67), (3, 33, 48), (3, 32, 64)])
def test_integer_convolutions_with_many_channels_are_exact(types, size, channels, features, tmp_path):
    graph = Graph([size, channels])
    shapes = [(2, 9, 10, channels), (features, size, size, channels), (2, 9, 10, features)]
    window = {"stride": array([1, 1]), "dilation": array([1, 1]), "pad": array([size // 2] * 4)}
    for _ in range(2):
        convolve(graph, types, "conv2d", shapes, window)
    graph.expect(graph.run("cpu"), run_reference_model(graph, tmp_path))
