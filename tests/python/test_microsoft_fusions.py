"""ONNX Runtime's fused operators, against its CPU kernels or, where it has none, the graph that they were made from."""

import numpy as np
import pytest

from graphs import (
    Graph,
    Weight,
    check,
    check_equals,
    check_sizes,
    expect_failure,
    floats,
    integers,
    needs_recent_onnx_runtime,
    onnx_runtime,
    single,
)

MS = {"domain": "com.microsoft"}
ROWS, IMAGE, KERNEL = floats(2, 3, 20), floats(1, 4, 6, 5), Weight(floats(6, 4, 3, 3) / 6)


def vector(seed, size=20):
    return Weight(floats(size, seed=seed))


def plain_results(graph, outputs=None):
    return onnx_runtime(graph.model(outputs), graph.feeds)


@pytest.mark.parametrize(
    "graph",
    [
        single("Gelu", ROWS, **MS),
        single("BiasGelu", ROWS, vector(0), **MS),
        single("FastGelu", ROWS, **MS),
        single("FastGelu", ROWS, vector(0), **MS),
        single("QuickGelu", ROWS, **MS),
        single("QuickGelu", ROWS, alpha=1.0, **MS),
        single("FusedMatMul", ROWS, floats(5, 20), transB=1, alpha=0.5, **MS),
        single("FusedMatMul", floats(20), floats(2, 20, 3), transA=1, **MS),
        single("FusedMatMul", floats(5, 2, 3, 4), floats(5, 2, 3, 6), transA=1, transBatchA=1, transBatchB=1, **MS),
        single("TransposeMatMul", floats(20, 3), floats(20, 5), transA=1, **MS),
        single("FusedGemm", ROWS[0], floats(5, 20), floats(5), transB=1, beta=2.0, activation="Relu", **MS),
        single("FusedGemm", ROWS[0], floats(20, 5), activation="LeakyRelu", activation_alpha=0.3, **MS),
        single(
            "FusedGemm", ROWS[0], floats(20, 5), activation="Selu", activation_alpha=2.0, activation_gamma=3.0, **MS
        ),
        single("FusedConv", IMAGE, KERNEL, vector(0, 6), activation="Sigmoid", strides=[2, 1], **MS),
        single("FusedConv", IMAGE, KERNEL, activation="Clip", activation_params=[-0.5, 1.0], **MS),
        single("FusedConv", IMAGE, KERNEL, activation="HardSigmoid", activation_params=[0.3, 0.4], **MS),
        single("FusedConv", IMAGE, KERNEL, None, floats(1, 6, 6, 5), activation="Relu", pads=[1] * 4, **MS),
        single("Trilu", ROWS, np.array(2), upper=0, **MS),
        single("GatherND", ROWS, np.array([[1, 2], [0, 1]], np.int32), **MS),
        single("GridSample", IMAGE, floats(1, 3, 2, 2), mode="bilinear", padding_mode="border", **MS),
        single("LayerNormalization", ROWS, vector(0), vector(1), opset=12, outputs=3),
        single("SimplifiedLayerNormalization", ROWS, Weight(floats(3, 20)), opset=14, axis=1, outputs=2),
    ],
    ids=lambda graph: graph.nodes[0].op_type,
)
def test_fusion_agrees_with_onnx_runtime(graph):
    check(graph)


