"""Counts a model's work: the bytes of its weights, and two operations for each multiply-add of its contractions.

Contractions count as if done the direct way. Shapes come from a run on the case's inputs, because ONNX's shape
inference loses track of them in transformers.
"""

from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path

import onnx

from bench.engines import import_engine
from bench.tensors import Feeds

Shapes = Mapping[str, list[int]]


def convolution(node: onnx.NodeProto, shapes: Shapes) -> int:
    return prod(shapes[node.output[0]]) * prod(shapes[node.input[1]][1:])


def transposed_convolution(node: onnx.NodeProto, shapes: Shapes) -> int:
    return prod(shapes[node.input[0]]) * prod(shapes[node.input[1]][1:])


def matmul(node: onnx.NodeProto, shapes: Shapes) -> int:
    return prod(shapes[node.output[0]]) * shapes[node.input[0]][-1]


def gemm(node: onnx.NodeProto, shapes: Shapes) -> int:
    return prod(shapes[node.input[0]]) * shapes[node.output[0]][-1]


def recurrence(node: onnx.NodeProto, shapes: Shapes) -> int:
    sequence, weights, recurrent_weights = (shapes[name] for name in node.input[:3])
    return prod(sequence[:2]) * (prod(weights) + prod(recurrent_weights))


MULTIPLY_ADDS: dict[str, Callable[[onnx.NodeProto, Shapes], int]] = {
    "Conv": convolution,
    "ConvTranspose": transposed_convolution,
    "MatMul": matmul,
    "Gemm": gemm,
    "GRU": recurrence,
    "LSTM": recurrence,
}


def observe_shapes(model: onnx.ModelProto, names: list[str], samples: list[Feeds]) -> list[Shapes]:
    """Adds to `model` an output for the shape of each named tensor, and runs it on each sample."""
    probes = [f"shape of {name}" for name in names]
    for name, probe in zip(names, probes, strict=True):
        model.graph.node.append(onnx.helper.make_node("Shape", [name], [probe]))
        model.graph.output.append(onnx.helper.make_tensor_value_info(probe, onnx.TensorProto.INT64, None))
    onnxruntime = import_engine("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return [
        {name: shape.tolist() for name, shape in zip(names, session.run(probes, feeds), strict=True)}
        for feeds in samples
    ]


def count_flops(path: Path, samples: list[Feeds]) -> list[int]:
    model = onnx.load(path)
    nodes = [node for node in model.graph.node if node.op_type in MULTIPLY_ADDS]
    names = sorted({name for node in nodes for name in (*node.input[:3], node.output[0]) if name})
    runs = observe_shapes(model, names, samples)
    return [2 * sum(MULTIPLY_ADDS[node.op_type](node, shapes) for node in nodes) for shapes in runs]


def count_weight_bytes(path: Path) -> int:
    """Those that every run reads in full, which leaves out a table that only has a few rows gathered from it."""
    graph = onnx.load(path).graph
    read = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    return sum(onnx.numpy_helper.to_array(weight).nbytes for weight in graph.initializer if weight.name in read)
