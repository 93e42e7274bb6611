"""Attention and the other language-model operators of the default domain, at sizes that only a run tells."""

from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper

import graphs
from graphs import TARGETS, Graph, Weight, expect_failure, floats, integers, onnx_reference, single

check_sizes = partial(graphs.check_sizes, oracle=onnx_reference)


@pytest.mark.parametrize("mode", range(4))
def test_attention_serves_the_prompt_and_every_step(mode):
    def operands(batch, new, past):
        parts = [floats(batch, new, width, seed=i) for i, width in enumerate([48, 16, 10])]
        mask = integers(batch, 1, new, past + new, low=0, high=2).astype(bool)
        return [*parts, mask, floats(batch, 2, past, 8), floats(batch, 2, past, 5)]

    dims = [["b", "s", 48], ["b", "s", 16], ["b", "s", 10], ["b", 1, "s", "t"], ["b", 2, "p", 8], ["b", 2, "p", 5]]
    heads = {"q_num_heads": 6, "kv_num_heads": 2, "is_causal": 1, "softcap": 3.0 * bool(mode)}
    sizes = [
        (2, 19, 0),
        (2, 1, 19),
        (1, 3, 33),
    ]
    check_sizes("Attention", operands, dims, *sizes, opset=23, outputs=4, qk_matmul_output_mode=mode, **heads)


@pytest.mark.parametrize("window", [{"is_causal": 1}, {"left_window_size": 2, "right_window_size": 1}])
def test_attention_takes_lengths_windows_and_short_masks_with_every_size_symbolic(window):
    def operands(batch, heads, key_heads, queries, keys, masked):
        parts = [floats(batch, heads, queries, 4), floats(batch, key_heads, keys, 4), floats(batch, key_heads, keys, 3)]
        return [*parts, floats(heads, queries, masked), None, None, integers(batch, low=0, high=keys)]

    dims = [["b", "h", "s", "d"], ["b", "g", "t", "d"], ["b", "g", "t", "v"], ["h", "s", "m"], None, None, ["b"]]
    check_sizes(
        "Attention", operands, dims, (3, 4, 2, 5, 21, 18), (2, 3, 3, 1, 7, 7), (2, 2, 1, 4, 3, 1), opset=25, **window
    )


@pytest.mark.parametrize("target", TARGETS)
def test_attention_without_keys_or_queries(target):
    graph = Graph(23)
    shapes = [["b", 2, "s", 4], ["b", 1, "t", 4], ["b", 1, "t", 4]]
    graph.add("Attention", *(graph.input(floats(1), shape) for shape in shapes), is_causal=1)
    session = graph.session(target)
    for batch, queries, keys in [(2, 3, 0), (2, 0, 3), (0, 3, 3)]:
        feeds = {"x0": floats(batch, 2, queries, 4), "x1": floats(batch, 1, keys, 4), "x2": floats(batch, 1, keys, 4)}
        np.testing.assert_array_equal(session.run(None, feeds)[0], np.zeros_like(feeds["x0"]), strict=True)


def test_flex_attention_modifies_scores_and_weights():
    def modifier(operator, *operands):
        ports = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)] for name in ("given", "result")]
        return helper.make_graph([helper.make_node(operator, ["given", *operands], ["result"])], operator, *ports)

    def operands(queries, keys):
        return [floats(2, 4, queries, 8), floats(2, 2, keys, 8), floats(2, 2, keys, 3)]

    dims = [[2, 4, "s", 8], [2, 2, "t", 8], [2, 2, "t", 3]]
    attributes = {"score_mod": modifier("Tanh"), "prob_mod": modifier("Mul", "given"), "domain": "ai.onnx.preview"}
    check_sizes("FlexAttention", operands, dims, (3, 19), (1, 2), opset=27, **attributes)


