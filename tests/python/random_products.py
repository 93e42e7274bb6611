"""Random matrix products and convolutions, checked under the GPU emulator against another target."""

import json
import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphs import BFLOAT16, Graph, Weight, check_target, codes, floats
from ptx_tools import CLEAN_ENVIRONMENT

# The type of the tensors, and the option `precision`.
FORMS = {
    "f32": (np.float32, None),
    "tf32": (np.float32, "tf32"),
    "f32_as_bf16": (np.float32, "bf16"),
    "f16": (np.float16, None),
    "bf16": (BFLOAT16, None),
    "f64": (np.float64, None),
}


@dataclass
class Case:
    graph: Graph
    precision: str | None = None
    more_feeds: tuple = ()

    def check(self, oracle="reference"):
        check_target(self.graph, "cuda-emulated", *self.more_feeds, against=oracle, precision=self.precision)

    def command(self, program, name, *options):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.onnx").write_bytes(self.graph.model().SerializeToString())
            precision = ["--precision", self.precision] if self.precision else []
            command = [*CLEAN_ENVIRONMENT, program, name, "model.onnx", "--target", "cuda-emulated", *precision]
            return subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True, check=True).stdout

    def emit(self, program, kind, *options):
        return self.command(program, "compile", "--emit", kind, *options)

    def kernels(self, program):
        """The emulator's counts for each kernel of a run at the first sizes."""
        sizes = {
            dim.dim_param: size
            for port in self.graph.inputs
            for dim, size in zip(port.type.tensor_type.shape.dim, self.graph.feeds[port.name].shape, strict=True)
        }
        dims = [f"--dim={name}={size}" for name, size in sizes.items() if name]
        return json.loads(self.command(program, "bench", "--runs", "1", "--profile", "--json", *dims))["kernels"]


def factors(*shape, dtype, seed=0):
    """Floats that every form holds exactly, so that rounding them changes nothing; or bytes."""
    if np.issubdtype(dtype, np.integer):
        return codes(dtype, *shape, seed=seed)
    return (np.round(floats(*shape, seed=seed) * 16) / 16).astype(dtype)


def matmul(form, sizes, *, transposed=(False, False), weights=False, epilogue=False, dims=None):
    """Each of `sizes` is (batch, rows, depth, columns) for one run, and `dims` may name some of the four."""
    dtype, precision = FORMS[form]

    def shapes(batch, rows, depth, columns):
        left, right = (rows, depth), (depth, columns)
        left, right = (batch, *left[:: -1 if transposed[0] else 1]), right[:: -1 if transposed[1] else 1]
        return [left, *([] if weights else [(batch, *right)]), *([(batch, rows, columns)] if epilogue else [])], right

    runs = [[factors(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes(*size)[0])] for size in sizes]
    declared = shapes(*(name or size for name, size in zip(dims or [None] * 4, sizes[0], strict=True)))[0]
    graph = Graph()
    names = [graph.input(array, shape) for array, shape in zip(runs[0], declared, strict=True)]
    left, right = names[0], graph.weight(factors(*shapes(*sizes[0])[1], dtype=dtype, seed=9)) if weights else names[1]
    if transposed[0]:
        left = graph.add("Transpose", left, perm=[0, 2, 1])
    if transposed[1]:
        right = graph.add("Transpose", right, perm=[1, 0] if weights else [0, 2, 1])
    result = graph.add("MatMul", left, right)
    if epilogue:
        graph.add("Relu", graph.add("Add", result, names[-1]))
    return Case(graph, precision, tuple(runs[1:]))


def integer_matmul(types, rows, depth, columns, *, zero_points=(None, None), weights=False):
    graph = Graph()
    left, right = factors(rows, depth, dtype=types[0]), factors(depth, columns, dtype=types[1], seed=1)
    points = [point and Weight(np.array(point, dtype)) for point, dtype in zip(zero_points, types, strict=True)]
    graph.add("MatMulInteger", left, Weight(right) if weights else right, *(point or None for point in points))
    return Case(graph)


