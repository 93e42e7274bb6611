"""Code for AArch64: which instructions it has, and what it computes under emulation.

aarch64_cases.py checks all the random graphs and some whole models.
"""

import re

import numpy as np
import pytest

import tegula
from aarch64_tools import CPUS, HAS_TOOLS, EmulatedModel, check_case
from graphs import Graph, Weight, assert_close, codes, floats, onnx_runtime, single
from random_cases import make_case

emulated = pytest.mark.skipif(not HAS_TOOLS, reason="needs qemu-user and gcc-aarch64-linux-gnu")


@pytest.fixture
def hottest_loop(on_graph):
    """The instructions of the loop, among those without branches, that has most of one kind."""

    def find(graph, cpu, kind):
        assembly = on_graph("compile", graph, "--emit", "asm", "--cpu", cpu)
        loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tb\.\w+\t\1$", assembly, re.MULTILINE)
        return max((body for _, body in loops), key=lambda body: body.count(kind))

    return find


@pytest.mark.parametrize(
    ("cpu", "dtype", "columns", "kind"),
    [
        ("neoverse-n1", np.float32, 64, "fmla"),
        ("neoverse-n1", np.float32, 12, "fmla"),
        ("cortex-a72", np.uint8, 64, "smlal"),
        ("neoverse-n1", np.uint8, 64, "sdot"),
        ("neoverse-v1", np.uint8, 64, "sudot"),
    ],
)
def test_a_tile_takes_rows_by_lane_and_stays_in_registers(hottest_loop, cpu, dtype, columns, kind):
    if dtype is np.float32:
        graph = single("MatMul", floats(54, 256), Weight(floats(256, columns)))
    else:
        graph = single("MatMulInteger", codes(dtype, 54, 256), Weight(codes(np.int8, 256, columns)))
    loop = hottest_loop(graph, cpu, kind)
    assert len(re.findall(rf"\t{kind}2?\t.*\[\d\]$", loop, re.MULTILINE)) >= 20
    assert "[sp" not in loop and "[x29" not in loop


def test_a_triple_alone_means_any_cpu_of_it(on_graph):
    graph = single("MatMulInteger", codes(np.uint8, 6, 64), Weight(codes(np.int8, 64, 16)))
    assembly = on_graph("compile", graph, "--emit", "asm", "--triple", "aarch64-linux-gnu")
    assert "smlal" in assembly and "dot" not in assembly


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--triple", "thumbv7em-none-eabi"], 'unsupported triple "thumbv7em-none-eabi"; expected one of: x86_64'),
        (["--triple", "aarch64-apple-darwin"], "unsupported triple"),
        (["--triple", "aarch64_be-linux-gnu"], "unsupported triple"),
        (["--triple", "aarch64-linux-gnu", "--cpu", "haswell"], 'unknown CPU "haswell"; expected one of: generic, c'),
        (["--triple", "aarch64-linux-gnu", "--cpu", "host"], 'unknown CPU "host"'),
        (["--triple", "x86_64-linux-gnu", "--cpu", "neoverse-n1"], 'unknown CPU "neoverse-n1"'),
        (["--cpu", "neoverse-n1+sve"], "unknown CPU"),
        (["--triple", "aarch64-linux-gnu", "--target", "cuda"], 'expected target "cpu" for a triple'),
        (["--triple", "aarch64-linux-gnu"], "this machine cannot run code for aarch64"),
    ],
)
def test_what_cannot_be_done_is_refused(cli, tmp_path, options, message):
    (tmp_path / "model.onnx").write_bytes(single("Relu", floats(3)).model().SerializeToString())
    assert message in cli("bench", "model.onnx", *options, status=2).stderr


@pytest.mark.parametrize("options", [{"cpu": "neoverse-n1"}, {"triple": "aarch64-linux-gnu"}])
def test_a_session_refuses_a_foreign_machine(options):
    with pytest.raises(tegula.Error, match="this machine cannot run code for aarch64"):
        single("Relu", floats(3)).session("cpu", **options)


@emulated
@pytest.mark.parametrize("cpu", CPUS)
def test_products_of_bytes_are_exact(cpu, tmp_path):
    graph, names = Graph(), []
    for dtype, zero in ((np.uint8, 131), (np.int8, -5)):
        zeros = Weight(dtype(zero)), Weight(dtype(7))
        a, b = codes(dtype, 7, 45), codes(dtype, 45, 19)
        x, w = codes(dtype, 1, 5, 4, 6), codes(dtype, 8, 5, 3, 3)
        names.append(graph.add("MatMulInteger", a, Weight(b), *zeros))
        names.append(graph.add("ConvInteger", x, Weight(w), *zeros, pads=[1, 1, 1, 1]))
    found = EmulatedModel(graph.model(names), cpu, tmp_path).run(graph.feeds, [np.int32] * len(names))
    for one, expected in zip(found, graph.session("reference", names).run(None, graph.feeds), strict=True):
        np.testing.assert_array_equal(one, expected)


@emulated
def test_a_cpu_without_dot_products_is_told_so(tmp_path):
    graph = single("Relu", floats(3))
    model = EmulatedModel(graph.model(), "neoverse-n1", tmp_path)
    model.cpu = "cortex-a72"
    with pytest.raises(AssertionError, match="ended with 1: .*dotprod"):
        model.run(graph.feeds, [np.float32])


@emulated
def test_rows_of_any_length_end_in_part_of_a_vector(tmp_path):
    graph = Graph()
    product = graph.add("MatMul", graph.input(floats(3, 5), [3, 5]), graph.input(floats(5, 9), [5, "n"]))
    graph.add("Softmax", graph.add("Relu", product))
    model = EmulatedModel(graph.model(), CPUS[0], tmp_path)
    for length in (1, 4, 7, 38):
        feeds = {"x0": floats(3, 5), "x1": floats(5, length)}
        assert_close(*model.run(feeds, [np.float32]), *onnx_runtime(graph.model(), feeds))


@emulated
@pytest.mark.parametrize("seed", [1, 3, 5])
def test_random_layers(seed, tmp_path):
    check_case(make_case(seed), CPUS[seed % len(CPUS)], tmp_path)
