"""Fourier transforms, their windows, and the operators over sequences."""

import numpy as np
import pytest

from graphs import Graph, Weight, check, check_equals, expect_failure, floats, integers, onnx_reference, single


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("parts", "length", "options"),
    [
        (1, None, {}),
        (1, 9, {"onesided": 1}),
        (2, 131, {}),
        (1, 4, {"inverse": 1}),
        (2, None, {"inverse": 1, "onesided": 1}),
        (2, 7, {"inverse": 1, "onesided": 1}),
    ],
)
def test_fourier_transform(dtype, parts, length, options):
    graph = Graph(17)
    graph.add("DFT", graph.input(floats(2, 6, 3, parts, dtype=dtype), ["n", 6, "m", parts]), length, **options)
    check(graph, [floats(1, 6, 1, parts, dtype=dtype)], oracle=onnx_reference)


@pytest.mark.parametrize(("length", "inverse"), [(127, 0), (1 << 15, 1), (70001, 0)])
def test_large_tables_of_a_transform_are_accurate(length, inverse):
    """They are computed by generated code: a prime's matrix, twiddle factors, and a chirp whose squares pass 2^32."""
    x = floats(1, length, 2, dtype=np.float64)
    [found] = single("DFT", x, inverse=inverse).session("cpu").run(None, {"x0": x})
    expected = (np.fft.ifft if inverse else np.fft.fft)(x.view(complex), axis=1)
    assert np.linalg.norm(found.view(complex) - expected) < 1.5e-15 * np.linalg.norm(expected)


def test_short_time_transform_of_a_signal_without_parts():
    graph = Graph(17)
    graph.add("STFT", graph.input(floats(2, 20), ["n", "samples"]), 4, floats(8))
    check(graph)


def test_fourier_transform_of_a_symbolic_length():
    graph = Graph(20)
    graph.add("DFT", graph.input(floats(2, 6, 2), [2, "length", 2]))
    check(graph, [floats(2, 5, 2)], oracle=onnx_reference)


def test_mel_spectrogram_of_any_duration():
    graph = Graph(17)
    signal = graph.input(floats(2, 200, 1), ["n", "samples", 1])
    spectrum = graph.add("STFT", signal, 10, graph.add("HannWindow", 40))
    edges = (Weight(np.float32(hertz)) for hertz in (50, 3800))
    graph.add(
        "MatMul",
        graph.add("ReduceL2", spectrum, axes=[3], keepdims=0),
        graph.add("MelWeightMatrix", 6, 40, 8000, *edges),
    )
    check(graph, [floats(1, 40, 1)], oracle=onnx_reference)


@pytest.mark.parametrize("operator", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows_of_a_size_from_data(operator):
    check(single(operator, np.array(7), periodic=0), [np.array(0)], [np.array(16)], oracle=onnx_reference)


def test_reverse_sequence():
    graph = single("ReverseSequence", floats(3, 4, 2), np.array([4, 0, 3]), batch_axis=0, time_axis=1)
    check(graph, oracle=onnx_reference)


@pytest.mark.parametrize(
    ("operator", "gates", "options"),
    [
        ("RNN", 1, {}),
        ("RNN", 1, {"activations": ["Relu", "Sigmoid"], "clip": 0.8}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("GRU", 3, {"activations": ["HardSigmoid", "Softsign"] * 2, "clip": 0.8}),
    ],
)
def test_recurrent_layers(operator, gates, options):
    graph = Graph(14)
    weights = [Weight(floats(2, *shape) / 2) for shape in [(gates * 5, 4), (gates * 5, 5), (gates * 10,)]]
    x = graph.input(floats(6, 3, 4), ["time", "n", 4])
    lengths, state = graph.input(np.array([6, 2, 4], np.int32), ["n"]), graph.input(floats(2, 3, 5), [2, "n", 5])
    if "HardSigmoid" in options.get("activations", []):
        options = options | {"activation_alpha": [0.2, 0.3], "activation_beta": [0.5, 0.4]}
    graph.add(operator, x, *weights, lengths, state, outputs=2, hidden_size=5, direction="bidirectional", **options)
    check(graph, [floats(1, 1, 4), np.array([1], np.int32), floats(2, 1, 5)])


@pytest.mark.parametrize(("operator", "gates", "state_count"), [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)])
def test_a_row_without_steps_ends_in_zeros(operator, gates, state_count):
    weights = Weight(floats(1, gates * 2, 4)), Weight(floats(1, gates * 2, 2))
    states = (floats(1, 2, 2, seed=i) for i in range(state_count))
    operands = floats(3, 2, 4), *weights, None, np.int32([0, 2]), *states
    check(single(operator, *operands, outputs=1 + state_count, hidden_size=2))


def test_gru_without_optional_inputs():
    operands = integers(4, 2, 3).astype(np.float32), floats(1, 6, 3), floats(1, 6, 2)
    check(single("GRU", *operands, outputs=2, hidden_size=2, linear_before_reset=1))


def test_transform_of_a_constant_is_an_impulse():
    expected = np.zeros((1, 5, 2), np.float16)
    expected[0, 0, 0] = 8
    check_equals(single("DFT", np.ones((1, 8, 1), np.float16), onesided=1), expected)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (single("DFT", floats(1, 4, 3)), "last dimension of size 1 or 2, found 3"),
        (single("DFT", floats(1, 4, 2), axis=-1), "axis before the last"),
        (single("DFT", floats(1, 4, 2), 0), "length from 1"),
        (single("STFT", floats(1, 4, 1), 0, None, 2), "positive step"),
        (single("STFT", floats(1, 4, 1), 1, None, 5), "at least 5 samples"),
        (single("ReverseSequence", floats(3, 2), np.array([1, 4])), "lengths from 0 to 3"),
    ],
)
def test_bad_node(graph, message):
    expect_failure(graph, message)
