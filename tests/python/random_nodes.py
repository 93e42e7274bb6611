"""Proposals for the layers of common networks, and what all families of proposals share."""

import math

import numpy as np

from graphs import onnx_reference, type_code
from random_graph import DISCONTINUOUS, I32, I64, is_fixed, is_float, need, proposes
from random_schemas import signature

# What the optimiser works hardest on, by how often it should be drawn.
LAYERS = [
    *["Conv"] * 8,
    *["MatMul", "Gemm"] * 4,
    *["Add", "Relu", "Transpose", "Reshape"] * 2,
    *["Sub", "Mul", "Div", "Min", "Max", "And", "Xor", "Abs", "Neg", "Clip", "Where", "Cast", "Sigmoid", "Tanh", "Erf"],
    *["HardSwish", "LeakyRelu", "Softplus", "Elu", "MaxPool", "AveragePool", "ReduceSum", "ReduceMax", "ReduceMean"],
    *["BatchNormalization", "LayerNormalization", "ArgMax", "Softmax", "LogSoftmax"],
    *["Slice", "Expand", "Concat", "Pad", "Gather", "GatherElements"],
]


def need_floats(x, rank=None):
    """With some elements in every run."""
    need(is_float(x.dtype) and not x.is_empty and rank in (None, x.rank))


def static(extent):
    need(is_fixed(extent))
    return extent[0]


def divisor(g, number):
    return g.random.choice([n for n in range(1, 70) if number % n == 0])


def scalar(g, x, value):
    return g.constant(np.full((), value, x.dtype))


def positive(g, x):
    """At least 1/2."""
    need(is_float(x.dtype))
    return g.add("Add", g.add("Abs", x), scalar(g, x, 0.5), rounds=1)


def bounded(g, x):
    """Within 3/4 of 0."""
    need(is_float(x.dtype))
    return g.add("Mul", g.add("Tanh", x, rounds=1), scalar(g, x, 0.75), rounds=1)


def any_axis(g, x):
    need(x.rank)
    return g.random.randrange(-x.rank if g.opset >= 11 else 0, x.rank)


def some_axes(g, x):
    need(x.rank)
    axes = g.random.sample(range(x.rank), g.random.randint(1, x.rank))
    return [axis - x.rank * (g.opset >= 11 and g.chance(0.3)) for axis in axes]


def need_little_work(x, products_per_element):
    """The reference interpreter is slow."""
    need(sum(array.size for array in x.arrays) * products_per_element < 4e6)


def partner(g, x):
    """A tensor of x's type that may broadcast with it: often an earlier one, which makes the graph branch and join."""
    earlier = [tensor for tensor in g.results if tensor.dtype == x.dtype and tensor is not x]
    if earlier and g.chance(0.5):
        return g.random.choice(earlier)
    extents = x.extents[g.random.randint(0, x.rank) if g.chance(0.5) else 0 :]
    if g.chance(0.1):
        return g.operand([tuple(g.random.choice([size, 1]) for size in extent) for extent in extents], x.dtype)
    return g.operand([g.fixed(1) if g.chance(0.3) else extent for extent in extents], x.dtype)


def weights(g, extents, dtype, depth):
    return g.operand(extents, dtype, scale=max(depth, 1) ** -0.5, constant_chance=0.8)


def cast(g, x, dtype):
    """ONNX leaves a float that is out of an integer type's range undefined."""
    if is_float(x.dtype) and dtype.kind in "iu":
        need(x.magnitude <= np.iinfo(dtype).max and (dtype.kind == "i" or all((a >= 0).all() for a in x.arrays)))
    need(dtype.name != "bfloat16" or g.opset >= 13)
    return g.settle(g.emit("Cast", x, to=type_code(dtype)), rounds=1, oracle=onnx_reference)


@proposes("Cast")
def cast_to_any_type(g, x, _):
    cast(g, x, g.dtype())


@proposes("CastLike")
def cast_like(g, x, operator):
    dtype = g.dtype()
    need(not is_float(x.dtype) or dtype.kind not in "iu")
    g.settle(g.emit(operator, x, g.operand([g.extent()], dtype)), rounds=1, oracle=onnx_reference)


@proposes("MatMul")
def matmul(g, x, operator):
    need(x.rank)
    is_left = x.rank == 1 or g.chance(0.8)
    depth = x.extents[-1 if is_left else -2]
    need(all(depth))
    batch = [g.fixed(1) if g.chance(0.2) else extent for extent in x.extents[:-2]] if g.chance(0.4) else []
    matrix = [depth, g.extent()] if is_left else [g.extent(), depth]
    need_little_work(x, max(matrix[is_left]))
    y = weights(g, batch + matrix, x.dtype, max(depth))
    g.add(operator, *([x, y] if is_left else [y, x]), rounds=1, gain=2)


