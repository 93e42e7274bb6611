"""Proposals for operators on images, regions and signals."""

import math

import numpy as np

from graphs import onnx_reference, type_code
from random_graph import DISCONTINUOUS, F32, I32, I64, need, proposes, runtime_or_reference
from random_nodes import divisor, is_distinct, need_floats, need_little_work, static, weights, window


@proposes("ConvTranspose")
def transposed_convolution(g, x, operator):
    need_floats(x)
    attributes = window(g, x)
    channels = static(x.extents[1])
    groups, outputs = g.choose(1, divisor(g, channels)), g.choose(1, 2, 5, 16)
    shape = [channels, outputs, *attributes["kernel_shape"]]
    need_little_work(x, math.prod(shape[1:]) * math.prod(attributes["strides"]))
    if "pads" in attributes:
        attributes["output_padding"] = g.maybe([g.random.randrange(stride) for stride in attributes["strides"]])
    filters = weights(g, shape, x.dtype, math.prod(shape) / outputs / groups)
    g.add(
        operator,
        x,
        filters,
        g.maybe(g.operand([outputs * groups], x.dtype)),
        group=groups,
        rounds=1,
        gain=2,
        **attributes,
    )


def window_counts(x, attributes):
    """The extents of a window operator's result."""
    need("pads" in attributes)
    rank, (kernel, dilations, strides, pads) = (
        x.rank - 2,
        map(attributes.get, ["kernel_shape", "dilations", "strides", "pads"]),
    )
    spans = [(kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[i + rank] for i in range(rank)]
    return [tuple((size - spans[i]) // strides[i] + 1 for size in x.extents[2 + i]) for i in range(rank)]


@proposes("DeformConv")
def deformable_convolution(g, x, operator):
    need_floats(x, rank=4)
    attributes, channels = window(g, x), static(x.extents[1])
    places, taps = window_counts(x, attributes), math.prod(attributes["kernel_shape"])
    need_little_work(x, taps * 1000)
    groups, offset_groups = divisor(g, channels), divisor(g, channels)
    filters = weights(g, [2 * groups, channels // groups, *attributes["kernel_shape"]], x.dtype, taps * channels)
    offsets = g.uniform([x.extents[0], 2 * offset_groups * taps, *places], -2, 2, x.dtype)
    mask = g.uniform([x.extents[0], offset_groups * taps, *places], 0, 1, x.dtype)
    bias = g.operand([2 * groups], x.dtype)
    g.add(
        operator,
        x,
        filters,
        offsets,
        g.maybe(bias),
        g.maybe(mask),
        group=groups,
        offset_group=offset_groups,
        rounds=2,
        gain=2,
        **attributes,
    )


@proposes("Col2Im")
def columns_to_image(g, x, operator):
    need_floats(x, rank=4)
    attributes = window(g, x)
    blocks, kernel = math.prod(map(static, window_counts(x, attributes))), attributes.pop("kernel_shape")
    columns = g.operand([x.extents[0], 2 * math.prod(kernel), blocks], x.dtype, constant_chance=0)
    g.add(operator, columns, image_shape=list(map(static, x.extents[2:])), block_shape=kernel, rounds=2, **attributes)


@proposes("MaxUnpool")
def unpool(g, x, operator):
    need_floats(x)
    need(x.rank >= 3 and not x.error and is_distinct(x))
    sizes = [g.choose(1, 2, 3) for _ in x.extents[2:]]
    x = g.add(
        "Slice",
        x,
        starts=[0] * len(sizes),
        ends=[min(e) // n * n for e, n in zip(x.extents[2:], sizes, strict=True)],
        axes=list(range(2, x.rank)),
    )
    need(not x.is_empty)
    g.add(
        operator, *g.add("MaxPool", x, kernel_shape=sizes, strides=sizes, outputs=2), kernel_shape=sizes, strides=sizes
    )


@proposes("Upsample")
def upsample(g, x, operator):
    need_floats(x, rank=4)
    scales = np.array([1, 1, g.choose(1, 2, 3), g.choose(1.5, 2, 4)], F32)
    g.add(operator, x, scales=scales, mode=g.choose("nearest", "linear"), rounds=4)


@proposes("Resize")
def resize(g, x, operator):
    """Nearest neighbours get scales that are powers of two, so that no rounding decides between two of them."""
    need_floats(x, rank=4)
    mode = g.choose("nearest", "linear", "cubic" if g.opset >= 11 else "linear")
    scales = [g.random.choice([0.5, 1, 2, 4] if mode == "nearest" else [0.5, 0.75, 1, 1.5, 2, 3]) for _ in range(2)]
    need(all(min(extent) * scale >= 2 for extent, scale in zip(x.extents[2:], scales, strict=True)))
    if g.opset < 11:
        return g.add(operator, x, scales=np.array([1, 1, *scales], F32), mode=mode, rounds=8)
    transforms = ["half_pixel", "asymmetric", "pytorch_half_pixel"]
    target = {"scales": np.array([1, 1, *scales], F32)}
    if mode != "nearest" and g.chance(0.5):
        transforms += ["align_corners", *["half_pixel_symmetric"] * (g.opset >= 19)]
        sizes = g.uniform([2], 2, 12, I64, constant_chance=0.6 if g.specialises else 1)
        leading = g.add("Slice", g.add("Shape", x, gain=0), starts=[0], ends=[2])
        target = {"sizes": g.add("Concat", leading, sizes, axis=0), "scales": g.constant(np.zeros(0, F32))}
    attributes = {
        "coordinate_transformation_mode": g.random.choice(transforms),
        "nearest_mode": g.choose("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "antialias": int(mode != "nearest" and g.chance(0.3)),
        "cubic_coeff_a": g.maybe(-0.5),
        "exclude_outside": int(mode == "cubic" and g.flag()),
    }
    return g.add(operator, x, g.constant(np.zeros(0, F32)), mode=mode, rounds=16, gain=2, **target, **attributes)


@proposes("GridSample com.microsoft.GridSample")
def grid_sample(g, x, operator):
    need_floats(x)
    need(operator == "GridSample" or x.dtype == F32)
    is_new = operator == "GridSample" and g.opset >= 20
    need(x.rank == 4 or (x.rank == 5 and is_new))
    need(min(map(min, x.extents[2:])) > 1)
    grid = g.uniform([x.extents[0], *(g.random.randint(1, 5) for _ in x.extents[2:]), x.rank - 2], -1.5, 1.5, x.dtype)
    prefix = "" if is_new else "bi"
    mode = g.choose("nearest", f"{prefix}linear", f"{prefix}cubic" if x.rank == 4 else "linear")
    padding = g.choose("zeros", "border", "reflection")
    # The spec gives a place outside the image the border's value, where ONNX Runtime goes on with the cubic.
    oracle = onnx_reference if "cubic" in mode and padding == "border" else runtime_or_reference
    need(oracle != onnx_reference or (is_new and max(x.extents[0]) * max(x.extents[1]) < 20))
    g.add(operator, x, grid, mode=mode, padding_mode=padding, align_corners=g.flag(), rounds=8, gain=2, oracle=oracle)


@proposes("AffineGrid")
def affine_grid(g, x, operator):
    need_floats(x)
    need(x.rank in (4, 5) and min(map(min, x.extents[2:])) > 1)
    theta = g.operand([x.extents[0], x.rank - 2, x.rank - 1], x.dtype)
    g.add(operator, theta, g.add("Shape", x, gain=0), align_corners=g.flag(), rounds=2)


def boxes(g, extents, size, dtype):
    """Corners in order, in the last dimension."""

    def make(shape, _):
        corners = np.sort(g.numbers.integers(0, 4 * size + 1, (*shape[:-1], 2, 2)), axis=-2) / 4
        return corners.reshape(shape).astype(dtype)

    return g.generate([*extents, 4], make, constant_chance=0.2)


@proposes("RoiAlign")
def roi_align(g, x, operator):
    need_floats(x, rank=4)
    count = g.extent()
    need(max(count) < 20 and min(count))
    regions = boxes(g, [count], min(max(x.extents[2]), 16), x.dtype), g.uniform([count], 0, min(x.extents[0]), I64)
    attributes = {
        "output_height": g.choose(1, 2, 4),
        "output_width": g.choose(1, 2),
        "sampling_ratio": g.choose(0, 1, 2),
        "spatial_scale": g.choose(1.0, 0.5),
        "coordinate_transformation_mode": g.choose("half_pixel", "output_half_pixel"),
    }
    g.add(operator, x, *regions, mode=g.choose("avg", "max"), rounds=8, **attributes)


@proposes("MaxRoiPool")
def roi_pool(g, x, operator):
    need_floats(x, rank=4)
    corners = boxes(g, [3], min(*x.extents[2], *x.extents[3]) - 1, x.dtype)
    regions = g.add("Concat", g.constant(np.zeros((3, 1), x.dtype)), corners, axis=1)
    g.add(operator, x, regions, pooled_shape=[g.choose(1, 2, 4), 2], spatial_scale=g.choose(1.0, 0.5))


@proposes("NonMaxSuppression")
def suppress(g, x, operator):
    need(x.dtype == F32 and x.rank == 3 and not x.is_empty and is_distinct(x))
    limits = (
        g.uniform([1], 0, 6, I64),
        g.constant(np.array([g.choose(0.113, 0.517)], F32)),
        g.maybe(g.uniform([1], -1, 1)),
    )
    g.add(
        operator,
        boxes(g, [x.extents[0], x.extents[2]], 4, F32),
        x,
        *limits,
        center_point_box=g.flag(),
        gain=DISCONTINUOUS,
    )


@proposes("BlackmanWindow HammingWindow HannWindow")
def signal_window(g, x, operator):
    g.add(operator, g.uniform([], 2, 40, g.choose(I32, I64)), periodic=g.flag(), rounds=1, oracle=onnx_reference)


@proposes("MelWeightMatrix")
def mel_weights(g, x, operator):
    sizes = {"num_mel_bins": g.choose(3, 8), "dft_length": g.choose(16, 50, 128), "sample_rate": 8192}
    edges = {"lower_edge_hertz": np.float32(g.choose(0, 110)), "upper_edge_hertz": np.float32(g.choose(3001, 3900))}
    g.add(operator, output_datatype=g.maybe(type_code(F32)), rounds=1, **sizes, **edges)


def as_signal(g, x, is_complex):
    parts = [x, g.operand(x.extents, x.dtype)][: 1 + is_complex]
    return g.add("Concat", *(g.add("Unsqueeze", part, axes=[-1]) for part in parts), axis=-1)


@proposes("DFT")
def fourier_transform(g, x, operator):
    need_floats(x)
    need(2 <= x.rank <= 4)
    axis, is_complex = g.random.randrange(1, x.rank), g.flag()
    length = g.maybe(g.choose(2, 5, 8, 12))
    need_little_work(x, 10 * max(x.extents[axis]))
    attributes = {"inverse": g.flag()} if is_complex else {"onesided": g.flag()}
    g.add(
        operator,
        as_signal(g, x, is_complex),
        dft_length=length,
        axis=axis,
        rounds=16,
        gain=max(x.extents[axis]),
        **attributes,
    )


@proposes("STFT")
def short_time_fourier_transform(g, x, operator):
    need_floats(x, rank=2)
    length = g.random.randint(1, min(*x.extents[1], 20))
    shape = g.maybe(g.uniform([length], 0, 1, x.dtype))
    g.add(
        operator,
        as_signal(g, x, False),
        frame_step=g.choose(1, 2, 5),
        window=shape,
        frame_length=length,
        onesided=g.flag(),
        rounds=16,
        gain=length,
    )
