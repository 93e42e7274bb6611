"""What each version of an operator takes, so that one proposal serves every opset.

Operators of ONNX Runtime's domain are named as "com.microsoft.Gelu".
"""

from dataclasses import dataclass
from functools import cache

import onnx
from onnxruntime.capi._pybind_state import get_all_operator_schema

from graphs import type_code

MICROSOFT = "com.microsoft"
OLDEST_OPSET, NEWEST_OPSET = 7, 29
ONNX_SCHEMAS, RUNTIME_SCHEMAS = onnx.defs.get_all_schemas_with_history(), get_all_operator_schema()
NEWEST_RUNTIME_OPSET = max(schema.since_version for schema in RUNTIME_SCHEMAS if not schema.domain)


@dataclass(frozen=True)
class Port:
    name: str
    variable: str  # Ports with the same type variable have the same type.
    types: frozenset[str]

    def takes(self, dtype):
        return f"tensor({onnx.TensorProto.DataType.Name(type_code(dtype)).lower()})" in self.types


@dataclass(frozen=True)
class Signature:
    since: int
    deprecated: bool
    inputs: list[Port]
    outputs: list[Port]
    attributes: frozenset[str]

    def input(self, index):
        """The last may be variadic."""
        return self.inputs[min(index, len(self.inputs) - 1)]

    def output(self, index):
        return self.outputs[min(index, len(self.outputs) - 1)]

    @property
    def input_names(self):
        return [port.name for port in self.inputs]


def read_schema(schema):
    def ports(parameters):
        return [Port(p.name, getattr(p, "type_str", None) or p.typeStr, frozenset(p.types)) for p in parameters]

    inputs, outputs = ports(schema.inputs), ports(schema.outputs)
    return Signature(schema.since_version, schema.deprecated, inputs, outputs, frozenset(schema.attributes))


@cache
def versions(operator):
    """Oldest first. There are none if the installed packages are older than the operator."""
    domain, _, name = operator.rpartition(".")
    for schemas in (ONNX_SCHEMAS, RUNTIME_SCHEMAS):
        if found := [read_schema(schema) for schema in schemas if (schema.domain, schema.name) == (domain, name)]:
            return sorted(found, key=lambda version: version.since)
    return []


def signature(operator, opset):
    """None where the opset lacks the operator."""
    known = [version for version in versions(operator) if version.since <= opset]
    return known[-1] if known and not known[-1].deprecated else None
