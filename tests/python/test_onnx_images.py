"""Operators that resample, spread or rearrange images."""

import numpy as np
import pytest

from graphs import Graph, Weight, check, check_equals, expect_failure, floats, integers, onnx_reference, single


def with_free_sizes(operator, x, *operands, opset=19, **attributes):
    """The batch and the spatial dimensions of `x` are symbolic."""
    graph = Graph(opset)
    graph.add(operator, graph.input(x, ["n", x.shape[1], *"uvw"[: x.ndim - 2]]), *operands, **attributes)
    return graph


def scales(*factors):
    return Weight(np.array(factors, np.float32))


ALIGNMENTS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("alignment", ALIGNMENTS)
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "linear"},
        {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
        {"mode": "cubic", "antialias": 1},
    ],
)
def test_resize_interpolates(alignment, options):
    graph = with_free_sizes(
        "Resize",
        floats(2, 3, 9, 5),
        None,
        scales(1, 1, 0.375, 2.5),
        coordinate_transformation_mode=alignment,
        **options,
    )
    check(graph, [floats(1, 3, 3, 1)], oracle=onnx_reference)


@pytest.mark.parametrize("alignment", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("rule", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_resize_takes_the_nearest(alignment, rule):
    options = {"coordinate_transformation_mode": alignment, "nearest_mode": rule}
    check(with_free_sizes("Resize", integers(1, 2, 3, 8, dtype=np.int32), None, scales(1, 1, 4, 0.5), **options))


def test_resize_to_sizes_along_some_axes():
    graph = with_free_sizes("Resize", floats(1, 2, 11, 4), None, None, [7, 3], axes=[-1, 2], mode="linear", antialias=1)
    check(graph, [floats(2, 2, 2, 30)], oracle=onnx_reference)


def test_resize_rounds_integers_and_keeps_infinities_apart():
    x = integers(1, 1, 4, 5, low=0, high=255, dtype=np.uint8)
    check(single("Resize", x, None, scales(1, 1, 2, 2), mode="cubic"), oracle=onnx_reference)
    x = np.array([1, np.inf, 3], np.float32)
    graph = single("Resize", x, None, None, [5], mode="linear", coordinate_transformation_mode="align_corners")
    check_equals(graph, np.array([1, np.inf, np.inf, np.inf, 3], np.float32))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_in_old_opsets(mode):
    x = floats(1, 2, 5, 4)
    check(single("Upsample", x, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5]))
    check(single("Upsample", x, scales(1, 1, 3, 1.25), opset=9, mode=mode))
    check(single("Resize", x, scales(1, 1, 0.6, 1.7), opset=10, mode=mode))
    alignment = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"} if mode == "nearest" else {}
    check(single("Resize", x, scales(), scales(), [1, 2, 8, 3], opset=11, mode=mode, **alignment))


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ((4, 3, 16), {"strides": [8], "pads": [4, 4]}),
        ((4, 1, 3), {"strides": [5], "group": 4, "output_padding": [2]}),
        ((4, 3, 3, 2), {"strides": [2, 2], "group": 2, "pads": [1, 0, 0, 1], "output_padding": [1, 0]}),
        ((4, 2, 3, 3), {"strides": [2, 1], "dilations": [3, 2], "pads": [2, 0, 1, 1]}),
        ((4, 2, 3, 4), {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ((4, 2, 3, 4), {"strides": [2, 3], "auto_pad": "SAME_LOWER"}),
        ((4, 2, 2, 2, 3), {"strides": [2, 1, 2], "auto_pad": "VALID"}),
    ],
)
def test_transposed_convolution(kernel, options):
    rank, bias = len(kernel) - 2, floats(kernel[1] * options.get("group", 1))
    x = floats(2, 4, *[5, 3, 2][:rank])
    graph = with_free_sizes("ConvTranspose", x, Weight(floats(*kernel)), Weight(bias), **options)
    check(graph, [floats(1, 4, *[1] * rank)])


def test_transposed_convolution_to_a_given_shape():
    check(single("ConvTranspose", floats(1, 2, 4, 4), floats(2, 3, 3, 3), strides=[2, 2], output_shape=[6, 10]))


def test_columns_to_image_sums_overlapping_windows():
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
    check(single("Col2Im", floats(2, 3 * 6, 3 * 4), [5, 5], [3, 2], **options))


def test_max_unpool_undoes_max_pool():
    graph = Graph()
    window = {"kernel_shape": [2, 3], "strides": [2, 3]}
    pooled = graph.add("MaxPool", graph.input(floats(2, 2, 4, 6), ["n", 2, "h", "w"]), outputs=2, **window)
    graph.add("MaxUnpool", *pooled, **window)
    check(graph, [floats(1, 2, 2, 9)])


@pytest.mark.parametrize("p", [1, 2, 3])
def test_norm_pools(p):
    x = floats(2, 3, 6, 5)
    check(with_free_sizes("LpPool", x, p=p, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 0, 0], ceil_mode=1))
    check(with_free_sizes("GlobalLpPool", x, p=p))


def test_resize_by_factors_that_only_a_run_knows():
    graph = with_free_sizes("Resize", floats(1, 2, 10, 5), None, np.array([1, 1, 0.7, 1.3], np.float32), mode="linear")
    check(graph, [floats(2, 2, 3, 4), np.array([1, 1, 2, 0.5], np.float32)])
    check(with_free_sizes("Resize", floats(1, 2, 10, 5), None, scales(1, 1, 0.7, 1.3)), [floats(1, 2, 7, 30)])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligns", [0, 1])
