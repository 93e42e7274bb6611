"""StableHLO's structural ops in the forms that JAX does not write, and their diagnostics."""

import re

import numpy as np
import pytest

import tegula

SPELLINGS = {"float32": "f32", "float16": "f16", "int32": "i32", "int8": "i8", "uint8": "ui8", "bool": "i1"}
SPELLINGS |= {"complex64": "complex<f32>"}


def numbers(*shape, dtype=np.float32):
    return np.asarray(np.random.default_rng(len(shape) + sum(shape)).integers(-4, 5, shape)).astype(dtype)


def integers(*entries):
    return np.array(entries, np.int32)


def type_of(array, is_dynamic=False):
    extents = "".join("?x" if is_dynamic else f"{extent}x" for extent in array.shape)
    return f"tensor<{extents}{SPELLINGS[array.dtype.name]}>"


def region(name, element, count=2, result=None):
    scalar, result = f"tensor<{element}>", f"tensor<{result or element}>"
    attributes = "{comparison_direction = #stablehlo<comparison_direction GE>}" if name == "compare" else ""
    return f"""{{ ^bb0({", ".join(f"%e{i}: {scalar}" for i in range(count))}):
      %r = "stablehlo.{name}"(%e0, %e1) {attributes} : ({scalar}, {scalar}) -> {result}
      stablehlo.return %r : {result} }}"""


def program(name, attributes, operands, results, is_dynamic=False):
    """One op. `attributes` is what stands between its operands and its type."""
    types = [type_of(array, is_dynamic) for array in operands]
    arguments = [f"%a{i}" for i in range(len(operands))]
    parameters = ", ".join(map(": ".join, zip(arguments, types, strict=True)))
    outputs = ", ".join(type_of(array, is_dynamic) for array in results)
    names = ", ".join(f"%y{i}" for i in range(len(results)))
    return f"""func.func @main({parameters}) -> ({outputs}) {{
      {names} = "stablehlo.{name}"({", ".join(arguments)}) {attributes} : ({", ".join(types)}) -> ({outputs})
      return {names} : {outputs}
    }}"""


def run(text, operands, target="cpu"):
    session = tegula.InferenceSession(text.encode(), target=target)
    return session.run(None, {f"arg{i}": np.asarray(operand) for i, operand in enumerate(operands)})


