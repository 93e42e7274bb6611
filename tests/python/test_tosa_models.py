"""What single operators of fixed shape do not show: dynamic sizes, the form of the code, and variables."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tegula
from graphs import TARGETS
from stateful_models import counter_graph, run_counter
from tosa_cases import CASES, rescale_of, zero_point
from tosa_graphs import Graph, array, keyword, run_reference_model, run_tool


def without_sizes(graph, *sizes):
    """The graph's text, with `?` for every extent that is one of `sizes`."""
    return re.sub(rf"(?<=[<x])({'|'.join(map(str, sizes))})(?=x)", "?", graph.text())


def quantised_network(batch, height):
    graph = Graph()
    # The image has a generator of its own, so that its size does not change the weights.
    shape = (batch, height, 6, 3)
    x = graph.input("i8", shape, values=Graph(1).values("i8", shape))

    def layer(name, x, weights, channels, **attributes):
        constants = [graph.constant("i8", graph.values("i8", weights)), graph.constant("i32", range(channels))]
        operands = [x, *constants, zero_point(graph, "i8"), zero_point(graph, "i8")]
        attributes |= {"stride": array([1, 1]), "acc_type": "i32"}
        return rescale_of(graph, graph.op(name, operands, "i32", (batch, height, 6, channels), **attributes), 18, "i8")

    same = {"pad": array([1] * 4), "dilation": array([1, 1])}
    x = layer("conv2d", x, (8, 3, 3, 3), 8, **same)
    graph.output(x)
    x = layer("depthwise_conv2d", x, (3, 3, 8, 2), 16, **same)
    x = layer("transpose_conv2d", x, (4, 3, 3, 16), 4, out_pad=array([-1] * 4))
    window = {"kernel": array([3, 2]), "stride": array([1, 2]), "pad": array([1, 1, 0, 0])}
    points = [zero_point(graph, "i8"), zero_point(graph, "i8")]
    graph.output(graph.op("max_pool2d", [x], "i8", (batch, height, 3, 4), **window))
    x = graph.op("avg_pool2d", [x, *points], "i8", (batch, height, 3, 4), acc_type="i32", **window)
    shapes = map(graph.shape, ([1, 1, 2, 1], [0, 0], [0, 0]))
    graph.output(
        graph.op("resize", [x, *shapes], "i32", (batch, height, 5, 4), mode=keyword("resize_mode", "BILINEAR"))
    )
    graph.output(graph.op("argmax", [x], "i32", (batch, 3, 4), axis="1 : i32"))
    return graph


@pytest.mark.parametrize("target", TARGETS)
def test_one_compilation_serves_every_batch_and_height(target, tmp_path):
    session = tegula.InferenceSession(without_sizes(quantised_network(7, 11), 7, 11).encode(), target=target)
    for batch, height in (1, 1), (3, 9):
        graph = quantised_network(batch, height)
        graph.expect(session.run(None, graph.feed()), run_reference_model(graph, tmp_path))


def test_quantised_types_stand_for_their_storage():
    graph = quantised_network(2, 4)
    quantised = re.sub(r"(tensor<2x4x\dx\d+x)i8>", r"\1!quant.uniform<i8<-127:127>:f32, 0.5:3>>", graph.text())
    assert "(%v1: tensor<2x4x6x3x!quant" in quantised
    graph.expect(graph.run("reference", quantised), graph.run("reference"))


