"""Maps that read along one loop and store along another, under emulation."""

import re

import numpy as np
import pytest

from graphs import Graph, check_target, floats, integers, single


def check_exactly(graph, *more_feeds):
    check_target(graph, "cuda-emulated", *more_feeds, tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_both_sides_are_coalesced_and_128_bits_wide(measure, dtype):
    x = integers(2, 128, 64, low=0, high=200, dtype=dtype)
    graph = single("Transpose", x, perm=[0, 2, 1])
    check_exactly(graph)
    kernel = measure(graph)
    assert kernel["global_transactions"] == 2 * x.nbytes // 32
    assert kernel["global_accesses"] == 2 * x.nbytes // (32 * 16)
    assert kernel["bank_conflicts"] == 0


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "order"),
    [((33, 67), [1, 0]), ((2, 3, 500), [0, 2, 1]), ((300, 2), [1, 0]), ((20, 3, 2, 36), [3, 2, 1, 0])],
)
def test_odd_and_thin_shapes(dtype, shape, order):
    check_exactly(single("Transpose", integers(*shape, low=-1, high=99).astype(dtype), perm=order))


def test_symbolic_sizes_are_coalesced_too(measure, tmp_path):
    graph = Graph()
    graph.add("Transpose", graph.input(floats(2, 40, 33), ["a", "b", "c"]), perm=[0, 2, 1])
    check_exactly(graph, *([floats(*shape)] for shape in [(1, 1, 1), (3, 64, 1), (1, 1, 70), (2, 0, 5), (1, 65, 96)]))
    x = floats(2, 40, 72)
    np.save(tmp_path / "x.npy", x)
    kernel = measure(graph, "--input", "x.npy")
    assert kernel["global_transactions"] == 2 * x.nbytes // 32
    assert kernel["bank_conflicts"] == 0


def test_neighbours_are_fused_in(measure):
    graph = Graph()
    first = graph.add("Cast", graph.add("Transpose", floats(64, 96, dtype=np.float16)), to=1)
    second = graph.add("Transpose", floats(64, 96, seed=1))
    graph.add("Max", graph.add("Add", first, second), floats(96, 64), floats(64), floats(96, 1))
    check_exactly(graph)
    assert measure(graph)["bank_conflicts"] == 0


@pytest.mark.parametrize("pads", [[0, 4, 0, 8], [3, 0, 2, 0], [1, 2, 3, 4]])
def test_padding_is_not_read(on_graph, pads):
    graph = Graph()
    graph.add("Pad", graph.add("Transpose", floats(56, 48)), pads, np.float32(7))
    check_exactly(graph)
    assert re.search(r"\bst\.shared", on_graph("compile", graph, "--target", "cuda", "--emit", "ptx"))


def test_slices_and_concatenations():
    graph = Graph()
    part = graph.add("Slice", floats(50, 70), [45, 1], [2, 66], [0, 1], [-1, 1])
    graph.add("Concat", graph.add("Transpose", part), floats(65, 5), graph.add("Transpose", floats(32, 65)), axis=1)
    check_exactly(graph)
