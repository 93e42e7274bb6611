"""Models whose inputs and outputs are sequences and optionals."""

from onnx import TensorProto, helper

ANY_TENSOR = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
TENSOR = helper.make_tensor_type_proto(TensorProto.FLOAT, ["n", 2])
SEQUENCE = helper.make_sequence_type_proto(TENSOR)
TYPES = {
    "any": helper.make_sequence_type_proto(ANY_TENSOR),
    "sequence": SEQUENCE,
    "optional": helper.make_optional_type_proto(TENSOR),
    "both": helper.make_optional_type_proto(SEQUENCE),
}


def model_of(nodes, inputs, outputs):
    ports = [[helper.make_value_info(*port) for port in each.items()] for each in (inputs, outputs)]
    graph = helper.make_graph(nodes, "test", *ports)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def identities():
    nodes = [helper.make_node("Identity", [name], [f"{name}_out"]) for name in TYPES]
    return model_of(nodes, TYPES, {f"{name}_out": kind for name, kind in TYPES.items()})
