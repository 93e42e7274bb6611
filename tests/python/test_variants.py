"""Runs that the first compilation cannot serve: they get a variant, or a quick error."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tegula
from graphs import TARGETS, Graph, Weight, assert_close, check, floats, onnx_runtime, single

LARGE = 5 << 18  # This many floats are more than a model keeps a copy of.


def axes(*values):
    return np.array(values, np.int64)


def unranked(graph, array):
    name = graph.input(array)
    graph.inputs[-1].type.tensor_type.ClearField("shape")
    return name


def test_an_input_without_a_rank_takes_any():
    graph = Graph()
    graph.add("Softmax", graph.add("Add", unranked(graph, floats(2, 3)), Weight(floats(3))))
    check(graph, [floats(3)], [floats(4, 2, 1)], [floats(0, 3)], [floats(5, 3)])
    session = graph.session()
    assert session.get_inputs() == [tegula.NodeArg("x0", "tensor(float)", [])]
    with pytest.raises(tegula.InvalidArgument, match=r'node "n0" \(Add\): expected shapes that broadcast'):
        session.run(None, {"x0": floats(2, 4)})


def test_an_input_decides_axes_by_its_values_and_its_length():
    graph = Graph()
    graph.add("ReduceSum", graph.input(floats(2, 3, 4), ["n", 3, 4]), graph.input(axes(1), ["k"]), keepdims=0)
    lists = [axes(2), axes(0, -1), axes(), axes(1), axes(-1, 0)]
    check(graph, *([floats(n + 1, 3, 4), chosen] for n, chosen in enumerate(lists)))


def test_an_axis_follows_from_arithmetic_on_values_and_sizes():
    graph = Graph()
    count = graph.add("Shape", graph.input(floats(1), ["n"]))
    graph.add("ReduceSum", floats(2, 3, 4), graph.add("Sub", graph.input(axes(1)), count), keepdims=0)
    check(graph, *([floats(n), axes(axis), floats(2, 3, 4)] for n, axis in [(1, 2), (2, 2), (0, 2), (1, 1)]))


def test_an_element_is_guarded_at_the_place_that_a_size_chooses():
    graph = Graph()
    last = graph.add("Gather", graph.input(axes(0, 1), ["n"]), [-1])
    graph.add("ReduceSum", floats(2, 3, 4), last, keepdims=0)
    check(graph, *([chosen, floats(2, 3, 4)] for chosen in [axes(0, 1, 2), axes(0), axes(1, 1), axes(0, 2)]))


def test_a_condition_on_sizes_decides_a_rank():
    graph = Graph()
    graph.add("Squeeze", graph.input(floats(2, 3), ["n", "m"]))
    check(graph, [floats(1, 3)], [floats(4, 1)], [floats(1, 1)], [floats(0, 5)], [floats(1, 4)])


def test_a_size_from_an_input_decides_a_rank():
    graph = Graph()
    graph.add("Squeeze", graph.add("Expand", floats(1), axes(2, 3)))
    check(graph, *([floats(1), shape] for shape in [axes(1, 3), axes(4, 1), axes(1, 1), axes(1, 2)]))


def test_a_size_from_many_elements_cannot_decide_a_rank():
    graph = Graph()
    graph.add("Squeeze", graph.add("NonZero", graph.input(floats(3), ["n"])))
    check(graph, [floats(5)])
    with pytest.raises(tegula.InvalidArgument, match=r'node "n1" \(Squeeze\): expected the size .* not to be 1'):
        graph.session().run(None, {"x0": np.float32([0, 1])})


def test_a_bad_axis_is_an_error_of_that_run_alone():
    session = single("ReduceSum", floats(2, 3), axes(0)).session("cpu")
    for _ in range(2):
        with pytest.raises(tegula.InvalidArgument, match=r'node "n0" \(ReduceSum\): expected an axis .* found 2'):
            session.run(None, {"x0": floats(2, 3), "x1": axes(2)})
        assert session.run(None, {"x0": floats(2, 3), "x1": axes(1)})[0].shape == (2, 1)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"x0": floats(2, 4), "x1": axes(0)}, r'"x0": expected shape \[n, 3\], found \[2, 4\]: dimension 1 must be 3'),
        ({"x0": floats(3), "x1": axes(0)}, "the rank must be 2, not 1"),
        ({"x0": floats(2, 3), "x1": np.int32([0])}, 'input "x1": expected type i64, found i32'),
        ({"x0": floats(2, 3)}, 'missing input "x1"'),
        ({"x0": floats(2, 3), "x1": axes(0), "z": axes(0)}, 'unknown input "z"'),
    ],
)
def test_a_deferred_model_checks_what_it_declares(feeds, message):
    graph = Graph()
    graph.add("ReduceSum", graph.input(floats(2, 3), ["n", 3]), axes(0))
    with pytest.raises(tegula.InvalidArgument, match=message):
        graph.session().run(None, feeds)


def with_one_name(operator, **attributes):
    graph = Graph()
    graph.add(operator, graph.input(floats(2, 3), ["n", "m"]), graph.input(floats(2, 3), ["n", "m"]), **attributes)
    return graph


def test_one_name_may_have_two_sizes():
    check(with_one_name("Concat", axis=0), [floats(1, 3), floats(4, 3)], [floats(3, 2), floats(3, 2)])
    check(with_one_name("Add"), [floats(1, 3), floats(4, 3)], [floats(4, 1), floats(1, 3)], [floats(2, 2)] * 2)


def test_a_model_opens_though_no_sizes_suit_its_names():
    graph = Graph()
    longer = graph.add("Concat", graph.input(floats(2), ["n"]), Weight(floats(1)), axis=0)
    graph.add("MatMul", longer, graph.input(floats(3), ["n"]))
    check(graph, [floats(5), floats(6)])


def saved(tmp_path, graph, **options):
    path = tmp_path / "model.onnx"
    onnx.save(graph.model(), path, **options)
    return path


def overwrite(path):
    with path.open("r+b") as file:
        file.truncate(100)


def large_graph():
    graph = Graph()
    row = graph.add("Gather", Weight(floats(LARGE // 4, 4)), axes(7))
    graph.add("Add", graph.add("Mul", row, graph.input(floats(2, 4), ["n", 4])), graph.input(floats(2, 4), ["n", 4]))
    return graph


def test_a_mistake_is_remembered_and_does_not_poison_its_variant(tmp_path):
    graph = large_graph()
    mistaken = graph.feeds | {"x2": floats(3, 4)}
    session, other = (tegula.InferenceSession(saved(tmp_path, graph)), graph.session("cpu"))
    for each in (session, other):
        with pytest.raises(tegula.InvalidArgument, match=r'node "n2" \(Add\): expected shapes that broadcast'):
            each.run(None, mistaken)
    # The error comes again though nothing can be compiled any more.
    overwrite(tmp_path / "model.onnx")
    with pytest.raises(tegula.InvalidArgument, match="expected shapes that broadcast"):
        session.run(None, mistaken | {"x2": floats(5, 4)})
    sound = graph.feeds | {"x2": floats(1, 4)}
    assert_close(other.run(None, sound)[0], onnx_runtime(graph.model(), sound)[0])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("is_external", [False, True])
def test_a_variant_is_compiled_after_the_files_are_gone(tmp_path, target, is_external):
    graph = large_graph()
    session = tegula.InferenceSession(saved(tmp_path, graph, save_as_external_data=is_external), target=target)
    for path in tmp_path.iterdir():
        path.unlink()
        path.write_bytes(b"another file")
    feeds = graph.feeds | {"x1": floats(1, 4)}
    assert_close(session.run(None, feeds)[0], onnx_runtime(graph.model(), feeds)[0])


def test_a_deferred_model_keeps_the_external_data_that_it_has_not_read(tmp_path):
    graph = Graph()
    graph.add("Mul", unranked(graph, floats(4)), Weight(floats(4, seed=1)))
    session = tegula.InferenceSession(saved(tmp_path, graph, save_as_external_data=True, size_threshold=0))
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    assert_close(session.run(None, graph.feeds)[0], floats(4) * floats(4, seed=1))


def rewrite_keeping_times(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(1000)
        file.write(bytes(LARGE))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("damage", [overwrite, rewrite_keeping_times])
def test_a_large_file_that_changes_in_place_fails_only_new_variants(tmp_path, damage):
    graph = large_graph()
    session = tegula.InferenceSession(path := saved(tmp_path, graph))
    damage(path)
    with pytest.raises(tegula.InvalidModel, match=r'model.onnx" has changed since it was opened'):
        session.run(["n1_0"], graph.feeds)
    assert_close(session.run(None, graph.feeds)[0], onnx_runtime(graph.model(), graph.feeds)[0])


def test_a_model_keeps_a_descriptor_only_while_it_needs_one(tmp_path):
    def descriptor_count():
        return len(os.listdir("/proc/self/fd"))

    before = descriptor_count()
    session = tegula.InferenceSession(saved(tmp_path, large_graph()), target="reference")
    assert descriptor_count() == before + 1
    session = tegula.InferenceSession(saved(tmp_path, single("Neg", Weight(floats(LARGE)))), target="reference")
    assert descriptor_count() == before
    assert not session.get_inputs()


@pytest.mark.parametrize("target", TARGETS)
def test_an_initializer_that_is_an_input_may_be_overridden(target):
    graph = Graph()
    scale, shape = graph.weight(floats(3)), graph.weight(axes(3, 2))
    graph.inputs += [
        helper.make_tensor_value_info(shape, TensorProto.INT64, ["rank"]),
        helper.make_tensor_value_info(scale, TensorProto.FLOAT, [3]),
    ]
    graph.add("Reshape", graph.add("Mul", floats(2, 3), scale), shape)
    session = graph.session(target)
    assert [port.name for port in session.get_inputs()] == ["x2"]
    assert [port.name for port in session.get_overridable_initializers()] == [shape, scale]
    for more in [{}, {scale: floats(3, seed=1)}, {shape: axes(6)}, {scale: floats(3, seed=2), shape: axes(1, 6)}, {}]:
        feeds = graph.feeds | more
        assert_close(session.run(None, feeds)[0], onnx_runtime(graph.model(), feeds)[0])
    with pytest.raises(tegula.InvalidArgument, match=r'input "w0": expected shape \[3\], found \[4\]'):
        session.run(None, graph.feeds | {scale: floats(4)})


@pytest.mark.parametrize("target", TARGETS)
def test_any_intermediate_value_can_be_an_output(target):
    graph = Graph()
    product = graph.add("MatMul", graph.input(floats(2, 3), ["n", 3]), Weight(floats(3, 4)))
    size = graph.add("Shape", rectified := graph.add("Relu", product))
    result = graph.add("Neg", rectified)
    session = graph.session(target)
    assert session.get_value_names() == [product, rectified, size, result]
    for names in [[product], [result, size, product, size], [rectified], [result]]:
        for feeds in [graph.feeds, {"x0": floats(5, 3)}]:
            for name, found in zip(names, session.run(names, feeds), strict=True):
                assert_close(found, onnx_runtime(graph.model([name]), feeds)[0])
    with pytest.raises(tegula.InvalidArgument, match='unknown output "nothing"'):
        session.run([product, "nothing"], graph.feeds)


def test_threads_share_more_variants_than_a_model_keeps():
    graph = Graph()
    graph.add("ReduceSum", graph.input(floats(2, 3, 4, 5)), graph.input(axes(0), ["k"]), keepdims=0)
    session, start = graph.session(), threading.Barrier(4)
    lists = [(a, b) for a in range(-4, 4) for b in range(-4, 4) if (a - b) % 4]

    def run_all(seed):
        start.wait()
        for chosen in np.random.default_rng(seed).permutation(lists):
            [found] = session.run(None, graph.feeds | {"x1": chosen})
            assert_close(found, graph.feeds["x0"].sum(tuple(chosen)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_all, range(4)))


def test_the_commands_on_a_deferred_model(cli, tmp_path):
    saved(tmp_path, single("ReduceSum", floats(2, 3), axes(0)))
    np.save(tmp_path / "axes.npy", axes(1))
    reason = 'node "n0" (ReduceSum): input "x1" decides'
    assert f"Deferred:\n  {reason}" in cli("inspect", "model.onnx").stdout
    assert reason in cli("compile", "model.onnx", "--emit", "ir", status=1).stderr
    assert 'which target "pim" cannot do' in cli("run", "model.onnx", "--target", "pim", status=1).stderr
    assert "n0 (ReduceSum)" in cli("bench", "model.onnx", "--input", "x1=axes.npy", "--runs", 2, "--profile").stdout


def test_an_input_without_a_shape_is_not_made_up(cli, tmp_path):
    graph = Graph()
    graph.add("Neg", unranked(graph, floats(2)))
    saved(tmp_path, graph)
    assert 'input "x0" has no declared shape' in cli("bench", "model.onnx", status=1).stderr


def test_a_model_that_draws_random_numbers_has_variants(cli, tmp_path):
    graph = Graph()
    noise = graph.add("RandomUniformLike", unranked(graph, floats(50)), seed=1.0)
    graph.add("Neg", noise)
    session = graph.session("cpu")
    (first, negated), (second, _) = (session.run([noise, "n1_0"], graph.feeds) for _ in range(2))
    assert_close(negated, -first)
    assert not np.array_equal(first, second)
    saved(tmp_path, graph)
    np.save(tmp_path / "x.npy", floats(50))
    assert cli("compare", "model.onnx", "--input", "x.npy").stdout == "cpu agrees with reference on 2 values\n"


def test_variants_with_other_weights_of_the_same_size_keep_their_own():
    graph = Graph()
    x = graph.input(floats(2, 16))
    products = [graph.add("MatMul", x, Weight(floats(16, 16, seed=seed))) for seed in range(2)]
    graph.add("Add", *products)
    model = graph.model()
    model.graph.input.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, [16, 16]) for name in ["w0", "w1"])
    session = tegula.InferenceSession(model.SerializeToString())
    for name in ["w0", "w1"]:
        feeds = graph.feeds | {name: floats(16, 16, seed=2)}
        assert_close(session.run(None, feeds)[0], onnx_runtime(model, feeds)[0])