def convolution(form, images, outputs, window, *, weights=True, channels_last=False, dims=None, **attributes):
    """Each of `images` is the input's shape for one run, with its channels second."""
    dtype, precision = FORMS.get(form, (form, None))
    rank = len(images[0])
    order = [0, *range(2, rank), 1] if channels_last else range(rank)
    runs = [factors(*(shape[i] for i in order), dtype=dtype) for shape in images]
    kernel = factors(outputs, images[0][1] // attributes.get("group", 1), *window, dtype=dtype, seed=1)
    graph = Graph(22)
    image = graph.input(runs[0], dims and [dims[i] or images[0][i] for i in order])
    if channels_last:
        image = graph.add("Transpose", image, perm=np.argsort(order).tolist())
    filters = Weight(kernel) if weights else kernel
    if form in FORMS:
        bias = Weight(factors(outputs, dtype=dtype, seed=2))
        graph.add("Relu", graph.add("Conv", image, filters, bias, **attributes))
    else:
        graph.add("ConvInteger", image, filters, Weight(np.array(7, dtype)), Weight(np.array(3, dtype)), **attributes)
    return Case(graph, precision, tuple([run] if weights else [run, kernel] for run in runs[1:]))


class Chooser(random.Random):
    scale = 1

    def flip(self, chance=0.5):
        return self.random() < chance

    def size(self, most):
        """As often aligned as not."""
        unit = self.choice([1, 1, 2, 4, 8, 16, 32])
        return unit * self.randint(1, max(most * self.scale // unit, 1))


def random_matmul(choose):
    weights, most = choose.flip(), [3, 80, choose.choice([40, 150, 700]), 80]
    dims = [name if choose.flip(0.25) and not (weights and name in "kn") else None for name in "bmkn"]
    first = [choose.choice([1, 1, 2, 3]), *map(choose.size, most[1:])]
    second = [choose.randint(0, limit) if name else size for name, size, limit in zip(dims, first, most, strict=True)]
    transposed = (choose.flip(0.3), choose.flip())
    options = {"transposed": transposed, "weights": weights, "epilogue": choose.flip(), "dims": dims}
    return matmul, (choose.choice(list(FORMS)), [first, second] if any(dims) else [first]), options


def random_integer_matmul(choose):
    types = [choose.choice([np.uint8, np.int8]) for _ in range(2)]
    options = {"zero_points": [choose.choice([None, 5, 100]) for _ in range(2)], "weights": choose.flip()}
    return integer_matmul, (types, choose.size(80), choose.size(400), choose.size(80)), options


def random_convolution(choose):
    rank, group = choose.choice([1, 2, 2, 2, 3]), choose.choice([1, 1, 1, 2, 3])
    window = [choose.choice([1, 2, 3, 3, 5 if rank < 3 else 1]) for _ in range(rank)]
    dilations = [choose.choice([1, 1, 2]) for _ in range(rank)]
    channels = group * choose.choice([1, 3, choose.size(24), choose.size(24)])
    dims = choose.choice([None, None, ["n", None, *[None] * rank], ["n", None, *"xyz"[:rank]]])

    def image():
        spare = [choose.randint(1, [40, 8, 3][rank - 1] * choose.scale) for _ in range(rank)]
        return [choose.randint(1, 2), channels, *np.add(np.multiply(np.subtract(window, 1), dilations), spare).tolist()]

    first, second = image(), image()
    images = (
        [first, [new if name else old for name, old, new in zip(dims, first, second, strict=True)]] if dims else [first]
    )
    options = {
        "weights": choose.flip(0.8),
        "channels_last": choose.flip(),
        "dims": dims,
        "group": group,
        "dilations": dilations,
        "strides": [choose.choice([1, 1, 2]) for _ in range(rank)],
        "pads": [choose.choice([0, 1, 2]) for _ in range(2 * rank)],
    }
    return convolution, (choose.choice([*FORMS, np.uint8, np.int8]), images, group * choose.size(32), window), options


def random_case(seed, scale=1):
    """A function that builds a case, its arguments and its keywords."""
    choose = Chooser(seed)
    choose.scale = scale
    return choose.choice([random_matmul] * 3 + [random_convolution] * 3 + [random_integer_matmul])(choose)
