"""The commands, their options and their exit statuses."""

import json
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import tegula
from small_models import (
    BAD_MODELS,
    DTYPES,
    WEIGHT,
    X,
    assemble,
    assert_mentions,
    assert_same,
    copy,
    dense,
    difference,
    port,
)

COMMANDS = {
    "run": ["--input", "x.npy", "--output-dir", "out"],
    "compile": ["--emit", "ir", "-o", "out"],
    "bench": [],
    "inspect": [],
}


@pytest.fixture(autouse=True)
def model_and_input(tmp_path):
    onnx.save(dense(), tmp_path / "dense.onnx")
    np.save(tmp_path / "x.npy", X)


@pytest.fixture
def bench(cli, tmp_path):
    def run(model, *options):
        onnx.save(model, tmp_path / "model.onnx")
        return json.loads(cli("bench", "model.onnx", "--json", "--runs", 3, *options).stdout)

    return run


def test_version_is_the_packages(cli):
    assert cli("--version").stdout == f"tegula {tegula.__version__}\n"


def test_help_and_manual_cover_the_same_options(cli):
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    assert set(re.findall(r"--[a-z-]{2,}", cli("--help").stdout)) == set(re.findall(r"--[a-z][a-z-]+", manual))


def test_a_commands_help_lists_only_its_options(cli):
    assert "--emit" in cli("compile", "--help").stdout
    assert "--emit" not in cli("run", "-h").stdout
    assert "--output PATH " in cli("compile", "--help").stdout
    assert "--output NAME " in cli("run", "--help").stdout


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "expected a command"),
        ("emulate dense.onnx", '"emulate"'),
        ("run", "needs a model"),
        ("run dense.onnx x.npy", "expected one model"),
        ("run dense.onnx --fast", "unknown option --fast"),
        ("run dense.onnx --target reference --precision bf16", "only the CPU and CUDA targets take a precision"),
        ("run dense.onnx --precision tf32", "expected bf16"),
        ("run dense.onnx --target cuda --precision f8", "expected one of: tf32, bf16"),
        ("run dense.onnx --target cuda --cpu sm_75", "expected one of: sm_80"),
        ("run dense.onnx --device 1", "has no devices"),
        ("compile dense.onnx --emit ptx", 'expected target "cuda" for ptx'),
        ("run dense.onnx -z", "unknown option -z"),
        ("run dense.onnx --profile", "not an option of run"),
        ("run dense.onnx --input", "needs [NAME=]FILE"),
        ("run dense.onnx --output-dir=", "needs DIR"),
        ("run dense.onnx --threads 0", '"0"'),
        ("run dense.onnx --threads 2x", '"2x"'),
        ("run dense.onnx --dim batch", "NAME=N"),
        ("run dense.onnx --dim batch=-1", "NAME=N"),
        ("run dense.onnx --target abacus", "abacus"),
        ("run dense.onnx --cpu abacus", "abacus"),
        ("bench dense.onnx --json=yes", "takes no value"),
        ("bench dense.onnx --runs 1 --profile --target reference", "no kernels"),
        ("compile dense.onnx -o dense.a", "needs --emit"),
        ("compile dense.onnx --emit ptx", "ptx"),
        ("compile dense.onnx --emit ir --stop-after lunch", "lunch"),
    ],
)
def test_bad_usage_is_status_2(cli, command, words):
    result = cli(*command.split(), status=2)
    assert words in result.stderr and not result.stdout


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(("write", "words"), BAD_MODELS.values(), ids=BAD_MODELS)
def test_bad_model_is_status_1(cli, tmp_path, command, write, words):
    write(tmp_path / "model.onnx")
    result = cli(command, "model.onnx", *COMMANDS[command], status=1)
    assert_mentions(result.stderr + (result.stdout if command == "inspect" else ""), words)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", ["", "--target reference", "--threads 3", "--dim batch=2"])
def test_options_do_not_change_the_result(cli, tmp_path, options):
    cli("run", *options.split(), *COMMANDS["run"], "--", "dense.onnx")
    assert_same(np.load(tmp_path / "out/product.npy"), X @ WEIGHT)


