"""Narrow element types, how tensors are stored, and what a file declares about its values."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tegula
from graph_texts import agree, parse, refused
from graphs import TARGETS, Graph, check_equals, floats, single

PACKED = ["INT4", "UINT4", "FLOAT4E2M1", "INT2", "UINT2", "FLOAT6E2M3", "FLOAT6E3M2"]


@pytest.mark.parametrize("name", PACKED)
def test_packed_weights(name):
    code = TensorProto.DataType.Value(name)
    dtype, bits = helper.tensor_dtype_to_np_dtype(code), int(next(filter(str.isdigit, name)))
    graph, expected = Graph(opset=25), []
    for shape in [(), (5,), (3, 3), (3, 40), (2, 0)]:
        array = np.random.default_rng(0).integers(0, 1 << bits, shape, np.uint8).view(dtype)
        for tensor in numpy_helper.from_array(array), helper.make_tensor("", code, shape, array):
            graph.add("Cast", graph.add("Constant", value=tensor), to=TensorProto.FLOAT)
            expected.append(array.astype(np.float32))
    for target in TARGETS:
        session = graph.session(target, [node.output[0] for node in graph.nodes[1::2]])
        for found, wanted in zip(session.run(None, {}), expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


def test_packed_weight_of_the_wrong_length():
    tensor = TensorProto(data_type=TensorProto.INT4, dims=[5], raw_data=b"12345")
    refused(single("Constant", value=tensor).model(), "expected 3 bytes of elements, found 5")
    tensor = TensorProto(data_type=TensorProto.INT4, dims=[6], int32_data=[1, 2])
    refused(single("Constant", value=tensor).model(), "expected 3 bytes of elements, found 2")


def check_round_trip(values, expected, opset=24, **attributes):
    graph = Graph(opset)
    graph.add("Cast", graph.add("Cast", np.array(values), **attributes), to=TensorProto.DOUBLE)
    for target in TARGETS:
        np.testing.assert_array_equal(graph.session(target).run(None, graph.feeds)[0], expected)


def test_saturation_by_opset():
    values, nan = [np.inf, -np.inf, 1e9, np.nan, 1.06], np.nan
    check_round_trip(values, [240, -240, 240, nan, 1], to=TensorProto.FLOAT8E4M3FNUZ)
    check_round_trip(values, [nan, nan, 240, nan, 1], opset=19, to=TensorProto.FLOAT8E4M3FNUZ)
    check_round_trip(values, [448, -448, 448, nan, 1], opset=19, to=TensorProto.FLOAT8E4M3FN)
    check_round_trip(values, [np.inf, -np.inf, np.inf, nan, 1], to=TensorProto.FLOAT8E5M2, saturate=0)
    check_round_trip([1 << 40, -3], [57344, -3], to=TensorProto.FLOAT8E5M2)


@pytest.mark.parametrize(("mode", "rounded"), [("up", [2, 2, 2]), ("down", [1, 1, 2]), ("nearest", [1, 2, 2])])
def test_rounding_to_powers_of_two(mode, rounded):
    values, least, most = [1.49, 1.5, 2, np.nan, 0, 1e-60, 1e60, np.inf], 2.0**-127, 2.0**127
    attributes = {"to": TensorProto.DataType.Value("FLOAT8E8M0"), "round_mode": mode}
    check_round_trip(values, [*rounded, np.nan, least, least, most, most], **attributes)
    check_round_trip(values, rounded + [np.nan] * 5, saturate=0, **attributes)


def test_bit_cast():
    x = floats(3)
    check_equals(single("BitCast", x, to=TensorProto.INT32, opset=26), x.view(np.int32))
    refused(single("BitCast", x, to=TensorProto.INT8, opset=26).model(), "a type as wide as f32, found i8")


def sparse(indices, shape=(2, 3)):
    values = numpy_helper.from_array(np.float32([5, 7]), "s")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), shape)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices):
    graph = Graph()
    graph.add("Add", "s", graph.add("Constant", sparse_value=sparse(indices)))
    model = graph.model()
    model.graph.sparse_initializer.append(sparse(indices))
    agree(model, (), oracle=lambda *_: [np.float32([[0, 10, 0], [0, 0, 14]])])


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (sparse([1, 6]), "entry 1 outside"),
        (sparse([[0, -1], [0, 0]]), "entry 0 outside"),
        (sparse([1, 2, 3]), "an offset or 2 coordinates for each"),
        (sparse([1, 2], (1 << 20, 1 << 19)), "bytes once dense"),
    ],
    ids=["offset", "coordinate", "count", "size"],
)
def test_bad_sparse_tensors(tensor, message):
    refused(single("Constant", sparse_value=tensor).model(), message)


def test_stale_declarations_are_ignored():
    model = parse("g (float[n, m] x) => (int8[7, 7, 7] y) <double[1] t> { t = Neg(x)  y = Transpose(t) }")
    first, second = model.graph.input[0].type.tensor_type.shape.dim
    first.dim_value, second.dim_param = -1, ""
    agree(model, (floats(2, 3),), (floats(1, 0),), oracle=lambda _, feeds: [-feeds["x"].T])


FAR = 5 << 30


def test_external_data_beyond_4_gib(tmp_path):
    weight = floats(4)
    with (tmp_path / "weights").open("wb") as file:
        file.seek(FAR)
        file.write(weight.tobytes())
    graph = Graph()
    graph.add("Add", floats(4), graph.weight(weight))
    onnx.external_data_helper.set_external_data(graph.initializers[0], "weights", FAR, weight.nbytes)
    graph.initializers[0].ClearField("raw_data")
    (tmp_path / "model.onnx").write_bytes(graph.model().SerializeToString())
    (found,) = tegula.InferenceSession(tmp_path / "model.onnx").run(None, graph.feeds)
    np.testing.assert_array_equal(found, 2 * weight)


def field_head(number, length):
    """With the length padded to five bytes, as protobuf allows."""
    return bytes([number << 3 | 2, *(length >> shift & 127 | (shift < 28) << 7 for shift in range(0, 35, 7))])


def test_file_beyond_4_gib(tmp_path):
    """Its graph comes in two parts, which protobuf merges. The first is an unused weight, a hole in the file."""
    tensor = TensorProto(name="hole", data_type=TensorProto.UINT8, dims=[FAR]).SerializeToString() + field_head(9, FAR)
    part = field_head(5, len(tensor) + FAR) + tensor
    graph = single("Neg", floats(4))
    with (tmp_path / "model.onnx").open("wb") as file:
        file.write(field_head(7, len(part) + FAR) + part)
        file.seek(FAR, 1)
        file.write(graph.model().SerializeToString())
    (found,) = tegula.InferenceSession(tmp_path / "model.onnx").run(None, graph.feeds)
    np.testing.assert_array_equal(found, -floats(4))
