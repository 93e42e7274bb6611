"""Operators that compute on quantised tensors."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from graphs import (
    TARGETS,
    Graph,
    Weight,
    check,
    check_equals,
    check_sizes,
    codes,
    expect_failure,
    floats,
    integers,
    onnx_reference,
    onnx_runtime,
    single,
)

MICROSOFT = {"domain": "com.microsoft"}
BYTE_TYPES = [np.uint8, np.int8]
BYTE_PAIRS = list(itertools.product(BYTE_TYPES, repeat=2))


def small_codes(dtype, *shape, seed=0):
    """Weights with which ONNX Runtime's sums do not saturate on any CPU."""
    return codes(dtype, *shape, seed=seed) // dtype(2)


def scales(*shape, around=0.02, seed=0):
    return np.float32(around * (1 + np.abs(floats(*shape, seed=seed))))


def quantized(dtype, *shape, seed=0):
    return [codes(dtype, *shape, seed=seed), scales(seed=seed), codes(dtype, seed=seed + 1)]


def centered(array, zero_point):
    return array.astype(np.int32) - zero_point.astype(np.int32)


def check_codes(graph, oracle=onnx_runtime):
    """The order of float operations is open, so a value that is nearly a tie may round the other way."""
    (expected,) = oracle(graph.model(), graph.feeds)
    assert len(np.unique(expected)) > 2
    for target in TARGETS:
        (found,) = graph.session(target).run(None, graph.feeds)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        steps = np.abs(centered(found, expected))
        assert steps.max() <= 1, target
        assert steps.mean() <= 0.01, target


@pytest.mark.parametrize(("left", "right"), BYTE_PAIRS)
def test_integer_products_are_exact_at_any_size(left, right):
    def operands(batch, rows):
        weights = [Weight(codes(right, 67, 19)), codes(left, batch, rows, 1), Weight(codes(right, 19))]
        return [codes(left, batch, rows, 67), *weights]

    def product(model, feeds):
        a, a_zero_point = feeds.values()
        return [centered(a, a_zero_point) @ centered(codes(right, 67, 19), codes(right, 19))]

    dims = [["batch", "rows", 67], None, ["batch", "rows", 1], None]
    check_sizes("MatMulInteger", operands, dims, (2, 9), (1, 1), (3, 0), oracle=product)


def test_a_vector_of_zero_points_goes_with_rows_on_the_left():
    a, b, rows, columns = codes(np.uint8, 4, 4), codes(np.int8, 4, 4), codes(np.uint8, 4), codes(np.int8, 4, seed=1)
    check_equals(single("MatMulInteger", a, b, rows, columns), centered(a, rows[:, None]) @ centered(b, columns))


def test_products_of_16_bits_wrap():
    a, b = codes(np.int16, 3, 40), codes(np.int16, 40, 5)
    check(single("MatMulInteger16", a, b, **MICROSOFT))
    a, b = a.view(np.uint16), b.view(np.uint16)
    check_equals(single("MatMulInteger16", a, b, **MICROSOFT), a.astype(np.uint32) @ b.astype(np.uint32))


@pytest.mark.parametrize(
    ("left", "left_scale", "right", "right_scale"),
    [
        ((6, 20), (6,), (20, 7), (7,)),
        ((2, 6, 20), (2, 6, 1), (2, 20, 7), (2, 1, 7)),
        ((20,), (), (3, 20, 7), (3, 1, 7)),
        ((3, 6, 20), (3, 6, 1), (20,), (1,)),
    ],
)
def test_scales_of_rows_and_columns(left, left_scale, right, right_scale):
    a = [codes(np.uint8, *left), scales(*left_scale), codes(np.uint8, *left_scale)]
    b = [codes(np.int8, *right), scales(*right_scale, seed=1), codes(np.int8, *right_scale)]
    rows = [x[:, None] if left_scale == (6,) else x for x in a[1:]]
    real = (centered(a[0], rows[1]) * rows[0].astype("f8")) @ (centered(b[0], b[2]) * b[1].astype("f8"))
    expected = np.clip(np.rint(real / 4) + 3, -128, 127).astype(np.int8)
    check_codes(single("QLinearMatMul", *a, *b, np.float32(4), np.int8(3)), lambda model, feeds: [expected])