def test_the_pretty_syntax_of_the_newest_mlir_means_the_same(tmp_path):
    graph = Graph()
    for add_case, all_types in CASES.values():
        add_case(graph, all_types[0])
    expected = run_reference_model(graph, tmp_path)
    graph.expect(graph.run("reference", run_tool("tosa-opt", "graph.mlir", folder=tmp_path)), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_minus_one_in_a_shape_stands_for_the_rest(target):
    graph = Graph()
    x = graph.input("f32", (7, 4))
    x = graph.op("slice", [x, graph.shape([1, 2]), graph.shape([-1, 2])], "f32", (6, 2))
    graph.output(graph.op("reshape", [x, graph.shape([-1])], "f32", [12]))
    graph.expect(graph.run(target, without_sizes(graph, 7, 6, 12)), [graph.data[0][1:, 2:]])


@pytest.mark.parametrize("target", TARGETS)
def test_quantisation_parameters_may_be_inputs_and_types_unsigned(target):
    graph = Graph()
    x = graph.input("i8", [4], values=[0, 100, -128, -1])
    parameters = [("i32", 2**30), ("i8", 31), ("i8", -128), ("i8", 3)]
    operands = [x, *(graph.input(element, [1], values=[value]) for element, value in parameters)]
    flags = {"scale32": True, "per_channel": False, "input_unsigned": True, "output_unsigned": False}
    graph.output(graph.op("rescale", operands, "i8", [4], rounding_mode='"SINGLE_ROUND"', **flags))
    expected = [np.array([-61, -11, 3, 67])]
    graph.expect(graph.run(target), expected)
    graph.data[0] = graph.data[0].view(np.uint8)
    graph.expect(graph.run(target, re.sub(r"(v1: |\()tensor<4xi8>,", r"\1tensor<4xui8>,", graph.text())), expected)


def scatter_graph(indices, rows=5):
    graph = Graph()
    batch, count = np.shape(indices)
    values, positions = graph.input("f32", (batch, rows, 20)), graph.input("i32", (batch, count), values=indices)
    updates = graph.input("f32", (batch, count, 20))
    graph.output(graph.op("scatter", [values, positions, updates], "f32", values.shape))
    return graph


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dynamic", [[99], [2], [6], [2, 5, 6]])
def test_scatter_skips_indices_out_of_range_and_keeps_the_last_of_repeated_ones(target, dynamic):
    graph = scatter_graph([[1, -1, 5, 1, 2**31 - 1, 4], [-(2**31), 0, 0, -5, 6, 3]])
    values, _, updates = graph.data
    expected = values.copy()
    expected[0, [1, 4]], expected[1, [0, 3]] = updates[0, [3, 5]], updates[1, [2, 5]]
    graph.expect(graph.run(target, without_sizes(graph, *dynamic)), [expected])


@pytest.mark.parametrize(("batch", "dynamic"), [(1, [99]), (3, [99]), (3, [3]), (3, [3, 4])])
def test_the_batch_index_of_a_scatter_takes_no_memory(cli, tmp_path, batch, dynamic):
    (tmp_path / "model.mlir").write_text(without_sizes(scatter_graph(np.zeros((batch, 4))), *dynamic))
    cli("compile", "model.mlir", "--emit", "ir", "-o", "model.ir")
    assert re.findall(r": (\w+)\[.*= (?:buffer|constant)", (tmp_path / "model.ir").read_text()) == ["f32"]


@pytest.mark.parametrize("target", TARGETS)
def test_gather_takes_the_nearest_row_for_an_index_out_of_range(target):
    graph = Graph()
    operands = [graph.input("f32", (1, 3, 2)), graph.input("i32", (1, 3), values=[[-(2**31), 3, 2**31 - 1]])]
    graph.output(graph.op("gather", operands, "f32", (1, 3, 2)))
    graph.expect(graph.run(target), [graph.data[0][:, [0, 2, 2]]])


@pytest.mark.parametrize("target", TARGETS)
def test_variables_pass_through_control_flow_and_last_from_run_to_run(target):
    session, other = (tegula.InferenceSession(counter_graph().text().encode(), target=target) for _ in range(2))
    assert (len(session.get_inputs()), len(session.get_outputs())) == (3, 2)
    assert run_counter(session, 3, True) == ([10, 20], [26, 46])
    assert run_counter(session, 0, False) == ([26, 46], [27, 47])
    with pytest.raises(tegula.Error, match="zero point of 0"):
        run_counter(session, 5, True, point=1)
    assert run_counter(session, 1, False) == ([27, 47], [29, 49])
    assert run_counter(other, 0, True) == ([10, 20], [20, 40])


@pytest.mark.parametrize("target", TARGETS)
def test_the_initial_value_of_a_variable_is_not_taken_for_a_constant(target):
    graph = Graph()
    graph.declarations += [
        "tosa.variable @first = dense<true> : tensor<i1>",
        "tosa.variable @k = dense<7> : tensor<i8>",
    ]
    first, fixed = (
        graph.op("variable_read", [], element, (), name=name) for element, name in [("i1", '"first"'), ("i8", '"k"')]
    )
    graph.ops("variable_write", [graph.constant("i1", 0)], [], name='"first"')
    graph.output(graph.op("select", [first, fixed, graph.constant("i8", 0)], "i8", ()))
    regions = [graph.region([], lambda: [fixed]), graph.region([], lambda: [graph.constant("i8", 0)])]
    graph.output(graph.ops("cond_if", [first], [graph.fresh("i8", ())], regions)[0])
    session = tegula.InferenceSession(graph.text().encode(), target=target)
    assert [session.run(None, {}) for _ in range(3)] == [[7, 7], [0, 0], [0, 0]]


def test_concurrent_runs_take_turns_with_the_variables():
    session = tegula.InferenceSession(counter_graph().text().encode())
    with ThreadPoolExecutor(4) as pool:
        starts = pool.map(lambda _: run_counter(session, 99, False)[0][0], range(200))
    assert sorted(starts) == list(range(10, 20010, 100))
