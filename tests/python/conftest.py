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
    """Runs a command on a graph, and gives what it prints."""

    def run(name, graph, *options):
        (tmp_path / "model.onnx").write_bytes(graph.model().SerializeToString())
        return cli(name, "model.onnx", *options).stdout

    return run


@pytest.fixture
def measure(cli, tmp_path):
    """The counters of a graph's one kernel, under emulation."""

    def run(graph, *options):
        (tmp_path / "model.onnx").write_bytes(graph.model().SerializeToString())
        output = cli("bench", "model.onnx", "--target", "cuda-emulated", "--profile", "--runs", 1, "--json", *options)
        [kernel] = json.loads(output.stdout)["kernels"]
        return kernel

    return run


@pytest.fixture
def ir_after(cli, tmp_path):
    """The text of a graph after one of the passes, for one CPU, since what they choose depends on its vectors."""

    def run(graph, last):
        (tmp_path / "model").write_bytes(graph.model().SerializeToString())
        cli("compile", "model", "--cpu", "icelake-server", "--emit", "ir", "--stop-after", last, "-o", "emitted")
        return (tmp_path / "emitted").read_text()

    return run
