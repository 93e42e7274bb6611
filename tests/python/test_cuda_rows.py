"""Maps, reductions and the kernels that work row by row, under emulation."""

import numpy as np
import pytest

from graphs import Graph, Weight, check, expect_failure, floats, single


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_fused_map_is_coalesced_and_128_bits_wide(measure, dtype):
    graph, x = Graph(), floats(6, 40, 64).astype(dtype)
    graph.add("Relu", graph.add("Add", graph.input(x), graph.input(x)))
    kernel = measure(graph)
    assert kernel["global_transactions"] == 3 * x.nbytes // 32
    assert kernel["global_accesses"] == 3 * x.nbytes // (32 * 16)


@pytest.mark.parametrize("columns", [7, 32, 100, 384, 2051])
def test_softmax_and_normalisation_are_one_kernel_each(measure, columns):
    x = floats(9, columns)
    for graph in (single("Softmax", x), single("LayerNormalization", x, Weight(floats(columns)))):
        check(graph)
        assert measure(graph)["global_bytes"] >= 2 * x.nbytes


def test_the_means_of_long_columns_are_read_in_whole_sectors(profile):
    x = floats(3136, 64)
    graph = single("ReduceMean", x, [0])
    check(graph)
    assert sum(kernel["global_transactions"] for kernel in profile(graph)) < 1.1 * x.nbytes / 32


def test_rows_of_a_bounded_length_have_shared_memory_for_the_longest():
    graph = Graph()
    x = graph.add("Slice", graph.input(floats(3, 300), ["rows", "columns"]), [0], [500], [1])
    graph.add("Softmax", graph.add("Tanh", x))
    check(graph, [floats(2, 700)], [floats(5, 1)])


def test_rows_of_any_length():
    graph = Graph()
    graph.add("Softmax", graph.input(floats(3, 300), ["rows", "columns"]))
    check(graph, [floats(2, 9001)], [floats(5, 1)], [floats(0, 4)])


def test_small_kernels_and_their_checks_share_a_launch(measure):
    graph = Graph()
    table, indices = graph.input(floats(9, 20)), graph.input(np.array([0, 0, 0]))
    rows = graph.add("Gather", table, indices)
    graph.add("CumSum", graph.add("Gather", rows, indices, axis=1), 0)
    check(graph, [floats(9, 20), np.array([8, -2, 3])])
    assert measure(graph)["launches"] == 1
    expect_failure(single("Gather", floats(9, 20), np.array([9])), "out of range")


@pytest.mark.parametrize("rows", [1, 30])
def test_joined_kernels_take_no_more_tensors_than_a_launch_can(rows):
    graph = Graph()
    x = graph.add("Softmax", graph.input(floats(rows, 100)))
    for _ in range(8):
        x = graph.add("Sum", x, *(graph.input(floats(100)) for _ in range(70)))
    check(graph)
