"""Products that are large enough to be cut into blocks, against sums in double precision."""

from functools import partial

import numpy as np
import pytest

from graphs import Graph, Weight, assert_near_in_norm, check, floats, on_host_and_avx2, onnx_runtime

assert_near = partial(assert_near_in_norm, bound=2e-6)


def run_on_any_threads(graph, feeds, cpu):
    """Gives a result for each feed, after checking that the number of threads changes no bit of it."""
    sessions = [graph.session("cpu", threads=threads, cpu=cpu) for threads in (1, 3)]
    alone, shared = ([session.run(None, feed)[0] for feed in feeds] for session in sessions)
    for first, second in zip(alone, shared, strict=True):
        np.testing.assert_array_equal(first, second)
    return alone


@on_host_and_avx2
@pytest.mark.parametrize("rows", [[197], [99], [15], [0, 1, 13, 95, 97, 401]], ids=str)
def test_long_sums(rows, cpu):
    graph = Graph()
    inputs = [floats(count, 2312) for count in rows]
    weights, bias = floats(2312, 203), floats(203)
    x = graph.input(inputs[0], ["n" if len(rows) > 1 else rows[0], 2312])
    graph.add("Relu", graph.add("Gemm", x, Weight(weights), Weight(bias)))
    for array, found in zip(inputs, run_on_any_threads(graph, [{x: array} for array in inputs], cpu), strict=True):
        assert_near(found, np.maximum(array.astype(np.float64) @ weights + bias, 0))


def test_a_long_sum_of_symbolic_length_may_be_empty():
    graph = Graph()
    left, right = (graph.input(floats(20, 2, 100), [20, "k", 100]), graph.input(floats(2, 100, 70), ["k", 100, 70]))
    graph.add("Einsum", left, right, equation="ikl,klj->ij")
    feeds = [{left: floats(20, length, 100), right: floats(length, 100, 70)} for length in (90, 0, 1)]
    for feed, found in zip(feeds, run_on_any_threads(graph, feeds, None), strict=True):
        assert_near(found, np.einsum("ikl,klj->ij", feed[left].astype(np.float64), feed[right]))


@on_host_and_avx2
@pytest.mark.parametrize("columns", [16, 40, 64, 107])
def test_every_count_of_rows_is_covered_once(columns, cpu):
    graph = Graph()
    weights = floats(37, columns)
    x = graph.input(floats(1, 37), ["n", 37])
    graph.add("MatMul", x, Weight(weights))
    inputs = [floats(count, 37) for count in [*range(70), 95, 96, 97, 193]]
    for array, found in zip(inputs, run_on_any_threads(graph, [{x: array} for array in inputs], cpu), strict=True):
        assert_near(found, array.astype(np.float64) @ weights)


@pytest.mark.parametrize("rows", [1, "n"])
@pytest.mark.parametrize("steps", [1024, 1030, 1031])
def test_one_row_by_weights_that_outgrow_the_cache(steps, rows):
    graph = Graph()
    row, weights = floats(1, steps), floats(steps, 1100)
    graph.add("MatMul", graph.input(row, [rows, steps]), Weight(weights))
    assert_near(run_on_any_threads(graph, [graph.feeds], None)[0], row.astype(np.float64) @ weights)


@on_host_and_avx2
@pytest.mark.parametrize("wrap", [Weight, np.asarray])
@pytest.mark.parametrize("channels, columns", [(34, 1), (6, 4), (34, 10), (96, 24), (7, 16)])
def test_convolutions_with_few_columns(channels, columns, wrap, cpu):
    graph = Graph()
    image = graph.add("Relu", floats(1, channels, 47, 49))
    filters = wrap(floats(columns, channels, 3, 2))
    graph.add("Conv", image, filters, Weight(floats(columns)), pads=[1, 0, 1, 1], strides=[2, 2])
    assert_near(run_on_any_threads(graph, [graph.feeds], cpu)[0], onnx_runtime(graph.model(), graph.feeds)[0])


@pytest.mark.parametrize("stride, dilation", [(2, 1), (1, 2), (3, 1), (4, 1), (2, 3)])
def test_the_padding_of_an_image_that_is_kept_as_tokens(on_graph, stride, dilation):
    graph = Graph()
    tokens = graph.add("MatMul", graph.input(floats(2, 11 * 14, 5), ["n", 11 * 14, 5]), Weight(floats(5, 12)))
    image = graph.add("Reshape", graph.add("Transpose", tokens, perm=[0, 2, 1]), [0, 12, 11, 14])
    filters = Weight(floats(48, 12, 3, 3))
    graph.add("Conv", image, filters, pads=[2, 1, 1, 3], strides=[stride] * 2, dilations=[dilation] * 2)
    check(graph)
    text = on_graph("compile", graph, "--emit", "ir", "--stop-after", "pack-operands")
    product = text[text.rindex(" reduce ") :]
    leaves_gaps = stride > 3 or (stride > 1 and dilation > 1)
    assert ("guard" in product) == leaves_gaps


def test_a_sum_over_an_image_that_loses_more_than_a_typical_size():
    graph, image = Graph(), floats(17, 2, 135, 137)
    cropped = graph.add("Pad", graph.input(image, [17, 2, "h", "w"]), [0, 0, -128, -128, 0, 0, 0, 0])
    graph.add("Einsum", cropped, graph.add("Relu", cropped), equation="achw,bchw->ab")
    kept = image[..., 128:, 128:].astype(np.float64)
    expected = np.einsum("achw,bchw->ab", kept, np.maximum(kept, 0))
    assert_near(graph.session("cpu").run(None, graph.feeds)[0], expected)
