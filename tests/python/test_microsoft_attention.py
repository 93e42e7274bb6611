"""com.microsoft's attention, against ONNX Runtime's CPU kernels or, where it has none, an equivalent graph."""

import numpy as np
import pytest

from graphs import (
    TARGETS,
    Graph,
    Weight,
    assert_close,
    check,
    check_equals,
    check_sizes,
    expect_failure,
    floats,
    integers,
    needs_recent_onnx_runtime,
    onnx_runtime,
    single,
    type_code,
)

MS = {"domain": "com.microsoft"}


def int32(*values):
    return np.array(values, np.int32)


def flags(*shape):
    return integers(*shape, low=0, high=3, dtype=np.int32).clip(0, 1) | (np.arange(shape[-1], dtype=np.int32) == 0)


def ends(batch, keys):
    return integers(batch, low=2, high=keys, dtype=np.int32).clip(0, keys)


# The declared shape of each form, and the mask for a batch, a number of queries and a number of keys.
MASKS = {
    "none": (None, lambda b, s, t: None),
    "ends": (["b"], lambda b, s, t: ends(b, t)),
    "ends and starts": (["m"], lambda b, s, t: np.concatenate([ends(b, t), np.arange(b, dtype=np.int32) % 2])),
    "keys": (["b", "t"], lambda b, s, t: flags(b, t)),
    "queries and keys": (["b", "s", "t"], flags),
}


@pytest.mark.parametrize("form", MASKS)
def test_attention_with_a_past_and_each_form_of_mask(form):
    mask_dims, mask = MASKS[form]

    def operands(batch, new, past):
        weights = [Weight(floats(10, 72) / 3), Weight(floats(72))]
        return [floats(batch, new, 10), *weights, mask(batch, new, past + new), floats(2, batch, 3, past, 8)]

    dims = [["b", "s", 10], None, None, mask_dims, [2, "b", 3, "p", 8]]
    attributes = {"num_heads": 3, "unidirectional": 1, "mask_filter_value": float(np.finfo("f").min), **MS}
    check_sizes("Attention", operands, dims, (2, 18, 0), (2, 1, 18), (3, 2, 3), outputs=2, **attributes)


def test_attention_with_unequal_widths_a_bias_and_a_mild_mask():
    def operands(batch, tokens):
        weights = [Weight(floats(10, 44) / 3), Weight(floats(44))]
        return [floats(batch, tokens, 10), *weights, flags(batch, tokens), None, floats(1, 2, tokens, tokens)]

    dims = [["b", "s", 10], None, None, ["b", "s"], None, [1, 2, "s", "s"]]
    attributes = {"num_heads": 2, "qkv_hidden_sizes": [16, 16, 12], "scale": 0.2, "mask_filter_value": -2.0, **MS}
    check_sizes("Attention", operands, dims, (2, 7), (1, 2), **attributes)


def test_attention_rotates_and_takes_its_rows_of_a_square_mask():
    tokens, weights, past, mask = floats(2, 3, 8), floats(8, 48) / 3, floats(2, 2, 2, 4, 8), flags(2, 1, 9, 9)
    plain = Graph()
    angles = np.arange(7)[:, None] / 10000 ** (np.arange(2) / 2)
    tables = [np.cos(angles).astype("f"), np.sin(angles).astype("f")]
    query, key, value = np.split(tokens @ weights, 3, -1)
    rotary = {"num_heads": 2, "rotary_embedding_dim": 4, **MS}
    turned = [plain.add("RotaryEmbedding", part, [4], *tables, **rotary) for part in (query, key)]
    plain.add(
        "MultiHeadAttention", *turned, value, None, mask[:, 0, 4:7, :7], None, *past, outputs=3, num_heads=2, **MS
    )
    output, *present = onnx_runtime(plain.model(), plain.feeds)
    fused = single("Attention", tokens, weights, None, mask, past, outputs=2, do_rotary=1, **rotary)
    check_equals(fused, output, np.stack(present))


