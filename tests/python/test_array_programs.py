"""Rewrites for what array programs have and networks seldom do: einsums, scans, and rows of a few elements."""

import platform

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from graphs import Graph, Weight, assert_close, check, floats, single
from jax_tools import assert_matches_jax, export


@pytest.fixture
def emit(on_graph):
    """What a graph or MLIR text compiles to for AVX2, which keeps the expectations the same on every host."""
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86 host")
    return lambda model, kind, *options: on_graph("compile", model, "--cpu", "haswell", "--emit", kind, *options)


@pytest.mark.parametrize(
    ("equation", "sizes", "copies", "columns"),
    [
        ("ikbjl,lmbkn->bijmn", {"i": 9, "j": 11, "k": 9, "l": 8, "b": 3, "m": 10, "n": 13}, 2, 130),
        ("ik,kmn->imn", {"i": 97, "k": 65, "m": 19, "n": 7}, 0, 133),
        ("ki,kn->in", {"k": 65, "i": 257, "n": 129}, 1, 129),
        ("ki,kn->in", {"k": 65, "i": 255, "n": 129}, 0, 129),
        ("ik,kmn->imn", {"i": 97, "k": 65, "m": 5, "n": 32}, 0, 32),
    ],
)
def test_einsums_become_matrix_products(emit, equation, sizes, copies, columns):
    operands = [floats(*map(sizes.get, term)) for term in equation.partition("-")[0].split(",")]
    graph = single("Einsum", *operands, equation=equation)
    before, _, after = emit(graph, "ir", "--stop-after", "form-matrices").partition(") reduce (")
    assert before.count("generic") == copies + 1
    assert before.endswith(f"< {columns}")
    assert "reduce" not in after
    assert ("fma(%0[" in emit(graph, "ir", "--stop-after", "hoist-constants")) == (copies == 0)
    assert_close(graph.session("cpu").run(None, graph.feeds)[0], np.einsum(equation, *operands))


def test_a_transposed_operand_of_any_size_is_copied_whole():
    graph = Graph()
    operands = graph.input(floats(70, 300), ["k", 300]), graph.input(floats(70, 130), ["k", 130])
    graph.add("Gemm", *operands, transA=1)
    check(graph, [floats(1, 300), floats(1, 130)])


def products_in_loop(emit, text):
    return emit(text, "ir", "--stop-after", "batch-steps").partition(" loop ")[2].count("fma(")


def recurrent(step, reverse=False):
    def function(xs, u, w):
        start = jnp.zeros((xs.shape[1], w.shape[0]))
        return lax.scan(lambda h, x: (jnp.tanh(step(h, x, u, w)),) * 2, start, xs, reverse=reverse)

    return function


STEPS = {
    "projection": (lambda h, x, u, w: h @ w + x @ u, 1),
    "chain": (lambda h, x, u, w: h @ w + jnp.tanh(jnp.sin(x) @ (u * 0.5)) @ w, 1),
    "gated by the state": (lambda h, x, u, w: h @ w + (x * h[:, :1]) @ u, 2),
    "no weights": (lambda h, x, u, w: h @ w + (x @ x.T)[:, :1] * u[0], 2),
}


@pytest.mark.parametrize(
    ("name", "length", "reverse"),
    [*((name, 5, False) for name in STEPS), ("chain", 5, True), ("projection", "t", True)],
)
def test_products_that_need_no_state_leave_a_scan(emit, name, length, reverse):
    step, remaining = STEPS[name]
    function = recurrent(step, reverse)
    text = export(function, f"{length}, 3, 7", "7, 9", "9, 9")
    assert products_in_loop(emit, text) == remaining
    assert "= update" not in emit(text, "ir", "--stop-after", "stack-updates")
    assert_matches_jax(text, function, [(5, 3, 7), (7, 9), (9, 9)])


@pytest.mark.parametrize(("state", "is_held"), [((), True), ((8,), True), ((9,), False)])
def test_a_small_state_is_carried_in_registers(emit, state, is_held):
    def function(xs):
        start = xs[0], jnp.ones(state)
        return lax.scan(lambda pair, x: ((0.5 * pair[1] + x, pair[0]), pair[0] - pair[1]), start, xs)

    text = export(function, ", ".join(map(str, (7, *state))))
    assert ("= register" in emit(text, "ir", "--stop-after", "carry-in-registers")) == is_held
    assert_matches_jax(text, function, [(7, *state)])


