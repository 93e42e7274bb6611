"""Damaged files, allocations that fail, and writes that are cut short."""

import itertools
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import fuzzing
from graphs import Graph, Weight, floats, single
from small_models import copy, save_with_external_weights

MLIR = """func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %w = stablehlo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (tensor<?x2xf32>, tensor<2x2xf32>) -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}"""  # noqa: E501


@pytest.fixture
def tool(program, tmp_path):
    """Runs one of the programs of tests/fuzz, with a code cache of its own, and gives what it prints."""

    def run(name, *arguments):
        if not (path := program.with_name(name)).is_file():
            pytest.skip(f"needs {name}, which this build lacks")
        changes = {"LD_PRELOAD": "", "ASAN_OPTIONS": "allocator_may_return_null=1", "XDG_CACHE_HOME": str(tmp_path)}
        result = subprocess.run(
            [path, *arguments], cwd=tmp_path, env=os.environ | changes, capture_output=True, timeout=120, check=False
        )
        assert result.returncode == 0, result.stderr[-4000:].decode(errors="replace")
        return result.stdout

    return run


@pytest.mark.parametrize("reader", fuzzing.READERS)
def test_a_reader_survives_its_seeds_and_damaged_copies(program, tool, tmp_path, reader):
    draws, inputs = random.Random(0), []
    for seed in itertools.islice(getattr(fuzzing.Seeds(program, tmp_path), reader)(), 2):
        inputs.append(seed)
        for place in draws.sample(range(len(seed)), 20):
            inputs += [seed[:place], seed[:place] + draws.randbytes(1) + seed[place + 1 :]]
    assert len(inputs) == 82
    for number, contents in enumerate(inputs):
        (tmp_path / str(number)).write_bytes(contents)
    tool(f"fuzz_{reader}", *map(str, range(len(inputs))))


@pytest.mark.parametrize(
    ("model", "target", "cache", "stride"),
    [
        ("model.onnx", "cpu", "cold", None),
        ("model.onnx", "cpu", "warm", None),
        ("model.onnx", "cpu", "warm", "7"),
        ("model.mlir", "cpu", "cold", None),
        ("model.onnx", "reference", "cold", None),
    ],
)
def test_each_allocation_may_fail(tool, tmp_path, model, target, cache, stride):
    graph = Graph()
    graph.add("Relu", graph.add("MatMul", floats(1, 2), Weight(floats(2, 2))))
    save_with_external_weights(graph.model(), tmp_path / "model.onnx")
    (tmp_path / "model.mlir").write_text(MLIR)
    report = tool("fail_allocations", model, target, cache, *filter(None, [stride]))
    assert int(report.split()[0]) > 10


def is_writing(process, folder):
    try:
        return any(os.readlink(link).startswith(f"{folder}/") for link in Path(f"/proc/{process.pid}/fd").iterdir())
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_during_a_write_leaves_no_part_of_the_file(program, tmp_path, number):
    (folder := tmp_path.resolve() / "out").mkdir()
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        if number == signal.SIGKILL:
            pytest.skip("this file system has no files without a name")
    (folder / "text").write_text("earlier")
    onnx.save(single("Add", floats(1), Weight(np.arange(1 << 23, dtype="f4"))).model(), tmp_path / "model.onnx")
    command = [program, "compile", tmp_path / "model.onnx", "--emit", "linalg", "-o", folder / "text"]
    with subprocess.Popen(command, env=os.environ | {"LD_PRELOAD": ""}) as process:
        while process.poll() is None and not is_writing(process, folder):
            time.sleep(0.0005)
        process.send_signal(number)
    assert [path.name for path in folder.iterdir()] == ["text"]
    # On a busy machine the write can win the race.
    text = (folder / "text").read_text()
    assert text == "earlier" or text.rstrip().endswith("}")


def test_more_outputs_than_descriptors(cli, tmp_path):
    names = [f"y{i}" for i in range(300)]
    onnx.save(copy([2], results=names), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))  # noqa: E731
    cli("run", "model.onnx", "--target", "reference", "--input", "x=x.npy", "--output-dir", "out", preexec_fn=limit)
    assert {path.name: np.load(path).tolist() for path in (tmp_path / "out").iterdir()} == {
        f"{name}.npy": [1, 2] for name in names
    }