@pytest.mark.parametrize("form", ["none", "ends", "keys", "queries and keys"])
def test_multi_head_attention_with_a_past(form):
    mask_dims, mask = MASKS[form]

    def operands(batch, new, past):
        parts = [floats(batch, new, 16, seed=i) for i in range(3)]
        caches = [floats(batch, 2, past, 8, seed=i) for i in range(2)]
        return [*parts, Weight(floats(48)), mask(batch, new, past + new), floats(batch, 1, new, past + new), *caches]

    dims = [*[["b", "s", 16]] * 3, None, mask_dims, ["b", 1, "s", "t"], *[["b", 2, "p", 8]] * 2]
    sizes = [(2, 5, 0), (2, 1, 20), (1, 3, 2)]
    check_sizes("MultiHeadAttention", operands, dims, *sizes, outputs=3, num_heads=2, unidirectional=1, **MS)


@pytest.mark.parametrize(
    "graph",
    [
        single("MultiHeadAttention", floats(2, 3, 8), floats(2, 5, 8), floats(2, 5, 6), floats(22), num_heads=2, **MS),
        single(
            "MultiHeadAttention", floats(2, 3, 8), *floats(2, 2, 2, 5, 4), floats(24), flags(2, 5), num_heads=2, **MS
        ),
        single("MultiHeadAttention", floats(2, 3, 8), *floats(2, 2, 5, 8), num_heads=2, unidirectional=1, **MS),
        single("MultiHeadAttention", floats(2, 1, 8), *floats(2, 2, 5, 8), num_heads=2, unidirectional=1, **MS),
    ],
)
def test_cross_attention(graph):
    check(graph)


def test_multi_head_attention_shows_its_scores():
    operands = [floats(2, 3, 8), *floats(2, 2, 5, 8), None, flags(2, 5)]
    graph = single("MultiHeadAttention", *operands, outputs=4, num_heads=2, mask_filter_value=-3.0, **MS)
    model = graph.model()
    model.graph.output[3].type.tensor_type.elem_type = type_code("f")  # ONNX Runtime does not infer it.
    check_equals(graph, *onnx_runtime(model, graph.feeds))


def test_multi_head_attention_unpacks_its_inputs():
    packed, bias = floats(2, 5, 2, 3, 4), floats(24)
    parts = [packed[:, :, :, i].reshape(2, 5, 8) for i in range(3)]
    plain = single("MultiHeadAttention", *parts, bias, num_heads=2, **MS)
    expected = onnx_runtime(plain.model(), plain.feeds)
    check_equals(single("MultiHeadAttention", packed, None, None, bias, num_heads=2, **MS), *expected)
    check_equals(single("MultiHeadAttention", parts[0], packed[:, :, :, 1:], None, bias, num_heads=2, **MS), *expected)


# The number of new tokens, the length of the past, and the length of each row afterwards.
STEPS = {
    "prompt": (5, 0, [5, 5]),
    "padded prompt": (5, 0, [5, 2]),
    "step": (1, 20, [21, 21]),
    "ragged step": (1, 5, [6, 3]),
    "second prompt": (3, 6, [9]),
    "prompt into a buffer": (4, 12, [3, 4]),
    "step in a buffer": (1, 12, [5, 8]),
    "step again": (1, 6, [7]),
}


