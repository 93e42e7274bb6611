"""Random operators: their distributions, and when their numbers repeat."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper

from graphs import TARGETS, Graph, Weight, expect_failure, floats, single

COUNT = 20_000


def draw(graph, target="cpu"):
    return graph.session(target).run(None, graph.feeds)


def assert_near(found, expected, deviation):
    """`found` is a mean of COUNT samples of that deviation."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=5 * deviation / np.sqrt(COUNT))


def test_normal_and_uniform_moments():
    (x,) = draw(
        single("RandomNormalLike", np.zeros(COUNT, np.int8), dtype=TensorProto.DOUBLE, mean=3.0, scale=2.0, seed=1.0)
    )
    assert x.dtype == np.float64
    assert_near([x.mean(), x.std()], [3, 2], 2)
    (x,) = draw(single("RandomUniform", shape=[COUNT], low=-1.0, high=3.0, seed=1.0))
    assert x.dtype == np.float32 and x.min() >= -1 and x.max() < 3
    assert_near([x.mean(), x.std()], [1, 4 / np.sqrt(12)], 1.2)


def test_a_seed_repeats_the_sequence_of_runs():
    def sequence(target, **seed):
        session = single("RandomUniform", shape=[9], **seed).session(target)
        return tuple(session.run(None, {})[0].tobytes() for _ in range(3))

    seeded = {sequence(target, seed=5.0) for target in TARGETS}
    assert len(seeded) == 1
    assert len({*seeded.pop(), *sequence("cpu", seed=6.0), *sequence("cpu"), *sequence("cpu")}) == 12


def test_concurrent_runs_draw_different_numbers():
    session = single("RandomNormal", shape=[1000], seed=0.0).session("cpu")
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: session.run(None, {})[0].tobytes(), range(40)))) == 40


@pytest.mark.parametrize("target", TARGETS)
def test_each_trip_of_a_loop_in_a_branch_draws_anew(target):
    def subgraph(node, inputs, outputs):
        return helper.make_graph(
            [node], "g", *([helper.make_empty_tensor_value_info(n) for n in names] for names in (inputs, outputs))
        )

    body = subgraph(helper.make_node("RandomUniform", [], ["r"], shape=[2], seed=1.0), ["i", "go"], ["go", "r"])
    graph = Graph()
    trips = graph.input(np.array(5))
    branch = subgraph(helper.make_node("Loop", [trips, ""], ["all"], body=body), [], ["all"])
    graph.add("If", np.True_, then_branch=branch, else_branch=branch)
    assert len(np.unique(draw(graph, target)[0])) == 10


def test_bernoulli():
    chances = np.tile(np.array([0, 0.3, 1], np.float32), (COUNT, 1))
    (x,) = draw(single("Bernoulli", chances, dtype=TensorProto.BOOL, seed=2.0))
    assert not x[:, 0].any() and x[:, 2].all()
    assert_near(x[:, 1].mean(), 0.3, 0.5)


@pytest.mark.parametrize("target", TARGETS)
def test_multinomial(target):
    chances = np.array([[0, 0.2, 0, 0.8, 0], [0.5, 0.1, 0.1, 0.1, 0.2]])
    graph = Graph()
    with np.errstate(divide="ignore"):
        logits = graph.input(np.log(chances).astype(np.float32) + 100, ["n", "classes"])
    graph.add("Multinomial", logits, sample_size=COUNT, seed=3.0)
    (x,) = draw(graph, target)
    shares = np.array([np.bincount(row, minlength=5) for row in x]) / COUNT
    assert x.dtype == np.int32 and not shares[chances == 0].any()
    assert_near(shares, chances, 0.5)


def test_dropout_trains_only_when_a_run_says_so():
    x = floats(COUNT)
    graph = single("Dropout", x, Weight(np.float32(0.75)), np.True_, outputs=2, seed=4)
    session = graph.session("cpu")
    kept, mask = session.run(None, graph.feeds)
    np.testing.assert_array_equal(kept, x * mask * 4)
    assert_near(mask.mean(), 0.25, 0.5)
    kept, mask = session.run(None, graph.feeds | {"x1": np.array(False)})
    assert mask.all() and (kept == x).all()


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (single("Dropout", floats(2), np.float32(1), np.True_), "ratio of at least 0 and below 1"),
        (single("RandomNormalLike", np.arange(2)), "floats to draw, found i64"),
        (single("RandomNormal"), '"shape", found none'),
        (single("RandomUniform", shape=[-1]), "no negative size"),
        (single("Multinomial", floats(1, 0)), "a class to draw"),
    ],
)
def test_bad_node(graph, message):
    expect_failure(graph, message)
