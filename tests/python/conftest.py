"""Tests run on the build whose python/ folder is on PYTHONPATH, or else on an installed tegula."""

import json
import os
import resource
import subprocess
import sysconfig
from pathlib import Path

import pytest

import tegula

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
MEMORY_CAP_BYTES = 2 << 30


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="open sessions on a real GPU, not on the emulator or the mock")


def pytest_configure(config):
    if not config.getoption("gpu"):
        return
    initialize = tegula.InferenceSession.__init__

    def open_on_gpu(*arguments, target=None, **keywords):
        initialize(*arguments, target="cuda" if target == "cuda-emulated" else target, **keywords)

    tegula.InferenceSession.__init__ = open_on_gpu


@pytest.fixture(scope="session", autouse=True)
def temporary_code_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


def find_program():
    built = Path(tegula.__file__).parents[2] / "tegula"
    return built if built.is_file() else Path(sysconfig.get_path("scripts"), "tegula")


@pytest.fixture(scope="session")
def program():
    return find_program()


@pytest.fixture
def cli(program, tmp_path):
    """Runs the command in tmp_path, and checks its exit status. Memory is capped, unless a sanitizer needs it all."""
    # A sanitizer's finding must not pass for exit status 1.
    environment = os.environ | {
        "LD_PRELOAD": "",
        "ASAN_OPTIONS": "exitcode=99:allocator_may_return_null=1",
        "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
    }

    def run(*arguments, status=0, file_bytes=resource.RLIM_INFINITY, **options):
        memory_bytes = resource.RLIM_INFINITY if SANITIZED else MEMORY_CAP_BYTES
        limits = ["prlimit", f"--as={memory_bytes}", f"--fsize={file_bytes}"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
        result = subprocess.run(
            [*limits, program, *map(str, arguments)], cwd=tmp_path, env=environment, timeout=120, check=False, **options
        )
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def on_graph(cli, tmp_path):
    """Runs a command on a Graph, an ONNX model or MLIR text, and gives what it prints."""

    def run(command, graph, *options):
        if isinstance(graph, str):
            name, contents = "model.mlir", graph.encode()
        else:
            name, contents = "model.onnx", (graph.model() if hasattr(graph, "model") else graph).SerializeToString()
        (tmp_path / name).write_bytes(contents)
        return cli(command, name, *options).stdout

    return run


@pytest.fixture
def profile(on_graph):
    """The counters of each of a graph's kernels, under emulation."""
    flags = "--target", "cuda-emulated", "--profile", "--runs", 1, "--json"
    return lambda graph, *options: json.loads(on_graph("bench", graph, *flags, *options))["kernels"]


@pytest.fixture
def measure(profile):
    """The counters of a graph's one kernel."""

    def run(graph, *options):
        [kernel] = profile(graph, *options)
        return kernel

    return run


@pytest.fixture
def ir_after(on_graph):
    """The text of a graph after one of the passes, for one CPU, since what they choose depends on its vectors."""

    def run(graph, last, cpu="icelake-server"):
        return on_graph("compile", graph, "--cpu", cpu, "--emit", "ir", "--stop-after", last)

    return run


@pytest.fixture
def ir_around(cli, ir_after):
    """The text of a graph before one of the host's passes, and after it."""

    def run(graph, name):
        after = ir_after(graph, name, "host")
        refusal = cli("compile", "model.onnx", "--emit", "ir", "--stop-after", "unknown", status=2).stderr
        names = refusal.strip().split("one of: ")[1].split(", ")
        return ir_after(graph, names[names.index(name) - 1], "host"), after

    return run
