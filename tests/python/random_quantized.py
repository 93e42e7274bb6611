"""Proposals for quantised operators and narrow types.

Scales are powers of two, so that every product is exact and ties are the only roundings that could be disputed. Signed
weights have 7 bits where ONNX Runtime is the oracle, because without VNNI it saturates on wider ones.
"""

import math

import numpy as np
from onnx import TensorProto

from graphs import onnx_reference, type_code
from random_graph import DISCONTINUOUS, F32, I8, I32, I64, U8, need, proposes
from random_language import split_heads
from random_nodes import any_axis, filters, need_floats, need_little_work, static, window

# With the opset that brought each.
NARROW_FLOATS = {"FLOAT8E4M3FN": 19, "FLOAT8E4M3FNUZ": 19, "FLOAT8E5M2": 19, "FLOAT8E5M2FNUZ": 19, "FLOAT4E2M1": 23}
NARROW_INTEGERS = {"INT4": 21, "UINT4": 21, "INT16": 21, "UINT16": 21, "INT2": 25, "UINT2": 25}


def scales(g, extents=(), exponent=-4):
    return g.generate(extents, lambda shape, _: np.exp2(exponent + g.numbers.integers(0, 2, shape)).astype(F32), 0.9)


def zero_points(g, dtype, extents=()):
    return g.uniform(extents, *g.choose((0, 1), (100, 140) if dtype == U8 else (-20, 20)), dtype, 0.9)


def quantization(g, dtype, extents=(), exponent=-4):
    return scales(g, extents, exponent), zero_points(g, dtype, extents)


def codes(g, extents, dtype, bits=7):
    return g.uniform(extents, *((0, 256) if dtype == U8 else (-(2 ** (bits - 1)), 2 ** (bits - 1))), dtype, 0.8)


def quantized(g, x):
    """Codes that come from `x`, with a scale and a zero point."""
    need(not x.is_empty)
    if x.dtype in (U8, I8):
        return x, *quantization(g, x.dtype)
    need(x.dtype == F32)
    parameters = quantization(g, g.choose(U8, U8, I8))
    return g.add("QuantizeLinear", x, *parameters), *parameters


def weight_type(g, x):
    return g.choose(I8, x.dtype)


