"""Compiles an ONNX model to a stand-alone object for AArch64, and runs that under qemu-user."""

import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx

from conftest import find_program

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
HAS_TOOLS = all(map(shutil.which, (COMPILER, EMULATOR)))
# NEON alone, with sdot, and with usdot, and what QEMU models them as. It traps on an instruction that the model lacks.
EMULATED_AS = {"cortex-a72": "cortex-a72", "neoverse-n1": "neoverse-n1", "neoverse-v1": "max"}
CPUS = list(EMULATED_AS)


class NeedsTheCompiler(Exception):
    """What the model computes is only known at a run, so it cannot stand alone on any machine."""


def call(*command, **options):
    environment = os.environ | {"LD_PRELOAD": ""}
    result = subprocess.run(command, capture_output=True, env=environment, timeout=600, check=False, **options)
    if result.returncode == 1 and b"cannot stand alone" in result.stderr:
        raise NeedsTheCompiler(result.stderr.decode())
    assert result.returncode == 0, f"{command[0]} ended with {result.returncode}: {result.stderr.decode()}"
    return result.stdout


def encode(array):
    return np.array([array.nbytes, array.ndim, *array.shape], np.int64).tobytes() + array.tobytes()


def decode(stream, dtype):
    size, rank = np.frombuffer(stream.read(16), np.int64)
    shape = np.frombuffer(stream.read(8 * rank), np.int64)
    return np.frombuffer(stream.read(size), dtype).reshape(shape)


class EmulatedModel:
    def __init__(self, model, cpu, folder):
        self.cpu, self.program = cpu, folder / "driver"
        weights = {tensor.name for tensor in model.graph.initializer}
        self.input_names = [port.name for port in model.graph.input if port.name not in weights]
        onnx.save(model, folder / "model.onnx")
        call(find_program(), "compile", "model.onnx", "-o", "model.o", "--cpu", cpu, cwd=folder)
        driver = Path(__file__).with_name("aarch64_driver.c")
        call(COMPILER, "-static", "-I.", driver, "model.o", "-lm", "-o", self.program, cwd=folder)

    def run(self, feeds, output_types):
        inputs = b"".join(encode(np.asarray(feeds[name])) for name in self.input_names)
        outputs = io.BytesIO(call(EMULATOR, "-cpu", EMULATED_AS[self.cpu], self.program, input=inputs))
        return [decode(outputs, dtype) for dtype in output_types]


def check_case(case, cpu, folder):
    model, types = EmulatedModel(case.model, cpu, folder), [output.arrays[0].dtype for output in case.outputs]
    case.check_runs(lambda feeds: model.run(feeds, types), cpu)