def test_products_of_float8_are_not_rounded_to_integers():
    dtype = ml_dtypes.float8_e4m3fn
    one, zero = np.float32(1), Weight(np.zeros((), dtype))
    a, b = np.float32([[0.5, 0.25], [400, 400]]).astype(dtype), np.float32([[1.5], [2]]).astype(dtype)
    graph = Graph(21)
    product = graph.add("QLinearMatMul", Weight(a), one, zero, Weight(b), one, zero, np.float32(2), zero)
    graph.add("DequantizeLinear", product, one)
    check_equals(graph, np.float32([[0.625], [448]]))


@pytest.mark.parametrize(("left", "right"), BYTE_PAIRS)
def test_padding_stands_for_the_zero_point(left, right):
    x, w, zero_points = codes(left, 2, 4, 7, 6), codes(right, 6, 2, 3, 3), [codes(left), codes(right, 6)]
    attributes = {"group": 2, "pads": [1, 2, 0, 1], "strides": [2, 1]}
    real = [centered(x, zero_points[0]), centered(w, zero_points[1][:, None, None, None])]
    graph = single("Conv", *map(np.float64, real), **attributes)
    expected = onnx_reference(graph.model(), graph.feeds)[0].astype(np.int32)
    check_equals(single("ConvInteger", x, Weight(w), *zero_points, **attributes), expected)


@pytest.mark.parametrize(("left", "right"), [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)])
@pytest.mark.parametrize("attributes", [{"auto_pad": "SAME_LOWER"}, {"channels_last": 1, **MICROSOFT}])
def test_convolution_scales_each_channel(left, right, attributes):
    kernel = [small_codes(right, 5, 6, 3, 2), scales(5), np.zeros(5, right)]
    result = [np.float32(1), left(9), integers(5, low=-9999, high=9999, dtype=np.int32)]
    check_codes(single("QLinearConv", *quantized(left, 2, 6, 7, 6), *map(Weight, kernel + result), **attributes))


@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (1, 1)])
def test_gemm_gives_floats_or_codes(trans_a, trans_b):
    weights = small_codes(np.int8, 30, 9)
    b = [Weight(weights.T if trans_b else weights), scales(9), small_codes(np.int8, 9)]
    operands = [*quantized(np.uint8, *((30, 8) if trans_a else (8, 30))), *b, integers(8, 1, dtype=np.int32) * 99]
    attributes = {"transA": trans_a, "transB": trans_b, "alpha": 0.7, **MICROSOFT}
    check(single("QGemm", *operands, **attributes))
    check_codes(single("QGemm", *operands, np.float32(0.9), np.uint8(120), **attributes))


@pytest.mark.parametrize("dtype", BYTE_TYPES)
def test_integer_products_to_floats(dtype):
    weights, zero_points, bias = Weight(small_codes(dtype, 30, 9)), small_codes(dtype, 9), floats(9)
    a, scale, zero_point = quantized(np.uint8, 2, 5, 30)
    check(single("MatMulIntegerToFloat", a, weights, scale, scales(9), zero_point, zero_points, bias, **MICROSOFT))
    check(single("MatMulIntegerToFloat", a, weights, scale, scales(), **MICROSOFT))
    check(single("DynamicQuantizeMatMul", floats(2, 5, 30), weights, scales(9), zero_points, bias, **MICROSOFT))