@proposes("MatMul")
def self_product(g, x, operator):
    need(x.rank >= 2 and all(x.extents[-1]))
    need_little_work(x, max(x.extents[-2]))
    transposed = g.add("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    g.add(operator, x, transposed, rounds=1, gain=x.magnitude * math.sqrt(max(x.extents[-1])))


@proposes("Gemm com.microsoft.FusedGemm")
def gemm(g, x, operator):
    need(x.rank == 2 and is_float(x.dtype))
    a, b, columns = g.flag(), g.flag(), g.extent()
    rows, depth = x.extents[a], x.extents[1 - a]
    need(all(depth))
    y = weights(g, [columns, depth] if b else [depth, columns], x.dtype, max(depth))
    bias = g.operand(g.choose([], [columns], [rows, 1], [rows, columns]), x.dtype)
    factors = {"alpha": g.choose(1.0, 0.5), "beta": g.choose(1.0, -0.7)}
    g.add(operator, x, y, bias, transA=a, transB=b, activation=activation(g), rounds=1, gain=2, **factors)


def activation(g):
    """For the operators into which ONNX Runtime fuses one."""
    return g.choose("Relu", "Tanh", "Sigmoid")


@proposes("Einsum")
def einsum(g, x, operator):
    need(x.rank > 0 and not x.is_empty)
    extents = dict(zip("abcdefgh", x.extents, strict=False)) | {"z": g.fixed(g.random.randint(1, 9))}
    left, right = "abcdefgh"[: x.rank], g.random.sample(list(extents), g.random.randint(0, min(3, x.rank)))
    letters = sorted({*left, *right})
    kept = g.random.sample(letters, g.random.randint(0, min(4, len(letters))))
    terms = math.prod(max(extents[letter]) for letter in letters if letter not in kept)
    need(terms <= 200)
    need_little_work(x, 9)
    operands = [x, g.operand([extents[letter] for letter in right], x.dtype)] if right else [x]
    equation = ",".join([left, "".join(right)][: len(operands)]) + "->" + "".join(kept)
    if g.chance(0.3) and "a" in kept and "a" not in right:
        equation = equation.replace("a", "...")
    g.add(operator, *operands, equation=equation, rounds=terms**0.5, gain=3 * terms)


def window(g, x, dilates=True):
    need(x.rank >= 3 and all(all(extent) for extent in x.extents[1:]))
    sizes = [g.choose(1, 2, 3, 3, 3, 5) for _ in x.extents[2:]]
    if g.chance(0.5):
        sizes = sizes[:1] * len(sizes)
    dilations = [g.choose(1, 1, 1, 2) if dilates else 1 for _ in sizes]
    pads = [size // 2 if g.chance(0.7) else g.random.randrange(size) for size in sizes * 2]
    for i, extent in enumerate(x.extents[2:]):
        need(min(extent) + pads[i] + pads[i + len(sizes)] > (sizes[i] - 1) * dilations[i])
    attributes = {"kernel_shape": sizes, "dilations": dilations, "strides": [g.choose(1, 1, 1, 2, 2, 3) for _ in sizes]}
    # ONNX Runtime makes nothing of the same padding with dilations, and too much with a stride past the window.
    if g.chance(0.15) and max(dilations) == 1 and max(attributes["strides"]) <= min(sizes):
        return attributes | {"auto_pad": g.choose("SAME_UPPER", "SAME_LOWER")}
    return attributes | {"pads": pads}


def filters(g, x, attributes):
    """Chooses the groups of a convolution, and returns the shape of its weights."""
    channels = static(x.extents[1])
    groups = attributes["group"] = g.choose(1, 1, channels, divisor(g, channels))
    outputs = max(g.size(), 1) if groups == 1 else groups * g.choose(1, 1, 2, 3, 16)
    shape = [outputs, channels // groups, *attributes["kernel_shape"]]
    need_little_work(x, math.prod(shape) / channels)
    return shape


@proposes("Conv com.microsoft.FusedConv")
def convolution(g, x, operator):
    need(is_float(x.dtype))
    attributes = window(g, x)
    shape = filters(g, x, attributes)
    operands = weights(g, shape, x.dtype, math.prod(shape[1:])), g.operand(shape[:1], x.dtype)
    g.add(operator, x, *operands[: 1 + g.chance(0.7)], activation=activation(g), rounds=1, gain=2, **attributes)


@proposes("MaxPool AveragePool LpPool")
def pool(g, x, operator):
    need(is_float(x.dtype))
    attributes = window(g, x, dilates="dilations" in signature(operator, g.opset).attributes)
    # A window that steps over all the elements has no result.
    need(all(step <= min(extent) for step, extent in zip(attributes["dilations"], x.extents[2:], strict=True)))
    attributes["ceil_mode"] = int("pads" in attributes and g.chance(0.3))
    if operator == "MaxPool":
        # Which of several equal elements is the largest is left open.
        has_indices = g.opset >= 8 and g.chance(0.3) and not x.error and is_distinct(x)
        g.add(operator, x, outputs=1 + has_indices, storage_order=g.flag(), **attributes)
    else:
        gain = math.prod(attributes["kernel_shape"]) if operator == "LpPool" else 1
        # ONNX leaves the divisor of a dilated window that reaches past the padding undefined.
        counts_padding = g.flag() * (not attributes["ceil_mode"] or max(attributes["dilations"]) == 1)
        g.add(operator, x, count_include_pad=counts_padding, p=g.choose(1, 2, 3), rounds=1, gain=gain, **attributes)


def is_distinct(x):
    return all(np.unique(array.astype("f8")).size == array.size for array in x.arrays)


@proposes("GlobalMaxPool GlobalAveragePool GlobalLpPool")
def global_pool(g, x, operator):
    need_floats(x)
    need(x.rank >= 3)
    gain = max(array[0, 0].size for array in x.arrays) if "Lp" in operator else 1
    need(gain <= 200)
    g.add(operator, x, p=g.choose(1, 2, 3), rounds="Max" not in operator, gain=gain)


@proposes("BatchNormalization")
def batch_normalization(g, x, operator):
    need(x.rank >= 2)
    g.add(
        operator, x, *(g.uniform([static(x.extents[1])], 0.5, 1.5, x.dtype, 0.9) for _ in range(4)), rounds=1, gain=2.5
    )


@proposes("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def layer_normalization(g, x, operator):
    need_floats(x)
    need(x.rank)
    axis = -1 if g.chance(0.7) else any_axis(g, x)
    scale, bias = (g.operand(x.extents[axis:], x.dtype, scale=0.5) for _ in range(2))
    bias = g.maybe(bias) if operator == "LayerNormalization" else None
    g.add(operator, x, scale, bias, axis=axis, epsilon=0.25, rounds=2, gain=4 * scale.magnitude)


@proposes("InstanceNormalization GroupNormalization")
def group_normalization(g, x, operator):
    need_floats(x)
    need(x.rank >= 3)
    scale, bias = (g.operand(x.extents[1:2], x.dtype, scale=0.5) for _ in range(2))
    groups = divisor(g, static(x.extents[1]))
    g.add(operator, x, scale, bias, num_groups=groups, epsilon=0.25, rounds=4, gain=4 * scale.magnitude)


@proposes("LpNormalization")
def lp_normalization(g, x, operator):
    need_floats(x)
    g.add(operator, positive(g, x), axis=any_axis(g, x), p=g.choose(1, 2), rounds=1, gain=4)


@proposes("MeanVarianceNormalization")
def mean_variance_normalization(g, x, operator):
    need_floats(x)
    axes = [axis % x.rank for axis in some_axes(g, x)]
    need(
        x.dtype.itemsize > 2
        and all(array.astype("f8").std(tuple(axes)).min() > 0.3 * x.magnitude / 4 for array in x.arrays)
    )
    g.add(operator, x, axes=axes, rounds=30, gain=50)


@proposes("LRN")
def local_response_normalization(g, x, operator):
    need_floats(x, rank=4)
    g.add(
        operator,
        x,
        size=g.choose(1, 3, 5),
        alpha=0.1,
        beta=g.choose(0.5, 0.75),
        bias=g.choose(1.0, 2.0),
        rounds=1,
        gain=2,
    )


@proposes("Softmax LogSoftmax")
def softmax(g, x, operator):
    g.add(operator, x, axis=any_axis(g, x), rounds=1, gain=2)


@proposes("Hardmax ArgMax ArgMin")
def extreme_position(g, x, operator):
    need(not x.is_empty)
    g.add(operator, x, axis=any_axis(g, x), keepdims=g.flag(), select_last_index=g.flag(), gain=DISCONTINUOUS)


@proposes("RNN GRU LSTM")
def recurrence(g, x, operator):
    need_floats(x, rank=3)
    (steps, batch, width), hidden = x.extents, g.choose(1, 3, 8, 17)
    need(max(steps) <= 20 and x.magnitude < 10)
    direction = g.choose("forward", "reverse", "bidirectional")
    count, rows = 1 + (direction == "bidirectional"), hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    matrices = [weights(g, [count, rows, depth], x.dtype, 4 * depth) for depth in (static(width), hidden)]
    shapes = {"B": [count, 2 * rows], "initial_h": [count, batch, hidden]}
    if operator == "LSTM":
        shapes |= {"initial_c": [count, batch, hidden], "P": [count, 3 * hidden]}
    optional = {name: g.operand(shape, x.dtype, scale=0.5) for name, shape in shapes.items() if g.chance(0.5)}
    if g.chance(0.4):
        optional["sequence_lens"] = g.uniform([batch], 1, min(steps) + 1, I32)
    attributes = {"direction": direction, "hidden_size": hidden, "linear_before_reset": g.flag()}
    g.add(operator, x, *matrices, outputs=2 + (operator == "LSTM"), rounds=4, gain=8, **attributes, **optional)


@proposes("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(g, x, operator):
    need_floats(x)
    need(x.rank >= 2)
    batch, classes, *places = x.extents
    labels = g.uniform([batch, *places], 0, min(classes), g.choose(I32, I64))
    count, reduction = max(array.size for array in labels.arrays), g.choose("none", "sum", "mean")
    need(count <= 200)
    class_weights = g.maybe(g.uniform([classes], 0.5, 1.5, x.dtype))
    gain = 3 * (count if reduction == "sum" else 1)
    g.add(operator, x, labels, class_weights, reduction=reduction, ignore_index=g.maybe(0), rounds=3, gain=gain)