def expect(text, operands, results, tolerance=0):
    for target in ("reference", "cpu"):
        for found, wanted in zip(run(text, operands, target), results, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("left", [(5,), (3, 5)])
@pytest.mark.parametrize("right", [(5,), (5, 4)])
def test_dot_widens_unsigned_operands(left, right, is_dynamic):
    operands = [numbers(*shape, dtype=np.uint8) for shape in (left, right)]
    results = [np.asarray(operands[0].astype(np.int32) @ operands[1])]
    expect(program("dot", "", operands, results, is_dynamic), operands, results)


def dot_numbers(text):
    return f"{{dot_dimension_numbers = #stablehlo.dot<{text}>}}"


BATCHED = dot_numbers("lhs_batching_dimensions = [0], rhs_batching_dimensions = [0]")


@pytest.mark.parametrize(
    ("name", "attributes", "result", "message"),
    [("dot", "", numbers(), "to have one size"), ("dot_general", BATCHED, numbers(3), "the left one's batch")],
)
def test_dynamic_dots_check_their_sizes_in_each_run(name, attributes, result, message):
    operands = [numbers(3), numbers(1)]
    session = tegula.InferenceSession(program(name, attributes, operands, [result], is_dynamic=True).encode())
    with pytest.raises(tegula.InvalidArgument, match=message):
        session.run(None, {"arg0": operands[0], "arg1": operands[1]})


def lists(**entries):
    return ", ".join(f"{name} = array<i64: {text}>" for name, text in entries.items())


def window(size, low, high):
    return f"{{{lists(window_dimensions=size)}, padding = dense<[[{low}, {high}]]> : tensor<1x2xi64>}}"


def convolution(extra="", features=1, batches=1):
    layout = "#stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>"
    return f"{{dimension_numbers = {layout}, feature_group_count = {features}, batch_group_count = {batches}{extra}}}"


def gather(text, sizes):
    return f"{{dimension_numbers = #stablehlo.gather<{text}>, slice_sizes = array<i64: {sizes}>}}"


def scatter(text, body=None):
    return f"({body or region('add', 'f32')}) {{scatter_dimension_numbers = #stablehlo.scatter<{text}>}}"


X, BYTES, ZERO = numbers(3, 4), numbers(3, 4, dtype=np.int8) * np.int8(30), np.float32(0)
SIGNAL, TAPS, WAVE = numbers(1, 1, 40), numbers(1, 1, 20), numbers(1, 1, 40) * np.complex64(1 + 2j)
PAIRS = integers([2, 0, 2], [3, 1, 3])
POINTS = "inserted_window_dims = [0, 1], scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 0"

CASES = {
    "broadcast": ("broadcast", "{broadcast_sizes = array<i64: 2>}", [X], np.stack([X, X])),
    "reshape_by_data": ("dynamic_reshape", "", [X, integers(2, 6)], X.reshape(2, 6)),
    "einsum": ("einsum", '{einsum_config = "ab,cd->ca"}', [X, X.T.copy()], np.einsum("ab,cd->ca", X, X.T)),
    "complex_einsum": ("einsum", '{einsum_config = "ab,cb->ca"}', [X * 1j, X + 1j], (X + 1j) @ X.T * 1j),
    "boolean_einsum": ("einsum", '{einsum_config = "ab,cb->ac"}', [X > 5, X < 7], (X > 5) @ (X < 7).T),
    "trace": ("unary_einsum", '{einsum_config = "aa->"}', [X[:, :3].copy()], np.trace(X)),
    "index_select": (
        "torch_index_select",
        "{dim = 1, batch_dims = 1}",
        [X, PAIRS.T.copy()],
        np.take_along_axis(X, PAIRS.T, 1),
    ),
    "reversed_window": (
        "convolution",
        convolution(", window_reversal = array<i1: true>"),
        [SIGNAL, TAPS],
        np.convolve(SIGNAL[0, 0], TAPS[0, 0], "valid")[None, None],
    ),
    "complex_convolution": (
        "convolution",
        convolution(),
        [WAVE, TAPS * 1j],
        np.correlate(WAVE[0, 0], TAPS[0, 0])[None, None] * 1j,
    ),
    "no_window_fits": ("convolution", convolution(), [TAPS, SIGNAL], numbers(1, 1, 0)),
    "leading_index_vector": (
        "gather",
        gather("collapsed_slice_dims = [0, 1], start_index_map = [0, 1], index_vector_dim = 0", "1, 1"),
        [X, PAIRS],
        X[PAIRS[0], PAIRS[1]],
    ),
    "implicit_index_vector": (
        "gather",
        gather("offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 2", "3, 1"),
        [X, PAIRS],
        X[:, PAIRS],
    ),
    "promoting_scatter": (
        "scatter",
        scatter(POINTS, region("add", "i32")),
        [BYTES * 0, PAIRS, np.full(3, 100, np.int8)],
        integers([0, 100, 0, 0], [0] * 4, [0, 0, 0, 200]),
    ),
    "empty_index_vector": (
        "scatter",
        scatter("inserted_window_dims = [0], index_vector_dim = 1"),
        [X[0] * 0, numbers(4, 0, dtype=np.int32), X[0]],
        np.float32([X[0].sum(), 0, 0, 0]),
    ),
    "promoting_reduce": (
        "reduce",
        f"({region('add', 'i32')}) {{dimensions = array<i64: 1>}}",
        [BYTES, np.int8(0)],
        BYTES.sum(1, np.int32),
    ),
    "narrow_sum": (
        "reduce",
        f"({region('add', 'f16')}) {{dimensions = array<i64: 0>}}",
        [np.ones(4096, np.float16), np.float16(0)],
        np.float16(4096),
    ),
    "padding_is_initial": (
        "reduce_window",
        f"({region('add', 'f32')}) {window(40, 39, 0)}",
        [np.zeros(40, np.float32), np.float32(1)],
        np.arange(40, 0, -1, np.float32),
    ),
    "padding_is_not_selected": (
        "select_and_scatter",
        f"({region('compare', 'f32', result='i1')}, {region('add', 'f32')}) {window(2, 2, 1)}",
        [np.float32([-1, -2]), np.float32([1, 2, 4, 8]), ZERO],
        np.float32([6, 8]),
    ),
    "complex_map": (
        "map",
        f"({region('multiply', 'complex<f32>')}) {{dimensions = array<i64: 0, 1, 2>}}",
        [WAVE, WAVE],
        WAVE * WAVE,
    ),
    "size": ("get_dimension_size", "{dimension = 2}", [WAVE], np.int32(40)),
}


@pytest.mark.parametrize("case", CASES)
def test_op(case):
    name, attributes, operands, result = CASES[case]
    expect(program(name, attributes, operands, [result]), operands, [result])


def test_a_shape_from_data_must_be_the_declared_one():
    operands = [X, integers(6, 2)]
    with pytest.raises(tegula.InvalidArgument, match=re.escape("expected the output shape to be [2, 6]")):
        run(program("dynamic_reshape", "", operands, [X.reshape(2, 6)]), operands)


def test_batch_norm():
    x, gradient, scale, offset = numbers(5, 3, 4), numbers(4, 3, 5).T.copy(), numbers(3), numbers(2, 3)[0]
    mean, variance = x.mean((0, 2)), x.var((0, 2))
    gain = (scale / np.sqrt(variance + 0.5))[:, None]
    normalized = (x - mean[:, None]) / np.sqrt(variance + 0.5)[:, None]
    y = normalized * scale[:, None] + offset[:, None]
    by_scale, by_offset = (gradient * normalized).sum((0, 2)), gradient.sum((0, 2))
    by_x = gain * (gradient - (by_offset[:, None] + normalized * by_scale[:, None]) / 20)
    for name, operands, results in [
        ("inference", [x, scale, offset, mean, variance], [y]),
        ("training", [x, scale, offset], [y, mean, variance]),
        ("grad", [x, scale, mean, variance, gradient], [by_x, by_scale, by_offset]),
    ]:
        text = program(f"batch_norm_{name}", "{epsilon = 0.5 : f32, feature_index = 1}", operands, results)
        expect(text, operands, results, tolerance=1e-5)


def test_a_loop_carries_tuples_and_tokens():
    text = """
    !state = tuple<tensor<i32>, !stablehlo.token>
    func.func @main(%x: tensor<i32>, %all: tensor<4xf32>) -> (tensor<i32>, tensor<?xf32>) {
      %token = stablehlo.create_token : !stablehlo.token
      %first = "stablehlo.tuple"(%x, %token) : (tensor<i32>, !stablehlo.token) -> !state
      %last = stablehlo.while(%state = %first) : !state cond {
        %n = stablehlo.get_tuple_element %state[0] : (!state) -> tensor<i32>
        %limit = stablehlo.constant dense<100> : tensor<i32>
        %less = stablehlo.compare LT, %n, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      } do {
        %n = stablehlo.get_tuple_element %state[0] : (!state) -> tensor<i32>
        %twice = stablehlo.add %n, %n : tensor<i32>
        %next = "stablehlo.tuple"(%twice, %token) : (tensor<i32>, !stablehlo.token) -> !state
        stablehlo.return %next : !state
      }
      %y = stablehlo.get_tuple_element %last[0] : (!state) -> tensor<i32>
      %two = stablehlo.constant dense<2> : tensor<i32>
      %some = "stablehlo.set_dimension_size"(%all, %two) {dimension = 0} : (tensor<4xf32>, tensor<i32>) -> tensor<?xf32>
      return %y, %some : tensor<i32>, tensor<?xf32>
    }"""
    expect(text, [np.int32(3), X[0]], [np.int32(192), X[0, :2]])


def slicing(starts, limits, strides):
    return f"{{{lists(start_indices=starts, limit_indices=limits, strides=strides)}}}"


def padding(low, interior):
    return f"{{{lists(edge_padding_low=low, edge_padding_high='0, 0', interior_padding=interior)}}}"


INDEX, HUGE = np.int32(0), 2**62

ERRORS = [
    ("reshape", "", [X[0]], "as many elements as [4], found [3, 4]"),
    ("transpose", "{permutation = array<i64: 0>}", [X], "expected 2 entries in `permutation`, found 1"),
    ("broadcast_in_dim", "{broadcast_dimensions = array<i64: 0>}", [X[0]], "dimension 0 of [4] to broadcast"),
    ("slice", slicing("0, 1", "3, 5", "1, 1"), [X], "within dimension 1, of size 4, found 1:5"),
    ("slice", slicing("0, 0", "3, 4", "1, 0"), [X], "expected a stride from 1"),
    ("pad", padding("0, 0", "0, -1"), [X, ZERO], "interior padding of at least 0, found -1"),
    ("pad", padding("-4, 0", "0, 0"), [X, ZERO], "no negative size"),
    ("pad", padding(f"{HUGE}, 0", "0, 0"), [X, ZERO], "of magnitude at most"),
    ("pad", padding("0, 0", "0, 0"), [X, INDEX], "the padding value to hold f32, found tensor<i32>"),
    ("concatenate", "{dimension = 0}", [X, X.T], "the next part to have shape [4, 4], found [4, 3]"),
    ("dynamic_slice", "{slice_sizes = array<i64: 3, 4>}", [X, INDEX], "expected 2 start indices, found 1"),
    ("dynamic_update_slice", "", [X, X.T, INDEX, INDEX], "the update to fit within [3, 4], found shape [4, 3]"),
    ("dynamic_update_slice", "", [X, X, ZERO, ZERO], "a start index to hold integers"),
    ("dot", "", [X, X], "dimension 1 of [3, 4] and dimension 0 of [3, 4] to have one size"),
    ("dot", "", [SIGNAL, X], "a vector or a matrix, found shape [1, 1, 40]"),
    ("dot_general", BATCHED, [X, X[:1]], "to have shape [3, 4], found [1, 4]"),
    ("dot_general", dot_numbers("lhs_contracting_dimensions = [0]"), [X, X], "expected 1 entries"),
    ("einsum", '{einsum_config = "ab,bc->ad"}', [X, X.T], 'found "ab,bc->ad"'),
    ("convolution", convolution(features=2), [SIGNAL, TAPS], "output channels that divide into 2 groups, found 1"),
    ("convolution", convolution(batches=0), [SIGNAL, TAPS], "groups, found 0"),
    ("convolution", convolution(", lhs_dilation = array<i64: 0>"), [SIGNAL, TAPS], "expected a dilation from 1"),
    (
        "gather",
        gather("offset_dims = [1, 2], start_index_map = [0]", "1, 1"),
        [X, PAIRS],
        "index vector to be 1, found 2",
    ),
    ("gather", gather("offset_dims = [1, 2], start_index_map = [0, 1]", "1, 5"), [X, PAIRS], "a slice to fit within"),
    ("gather", gather("offset_dims = [2, 1], start_index_map = [0, 1]", "1, 1"), [X, PAIRS], "in ascending order"),
    ("scatter", scatter(POINTS), [X, PAIRS, X[0]], "the updates to have shape [3], found [4]"),
    ("scatter", scatter(POINTS, region("add", "i32")), [X, PAIRS, X[:, 0]], "to take (f32, f32), found (i32, i32)"),
    ("reduce", f"({region('add', 'f32', 3)})", [X, ZERO], "to take (f32, f32), found (f32, f32, f32)"),
    ("reduce", f"({region('add', 'f32')})", [X, X], "an initial value to have rank 0"),
    ("sort", f"({region('add', 'f32')})", [X], "to return (bool), found (f32)"),
    ("sort", f"({region('add', 'f32')}) {{dimension = 2}}", [X], "a dimension of a tensor of rank 2, found 2"),
    ("case", "({stablehlo.return %a0 : tensor<f32>})", [ZERO], "the selector to have type i32, found f32"),
    ("if", "({stablehlo.return}, {stablehlo.return})", [np.bool_(True)], "region 0 to return 1 values, found 0"),
    ("get_tuple_element", "{index = 0}", [X], "the index of a member of tensor<3x4xf32>"),
]


@pytest.mark.parametrize(("name", "attributes", "operands", "message"), ERRORS, ids=[error[0] for error in ERRORS])
def test_error_names_the_op_and_the_constraint(name, attributes, operands, message):
    with pytest.raises(tegula.InvalidModel, match=rf":2:\d+: .*{re.escape(message)}"):
        tegula.InferenceSession(program(name, attributes, operands, [X]).encode())
