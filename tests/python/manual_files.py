"""Small stand-ins for the files that the manual's examples name."""

import runpy

import numpy as np
import onnx

from manual_pages import REPOSITORY

CLASSIFIER = """
<ir_version: 8, opset_import: ["": 17]>
classifier (float[batch, 3, 8, 8] x) => (float[batch, 10] y) {
    [convolve] edges = Conv<pads = [1, 1, 1, 1]>(x, filters)
    [rectify] active = Relu(edges)
    [pool] pooled = GlobalAveragePool(active)
    [flatten] features = Flatten(pooled)
    [dense] y = Gemm(features, weights)
}
"""
DECODER = """
<ir_version: 8, opset_import: ["": 17]>
decoder (int64[batch, length] tokens, float[batch, past, 8] past_keys)
    => (float[batch, length, total] logits, float[batch, total, 8] keys) {
    new_keys = Gather(table, tokens)
    keys = Concat<axis = 1>(past_keys, new_keys)
    columns = Transpose<perm = [0, 2, 1]>(keys)
    logits = MatMul(new_keys, columns)
}
"""
STABLEHLO = """
func.func @main(%x: tensor<?x3x8x8xf32>) -> tensor<?x10xf32> {
  %weights = stablehlo.constant dense<0.5> : tensor<3x8x8x10xf32>
  %y = stablehlo.dot_general %x, %weights, contracting_dims = [1, 2, 3] x [0, 1, 2]
      : (tensor<?x3x8x8xf32>, tensor<3x8x8x10xf32>) -> tensor<?x10xf32>
  return %y : tensor<?x10xf32>
}
"""
TOSA = """
func.func @main(%x: tensor<1x3x8x8xf32>) -> tensor<1x3x8x8xf32> {
  %y = tosa.sigmoid %x : (tensor<1x3x8x8xf32>) -> tensor<1x3x8x8xf32>
  return %y : tensor<1x3x8x8xf32>
}
"""


def floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def write_model(path, text, **shapes):
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(floats(*shape), name) for name, shape in shapes.items())
    onnx.save(model, path)


def write_flatbuffer(path):
    from tosa_graphs import run_tool

    path.with_name("graph.mlir").write_text(TOSA)
    run_tool("tosa-translate", "--serialize", "graph.mlir", "-o", path.name, folder=path.parent)


def write_example(path):
    runpy.run_path(REPOSITORY / "examples/small_cnn.py")["write_example"](path)


WRITERS = {
    "model.onnx": lambda path: write_model(path, CLASSIFIER, filters=(8, 3, 3, 3), weights=(8, 10)),
    "decoder.onnx": lambda path: write_model(path, DECODER, table=(16, 8)),
    "model.mlir": lambda path: path.write_text(STABLEHLO),
    "model.tosa": write_flatbuffer,
    "x.npy": lambda path: np.save(path, floats(1, 3, 8, 8)),
    "images.npy": lambda path: np.save(path, floats(4, 3, 8, 8)),
    "others.npy": lambda path: np.save(path, floats(2, 3, 8, 8)),
    "inputs.npz": lambda path: np.savez(path, x=floats(1, 3, 8, 8)),
    "build/example": write_example,
}


def write_files_named_in(text, folder):
    for name, write in WRITERS.items():
        if name in text and not (folder / name).exists():
            write(folder / name)
