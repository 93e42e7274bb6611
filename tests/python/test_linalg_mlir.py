"""`--emit linalg` of StableHLO and TOSA gives, under MLIR's tools, what the reference target gives."""

import re

import ml_dtypes
import numpy as np
import pytest

import tegula
from graphs import assert_close, floats, integers
from mlir_tools import mlir_opt, mlir_run, needs_mlir, start_runner

pytestmark = needs_mlir

DTYPES = {"i1": "?", "i4": ml_dtypes.int4, "ui4": ml_dtypes.uint4, "bf16": ml_dtypes.bfloat16}
DTYPES |= {f"{name}{8 * size}": f"{name[0]}{size}" for name in ["i", "ui", "f"] for size in [1, 2, 4, 8]}


def tensor(shape, element, is_dynamic=False):
    return "tensor<" + "".join("?x" if is_dynamic else f"{extent}x" for extent in shape) + element + ">"


def elements(shape, element, seed=0):
    """Integers take their whole range, so that a wrong extension shows."""
    dtype = np.dtype(DTYPES[element])
    if element == "i1":
        return integers(*shape, low=0, high=1, dtype=dtype, seed=seed)
    if "f" in element:
        return floats(*shape, dtype=dtype, seed=seed)
    limits = ml_dtypes.iinfo(dtype)
    return integers(*shape, low=limits.min, high=min(limits.max, 2**63 - 1), dtype=dtype, seed=seed)


def function(inputs, results, body):
    """`body` defines %r0, %r1, ... from %a0, %a1, ..."""
    arguments = ", ".join(f"%a{i}: {spelling}" for i, spelling in enumerate(inputs))
    names, types = ", ".join(f"%r{i}" for i in range(len(results))), ", ".join(results)
    return f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"


def one_op(op, inputs, result):
    return function(inputs, [result], f"%r0 = {op} : ({', '.join(inputs)}) -> {result}")


@pytest.fixture
def emit(on_graph):
    return lambda source: on_graph("compile", source, "--emit", "linalg")


@pytest.fixture
def check(emit):
    """Compares the values, and returns the text."""

    def run(source, *arrays):
        session = tegula.InferenceSession(source.encode(), target="reference")
        expected = session.run(None, {f"arg{i}": array for i, array in enumerate(arrays)})
        text = emit(source)
        for found, wanted in zip(mlir_run(text, arrays, [array.dtype for array in expected]), expected, strict=True):
            assert_close(found, wanted)
        return text

    return run


def assert_one_contraction(text, name):
    """It starts from zeros, and keeps its attributes."""
    [line] = [line for line in mlir_opt(text).splitlines() if "kept" in line]
    assert f"linalg.{name} " in line and 'kept = [1 : i32, "two"]' in line and "my.flag" in line
    start = re.search(r"outs\((%\w+) ", next(line for line in text.splitlines() if "kept" in line))[1]
    zero = re.search(rf"{start} = linalg\.fill ins\((%\w+) ", text)[1]
    assert re.search(rf"{zero} = arith\.constant 0(\.0+e\+00)? :", text)


ATTRIBUTES = '{kept = [1 : i32, "two"], my.flag}'
BATCHED = "dot_general %a0, %a1, batching_dims = [0] x [0], contracting_dims = [2] x [1]"
PERMUTED = "dot_general %a0, %a1, batching_dims = [2] x [1], contracting_dims = [3, 0] x [0, 3]"
PRODUCTS = {
    "dot": ("dot %a0, %a1", [5], [5], []),
    "matvec": ("dot %a0, %a1", [3, 5], [5], [3]),
    "vecmat": ("dot %a0, %a1", [5], [5, 4], [4]),
    "matmul": ("dot %a0, %a1", [3, 5], [5, 4], [3, 4]),
    "batch_matmul": (BATCHED, [2, 3, 5], [2, 5, 4], [2, 3, 4]),
    "generic": (PERMUTED, [2, 3, 4, 5], [5, 4, 6, 2], [4, 3, 6]),
}