@pytest.mark.parametrize(
    ("operator", "vectors"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
@pytest.mark.parametrize("skip_rank", [2, 3])
def test_skip_normalization(operator, vectors, skip_rank):
    graph = Graph()
    dims = ["b", "s", 20]
    operands = [graph.input(ROWS, dims), graph.input(floats(*ROWS.shape[-skip_rank:], seed=1), dims[-skip_rank:])]
    output, _, _, total = graph.add(operator, *operands, *map(vector, range(vectors)), outputs=4, epsilon=0.01, **MS)
    check(graph, [floats(1, 7, 20), floats(*[1, 7, 20][-skip_rank:], seed=1)], outputs=[output, total])


@pytest.mark.parametrize("is_full", [False, True])
def test_embed_layer_normalization(is_full):
    def operands(batch, tokens):
        words, segments, positions, mask = (integers(batch, tokens, low=0, high=n, dtype="i4") for n in (8, 1, 6, 1))
        tables = [Weight(floats(rows, 20)) for rows in (9, 7, 2)]
        if not is_full:
            return [words, None, *tables[:2], None, vector(0), vector(1), None, None]
        return [words, segments, *tables, vector(0), vector(1), mask, positions[:1]]

    optional = ["b", "s"] if is_full else None
    dims = [["b", "s"], optional, *[None] * 5, optional, optional and [1, "s"]]
    check_sizes("EmbedLayerNormalization", operands, dims, (2, 7), (3, 1), outputs=3, **MS)


@needs_recent_onnx_runtime
@pytest.mark.parametrize(
    "graph",
    [
        single("GatedAdd", ROWS, ROWS[::-1], floats(2, 3, 1), **MS),
        single("GatedRMSNorm", ROWS, vector(0, 5), ROWS[::-1], **MS),
        single("GatedRMSNorm", ROWS, vector(0), ROWS[::-1], activation="sigmoid", epsilon=0.1, **MS),
        single("LinearAttentionGate", ROWS, vector(0), vector(1), ROWS[::-1], outputs=2, **MS),
    ],
)
def test_gates(graph):
    check(graph)


def test_fusions_of_diffusion_models():
    bias = floats(20)
    check_equals(single("BiasAdd", ROWS, bias, ROWS[::-1], **MS), ROWS + bias + ROWS[::-1])
    value, gate = np.split(ROWS + bias, 2, -1)
    check_equals(single("BiasSplitGelu", ROWS, bias, **MS), value * plain_results(single("Gelu", gate, **MS))[0])
    expected = plain_results(single("FastGelu", ROWS @ floats(20, 20), bias, **MS))
    check_equals(single("GemmFastGelu", ROWS, floats(20, 20), bias, **MS), *expected)
    (expected,) = plain_results(single("Conv", IMAGE, KERNEL, strides=[1, 2]))
    operands = [np.moveaxis(array, 1, -1) for array in (IMAGE, KERNEL.array)]
    check_equals(single("NhwcConv", *operands, strides=[1, 2], **MS), np.moveaxis(expected, 1, -1))


@pytest.mark.parametrize(("shape", "is_inner"), [((2, 1, 1, 5), 1), ((1, 3, 4, 5), 0)])
def test_bias_softmax(shape, is_inner):
    scores, bias = floats(2, 3, 4, 5), floats(*shape)
    expected = plain_results(single("Softmax", scores + bias))
    check_equals(single("BiasSoftmax", scores, bias, axis=3, is_inner_broadcast=is_inner, **MS), *expected)


def test_group_normalization():
    image, skip, bias = floats(2, 6, 3, 5), floats(2, 6), floats(6)

    def plain(array):
        return plain_results(single("GroupNormalization", array, vector(0, 6), vector(1, 6), opset=21, num_groups=2))[0]

    vectors = vector(0, 6), vector(1, 6)
    check_equals(single("GroupNorm", image, *vectors, groups=2, activation=0, channels_last=0, **MS), plain(image))
    total = image + skip[:, :, None, None] + bias[:, None, None]
    expected = plain(total) / (1 + np.exp(-plain(total)))
    graph = single(
        "SkipGroupNorm", np.moveaxis(image, 1, -1), *vectors, skip, bias, outputs=2, groups=2, activation=1, **MS
    )
    check_equals(graph, np.moveaxis(expected, 1, -1), np.moveaxis(total, 1, -1))


@pytest.mark.parametrize("heads", [(4, 2, 2), (2, 2, 4)])
def test_linear_attention_and_its_convolution(heads):
    parts = [floats(2, 5, count * 8, seed=i) / 3 for i, count in enumerate(heads)]
    gates = [-abs(floats(2, 5, heads[2])), floats(2, 5, heads[2], seed=1) / 2]
    attributes = {"q_num_heads": heads[0], "kv_num_heads": heads[2], "outputs": 2, **MS}
    check(single("LinearAttention", *parts, floats(2, heads[2], 8, 8), *gates, **attributes))
    operands = [floats(2, 4, heads[0]), floats(4, 1, 4), floats(4), floats(2, 4, 3)]
    check(single("CausalConvWithState", *operands, activation="silu", outputs=2, **MS))


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation_type": "relu"},
        {"activation_type": "gelu", "normalize_routing_weights": 1},
        {
            "activation_type": "swiglu",
            "swiglu_fusion": 1,
            "swiglu_limit": 1.0,
            "activation_alpha": 1.7,
            "activation_beta": 1.0,
        },
    ],
)
def test_mixture_of_experts(attributes):
    width = 48 if "swiglu_fusion" in attributes else 24
    weights = [Weight(floats(*shape) / 4) for shape in [(5, width, 20), (5, width), (5, 20, 24), (5, 20)]]

    def operands(batch, tokens):
        return [floats(batch, tokens, 20), floats(batch * tokens, 5), *weights]

    check_sizes("MoE", operands, [["b", "s", 20], ["n", 5], *[None] * 4], (2, 4), (1, 1), k=2, **attributes, **MS)


IDS = np.array([[0, -1]], np.int32)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (single("BiasGelu", ROWS, floats(3), **MS), "the bias to have shape"),
        (single("FusedConv", IMAGE, KERNEL, activation="Odd", **MS), "name of an activation"),
        (single("FusedMatMul", ROWS[0], ROWS[0], transBatchA=1, **MS), "at least 3 dimensions"),
        (single("SkipLayerNormalization", ROWS, floats(4, 20), vector(0), **MS), "the skip to broadcast"),
        (single("GroupNorm", floats(1, 2, 2, 6), vector(0, 6), vector(1, 6), groups=4, **MS), "into 4 groups"),
        (
            single("EmbedLayerNormalization", IDS, None, *floats(2, 3, 4), None, *floats(2, 4), **MS),
            "word ids from 0 to 2",
        ),
    ],
)
def test_bad_input_names_the_node(graph, message):
    expect_failure(graph, f'(?s)"n0".*{message}')
