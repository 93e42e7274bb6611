"""The `onnx.backend` interface, for ONNX's test runner and the tools that are built on it. It needs `onnx`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from tegula.errors import InvalidArgument, InvalidModel
from tegula.session import InferenceSession

# ONNX's runner passes these on with a case.
_RUNNER_KEYWORDS = ("rtol", "atol")


class TegulaRep(BackendRep):
    """A compiled model."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._required = [port.name for port in session.get_inputs()]
        self._names = self._required + [port.name for port in session.get_overridable_initializers()]
        self._outputs = namedtupledict("Outputs", [port.name for port in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping, a list in the order of the inputs, or the one array. Outputs go by position or by name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._names):
                raise InvalidArgument(f"expected {len(self._required)} inputs, found {len(values)}")
            inputs = dict(zip(self._names, values, strict=False))
        return self._outputs(*self.session.run(None, inputs))


def _declare_input(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        dtype = np.asarray(value[0]).dtype if value else np.dtype(np.float32)
        return helper.make_tensor_sequence_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
    array = np.asarray(value)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


class TegulaBackend(Backend):
    """Keywords are those of `InferenceSession`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the model opens. It is read but not compiled."""
        try:
            cls.prepare(model, device, **{**kwargs, "target": "reference"})
        except (InvalidArgument, InvalidModel):
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto | str | bytes, device: str = "CPU", **kwargs: Any) -> TegulaRep:
        if not cls.supports_device(device):
            raise InvalidArgument(f"expected the device 'CPU', found {device!r}")
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        options = {key: value for key, value in kwargs.items() if key not in _RUNNER_KEYWORDS}
        return TegulaRep(InferenceSession(source, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has a value for each that is not left out. The keyword `opset_version` defaults to the newest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise InvalidArgument(f"expected {len(names)} inputs, found {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_declare_input(name, value) for name, value in inputs.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        newest = onnx.defs.onnx_opset_version() if node.domain in ("", "ai.onnx") else 1
        opset = helper.make_opsetid(node.domain, kwargs.pop("opset_version", newest))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(inputs)


is_compatible = TegulaBackend.is_compatible
prepare = TegulaBackend.prepare
run_model = TegulaBackend.run_model
run_node = TegulaBackend.run_node
supports_device = TegulaBackend.supports_device
