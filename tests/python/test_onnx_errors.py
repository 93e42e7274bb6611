"""A bad model is an error that names the place, what was expected and what was found."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper

import tegula
from graphs import Graph, Weight, floats, integers, single, type_code

X, IMAGE = floats(2, 3), floats(1, 4, 5, 5)


def refuse(model, message):
    with pytest.raises(tegula.InvalidModel, match=message):
        tegula.InferenceSession(model if isinstance(model, bytes) else model.SerializeToString(), target="reference")


@pytest.mark.parametrize(
    "graph, message",
    [
        (single("Add", X), "expected input 1, found none"),
        (single("Relu", X, X), "at most 1 inputs, found 2"),
        (single("Relu", X, outputs=2), "at most 1 outputs, found 2"),
        (single("Relu", X, alpha=1.0), 'attributes of opset 18, each once, found "alpha"'),
        (single("Squeeze", X, axes=[0]), 'attributes of opset 18, each once, found "axes"'),
        (single("Squeeze", X, [0], opset=11), "as an attribute in opset 11, found an input"),
        (single("Softmax", X, axis=1.0), 'an integer as attribute "axis", found a float'),
        (single("Softmax", X, axis=2), "axis of a tensor of 2 dimensions, found 2"),
        (single("Concat", X, X), 'attribute "axis", found none'),
        (single("Pad", X, [0] * 4, mode="mirror"), '"reflect" or "wrap" as attribute "mode", found "mirror"'),
        (single("Sqrt", integers(2)), "floats as input 0, found i64"),
        (single("Add", X, integers(3)), "type f32, found i64"),
        (single("Add", X, floats(4)), r"broadcast, found \[2, 3\] and \[4\]"),
        (single("MatMul", X, X), r"dimension 1 of \[2, 3\] and dimension 0 of \[2, 3\]"),
        (single("Gemm", X, X.T, floats(3, 2)), r"C to broadcast to \[2, 2\], found shape \[3, 2\]"),
        (single("Reshape", X, [4, -1]), r"as many elements as \[2, 3\]"),
        (single("Reshape", X, [-1, -1]), "at most one -1"),
        (single("Reshape", X, [-2, -3]), "no negative size"),
        (single("Reshape", X, [1] * 16 + [6]), "at most 16 entries"),
        (single("Unsqueeze", X, list(range(15))), "at most 16 dimensions, found 17"),
        (single("Expand", X, [2**40, 2**40, 1, 1]), "at most 1099511627776 elements"),
        (single("Tile", X, [2**62, 1]), "at most 1099511627776 elements"),
        (single("Pad", X, [2**63 - 1] * 4), "padding of at most"),
        (single("Range", -(2**63), 2**63 - 1, 1), "at most 1099511627776 elements"),
        (single("Range", 0, 5, 0), "step other than 0"),
        (single("Slice", X, [0], [1], [0], [0]), "step other than 0"),
        (single("Transpose", X, perm=[1, 1]), "axis 1 twice"),
        (single("ReduceSum", X, [1, -1]), "distinct axes, found 1 twice"),
        (single("Concat", X, X.T, axis=0), r"shape \[3, 3\], found \[3, 2\]"),
        (single("Split", X, [1, 1], axis=1, outputs=2), "total size of the parts to be 3, found 2"),
        (single("Gather", X, 2), "dimension of size 2, found 2"),
        (single("Gather", floats(0), integers(1)), "found size 0"),
        (single("ArgMax", floats(0, 2)), "found none"),
        (single("Conv", IMAGE, floats(2, 3, 1, 1)), "input channels to be 3, found 4"),
        (single("Conv", IMAGE, floats(3, 2, 1, 1), group=2), "divide into 2 groups, found 3"),
        (single("Conv", IMAGE, floats(2, 4, 7, 1)), "a window of 7 elements, found size 5"),
        (single("Conv", IMAGE, floats(2, 4, 1, 1), strides=[0, 1]), "a stride from 1"),
        (single("MaxPool", IMAGE, kernel_shape=[2]), '2 entries in "kernel_shape", found 1'),
        (single("BatchNormalization", X, *[floats(3)] * 4, outputs=3), "one output outside training mode"),
        (single("LSTM", floats(2, 1, 3), floats(1, 8, 4), floats(1, 8, 2)), r"W to have shape \[1, 8, 3\]"),
    ],
    ids=lambda value: value.nodes[0].op_type if isinstance(value, Graph) else "",
)
def test_bad_node(graph, message):
    refuse(graph.model(), rf'node "n0" \({graph.nodes[0].op_type}\): .*{message}')


def test_all_unsupported_operators_are_listed_at_once():
    graph = Graph(17)
    result = graph.input(X)
    for operator, domain in [("Fancy", None), ("Relu", None), ("Relu", "com.example"), ("Fancy", None), ("Gelu", None)]:
        result = graph.add(operator, result, domain=domain)
    model = graph.model()
    model.opset_import.append(helper.make_opsetid("com.example", 3))
    refuse(
        model,
        r'Fancy \(ai.onnx, opset 17\) at "n0", "n3"\s+'
        r'Relu \(com.example, opset 3\) at "n2"\s+Gelu \(ai.onnx, opset 17\)',
    )


def test_opset_out_of_range():
    refuse(single("Relu", X, opset=1000).model(), "an opset up to .*, found 1000")


def test_old_opset_serves_only_the_operators_that_have_not_changed_since():
    assert single("Relu", X, opset=6).session().get_outputs()
    refuse(single("Relu", X, opset=5).model(), r"Relu \(ai.onnx, opset 5\)")
    refuse(single("Add", X, X, opset=6).model(), r"Add \(ai.onnx, opset 6\)")


def test_strings_and_maps_are_listed_as_unsupported():
    graph = single("Cast", X, to=TensorProto.STRING)
    graph.add("Constant", value_strings=["a"])
    graph.add("Identity", graph.weight(np.array(["a"], object)))
    graph.input(np.array(["a"], object))
    table = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    graph.inputs.append(helper.make_value_info("table", table))
    for line in ["Cast of STRING", "Constant of STRING", "Identity of STRING", "input of STRING", 'tensors .* "table"']:
        refuse(graph.model(), line)


def test_broken_wiring():
    cycle = single("Relu", "n1_0")
    cycle.add("Relu", "n0_0")
    refuse(cycle.model(), 'node "n1" .* no cycle, found that its input "n0_0"')
    refuse(single("Relu", "n0_0").model(), "no cycle")
    refuse(single("Relu", "ghost").model(), 'to define "ghost", found none')
    refuse(single("Relu", X).model(["ghost"]), 'output "ghost": expected')
    twice = single("Relu", X)
    twice.nodes *= 2
    refuse(twice.model(), 'found two of "n0_0"')


@pytest.mark.parametrize(
    "port, message",
    [
        (helper.make_tensor_value_info("x", TensorProto.FLOAT, [1] * 17), "at most 16 dimensions, found 17"),
        (helper.make_tensor_value_info("x", TensorProto.FLOAT, [2**62, 0, 4]), "at most 1099511627776 elements"),
    ],
)
def test_bad_input(port, message):
    graph = single("Identity", "x")
    graph.inputs.append(port)
    refuse(graph.model(), f'input "x": .*{message}')


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"dims": [3], "raw_data": bytes(8)}, "expected 12 bytes of elements, found 8"),
        ({"dims": [2**39], "float_data": [1]}, "expected 549755813888 elements, found 1"),
        ({"dims": [1], "float_data": [1, 2]}, "expected 1 elements, found 2"),
        ({"dims": [-1, -1], "float_data": [1]}, r"no negative size .* found shape \[-1, -1\]"),
    ],
)
def test_bad_initializer(fields, message):
    graph = single("Identity", "w")
    graph.initializers.append(TensorProto(name="w", data_type=TensorProto.FLOAT, **fields))
    refuse(graph.model(), f'initializer "w": .*{message}')


@pytest.mark.parametrize("contents", [b"", b"hello, world\n", b"PK\3\4" + bytes(40), bytes(100), b"\x08\x07"])
def test_not_a_model(contents):
    refuse(contents, "expected an ONNX model, found")


def varied_model():
    graph = Graph()
    x = graph.input(IMAGE, ["n", 4, 5, 5])
    x = graph.add("Conv", x, Weight(floats(4, 2, 1, 1)), group=2, pads=[1, 1, 1, 1])
    x = graph.add("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    x = graph.add("Reshape", x, graph.add("Concat", graph.add("Shape", x, end=1), [4, -1], axis=0))
    x = graph.add("Pad", graph.add("Slice", x, [1], [9], [2], [4]), [0, 1, 0, 0, 1, 0], mode="reflect")
    x = graph.add("LSTM", x, Weight(floats(1, 4, 2)), Weight(floats(1, 4, 1)), hidden_size=1)
    x = graph.add("Gather", graph.add("Softmax", x, axis=2), [0, -1], axis=2)
    graph.add("Cast", graph.add("ReduceMean", x, [1]), to=type_code("f2"))
    return graph.model().SerializeToString()


def test_a_model_cut_off_anywhere():
    contents = varied_model()
    for length in range(len(contents)):
        refuse(contents[:length], "expected an ONNX model, found")


def test_a_damaged_model_opens_or_is_refused():
    contents, generator, opened = varied_model(), random.Random(0), 0
    for _ in range(3000):
        damaged = bytearray(contents)
        for _ in range(generator.randint(1, 2)):
            damaged[generator.randrange(len(damaged))] = generator.choice([0, 1, 2, 127, 255, generator.randrange(256)])
        try:
            tegula.InferenceSession(damaged, target="reference")
            opened += 1
        except tegula.InvalidModel as error:
            assert "expected" in str(error)
    assert 0 < opened < 3000
