"""Outputs that extend an input grow in place when they are fed back, and no array that was returned ever changes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graphs import Graph, assert_close
from stateful_models import HEADS, WIDTH, attention_graph, rows


@pytest.fixture(scope="module")
def sessions():
    graph, outputs = attention_graph()
    return graph.session("cpu", outputs), graph.session("reference", outputs)


@pytest.fixture
def step(sessions):
    """Runs one step, checks it, and gives the new caches."""

    def run(caches, new):
        feeds = {"x0": caches[0], "x1": caches[1], "x2": new}
        found, expected = (session.run(None, feeds) for session in sessions)
        for one, other in zip(found, expected, strict=True):
            assert_close(one, other)
        return found[1:]

    return run


@pytest.fixture
def caches(step):
    return step(step([rows(0), rows(0)], rows(20)), rows(1, seed=1))


def test_most_steps_share_the_last_one_s_memory_and_none_changes_it(step):
    history, copies, shared = [[rows(0), rows(0)]], [], 0
    for number, count in enumerate([9, *[1] * 70, 0, 7, 50, 1]):
        history.append(step(history[-1], rows(count, seed=number)))
        copies.append([cache.copy() for cache in history[-1]])
        shared += all(old.ctypes.data == new.ctypes.data for old, new in zip(*history[-2:], strict=True))
    assert shared >= len(copies) - 4
    for returned, copied in zip(history[1:], copies, strict=True):
        np.testing.assert_array_equal(returned, copied)


def test_a_cache_that_is_fed_twice_forks(step, caches):
    first = step(caches, rows(1, seed=2))
    kept = first[0].copy()
    second = step(caches, rows(2, seed=3))
    step(second, rows(1, seed=4))
    np.testing.assert_array_equal(first[0], kept)
    assert np.shares_memory(first[0], caches[0])
    assert not np.shares_memory(second[0], caches[0])


def test_threads_may_race_for_one_cache(step, caches):
    with ThreadPoolExecutor(4) as pool:
        forks = list(pool.map(lambda seed: step(caches, rows(1, seed=seed)), range(16)))
    assert sum(np.shares_memory(fork[0], caches[0]) for fork in forks) == 1
    for seed, fork in enumerate(forks):
        np.testing.assert_array_equal(fork[0][:, :, -1:], rows(1, seed=seed))


def test_only_an_array_that_shares_nothing_can_be_written(step, caches):
    [fresh, _] = step([rows(4), rows(4)], rows(1))
    assert (fresh.flags.writeable, fresh.flags.c_contiguous) == (True, True)
    fresh[0] = 7
    step([fresh, fresh], rows(1))
    with pytest.raises(ValueError, match="read-only"):
        caches[0][0] = 7


@pytest.mark.parametrize(
    "change",
    [
        lambda keys, values: (values, keys),
        lambda keys, values: (keys, keys),
        lambda keys, values: (keys, values.copy()),
        lambda keys, values: (keys[:, :, :5], values[:, :, :5]),
        lambda keys, values: (keys[::-1], values[[1, 1]]),
    ],
    ids=["swapped", "one for both", "one copied", "cut short", "reordered"],
)
def test_caches_may_be_fed_in_any_form(step, caches, change):
    kept = [cache.copy() for cache in caches]
    step(step(change(*caches), rows(1, seed=5)), rows(1, seed=6))
    np.testing.assert_array_equal(caches, kept)


def test_a_cache_may_be_fed_to_another_input(step, caches):
    step([rows(3), rows(3)], caches[0])


def test_a_cache_may_go_unasked_for_or_be_asked_for_twice(sessions, caches):
    feeds = {"x0": caches[0], "x1": caches[1], "x2": rows(1)}
    attended, keys, _ = (output.name for output in sessions[0].get_outputs())
    for names in ([attended], [keys, keys], [attended, "n1_0"]):
        for found, expected in zip(*(session.run(names, feeds) for session in sessions), strict=True):
            assert_close(found, expected)


@pytest.mark.parametrize(
    "first",
    [
        lambda graph, past: graph.add("Slice", past, [0], [1], [0]),
        lambda graph, past: graph.add("Slice", past, [1], [99], [2]),
        lambda graph, past: graph.add("Slice", past, [-1], [-99], [3], [-1]),
        lambda graph, past: graph.add("Neg", past),
    ],
    ids=["part of the batch", "sliding window", "reversed", "computed"],
)
def test_what_only_looks_like_a_cache_is_computed_whole(first):
    graph = Graph()
    past = graph.input(rows(4, batch=1), ["batch", HEADS, "past", WIDTH])
    present = graph.add("Concat", first(graph, past), graph.input(rows(1, batch=1)), axis=2)
    outputs = [present, graph.add("ReduceSum", past)]
    sessions = graph.session("cpu", outputs), graph.session("reference", outputs)
    cache = rows(4, batch=1)
    for _ in range(3):
        found, expected = (session.run(None, graph.feeds | {past: cache}) for session in sessions)
        assert_close(found[0], expected[0])
        assert_close(found[1], expected[1], tolerance=1e-4)
        cache = found[0]
