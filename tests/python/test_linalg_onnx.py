"""`--emit linalg` of ONNX models gives, under MLIR's tools, what the reference target gives.

TEGULA_LINALG_SEEDS=FIRST:END chooses the random graphs.
"""

import os
import re
from collections import Counter

import numpy as np
import onnx
import pytest

from graphs import BFLOAT16, Graph, Weight, assert_close, floats, integers, single, type_code
from mlir_tools import mlir_opt, mlir_run, needs_mlir, start_runner
from random_cases import make_case
from small_models import DTYPES, copy, dense, difference

SEEDS = range(*map(int, os.environ.get("TEGULA_LINALG_SEEDS", "0:16").split(":")))


@pytest.fixture
def emit(on_graph):
    return lambda model: on_graph("compile", model, "--emit", "linalg")


@pytest.fixture
def check(emit):
    """Compares the values, and counts the ops in the text."""

    def run(graph, outputs=None):
        text, expected = emit(graph.model(outputs)), graph.session("reference", outputs).run(None, graph.feeds)
        found = mlir_run(text, graph.feeds.values(), [array.dtype for array in expected])
        for i, (left, right) in enumerate(zip(found, expected, strict=True)):
            assert_close(left, right, f"output {i}")
        return Counter(re.findall(r"\b(?:linalg|tensor|scf)\.\w+", text))

    return run


@needs_mlir
@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs(emit, seed):
    case = make_case(2 * seed + 1)
    graph, outputs, run = case.graph, case.outputs, seed % case.graph.run_count
    names = [tensor.name for tensor in outputs]
    found = mlir_run(emit(graph.graph.model(names)), graph.feeds(run).values(), [tensor.dtype for tensor in outputs])
    expected = graph.graph.session("reference", names).run(None, graph.feeds(run))
    for left, right, tensor in zip(found, expected, outputs, strict=True):
        assert_close(left, right, tensor.name, tensor.error)


@needs_mlir
@pytest.mark.parametrize("dims", [None, ["batch", 3, "height", "width"]])
def test_a_cnn_is_pads_and_affine_generics(check, dims):
    graph = Graph()
    x = graph.input(floats(2, 3, 11, 10), dims)
    x = graph.add("Conv", x, Weight(floats(8, 3, 3, 3) / 4), Weight(floats(8)), pads=[1, 1, 1, 1])
    x = graph.add("MaxPool", graph.add("Relu", x), kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    left = graph.add("Conv", x, Weight(floats(8, 1, 3, 3) / 4), group=8, pads=[2, 2, 2, 2], dilations=[2, 2])
    x = graph.add("Concat", left, graph.add("Conv", x, Weight(floats(4, 8, 1, 1) / 4)), axis=1)
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    graph.add("Softmax", graph.add("Gemm", x, Weight(floats(12, 5) / 4), Weight(floats(5))))
    ops = check(graph)
    assert (ops["tensor.pad"], ops["tensor.insert_slice"], ops["linalg.matmul"]) == (3, 2, 1)
    assert not ops["tensor.extract"]


@needs_mlir
def test_an_lstm_is_a_loop(check):
    graph = Graph()
    x = graph.input(floats(5, 2, 3), ["steps", "batch", 3])
    weights = Weight(floats(2, 16, 3)), Weight(floats(2, 16, 4)), Weight(floats(2, 32))
    graph.add("LSTM", x, *weights, hidden_size=4, direction="bidirectional", outputs=3)
    assert check(graph)["scf.for"]


@needs_mlir
def test_a_product_of_views_is_still_a_named_op(check):
    graph = Graph()
    left = graph.add("Transpose", floats(4, 2, 3), perm=[1, 2, 0])
    graph.add("MatMul", left, graph.add("Reshape", floats(8, 5), [2, 4, 5]))
    ops = check(graph)
    assert (ops["linalg.batch_matmul"], ops["linalg.fill"], ops["tensor.expand_shape"]) == (1, 1, 1)


@needs_mlir
def test_indices_from_data_are_extracted(check):
    assert check(single("Gather", floats(5, 3), integers(2, 4, low=-5, high=4)))["tensor.extract"]


def extremes(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.max, -1, 0, 1, 3, limits.bits - 1, limits.bits], object) % 2**limits.bits
    return np.array([np.nan, np.inf, -np.inf, 0, -0.9, 2.5, -129, 255.9, 256, 2.0**31, -(2.0**31), 2.0**63, 2.0**64])