def check_product(check, name, operand, result, is_dynamic=False, shapes=None):
    op, left, right, shape = PRODUCTS[name]
    left, right, shape = shapes or (left, right, shape)
    inputs = [tensor(left, operand, is_dynamic), tensor(right, operand, is_dynamic)]
    source = one_op(f"stablehlo.{op} {ATTRIBUTES}", inputs, tensor(shape, result, is_dynamic))
    text = check(source, elements(left, operand), elements(right, operand, seed=1))
    assert_one_contraction(text, name)
    assert "tensor.extract" not in text
    return text


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize(
    ("operand", "result", "is_dynamic"), [("f32", "f32", False), ("i8", "i32", True), ("ui8", "ui32", True)]
)
def test_products(check, name, operand, result, is_dynamic):
    text = check_product(check, name, operand, result, is_dynamic)
    assert ("cast_unsigned" in text) == (operand == "ui8" and name.endswith("matmul"))


@pytest.mark.parametrize(
    ("operand", "result"),
    [("f16", "f32"), ("bf16", "bf16"), ("f32", "f64"), ("ui32", "ui32"), ("i1", "i1"), ("ui4", "i32")],
)
def test_products_of_other_types(check, operand, result):
    check_product(check, "matmul", operand, result)


def test_unit_dimensions_do_not_hide_a_product(check):
    check_product(check, "batch_matmul", "f32", "f32", shapes=([1, 1, 1], [1, 1, 4], [1, 1, 4]))


def test_equal_products_keep_their_own_attributes(emit):
    square = tensor([2, 2], "f32")
    dots = [f"%r{i} = stablehlo.dot %a0, %a0 {{id = {i}}} : ({square}, {square}) -> {square}" for i in range(2)]
    assert re.findall(r"linalg.matmul \{id = (\d)", emit(function([square], [square] * 2, "\n".join(dots)))) == [
        "0",
        "1",
    ]


def test_attributes_of_other_dialects_do_not_stop_mlir_opt(emit):
    square = tensor([2, 2], "f32")
    attributes = "{precision_config = [#stablehlo<precision HIGH>, #stablehlo<precision HIGH>], a = #my.own<1>, kept}"
    assert '{a = "#my.own<1>", kept}' in mlir_opt(
        emit(one_op(f'"stablehlo.dot"(%a0, %a1) {attributes}', [square] * 2, square))
    )


def test_a_mismatch_of_dynamic_extents_is_asserted(emit):
    vector = "tensor<?xf32>"
    result = start_runner(emit(one_op("stablehlo.dot %a0, %a1", [vector] * 2, "tensor<f32>")), [floats(3), floats(4)])
    assert result.returncode and "to have one size" in result.stdout


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_stablehlo_scatter_adds_repeats_and_skips_strays(check, is_dynamic):
    rows, count = ("?", "?") if is_dynamic else (5, 6)
    op = """"stablehlo.scatter"(%a0, %a1, %a2) <{scatter_dimension_numbers = #stablehlo.scatter<
        update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1
      >}> ({
      ^bb0(%x: tensor<f32>, %y: tensor<f32>):
        %sum = stablehlo.add %x, %y : tensor<f32>
        stablehlo.return %sum : tensor<f32>
      })"""
    inputs = [tensor([rows, 3], "f32"), tensor([count, 1], "i32"), tensor([count, 3], "f32")]
    indices = np.array([[4], [0], [4], [-1], [5], [2]], np.int32)
    assert "tensor.insert " in check(one_op(op, inputs, inputs[0]), floats(5, 3), indices, floats(6, 3))


@pytest.mark.parametrize(("batch", "is_dynamic"), [(1, False), (2, False), (2, True)])
def test_tosa_scatter(check, batch, is_dynamic):
    shapes = [batch, 5, 3], [batch, 2], [batch, 2, 3]
    inputs = [tensor(shape, element, is_dynamic) for shape, element in zip(shapes, ["f32", "i32", "f32"], strict=True)]
    indices = np.array([[4, 1], [0, 3]], np.int32)[:batch]
    check(one_op("tosa.scatter %a0, %a1, %a2", inputs, inputs[0]), floats(*shapes[0]), indices, floats(*shapes[2]))


