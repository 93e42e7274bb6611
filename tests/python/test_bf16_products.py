"""Products of bf16 on the CPU. Each gives the result of f32 sums of exactly the factors that should be rounded."""

import itertools
import re

import numpy as np
import pytest

import tegula
from graphs import BFLOAT16, Graph, Weight, assert_close, floats, onnx_runtime, single


@pytest.fixture(params=["host-bf16", "cooperlake"])
def cpu(request):
    """The same kernels with the instructions expanded, and with the real ones."""
    try:
        single("Relu", floats(1)).session("cpu", cpu=request.param)
    except tegula.Error as error:
        pytest.skip(f"needs AVX512-BF16: {error}")
    return request.param


def rounded(array):
    return array.astype(BFLOAT16).astype(np.float32)


def run(graph, cpu, *arrays, outputs=None):
    feeds = dict(zip(graph.feeds, arrays, strict=True)) if arrays else graph.feeds
    return graph.session("cpu", outputs, cpu=cpu, precision="bf16").run(None, feeds)


@pytest.fixture
def emit(on_graph):
    return lambda graph, kind="ir", cpu="znver4": on_graph(
        "compile", graph, "--emit", kind, "--cpu", cpu, "--precision", "bf16"
    )


@pytest.mark.parametrize(
    ("constant", "sizes"),
    [
        *itertools.product([Weight, np.asarray], [(19, 64, 70), (17, 33, 35), (99, 2, 99)]),
        (Weight, (30, 200, 7)),
        (Weight, (40, 301, 2)),
        (Weight, (1, 301, 100)),
    ],
)
def test_both_factors_are_rounded(cpu, constant, sizes):
    rows, length, columns = sizes
    a, b = floats(rows, length), floats(length, columns)
    assert_close(*run(single("MatMul", a, constant(b)), cpu), rounded(a) @ rounded(b))


@pytest.mark.parametrize(("flips_left", "flips_right"), [(0, 1), (1, 0), (1, 1)])
def test_transposed_factors(cpu, flips_left, flips_right):
    a, b = floats(21, 37), floats(37, 130)
    graph = single("Gemm", a.T if flips_left else a, b.T if flips_right else b, transA=flips_left, transB=flips_right)
    assert_close(*run(graph, cpu), rounded(a) @ rounded(b))


def test_symbolic_sizes(cpu):
    graph = Graph()
    graph.add("MatMul", graph.input(floats(2, 3, 4), [2, "m", "k"]), graph.input(floats(2, 4, 5), [2, "k", "n"]))
    session = graph.session("cpu", cpu=cpu, precision="bf16")
    for m, k, n in [(1, 1, 1), (7, 0, 3), (13, 31, 17), (20, 64, 65)]:
        a, b = floats(2, m, k), floats(2, k, n, seed=1)
        assert_close(*session.run(None, {"x0": a, "x1": b}), rounded(a) @ rounded(b))


@pytest.mark.parametrize("width", [36, 200])
def test_a_sum_of_odd_length_leaves_what_follows_it_unread(cpu, width):
    graph, x, w = Graph(), floats(20, width), floats(33, 40)
    x[:, 33:] = np.nan
    x[3, 0] = np.inf
    graph.add("MatMul", graph.add("Slice", x, [0], [33], [1]), Weight(w))
    with np.errstate(invalid="ignore"):
        assert_close(*run(graph, cpu), rounded(x[:, :33]) @ rounded(w))