@pytest.mark.parametrize("dtype", BYTE_TYPES)
@pytest.mark.parametrize(
    ("operator", "shapes", "attributes"),
    [
        ("QLinearAdd", [(3, 1, 20), (5, 20)], {}),
        ("QLinearMul", [(3, 5, 20), (5, 1)], {}),
        ("QLinearSigmoid", [(300,)], {}),
        ("QLinearLeakyRelu", [(300,)], {"alpha": 0.3}),
        ("QLinearGlobalAveragePool", [(4, 9, 2, 3)], {}),
        ("QLinearGlobalAveragePool", [(4, 2, 3, 9)], {"channels_last": 1}),
        ("QLinearAveragePool", [(2, 3, 7, 8)], {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "ceil_mode": 1}),
        ("QLinearAveragePool", [(2, 7, 8, 3)], {"kernel_shape": [3, 3], "strides": [2, 2], "channels_last": 1}),
    ],
)
def test_wrappers_of_float_operators(dtype, operator, shapes, attributes):
    operands = [x for seed, shape in enumerate(shapes) for x in quantized(dtype, *shape, seed=seed)]
    check_codes(single(operator, *operands, np.float32(0.043), dtype(77), **attributes, **MICROSOFT))


@pytest.mark.parametrize(
    ("operator", "attributes", "compute"),
    [
        ("QLinearReduceMean", {"axes": [0, -1], "keepdims": 0}, lambda x: x.mean((0, 2))),
        ("QLinearSoftmax", {"opset": 13}, lambda x: np.exp(x) / np.exp(x).sum(2, keepdims=True)),
        ("QLinearSoftmax", {"opset": 11, "axis": 1}, lambda x: np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)),
        ("QLinearSoftmax", {"opset": 11}, lambda x: np.exp(x) / np.exp(x).sum(2, keepdims=True)),
    ],
)
def test_wrappers_of_reductions(operator, attributes, compute):
    x, scale = codes(np.int8, 4, 9, 5), np.float32(1 / 256)
    expected = np.clip(np.rint(compute(x * 0.02) / scale) - 128, -128, 127).astype(np.int8)
    graph = Graph()
    graph.add(
        operator, x, Weight(np.float32(0.02)), None, Weight(scale), Weight(np.int8(-128)), **attributes, **MICROSOFT
    )
    check_codes(graph, lambda model, feeds: [expected])