def test_a_fixed_dimension_is_enforced(cli):
    assert_mentions(
        cli("run", "dense.onnx", "--input", "x.npy", "--dim", "batch=7", status=1).stderr, ['"x"', "7", "2"]
    )


def test_an_unknown_dimension_lists_the_known_ones(cli):
    assert_mentions(cli("inspect", "dense.onnx", "--dim", "bacth=1", status=1).stderr, ["bacth", "batch"])


def test_the_example_agrees_with_onnx_runtime(cli, tmp_path):
    subprocess.run([sys.executable, Path(__file__).parents[2] / "examples/small_cnn.py", tmp_path], check=True)
    cli("run", "model.onnx", "--input", "image=image.npy", "--output-dir", ".")
    feed = {"image": np.load(tmp_path / "image.npy")}
    [expected] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    np.testing.assert_allclose(np.load(tmp_path / "probabilities.npy"), expected, rtol=1e-4)


def test_inspect_lists_ports_operations_and_memory(cli):
    lines = [line.strip() for line in cli("inspect", "dense.onnx").stdout.splitlines()]
    assert {"x: f32[batch, 6]", "y: f32[batch, 8]", "MatMul: 1", "Relu: 1"} <= set(lines)
    assert any(re.fullmatch(r"weights: [1-9]\d+ bytes", line) for line in lines)
    assert "x: f32[5, 6]" in cli("inspect", "dense.onnx", "--dim", "batch=5").stdout


def test_compile_stops_after_a_pass(cli):
    command = ["compile", "dense.onnx", "--emit", "ir"]
    imported = cli(*command, "--stop-after", "import").stdout
    assert "batch" in imported and imported != cli(*command).stdout


def test_compile_emits_llvm(cli):
    assert re.search(r"^define .*\{$", cli("compile", "dense.onnx", "--emit", "llvm").stdout, re.MULTILINE)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
def test_compile_emits_assembly_for_the_cpu_named(cli, tmp_path):
    onnx.save(dense(np.ones((64, 64), np.float32)), tmp_path / "model.onnx")
    narrow, wide = (cli("compile", "model.onnx", "--emit", "asm", "--cpu", cpu).stdout for cpu in ("haswell", "znver4"))
    assert "ymm" in narrow and "zmm" not in narrow and "zmm" in wide


def test_bench_reports_times(bench):
    report = bench(dense(), "--threads", 2, "--dim", "batch=4")
    assert (report["target"], report["threads"], report["runs"]) == ("cpu", 2, 3)
    assert report["inputs"] == [{"name": "x", "type": "f32", "shape": [4, 6]}]
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    assert report["compile_ms"] > 0 and "kernels" not in report


def test_bench_profile_traces_kernels_to_nodes(bench, cli):
    kernels = bench(dense(), "--profile", "--input", "x.npy")["kernels"]
    [kernel, *_] = [kernel for kernel in kernels if "multiply (MatMul)" in kernel["nodes"]]
    assert kernel["flops"] >= 2 * len(X) * WEIGHT.size
    assert kernel["gflops"] == pytest.approx(kernel["flops"] / kernel["ms"] / 1e6)
    assert_mentions(cli("bench", "dense.onnx", "--profile").stdout, ["GFLOP/s", "multiply (MatMul)", "rectify (Relu)"])


def test_bench_sizes_random_inputs_after_the_given_ones(bench):
    assert [item["shape"] for item in bench(difference())["inputs"]] == [[1, 6], [1, 6]]
    assert [item["shape"] for item in bench(difference(), "--input", "b=x.npy")["inputs"]] == [[2, 6], [2, 6]]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_bench_makes_up_every_type(bench, dtype):
    assert bench(copy(["batch", "length"], dtype))["inputs"][0]["shape"] == [1, 128]


def test_bench_ids_fit_a_table_of_two_rows(bench):
    node = helper.make_node("Gather", ["table", "ids"], ["y"])
    model = assemble([node], [port("ids", [1, "length"], np.int64)], [port("y", [1, "length", 6])], table=X)
    assert bench(model, "--target", "reference")["inputs"] == [{"name": "ids", "type": "i64", "shape": [1, 128]}]