def test_a_quantised_convolution_pads_after_its_zero_point(check):
    inputs = ["tensor<1x5x5x2xi8>", "tensor<3x3x3x2xi8>", "tensor<3xi32>"]
    body = f"""
      %zero = "tosa.const"() <{{values = dense<-7> : tensor<1xi8>}}> : () -> tensor<1xi8>
      %r0 = tosa.conv2d %a0, %a1, %a2, %zero, %zero {{acc_type = i32, dilation = array<i64: 1, 1>,
        pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 2, 2>}}
        : ({", ".join(inputs)}, tensor<1xi8>, tensor<1xi8>) -> tensor<1x3x3x3xi32>"""
    arrays = elements([1, 5, 5, 2], "i8"), elements([3, 3, 3, 2], "i8"), integers(3, dtype=np.int32)
    text = check(function(inputs, ["tensor<1x3x3x3xi32>"], body), *arrays)
    assert "tensor.pad" in text and "tensor.extract" not in text


def test_while_and_if(check):
    body = """
      %one = stablehlo.constant dense<1> : tensor<i32>
      %r0, %r1 = stablehlo.while(%n = %a0, %x = %a1) : tensor<i32>, tensor<3xf32>
      cond {
        %more = stablehlo.compare GE, %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %bit = stablehlo.and %n, %one : tensor<i32>
        %odd = stablehlo.convert %bit : (tensor<i32>) -> tensor<i1>
        %y = "stablehlo.if"(%odd) ({
          %twice = stablehlo.add %x, %x : tensor<3xf32>
          stablehlo.return %twice : tensor<3xf32>
        }, {
          %turned = stablehlo.reverse %x, dims = [0] : tensor<3xf32>
          stablehlo.return %turned : tensor<3xf32>
        }) : (tensor<i1>) -> tensor<3xf32>
        %next = stablehlo.subtract %n, %one : tensor<i32>
        stablehlo.return %next, %y : tensor<i32>, tensor<3xf32>
      }"""
    types = ["tensor<i32>", "tensor<3xf32>"]
    assert "scf.while" in check(function(types, types, body), np.array(7, np.int32), floats(3))


def test_sort(check):
    op = """"stablehlo.sort"(%a0) <{dimension = 1 : i64}> ({
      ^bb0(%x: tensor<ui8>, %y: tensor<ui8>):
        %less = stablehlo.compare LT, %x, %y : (tensor<ui8>, tensor<ui8>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      })"""
    check(one_op(op, ["tensor<2x?xui8>"], "tensor<2x?xui8>"), elements([2, 11], "ui8"))


def elementwise(spelling, unary, binary):
    ops = [f"{name} %a0" for name in unary.split()] + [f"{name} %a0, %a1" for name in binary.split()]
    body = "\n".join(f"%r{i} = stablehlo.{op} : {spelling}" for i, op in enumerate(ops))
    return function([spelling] * 2, [spelling] * len(ops), body)


@pytest.mark.parametrize("element", ["i4", "ui4", "i32"])
def test_integer_ops_on_every_small_pair(check, element):
    binary = "divide remainder maximum shift_left shift_right_arithmetic shift_right_logical"
    source = elementwise(tensor([16, 16], element), "not negate popcnt count_leading_zeros", binary)
    check(source, *(grid.astype(DTYPES[element]) for grid in np.mgrid[-8:8, -8:8]))


FUNCTIONS = "exponential exponential_minus_one log log_plus_one logistic tanh sine cosine tan cbrt round_nearest_even"


@pytest.mark.parametrize("element", ["f16", "f64"])
def test_special_functions(check, element):
    source = elementwise(tensor([32], element), FUNCTIONS, "atan2 power")
    check(source, elements([32], element), elements([32], element, seed=1))


@pytest.mark.parametrize("element", ["f8E4M3FN", "f8E5M2FNUZ", "f8E8M0FNU", "f6E2M3FN", "f4E2M1FN"])
def test_small_floats_keep_their_types(emit, element):
    text = mlir_opt(emit(elementwise(tensor([4], element), "tanh", "add maximum")))
    assert f"{element} to f32" in text and f"f32 to {element}" in text


@pytest.mark.parametrize("element", ["i1", "i4", "i48", "f4E2M1FN", "bf16"])
def test_weights_of_any_width_read_back(emit, element):
    values = {"i1": ["true", "false"], "i4": [-8, 7], "i48": [-(2**47), 5]}.get(element, [-1.5, 4.0]) * 10
    constant = f"dense<[{', '.join(map(str, values))}]> : {tensor([20], element)}"
    source = function([], [tensor([20], element)], f"%r0 = arith.constant {constant}")
    assert re.search("dense<.*", mlir_opt(source))[0] in mlir_opt(emit(source))
