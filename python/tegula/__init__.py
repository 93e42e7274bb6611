"""Compiles ONNX models to machine code and runs them, behind ONNX Runtime's interface."""

import importlib
from types import ModuleType

from tegula._native import DeviceTensor
from tegula._native import version as __version__
from tegula.errors import Cancelled, DeviceError, Error, InvalidArgument, InvalidModel, OutOfMemory
from tegula.options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from tegula.pim import PimDescription, PimFigures, PimPort, PimProgram
from tegula.session import (
    InferenceSession,
    ModelMetadata,
    NodeArg,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)

__all__ = [
    "Cancelled",
    "DeviceError",
    "DeviceTensor",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidModel",
    "ModelMetadata",
    "NodeArg",
    "OutOfMemory",
    "PimDescription",
    "PimFigures",
    "PimPort",
    "PimProgram",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]


def __getattr__(name: str) -> ModuleType:
    """These modules are imported on first use: `tegula.backend` needs `onnx`, and running a model needs neither."""
    if name not in ("backend", "layout"):
        raise AttributeError(f"module 'tegula' has no attribute {name!r}")
    return importlib.import_module(f"tegula.{name}")