@pytest.mark.parametrize(("interleaved", "rotated"), [(0, 0), (1, 0), (0, 6), (1, 6)])
def test_rotary_embedding(interleaved, rotated):
    def operands(batch, tokens):
        tables = [Weight(floats(30, (rotated or 40) // 2, seed=i)) for i in range(2)]
        return [floats(batch, tokens, 120), *tables, integers(batch, tokens, low=0, high=29)]

    attributes = {"num_heads": 3, "interleaved": interleaved, "rotary_embedding_dim": rotated}
    dims = [["b", "s", 120], None, None, ["b", "s"]]
    check_sizes("RotaryEmbedding", operands, dims, (2, 5), (1, 1), opset=23, **attributes)


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(mode):
    def operands(batch, capacity, tokens):
        starts = integers(batch, low=0, high=capacity - tokens if mode == "linear" else 50)
        return [floats(batch, 2, capacity, 19), floats(batch, 2, tokens, 19, seed=1), starts]

    dims = [["b", 2, "c", 19], ["b", 2, "s", 19], ["b"]]
    check_sizes("TensorScatter", operands, dims, (3, 7, 4), (2, 5, 5), (2, 4, 0), (0, 3, 1), opset=24, mode=mode)


@pytest.mark.parametrize(("query_heads", "value_heads"), [(4, 0), (2, 6)])
def test_linear_attention(query_heads, value_heads):
    heads = value_heads or 2
    widths = [query_heads * 5, 10, heads * 17]

    def operands(batch, tokens, decays, betas):
        parts = [floats(batch, tokens, width, seed=i) / 3 for i, width in enumerate(widths)]
        return [
            *parts,
            floats(batch, heads, 5, 17),
            -abs(floats(batch, tokens, decays)),
            floats(batch, tokens, betas) / 2,
        ]

    dims = [*(["b", "t", width] for width in widths), ["b", heads, 5, 17], ["b", "t", "decays"], ["b", "t", "betas"]]
    attributes = {"q_num_heads": query_heads, "kv_num_heads": 2, "v_num_heads": value_heads}
    sizes = [(2, 6, heads, heads), (1, 1, heads * 5, 1), (2, 0, heads, 1)]
    check_sizes("LinearAttention", operands, dims, *sizes, opset=29, outputs=3, **attributes)


@pytest.mark.parametrize("has_past", [False, True])
def test_causal_convolution(has_past):
    def operands(batch, length):
        past = floats(batch, 19, 6) if has_past else None
        return [floats(batch, 19, length), Weight(floats(19, 1, 4)), Weight(floats(19)), past]

    dims = [["b", 19, "l"], None, None, ["b", 19, 6] if has_past else None]
    attributes = {"dilation": 2, "activation": "silu"}
    check_sizes("CausalConvWithState", operands, dims, (2, 35), (1, 1), (2, 0), opset=29, outputs=2, **attributes)


@pytest.mark.parametrize("transposed", [0, 1])
def test_grouped_matmul(transposed):
    def operands(rows, choices):
        weights = floats(4, 35, 21) if transposed else floats(4, 21, 35)
        return [floats(rows, 21), Weight(weights), integers(rows, choices, low=0, high=3), Weight(floats(4, 35))]

    dims = [["m", 21], None, ["m", "s"], None]
    check_sizes("GroupedMatMul", operands, dims, (9, 2), (1, 1), (0, 2), opset=29, transB=transposed)


HEADS = floats(2, 2, 3, 4)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (single("Attention", floats(2, 3, 3, 4), HEADS, HEADS, opset=23), "multiple of the 2 key heads"),
        (single("Attention", *[floats(2, 3, 8)] * 3, opset=23), "heads in the queries, found 0"),
        (single("Attention", HEADS, floats(2, 2, 3, 5), HEADS, opset=23), "the keys to have shape"),
        (single("Attention", HEADS, HEADS, HEADS, floats(3, 4), opset=24), "mask of at most 3 keys, found 4"),
        (single("Attention", HEADS, HEADS, HEADS, None, HEADS, opset=24), "past keys and past values"),
        (single("Attention", HEADS, HEADS, HEADS, None, None, None, np.array([1, 4]), opset=24), "from 0 to 3"),
        (single("RotaryEmbedding", HEADS, floats(5, 2), floats(5, 2), np.full((2, 3), 5), opset=23), "from 0 to 4"),
        (single("RotaryEmbedding", HEADS, floats(2, 3, 3), floats(2, 3, 3), opset=23), "the cosines to have shape"),
        (single("TensorScatter", HEADS, floats(2, 2, 2, 4), np.array([0, 2]), opset=24), "write indices from 0 to 1"),
        (single("GroupedMatMul", floats(1, 3), floats(2, 3, 4), np.array([[-1]]), opset=29), "indices from 0 to 1"),
        (single("SwiGLU", floats(2, 3), floats(1, 3), opset=28), "what is gated to have shape"),
        (single("LinearAttention", *[floats(1, 2, 4)] * 3, opset=27, q_num_heads=1, kv_num_heads=1), "a decay"),
        (single("CausalConvWithState", floats(1, 2, 4), floats(2, 1, 3), opset=29, dilation=0), "dilation"),
    ],
)
def test_bad_input_names_the_node(graph, message):
    expect_failure(graph, f'(?s)"n0".*{message}')