@needs_recent_onnx_runtime
@pytest.mark.parametrize(
    ("extras", "attributes"),
    [
        ("", {}),
        ("packed rotary", {"local_window_size": 3, "softcap": 2.0}),
        ("rotary positions bias", {"rotary_interleaved": 1, "scale": 0.3, "smooth_softmax": 1}),
        ("sinks", {"causal": 0}),
    ],
)
def test_group_query_attention_with_growing_and_fixed_caches(extras, attributes):
    def operands(new, past, lengths):
        batch, total = len(lengths), max(lengths)
        parts = [floats(batch, new, width, seed=i) for i, width in enumerate([192, 64, 64])]
        tables = [Weight(floats(30, 8, seed=i) / 2) if "rotary" in extras else None for i in range(2)]
        return [
            *([np.concatenate(parts, -1), None, None] if "packed" in extras else parts),
            *(floats(batch, 2, past, 32, seed=i) for i in range(2)),
            int32(*lengths) - 1,
            np.array(total, np.int32),
            *tables,
            integers(batch, new, low=0, high=20) if "positions" in extras else None,
            floats(1, 6, new, total) if "bias" in extras else None,
            Weight(floats(6)) if "sinks" in extras else None,
        ]

    parts = [["b", "s", 320], None, None] if "packed" in extras else [["b", "s", width] for width in [192, 64, 64]]
    dims = [*parts, *[["b", 2, "p", 32]] * 2, ["b"], [], None, None]
    dims += [["b", "s"] if "positions" in extras else None, [1, 6, "s", "t"] if "bias" in extras else None, None]
    heads = {"num_heads": 6, "kv_num_heads": 2, "do_rotary": int("rotary" in extras), **MS}
    check_sizes("GroupQueryAttention", operands, dims, *STEPS.values(), outputs=3, **heads, **attributes)


@pytest.mark.parametrize("target", TARGETS)
def test_group_query_attention_does_not_read_the_rest_of_a_buffer(target):
    clean, dirty = group_query(2, 9, 4, 5), group_query(2, 9, 4, 5)
    for name in ("x3", "x4"):
        dirty.feeds[name][:, :, 3:] = np.nan
    for found, wanted in zip(
        dirty.session(target).run(None, dirty.feeds), onnx_runtime(clean.model(), clean.feeds), strict=True
    ):
        assert_close(found, wanted)


def test_group_query_attention_grows_its_cache_in_place():
    graph = Graph()
    caches = [graph.input(floats(1, 1, 3, 8), ["b", 1, "past", "features"]) for _ in range(2)]
    operands = [graph.input(floats(1, 1, 32), ["b", "s", 32]), None, None, *caches, int32(3), np.array(4, np.int32)]
    graph.add("GroupQueryAttention", *operands, outputs=3, num_heads=2, kv_num_heads=1, **MS)
    session = graph.session("cpu")
    steps = [graph.feeds]
    for last in (3, 4, 5):
        _, key, value = session.run(None, steps[-1] | {"x3": int32(last), "x4": np.array(last + 1, np.int32)})
        steps.append(graph.feeds | {"x0": key, "x1": value})
    assert all(np.shares_memory(steps[-1][name], steps[-2][name]) for name in ("x0", "x1"))


def group_query(keys, past, last, total, **attributes):
    caches = [None, None] if past is None else floats(2, 1, 1, past, 8)
    operands = [floats(1, 2, 16), *floats(2, 1, keys, 8), *caches, int32(last), np.array(total, np.int32)]
    return single(
        "GroupQueryAttention", *operands, **{"outputs": 3, "num_heads": 2, "kv_num_heads": 1, **MS, **attributes}
    )


@needs_recent_onnx_runtime
@pytest.mark.parametrize(
    "graph", [group_query(2, None, 1, 2), group_query(0, 5, 4, 5), group_query(2, 3, 4, 5, outputs=4, qk_output=2)]
)
def test_group_query_attention_without_a_past_or_new_keys_and_with_its_weights(graph):
    check(graph)


