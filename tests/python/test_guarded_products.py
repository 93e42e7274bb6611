"""Products whose operands or results are padded, sliced or masked."""

import numpy as np

from graphs import Graph, check, floats


def test_a_product_of_a_tensor_that_is_padded_on_every_side_compiles_quickly():
    """Each unrolled step of the sum lies under eight guards, which must not mask all the earlier steps anew."""
    graph = Graph()
    padded = graph.add("CenterCropPad", floats(7, 4, 9, 2), np.array([9, 2, 1, 4]))
    graph.add("MatMul", padded, floats(9, 1, 4, 1))
    check(graph)


def test_a_triangle_of_a_product_is_cut_before_the_next_operator():
    """The guard falls on the sum's register, and cannot be dropped as it is on a masked load."""
    graph = Graph()
    graph.add("Abs", graph.add("Trilu", graph.add("MatMul", floats(14, 16), floats(16, 14))))
    check(graph)


def test_a_product_of_the_last_few_rows_has_few_tasks():
    """There are at most two rows, which bounds do not show. By those, strips of a strip are 2^40 / 28 tasks."""
    graph = Graph()
    rows = graph.add("Slice", graph.input(floats(3, 3), ["rows", "depth"]), [-3], [-1], [0])
    graph.add("MatMul", rows, graph.input(floats(3, 7), ["depth", 7]))
    check(graph, [floats(8, 9), floats(9, 7)])


def test_scratch_for_the_last_few_columns_is_small():
    """Their bounds allow 2^40 columns."""
    graph = Graph()
    columns = graph.add("Slice", graph.input(floats(15, 32), ["depth", "columns"]), [-3], [2**63 - 1], [1])
    graph.add("Elu", graph.add("Gemm", columns, graph.input(floats(15, 7), ["depth", 7]), transA=1))
    check(graph)
