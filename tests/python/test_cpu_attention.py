"""Attention on the CPU: what fuses, and the tiles against the reference interpreter."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import random_attention
from graphs import Graph, Weight, assert_close, floats
from random_attention import F16, F32, check_case, check_seed

Case = partial(random_attention.Case, F32, cpu="host")
check_graph = partial(random_attention.check_graph, cpu="host")


@pytest.fixture
def is_tiled(ir_after):
    """Only an online softmax has a fourth accumulator, and its tiles have none."""
    return lambda graph: "next a3" in ir_after(graph, "bufferize") and "next a3" not in ir_after(graph, "flatten")


CASES = {
    "odd heads": Case(depth=21, features=7),
    "a short last tile": Case(key_heads=1, queries=69, keys=5, depth=4, features=4),
    "several blocks of keys": Case(key_heads=1, queries=17, keys=1031, depth=3, features=3),
    "rows worth a copy": Case(key_heads=16, queries=520, keys=2, depth=16, features=2),
    "wide heads": Case(key_heads=1, queries=9, keys=3, depth=130, features=131),
    "grouped and causal": Case(group=3, is_causal=True, is_operator=True),
    "causal over blocks": Case(key_heads=1, queries=270, keys=700, depth=2, features=2, is_causal=True),
    "a row of NaN": Case(mask="sum"),
    "a row of NaN cleared": Case(mask="bool", clears_nan=True),
    "a row of zeros": Case(mask="bool", is_operator=True, cap=2.0),
    "a row of least numbers": Case(mask="least"),
    "f16": replace(Case(), dtype=F16),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_tiles_agree_with_the_reference(is_tiled, case):
    assert is_tiled(case.graph())
    check_case(case)


@pytest.mark.parametrize("is_operator", [False, True])
def test_one_kernel_serves_every_length(is_tiled, is_operator):
    case = Case(key_heads=1, depth=3, features=5, is_symbolic=True, is_operator=is_operator, mask="sum", is_causal=True)
    assert is_tiled(case.graph())
    check_case(case, (2, 1, 1), (1, 1, 129), (1, 3, 0), (1, 0, 3), (0, 2, 2), (1, 40, 40), (1, 60, 3), (1, 135, 135))


def test_a_few_queries_keep_their_separate_products(ir_after):
    assert "next a3" not in ir_after(Case(queries=2).graph(), "fuse-attention")


def attend(graph, x, bias):
    scores = graph.add("Add", graph.add("MatMul", x, graph.add("Transpose", x, perm=[0, 2, 1])), bias)
    return graph.add("MatMul", graph.add("Softmax", scores), x)


def test_layers_share_one_transposed_mask(ir_after):
    graph = Graph()
    mask = graph.input(floats(21, 21))
    attend(graph, attend(graph, graph.input(floats(2, 21, 5)), mask), mask)
    assert ir_after(graph, "arrange-attention").count("generic") == 3
    check_graph(graph, F32)


def test_a_mask_that_is_padded_is_read_only_where_it_is(is_tiled):
    graph = Graph()
    attend(graph, graph.input(floats(2, 21, 5)), graph.add("Pad", Weight(floats(15, 18)), [2, 0, 4, 3]))
    assert is_tiled(graph)
    check_graph(graph, F32)


def test_a_score_that_is_nan_or_infinite_spoils_only_its_row():
    bias = floats(20, 20)
    bias[3, 19], bias[7, 0], bias[9] = np.nan, np.inf, -np.inf
    bias[9, 4] = 0
    graph = Graph()
    attend(graph, graph.input(floats(1, 20, 4)), graph.input(bias))
    check_graph(graph, F32)


@pytest.mark.parametrize("seed", range(2))
def test_random_attention(seed):
    check_seed(seed, "host")


@pytest.mark.parametrize("index", [0, -1])
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_a_model_that_reads_one_token_computes_only_its_row(ir_after, index, is_symbolic):
    graph = Graph()
    x = graph.input(floats(3, 21, 5), ["b", "n", 5] if is_symbolic else None)
    rows = graph.add("Reshape", attend(graph, x, Weight(floats(1))), [-1, 5])
    projected = graph.add("Reshape", graph.add("MatMul", rows, Weight(floats(5, 5))), graph.add("Shape", x))
    graph.add("Gather", graph.add("Tanh", projected), index, axis=1)
    text = ir_after(graph, "fuse-attention")
    assert "next a3" not in text, text
    check_graph(graph, F32, *[[floats(1, 1, 5)], [floats(2, 7, 5)], [floats(0, 2, 5)]] * is_symbolic)


def banded(hidden, tokens):
    """A causal window, with one row that is hidden whole."""
    distance = np.subtract.outer(np.arange(tokens), np.arange(tokens))
    mask = np.where((distance >= 0) & (distance < 70), floats(tokens, tokens), np.float32(hidden))
    mask[tokens // 3] = hidden
    return mask


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo("f4").min, -30])
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_blocks_are_skipped_only_where_a_mask_leaves_them_no_weight(hidden, is_symbolic):
    graph = Graph()
    x = graph.input(floats(1, 203, 3), [1, "n", 3] if is_symbolic else None)
    attend(graph, x, graph.input(banded(hidden, 203), ["n", "n"]) if is_symbolic else Weight(banded(hidden, 203)))
    check_graph(graph, F32, *[[floats(1, 7, 3), banded(hidden, 7)]] * is_symbolic)


def test_values_in_a_padded_block_go_unread():
    values, padding = floats(2, 256, 4), np.zeros((2, 1, 256), "f4")
    padding[0, :, :140] = padding[1, :, 100:] = np.finfo("f4").min
    graph = Graph()
    scores = graph.add("Add", graph.add("MatMul", floats(2, 20, 4), graph.add("Neg", floats(2, 4, 256))), padding)
    graph.add("MatMul", graph.add("Softmax", scores), graph.add("Neg", values))
    [expected] = graph.session().run(None, graph.feeds)
    values[0, :128] = values[1, 128:] = np.nan
    assert_close(graph.session("cpu").run(None, graph.feeds)[0], expected)


def test_a_mask_within_a_clamp_counts_too():
    least = np.finfo("f4").min
    graph = Graph()
    x = graph.input(floats(1, 200, 3))
    scores = graph.add("MatMul", x, graph.add("Transpose", x, perm=[0, 2, 1]))
    inner = graph.add("Add", scores, Weight(np.where(np.arange(200) < 64, least, 0).astype("f4")))
    outer = Weight(np.where(np.arange(200) < 64, 0, least).astype("f4"))
    graph.add("MatMul", graph.add("Softmax", graph.add("Add", graph.add("Max", inner, Weight(least)), outer)), x)
    check_graph(graph, F32)
