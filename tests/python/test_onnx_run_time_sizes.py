"""Sizes that come from the data of a run: one compilation serves them all, and bad ones name their node."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

import tegula
from graphs import TARGETS, Graph, Weight, check, floats, integers, onnx_reference, single

X = floats(2, 3, 4)


def i64(*values):
    return np.array(values, np.int64)


def check_with(graph, *variations, **options):
    """Each variation replaces the last inputs."""
    arrays = list(graph.feeds.values())
    check(graph, *([*arrays[: -len(last)], *last] for last in variations), **options)


def expect_failed_run(graph, message, *last):
    feeds = {**graph.feeds, **dict(zip(list(graph.feeds)[-len(last) :], last, strict=True))}
    for target in TARGETS:
        session = graph.session(target)
        with pytest.raises((tegula.InvalidArgument, MemoryError), match=message):
            session.run(None, feeds)
        session.run(None, graph.feeds)


def test_reshape_entries_from_data_may_copy_or_infer():
    shapes = [(4, 6, 1), (0, -1, 2), (-1, 0, 0), (0, 0, 0), (1, 1, -1)]
    check_with(single("Reshape", X, i64(24, 1, 1)), *([i64(*shape)] for shape in shapes))
    check_with(single("Reshape", floats(0, 3, 4), i64(3, 4, 0), allowzero=1), [i64(0, 7, 7)])
    check_with(single("Reshape", floats(0, 3, 4), i64(-1, 0)), [i64(-1, 6)])


def test_reshape_mixes_constants_and_data():
    graph = Graph()
    x = graph.input(X)
    graph.add("Reshape", x, graph.add("Concat", i64(2), [-1, 2], axis=0))
    check_with(graph, [i64(0)], [i64(12)])
    expect_failed_run(graph, r'"n1" \(Reshape\).*at most one -1', i64(-1))


def test_reshape_by_a_late_size_that_is_zero():
    graph = Graph()
    kept = graph.add("Compress", Weight(X), np.array([1, 0, 1], bool), axis=1)
    graph.add("Reshape", kept, graph.add("Concat", graph.add("Shape", kept, start=1, end=2), [-1], axis=0))
    check_with(graph, [np.zeros(3, bool)], [np.ones(3, bool)])


def test_expand_tile_and_fill():
    check_with(single("Expand", floats(3, 1), i64(2, 1, 5)), [i64(1, 3, 1)], [i64(0, 1, 70)])
    check_with(single("Tile", X, i64(2, 1, 3)), [i64(0, 1, 1)], [i64(1, 5, 9)])
    check_with(single("ConstantOfShape", i64(2, 3)), [i64(0, 4)], [i64(300, 300)], [i64(1, 1)])


def test_slice_bounds_and_steps_from_data():
    graph = Graph()
    graph.add("Slice", graph.input(floats(2, 19), ["m", "n"]), i64(1), i64(5), [1], i64(1))
    bounds = [-(2**63), -20, -3, 0, 4, 18, 19, 2**62]
    cases = itertools.product([floats(2, 19), floats(3, 0)], bounds, bounds, [1, 3, -1, -2, 2**62, -(2**62)])
    check(graph, *([x, i64(start), i64(end), i64(step)] for x, start, end, step in cases))


def test_a_chain_of_slices_from_data_stays_tractable():
    graph = Graph()
    x, start, end = graph.input(floats(40)), graph.input(i64(1)), graph.input(i64(-1))
    for _ in range(12):
        x = graph.add("Slice", x, start, end)
    check_with(graph, [i64(0), i64(7)], [i64(-30), i64(99)])


def test_split_sizes_from_data():
    check_with(single("Split", X, i64(1, 3), axis=2, outputs=2), [i64(0, 4)], [i64(4, 0)])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads_from_data(mode):
    graph = single("Pad", floats(3, 5), i64(1, 2, 0, 3), mode=mode, opset=19)
    check_with(graph, [i64(0, 0, 0, 0)], [i64(2, 0, 2, 4)], [i64(-1, 1, 0, -2)])


@pytest.mark.parametrize("dtype", [np.int16, np.int64, np.float32, np.float64])
def test_range_from_data(dtype):
    cases = [(1, 9, 2), (9, 1, -3), (4, 4, 1), (5, 1, 1), (-30000, 30000, 7000), (1.5, 4, 1.25)]
    first, *others = ([np.array(value).astype(dtype) for value in case] for case in cases)
    check(single("Range", *first), *others)


def test_a_range_wider_than_its_type():
    graph = single("Range", np.int64(-(2**63)), np.int64(2**63 - 1), np.int64(2**62))
    check(graph, oracle=lambda model, feeds: [i64(-(2**63), -(2**62), 0, 2**62)])


def test_sizes_through_float_arithmetic():
    graph = Graph()
    size = graph.add("Cast", graph.add("Shape", graph.input(floats(3, 7), ["m", "n"])), to=TensorProto.FLOAT)
    size = graph.add("Ceil", graph.add("Mul", size, Weight(np.float32(1.3))))
    graph.add("ConstantOfShape", graph.add("Cast", size, to=TensorProto.INT64))
    check(graph, [floats(0, 1)], [floats(10, 21)])


def test_sizes_from_constants_that_take_kernels_to_find():
    graph = Graph()
    positions = graph.add("NonZero", Weight(integers(700, low=0, high=1)))
    graph.add("Gather", floats(700), positions)
    check(graph)


def test_layers_after_a_late_size():
    graph = Graph()
    rows, mask = graph.input(floats(70, 32), ["n", 32]), graph.input(floats(70) > 0, ["n"])
    early = graph.add("Relu", rows)
    hidden = graph.add("MatMul", graph.add("Compress", rows, mask, axis=0), Weight(floats(32, 32) / 8))
    scores = graph.add("Softmax", graph.add("MatMul", hidden, graph.add("Transpose", hidden)))
    graph.add("Concat", early, graph.add("MatMul", scores, hidden), axis=0)
    runs = ([floats(n, 32) / 4, floats(n) > limit] for n, limit in [(5, 9), (300, -1), (1, -9), (90, 0)])
    graph.feeds["x0"] = graph.feeds["x0"] / 4
    check(graph, *runs)


def test_equal_requests_share_a_symbol(on_graph):
    graph = Graph()
    size = graph.input(i64(3))
    square = graph.add("ConstantOfShape", graph.add("Concat", size, size, axis=0))
    graph.add("Add", square, graph.add("ConstantOfShape", size))
    assert on_graph("compile", graph, "--emit", "ir").count(" bind ") == 1


def test_late_outputs_may_be_unwanted_or_wanted_twice():
    graph = single("Unique", i64(3, 1, 3), outputs=4)
    for target in TARGETS:
        session = graph.session(target)
        first, second = session.run(["n0_3", "n0_3"], graph.feeds)
        assert first.tolist() == second.tolist() == [1, 2]
        assert session.run(["n0_0"], {"x0": i64(5, 6, 4)})[0].tolist() == [4, 5, 6]
        assert first.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("graph", "bad", "message"),
    [
        (single("ConstantOfShape", i64(2, 3)), i64(2, -3), r"shape\[1\] to be from 0 to \d+, found -3"),
        (single("ConstantOfShape", i64(2, 3)), i64(2**41, 0), "found 2199023255552"),
        (single("Reshape", X, i64(6, 4)), i64(10**6, 10**6), "as many elements"),
        (single("Reshape", X, i64(6, 4)), i64(-1, -1), "at most one -1"),
        (single("Reshape", X, i64(6, 4)), i64(5, -1), "as many elements"),
        (single("Reshape", floats(0, 3), i64(-1, 3)), i64(0, -1), "found -1"),
        (single("Expand", X, i64(1, 4)), i64(2, 4), "broadcast"),
        (single("Slice", X, [0], [1], [0], i64(1)), i64(0), "step other than 0"),
        (single("Split", X, i64(1, 1), outputs=2), i64(2, 9), "total size"),
        (single("Pad", floats(3), i64(1, 1)), i64(-2, -2), "no negative size"),
        (single("Range", 0, 5, np.int64(1)), np.int64(0), "step other than 0"),
        (single("Range", np.float32(0), np.float32(3), np.float32(1)), np.float32("nan"), "length"),
        (single("TopK", X, i64(2), outputs=2), i64(5), "k to be from 0 to 4"),
        (single("Gather", X, np.int64(1)), np.int64(2), "out of range"),
        (single("Compress", floats(2), np.array([1, 0, 0], bool)), np.ones(3, bool), "out of range"),
    ],
    ids=lambda value: value.nodes[0].op_type if isinstance(value, Graph) else "",
)
def test_bad_data_names_the_node(graph, bad, message):
    expect_failed_run(graph, rf'node "n0" \({graph.nodes[0].op_type}\): .*{message}', bad)


@pytest.mark.parametrize("shape", [(2**39, 2**10), (2**40, 2**40)])
def test_a_vast_size_is_a_clear_error(shape):
    expect_failed_run(single("ConstantOfShape", i64(2, 3)), "out of memory|exceeds 64 bits", i64(*shape))


def test_squeeze_with_an_empty_list_of_axes_keeps_every_dimension():
    check(single("Squeeze", floats(1, 3), []), oracle=onnx_reference)


def test_squeeze_without_axes_follows_the_sizes_of_a_run():
    graph = Graph()
    graph.add("Squeeze", graph.input(floats(2, 1, 3), ["m", 1, "n"]))
    check(graph, [floats(1, 1, 3)], [floats(1, 1, 1)], [floats(4, 1, 0)])


def test_a_computed_reshape_entry_may_turn_out_to_copy_or_infer():
    graph = Graph()
    x = graph.input(X)
    entry = graph.add("Sub", graph.add("Shape", graph.input(floats(3), ["n"])), [1])
    graph.add("Reshape", x, graph.add("Concat", entry, [12], axis=0))
    check_with(graph, [floats(1)], [floats(0)])


def test_a_list_of_symbolic_length_decides_the_rank():
    graph = Graph()
    graph.add("Reshape", graph.input(X), graph.input(i64(6, 4), ["rank"]))
    check_with(graph, [i64(-1)], [i64(0, 1, 12)], [i64(4, 6)])


def test_pim_refuses_sizes_from_data(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(single("Tile", X, i64(1, 2, 1)).model().SerializeToString())
    result = cli("compile", "model.onnx", "--target", "pim", "-o", "program", status=1)
    assert 'node "n0" (Tile)' in result.stderr and "its sizes cannot depend on data" in result.stderr


def unsized(operator, *arrays, **attributes):
    """No input declares any of its sizes."""
    graph = Graph()
    graph.add(operator, *(graph.input(array, [None] * array.ndim) for array in arrays), **attributes)
    return graph


@pytest.mark.parametrize(
    "graph",
    [
        unsized("Clip", floats(5), np.float32([0]), np.float32([1])),
        unsized("Range", np.int64([1]), np.int64([6]), np.int64([2])),
        unsized("DFT", floats(1, 4, 2), np.int64([3])),
    ],
    ids=["element", "size", "constant"],
)
def test_a_single_element_of_undeclared_size(graph):
    check(graph)
    *_, last = graph.feeds.values()
    expect_failed_run(graph, "expected one element as", np.tile(last, 2))


def test_scatter_with_tuples_of_undeclared_length():
    graph = unsized("ScatterND", floats(3, 2), np.int64([[0, 1], [2, 0]]), floats(2))
    check(graph)
