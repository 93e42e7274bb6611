"""Proposals for attention and the other operators of language models, with ONNX Runtime's fusions."""

import numpy as np

from random_graph import BOOL, I32, I64, need, proposes
from random_nodes import divisor, need_floats, static, weights


def split_heads(g, x):
    """Reads `x` as [batch, length, heads * head size]."""
    need_floats(x, rank=3)
    need(x.magnitude < 6 and max(x.extents[0]) * max(x.extents[1]) < 300)
    heads = divisor(g, static(x.extents[2]))
    return x.extents[0], x.extents[1], heads, x.extents[2][0] // heads


def plus(left, right):
    return tuple(a + b for a, b in zip(left, right, strict=True))


def some_length(g):
    return tuple(min(max(size, 1), 40) for size in g.extent())


def attend(g, operator, x, *operands, **parameters):
    g.add(operator, x, *operands, rounds=8, gain=20, **parameters)


def visible(g, extents, dtype):
    """A mask that leaves each query the first key."""
    return g.generate(
        extents, lambda shape, _: ((g.numbers.random(shape) < 0.7) | (np.arange(shape[-1]) == 0)).astype(dtype)
    )


@proposes("Attention")
def attention(g, x, operator):
    batch, length, heads, size = split_heads(g, x)
    shared, new, value_size = divisor(g, heads), g.choose(length, some_length(g)), g.choose(size, 3)
    operands = [g.operand([batch, new, shared * width], x.dtype) for width in (size, value_size)]
    total, past = new, {}
    if g.chance(0.4):
        old = some_length(g)
        total, widths = plus(old, new), {"past_key": size, "past_value": value_size}
        past = {name: g.operand([batch, shared, old, width], x.dtype) for name, width in widths.items()}
    extents = [g.choose(1, batch), g.choose(1, heads), length, total][g.choose(0, 2) :]
    mask = g.choose(None, visible(g, extents, BOOL), g.operand(extents, x.dtype))
    attributes = {"is_causal": g.flag(), "softcap": g.maybe(2.0), "scale": g.maybe(0.2)}
    attend(
        g,
        operator,
        x,
        *operands,
        mask,
        q_num_heads=heads,
        kv_num_heads=shared,
        outputs=1 + len(past),
        **past,
        **attributes,
    )


@proposes("com.microsoft.MultiHeadAttention")
def multi_head_attention(g, x, operator):
    batch, length, heads, size = split_heads(g, x)
    is_causal = g.flag()
    total = new = length if is_causal else some_length(g)
    operands, optional = [g.operand([batch, new, heads * size], x.dtype) for _ in range(2)], {}
    if g.chance(0.4):
        old = some_length(g)
        total = plus(old, new)
        optional = {name: g.operand([batch, heads, old, size], x.dtype) for name in ("past_key", "past_value")}
    outputs = 1 + len(optional)
    optional["bias"] = g.maybe(g.operand([3 * heads * size], x.dtype))
    optional["key_padding_mask"] = g.choose(
        None, visible(g, [batch, total], I32), g.uniform([batch], 1, min(total) + 1, I32)
    )
    optional["attention_bias"] = g.maybe(g.operand([g.choose(1, batch), heads, length, total], x.dtype))
    attend(g, operator, x, *operands, num_heads=heads, unidirectional=is_causal, outputs=outputs, **optional)


@proposes("com.microsoft.Attention")
def attention_with_projection(g, x, operator):
    batch, length, heads, size = split_heads(g, x)
    width = heads * size
    projection = weights(g, [width, 3 * width], x.dtype, width), g.operand([3 * width], x.dtype, scale=0.3)
    total, past = length, None
    if g.chance(0.3):
        old = some_length(g)
        total, past = plus(old, length), g.operand([2, batch, heads, old, size], x.dtype)
    mask = g.choose(None, visible(g, [batch, total], I32), g.uniform([batch], 1, min(total) + 1, I32))
    attend(g, operator, x, *projection, mask, past, num_heads=heads, unidirectional=g.flag(), outputs=1 + bool(past))


