"""Operators that move elements, and the shape arithmetic that feeds them."""

import itertools

import numpy as np
import pytest
from onnx import numpy_helper

import tegula
from graphs import TARGETS, Graph, Weight, check, check_equals, floats, integers, single, type_code

FIRST, LAST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("shape", [[24], [4, -1], [0, 0, 2, 2], [-1, 0], [1, 6, 1, 4]], ids=str)
def test_reshape(shape):
    check(single("Reshape", floats(2, 3, 4), shape, opset=7))


def test_reshape_empty_tensors():
    check(single("Reshape", floats(0, 3, 4), [3, 4, 0], allowzero=1))
    check_equals(single("Reshape", floats(0, 3, 4), [0, -1]), floats(0, 12))
    vast = single("Reshape", floats(1, 0), [2**40, 0])
    assert vast.session().run(None, vast.feeds)[0].shape == (2**40, 0)


@pytest.mark.parametrize("axis", [None, 0, 3, -1, -3])
def test_flatten(axis):
    check(single("Flatten", floats(2, 3, 4), axis=axis))


@pytest.mark.parametrize("operator, axes", [("Squeeze", None), ("Squeeze", [-2]), ("Unsqueeze", [-1, 0, 2])])
def test_squeezing(operator, axes):
    check(single(operator, floats(1, 3, 1, 2), axes=axes, opset=11))
    check(single(operator, floats(1, 3, 1, 2), *[axes] * bool(axes), opset=13))


@pytest.mark.parametrize("permutation", [None, [1, 2, 0], [0, 2, 1]], ids=str)
def test_transpose(permutation):
    check(single("Transpose", floats(2, 3, 4), perm=permutation))


def test_expand_and_tile():
    check(single("Expand", floats(3, 1), [2, 1, 4]))
    check(single("Expand", floats(2, 3, 1), [0]))
    check(single("Tile", floats(2, 1, 3), [2, 3, 2]))
    check(single("Tile", floats(2, 3), [0, 2]))


@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slice_at_every_kind_of_bound(step):
    graph = Graph()
    x = graph.input(floats(2, 7), [2, "n"])
    bounds = itertools.product([0, 2, -1, -3, 9, LAST], [0, 5, -2, 9, -9, FIRST])
    outputs = [graph.add("Slice", x, [start], [end], [-1], [step]) for start, end in bounds]
    check(graph, [floats(2, 1)], [floats(2, 12)], [floats(2, 0)], outputs=outputs)


def test_slice_forms():
    check(single("Slice", floats(5, 6, 2), starts=[1, -4], ends=[LAST, -1], opset=9))
    check(single("Slice", floats(5, 6, 2), starts=[1], ends=[3], axes=[1], opset=9))
    check(single("Slice", floats(5, 6), [4, 0], [FIRST, 6], None, [FIRST, LAST]))


def test_split_forms():
    check(single("Split", floats(2, 6), axis=1, outputs=3, opset=7))
    check(single("Split", floats(2, 6), axis=-1, split=[1, 0, 5], outputs=3, opset=11))
    check(single("Split", floats(6, 2), [4, 2], outputs=2, opset=13))
    check(single("Split", floats(7, 2), num_outputs=3, outputs=3))
    check(single("Split", floats(40), [2] * 20, outputs=20))


@pytest.mark.parametrize("sizes", [[3], [2, 0, 1], [0, 0], [1, 2, 3, 1, 17]], ids=str)
def test_concat(sizes):
    check(single("Concat", *(floats(2, size, 3, seed=i) for i, size in enumerate(sizes)), axis=-2))


def test_concat_of_symbolic_parts():
    graph = Graph()
    graph.add("Concat", graph.input(floats(2), ["a"]), Weight(floats(1)), graph.input(floats(3), ["b"]), axis=0)
    check(graph, [floats(0), floats(4)], [floats(20), floats(0)])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    check(single("Pad", floats(4, 5), [2, 0, 1, 3], np.float32(7), mode=mode, opset=19))
    check(single("Pad", floats(4, 5), [-1, 2], None, [-1], mode=mode, opset=19))
    graph = Graph(19)
    graph.add("Pad", graph.input(floats(3), ["n"]), [7, 8], mode=mode)
    check(graph, [floats(1)], [floats(20)], oracle=lambda _, feeds: [np.pad(feeds["x0"], (7, 8), mode)])


def test_pad_by_attributes():
    check(single("Pad", floats(2, 3), pads=[1, 0, 0, 2], value=1.5, opset=7))


@pytest.mark.parametrize("upper, k", [(1, None), (0, None), (1, 2), (0, -1), (1, np.array(-1)), (0, LAST)])
def test_trilu(upper, k):
    mask = np.arange(5) - np.arange(4)[:, None]
    mask = mask >= (k or 0) if upper else mask <= (k or 0)
    check_equals(single("Trilu", floats(2, 4, 5), k, upper=upper), floats(2, 4, 5) * mask)


