"""Rewrites an exported f32 model in bf16, as `network.bfloat16()` does a PyTorch one."""

import ml_dtypes
import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

GREATEST_BFLOAT16 = float.fromhex("0x1.fep127")


def narrow_tensor(tensor: TensorProto) -> None:
    if tensor.data_type != TensorProto.FLOAT:
        return
    wide = numpy_helper.to_array(tensor)
    # A mask holds the least finite value, which would round to an infinity.
    kept = np.where(np.isfinite(wide), np.clip(wide, -GREATEST_BFLOAT16, GREATEST_BFLOAT16), wide)
    tensor.CopyFrom(numpy_helper.from_array(kept.astype(ml_dtypes.bfloat16), tensor.name))


def narrow_graph(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        narrow_tensor(tensor)
    for port in [*graph.input, *graph.output, *graph.value_info]:
        if port.type.tensor_type.elem_type == TensorProto.FLOAT:
            port.type.tensor_type.elem_type = TensorProto.BFLOAT16
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("t"):
            narrow_tensor(attribute.t)
        if attribute.HasField("g"):
            narrow_graph(attribute.g)
        if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.BFLOAT16


def in_bfloat16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Changes the model itself."""
    narrow_graph(model.graph)
    return model