def test_grid_sample(mode, padding, aligns):
    graph = Graph(20)
    x, grid = graph.input(floats(2, 2, 4, 5), ["n", 2, "h", "w"]), graph.input(floats(2, 3, 4, 2) * 2, ["n", "u", 4, 2])
    graph.add("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=aligns)
    check(graph, [floats(1, 2, 2, 2), floats(1, 1, 4, 2)], oracle=onnx_reference)


def test_affine_grid_feeds_grid_sample():
    graph = Graph(20)
    x = graph.input(floats(2, 2, 3, 4, 2), ["n", 2, "d", "h", "w"])
    graph.add("GridSample", x, graph.add("AffineGrid", floats(2, 3, 4) / 2, graph.add("Shape", x)))
    check(graph)


BOXES = np.array([[0, 0, 17, 13], [3.3, 2.5, 4, 9.1], [-6, -5, 4, 3], [15, 9, 30, 25], [5, 5, 5, 5]], np.float32)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 2])
def test_region_align(opset, mode, samples):
    graph = Graph(opset)
    images = np.array([1, 0, 1, 0, 0])
    operands = map(graph.input, [floats(2, 3, 7, 9), BOXES, images], [["n", 3, "h", "w"], ["r", 4], ["r"]])
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    graph.add("RoiAlign", *operands, mode=mode, sampling_ratio=samples, **options)
    check(graph, [floats(2, 3, 1, 2), BOXES[:0], images[:0]])


def test_samples_of_many_channels_are_loaded_as_rows():
    x = floats(2, 19, 7, 9)
    check(with_free_sizes("GridSample", x, floats(2, 5, 6, 2)))
    check(single("RoiAlign", x, BOXES, np.array([1, 0, 1, 0, 0]), output_height=3, output_width=3))
    graph = with_free_sizes("Conv", x, Weight(floats(17, 19, 1, 1)))
    graph.add("Resize", graph.nodes[0].output[0], None, scales(1, 1, 2, 2), mode="linear")
    check(graph)


def test_region_pool():
    table = np.column_stack([[1, 0, 1, 0, 0], BOXES]).astype(np.float32)
    check(single("MaxRoiPool", floats(2, 3, 7, 9), table, pooled_shape=[3, 2], spatial_scale=0.5))


def test_deformable_convolution():
    operands = Weight(floats(6, 2, 2, 3)), floats(2, 2 * 6 * 2, 3, 3) * 2, Weight(floats(6)), floats(2, 2 * 6, 3, 3)
    options = {"group": 2, "offset_group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 1, 0, 0]}
    check(with_free_sizes("DeformConv", floats(2, 4, 5, 6), *operands, **options), oracle=onnx_reference)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_and_space(mode):
    check(with_free_sizes("DepthToSpace", floats(2, 18, 2, 3), blocksize=3, mode=mode), [floats(1, 18, 1, 5)])
    check(with_free_sizes("SpaceToDepth", floats(2, 3, 4, 6), blocksize=2), [floats(1, 3, 2, 2)])


def test_center_crop_pad_either_crops_or_pads():
    graph = with_free_sizes("CenterCropPad", floats(1, 2, 7, 2), [4, 5], axes=[2, -1])
    check(graph, [floats(1, 2, 1, 8)], oracle=onnx_reference)


def test_dilated_average_past_the_padding_is_refused():
    options = {"kernel_shape": [2], "dilations": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    check(single("AveragePool", floats(1, 1, 5), opset=19, **options))
    expect_failure(single("AveragePool", floats(1, 1, 6), opset=19, **options), "leaves undefined")


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (single("Resize", floats(2, 2)), "either scales or sizes, found neither"),
        (single("Resize", floats(2, 2), None, scales(1, -1)), "positive, finite scales"),
        (single("Resize", floats(2, 2), None, np.array([1, np.nan], np.float32)), "positive, finite scales"),
        (single("Resize", floats(2, 2), None, scales(1, 1e30)), "at most"),
        (single("Resize", floats(2, 2), None, scales(2)), r"scales to have shape \[2\]"),
        (single("Resize", floats(0, 2), None, None, [2, 2]), "elements to interpolate"),
        (single("ConvTranspose", floats(1, 2, 3), floats(3, 1, 2)), "input channels"),
        (single("ConvTranspose", floats(1, 2, 3), floats(2, 1, 2), pads=[2, 2]), "to hold a window"),
        (single("RoiAlign", floats(1, 1, 2, 2), BOXES[:1], np.array([1])), "batch indices from 0 to 0"),
        (single("RoiAlign", floats(1, 1, 2, 2), BOXES[:1] * 1e6, np.array([0])), "at most 4096 samples"),
        (single("GridSample", floats(1, 1, 2, 2), floats(1, 2, 2, 3)), "grid to have shape"),
        (single("DepthToSpace", floats(1, 6, 2, 2), blocksize=2), "divide into 4 groups"),
        (single("Col2Im", floats(1, 4, 5), [3, 3], [2, 2]), r"columns to have shape \[1, 4, 4\]"),
    ],
)
def test_bad_node(graph, message):
    expect_failure(graph, message)
