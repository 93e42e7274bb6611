"""Quantising, dequantising and packing."""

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
    expect_failure,
    floats,
    integers,
    onnx_reference,
    single,
    type_code,
)

INTEGER_CODES = [
    np.uint8,
    np.int8,
    np.uint16,
    np.int16,
    ml_dtypes.uint4,
    ml_dtypes.int4,
    ml_dtypes.uint2,
    ml_dtypes.int2,
]
FLOAT8_CODES = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]


def scales(*shape):
    return np.abs(floats(*shape, seed=1)) / 50 + np.float32(0.001)


def round_trip(x, scale, zero_point, dims=None, opset=25, saturate=None, **attributes):
    graph = Graph(opset)
    scale, zero_point = graph.name_of(scale), graph.name_of(zero_point)
    codes = graph.add("QuantizeLinear", graph.input(x, dims), scale, zero_point, saturate=saturate, **attributes)
    graph.add("DequantizeLinear", codes, scale, zero_point, **attributes)
    return graph


@pytest.mark.parametrize("dtype", INTEGER_CODES)
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((5,), {"axis": -2}),
        ((3, 5, 3), {"axis": 2, "block_size": 16}),
        ((2, 5, 37), {"axis": 0, "block_size": 2}),
    ],
)
def test_each_granularity_rounds_and_saturates(dtype, shape, attributes):
    zero_point = integers(*shape, low=0, high=1).astype(dtype)
    check(round_trip(floats(3, 5, 37) * 3, scales(*shape), Weight(zero_point), **attributes), oracle=onnx_reference)


@pytest.mark.parametrize("dtype", [*FLOAT8_CODES, ml_dtypes.float4_e2m1fn])
@pytest.mark.parametrize("saturate", [0, 1])
def test_narrow_floats_are_not_rounded_to_integers(dtype, saturate):
    x = np.concatenate([floats(30), floats(30) * 1e3, np.float32([1e9, -1e9])])
    check(round_trip(x, np.float32(0.5), Weight(np.zeros((), dtype)), saturate=saturate), oracle=onnx_reference)


def test_scales_may_be_powers_of_two_or_integers():
    powers = Weight(np.float32([0.5, 4]).astype(ml_dtypes.float8_e8m0fnu))
    x = np.float32([[3, 30], [-1.25, 6]])
    check_equals(
        single("QuantizeLinear", x, powers, opset=25, output_dtype=type_code("i1")), np.int8([[6, 8], [-2, 2]])
    )
    graph = single("DequantizeLinear", np.int8([[6, 8]]), powers, opset=25, output_dtype=type_code("f2"))
    check_equals(graph, np.float16([[3, 32]]))
    check_equals(single("QuantizeLinear", np.int32([5, 7, 900]), np.int32(2), opset=25), np.uint8([2, 4, 255]))


@pytest.mark.parametrize(("opset", "domain"), [(10, ""), (13, ""), (13, "com.microsoft")])
def test_halves_round_to_even_before_the_zero_point_is_added(opset, domain):
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e9, -1e9])
    check(round_trip(x, np.float32([1]), np.int8(3), opset=opset, domain=domain))


