"""Winograd's forms: each is chosen where it should be, and keeps the bound on a layer's error."""

import re
from functools import partial

import pytest

from graphs import Graph, Weight, check_in_norm, floats

check_error = partial(check_in_norm, bound=5e-6)


def convolution(shape, outputs, taps, dims=None, *, reads_input=False, **attributes):
    """A pointwise layer comes first, unless the convolution is to read the model's input."""
    graph, channels = Graph(), shape[1]
    x = graph.input(floats(*shape) + 0.5, dims)
    if not reads_input:
        x = graph.add("Relu", graph.add("Conv", x, Weight(floats(channels, channels, *[1] * len(taps)))))
    weights = floats(outputs, channels // attributes.get("group", 1), *taps)
    graph.add("Conv", x, Weight(weights), Weight(floats(outputs)), **attributes)
    return graph


def filtered_axes(graph, ir_around):
    """Each has a dimension for its points in the products, which are the last sum."""
    texts = ir_around(graph, "winograd")
    before, after = (re.findall(r"generic \((.*)\) reduce", text)[-1].count("<") for text in texts)
    return after - before


FILTERED = {
    "3x3": lambda: convolution((2, 64, 23, 30), 70, (3, 3), pads=[1, 0, 1, 2]),
    "5x5": lambda: convolution((1, 40, 21, 19), 48, (5, 5), pads=[2] * 4),
    "1x7": lambda: convolution((1, 50, 17, 17), 64, (1, 7), pads=[0, 3, 0, 3]),
    "7x1": lambda: convolution((1, 64, 17, 9), 33, (7, 1), pads=[3, 0, 3, 0]),
    "stem": lambda: convolution((1, 3, 75, 98), 64, (7, 7), reads_input=True, strides=[2, 2], pads=[3] * 4),
    "strided": lambda: convolution((1, 40, 58, 61), 64, (5, 4), strides=[2, 2], pads=[2, 1, 0, 1]),
    "strided_few_channels": lambda: convolution((1, 6, 1001), 128, (15,), strides=[3]),
    "dilated": lambda: convolution((1, 64, 29, 31), 64, (3, 3), dilations=[2, 3], pads=[2, 3, 2, 3]),
    "grouped": lambda: convolution((1, 96, 20, 27), 96, (3, 3), group=3, pads=[1] * 4),
    "1-D": lambda: convolution((2, 80, 501), 96, (3,), reads_input=True, pads=[1, 1]),
    "3-D": lambda: convolution((1, 32, 6, 13, 14), 32, (3, 3, 3), pads=[1] * 6),
}


@pytest.mark.parametrize("name", FILTERED)
def test_a_convolution_is_filtered(name, ir_around):
    graph = FILTERED[name]()
    assert filtered_axes(graph, ir_around) in (1, 2)
    check_error(graph)


@pytest.mark.parametrize(
    ("channels", "taps", "attributes"),
    [(3, (7, 7), {"strides": [2, 2], "reads_input": True}), (48, (3, 3), {}), (48, (3, 3), {"dilations": [2, 2]})],
)
def test_sides_may_be_symbols(channels, taps, attributes, ir_around):
    dims, pads = ["n", channels, "h", "w"], [3] * 4
    graph = convolution((1, channels, 33, 18), 64, taps, dims, pads=pads, **attributes)
    assert filtered_axes(graph, ir_around) in (1, 2)
    check_error(graph, (2, channels, 1, 1), (3, channels, 8, 41))


@pytest.mark.parametrize(
    "graph",
    [
        convolution((1, 32, 32, 32), 32, (2, 2), strides=[2, 2]),
        convolution((1, 32, 40, 40), 32, (3, 3), strides=[2, 2], dilations=[2, 2]),
        convolution((1, 256, 3, 3), 256, (3, 3)),
    ],
    ids=["windows_that_do_not_overlap", "strided_and_dilated", "one_result"],
)
def test_other_convolutions_are_direct(graph, ir_around):
    assert filtered_axes(graph, ir_around) == 0