@proposes("QuantizeLinear DequantizeLinear")
def round_trip(g, x, operator):
    need(x.dtype == F32 and not x.is_empty)
    attributes, extents = {}, []
    if g.opset >= 13 and g.chance(0.6):
        axis = attributes["axis"] = any_axis(g, x)
        extents = [x.extents[axis]]
        need(min(extents[0]) > 1)
        if g.opset >= 21 and g.chance(0.5):
            size, extents = attributes.setdefault("block_size", g.choose(2, 3, 16)), x.extents
            extents[axis] = tuple(-(-length // size) for length in extents[axis])
    parameters = quantization(g, g.choose(U8, I8), extents)
    g.add("DequantizeLinear", g.add("QuantizeLinear", x, *parameters, **attributes), *parameters, **attributes)


@proposes("QuantizeLinear")
def round_trip_in_a_narrow_type(g, x, operator):
    name, since = g.random.choice(list(NARROW_INTEGERS.items()))
    need(x.dtype == F32 and g.opset >= since and not x.is_empty)
    scale = scales(g, exponent=-2)
    narrow = g.emit(operator, x, scale, output_dtype=getattr(TensorProto, name))
    g.settle(g.emit("DequantizeLinear", narrow, scale), gain=DISCONTINUOUS, oracle=onnx_reference)


@proposes("Cast")
def cast_through_a_narrow_float(g, x, operator):
    name, since = g.random.choice(list(NARROW_FLOATS.items()))
    need(x.dtype == F32 and g.opset >= since and g.specialises)
    narrow = g.emit(operator, x, to=getattr(TensorProto, name))
    g.settle(g.emit(operator, narrow, to=type_code(F32)), gain=DISCONTINUOUS, oracle=onnx_reference)


@proposes("DequantizeLinear")
def layer_between_pairs(g, x, operator):
    """The QDQ form. Its sums are small multiples of a power of two, which are exact in float too."""
    x = g.add(operator, *quantized(g, x))
    is_convolution = x.rank >= 3 and g.chance(0.6)
    need(x.rank >= 2)
    attributes = window(g, x) if is_convolution else {}
    shape = filters(g, x, attributes) if is_convolution else [static(x.extents[-1]), max(g.size(), 1)]
    axis = 1 - is_convolution
    need(math.prod(shape) / shape[axis] <= 200)
    need_little_work(x, shape[axis])
    per_channel = [shape[axis]] * (g.opset >= 13 and shape[axis] > 1 and g.flag())
    w = g.add(operator, codes(g, shape, I8, bits=8), *quantization(g, I8, per_channel, -10), axis=axis)
    y = g.add("Conv" if is_convolution else "MatMul", x, w, **attributes)
    g.add(operator, *quantized(g, g.add("Relu", y) if g.chance(0.5) else y))


@proposes("DynamicQuantizeLinear")
def quantize_dynamically(g, x, operator):
    """A range of 255/16 makes the scale exact."""
    need(x.dtype == F32 and not x.is_empty)
    low = g.choose(0, -3, -8)
    ends = np.array([low, low + 255 / 16], F32)
    inside = g.add("Clip", g.add("Reshape", x, shape=[-1]), min=ends[0], max=ends[1])
    g.add(operator, g.add("Concat", inside, g.constant(ends), axis=0), outputs=3, gain=DISCONTINUOUS)


def matrix(g, x, dtype, bits=7):
    need(x.rank >= 2)
    columns = max(g.size(), 1)
    need_little_work(x, columns)
    return codes(g, [x.extents[-1], columns], dtype, bits), g.choose([], [columns])


@proposes("MatMulInteger")
def integer_matmul(g, x, operator):
    x, _, zero = quantized(g, x)
    w, columns = matrix(g, x, g.choose(I8, U8), bits=8)
    g.add(operator, x, w, g.maybe(zero), g.maybe(zero_points(g, w.dtype, columns)), oracle=onnx_reference)


@proposes("QLinearMatMul")
def quantized_matmul(g, x, operator):
    x, *parameters = quantized(g, x)
    w, columns = matrix(g, x, weight_type(g, x))
    g.add(operator, x, *parameters, w, *quantization(g, w.dtype, columns, -9), *quantization(g, x.dtype))


@proposes("com.microsoft.QGemm")
def quantized_gemm(g, x, operator):
    need(x.rank == 2)
    x, *parameters = quantized(g, x)
    w, columns = matrix(g, x, weight_type(g, x))
    bias, result = g.maybe(g.uniform(w.extents[1:], -999, 999, I32)), g.choose((), quantization(g, x.dtype))
    g.add(operator, x, *parameters, w, *quantization(g, w.dtype, columns, -9), bias, *result)


@proposes("com.microsoft.MatMulIntegerToFloat")
def integer_matmul_to_float(g, x, operator):
    x, scale, zero = quantized(g, x)
    w, columns = matrix(g, x, weight_type(g, x))
    w_scale, w_zero = quantization(g, w.dtype, columns, -9)
    g.add(operator, x, w, scale, w_scale, zero, w_zero, g.maybe(g.operand(w.extents[1:], F32)), rounds=1)


@proposes("com.microsoft.DynamicQuantizeMatMul")
def dynamically_quantized_matmul(g, x, operator):
    need(x.dtype == F32 and x.rank == 2 and not x.is_empty and g.opset >= 11)
    ends = np.array([-4, -4 + 255 / 16], F32)
    rows = g.generate([2, x.extents[1]], lambda shape, _: np.broadcast_to(ends[:, None], shape).copy())
    x = g.add("Concat", g.add("Clip", x, min=ends[0], max=ends[1]), rows, axis=0)
    w, columns = matrix(g, x, g.choose(I8, U8))
    g.add(operator, x, w, *quantization(g, w.dtype, columns, -9), rounds=1, gain=DISCONTINUOUS)


@proposes("ConvInteger QLinearConv com.microsoft.QLinearConv")
def quantized_convolution(g, x, operator):
    x, scale, zero = quantized(g, x)
    attributes = window(g, x)
    shape = filters(g, x, attributes)
    w = codes(g, shape, weight_type(g, x))
    if operator == "ConvInteger":
        return g.add(operator, x, w, g.maybe(zero), g.maybe(zero_points(g, w.dtype)), **attributes)
    parameters = scales(g, g.choose([], shape[:1]), -10), zero_points(g, w.dtype), *quantization(g, x.dtype)
    return g.add(operator, x, scale, zero, w, *parameters, g.maybe(g.uniform(shape[:1], -999, 999, I32)), **attributes)


def without_ties(g, dtype):
    """For a result: an odd multiple of 2^-8, so that no multiple of 2^-8 lies midway between two codes."""
    return g.constant(np.float32(g.choose(3, 5, 7) / 256)), zero_points(g, dtype)


@proposes("com.microsoft.QLinearAdd com.microsoft.QLinearMul")
def quantized_binary(g, x, operator):
    x, *parameters = quantized(g, x)
    y = codes(g, x.extents[g.random.randint(0, x.rank) :], x.dtype)
    g.add(operator, x, *parameters, y, *quantization(g, x.dtype), *without_ties(g, x.dtype))


@proposes("com.microsoft.QLinearLeakyRelu com.microsoft.QLinearSigmoid")
def quantized_activation(g, x, operator):
    x, *parameters = quantized(g, x)
    g.add(operator, x, *parameters, *without_ties(g, x.dtype), alpha=0.25)


@proposes("com.microsoft.QLinearConcat")
def quantized_concat(g, x, operator):
    x, *parameters = quantized(g, x)
    other = codes(g, x.extents, x.dtype), *quantization(g, x.dtype)
    g.settle(g.emit(operator, *without_ties(g, x.dtype), x, *parameters, *other, axis=any_axis(g, x)))


@proposes("com.microsoft.QLinearWhere")
def quantized_where(g, x, operator):
    x, *parameters = quantized(g, x)
    other = codes(g, x.extents, x.dtype), *quantization(g, x.dtype)
    g.add(operator, g.operand(x.extents, np.dtype(bool)), x, *parameters, *other, *without_ties(g, x.dtype))


@proposes("com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool")
def quantized_pool(g, x, operator):
    """Windows have odd sizes, since the mean of an even number of codes can be a tie."""
    x, *parameters = quantized(g, x)
    need(x.rank == 4)
    if "Global" in operator:
        need(all(size % 2 for extent in x.extents[2:] for size in extent))
    attributes = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [g.choose(1, 2)] * 2, "count_include_pad": 1}
    g.add(operator, x, *parameters, parameters[0], zero_points(g, x.dtype), channels_last=0, **attributes)


@proposes("com.microsoft.MatMulNBits")
def packed_matmul(g, x, operator):
    need_floats(x)
    need(x.rank >= 2 and x.dtype == F32)
    depth, columns, bits, size = static(x.extents[-1]), max(g.size(), 1), g.choose(4, 4, 8), g.choose(16, 32, 64)
    need_little_work(x, columns)
    blocks = -(-depth // size)
    packed = g.uniform([columns, blocks, size * bits // 8], 0, 256, U8, 1)
    zeros = g.maybe(g.uniform([columns, -(-blocks * bits // 8)], 0, 256, U8, 1))
    attributes = {
        "K": depth,
        "N": columns,
        "bits": bits,
        "block_size": size,
        "bias": g.maybe(g.operand([columns], F32)),
    }
    g.add(operator, x, packed, scales(g, [columns, blocks], -bits - 3), zeros, rounds=2, gain=4, **attributes)


@proposes("com.microsoft.GatherBlockQuantized")
def packed_gather(g, x, operator):
    need(x.rank <= 2)
    rows, blocks, bits = g.choose(1, 7), g.choose(1, 2, 4), g.choose(4, 8)
    table = g.uniform([rows, blocks * 2 * bits], 0, 256, U8, 1)
    indices = g.uniform(x.extents, -rows, rows, I64, 0)
    g.add(operator, table, indices, scales(g, [rows, blocks]), bits=bits, block_size=16, gather_axis=0, quantize_axis=1)


@proposes("Pack Unpack")
def pack_and_unpack(g, x, operator):
    need(x.rank)
    axis, bits = any_axis(g, x), g.random.randint(1, 8)
    form = g.choose({"bits": bits}, {"radix": 2**bits + (bits < 8), "group_size": 3}) | {"axis": axis}
    word = g.choose(TensorProto.UINT8, TensorProto.UINT32 if bits == 1 else TensorProto.UINT8)
    packed = g.add("Pack", g.uniform(x.extents, 0, 2**bits, U8, 0), output_type=word, **form)
    g.add("Unpack", packed, g.generate([], lambda _, run: np.array(x.extents[axis][run]), 0), **form)


@proposes("DequantizePacked")
def unpack_blocks(g, x, operator):
    """Formats whose blocks are a float16 scale and then codes."""
    name, code_bytes = g.choose(("gguf:q4_0", 16), ("gguf:q5_0", 20), ("gguf:q8_0", 32), ("gguf:iq4_nl", 16))
    rows, blocks = g.choose(1, 3), g.choose(1, 2)

    def make(*_):
        factors = (g.numbers.integers(-8, 8, (rows * blocks, 1)) / 64).astype("f2").view(U8)
        return np.hstack([factors, g.numbers.integers(0, 256, (rows * blocks, code_bytes), U8)]).ravel()

    g.add(operator, g.generate([1], make), format=name, shape=[rows, 32 * blocks], output_dtype=type_code(F32))


@proposes("com.microsoft.QuantizeLinear com.microsoft.DequantizeLinear")
def round_trip_in_sixteen_bits(g, x, _):
    need(x.dtype == F32 and not x.is_empty)
    parameters = quantization(g, np.dtype(g.choose("i2", "u2")) if g.chance(0.5) else U8)
    g.add("com.microsoft.DequantizeLinear", g.add("com.microsoft.QuantizeLinear", x, *parameters), *parameters)


@proposes("com.microsoft.MatMulInteger16")
def wide_integer_matmul(g, x, operator):
    need(x.dtype == np.int16 and not x.is_empty)
    g.add(operator, x, matrix(g, x, x.dtype)[0])


@proposes("com.microsoft.MatMulBnb4")
def matmul_by_table(g, x, operator):
    need(x.rank >= 2 and x.dtype == F32 and not x.is_empty)
    depth, columns, size = static(x.extents[-1]), max(g.size(), 1), g.choose(16, 64)
    need_little_work(x, columns)
    packed, largest = g.uniform([-(-depth * columns // 2)], 0, 256, U8, 1), scales(g, [-(-depth * columns // size)], -3)
    g.add(operator, x, packed, largest, K=depth, N=columns, block_size=size, quant_type=g.flag(), rounds=2, gain=4)


@proposes("com.microsoft.QAttention")
def quantized_attention(g, x, operator):
    batch, length, heads, size = split_heads(g, x)
    x, scale, zero = quantized(g, x)
    w = codes(g, [heads * size, 3 * heads * size], weight_type(g, x))
    w_scale, w_zero = quantization(g, w.dtype, exponent=-11)
    bias, mask = g.operand(w.extents[1:], F32), g.maybe(g.uniform([batch], 1, min(length) + 1, I32))
    g.add(operator, x, w, bias, scale, w_scale, mask, zero, w_zero, num_heads=heads, unidirectional=g.flag(), rounds=16)


@proposes("com.microsoft.QEmbedLayerNormalization")
def quantized_embedding(g, x, operator):
    batch, length, _, width = split_heads(g, x)
    words, segments = (g.uniform([batch, length], 0, count, I32, 0) for count in (11, 2))
    tables = [codes(g, shape, U8) for shape in ([11, width], [max(length), width], [2, width], [width], [width])]
    factors, zeros = zip(*(quantization(g, U8, exponent=-7) for _ in tables), strict=True)
    g.add(operator, words, segments, *tables, None, *factors, *zeros, epsilon=0.25, outputs=2, rounds=8)
