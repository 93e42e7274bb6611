"""Proposals for operators that move, choose or make elements, some with sizes that depend on data."""

import math

import numpy as np
from onnx import numpy_helper

from graphs import onnx_reference, type_code
from random_graph import BOOL, DISCONTINUOUS, F32, I32, I64, U8, is_float, need, proposes
from random_nodes import any_axis, divisor, some_axes, static


def sizes_of(g, x):
    """The shape of `x`: computed from it, or as numbers that only a run brings."""
    if g.specialises and g.chance(0.5):
        return g.input([np.array(array.shape, I64) for array in x.arrays])
    return g.add("Shape", x, gain=0)


@proposes("Shape Size")
def measure(g, x, operator):
    g.add(operator, x, start=g.choose(None, 1, -2), end=g.choose(None, -1, 9), gain=0)


@proposes("Constant")
def constant(g, x, operator):
    value = numpy_helper.from_array(g.elements([g.size(), 1][: g.flag() * 2], x.dtype if g.opset >= 13 else F32, 1))
    name = g.emit(operator, value=value)
    g.settle(name, oracle=onnx_reference)


@proposes("ConstantOfShape")
def constant_of_shape(g, x, operator):
    value = numpy_helper.from_array(g.elements([1], g.choose(F32, I64, I32, U8, BOOL), 1))
    g.add(operator, sizes_of(g, x), value=g.maybe(value))


@proposes("EyeLike")
def eye(g, x, operator):
    need(x.rank == 2 and x.dtype in (F32, I32, I64))
    g.settle(g.emit(operator, x, k=g.choose(0, 0, 1, -2), dtype=g.maybe(type_code(I64))), gain=0)


@proposes("Range")
def range_(g, x, operator):
    if g.chance(0.5):
        size = g.add("Gather", sizes_of(g, x), g.constant(np.array(any_axis(g, x))))
        g.add(operator, g.constant(np.array(g.choose(0, 2))), size, g.constant(np.array(g.choose(1, 1, 3))))
    else:
        dtype = g.choose(F32, I32, I64)
        delta = g.uniform([], *g.choose((1, 4), (-3, -1)), dtype)
        g.add(operator, g.uniform([], -9, 9, dtype), g.uniform([], -9, 9, dtype), delta)


@proposes("OneHot")
def one_hot(g, x, operator):
    need(x.rank < 5)
    depth = g.random.randint(1, 9)
    indices = g.uniform(x.extents, -depth if g.opset >= 11 else 0, depth, I64, 0)
    g.add(operator, indices, depth=np.array(depth), values=g.operand([2], F32), axis=g.random.randint(-1, x.rank))


@proposes("Transpose")
def transpose(g, x, operator):
    need(x.rank >= 2)
    g.add(operator, x, perm=g.random.sample(range(x.rank), x.rank) if g.chance(0.9) else None)


@proposes("Reshape")
def reshape(g, x, operator):
    """Keeps some leading dimensions, and refactors the others."""
    kept = g.random.randint(0, x.rank)
    need(all(all(extent) for extent in x.extents[:kept]))
    rest, shape = math.gcd(*(math.prod(array.shape[kept:]) for array in x.arrays)), [-1]
    for _ in range(g.random.randint(0, min(3, 5 - kept)) if kept < 5 else 0):
        shape.append(divisor(g, rest))
        rest //= shape[-1]
    g.add(operator, x, shape=[0] * kept + g.random.sample(shape, len(shape)))


@proposes("Reshape")
def reshape_to_computed_shape(g, x, operator):
    need(x.rank >= 2 and not x.is_empty)
    order = g.constant(g.random.sample(range(x.rank), x.rank))
    g.add(operator, x, g.add("Gather", sizes_of(g, x), order))


@proposes("Flatten")
def flatten(g, x, operator):
    g.add(operator, x, axis=g.choose(any_axis(g, x), x.rank))


@proposes("Squeeze")
def squeeze(g, x, operator):
    axes = [axis for axis, extent in enumerate(x.extents) if extent == g.fixed(1)]
    need(axes)
    g.add(operator, x, axes=g.random.sample(axes, g.random.randint(1, len(axes))) if g.chance(0.8) else None)


@proposes("Unsqueeze")
def unsqueeze(g, x, operator):
    count = g.choose(1, 1, 2)
    need(x.rank + count <= 5)
    g.add(operator, x, axes=sorted(g.random.sample(range(x.rank + count), count)))


