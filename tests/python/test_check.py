"""`tegula check`"""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

F = "tensor<2xf32>"
NAN, INFINITY = "0x7FC00000", "0x7F800000"


def case(check, a="[1.0, 2.0]", b="[-1.0, -2.0]", op="negate", tensor=F, name="main"):
    return f"""func.func @{name}() {{
      %a = stablehlo.constant dense<{a}> : {tensor}
      %b = stablehlo.constant dense<{b}> : {tensor}
      %r = stablehlo.{op} %a : {tensor}
      {check}
      return
    }}\n"""


def custom(name, tensor=F):
    return f"stablehlo.custom_call @check.{name}(%r, %b) : ({tensor}, {tensor}) -> ()"


def close(limits):
    return f"check.expect_close %r, %b{limits} : {F}, {F}"


def ulps(count):
    return f"[{0xBF800000 + count:#x}, -2.0]"


def branch(condition, value):
    return f"""func.func @main() {{
      %c = util.unfoldable_constant dense<{condition}> : tensor<i1>
      %x = stablehlo.constant dense<[1.0, {NAN}]> : {F}
      "stablehlo.if"(%c) ({{
        check.expect_almost_eq_const %x, dense<[{value}, {NAN}]> : {F}
        stablehlo.return
      }}, {{
        stablehlo.return
      }}) : (tensor<i1>) -> ()
      return
    }}"""


def truth(check, value):
    return f"func.func @f() {{\n%0 = util.unfoldable_constant {value} : i32\ncheck.{check}(%0) : i32\nreturn\n}}"


EQUAL, ALMOST = f"check.expect_eq %r, %b : {F}", f"check.expect_almost_eq %r, %b : {F}"
RELATIVE = f"check.expect_almost_eq(%r, %b, atol 0.0, rtol 0.01) : {F}"
COMPLEX, WIDE = "tensor<complex<f32>>", "tensor<ui64>"

# Each pair is a file that passes and a near miss.
PAIRS = {
    "op": (case(EQUAL), case(EQUAL, op="abs")),
    "value": (case(EQUAL, "0.0", "0.0"), case(EQUAL, b=ulps(1))),
    "const": [case(f"check.expect_eq_const %r, dense<{value}> : {F}", "3.0") for value in ("-3.0", "[-3.0, 3.0]")],
    "integers": [case(custom("expect_eq", WIDE), "1", value, tensor=WIDE) for value in (2**64 - 1, 2**64 - 2)],
    "almost": [case(ALMOST, b=f"[-1.0, {value}]") for value in (-2.00009, -2.00011)],
    "almost call": [case(custom("expect_almost_eq"), b=f"[-1.0, {value}]") for value in (-2.0009, -2.0011)],
    "tolerance": [case(ALMOST.replace(" :", f", tolerance = {value} :"), b="-1.5") for value in (0.5, 0.4)],
    "relative": [case(RELATIVE, "100.0", value) for value in (-100.9, -101.1)],
    "sign": (
        case(ALMOST, "1.0e-6", "1.0e-6").replace("stablehlo.constant", "util.unfoldable_constant"),
        case(ALMOST, "1.0e-6", "1.0e-6"),
    ),
    "close call": [case(custom("expect_close"), b=ulps(count)) for count in (3, 4)],
    "close": [case(close(""), b=ulps(count)) for count in (1, 2)],
    "least ulps": [
        case(close(", min_ulp_difference = 2, max_ulp_difference = 9"), "1.0", hex(0xBF800000 + n)) for n in (2, 1)
    ],
    "across zero": [case(custom("expect_close"), "0x00000001", value) for value in ("0x00000002", "0x00000003")],
    "nan": [case(custom("expect_close"), NAN, value) for value in ("0x7FC00123", INFINITY)],
    "infinity": [case(custom("expect_close"), "0xFF800000", value) for value in (INFINITY, "0x7F7FFFFF")],
    "almost infinite": [case(RELATIVE, value, INFINITY) for value in ("0xFF800000", "-1.0")],
    "complex": [
        case(custom("expect_eq", COMPLEX), "(1.0, 2.0)", f"(-1.0, {part})", tensor=COMPLEX) for part in (-2.0, 2.0)
    ],
    "true": (truth("expect_true", 2), truth("expect_true", 0)),
    "false": (truth("expect_false", 0), truth("expect_false", 1)),
    "branch": (branch("true", 1.00005), branch("true", 1.0002)),
    "branch not taken": (branch("false", 2.0), branch("true", INFINITY)),
    "later function": [case(EQUAL, name="f") + case(EQUAL, op=op, name="g") for op in ("negate", "abs")],
    "later part": [case(EQUAL) + "// -----\n" + case(EQUAL, op=op) for op in ("negate", "abs")],
    "unchecked op": [case(EQUAL, name="f") + case("", op=op, name="g") for op in ("abs", "frobnicate")],
    "no check": (case(EQUAL), case("")),
    "empty": (case(EQUAL), ""),
}


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_each_check_passes_and_its_near_miss_fails(cli, tmp_path, target):
    for name, texts in PAIRS.items():
        (tmp_path / name).mkdir()
        for file, text in zip(["good", "miss"], texts, strict=True):
            (tmp_path / name / f"{file}.mlir").write_text(text)
    *lines, total = cli("check", ".", "--target", target, status=1).stdout.splitlines()
    expected = {
        f"{verdict} ./{name}/{file}.mlir" for name in PAIRS for verdict, file in [("PASS", "good"), ("FAIL", "miss")]
    }
    assert {line.split(":")[0] for line in lines} == expected
    assert total == f"{len(PAIRS)} passed, {len(PAIRS)} failed"