def test_group_query_attention_normalises_its_heads():
    query, key, value, scales = floats(1, 2, 16), floats(1, 2, 8), floats(1, 2, 8, seed=1), floats(2, 8)
    rest, heads = [value, None, None, int32(1), np.array(2, np.int32)], {"num_heads": 2, "kv_num_heads": 1, **MS}

    def normalized(part, scale, epsilon):
        split = part.reshape(-1, 8)
        return (split / np.sqrt((split**2).mean(1, keepdims=True) + epsilon) * scale).reshape(part.shape)

    parts = normalized(query, scales[0], 0.5), normalized(key, scales[1], 0.25)
    plain = single("GroupQueryAttention", *parts, *rest, outputs=3, **heads)
    epsilons = {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.25}
    fused = single("GroupQueryAttention", query, key, *rest, *[None] * 7, *scales, outputs=3, **heads, **epsilons)
    check_equals(fused, *onnx_runtime(plain.model(), plain.feeds))


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [([24], {}), ([24], {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": 1}), ([3, 8], {})],
)
@pytest.mark.parametrize("has_offset", [False, True])
def test_rotary_embedding(shape, attributes, has_offset):
    def arrange(batch, tokens):
        return [batch, *shape[:-1], tokens, shape[-1]]

    def operands(batch, tokens):
        positions = np.array([tokens + 2]) if has_offset else integers(batch, tokens, low=0, high=19)
        return [floats(*arrange(batch, tokens)), positions, Weight(floats(20, 4)), Weight(floats(20, 4, seed=1))]

    dims = [arrange("b", "s"), [1] if has_offset else ["b", "s"], None, None]
    check_sizes("RotaryEmbedding", operands, dims, (2, 5), (1, 1), **attributes, **MS)


@needs_recent_onnx_runtime
@pytest.mark.parametrize("layout", [0, 1])
def test_multimodal_rotary_embedding(layout):
    operands = [floats(2, 3, 5, 20), integers(3, 2, 5, low=0, high=19), *floats(2, 20, 10)]
    check(single("MRotaryEmbedding", *operands, mrope_section=[5, 3, 2], mrope_layout=layout, **MS))


@pytest.mark.parametrize("is_bidirectional", [0, 1])
def test_relative_position_bias_has_the_buckets_of_t5(is_bidirectional):
    table, ahead = floats(32, 2), np.arange(140) - np.arange(140)[:, None]
    distance, count = (abs(ahead), 16) if is_bidirectional else (-ahead.clip(None, 0), 32)
    near = count // 2
    far = near + (np.log2(distance.clip(1) / near) / np.log2(128 / near) * near).astype(int)
    buckets = np.where(distance < near, distance, far.clip(None, count - 1)) + is_bidirectional * count * (ahead > 0)
    attributes = {"is_bidirectional": is_bidirectional, "max_distance": 128, **MS}
    graph = single("RelativePositionBias", Weight(table.T.reshape(32, 2)), np.array(140), np.array(140), **attributes)
    check_equals(graph, table[buckets].transpose(2, 0, 1)[None])


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (single("Attention", floats(1, 2, 4), floats(4, 13), num_heads=2, **MS), "width of the projection"),
        (
            single("Attention", floats(1, 2, 4), floats(4, 12), None, int32(1, 1, 1), num_heads=2, **MS),
            "1 or 2 entries",
        ),
        (single("MultiHeadAttention", floats(1, 2, 4), num_heads=2, **MS), "the keys, found none"),
        (single("MultiHeadAttention", *floats(3, 1, 2, 4), num_heads=3, **MS), "divide into 3"),
        (single("RotaryEmbedding", floats(1, 2, 4), np.array([4]), *floats(2, 5, 2), **MS), "positions from 0 to 4"),
        (group_query(2, 3, 9, 10), "past tokens from 0 to 3"),
        (group_query(2, 3, 4, 4), "lengths of rows"),
        (group_query(2, 3, 4, 1), "total_sequence_length from 2"),
        (group_query(2, 3, 4, 5, do_rotary=1), "cosines and sines"),
        (group_query(2, 3, 4, 5, sliding_window_cache=1), "sliding"),
    ],
)
def test_bad_input_names_the_node(graph, message):
    expect_failure(graph, f'(?s)"n0".*{message}')