@pytest.mark.parametrize(
    ("trips", "step"),
    [
        (3, lambda i, rows, x: lax.dynamic_update_index_in_dim(rows, x, i, 0)),
        (4, lambda i, rows, x: lax.dynamic_update_index_in_dim(rows, x * i, i // 2, 0)),
        (4, lambda i, rows, x: lax.dynamic_update_index_in_dim(rows, x + rows[3], i, 0)),
        (4, lambda i, rows, x: lax.dynamic_update_slice(rows, x[None, :2], (i, 0))),
    ],
)
def test_a_tensor_that_keeps_old_elements_stays_carried(emit, trips, step):
    def function(rows, x):
        return lax.fori_loop(0, trips, lambda i, rows: step(i, rows, x), rows)

    text = export(function, "4, 5", "5")
    assert "= update" in emit(text, "ir", "--stop-after", "stack-updates")
    assert_matches_jax(text, function, [(4, 5), (5,)])


def test_a_loop_that_is_longer_than_its_sequence_keeps_its_products(emit):
    def function(xs, u):
        return lax.fori_loop(0, 1000, lambda i, total: total + xs[jnp.minimum(i, 3)] @ u, jnp.zeros(5))

    text = export(function, "4, 6", "6, 5")
    assert products_in_loop(emit, text) == 1
    assert_matches_jax(text, function, [(4, 6), (6, 5)])


@pytest.mark.parametrize(("width", "operator", "maps"), [(3, "Tanh", 2), (8, "Tanh", 1), (3, "Relu", 1)])
@pytest.mark.parametrize("rows", [37, "n"])
def test_special_functions_of_short_rows_run_across_the_rows(emit, width, operator, maps, rows):
    graph = Graph()
    graph.add(operator, graph.add("Mul", graph.input(floats(37, width), [rows, width]), Weight(floats(width))))
    assert emit(graph, "ir", "--stop-after", "fill-lanes").count("generic") == maps
    check(graph)


@pytest.mark.parametrize("width", [2, 3, 5, 10, 31])
@pytest.mark.parametrize("operator", ["Softmax", "LpNormalization"])
def test_short_rows_are_reduced_across_lanes(operator, width):
    graph = Graph()
    graph.add(operator, graph.input(floats(37, width), ["n", width]))
    check(graph, [floats(1, width)], [floats(64, width)])


@pytest.mark.parametrize("width", [2, 3, 10])
def test_short_rows_need_no_gathers(emit, width):
    assert "gather" not in emit(single("ReduceSum", floats(64, width), [1]), "llvm")


@pytest.mark.parametrize(
    ("kernel", "options", "products"),
    [
        ((4, 16, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}, 4),
        ((4, 17, 5, 4), {"strides": [3, 2], "pads": [0, 2, 3, 0]}, 6),
        ((4, 16, 3), {"strides": [2]}, 2),
        ((4, 16, 4, 4), {"strides": [2, 2]}, 1),
        ((4, 3, 3, 3), {"strides": [2, 2]}, 1),
    ],
)
def test_phases_with_unequal_taps_are_convolved_apart(emit, kernel, options, products):
    graph, rank = Graph(), len(kernel) - 2
    x = graph.input(floats(2, 4, *[5, 3][:rank]), ["n", 4, *"hw"[:rank]])
    graph.add("ConvTranspose", x, Weight(floats(*kernel)), Weight(floats(kernel[1])), **options)
    assert emit(graph, "ir", "--stop-after", "simplify").count("fma(") == products
    check(graph, [floats(1, 4, *[1] * rank)])


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_unstrided_columns_are_summed_where_they_land(emit, dtype):
    columns = (8 * floats(2, 3 * 6, 6 * 18)).astype(dtype)
    graph = single("Col2Im", columns, [5, 19], [3, 2], dilations=[1, 2], pads=[1, 0, 2, 1])
    assert "update" not in emit(graph, "ir", "--stop-after", "simplify")
    windows, padded = columns.reshape(2, 3, 3, 2, 6, 18), np.zeros((2, 3, 8, 20), dtype)
    for row, column in np.ndindex(3, 2):
        padded[..., row : row + 6, 2 * column : 2 * column + 18] += windows[:, :, row, column]
    check(graph, oracle=lambda model, feeds: [padded[..., 1:6, :19]])