def test_blocks_follow_symbolic_sizes():
    def operands(rows, columns):
        blocks = -(-columns // 4)
        return [integers(rows, columns, dtype=np.int8), scales(rows, blocks), integers(rows, blocks, dtype=np.int8)]

    dims = [["r", "c"], ["r", "b"], ["r", "b"]]
    check_sizes("DequantizeLinear", operands, dims, (3, 10), (1, 4), (2, 33), opset=21, block_size=4)


def test_equal_parameters_still_need_the_right_shape():
    x, ones = floats(2, 3), np.ones(4, np.float32)
    expect_failure(single("QuantizeLinear", x, Weight(ones)), r"the scale \(input 1\) to have shape \[3\], found \[4\]")
    graph = single("QuantizeLinear", x, Weight(ones[None]), opset=21, block_size=2)
    expect_failure(graph, r"the scale to have shape \[2, 2\], found \[1, 4\]")


def test_dynamic_quantization_includes_zero_in_the_range():
    graph = Graph()
    graph.add("DynamicQuantizeLinear", graph.input(floats(3, 50), ["rows", "columns"]), outputs=3)
    positive = np.abs(floats(2, 7)) + 1
    check(graph, [positive], [-positive], [np.zeros((1, 1), np.float32)])
    for target in TARGETS:
        codes, scale, zero_point = graph.session(target).run(None, {"x0": floats(0, 4)})
        assert (codes.shape, scale, zero_point) == ((0, 4), 1, 0)


@pytest.mark.parametrize("word", [np.uint8, np.uint32])
@pytest.mark.parametrize(
    "attributes",
    [{"bits": bits} for bits in (1, 3, 4, 7, 8)]
    + [{"radix": radix, "group_size": size} for radix, size in [(3, 5), (5, 3), (3, 39), (256, 4), (2, 62), (7, 12)]],
)
def test_packed_codes_unpack_again(word, attributes):
    def codes(*shape):
        return integers(*shape, low=0, high=attributes.get("radix", 2 ** attributes.get("bits", 0)) - 1, dtype=np.uint8)

    graph = Graph(29)
    words = graph.add("Pack", graph.input(codes(83, 2), ["n", 2]), axis=0, output_type=type_code(word), **attributes)
    again = graph.add("Unpack", words, np.int64(83), axis=0, **attributes)
    check(graph, *([codes(n, 2), np.array(n)] for n in (0, 1)), outputs=[words, again], oracle=onnx_reference)


GGUF_BLOCKS = {
    "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36),
    "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210),
    "q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66),
    "mxfp4": (32, 17), "nvfp4": (64, 36), "q1_0": (128, 18), "q2_0": (64, 18),
}  # fmt: skip


@pytest.mark.parametrize("name", GGUF_BLOCKS)
def test_gguf_blocks_decode_exactly(name):
    elements, size = GGUF_BLOCKS[name]
    blocks = integers(256, size, low=0, high=255, dtype=np.uint8)
    blocks[:, 0] = np.arange(256)  # Every scale of the formats whose scale is a byte.
    graph = single("DequantizePacked", blocks.ravel(), opset=29, format=f"gguf:{name}", shape=[128, 2 * elements])
    (expected,) = onnx_reference(graph.model(), graph.feeds)
    for target in TARGETS:
        np.testing.assert_array_equal(graph.session(target).run(None, graph.feeds)[0], expected, target)


BYTES = np.zeros(18, np.uint8)


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "message"),
    [
        ("QuantizeLinear", [floats(2), floats(2)], {}, "an axis of a tensor of 1 dimensions, found 1"),
        ("QuantizeLinear", [floats(2), floats(), floats()], {}, "integers or floats of at most 8 bits, found f32"),
        ("DequantizeLinear", [BYTES, floats(), np.int8(0)], {}, "zero point .* to have type u8, found i8"),
        ("Pack", [BYTES], {"bits": 9}, "from 1 to 8 bits, found 9"),
        ("Pack", [BYTES], {"bits": 2, "radix": 4}, 'either "bits", or "radix" and "group_size"'),
        ("Pack", [BYTES], {"radix": 2, "group_size": 2**62}, "found radix 2 and group_size"),
        ("Unpack", [BYTES, np.int64(5)], {"bits": 4}, "number of words in a row"),
        ("Unpack", [BYTES, np.int64(-1)], {"bits": 4}, "the count"),
        ("DequantizePacked", [BYTES], {"format": "gguf:iq2_s", "shape": [256]}, 'found "gguf:iq2_s"'),
        ("DequantizePacked", [BYTES], {"format": "gguf:q4_0", "shape": [2, 16]}, "whole blocks of 32 elements"),
        ("DequantizePacked", [BYTES], {"format": "gguf:q4_0", "shape": [64]}, r"shape \[36\], found \[18\]"),
    ],
)
def test_bad_nodes_are_refused(operator, operands, attributes, message):
    expect_failure(single(operator, *operands, opset=29, **attributes), message)