@proposes("Slice")
def slice_(g, x, operator):
    axes = some_axes(g, x)[:2]
    steps = [g.choose(1, 1, 1, 2, 3, -1) if g.opset >= 10 else 1 for _ in axes]
    starts = [g.random.choice([0, 0, 1, -3] if step > 0 else [-1, 4]) for step in steps]
    ends = [g.random.choice([2**63 - 1, -1, 16] if step > 0 else [-(2**63), 0]) for step in steps]
    if g.specialises and g.chance(0.4):
        starts, ends = (g.uniform([len(axes)], -9, 12, I64, 0) for _ in range(2))
    g.add(operator, x, starts=starts, ends=ends, axes=axes, steps=steps)


@proposes("Split")
def split(g, x, operator):
    axis, count = any_axis(g, x), g.random.randint(1, 3)
    if g.chance(0.5):
        need(min(x.extents[axis]) >= count * count)
        return g.add(operator, x, axis=axis, outputs=count, num_outputs=count)
    size = static(x.extents[axis])
    cuts = sorted(g.random.randint(0, size) for _ in range(count - 1))
    return g.add(operator, x, axis=axis, outputs=count, split=np.diff([0, *cuts, size]).tolist())


@proposes("Expand")
def expand(g, x, operator):
    if g.chance(0.3):
        return g.add(operator, g.operand([g.choose(1, extent) for extent in x.extents], x.dtype), sizes_of(g, x))
    shape = [max(g.size(), 1) if extent == g.fixed(1) else 1 for extent in x.extents]
    return g.add(operator, x, shape=[2] * (x.rank < 4) + shape)


@proposes("Tile")
def tile(g, x, operator):
    need(x.rank)
    g.add(operator, x, repeats=[g.choose(1, 1, 1, 2, 2, 3, 0) for _ in x.extents])


@proposes("Concat")
def concat(g, x, operator):
    axis, parts = any_axis(g, x), [x]
    for _ in range(g.random.randint(1, 3)):
        extents = x.extents
        extents[axis] = g.extent()
        alike = [tensor for tensor in g.results if (tensor.dtype, tensor.extents) == (x.dtype, x.extents)]
        parts.append(g.random.choice(alike) if alike and g.chance(0.5) else g.operand(extents, x.dtype))
    g.add(operator, *g.random.sample(parts, len(parts)), axis=axis)


@proposes("Pad")
def pad(g, x, operator):
    need(x.rank and not x.is_empty)
    mode = g.choose("constant", "constant", "edge", "reflect", "wrap" if g.opset >= 19 else "edge")
    axes = some_axes(g, x) if g.opset >= 18 and g.chance(0.3) else None
    extents = [x.extents[axis] for axis in axes or range(x.rank)] * 2
    pads = [g.choose(0, 0, 0, 1, 2, -(mode == "constant" and min(extent) > 2)) for extent in extents]
    need(mode in ("constant", "edge") or all(amount < min(e) for amount, e in zip(pads, extents, strict=True)))
    g.add(operator, x, pads=pads, axes=axes, mode=mode, value=1.5, constant_value=g.maybe(g.operand([], x.dtype)))


@proposes("CenterCropPad")
def center_crop_pad(g, x, operator):
    need(not x.is_empty)
    axes = some_axes(g, x)
    g.add(operator, x, shape=[g.random.randint(1, 9) for _ in axes], axes=axes)


@proposes("Trilu com.microsoft.Trilu")
def triangle(g, x, operator):
    need(x.rank >= 2)
    g.add(operator, x, g.maybe(g.uniform([], -3, 4, I64)), upper=g.flag())


@proposes("ReverseSequence")
def reverse_sequence(g, x, operator):
    need(x.rank >= 2 and not x.is_empty)
    time = g.flag()
    lengths = g.uniform([x.extents[1 - time]], 1, min(x.extents[time]) + 1, I64)
    g.add(operator, x, lengths, time_axis=time, batch_axis=1 - time)


@proposes("DepthToSpace SpaceToDepth")
def move_blocks(g, x, operator):
    need(x.rank == 4 and not x.is_empty)
    size = g.choose(2, 2, 3)
    x = g.add("Tile", x, repeats=[1, size * size, 1, 1] if operator == "DepthToSpace" else [1, 1, size, size])
    g.add(operator, x, blocksize=size, mode=g.choose("DCR", "CRD"))


def indices_into(g, extent, shape, dtypes=(I32, I64)):
    need(min(extent))
    return g.uniform(shape, -min(extent) if g.opset >= 11 else 0, min(extent), g.random.choice(dtypes), 0.4)


@proposes("Gather")
def gather(g, x, operator):
    axis = any_axis(g, x)
    need(x.rank < 5)
    g.add(operator, x, indices_into(g, x.extents[axis], [g.extent() for _ in range(g.random.randint(0, 2))]), axis=axis)


