"""The engines behind one interface. Each is imported only on demand, so that a worker holds just its own."""

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from bench.tensors import Array, Feeds, Tensor

SUBJECT = "tegula"
# tegula again, where it should be as fast: with symbolic sizes, through its other interfaces, and as a .so.
FORMS = SYMBOLIC, CLI, C_API, STANDALONE = "symbolic", "cli", "c_api", "standalone"
BUILT_FILES = {CLI: "tegula", C_API: "libtegula.so", STANDALONE: "tegula"}
JAX_SUFFIX = ".jax"  # Beside a StableHLO model: the same export in the container that JAX reads back.

IREE_FLAGS = ("--iree-opt-level=O3", "--iree-opt-data-tiling")
# The cases on which IREE does clearly better with other flags than its recommended ones.
IREE_FLAGS_BY_CASE = {
    "jax_gather_scatter": ("--iree-opt-level=O1",),  # Above that it fuses the updates onto the stack, and gives up.
    "jax_einsum": ("--iree-opt-level=O1", "--iree-opt-data-tiling"),
    "tosa_cnn_int8": ("--iree-opt-level=O3", "--iree-opt-experimental-early-data-tiling"),
}


@dataclass(frozen=True)
class Conditions:
    threads: int
    avx2: bool = False  # The peers are held to it through their environment.
    bf16: bool = False


@dataclass(frozen=True)
class Session:
    """An opened model. Only `run` is timed, so an engine with buffers of its own does not pay for copies."""

    run: Callable[[Any], Sequence[Tensor]]  # Takes what `place` gave, and returns once the outputs are complete.
    place: Callable[[Feeds], Any] = dict

    def outputs(self, placed: Any) -> list[Array]:
        return [np.array(tensor) for tensor in self.run(placed)]


@dataclass(frozen=True)
class Engine:
    module: str
    open: Callable[[ModuleType, Path, Conditions], Session]
    distribution: str | None = None  # Tells the version, where the module does not.

    def version(self, module: ModuleType) -> str:
        metadata = importlib.import_module("importlib.metadata")  # Only now, so that it adds to no engine's memory.
        return str(metadata.version(self.distribution) if self.distribution else module.__version__)


def import_engine(engine: str) -> ModuleType:
    """Imports an engine with its usage reporting off: an upload would share the cores with the measurement."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO reports from its model converter, which is optional and not needed to read ONNX.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    return importlib.import_module(ENGINES[engine].module)


def open_tegula(tegula: ModuleType, path: Path, conditions: Conditions) -> Session:
    cpu, precision = "haswell" if conditions.avx2 else None, "bf16" if conditions.bf16 else None
    session = tegula.InferenceSession(str(path), threads=conditions.threads, cpu=cpu, precision=precision)
    return Session(partial(session.run, None))


def open_onnxruntime(onnxruntime: ModuleType, path: Path, conditions: Conditions) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = conditions.threads
    options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return Session(partial(session.run, None))


def open_openvino(openvino: ModuleType, path: Path, conditions: Conditions) -> Session:
    config = {
        "INFERENCE_PRECISION_HINT": "bf16" if conditions.bf16 else "f32",  # Unasked, it takes bf16 where it can.
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": conditions.threads,
        "ENABLE_HYPER_THREADING": True,  # Otherwise it takes no more threads than there are physical cores.
    }
    request = openvino.Core().compile_model(str(path), "CPU", config).create_infer_request()
    # Like the others, it reads inputs in place and returns arrays that belong to the caller.
    return Session(lambda feeds: request.infer(feeds, share_inputs=True).to_tuple())


def open_xla(jax: ModuleType, path: Path, conditions: Conditions) -> Session:
    os.environ["PJRT_NPROC"] = str(conditions.threads)  # The size of the pool that the CPU client starts on first use.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Every call is awaited, so a handover only costs.
    exported = jax.export.deserialize(bytearray(path.with_suffix(JAX_SUFFIX).read_bytes()))
    function = jax.jit(lambda *arguments: jax.tree.leaves(exported.call(*arguments)))
    compiled = function.lower(*exported.in_avals).compile()
    return Session(
        run=lambda arguments: jax.block_until_ready(compiled(*arguments)),
        place=lambda feeds: jax.device_put(list(feeds.values())),
    )


def open_iree(runtime: ModuleType, path: Path, conditions: Conditions) -> Session:
    compiler = importlib.import_module("iree.compiler.tools")
    flags = ["--iree-llvmcpu-target-cpu=host", *IREE_FLAGS_BY_CASE.get(path.parent.name, IREE_FLAGS)]
    flatbuffer = compiler.compile_file(str(path), target_backends=["llvm-cpu"], extra_args=flags)
    # Left to itself, it takes no more threads than there are physical cores.
    runtime.flags.parse_flags(f"--task_topology_group_count={conditions.threads}")
    config = runtime.Config("local-task")
    main = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, flatbuffer), config).main

    def run(arguments: list[Tensor]) -> Sequence[Tensor]:
        results = main(*arguments)
        return results if isinstance(results, tuple) else [results]

    return Session(run, lambda feeds: [runtime.asdevicearray(config.device, array) for array in feeds.values()])


ENGINES = {
    "tegula": Engine("tegula", open_tegula),
    "onnxruntime": Engine("onnxruntime", open_onnxruntime),
    "openvino": Engine("openvino", open_openvino),
    "xla": Engine("jax", open_xla),
    "iree": Engine("iree.runtime", open_iree, "iree-base-runtime"),
    SYMBOLIC: Engine("tegula", open_tegula),
}
NAMES = (*ENGINES, *BUILT_FILES)


def built_file(engine: str) -> Path:
    """In the build folder that holds python/tegula."""
    package = importlib.util.find_spec(SUBJECT)
    assert package
    assert package.origin
    return Path(package.origin).parents[2] / BUILT_FILES[engine]


def is_installed(engine: str) -> bool:
    if engine in BUILT_FILES:
        return is_installed(SUBJECT) and built_file(engine).is_file()
    try:
        return importlib.util.find_spec(ENGINES[engine].module) is not None
    except ModuleNotFoundError:  # The package that would hold the module is missing too.
        return False


def open_model(engine: str, path: Path, conditions: Conditions) -> Session:
    return ENGINES[engine].open(import_engine(engine), path, conditions)
