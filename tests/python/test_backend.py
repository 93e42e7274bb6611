"""`tegula.backend` as `onnx.backend` defines it. The package's node cases go through it too, in a file of their own."""

import subprocess
import sys
import unittest

import numpy as np
import onnx.backend.test.runner
import pytest
from onnx import helper
from onnx.backend.test.case.test_case import TestCase as OnnxCase

import tegula.backend
from graphs import assert_close, floats, single


def test_onnx_is_imported_only_with_the_backend():
    script = (
        "import sys, tegula; assert 'onnx' not in sys.modules; tegula.backend.prepare; assert 'onnx' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_inputs_go_by_position_or_by_name():
    a, b = floats(2), floats(2, seed=1)
    prepared = tegula.backend.prepare(single("Sub", a, b).model(), threads=1)
    assert_close(prepared.run([a, b])[0], a - b)
    assert_close(prepared.run({"x1": a, "x0": b})["n0_0"], b - a)
    assert_close(tegula.backend.run_model(single("Neg", a).model(), a)[0], -a)
    with pytest.raises(tegula.InvalidArgument, match="expected 2 inputs, found 3"):
        prepared.run([a, b, a])


def test_a_node_runs_in_the_chosen_opset():
    x = floats(2, 3)
    [clipped] = tegula.backend.run_node(helper.make_node("Clip", ["x", "", "max"], ["y"]), [x, np.float32(0)])
    assert_close(clipped, np.minimum(x, 0))
    [clipped] = tegula.backend.run_node(helper.make_node("Clip", ["x"], ["y"], min=0.0), [x], opset_version=10)
    assert_close(clipped, np.maximum(x, 0))


def test_it_says_what_it_cannot_run():
    model = single("Neg", floats(2)).model()
    assert tegula.backend.is_compatible(model)
    assert not tegula.backend.is_compatible(model, "CUDA:0")
    assert not tegula.backend.is_compatible(single("Unknown", floats(2)).model())
    assert [tegula.backend.supports_device(device) for device in ("CPU", "CUDA")] == [True, False]


def test_it_works_under_the_runner_of_onnx(tmp_path, monkeypatch):
    (data := tmp_path / "test_data_set_0").mkdir()
    onnx.save(onnx.shape_inference.infer_shapes(single("Neg", floats(2)).model()), tmp_path / "model.onnx")
    for name, array in [("input_0.pb", floats(2)), ("output_0.pb", -floats(2))]:
        onnx.save_tensor(onnx.numpy_helper.from_array(array), data / name)
    case = OnnxCase("test_neg", "test_neg", None, str(tmp_path), None, None, "node", 1e-3, 1e-7)
    monkeypatch.setattr(onnx.backend.test.runner, "load_model_tests", lambda kind: [case] if kind == "node" else [])
    result = unittest.TestResult()
    onnx.backend.test.BackendTest(tegula.backend, __name__).test_suite.run(result)
    assert result.wasSuccessful(), result.errors + result.failures
    assert [test.id().rpartition(".")[2] for test, _ in result.skipped] == ["test_neg_cuda"]
