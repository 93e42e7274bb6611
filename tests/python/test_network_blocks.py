"""Seeded blocks of real networks, large enough for Winograd, fusion groups and cache blocking, against ONNX Runtime.

TEGULA_BLOCK_SEEDS=FIRST:END chooses the seeds.
"""

import contextlib
import os

import numpy as np
import pytest

from graphs import HAS_AVX2, Graph, Weight, assert_near_in_norm, onnx_runtime

SEEDS = range(*map(int, os.environ.get("TEGULA_BLOCK_SEEDS", "0:10").split(":")))


class Block(Graph):
    def __init__(self, seed):
        super().__init__(opset=20)
        self.random = np.random.default_rng(seed)
        self.shapes = []

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def normal(self, *shape, scale=1.0):
        return (self.random.standard_normal(shape) * scale).astype(np.float32)

    def source(self, *dims):
        """A dimension is a size, or a name and its size in each of two runs."""
        self.shapes.append([[d if isinstance(d, int) else d[1 + run] for d in dims] for run in range(2)])
        return self.input(self.normal(*self.shapes[-1][0]), [d if isinstance(d, int) else d[0] for d in dims])

    def extent(self, name, low, high):
        sizes = [int(size) for size in self.random.integers(low, high, 2, endpoint=True)]
        return (name, *sizes) if self.random.random() < 0.35 else sizes[0]

    def image(self, channels, high=45):
        return self.source(self.extent("n", 1, 2), channels, self.extent("h", 7, high), self.extent("w", 7, high))

    def convolve(self, x, inputs, outputs, size=1, stride=1, group=1, pad=None):
        weights = Weight(self.normal(outputs, inputs // group, size, size, scale=(group / inputs) ** 0.5 / size))
        pads = [size // 2] * 4 if pad is None else pad
        x = self.add("Conv", x, weights, Weight(self.normal(outputs)), strides=[stride] * 2, group=group, pads=pads)
        if self.pick(True, False):
            return x
        scale, shift, mean = (Weight(self.normal(outputs)) for _ in range(3))
        return self.add("BatchNormalization", x, scale, shift, mean, Weight(1 + np.abs(self.normal(outputs))))

    def activate(self, x):
        kind = self.pick("Relu", "HardSwish", "Gelu", "Sigmoid")
        return self.add("Mul", x, self.add(kind, x)) if kind == "Sigmoid" else self.add(kind, x)

    def dense(self, x, inputs, outputs):
        product = self.add("MatMul", x, Weight(self.normal(inputs, outputs, scale=inputs**-0.5)))
        return self.add("Add", product, Weight(self.normal(outputs)))


def residual_block(block):
    width, inner = block.pick(16, 40, 64), block.pick(16, 33, 64, 96)
    x = block.activate(block.convolve(block.image(3), 3, width, block.pick(3, 5)))
    y = block.activate(block.convolve(x, width, inner, block.pick(1, 3)))
    pad = block.pick([1, 1, 1, 1], [2, 0, 0, 2])
    return block.add("Relu", block.add("Add", x, block.convolve(y, inner, width, 3, pad=pad)))


def inverted_bottleneck(block):
    width, wide = block.pick(8, 16, 24), block.pick(48, 96, 100, 144)
    x = block.activate(block.convolve(block.image(width, 90), width, wide))
    x = block.activate(block.convolve(x, wide, wide, block.pick(3, 5), block.pick(1, 2), group=wide))
    if block.pick(True, False):
        x = block.add("Mul", x, block.add("Sigmoid", block.convolve(block.add("GlobalAveragePool", x), wide, wide)))
    return block.convolve(x, wide, width)


def branches(block):
    width = block.pick(16, 24, 50)
    x = block.activate(block.convolve(block.image(5, 70), 5, width, 3, block.pick(1, 2)))
    x = block.add("MaxPool", x, kernel_shape=[3, 3], strides=[block.pick(1, 2)] * 2, pads=[1] * 4)
    left = block.activate(block.convolve(x, width, 32, 3, pad=[1] * 4))
    right = block.activate(block.convolve(x, width, 20, 3, group=2))
    joined = block.add("Concat", x, block.add("Concat", left, right, axis=1), axis=1)
    return block.convolve(block.add("AveragePool", joined, kernel_shape=[2, 2]), width + 52, 17)


def dense_block(block):
    """Each concatenation is a part of the next."""
    width = block.pick(8, 16, 20)
    features = [block.convolve(block.image(3, 30), 3, width, 3)]
    for count in range(1, block.pick(3, 5)):
        joined = block.add("Concat", *features[block.pick(0, 0, count // 2) :], axis=1)
        channels = width * len(block.nodes[-1].input)
        features.append(block.convolve(block.activate(joined), channels, width, 3, pad=[1] * 4))
    return block.convolve(block.add("Concat", *features, axis=1), width * len(features), 9)


def group_normalization(block):
    """As PyTorch exports it."""
    groups, members = block.pick(1, 4, 32), block.pick(1, 3, 4, 16)
    x = block.convolve(block.image(4, 40), 4, groups * members, 3)
    grouped = block.add("Reshape", x, [0, groups, -1])
    normal = block.add("InstanceNormalization", grouped, Weight(block.normal(groups)), Weight(block.normal(groups)))
    return block.convolve(block.activate(block.add("Reshape", normal, block.add("Shape", x))), groups * members, 5)


def dilated(block):
    """Its taps reach all of the image, a part, or none."""
    width, rate = block.pick(256, 272), block.pick(3, 6, 9, 12, 40)
    x = block.activate(block.convolve(block.image(3, 16), 3, width))
    weights = Weight(block.normal(block.pick(7, 48), width, 3, 3))
    pads = block.pick([rate] * 4, [rate] * 4, [2 * rate, rate + 1, 0, rate])
    return block.activate(
        block.add("Conv", x, weights, dilations=[rate] * 2, pads=pads, strides=[block.pick(1, 1, 1, 2), 1])
    )


def window_of_any_kind(block, x, inputs):
    group = block.pick(1, 1, 1, 2, inputs // 4, inputs)
    outputs = inputs if group > 1 else block.pick(4, 16, 24, 48)
    sizes, rate = block.pick((1, 1), (1, 1), (3, 3), (3, 3), (5, 5), (1, 7), (3, 1)), block.pick(1, 1, 1, 2)
    weights = block.normal(outputs, inputs // group, *sizes, scale=(group / inputs / np.prod(sizes)) ** 0.5)
    pads = [size // 2 * rate for size in sizes] * 2
    x = block.add(
        "Conv", x, Weight(weights), Weight(block.normal(outputs)), group=group, dilations=[rate] * 2, pads=pads
    )
    return x, outputs


def tangle(block):
    """Layers that take any of the last few tensors, so that many have several readers."""
    x = block.convolve(block.image(3, 70), 3, 32, block.pick(3, 7), block.pick(1, 2))
    tensors = [(x, 32)]
    for _ in range(7):
        (x, width), (y, other) = tensors[-1], block.pick(*tensors[-3:])
        kind = block.pick("Conv", "Conv", "Conv", "Concat", "Concat", "MaxPool", "Mul")
        if kind == "Concat":
            y, other = window_of_any_kind(block, y, other)
            x, width = block.add(kind, *block.pick((x, y), (y, x)), axis=1), width + other
        elif kind == "MaxPool":
            x = block.add(kind, x, kernel_shape=[3, 3], pads=[1] * 4)
        elif kind == "Mul":
            x = block.add(kind, x, block.add("Sigmoid", block.add("GlobalAveragePool", x)))
        else:
            x, width = window_of_any_kind(block, x, width)
            x = block.activate(block.add("Add", x, y) if width == other else x)
        tensors.append((x, width))
    return block.add("AveragePool", block.convolve(x, width, 24), kernel_shape=[2, 2], strides=[2, 2])


def attention(block):
    heads, depth = block.pick(1, 3, 4), block.pick(16, 24, 64)
    width = heads * depth
    source = block.source(block.extent("n", 1, 3), block.extent("length", 1, 200), width)
    x = block.add("LayerNormalization", source, Weight(block.normal(width)), Weight(block.normal(width)))
    query, key, value = (
        block.add("Transpose", block.add("Reshape", block.dense(x, width, width), [0, 0, heads, depth]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = block.add("Div", block.add("MatMul", query, key), Weight(np.float32(2 * depth**0.5)))
    mixed = block.add("Transpose", block.add("MatMul", block.add("Softmax", scores), value), perm=[0, 2, 1, 3])
    return block.add("Add", source, block.dense(block.add("Reshape", mixed, [0, 0, width]), width, width))


def feed_forward(block):
    width, wide = block.pick(31, 64, 200), block.pick(100, 1000, 2500)
    x = block.source(block.extent("rows", 1, 300), width)
    return block.dense(block.activate(block.dense(x, width, wide)), wide, block.pick(1, 10, 129, 320))


def product_of_inputs(block):
    rows, depth, columns = block.extent("m", 1, 260), block.extent("k", 1, 2100), block.extent("n", 1, 260)
    flip_left, flip_right = block.pick(0, 1), block.pick(0, 1)
    left = block.source(*[rows, depth][:: 1 - 2 * flip_left])
    right = block.source(*[depth, columns][:: 1 - 2 * flip_right])
    return block.add("Gemm", left, right, transA=flip_left, transB=flip_right)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "build",
    [
        *(residual_block, inverted_bottleneck, branches, dense_block, group_normalization, dilated, tangle),
        *(attention, feed_forward, product_of_inputs),
    ],
)
def test_block_agrees_with_the_same_bits_at_any_thread_count(build, seed):
    block = Block([seed, len(build.__name__)])
    build(block)
    second = {name: block.normal(*shapes[1]) for name, shapes in zip(block.feeds, block.shapes, strict=True)}
    cpu = "haswell" if HAS_AVX2 and seed % 2 else None
    sessions = [block.session("cpu", cpu=cpu, threads=threads) for threads in (1, 3)]
    for feeds in (block.feeds, second):
        [expected] = onnx_runtime(block.model(), feeds)
        [one], [three] = (session.run(None, feeds) for session in sessions)
        assert_near_in_norm(one, expected, 1e-5)
        assert one.tobytes() == three.tobytes()


@contextlib.contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("build", [inverted_bottleneck, group_normalization, attention, feed_forward])
def test_code_for_fewer_cores_gives_the_same_bits(build):
    block = Block(0)
    build(block)
    with one_core():
        confined = block.session("cpu")
    assert confined.run(None, block.feeds)[0].tobytes() == block.session("cpu").run(None, block.feeds)[0].tobytes()
