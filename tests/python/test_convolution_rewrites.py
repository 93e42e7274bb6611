"""The rewrites around convolutions: each changes what it should, leaves its near misses, and keeps the values."""

from functools import partial

import numpy as np
import pytest

from graphs import Graph, Weight, check_in_norm, floats, on_host_and_avx2

check_values = partial(check_in_norm, bound=2e-6)


@pytest.fixture
def changes(ir_around):
    """Whether a pass changes the graph."""

    def compare(graph, name):
        old, new = ir_around(graph, name)
        return old != new

    return compare


def convolve(graph, x, inputs, outputs, size=1, group=1, **attributes):
    weights = floats(outputs, inputs // group, size, size) * np.float32((group / inputs) ** 0.5 / size)
    return graph.add("Conv", x, Weight(weights), Weight(floats(outputs)), group=group, **attributes)


def image(channels, height, width, dims=None):
    """A graph, and a computed image, which so has its channels last."""
    graph = Graph()
    return graph, graph.add("Relu", convolve(graph, graph.input(floats(2, 3, height, width), dims), 3, channels))


@on_host_and_avx2
@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "stride"), [(13, 4, 4, 1), (7, 2, 2, 2), (5, 8, 8, 1), (3, 16, 16, 2), (9, 3, 4, 1)]
)
def test_small_groups_share_a_vector(groups, inputs, outputs, stride, cpu, changes):
    graph, x = image(groups * inputs, 9, 19, ["n", 3, "h", "w"] if groups == 5 else None)
    convolve(graph, x, groups * inputs, groups * outputs, 3, groups, strides=[stride] * 2, pads=[1] * 4)
    assert outputs > 4 or changes(graph, "merge-groups")
    check_values(graph, *[(1, 3, 1, 30)] * (groups == 5), cpu=cpu)


def test_groups_that_straddle_vectors_stay_products(changes):
    graph, x = image(24, 9, 9)
    convolve(graph, x, 24, 24, 3, 4)
    assert not changes(graph, "merge-groups")


@pytest.mark.parametrize(
    ("between", "pool", "attributes", "moves"),
    [
        ("Identity", "AveragePool", {"kernel_shape": [2, 2], "strides": [2, 2]}, True),
        ("Identity", "GlobalAveragePool", {}, True),
        ("Identity", "AveragePool", {"kernel_shape": [3, 3]}, False),
        ("Identity", "AveragePool", {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1] * 4}, False),
        ("Identity", "MaxPool", {"kernel_shape": [2, 2], "strides": [2, 2]}, False),
        ("Relu", "GlobalAveragePool", {}, False),
    ],
)
def test_an_average_moves_ahead_of_a_pointwise_convolution(between, pool, attributes, moves, changes):
    graph, x = image(21, 9, 12, ["n", 3, "h", "w"])
    graph.add(pool, graph.add(between, convolve(graph, x, 21, 70)), **attributes)
    assert changes(graph, "pool-first") == moves
    check_values(graph, (1, 3, 16, 5))


@pytest.mark.parametrize(("side", "dims", "folds"), [(61, None, True), (9, ["n", 3, "h", "w"], True), (5, None, False)])
def test_a_gate_folds_into_the_weights_of_a_large_image(side, dims, folds, changes):
    graph, x = image(40, side, side, dims)
    x = convolve(graph, x, 40, 40, 3, 40, pads=[1] * 4)
    gate = graph.add("Sigmoid", convolve(graph, graph.add("GlobalAveragePool", x), 40, 40))
    convolve(graph, graph.add("Mul", x, gate), 40, 11)
    assert changes(graph, "fold-gates") == folds
    check_values(graph, *[(3, 3, 2, 7)] * bool(dims))


@pytest.mark.parametrize(("side", "splits"), [(29, True), (20, False)])
def test_the_mean_of_a_large_image_is_taken_by_rows(side, splits, changes):
    graph, x = image(170, side, side)
    graph.add("GlobalAveragePool", x)
    assert changes(graph, "split-reductions") == splits
    check_values(graph)


@on_host_and_avx2
@pytest.mark.parametrize("length", [5, 37])
def test_nearby_lanes_are_shuffled_from_loads(length, cpu):
    """Reversed, strided and repeated elements, up to each end of the input."""
    graph, data = Graph(), floats(3, length)
    x = graph.input(data)
    repeated = graph.add("Expand", graph.add("Unsqueeze", x, [2]), [3, length, 2])
    views = {
        graph.add("Slice", x, [-1], [-length - 1], [1], [-1]): data[:, ::-1],
        graph.add("Slice", x, [0], [length], [1], [2]): data[:, ::2],
        graph.add("Reshape", repeated, [3, -1]): data.repeat(2, 1),
    }
    found = graph.session("cpu", list(views), cpu=cpu).run(None, graph.feeds)
    for result, expected in zip(found, views.values(), strict=True):
        np.testing.assert_array_equal(result, expected)