@proposes("com.microsoft.GroupQueryAttention")
def group_query_attention(g, x, operator):
    """A prompt, or one more token."""
    batch, length, heads, size = split_heads(g, x)
    need(size % 8 == 0)
    shared = divisor(g, heads)
    old = some_length(g) if length == g.fixed(1) else g.fixed(0)
    total = plus(old, length)
    operands = [g.operand([batch, length, shared * size], x.dtype) for _ in range(2)]
    operands += [g.operand([batch, shared, old, size], x.dtype) for _ in range(2)]
    operands.append(g.generate([batch], lambda shape, run: np.full(shape, total[run] - 1, I32), 0))
    operands.append(g.generate([], lambda shape, run: np.full(shape, total[run], I32), 0))
    if rotates := size % 16 == 0 and g.chance(0.5):
        operands += [g.uniform([max(total), size // 2], -1, 1, x.dtype) for _ in range(2)]
    attributes = {"do_rotary": int(rotates), "rotary_interleaved": g.flag(), "softcap": g.maybe(2.0)}
    attend(
        g,
        operator,
        x,
        *operands,
        num_heads=heads,
        kv_num_heads=shared,
        local_window_size=g.maybe(3),
        outputs=3,
        **attributes,
    )


@proposes("RotaryEmbedding com.microsoft.RotaryEmbedding")
def rotary_embedding(g, x, operator):
    batch, length, heads, size = split_heads(g, x)
    need(size % 2 == 0)
    rotated, places = g.choose(size, 2 * g.random.randint(1, size // 2)), max(length) + 3
    tables = {name: g.uniform([places, rotated // 2], -1, 1, x.dtype) for name in ("cos_cache", "sin_cache")}
    attributes = {"num_heads": heads, "rotary_embedding_dim": rotated, "interleaved": g.flag()}
    g.add(
        operator, x, position_ids=g.uniform([batch, length], 0, places, I64), rounds=2, gain=2, **tables, **attributes
    )


@proposes("LinearAttention com.microsoft.LinearAttention")
def linear_attention(g, x, operator):
    batch, length, heads, size = split_heads(g, x)
    need(max(length) <= 20 and x.dtype == np.float32)  # Its state has a type of its own.
    shared, rule = divisor(g, heads), g.choose("linear", "gated", "delta", "gated_delta")
    key, value = (
        g.operand([batch, length, shared * size], x.dtype, 0.4 / size**0.5),
        g.operand([batch, length, shared * 3], x.dtype),
    )
    state = g.maybe(g.operand([batch, shared, size, 3], x.dtype))
    decay = g.uniform([batch, length, shared * g.choose(1, size)], -1, 0, x.dtype) if "gated" in rule else None
    rate = g.uniform([batch, length, g.choose(1, shared)], 0, 1, x.dtype) if "delta" in rule else None
    attend(
        g,
        operator,
        x,
        key,
        value,
        state,
        decay,
        rate,
        q_num_heads=heads,
        kv_num_heads=shared,
        update_rule=rule,
        outputs=2,
    )


@proposes("CausalConvWithState com.microsoft.CausalConvWithState")
def causal_convolution(g, x, operator):
    need_floats(x, rank=3)
    (batch, channels, _), size = x.extents, g.random.randint(2, 4)
    optional = g.operand([channels], x.dtype), g.operand([batch, channels, size - 1], x.dtype)
    g.add(
        operator,
        x,
        weights(g, [channels, 1, size], x.dtype, size),
        *map(g.maybe, optional),
        activation=g.maybe("silu"),
        outputs=2,
        rounds=2,
        gain=6,
    )


@proposes("GroupedMatMul")
def grouped_matmul(g, x, operator):
    need_floats(x, rank=2)
    (rows, depth), groups, columns, transposed = x.extents, g.choose(1, 4), g.choose(1, 5, 17), g.flag()
    matrices = weights(g, [groups, *([columns, depth] if transposed else [depth, columns])], x.dtype, max(depth))
    chosen, bias = g.uniform([rows, g.choose(0, 1, 2)], 0, groups, I64), g.operand([groups, columns], x.dtype)
    g.add(operator, x, matrices, chosen, g.maybe(bias), transB=transposed, rounds=1, gain=2)


@proposes("com.microsoft.BiasGelu com.microsoft.FastGelu")
def bias_gelu(g, x, operator):
    need_floats(x)
    need(x.rank)
    g.add(operator, x, g.operand(x.extents[-1:], x.dtype), rounds=2, gain=1.5)


@proposes("com.microsoft.FusedMatMul com.microsoft.TransposeMatMul")
def fused_matmul(g, x, operator):
    need_floats(x)
    need(x.rank >= 2)
    a, b = g.flag(), g.flag()
    depth, columns = x.extents[-1 - a], g.choose(1, 5, 17)
    y = weights(g, [*g.choose([], x.extents[:-2]), *([columns, depth] if b else [depth, columns])], x.dtype, max(depth))
    g.add(operator, x, y, transA=a, transB=b, alpha=g.maybe(0.5), rounds=1, gain=2)


@proposes("com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization")
def skip_normalization(g, x, operator):
    need_floats(x, rank=3)
    gamma, beta, bias = (g.operand(x.extents[-1:], x.dtype, scale=0.5) for _ in range(3))
    skip = g.operand(x.extents[g.flag() :], x.dtype)
    g.add(
        operator,
        x,
        skip,
        gamma,
        beta=g.maybe(beta),
        bias=g.maybe(bias),
        epsilon=0.25,
        rounds=8,
        gain=4 * gamma.magnitude,
    )


@proposes("com.microsoft.EmbedLayerNormalization")
def embed(g, x, operator):
    batch, length, _, width = split_heads(g, x)
    words, segments = (g.uniform([batch, length], 0, count, I32, 0) for count in (11, 2))
    tables = [g.operand([rows, width], x.dtype) for rows in (11, max(length), 2)]
    gamma, beta = (g.operand([width], x.dtype, scale=0.5) for _ in range(2))
    mask = g.generate(
        [batch, length],
        lambda shape, _: (np.arange(shape[1]) <= g.numbers.integers(0, shape[1], (shape[0], 1))).astype(I32),
    )
    g.add(operator, words, segments, *tables, gamma, beta, mask, epsilon=0.25, outputs=2, rounds=8)


@proposes("com.microsoft.MRotaryEmbedding")
def rotary_embedding_in_sections(g, x, operator):
    batch, length, heads, size = split_heads(g, x)
    need(size % 2 == 0 and size >= 6)
    tables = [g.uniform([9 + max(length), size // 2], -1, 1, x.dtype) for _ in range(2)]
    attributes = {"num_heads": heads, "mrope_section": [size // 2 - 2, 1, 1], "mrope_layout": g.flag()}
    g.add(operator, x, g.uniform([3, batch, length], 0, 9, I64), *tables, rounds=2, gain=2, **attributes)


@proposes("com.microsoft.GatedAdd")
def gated_add(g, x, operator):
    need_floats(x, rank=3)
    g.add(operator, x, g.operand(x.extents, x.dtype), g.operand([*x.extents[:-1], 1], x.dtype), rounds=3)


@proposes("com.microsoft.GatedRMSNorm")
def gated_normalization(g, x, operator):
    *_, size = split_heads(g, x)
    g.add(
        operator, x, g.uniform([size], -1, 1, x.dtype), g.operand(x.extents, x.dtype), epsilon=0.25, rounds=4, gain=16
    )


@proposes("com.microsoft.LinearAttentionGate")
def linear_attention_gate(g, x, operator):
    need_floats(x, rank=3)
    bias, factor = (g.uniform(x.extents[-1:], -1, 0) for _ in range(2))
    need(x.dtype == bias.dtype)
    g.add(operator, x, bias, factor, g.operand(x.extents, x.dtype), outputs=2, rounds=2)


@proposes("com.microsoft.MoE")
def mixture_of_experts(g, x, operator):
    batch, length, heads, size = split_heads(g, x)
    width, experts, inner = heads * size, 4, g.choose(3, 16)
    rows = tuple(a * b for a, b in zip(batch, length, strict=True))
    router = g.generate([rows, experts], lambda shape, _: (g.numbers.random(shape).argsort() / 2).astype(x.dtype))
    up, down = weights(g, [experts, inner, width], x.dtype, width), weights(g, [experts, width, inner], x.dtype, inner)
    attributes = {"k": g.choose(1, 2), "activation_type": "relu", "normalize_routing_weights": g.flag()}
    g.add(operator, x, router, up, None, down, rounds=4, gain=4, **attributes)
