"""Runs PTX under the emulator, through the unit tests' `run_ptx` program, and gets PTX from other compilers."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tegula

RUN_PTX = Path(tegula.__file__).parents[2] / "run_ptx"
CLEAN_ENVIRONMENT = ["env", "-u", "LD_PRELOAD", "-u", "ASAN_OPTIONS"]
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")


class StoppedError(Exception):
    pass


class Unwritten:
    """An output: the device's copy starts unwritten."""

    def __init__(self, shape, dtype):
        self.array = np.zeros(shape, dtype)


def run_ptx(text, *arguments, kernel="k", blocks=1, threads=32, shared_bytes=0):
    """Arguments are integers, arrays or Unwritten. Returns the buffers afterwards, and the counters."""
    if not RUN_PTX.is_file():
        pytest.skip("run_ptx is built only with the unit tests")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.ptx").write_text(text)
        words, buffers = [], []
        for number, argument in enumerate(arguments):
            if isinstance(argument, int):
                words.append(argument)
                continue
            is_output = isinstance(argument, Unwritten)
            array, path = argument.array if is_output else argument, Path(folder, str(number))
            path.write_bytes(array.tobytes())
            words.append(f"{'?' if is_output else '@'}{path}")
            buffers.append((path, array))
        command = [*CLEAN_ENVIRONMENT, RUN_PTX, "k.ptx", kernel, blocks, threads, shared_bytes, *words]
        result = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, timeout=120, check=False)
        errors = result.stderr.decode(errors="replace")
        if result.returncode == 1 and errors.count("\n") == 1:
            raise StoppedError(errors.strip())
        assert result.returncode == 0, errors
        return [np.fromfile(path, like.dtype).reshape(like.shape) for path, like in buffers], json.loads(result.stdout)


def assert_no_spills(ptx, architecture, folder):
    (folder / "k.ptx").write_text(ptx)
    command = [*CLEAN_ENVIRONMENT, "ptxas", "-v", f"-arch={architecture}", "k.ptx"]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", report)) == {"0"}


def compile_to_ptx(program, options, source):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "source").write_text(source)
        command = [*CLEAN_ENVIRONMENT, program, *options, "-o", "k.ptx", "source"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)
        assert result.returncode == 0, result.stderr
        return Path(folder, "k.ptx").read_text()
