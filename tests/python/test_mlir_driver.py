"""Functions, calls, regions and ports of MLIR models, whatever their dialect."""

import numpy as np
import pytest

import tegula

T = "tensor<f32>"


def open_text(text, **options):
    return tegula.InferenceSession(text.encode(), **{"target": "reference"} | options)


def constant_function(name, value):
    return f"func.func {name}() -> {T} {{\n %0 = stablehlo.constant dense<{value}.0> : {T}\n return %0 : {T}\n}}\n"


def caller(name, *callees):
    calls = "".join(f" %{i + 1} = call @{callee}(%{i}) : ({T}) -> {T}\n" for i, callee in enumerate(callees))
    return f"func.func @{name}(%0: {T}) -> {T} {{\n{calls} return %{len(callees)} : {T}\n}}\n"


@pytest.mark.parametrize(
    ("names", "function", "expected"),
    [
        (["@other", "@main"], None, 1),
        (["private @helper", "@only"], None, 1),
        (["private @helper", "@main"], "helper", 0),
        (["@first", "@second"], "@second", 1),
    ],
)
@pytest.mark.parametrize("separator", ["", "// -----\n"])
def test_the_function_is_the_named_one_or_main_or_the_only_public_one(names, function, expected, separator):
    text = separator.join(constant_function(name, i) for i, name in enumerate(names))
    assert open_text(text, function=function).run(None, {}) == [expected]


def test_an_unclear_choice_lists_the_functions(cli, tmp_path):
    (tmp_path / "m.mlir").write_text(constant_function("@a", 1) + constant_function("@b", 2))
    assert "found @a, @b" in cli("run", "m.mlir", status=1).stderr
    assert "expected the function c, found @a, @b" in cli("run", "m.mlir", "--function", "c", status=1).stderr
    assert "Graph: b" in cli("inspect", "m.mlir", "--function", "b").stdout


def test_tuples_are_flattened_and_tokens_are_no_ports():
    pair = "tuple<tensor<2xi32>, tensor<?xcomplex<f32>>>"
    session = open_text(f"""
      func.func @main(%t: !stablehlo.token, %p: {pair}, %x: {T}) -> ({T}, !stablehlo.token, {pair}) {{
        return %x, %t, %p : {T}, !stablehlo.token, {pair}
      }}""")
    inputs = {"arg0": np.int32([1, 2]), "arg1": np.complex64([1 + 2j, 3j, 4]), "arg2": np.array(5, np.float32)}
    assert [port.name for port in session.get_inputs()] == list(inputs)
    for found, name in zip(
        session.run(["result0", "result1", "result2"], inputs), ["arg2", "arg0", "arg1"], strict=True
    ):
        np.testing.assert_array_equal(found, inputs[name], strict=True)


def test_a_static_result_type_requires_its_extent():
    session = open_text("""
      func.func @main(%x: tensor<?xf32>) -> tensor<3xf32> {
        %0 = "stablehlo.negate"(%x) : (tensor<?xf32>) -> tensor<3xf32>
        return %0 : tensor<3xf32>
      }""")
    assert session.get_outputs()[0].shape == [3]
    np.testing.assert_array_equal(session.run(None, {"arg0": np.float32([1, 2, 3])})[0], [-1, -2, -3])
    with pytest.raises(tegula.InvalidArgument, match=r"expected %0 to have shape \[3\].*arg0.0 = 2"):
        session.run(None, {"arg0": np.float32([1, 2])})


def test_a_sparse_encoding_is_dense():
    sparse = "tensor<2xf32, #sparse_tensor.encoding<{ map = (d0) -> (d0 : compressed) }>>"
    session = open_text(
        f"func.func @main(%x: {sparse}) -> {sparse} {{\n%0 = stablehlo.abs %x : {sparse}\nreturn %0 : {sparse}\n}}"
    )
    np.testing.assert_array_equal(session.run(None, {"arg0": np.float32([0, -2])})[0], [0, 2])


def test_a_splat_takes_no_memory(cli, tmp_path):
    huge = "tensor<100000x100000xf32>"
    (tmp_path / "m.mlir").write_text(f"""
      func.func @main() -> tensor<1x2xf32> {{
        %0 = stablehlo.constant dense<7.0> : {huge}
        %1 = stablehlo.slice %0 [5:6, 8:10] : ({huge}) -> tensor<1x2xf32>
        return %1 : tensor<1x2xf32>
      }}""")
    assert "7 7" in cli("run", "m.mlir").stdout


def test_discardable_attributes_do_not_multiply_with_their_uses(cli, tmp_path):
    ops = "".join(f" %{i + 1} = stablehlo.cosine %{i} {{large = #large, small = {i}}} : {T}\n" for i in range(40))
    text = f'#large = "{"x" * 2**19}"\nfunc.func @main(%0: {T}) -> {T} {{\n{ops} return %40 : {T}\n}}\n'
    (tmp_path / "m.mlir").write_text(text)
    cli("compile", "m.mlir", "--emit", "linalg", "-o", "out.mlir")
    written = (tmp_path / "out.mlir").read_text()
    assert (written.count("large = "), written.count("small = ")) == (8, 40)


def mapping(body):
    return f"""
      func.func private @twice(%x: {T}) -> {T} {{
        %0 = stablehlo.add %x, %x : {T}
        return %0 : {T}
      }}
      func.func @main(%x: tensor<3xf32>, %y: {T}) -> tensor<3xf32> {{
        %0 = "stablehlo.map"(%x) ({{
          ^bb0(%a: {T}):
            {body}
            stablehlo.return %r : {T}
        }}) {{dimensions = array<i64: 0>}} : (tensor<3xf32>) -> tensor<3xf32>
        return %0 : tensor<3xf32>
      }}"""


