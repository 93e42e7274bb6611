"""Attention on the GPU: what fuses, what must not, and the fused kernel under emulation."""

from dataclasses import replace

import numpy as np
import pytest

import tegula
from graphs import BFLOAT16, Graph, floats
from ptx_tools import assert_no_spills, needs_ptxas
from random_attention import F16, F32, Case, check_case, check_graph, check_seed


@pytest.fixture
def emit(on_graph):
    return lambda model, kind, *options: on_graph("compile", model, "--target", "cuda", "--emit", kind, *options)


@pytest.fixture
def fused_count(emit):
    """Only an online softmax has a fourth accumulator."""
    return lambda model, *options: emit(model, "ir", "--stop-after", "fuse-attention", *options).count("next a3")


CASES = {
    "f16": Case(),
    "bf16, odd heads": Case(BFLOAT16, depth=21, features=7),
    "several tiles of keys": Case(key_heads=1, queries=5, keys=530),
    "rows for every warp": Case(batch=264, key_heads=1, queries=33, keys=3, depth=8, features=8),
    "one query and one key": Case(queries=1, keys=1),
    "grouped and causal": Case(BFLOAT16, group=3, is_causal=True, is_operator=True),
    "a row of NaN": Case(mask="sum"),
    "a row of NaN cleared": Case(mask="bool", clears_nan=True),
    "a row of zeros": Case(mask="bool", is_operator=True, cap=2.0),
    "a row of least numbers": Case(BFLOAT16, mask="least"),
    "the widest head": Case(key_heads=1, queries=3, keys=20, depth=256, features=272),
    "f32 as bf16": Case(F32, "bf16", mask="least"),
    "f32 as tf32": Case(F32, "tf32", depth=24),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_fused_attention_agrees_with_the_reference(fused_count, case):
    assert fused_count(case.graph(), *(["--precision", case.precision] if case.precision else [])) == 1
    check_case(case)


@pytest.mark.parametrize("is_operator", [False, True])
def test_one_kernel_serves_every_length(fused_count, is_operator):
    case = Case(key_heads=1, group=2, is_symbolic=True, is_operator=is_operator, mask="sum", is_causal=True)
    assert fused_count(case.graph()) == 1
    check_case(case, (2, 1, 1), (1, 1, 129), (1, 3, 0), (1, 0, 3), (0, 2, 2), (1, 135, 135))


@pytest.mark.parametrize("seed", range(2))
def test_random_attention(seed):
    check_seed(seed)


@pytest.mark.parametrize("depth", [32, 64, 80, 128])
@pytest.mark.parametrize("dtype", [F16, BFLOAT16])
def test_attention_is_one_launch_whose_main_loop_has_no_bank_conflict(profile, dtype, depth):
    case = Case(dtype, key_heads=1, queries=7, depth=depth, features=depth)
    (short,), (long,) = (profile(replace(case, keys=keys).graph()) for keys in (300, 600))
    assert short["launches"] == long["launches"] == 1
    assert long["shared_accesses"] > short["shared_accesses"]
    assert long["loop_bank_conflicts"] == 0


def test_a_causal_mask_skips_the_tiles_that_it_hides(profile):
    case = Case(key_heads=1, queries=16, keys=1024, is_operator=True)
    (whole,), (causal,) = (profile(replace(case, is_causal=is_causal).graph()) for is_causal in (False, True))
    assert 2 * causal["shared_accesses"] < whole["shared_accesses"]


def test_a_causal_mask_is_seen_through_its_union_with_padding(profile):
    def padded(last_key):
        graph = Graph()
        causal = graph.add("Trilu", graph.add("Expand", graph.weight(np.array(True)), [16, 1024]), last_key, upper=0)
        choices = [graph.weight(np.float16(number)) for number in (0, -np.inf)]
        mask = graph.add("Where", graph.add("And", causal, np.arange(1024) % 3 != 1), *choices)
        scores = graph.add("Add", graph.add("MatMul", floats(16, 16, dtype=F16), floats(16, 1024, dtype=F16)), mask)
        graph.add("MatMul", graph.add("Softmax", scores), floats(1024, 16, dtype=F16))
        return graph

    check_graph(padded(0), F16)
    assert 2 * profile(padded(0))[-1]["shared_accesses"] < profile(padded(1000))[-1]["shared_accesses"]


def test_a_window_skips_tiles_on_both_sides(profile):
    def window(reach):
        graph = Graph()
        queries, keys = (graph.add("Range", *map(int, bounds)) for bounds in [(500, 516, 1), (0, 1024, 1)])
        distance = graph.add("Sub", keys, graph.add("Unsqueeze", queries, [1]))
        scores = graph.add("MatMul", floats(16, 16, dtype=F16), floats(16, 1024, dtype=F16))
        for is_near in [graph.add("Less", distance, reach), graph.add("Greater", distance, -reach)]:
            scores = graph.add("Where", is_near, scores, graph.weight(np.float16(-np.inf)))
        graph.add("MatMul", graph.add("Softmax", scores), floats(1024, 16, dtype=F16))
        return graph

    check_graph(window(20), F16)
    (whole,), (near,) = profile(window(1000)), profile(window(20))
    assert 1.5 * near["shared_accesses"] < whole["shared_accesses"]


def softmax_by_parts(graph, scores, maximum_axis=-1, sum_axis=-1):
    powers = graph.add("Exp", graph.add("Sub", scores, graph.add("ReduceMax", scores, [maximum_axis])))
    return graph.add("Div", powers, graph.add("ReduceSum", powers, [sum_axis]))


def zero_rows(graph, scores):
    """As PyTorch decomposes its safe softmax."""
    hidden = graph.weight(np.float16(-np.inf))
    scores = graph.add("Where", np.arange(9)[:, None] % 4 + np.zeros(9) > 0, scores, hidden)
    is_hidden = graph.add("ReduceMin", graph.add("Equal", scores, hidden), [-1])
    return graph.add("Where", is_hidden, graph.weight(np.float16(0)), graph.add("Softmax", scores))


def other_total(graph, scores):
    shifted = graph.add("Sub", scores, graph.add("ReduceMax", scores, [-1]))
    others = graph.add("Exp", graph.add("Mul", shifted, graph.weight(np.float16(0.5))))
    return graph.add("Div", graph.add("Exp", shifted), graph.add("ReduceSum", others, [-1]))


def other_row(graph, scores):
    powers = graph.add("Exp", graph.add("Sub", scores, graph.add("ReduceMax", scores, [-1])))
    return graph.add("Div", powers, graph.add("Transpose", graph.add("ReduceSum", powers, [-1])))


def square(weigh):
    """Nine queries and nine keys, so that any axis could stand for any other. Gives the scores and the weights too."""
    graph = Graph(20)
    scores = graph.add("MatMul", floats(9, 8, dtype=F16) / 4, floats(8, 9, dtype=F16))
    weights = weigh(graph, scores)
    graph.add("MatMul", weights, floats(9, 5, dtype=F16))
    return graph, scores, weights


SPELLINGS = {
    "softmax by parts": softmax_by_parts,
    "hidden rows are zero": zero_rows,
    "a factor for each row": lambda g, s: g.add("Mul", floats(9, 1, dtype=F16), g.add("Softmax", s)),
    "transposed scores": lambda g, s: g.add("Transpose", g.add("Softmax", s, axis=0)),
}

NEAR_MISSES = {
    "softmax along the queries": lambda g, s: g.add("Softmax", s, axis=0),
    "maximum along the queries": lambda g, s: softmax_by_parts(g, s, maximum_axis=0),
    "sum along the queries": lambda g, s: softmax_by_parts(g, s, sum_axis=0),
    "the total of other powers": other_total,
    "the total of another row": other_row,
    "transposed weights": lambda g, s: g.add("Transpose", g.add("Softmax", s)),
    "a factor for each key": lambda g, s: g.add("Mul", g.add("Softmax", s), floats(9, dtype=F16)),
    "a function of the weights": lambda g, s: g.add("Sqrt", g.add("Softmax", s)),
    "two scores for a key": lambda g, s: g.add("Softmax", g.add("Add", s, g.add("Transpose", s))),
    "two softmaxes": lambda g, s: g.add("Softmax", g.add("Softmax", s)),
    "no softmax": lambda g, s: g.add("Relu", s),
}


@pytest.mark.parametrize("name", SPELLINGS | NEAR_MISSES)
def test_only_attention_is_fused(fused_count, name):
    graph, _, _ = square((SPELLINGS | NEAR_MISSES)[name])
    assert fused_count(graph) == (name in SPELLINGS)
    check_graph(graph, F16)


@pytest.mark.parametrize("reader", [None, "Neg"])
@pytest.mark.parametrize("place", [0, 1], ids=["scores", "weights"])
def test_an_intermediate_that_is_needed_elsewhere_is_kept(fused_count, place, reader):
    graph, *intermediates = square(softmax_by_parts)
    result = graph.nodes[-1].output[0]
    outputs = [result, graph.add(reader, intermediates[place]) if reader else intermediates[place]]
    assert fused_count(graph.model(outputs)) == 0
    check_graph(graph, F16, outputs=outputs)


def test_f32_stays_f32_unless_a_precision_is_asked_for(fused_count):
    assert fused_count(Case(F32).graph()) == 0


@pytest.mark.parametrize("score", [np.nan, np.inf])
@pytest.mark.parametrize("clears_nan", [False, True])
def test_a_score_that_is_no_number_spoils_only_its_row(score, clears_nan):
    graph = Case(mask="sum", clears_nan=clears_nan).graph()
    graph.feeds["x3"][0, 0, 2, 30] = score
    check_graph(graph, F16)


def test_group_query_attention_fuses_with_its_cache(fused_count):
    graph = Graph()
    tokens = [floats(1, 1, width, dtype=F16, seed=seed) for seed, width in enumerate([64, 32, 32])]
    pasts = [graph.input(floats(1, 2, 20, 16, dtype=F16, seed=seed), [1, 2, "past", 16]) for seed in range(2)]
    lengths = np.int32([20]), np.array(21, np.int32)
    graph.add(
        "GroupQueryAttention", *tokens, *pasts, *lengths, outputs=3, domain="com.microsoft", num_heads=4, kv_num_heads=2
    )
    assert fused_count(graph) == 1
    check_graph(graph, F16)


def test_jax_attention_fuses(fused_count):
    jax = pytest.importorskip("jax")
    arrays = [floats(2, 11, heads, 16, dtype=BFLOAT16, seed=seed) for seed, heads in enumerate([4, 2, 2])]
    function = jax.jit(lambda *operands: jax.nn.dot_product_attention(*operands, is_causal=True))
    text = jax.export.export(function)(*arrays).mlir_module()
    assert fused_count(text) == 1
    feeds = {f"arg{i}": array for i, array in enumerate(arrays)}
    (found,) = tegula.InferenceSession(text.encode(), target="cuda-emulated").run(None, feeds)
    np.testing.assert_allclose(found.astype(F32), np.asarray(function(*arrays), F32), atol=2**-5)


@needs_ptxas
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("depth", [64, 256])
def test_no_register_spills(emit, tmp_path, architecture, depth):
    case = Case(BFLOAT16, depth=depth, features=depth, is_symbolic=True, mask="sum", is_causal=True)
    ptx = emit(case.graph(), "ptx")
    assert "mma.sync" in ptx
    assert_no_spills(ptx, architecture, tmp_path)
