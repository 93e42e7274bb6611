"""MLIR as the real tools write it: each way of printing it, and the binary containers that must become text first."""

import io
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from jax.interpreters.mlir import ir, make_ir_context
from jaxlib.mlir.dialects import stablehlo

import tegula
from mlir_tools import LLVM, needs_mlir

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.integers(-4, 5, (16, 12)).astype(np.float32)
MASK = RANDOM.random((11, 12)) < 0.5
X = RANDOM.integers(-4, 5, (11, 16)).astype(np.float32)
EXPECTED = np.where(MASK, X @ WEIGHTS, 0).sum(0)

TOSA = """func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %c = "tosa.const"() <{values = dense<[1, -2, 3]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %y = tosa.add %x, %c : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  return %y : tensor<3xi32>
}"""


@pytest.fixture(scope="module")
def exported():
    return export.export(jax.jit(lambda features: jnp.where(MASK, features @ WEIGHTS, 0).sum(0)))(X)


def parsed(exported):
    return ir.Module.parse(exported.mlir_module(), make_ir_context())


def run(model, inputs):
    return tegula.InferenceSession(model, target="reference").run(None, inputs)[0]


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("local", [False, True])
def test_every_printing_means_the_same(exported, generic, local):
    text = parsed(exported).operation.get_asm(
        print_generic_op_form=generic, use_local_scope=local, enable_debug_info=True
    )
    assert 'dense<"0x' in text
    np.testing.assert_array_equal(run(text.encode(), {"features": X}), EXPECTED)


def bytecode(exported):
    file = io.BytesIO()
    parsed(exported).operation.write_bytecode(file)
    return file.getvalue()


def convert(cli, tmp_path, data, found):
    """Runs the command that the error gives, as a user would."""
    name = "it's a $model"
    (tmp_path / name).write_bytes(data)
    complaint, command = cli("inspect", name, status=1).stderr.splitlines()
    assert f"expected MLIR text, found {found}" in complaint
    folders = [str(Path(sys.executable).parent), str(LLVM / "bin"), os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(folders), "LD_PRELOAD": ""}
    subprocess.run(["sh", "-c", command], cwd=tmp_path, env=environment, timeout=120, check=True)
    return tmp_path / f"{name}.mlir"


@pytest.mark.parametrize(
    ("found", "serialize"),
    [
        ("a serialized jax.export.Exported", lambda exported: bytes(exported.serialize())),
        (
            "a StableHLO portable artifact",
            lambda exported: stablehlo.serialize_portable_artifact(parsed(exported), stablehlo.get_minimum_version()),
        ),
        ("MLIR bytecode", bytecode),
        ("text in UTF-16", lambda exported: exported.mlir_module().encode("utf-16")),
    ],
)
def test_the_suggested_command_makes_text_that_runs(cli, tmp_path, exported, found, serialize):
    text = convert(cli, tmp_path, serialize(exported), found)
    np.testing.assert_array_equal(run(text, {"features": X}), EXPECTED)


@needs_mlir
def test_the_suggested_command_converts_tosa_bytecode(cli, tmp_path):
    command = [LLVM / "bin/mlir-opt", "--emit-bytecode"]
    data = subprocess.run(command, input=TOSA.encode(), capture_output=True, timeout=120, check=True).stdout
    text = convert(cli, tmp_path, data, "MLIR bytecode")
    np.testing.assert_array_equal(run(text, {"arg0": np.full(3, 10, np.int32)}), [11, 8, 13])


def test_elided_weights_are_refused(cli, tmp_path, exported):
    (tmp_path / "model.mlir").write_text(parsed(exported).operation.get_asm(large_elements_limit=16))
    assert "found it elided" in cli("inspect", "model.mlir", status=1).stderr


def test_an_error_shows_its_line(cli, tmp_path):
    (tmp_path / "model.mlir").write_text(TOSA.replace("%x, %c", "%x, %d"))
    message, line, caret = cli("inspect", "model.mlir", status=1).stderr.splitlines()
    assert "model.mlir:3:21: tosa.add: expected %d to be defined" in message
    assert line[caret.index("^") :].startswith("%d : ")


@pytest.mark.parametrize("as_resource", [False, True])
def test_weights_of_many_megabytes_are_read_from_a_file(tmp_path, as_resource):
    weights = RANDOM.integers(0, 1 << 31, 2_500_003, np.int32)
    digits, tensor = weights.tobytes().hex(), f"tensor<{weights.size}xi32>"
    value = "dense_resource<w>" if as_resource else f'dense<"0x{digits}">'
    resources = f'{{-# dialect_resources: {{builtin: {{w: "0x04000000{digits}"}}}} #-}}' if as_resource else ""
    (tmp_path / "model.mlir").write_text(
        f"func.func @main() -> {tensor} {{ %w = arith.constant {value} : {tensor} return %w : {tensor} }} {resources}"
    )
    np.testing.assert_array_equal(tegula.InferenceSession(tmp_path / "model.mlir").run(None, {})[0], weights)


COMMENTED = "// A note\nfunc.func @main(%x: tensor<f32>) -> tensor<f32> { // Another\n  return %x : tensor<f32>\n}\n"


@pytest.mark.parametrize(("old", "new"), [("\n", "\r"), ("\n", "\r\n"), ("note", "note\0")])
def test_comments_end_with_any_line_and_may_hold_anything(old, new):
    text = COMMENTED.replace(old, new)
    assert tegula.InferenceSession(text.encode(), target="reference").run(None, {"arg0": np.float32(2)}) == [2]
    with pytest.raises(tegula.Error, match=":3:10: "):
        tegula.InferenceSession(text.replace("return %x", "return %y").encode())


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [("// A", "\x1b[32m// A", "colour code"), ("  return", "\xa0 return", "no-break space")],
)
def test_what_pasting_adds_is_named(old, new, found):
    with pytest.raises(tegula.Error, match=found):
        tegula.InferenceSession(COMMENTED.replace(old, new).encode())


def test_a_stray_byte_does_not_make_text_an_onnx_model():
    with pytest.raises(tegula.Error, match=r":1:9: .*byte 0x00"):
        tegula.InferenceSession(b"module {\0}")