def summed(operand, initial):
    types = f"(tensor<3xf32>, {T}) -> {T}"
    return f"stablehlo.reduce({operand} init: {initial}) applies stablehlo.add across dimensions = [0] : {types}"


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_a_scalar_region_may_call_capture_index_and_hold_constants(target):
    body = f"""
      %table = stablehlo.constant dense<[10.0, 20.0, 30.0]> : tensor<3xf32>
      %i = stablehlo.convert %a : ({T}) -> tensor<i32>
      %s = stablehlo.dynamic_slice %table, %i, sizes = [1] : (tensor<3xf32>, tensor<i32>) -> tensor<1xf32>
      %e = stablehlo.reshape %s : (tensor<1xf32>) -> {T}
      %t = func.call @twice(%e) : ({T}) -> {T}
      %total = {summed("%x", "%y")}
      %r = stablehlo.add %t, %total : {T}"""
    inputs = {"arg0": np.float32([2, 0, 1]), "arg1": np.array(0.5, np.float32)}
    np.testing.assert_array_equal(open_text(mapping(body), target=target).run(None, inputs)[0], [63.5, 23.5, 43.5])


def one_op(op, result=T):
    return f"func.func @main(%x: {T}) -> {result} {{\n  %0 = {op}\n  return %0 : {result}\n}}"


REFUSED = {
    "recursion": (caller("main", "f") + caller("f", "main"), "expected no recursion, found that @main calls itself"),
    "explosion": (
        caller("main", "f0") + "".join(caller(f"f{i}", f"f{i + 1}", f"f{i + 1}") for i in range(80)) + caller("f80"),
        "expected inlining to add at most 500000 ops",
    ),
    "wide explosion": (
        caller("main", "f0")
        + "".join(caller(f"f{i}", f"f{i + 1}", f"f{i + 1}") for i in range(14))
        + one_op(f'"stablehlo.tuple"({", ".join(["%x"] * 2000)}) : ({", ".join([T] * 2000)}) -> {T}').replace(
            "main", "f14"
        ),
        "expected inlining to add at most 500000 ops",
    ),
    "depth": (
        caller("main", "f0") + "".join(caller(f"f{i}", f"f{i + 1}") for i in range(5000)) + caller("f5000"),
        "at most 200 deep",
    ),
    "missing callee": (caller("main", "f"), "expected a definition of @f, found none"),
    "declared callee": (caller("main", "f") + f"func.func private @f({T}) -> {T}", "found a declaration"),
    "string callee": (one_op(f'"func.call"(%x) {{callee = "main"}} : ({T}) -> {T}'), "expected a symbol"),
    "arguments": (caller("main", "f") + constant_function("@f", 1), r"with 1 argument\(s\), found one with 0"),
    "operands": (one_op(f'"stablehlo.add"(%x) : ({T}) -> {T}'), r"expected 2 operand\(s\), found 1"),
    "result type": (
        one_op(f'"stablehlo.abs"(%x) : ({T}) -> tensor<2xf32>', "tensor<2xf32>"),
        r'<bytes>:2:\d+: expected %0 to have type tensor<2xf32>, found f32\[\]\n.*%0 = "stablehlo.abs"',
    ),
    "attribute": (
        one_op(f'"stablehlo.transpose"(%x) {{permutation = "up"}} : ({T}) -> {T}'),
        'expected `permutation` to be a list of integers, found "up"',
    ),
    "no return": ("func.func @main() {\n %0 = arith.constant 1 : i32\n}", "ends in a return, found arith.constant"),
    "unranked": ("func.func @main(%x: tensor<*xf32>) {\n return\n}", "expected arg0 to be a ranked tensor"),
    "reduction on scalars": (mapping("%r = " + summed("%x", "%a")), "only elementwise ops.*found stablehlo.reduce"),
    "shape from data": (
        """func.func @main(%s: tensor<1xi32>) -> tensor<?xi32> {
             %0 = stablehlo.dynamic_iota %s, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
             return %0 : tensor<?xi32>
           }""",
        "depends on data",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_module_is_refused(name):
    text, message = REFUSED[name]
    with pytest.raises(tegula.InvalidModel, match=message):
        open_text(text)


def test_everything_unsupported_is_listed_at_once(cli, tmp_path):
    quantised = "tensor<!quant.uniform<i8:f32, 0.5>>"
    (tmp_path / "m.mlir").write_text(f"""func.func @main(%x: {T}) -> {T} {{
        %0 = "acme.frobnicate"(%x) : ({T}) -> {T}
        %1 = stablehlo.custom_call @mine(%0) : ({T}) -> {T}
        %2 = "stablehlo.all_gather"(%1) : ({T}) -> {T}
        %3 = stablehlo.uniform_quantize %2 : ({T}) -> {quantised}
        return %2 : {T}
      }}
      func.func private @unused() {{
        "acme.unreachable"() : () -> ()
        return
      }}""")
    report = cli("inspect", "m.mlir", status=1).stdout
    assert "arg0: f32[]" in report
    assert "found 4 unsupported" in report
    assert "acme.frobnicate at m.mlir:2:" in report
    assert "stablehlo.custom_call @mine at m.mlir:3:" in report
    assert "stablehlo.all_gather (a multi-device op) at m.mlir:4:" in report
    assert "stablehlo.uniform_quantize (on the quantised type !quant.uniform<i8:f32, 0.5>)" in report