@pytest.mark.parametrize("operator", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("shapes", [[(256, 1), (256,)], [(256,), (256, 1)]])
def test_every_pair_of_codes_rounds_as_in_onnx_runtime(operator, shapes):
    """These scales leave many results next to a tie, where the order of rounding decides."""
    a, b = (np.arange(256, dtype=np.uint8).reshape(shape) for shape in shapes)
    parameters = [
        [Weight(np.float32(scale)), Weight(np.uint8(zero))] for scale, zero in [(0.1, 91), (0.35, 140), (0.3, 7)]
    ]
    check(single(operator, a, *parameters[0], b, *parameters[1], *parameters[2], **MICROSOFT))


def test_concat_and_where_requantize_each_part():
    first, second, result = (
        quantized(np.uint8, 4, 30),
        quantized(np.uint8, 1, 30, seed=1),
        [scales(seed=2), np.uint8(99)],
    )
    check_codes(single("QLinearConcat", *result, *first, *second, axis=0, **MICROSOFT))
    check_codes(single("QLinearWhere", floats(4, 1) > 0, *first, *second, *result, **MICROSOFT))


def test_attention_after_an_integer_projection():
    x, scale, zero_point = quantized(np.uint8, 2, 5, 16)
    weights = [Weight(small_codes(np.int8, 16, 48)), floats(48), scale, scales(48, around=0.001)]
    rest = [np.int32([5, 3]), zero_point, small_codes(np.int8, 48), floats(2, 2, 4, 3, 4)]
    check(single("QAttention", x, *weights, *rest[:3], num_heads=4, **MICROSOFT))
    check(single("QAttention", x, *weights, None, *rest[1:], outputs=2, num_heads=4, unidirectional=1, **MICROSOFT))


@pytest.mark.parametrize(
    ("dtype", "each", "direction"), [(np.uint8, (1,), "reverse"), (np.int8, (2, 20), "bidirectional")]
)
def test_lstm_quantizes_its_input_and_each_state(dtype, each, direction):
    count, zero_point = each[0], Weight(np.full(each, 64 if dtype == np.uint8 else 0, dtype))
    weights = [Weight(small_codes(dtype, count, 7, 20)), Weight(small_codes(dtype, count, 5, 20)), floats(count, 40)]
    parameters = [Weight(scales(*each, around=0.005)), zero_point, Weight(scales(*each, around=0.007)), zero_point]

    def operands(time, batch):
        return [floats(time, batch, 7), *weights, None, floats(count, batch, 5), None, None, *parameters]

    dims = [["time", "batch", 7], None, None, [count, 40], None, [count, "batch", 5], *[None] * 6]
    attributes = {"outputs": 3, "hidden_size": 5, "direction": direction, **MICROSOFT}
    check_sizes("DynamicQuantizeLSTM", operands, dims, (4, 3), (1, 1), **attributes)


@pytest.mark.parametrize("has_segments", [False, True])
def test_embeddings_are_dequantized_and_normalized(has_segments):
    tensors = [quantized(np.uint8, *shape, seed=i) for i, shape in enumerate([(9, 8), (6, 8), (2, 8), (8,), (8,)])]
    ids = [integers(2, 5, low=0, high=high, dtype=np.int32) for high in (8, 1)]
    if not has_segments:
        ids[1], tensors[2] = None, [None] * 3
    tables, table_scales, zero_points = zip(*tensors, strict=True)
    mask = np.int32([[1, 1, 1, 0, 0], [1] * 5])
    check(single("QEmbedLayerNormalization", *ids, *tables, mask, *table_scales, *zero_points, outputs=2, **MICROSOFT))


@pytest.mark.parametrize(
    ("bits", "zero_points", "dtype"),
    [
        *itertools.product([2, 4, 8], [None, "packed"], [np.float32]),
        (4, "float", np.float32),
        (4, "packed", np.float16),
    ],
)
def test_block_quantized_weights_with_a_partial_block(bits, zero_points, dtype):
    given = {None: None, "packed": Weight(codes(np.uint8, 19, -(-3 * bits // 8))), "float": Weight(floats(19, 3))}
    weights = [Weight(codes(np.uint8, 19, 3, 4 * bits)), Weight(scales(57).astype(dtype)), given[zero_points]]

    def operands(*shape):
        return [floats(*shape, 77, dtype=dtype), *weights, None, Weight(floats(19, dtype=dtype))]

    attributes = {"N": 19, "K": 77, "bits": bits, "block_size": 32, **MICROSOFT}
    check_sizes("MatMulNBits", operands, [["b", "s", 77], *[None] * 5], (2, 5), (1, 1), (1, 0), **attributes)


def test_columns_may_name_their_blocks_and_weights_may_be_left_out():
    attributes = {"N": 5, "K": 64, "block_size": 16, **MICROSOFT}
    x, groups = floats(3, 64), integers(64, low=0, high=3, dtype=np.int32)
    weights, zero_points = codes(np.uint8, 5, 4, 8), codes(np.uint8, 5, 2)
    check(single("MatMulNBits", x, weights, scales(5, 4), None, groups, **attributes))
    # ONNX Runtime overlooks packed zero points here, so it gets the same ones as floats.
    unpacked = np.float32(np.stack([zero_points & 15, zero_points >> 4], -1).reshape(5, 4))
    plain = single("MatMulNBits", x, weights, scales(5, 4), unpacked, groups, **attributes)
    packed = single("MatMulNBits", x, weights, scales(5, 4), zero_points, groups, **attributes)
    check_equals(packed, *onnx_runtime(plain.model(), plain.feeds))
    omitted = single("MatMulNBits", x, codes(np.uint8, 0, 4, 8), scales(0, 4), None, None, floats(5), **attributes)
    check_equals(omitted, np.tile(floats(5), (3, 1)))


@pytest.mark.parametrize(("quant_type", "columns"), [(0, 32), (1, 32), (1, 21)])
def test_weights_of_bitsandbytes(quant_type, columns):
    weights = [Weight(codes(np.uint8, (7 * columns + 1) // 2)), Weight(scales(-(-7 * columns // 16), around=1))]
    attributes = {"N": 7, "K": columns, "block_size": 16, "quant_type": quant_type, **MICROSOFT}
    identity = single("MatMulBnb4", np.eye(columns, dtype=np.float32), *weights, **attributes)
    check(identity)
    (transposed,) = onnx_runtime(identity.model(), identity.feeds)
    check_equals(
        single("MatMulBnb4", floats(2, 3, 7), *weights, transB=0, **attributes), floats(2, 3, 7) @ transposed.T
    )


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_rows_of_packed_bytes_are_gathered(bits, has_zero_points):
    zero_points = Weight(codes(np.uint8, 9, -(-3 * bits // 8))) if has_zero_points else None
    table, indices = Weight(codes(np.uint8, 9, 6 * bits)), integers(2, 4, low=-9, high=8)
    attributes = {"bits": bits, "block_size": 16, **MICROSOFT}
    check(single("GatherBlockQuantized", table, indices, Weight(scales(9, 3)), zero_points, **attributes))


@pytest.mark.parametrize("dtype", [ml_dtypes.uint4, ml_dtypes.int4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (0, 0), (-1, 1)])
def test_any_axis_of_four_bit_codes_is_gathered(dtype, gather_axis, quantize_axis):
    blocks = (20, 3) if quantize_axis else (2, 34)
    zero_points = Weight(codes(dtype, *blocks)) if gather_axis else None
    operands = [Weight(codes(dtype, 20, 34)), np.int32([[19, -1, 3]]), Weight(np.float16(scales(*blocks))), zero_points]
    attributes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16, **MICROSOFT}
    check(single("GatherBlockQuantized", *operands, opset=21, **attributes))


def test_float8_rows_share_a_scale_and_are_zero_out_of_range():
    table = floats(3, 5).astype(ml_dtypes.float8_e4m3fn)
    graph = single(
        "GatherBlockQuantized", Weight(table), np.int64([2, 3, -4]), np.float32([[2]]), block_size=0, **MICROSOFT
    )
    check_equals(graph, np.float32(table[2]) * np.float32([[2], [0], [0]]))


MATRIX = quantized(np.uint8, 4, 4)
BLOCKS = {"N": 4, "K": 16, "block_size": 16, **MICROSOFT}
PACKED = [floats(16), codes(np.uint8, 4, 1, 8), scales(4)]


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "message"),
    [
        ("MatMulInteger", [MATRIX[0], floats(4, 4)], {}, "codes"),
        ("MatMulInteger", [MATRIX[0], MATRIX[0], codes(np.uint8, 3)], {}, r"shape \[4\], found \[3\]"),
        ("QLinearMatMul", [MATRIX[0], scales(1, 4), MATRIX[2], *MATRIX, *MATRIX[1:]], {}, "scales along the sum"),
        ("QLinearAdd", MATRIX, MICROSOFT, "expected input 3, found none"),
        ("QLinearAdd", [*MATRIX, *MATRIX, scales(2)], MICROSOFT, r"one element as the scale \(input 6\)"),
        ("QLinearConcat", [*MATRIX[1:], *MATRIX, MATRIX[0]], {"axis": 0, **MICROSOFT}, "three for each part"),
        ("MatMulNBits", PACKED, {**BLOCKS, "bits": 3}, "2, 4 or 8 bits, found 3"),
        ("MatMulNBits", PACKED, {**BLOCKS, "N": 5}, r"packed weights to fill shape \[5, 8\], found \[4, 1, 8\]"),
        ("MatMulNBits", PACKED, {**BLOCKS, "block_size": 0}, "power of two"),
        ("MatMulNBits", [*PACKED, None, np.ones(16, np.int32)], BLOCKS, "out of range"),
        ("MatMulBnb4", PACKED, {**BLOCKS, "quant_type": 2}, "quant_type"),
    ],
)
def test_bad_nodes_are_refused(operator, operands, attributes, message):
    expect_failure(single(operator, *operands, **attributes), message)
