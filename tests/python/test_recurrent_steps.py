"""Recurrences that are large enough for their product and their gates to share a kernel on the CPU."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from graphs import Graph, Weight, assert_close, floats, onnx_runtime

GATES = {"LSTM": 4, "GRU": 3}


def check(graph, *more_feeds):
    sessions = [graph.session("cpu", threads=threads) for threads in (1, 3)]
    for feeds in graph.runs(*more_feeds):
        alone, shared = (session.run(None, feeds) for session in sessions)
        for found, same, expected in zip(alone, shared, onnx_runtime(graph.model(), feeds), strict=True):
            assert_close(found, expected, tolerance=1e-5)
            np.testing.assert_array_equal(found, same)


def recurrence(operator, units, x, *optional, dims=None, weight=Weight, **attributes):
    graph = Graph()
    directions = 1 + (attributes.get("direction") == "bidirectional")
    columns = GATES[operator] * units
    graph.add(
        operator,
        graph.input(x, dims),
        Weight(floats(directions, columns, x.shape[2])),
        weight(floats(directions, columns, units) / np.float32(units**0.5)),
        Weight(floats(directions, 2 * columns)),
        *optional,
        hidden_size=units,
        outputs=3 if operator == "LSTM" else 2,
        **attributes,
    )
    return graph


def alternates_its_state(text):
    return "+ 1) % 2" in text


CASES = {
    "one row": lambda: recurrence("LSTM", 256, floats(4, 1, 3)),
    "ragged tiles, states and peepholes": lambda: recurrence(
        "LSTM", 203, floats(5, 3, 2), None, floats(1, 3, 203), floats(1, 3, 203, seed=1), Weight(floats(1, 609))
    ),
    "lengths, both ways": lambda: recurrence(
        "LSTM", 150, floats(5, 3, 2), np.int32([5, 2, 4]), direction="bidirectional"
    ),
    "weights as an input": lambda: recurrence("LSTM", 170, floats(3, 2, 2), weight=np.asarray),
    "gru": lambda: recurrence("GRU", 230, floats(3, 9, 2), linear_before_reset=1),
}


@pytest.mark.parametrize("make", CASES.values(), ids=CASES)
def test_a_step_is_one_kernel(ir_after, make):
    assert alternates_its_state(ir_after(make(), "tile-steps"))
    check(make())


def test_one_kernel_serves_every_batch_and_length(ir_after):
    graph = recurrence("LSTM", 100, floats(4, 2, 3), dims=["t", "b", 3])
    assert alternates_its_state(ir_after(graph, "tile-steps"))
    check(graph, [floats(1, 1, 3)], [floats(3, 17, 3)])


def test_a_reset_before_the_product_leaves_two_kernels():
    check(recurrence("GRU", 250, floats(3, 2, 2)))


@pytest.mark.skipif(os.cpu_count() == 1, reason="needs two cores")
@pytest.mark.parametrize(
    ("operator", "units", "dims"), [("LSTM", 21, None), ("LSTM", 83, None), ("GRU", 19, ["t", 2, 3])]
)
def test_directions_run_at_once(ir_after, operator, units, dims):
    graph = recurrence(operator, units, floats(31, 2, 3), dims=dims, direction="bidirectional")
    shares_steps = units > 50 and os.cpu_count() > 2
    assert shares_steps or "loop step" not in ir_after(graph, "pair-loops")
    check(graph, *[[floats(1, 2, 3)]] * bool(dims))


def test_a_layer_waits_for_the_one_before(ir_after):
    graph = recurrence("GRU", 40, floats(31, 2, 40))
    first = graph.nodes[-1]
    graph.add("GRU", graph.add("Squeeze", first.output[0], [1]), *first.input[1:], hidden_size=40)
    assert ir_after(graph, "pair-loops").count("loop step") == 2
    check(graph)


def test_a_small_cell_stays_on_one_thread(ir_after):
    assert not alternates_its_state(ir_after(recurrence("LSTM", 24, floats(4, 1, 3)), "tile-steps"))


@pytest.mark.parametrize("mirrors", [False, True])
def test_a_scan_whose_units_read_each_other_waits_for_them_all(ir_after, mirrors):
    body = Graph()
    state, x = body.input(floats(2, 300)), body.input(floats(2, 300))
    gate, candidate = body.add("Split", body.add("MatMul", state, "w0_outer"), axis=1, num_outputs=2, outputs=2)
    mixed = body.add("Mul", body.add("Sigmoid", gate), body.add("Add", candidate, x))
    other = body.add("Slice", mixed, [-1], [-301], [1], [-1]) if mirrors else x
    following = body.add("Tanh", body.add("Add", mixed, other))
    ports = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 300]) for name in (following, mixed)]
    graph = Graph()
    graph.nodes.append(helper.make_node("Identity", [graph.weight(floats(300, 600) / 17)], ["w0_outer"]))
    scanned = helper.make_graph(body.nodes, "body", body.inputs, ports, body.initializers)
    scanned = onnx.compose.add_prefix_graph(scanned, "in_")
    graph.add("Scan", floats(2, 300), floats(3, 2, 300), body=scanned, num_scan_inputs=1, outputs=2)
    assert alternates_its_state(ir_after(graph, "tile-steps")) != mirrors
    check(graph)
