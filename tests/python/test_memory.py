"""Memory stays flat however long a model runs. Each case has a process of its own, and counts what it has allocated."""

import ctypes
import gc
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from conftest import SANITIZED
from graphs import Graph, Weight, floats

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitizer holds on to what is freed")


class HeapTotals(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = [
        ("arena", ctypes.c_size_t),
        ("before", ctypes.c_size_t * 6),
        ("uordblks", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    ]


def allocated_bytes():
    """What is in use in the heap, and all that is mapped beside it."""
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapTotals
    heap = mallinfo2()
    mapped = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    return mapped - heap.arena + heap.uordblks


def growth(prepare, settling_runs, runs):
    run = prepare()
    for number in range(settling_runs):
        run(number)
    before = allocated_bytes()
    for number in range(settling_runs, settling_runs + runs):
        run(number)
    return allocated_bytes() - before


@pytest.fixture
def growth_in_fresh_process(monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", "malloc")
    monkeypatch.setenv("TEGULA_CACHE_MIB", "0")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda *arguments: process.submit(growth, *arguments).result()


def changing_shapes():
    """Sizes that inputs and that data decide, a cache that is fed back, a second variant, and runs that fail."""
    graph = Graph()
    rows = graph.input(floats(1, 16), ["rows", 16])
    keys = graph.add("Concat", graph.input(floats(1, 16), ["past", 16]), rows, axis=0)
    scores = graph.add("Softmax", graph.add("Gemm", graph.add("MatMul", rows, Weight(floats(16, 16))), keys, transB=1))
    chosen = graph.add("NonZero", graph.add("Greater", scores, Weight(np.float32(0.01))))
    session = graph.session("cpu", [chosen, keys], threads=1)
    values, past = floats(64, 16), floats(0, 16)

    def run(number):
        nonlocal past
        feeds = {"x0": values[: number * 7 % 64], "x1": past if number % 5 else floats(0, 16)}
        past = session.run([keys, scores if number % 3 else chosen], feeds)[0]
        if number % 10 == 0:
            with pytest.raises(Exception, match="expected shape"):
                session.run(None, feeds | {"x0": values[:, : number % 16]})

    return run


def ever_new_variants():
    graph = Graph()
    graph.add("ReduceSum", graph.add("Mul", floats(*[1] * 7, 2), Weight(floats(4096, 2))), np.array([0, 1, 2]))
    session = graph.session("cpu", threads=1)
    triples = [(a, b, c) for a in range(6) for b in range(6) for c in range(6) if len({a, b, c}) == 3]
    return lambda number: session.run(None, graph.feeds | {"x1": np.array(triples[number % len(triples)])})


def test_ten_thousand_runs_of_changing_shapes(growth_in_fresh_process):
    assert growth_in_fresh_process(changing_shapes, 1000, 10000) < 10000 * 8


def test_variants_that_make_room_leave_nothing_behind(growth_in_fresh_process):
    """One that stayed would hold over 100 KB."""
    assert growth_in_fresh_process(ever_new_variants, 40, 60) < 60 * 4000


def variants_of_large_weights(is_deferred):
    graph = Graph()
    values = [graph.add("MatMul", floats(2, 1024), Weight(floats(1024, 1024)))]
    for _ in range(4):
        values.append(graph.add("Neg", values[-1]))
    if is_deferred:
        graph.inputs[0].type.tensor_type.ClearField("shape")
    session = graph.session("cpu", threads=1)
    [expected] = session.run(None, graph.feeds)

    def run(number):
        np.testing.assert_equal(session.run([values[number]], graph.feeds)[0], expected * (-1) ** number)

    return run


@pytest.mark.parametrize("is_deferred", [False, True])
def test_variants_share_their_weights(growth_in_fresh_process, is_deferred):
    assert growth_in_fresh_process(partial(variants_of_large_weights, is_deferred), 0, 4) < 4 << 20
