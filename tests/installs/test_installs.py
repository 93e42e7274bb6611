"""Each way to install tegula, into a scratch folder and used from there: `make test-installs`."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import pytest

ROOT = Path(__file__).parents[2]
WITH_PYTHON = ["wheel", "git"]
WITH_HEADERS = ["deb", "make"]
ON_EVERY_SYSTEM = {"libc", "libm", "libz", "libzstd", "libgcc_s", "libstdc++"}

STABLEHLO = """
func.func @main(%x: tensor<4x8xf32>, %w: tensor<8x3xf32>) -> tensor<4x3xf32> {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<4x8xf32>, tensor<8x3xf32>) -> tensor<4x3xf32>
  %y = stablehlo.tanh %product : tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}
"""
PYTHON_USER = """
import sys, numpy, tegula
assert tegula.__file__.startswith(sys.prefix)
numpy.savez("outputs.npz", *tegula.InferenceSession(sys.argv[1]).run(None, dict(numpy.load(sys.argv[2]))))
"""
C_USER = """
#include <tegula/layout.h>
#include <tegula/pim.h>
int main(int argc, char **argv) {
  tegula_model *model;
  return tegula_model_open(&(tegula_source){.path = argv[argc - 1]}, 0, &model) != 0;
}
"""
CMAKE_USER = """
cmake_minimum_required(VERSION 3.21)
project(user C)
find_package(tegula 0.1 REQUIRED)
add_executable(user user.c)
target_link_libraries(user tegula::tegula)
"""


class Case(NamedTuple):
    model: Path
    inputs: Path
    expected: list


def run(*command, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    environment |= {"TEGULA_CACHE_MIB": "0"} | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def package(suffix):
    return max(ROOT.glob(f"dist/tegula*{suffix}"), key=os.path.getmtime)


def assert_close(outputs, case):
    for output, expected in zip(outputs, case.expected, strict=True):
        assert output.shape == expected.shape
        assert np.linalg.norm(output.astype(float) - expected) <= 1e-4 * np.linalg.norm(expected)


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Installs by one way, once, and gives the folder that then has bin/tegula."""

    @functools.cache
    def install(way):
        folder = tmp_path_factory.mktemp(way)
        if way == "deb":
            run("dpkg-deb", "--extract", package(".deb"), folder)
            return folder / "usr"
        if way == "make":
            run("make", "-C", ROOT, "install", "PREFIX=/opt/tegula", f"DESTDIR={folder}")
            return folder / "opt/tegula"
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        source = package(".whl") if way == "wheel" else f"git+{ROOT.as_uri()}"
        run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", source)
        return folder

    return install


@pytest.fixture(scope="session")
def case(request, tmp_path_factory):
    folder = request.param if isinstance(request.param, Path) else tmp_path_factory.mktemp(request.param)
    inputs = folder / "inputs.npz"
    if request.param == "onnx":
        run(sys.executable, ROOT / "examples/small_cnn.py", folder)
        np.savez(inputs, image=np.load(folder / "image.npy"))
    elif request.param == "stablehlo":
        random = np.random.default_rng(0)
        x, w = (random.standard_normal(shape, np.float32) for shape in ((4, 8), (8, 3)))
        (folder / "model.mlir").write_text(STABLEHLO)
        np.savez(inputs, arg0=x, arg1=w)
        np.savez(folder / "expected.npz", np.tanh(x @ w))
    if (folder / "model.mlir").exists():
        return Case(folder / "model.mlir", inputs, list(np.load(folder / "expected.npz").values()))
    model = folder / "model.onnx"
    return Case(model, inputs, onnxruntime.InferenceSession(model).run(None, dict(np.load(inputs))))


@pytest.mark.parametrize("way", WITH_PYTHON + WITH_HEADERS)
def test_the_command_runs_a_model(prefix, way, case):
    listing = run(prefix(way) / "bin/tegula", "run", case.model, "--input", case.inputs, "--output-dir", "out")
    assert_close(map(np.load, re.findall(r" -> (.*)", listing)), case)


@pytest.mark.parametrize("way", WITH_PYTHON)
def test_the_module_runs_a_model(prefix, way, case):
    run(prefix(way) / "bin/python", "-c", PYTHON_USER, case.model, case.inputs)
    assert_close(np.load("outputs.npz").values(), case)


@pytest.mark.parametrize("way", WITH_PYTHON)
def test_a_wheel_brings_every_library_that_a_system_may_lack(prefix, way):
    [module] = prefix(way).glob("lib/*/site-packages/tegula/_native*.so")
    loaded = re.findall(r"(\S+)\.so\S* => (\S+)", run("ldd", module, prefix(way) / "bin/tegula"))
    assert len({Path(path).resolve() for name, path in loaded if name == "libtegula"}) == 1
    assert {name for name, path in loaded if not Path(path).is_relative_to(prefix(way))} <= ON_EVERY_SYSTEM


def test_the_deb_depends_on_what_it_loads_and_not_on_llvm():
    depends = run("dpkg-deb", "--field", package(".deb"), "Depends")
    assert all(name in depends for name in ("libjansson", "libzip", "libstdc++")) and "llvm" not in depends
    run("apt-get", "install", "--simulate", package(".deb"))


@pytest.mark.parametrize("way", WITH_PYTHON + WITH_HEADERS)
def test_the_notices_of_linked_libraries_come_along(prefix, way):
    notices = " ".join(path.name for path in prefix(way).glob("**/third-party/*.txt") if path.stat().st_size)
    for library in ["llvm", "nanopb"] + ["jansson", "libzip", "bz2", "ssl"] * (way in WITH_PYTHON):
        assert library in notices


@pytest.mark.parametrize("way", WITH_HEADERS)
def test_pkg_config_and_cmake_find_the_library(prefix, way):
    for name, text in {"user.c": C_USER, "CMakeLists.txt": CMAKE_USER, "model.mlir": STABLEHLO}.items():
        Path(name).write_text(text)
    [description] = prefix(way).glob("lib*/**/tegula.pc")
    flags = run("pkg-config", "--cflags", "--libs", "tegula", PKG_CONFIG_PATH=description.parent)
    run("cc", "user.c", "-o", "user", *flags.split())
    run("./user", "model.mlir", LD_LIBRARY_PATH=description.parents[1])
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix(way)}")
    run("cmake", "--build", "build")
    run("build/user", "model.mlir")


def test_the_wheels_type_stubs_match_its_modules(prefix):
    [packages] = prefix("wheel").glob("lib/*/site-packages")
    Path("tegula").symlink_to(packages / "tegula")
    assert Path("tegula/py.typed").exists()
    run(sys.executable, "-m", "mypy.stubtest", "tegula")