@proposes("GatherElements")
def gather_elements(g, x, operator):
    axis = any_axis(g, x)
    g.add(operator, x, indices_into(g, x.extents[axis], [min(extent) for extent in x.extents]), axis=axis)


@proposes("GatherND com.microsoft.GatherND")
def gather_nd(g, x, operator):
    need(0 < x.rank < 5 and not x.is_empty)
    batch = g.random.randrange(x.rank) if g.opset >= 12 and operator == "GatherND" else 0
    depth = g.random.randint(1, x.rank - batch)
    smallest = [min(extent) for extent in x.extents[batch : batch + depth]]
    g.add(operator, x, indices_into(g, smallest, [*x.extents[:batch], g.extent(), depth], [I64]), batch_dims=batch)


def combiner(g, x):
    """Without one, the order of updates to the same place is left open."""
    if g.opset < 16 or x.dtype == BOOL or g.chance(0.4):
        return None
    return g.random.choice(["add", "mul", "max", "min"][: 4 if g.opset >= 18 else 2])


@proposes("Scatter ScatterElements")
def scatter_elements(g, x, operator):
    need(not x.is_empty)
    axis, reduction = any_axis(g, x), combiner(g, x)
    size, shape = min(x.extents[axis]), [g.random.randint(1, min(extent)) for extent in x.extents]
    shape[axis] = min(shape[axis], 4)
    indices = indices_into(g, [size], shape)
    if reduction is None:
        orders = g.numbers.random([*shape[: axis % x.rank], size, *shape[axis % x.rank + 1 :]]).argsort(axis)
        indices = g.generate(shape, lambda *_: orders.take(range(shape[axis]), axis))
    g.add(
        operator,
        x,
        indices,
        g.uniform(shape, 0, 2, x.dtype),
        axis=axis,
        reduction=reduction,
        rounds=bool(reduction),
        gain=16 if reduction == "mul" else 1,
    )


@proposes("ScatterND")
def scatter_nd(g, x, operator):
    need(x.rank and not x.is_empty)
    depth, reduction = g.random.randint(1, x.rank), combiner(g, x)
    sizes = [min(extent) for extent in x.extents[:depth]]
    count = g.random.randint(0, min(math.prod(sizes), 4))

    def places(*_):
        return np.stack(np.unravel_index(g.numbers.choice(math.prod(sizes), count, bool(reduction)), sizes), axis=-1)

    updates = g.uniform([count, *x.extents[depth:]], 0, 2, x.dtype)
    g.add(
        operator,
        x,
        g.generate([count, depth], places),
        updates,
        reduction=reduction,
        rounds=bool(reduction),
        gain=16 if reduction == "mul" else 1,
    )


@proposes("TensorScatter")
def tensor_scatter(g, x, operator):
    need(x.rank >= 2 and not x.is_empty)
    axis, extents, mode = g.random.randrange(1, x.rank), x.extents, g.choose("linear", "circular")
    room = min(extents[axis])
    extents[axis] = length = g.random.randint(1, room)
    starts = g.uniform(extents[:1], 0, room - length + 1 if mode == "linear" else 2 * room, I64)
    g.add(operator, x, g.operand(extents, x.dtype), g.maybe(starts), axis=axis, mode=mode)


@proposes("TopK")
def top_k(g, x, operator):
    need(not x.is_empty)
    axis = any_axis(g, x)
    limit = min(x.extents[axis])
    k = g.uniform([1], 0, limit + 1, I64) if g.opset >= 10 else g.random.randint(1, limit)
    g.add(operator, x, K=k, k=k, axis=axis, largest=g.flag(), outputs=2, gain=DISCONTINUOUS)


@proposes("NonZero")
def non_zero(g, x, operator):
    need(x.rank)
    positions = g.add(operator, x)
    if g.opset >= 11 and g.chance(0.6):
        g.add("GatherND", x, g.add("Transpose", positions))


@proposes("Compress")
def compress(g, x, operator):
    axis = g.maybe(any_axis(g, x))
    extent = tuple(array.size for array in x.arrays) if axis is None else x.extents[axis]
    g.add(operator, x, g.operand([g.choose(extent, min(extent))], BOOL, constant_chance=0.2), axis=axis)


@proposes("Unique")
def unique(g, x, operator):
    need(x.rank and not x.is_empty)
    x = g.add("Round", x, gain=DISCONTINUOUS) if is_float(x.dtype) else x
    g.add(operator, x, axis=g.maybe(any_axis(g, x)), sorted=g.flag(), outputs=g.choose(1, 2, 4))