@on_host_and_avx2
def test_a_channel_shuffle_interleaves_two_runs(cpu):
    graph, x = image(58, 5, 7)
    halves = graph.add("Transpose", graph.add("Reshape", x, [2, 2, 29, 5, 7]), perm=[0, 2, 1, 3, 4])
    convolve(graph, graph.add("Concat", graph.add("Reshape", halves, [2, 58, 5, 7]), x, axis=1), 116, 20)
    check_values(graph, cpu=cpu)


def test_a_convolution_to_one_channel_sums_across_lanes(ir_after):
    graph, x = image(21, 9, 35, ["n", 3, "h", "w"])
    convolve(graph, x, 21, 1, 3, strides=[2, 2], pads=[1] * 4)
    assert "across_lanes" in ir_after(graph, "vectorize", "host")
    check_values(graph, (1, 3, 1, 2))


def test_an_output_is_transposed_before_it_is_enlarged(ir_after):
    graph, x = image(21, 9, 11)
    graph.add("Resize", x, None, None, [2, 21, 45, 70], mode="linear")
    assert "f32[2, 45, 70, 21]" not in ir_after(graph, "pack-operands", "host")
    check_values(graph)


def test_most_of_a_concatenation_decides_its_layout(ir_after):
    graph, x = image(20, 9, 11)
    planes = graph.add("Tile", graph.add("Neg", "x0"), [1, 7, 1, 1])
    convolve(graph, graph.add("Concat", planes, x, graph.add("Neg", x), axis=1), 61, 20)
    assert "f32[2, 9, 11, 61]" in ir_after(graph, "choose-layouts", "host")
    check_values(graph)


@pytest.mark.parametrize("mode", ["reflect", "wrap", "constant"])
@pytest.mark.parametrize("reads_input", [False, True])
def test_padding_that_is_not_a_constant_is_written_out(mode, reads_input, changes):
    graph, x = image(24, 11, 14, ["n", 3, "h", "w"])
    graph.opset = 19
    padded = graph.add("Pad", "x0" if reads_input else x, [0, 0, 2, 1, 0, 0, 1, 2], mode=mode)
    convolve(graph, padded, 3 if reads_input else 24, 40, 3, strides=[2, 1])
    assert changes(graph, "arrange-windows") == (mode != "constant")
    check_values(graph, (1, 3, 3, 20))


def test_a_repeated_image_is_written_out_with_its_padding(changes):
    graph, x = image(32, 7, 9)
    larger = graph.add(
        "Resize",
        x,
        None,
        Weight(np.float32([1, 1, 2, 3])),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    convolve(graph, larger, 32, 32, 3, pads=[1] * 4)
    assert changes(graph, "arrange-windows")
    check_values(graph)


@pytest.mark.parametrize(("outputs", "size", "stride", "shares"), [(2, 5, 1, True), (2, 7, 2, True), (2, 3, 3, False)])
def test_results_with_few_channels_share_their_windows(outputs, size, stride, shares, changes):
    graph, x = image(10, 9, 53, ["n", 3, "h", "w"])
    graph.add("Tanh", convolve(graph, x, 10, outputs, size, strides=[stride] * 2, pads=[size // 2] * 4))
    assert changes(graph, "arrange-windows") == shares
    check_values(graph, (1, 3, 2, 1), (3, 3, 4, 16))


@pytest.mark.parametrize(("sizes", "group", "stride"), [((3, 1, 3), 1, 1), ((5, 1), 12, 2), ((1, 3), 3, 1)])
@pytest.mark.parametrize("between", ["Identity", "Relu"])
def test_parallel_linear_branches_become_one(sizes, group, stride, between, changes):
    graph, x = image(12, 9, 10, ["n", 3, "h", "w"])
    total = x if stride == 1 else Weight(floats(12, 1, 1))
    for seed, size in enumerate(sizes):
        branch = convolve(graph, x, 12, 12, size, group, strides=[stride] * 2, pads=[size // 2] * 4)
        scaled = graph.add("Mul", graph.add(between, branch), Weight(floats(12, 1, 1, seed=seed)))
        total = graph.add("Add", total, scaled)
    graph.add("Sigmoid", graph.add("Mul", total, Weight(floats(12, 1, 1, seed=9))))
    assert changes(graph, "merge-branches") == (between == "Identity")
    check_values(graph, (1, 3, 1, 4))


def test_branches_whose_windows_are_not_centred_alike_stay_apart(changes):
    graph, x = image(12, 9, 10)
    graph.add("Add", convolve(graph, x, 12, 12, 3, pads=[2, 2, 0, 0]), convolve(graph, x, 12, 12))
    assert not changes(graph, "merge-branches")


@on_host_and_avx2
@pytest.mark.parametrize(("size", "stride"), [(3, 2), (7, 1)])
def test_a_narrow_stem_shares_loads_between_its_taps(size, stride, cpu):
    graph = Graph()
    convolve(graph, graph.input(floats(1, 2, 6, 61), ["n", 2, 6, "w"]), 2, 7, size, strides=[stride] * 2, pads=[1] * 4)
    check_values(graph, (2, 2, 6, 9), cpu=cpu)