@pytest.mark.parametrize(
    ("channels", "size", "attributes"),
    [
        (3, 9, {"strides": [5, 9], "pads": [3] * 4}),
        (8, 4, {"strides": [4, 4]}),
        (10, 2, {"group": 2, "pads": [1] * 4}),
    ],
)
def test_convolutions(cpu, emit, channels, size, attributes):
    def convolution(x, w):
        return single("Conv", x, Weight(w), **attributes)

    x, w = floats(1, channels, 13, 12), floats(20, channels // attributes.get("group", 1), size, size)
    oracle = convolution(rounded(x), rounded(w))
    assert "fma_bf16" in emit(convolution(x, w))
    assert_close(*run(convolution(x, w), cpu), *onnx_runtime(oracle.model(), oracle.feeds))


@pytest.mark.parametrize("side", [13, 28])
def test_winograd_amplifies_the_rounding_little(on_graph, side):
    graph = Graph()
    graph.add(
        "Conv",
        graph.add("Conv", floats(1, 2, side, side), Weight(floats(128, 2, 1, 1))),
        Weight(floats(128, 128, 3, 3)),
        pads=[1] * 4,
    )
    [found], [expected] = run(graph, "host-bf16"), onnx_runtime(graph.model(), graph.feeds)
    assert np.linalg.norm(found - expected) < 5e-3 * np.linalg.norm(expected)
    grouped = on_graph(
        "compile", graph, "--emit", "ir", "--stop-after", "pair-floats", "--cpu", "znver4", "--precision", "bf16"
    )
    assert "fma_bf16" in grouped
    assert not re.search(r"reduce \(d\d < 3, d\d < 3, ", grouped)


def test_a_shortcut_stays_f32_and_shares_one_copy(cpu, emit):
    graph, x, w = Graph(), floats(20, 48), np.eye(48, dtype=np.float32)
    y = graph.add("Abs", x)
    hidden = graph.add("Neg", graph.add("MatMul", y, Weight(w)))
    both = graph.add("Add", graph.add("MatMul", hidden, Weight(w)), graph.add("MatMul", y, Weight(w * 2)))
    graph.add("Add", both, y)
    assert_close(*run(graph, cpu), rounded(abs(x)) + abs(x))
    assert len(re.findall(r": bf16\[960\]", emit(graph))) <= 2


@pytest.mark.parametrize(
    ("queries", "keys", "is_causal", "dims"),
    [(33, 33, 0, None), (70, 401, 0, None), (131, 131, 1, None), (37, 21, 0, ("q", "k")), (3, 130, 0, ("q", "k"))],
)
def test_attention(cpu, emit, on_graph, queries, keys, is_causal, dims):
    graph, (q, k) = Graph(23), dims or (queries, keys)
    sizes = [(queries, q, 18), (keys, k, 18), (keys, k, 21)]
    operands = [
        graph.input(floats(1, 2, n, depth, seed=i), [1, 2, dim, depth]) for i, (n, dim, depth) in enumerate(sizes)
    ]
    # Values that are an input would be taken for a decoder's cache.
    graph.add("Attention", *operands[:2], graph.add("Neg", operands[2]), is_causal=is_causal)
    [found], [expected] = run(graph, cpu), graph.session("cpu").run(None, graph.feeds)
    assert 1e-3 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 6e-3
    options = "--cpu", "znver4", "--precision", "bf16", "--stop-after", "fuse-attention"
    assert "next a3" in on_graph("compile", graph, "--emit", "ir", *options)
    assert "fma_bf16" in emit(graph)


def test_recurrent_weights(cpu, emit):
    graph = single(
        "LSTM", floats(5, 1, 90), Weight(floats(1, 280, 90) / 9), Weight(floats(1, 280, 70) / 9), hidden_size=70
    )
    assert "fma_bf16" in emit(graph).split(" loop ")[1]
    assert_close(*run(graph, cpu), *onnx_runtime(graph.model(), graph.feeds), tolerance=1e-2)


def test_a_model_of_bf16_needs_no_option(cpu, on_graph):
    graph = single("MatMul", floats(20, 65, dtype=BFLOAT16), Weight(floats(65, 40, dtype=BFLOAT16)))
    assert "vdpbf16ps" in on_graph("compile", graph, "--emit", "asm", "--cpu", "znver4")
    assert_close(
        *graph.session("cpu", cpu=cpu).run(None, graph.feeds), *graph.session("reference").run(None, graph.feeds)
    )


@pytest.mark.parametrize(
    "graph",
    [
        single("MatMul", floats(1, 64), Weight(floats(64, 100))),
        single("MatMul", floats(2, 300), floats(300, 100)),
        single("Conv", floats(1, 32, 20, 20), Weight(floats(32, 1, 3, 3)), group=32),
    ],
    ids=["tiny", "columns used twice", "depthwise"],
)
def test_products_that_would_not_gain_stay_f32(graph):
    assert_close(*run(graph, "host-bf16"), *onnx_runtime(graph.model(), graph.feeds))


def test_other_cpus_round_only_weights_that_few_rows_may_use(on_graph):
    graph, a, b = Graph(), floats(50, 301), floats(301, 64)
    assert_close(*run(single("MatMul", a, Weight(b)), "haswell"), a @ b)
    graph.add("MatMul", graph.input(a, ["rows", 301]), Weight(b))
    for rows in (1, 50):
        assert_close(*run(graph, "haswell", a[:rows]), a[:rows] @ rounded(b))
    listing = on_graph("inspect", graph, "--cpu", "haswell", "--precision", "bf16")
    assert int(re.search(r"weights: (\d+) bytes", listing)[1]) < 0.6 * b.nbytes


def test_the_code_has_the_instructions_only_where_they_are_faster(emit):
    graph = single("MatMul", floats(30, 70), Weight(floats(70, 67)))
    code = emit(graph, "asm")
    assert "vdpbf16ps" in code
    assert "vcvtneps2bf16" in code
    assert not re.search(r"\bcall|vfmadd|vpinsrw", code)
    assert "bf16" not in emit(graph, "asm", "sapphirerapids")
    assert "bf16" not in emit(graph, "asm", "host-bf16")
