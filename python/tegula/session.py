"""InferenceSession, after ONNX Runtime's."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tegula import _native
from tegula.errors import InvalidArgument, InvalidModel
from tegula.options import SessionOptions
from tegula.origin import Files
from tegula.pim import PimProgram

Provider = str | tuple[str, Mapping[str, Any]]

_PROVIDER = "CPUExecutionProvider"
_ONNX_TYPE_NAMES = {
    "bool": "bool",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float",
    "f64": "double",
    "c64": "complex64",
    "c128": "complex128",
    "f4E2M1FN": "float4e2m1",
    "f6E2M3FN": "float6e2m3",
    "f6E3M2FN": "float6e3m2",
    "f8E8M0FNU": "float8e8m0",
    **{
        f"f8{encoding}": f"float8{encoding.lower()}"
        for encoding in ("E5M2", "E4M3", "E3M4", "E4M3FN", "E4M3FNUZ", "E4M3B11FNUZ", "E5M2FNUZ")
    },
    **{f"i{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 48, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A dimension is a size, a name, or None where it has neither."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]
    graph_description: str


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: tegula keeps no log."""


def _warn_of_other_providers(providers: Sequence[Provider] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != _PROVIDER:
            warnings.warn(f"the provider {name!r} is not available: the model runs on {_PROVIDER!r}", stacklevel=3)


def _node_arg(name: str, element: str, shape: list[int | str | None], is_sequence: int, is_optional: int) -> NodeArg:
    spelling = f"tensor({_ONNX_TYPE_NAMES.get(element, 'undefined')})"
    if is_sequence:
        spelling, shape = f"seq({spelling})", []
    return NodeArg(name, f"optional({spelling})" if is_optional else spelling, shape)


class InferenceSession(_native.Model):
    """A model compiled to machine code. It no longer needs its files, and may be run from several threads at once.
    A pickle of it opens the model again, from its bytes, or from its files if they are unchanged.

    The keywords are the command line's options, and win over `sess_options`: `target` is "cpu", "cuda",
    "cuda-emulated", "pim" or "reference", `cpu` is LLVM's name for a processor and `triple` its architecture, `dims`
    fixes named dimensions at compile time, and `function` chooses one of an MLIR module. `precision="bf16"` lets f32
    products round their factors. `device` is for the CUDA targets. Those from `chip` on are for "pim", whose runs are
    simulations: see `pim`.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        target: str | None = None,
        threads: int | None = None,
        cpu: str | None = None,
        triple: str | None = None,
        dims: Mapping[str, int] | None = None,
        function: str | None = None,
        precision: str | None = None,
        device: int = 0,
        chip: str | os.PathLike[str] | None = None,
        cores: int = 0,
        crossbars: int = 0,
        crossbar_size: int | tuple[int, int] = 0,
        optimize: str | None = None,
        weight_bits: int = 0,
        activation_bits: int = 0,
        sum_bits: int = 0,
    ) -> None:
        _warn_of_other_providers(providers)
        self._options = options = sess_options or SessionOptions()
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            source, is_path = bytes(path_or_bytes), False
        else:
            source, is_path = os.fsencode(path_or_bytes), True
        if threads is None:
            threads = options.intra_op_num_threads
        rows, cells = crossbar_size if isinstance(crossbar_size, Sequence) else (crossbar_size, crossbar_size)
        pim = os.fsencode(chip or ""), cores, crossbars, rows, cells, optimize, weight_bits, activation_bits, sum_bits
        if any(pim) and target != "pim":
            raise InvalidArgument('a chip, a goal and widths need target="pim"')
        arguments = {
            "is_path": is_path,
            "target": target,
            "cpu": cpu,
            "triple": triple,
            "function": function,
            "threads": threads,
            "pim": pim,
            "precision": precision,
            "device": device,
        }
        overrides, dims = options.free_dimension_overrides, dims or {}
        try:
            self._open(source, arguments | {"dims": tuple({**overrides, **dims}.items())})
        except InvalidModel:
            if not overrides:
                raise
            # ONNX Runtime ignores an override that the model has no use for. Finding those takes a second reading.
            inputs = InferenceSession(path_or_bytes, target="reference", function=function).get_inputs()
            used = {name: size for name, size in overrides.items() if any(name in port.shape for port in inputs)}
            self._open(source, arguments | {"dims": tuple({**used, **dims}.items())})

    def _open(self, source: bytes, arguments: dict[str, Any]) -> None:
        """Opens the model, and remembers how."""
        files = Files()
        chip, *widths = arguments["pim"]
        origin = files.add(source) if arguments["is_path"] else source
        pim = chip and files.add(chip), *widths
        _native.Model.__init__(self, source, **arguments)
        for name in self._data_files():
            files.add(os.path.join(os.path.dirname(origin), name))
        if not arguments["is_path"] and self._keeps_source():
            origin = b""  # The weights would be in memory twice.
        self._source, self._arguments, self._files = origin, arguments | {"pim": pim}, files

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": self._source or self._read_source(), "_files": self._files.digests()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(state["_source"], state["_arguments"])
        self._files.expect(state["_files"])

    @property
    def pim(self) -> PimProgram:
        """The compiled program of the "pim" target: its figures, its report and its files."""
        return PimProgram(self)

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(*port) for port in self._describe()["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(*port) for port in self._describe()["outputs"]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have initializers. Each is a constant, except in the runs that feed it."""
        return [_node_arg(*port) for port in self._describe()["overridable"]]

    def get_value_names(self) -> list[str]:
        """What the nodes compute, in order. `run` takes any of these as an output's name."""
        return self._describe()["values"]

    def get_modelmeta(self) -> ModelMetadata:
        model = self._describe()
        return ModelMetadata(
            producer_name=model["producer"],
            graph_name=model["graph_name"],
            domain=model["domain"],
            description=model["documentation"],
            version=model["version"],
            custom_metadata_map=dict(model["properties"]),
            graph_description=model["graph_documentation"],
        )

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_PROVIDER: {}}

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        _warn_of_other_providers(providers)