@pytest.mark.parametrize("indices", [-2, [0, -1], np.array(1), integers(2, 3, low=-3, high=2, dtype="i4"), integers(0)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather(indices, axis):
    check(single("Gather", floats(3, 4, 5), indices, axis=axis))


@pytest.mark.parametrize("axis", [0, -1])
def test_gather_elements(axis):
    check(single("GatherElements", floats(4, 5), integers(3, 5, low=-4, high=3), axis=axis))


@pytest.mark.parametrize("shape, batch", [((2,), 0), ((5, 3), 0), ((3, 2, 1), 1), ((3, 4, 1), 2)], ids=str)
def test_gather_nd(shape, batch):
    check(single("GatherND", floats(3, 4, 5), integers(*shape, low=-3, high=2), batch_dims=batch))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("operator", ["Gather", "GatherElements", "GatherND"])
def test_an_index_out_of_range_fails_the_run(target, operator):
    graph = single(operator, Weight(floats(3, 1)), np.array([[0], [1]]))
    session = graph.session(target)
    for index in [3, -4, FIRST, LAST]:
        with pytest.raises(tegula.Error, match=rf'node "n0" \({operator}\).*size 3, found one out of range'):
            session.run(None, {"x0": np.array([[0], [index]])})
    assert session.run(None, graph.feeds)[0].size == 2


def test_constants():
    check(single("Constant", value=numpy_helper.from_array(floats(2, 3))))
    for attribute in [{"value_float": 1.5}, {"value_int": -7}, {"value_floats": [1.0, 2.5]}, {"value_ints": [1, LAST]}]:
        check(single("Constant", **attribute))
    check(single("ConstantOfShape", [2, 3]))
    check(single("ConstantOfShape", [], value=numpy_helper.from_array(np.array([7], np.int32))))


@pytest.mark.parametrize("start, end", [(None, None), (1, None), (-9, -1), (2, 1), (0, 9)])
def test_shape(start, end):
    graph = Graph()
    x = graph.input(floats(2, 3, 4), ["n", 3, "m"])
    check(graph, [floats(0, 3, 1)], outputs=[graph.add("Shape", x, start=start, end=end), graph.add("Size", x)])


@pytest.mark.parametrize("bounds", [(3, 10, 3), (10, 4, -2), (5, 5, 1), (5, 1, 1), (0.5, 2.0, 0.25)], ids=str)
def test_range(bounds):
    check(single("Range", *(Weight(np.array(bound)) for bound in bounds)))


def symbolic_graph():
    graph = Graph()
    x = graph.input(floats(2, 5, 12), ["batch", "length", 12])
    return graph, x, [graph.add("Gather", graph.add("Shape", x), axis) for axis in range(3)]


def as_list(graph, *entries):
    parts = [[entry] if isinstance(entry, int) else graph.add("Unsqueeze", entry, [0]) for entry in entries]
    return graph.add("Concat", *parts, axis=0)


def check_at_other_sizes(graph, outputs=None):
    check(graph, [floats(1, 1, 12)], [floats(3, 8, 12)], outputs=outputs)


def test_reshape_by_computed_shapes():
    graph, x, (batch, length, width) = symbolic_graph()
    heads = graph.add("Reshape", x, as_list(graph, batch, length, 3, graph.add("Div", width, 3)))
    swapped = graph.add("Transpose", heads, perm=[0, 2, 1, 3])
    outputs = [
        graph.add("Reshape", swapped, as_list(graph, graph.add("Mul", batch, 3), -1, 4)),
        graph.add("Reshape", swapped, as_list(graph, length, -1)),
        graph.add("Reshape", swapped, graph.add("ReduceProd", graph.add("Shape", x))),
    ]
    check_at_other_sizes(graph, outputs)


def test_expand_as_pytorch_writes_it():
    graph, _, (batch, length, _) = symbolic_graph()
    shape = as_list(graph, batch, -1, length)
    one = numpy_helper.from_array(np.array([1]))
    ones = graph.add("ConstantOfShape", graph.add("Shape", shape), value=one)
    is_kept = graph.add("Equal", shape, graph.add("Mul", ones, -1))
    graph.add("Expand", Weight(floats(1, 4, 1)), graph.add("Where", is_kept, ones, shape))
    check_at_other_sizes(graph)


def test_ranges_and_slices_of_symbolic_length():
    graph, x, (batch, length, _) = symbolic_graph()
    narrow = graph.add("Cast", length, to=type_code("i4"))
    real = graph.add("Cast", length, to=type_code("f4"))
    outputs = [
        graph.add("Range", length, batch, -2),
        graph.add("Range", Weight(np.int32(0)), narrow, Weight(np.int32(1))),
        graph.add("Range", Weight(np.float32(0)), real, Weight(np.float32(1))),
        graph.add("Slice", x, as_list(graph, graph.add("Mod", length, 3)), as_list(graph, length), [1]),
        graph.add("Gather", x, graph.add("Sub", length, 1), axis=1),
    ]
    check_at_other_sizes(graph, outputs)


def test_a_position_table_bounds_the_length():
    graph, x, (_, length, _) = symbolic_graph()
    graph.add("Add", x, graph.add("Slice", Weight(floats(8, 12)), [0], as_list(graph, length)))
    check_at_other_sizes(graph)
    with pytest.raises(tegula.Error, match="shapes that broadcast"):
        graph.session().run(None, {"x0": floats(1, 9, 12)})


def test_a_long_chain_of_shape_arithmetic():
    graph = Graph()
    x = graph.input(floats(6), ["n"])
    shape = graph.add("Shape", x)
    for _ in range(20_000):
        shape = graph.add("Neg", shape)
    graph.add("Reshape", x, shape)
    assert graph.session().run(None, graph.feeds)[0].shape == (6,)


def test_inferred_sizes_that_do_not_cancel_do_not_pile_up():
    graph = Graph()
    x, y = graph.input(floats(2, 3, 4), ["a", "n", 4]), graph.input(floats(2, 1, 4), ["b", 1, 4])
    target = graph.add("Concat", graph.add("Shape", x, end=1), [-1, 4], axis=0)
    for _ in range(12):
        x = graph.add("Add", x, graph.add("Reshape", graph.add("Add", x, y), target))
    check(graph, [floats(3, 5, 4), floats(1, 1, 4)])