def test_the_tested_op_runs_as_a_kernel(cli, tmp_path):
    (tmp_path / "a.mlir").write_text(case(EQUAL, "1.0", "-1.0"))
    report = cli("check", "a.mlir", "--threads", "1").stdout
    assert report == "PASS a.mlir: 1 check, 1 kernel ran for stablehlo.negate\n1 passed, 0 failed\n"


def test_a_fed_constant_still_serves_as_a_shape(cli, tmp_path):
    (tmp_path / "a.mlir").write_text("""func.func @main() {
      %s = stablehlo.constant dense<[2]> : tensor<1xi32>
      %t = stablehlo.add %s, %s : tensor<1xi32>
      %r = stablehlo.dynamic_iota %t, dim = 0 : (tensor<1xi32>) -> tensor<4xi32>
      check.expect_eq_const %r, dense<[0, 1, 2, 3]> : tensor<4xi32>
      return
    }""")
    assert cli("check", "a.mlir").stdout.endswith("1 passed, 0 failed\n")


def test_a_failure_gives_the_place_and_the_first_mismatch(cli, tmp_path):
    (tmp_path / "a.mlir").write_text(case(custom("expect_close"), b="[-1.0, 5.0]"))
    errors = cli("check", "a.mlir", status=1).stderr
    assert "a.mlir:5:7: 1 of 2 elements differ, first at [1]: expected 5 within 0 to 3 ULP, found -2" in errors
    assert "@check.expect_close(%r, %b)" in errors


def test_thousands_of_failing_cases_are_all_reported(cli, tmp_path):
    """If each new error copied the earlier ones, these would pass the cap on memory."""
    part = "func.func @main() { %x = stablehlo.constant dense<1> : tensor<2xf3> }\n"
    name = "long" * 60 + ".mlir"
    (tmp_path / name).write_text("// -----\n".join([part] * 4000))
    assert cli("check", name, status=1).stderr.count(name) == 4000


def test_function_chooses_one_case(cli, tmp_path):
    (tmp_path / "a.mlir").write_text(case(EQUAL, name="f") + case(EQUAL, op="abs", name="g"))
    cli("check", "a.mlir", "--function", "f")
    cli("check", "a.mlir", "--function", "g", status=1)


def test_bad_paths_fail_and_bad_options_are_bad_usage(cli, tmp_path):
    (tmp_path / "nothing").mkdir()
    (tmp_path / "nothing/loop").symlink_to(tmp_path / "nothing")
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    assert cli("check", "missing.mlir", "nothing", "binary", status=1).stdout.endswith("0 passed, 3 failed\n")
    cli("check", status=2)
    cli("check", "binary", "--target", "abacus", status=2)


def write_onnx_folder(folder, *outputs):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negate", [x], [y])
    for i, output in enumerate(outputs):
        data = folder / f"test_data_set_{i}"
        data.mkdir(parents=True)
        onnx.save_tensor(numpy_helper.from_array(np.float32([1, 2])), data / "input_0.pb")
        onnx.save_tensor(numpy_helper.from_array(np.float32(output)), data / "output_0.pb")
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")


def test_onnx_folders_are_checked_at_their_tolerance(cli, tmp_path):
    write_onnx_folder(tmp_path / "good", [-1, -2], [-1, -2.001])
    write_onnx_folder(tmp_path / "far", [-1, -2], [-1, -2.01])
    write_onnx_folder(tmp_path / "shape", [[-1, -2]])
    result = cli("check", ".", status=1)
    assert "PASS ./good: 2 checks, 2 kernels ran for Neg" in result.stdout
    assert result.stdout.endswith("1 passed, 2 failed\n")
    assert "test_data_set_1/output_0.pb: 1 of 2 elements differ" in result.stderr
    assert "expected f32[1, 2], found f32[2]" in result.stderr
    (tmp_path / "far/data.json").write_text(json.dumps({"rtol": 0.01}))
    cli("check", "far")