def extreme_array(dtype):
    with np.errstate(over="ignore"):
        return extremes(dtype).astype("u8" if dtype.kind in "iu" else "f8").astype(dtype)


@needs_mlir
@pytest.mark.parametrize("dtype", [*map(np.dtype, ["i1", "u1", "i8", "u8", "f2", "f4"])], ids=str)
def test_arithmetic_is_defined_everywhere(emit, dtype):
    graph, values = Graph(), extreme_array(dtype)
    operands = graph.input(values[:, None]), graph.input(values)
    outputs = [graph.add(operator, *operands) for operator in ["Div", "Min", "Max", "Less", "LessOrEqual", "Equal"]]
    outputs += [graph.add("Mod", *operands, fmod=1), graph.add("Abs", operands[1])]
    if dtype.kind == "u":
        outputs += [graph.add("BitShift", *operands, direction=direction) for direction in ["LEFT", "RIGHT"]]
    assert_same_values(emit, graph, outputs)


@needs_mlir
@pytest.mark.parametrize("dtype", [*map(np.dtype, ["?", "i1", "u4", "u8", "f2", "f8"]), BFLOAT16], ids=str)
def test_conversions_saturate_and_keep_signs(emit, dtype):
    graph = Graph()
    x = graph.input(extreme_array(dtype))
    assert_same_values(emit, graph, [graph.add("Cast", x, to=type_code(to)) for to in DTYPES])


def assert_same_values(emit, graph, outputs):
    expected = graph.session("reference", outputs).run(None, graph.feeds)
    found = mlir_run(emit(graph.model(outputs)), graph.feeds.values(), [array.dtype for array in expected])
    for name, left, right in zip(outputs, found, expected, strict=True):
        assert_close(left, right, name, tolerance=0)


@needs_mlir
def test_sizes_from_data(check):
    check(single("NonZero", integers(3, 5, low=0, high=1)))
    check(single("Slice", floats(9), np.array([-2]), np.array([1]), [0], np.array([-3])))
    check(single("TopK", floats(2, 90), np.array([5]), outputs=2))


def test_a_loop_that_changes_a_size_is_refused(cli, tmp_path):
    onnx.save(single("NonMaxSuppression", floats(1, 5, 4), floats(1, 2, 5), [2]).model(), tmp_path / "model.onnx")
    result = cli("compile", "model.onnx", "--emit", "linalg", status=1)
    assert 'node "n0" (NonMaxSuppression): a loop or a branch that changes the size' in result.stderr


@needs_mlir
def test_sizes_are_asserted(emit):
    result = start_runner(emit(difference()), [floats(2, 6), floats(3, 6)])
    assert result.returncode and 'input "b": dimension 0 must be rows' in result.stdout


@needs_mlir
def test_names_stay_text(emit):
    name = 'a"} : %s\\ \n\x1b é'
    text = emit(copy([2, name], source=name, results=[name + "!"]))
    assert text.isascii() and r'"a\22} : %s\\ \0A\1B \C3\A9"' in mlir_opt(text)


def test_weights_are_written_in_full(cli, tmp_path):
    weight = floats(300, 200)
    onnx.save(dense(weight), tmp_path / "model.onnx")
    cli("compile", "model.onnx", "--emit", "linalg", "--target", "reference", "-o", "model.mlir")
    assert f'dense<"0x{weight.tobytes().hex().upper()}"> : tensor<300x200xf32>' in (tmp_path / "model.mlir").read_text()


def test_a_failed_write_leaves_no_file(cli, tmp_path):
    onnx.save(dense(floats(300, 200)), tmp_path / "model.onnx")
    cli("compile", "model.onnx", "--emit", "linalg", "-o", "model.mlir", status=1, file_bytes=100_000)
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
