"""`run --output` and `compare`. With a tolerance of 0, a change of rounding stands in for a bug."""

import re

import numpy as np
import onnx

from graphs import Graph, Weight, floats


def save(tmp_path, graph):
    onnx.save(graph.model(), tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", **graph.feeds)
    return "model.onnx", "--input", "inputs.npz"


def chain(graph, value, *operators):
    for operator in operators:
        value = graph.add(operator, value)
    return value


def long_sum():
    graph = Graph()
    chain(graph, graph.add("ReduceSum", chain(graph, floats(8, 1000), "Neg", "Abs"), [1]), "Neg", "Abs")
    return graph


def test_run_gives_the_values_that_are_named(cli, tmp_path):
    arguments = save(tmp_path, long_sum())
    cli("run", *arguments, "--output", "n0_0", "--output", "n4_0", "--output-dir", "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["n0_0.npy", "n4_0.npy"]
    np.testing.assert_array_equal(np.load(tmp_path / "out/n0_0.npy"), -floats(8, 1000))
    assert 'unknown output "n9"' in cli("run", *arguments, "--output", "n9", status=1).stderr


def test_compare_counts_the_values_that_agree(cli, tmp_path):
    save(tmp_path, long_sum())
    assert cli("compare", "model.onnx").stdout == "cpu agrees with reference on 5 values\n"
    assert cli("compare", "model.onnx", "--against", "cpu", "--tolerance", 0).stdout.startswith("cpu agrees with cpu")
    assert "--tolerance: expected a number" in cli("compare", "model.onnx", "--tolerance", -1, status=2).stderr
    assert 'unknown target "gpu"' in cli("compare", "model.onnx", "--against", "gpu", status=2).stderr


def test_compare_names_the_first_node_that_differs(cli, tmp_path):
    graph = long_sum()
    graph.nodes[:-1] = graph.nodes[-2::-1]
    error = cli("compare", *save(tmp_path, graph), "--tolerance", 1e-9, status=1).stderr
    place = r'node "n2" \(ReduceSum\): value "n2_0": \d of 8 elements differ, first at \[\d, 0\]'
    assert re.search(place + r": expected [\d.]+ within [\d.e-]+ \+ 1e-09 of it, found [\d.]+", error), error


def test_compare_traces_a_difference_that_only_fusion_makes(cli, tmp_path):
    graph = Graph()
    product = graph.add("MatMul", chain(graph, floats(16, 3), "Neg", "Abs"), Weight(floats(3, 16)))
    chain(graph, graph.add("Mul", product, Weight(floats(16))), "Neg", "Abs")
    error = cli("compare", *save(tmp_path, graph), "--tolerance", 0, status=1).stderr
    assert 'node "n2" (MatMul): value "n2_0": the models differ unless this is an output' in error
    assert 'node "n5" (Abs): output "n5_0": ' in error


def test_compare_takes_the_outputs_of_mlir(cli, tmp_path):
    (tmp_path / "a.mlir").write_text(
        """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
             %y = stablehlo.negate %x : tensor<4xf32>
             return %y : tensor<4xf32>
           }"""
    )
    assert cli("compare", "a.mlir").stdout == "cpu agrees with reference on 1 value\n"
