"""Plans on a device: on the emulator, and through the driver. That is a mock unless pytest is given --gpu."""

import ctypes
import gc
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tegula
from cuda_driver import SETTINGS, Gpu, MockState, counting
from graph_texts import assert_same, feed, open_model, parse
from graphs import Graph, Weight, assert_close, floats, single
from sequence_models import identities
from stateful_models import attention_graph, counter_graph, rows, run_counter

MOCK = Path(tegula.__file__).parents[2] / "mock" / "libcuda.so.1"


@pytest.fixture(scope="session")
def library(pytestconfig):
    """Whichever library of that name is loaded first is the one that tegula finds."""
    if pytestconfig.getoption("gpu"):
        return ctypes.CDLL(MOCK.name)
    if not MOCK.exists():
        pytest.skip("the mock driver is not built")
    ctypes.CDLL(str(MOCK))
    found = ctypes.CDLL(MOCK.name)
    if not hasattr(found, "mock_state"):
        pytest.skip("a real driver is loaded")
    return found


@pytest.fixture
def state(library):
    """The mock's, or None. No test may break one of its rules, or leave anything behind."""
    if not hasattr(library, "mock_state"):
        yield None
        return
    state = MockState.in_dll(library, "mock_state")
    settings = {name: getattr(state, name) for name in SETTINGS}
    state.violation = b""
    with counting(state) as counts:
        yield state
        gc.collect()
    for name, value in settings.items():
        setattr(state, name, value)
    assert (state.violation, counts["live_objects"], counts["retains"]) == (b"", 0, 0)


@pytest.fixture
def mock(state):
    return state or pytest.skip("needs the mock driver")


@pytest.fixture
def gpu(library, state):
    gpu = Gpu(library)
    yield gpu
    gc.collect()
    gpu.close()


@pytest.fixture(params=["cuda-emulated", "cuda"])
def target(request):
    if request.param == "cuda":
        request.getfixturevalue("state")
    return request.param


def layers():
    graph = Graph()
    x = graph.input(floats(2, 8), ["n", 8])
    for seed in range(2):
        x = graph.add("Softmax", graph.add("Gemm", x, Weight(floats(8, 8, seed=seed)), transB=1))
    return graph


def agree(model, target, *runs):
    """Each run comes three times: submitted, recorded, and replayed."""
    session, reference = open_model(model, target), open_model(model)
    for run in runs:
        for _ in range(3):
            assert_same(session.run(None, feed(model, run)), reference.run(None, feed(model, run)), target)


def test_sizes_grow_shrink_and_vanish(target):
    agree(layers().model(), target, *([floats(n, 8)] for n in (2, 0, 40, 1, 2)))


def test_outputs_may_be_unwanted_repeated_or_intermediate(target):
    graph = layers()
    outputs = ["n1_0", "n3_0"]
    session, reference = graph.session(target, outputs), graph.session("reference", outputs)
    for names in (["n3_0"], ["n1_0", "n3_0", "n1_0"], ["n0_0"], None):
        assert_same(session.run(names, graph.feeds), reference.run(names, graph.feeds), names)


LOOP = """g (int64 m, float[n] x) => (float[n] y, float[?, n] all, int64[1, ?] where) <float top = {9}, bool c = {1}> {
  y, all = Loop(m, c, x) <body = b (int64 i, bool go, float[n] v) => (bool on, float[n] w, float[n] s) {
    w = Add(v, x)  most = ReduceMax<keepdims = 0>(w)  on = Less(most, top)  s = Neg(v) }>
  where = NonZero(x) }"""


def test_conditions_and_sizes_come_back_from_the_device(target):
    x = np.float32([1, 0, 2])
    agree(parse(LOOP), target, (2, x), (1 << 62, x), (0, x), (30, x / 16))


GATHERS = """g (float[5] x, int64[2] i, int64[2] j, int64 m) => (float[2] z) {
  a = Gather(x, i)  b = Gather(x, j)  y = Add(a, b)
  z = Loop(m, "", y) <body = body (int64 k, bool go, float[2] v) => (bool on, float[2] w) {
    on = Identity(go)  c = Gather(x, k)  w = Add(v, c) }> }"""


def test_the_first_check_that_fails_is_reported_and_harms_no_later_run(target):
    model, good, bad = parse(GATHERS), np.array([4, -5]), np.array([0, 5])
    session = open_model(model, target)
    for node, run in [("a", (bad, bad, 9)), ("b", (good, bad, 2)), ("c", (good, good, 6))] * 3:
        with pytest.raises(tegula.InvalidArgument, match=f'node "{node}"'):
            session.run(None, feed(model, (floats(5), *run)))
        feeds = feed(model, (floats(5), good, good, 5))
        assert_same(session.run(None, feeds), open_model(model).run(None, feeds), node)


def test_variables_last_from_run_to_run(target):
    session = tegula.InferenceSession(counter_graph().text().encode(), target=target)
    assert run_counter(session, 3, True) == ([10, 20], [26, 46])
    with pytest.raises(tegula.Error, match="zero point of 0"):
        run_counter(session, 5, True, point=1)
    assert run_counter(session, 0, False) == ([26, 46], [27, 47])


def test_sequences_and_optionals(target):
    feeds = {"any": [floats(3), floats(0, 2)], "sequence": [], "optional": floats(1, 2), "both": None}
    assert_same(open_model(identities(), target).run(None, feeds), list(feeds.values()), target)


def test_caches_of_the_host(target):
    graph, outputs = attention_graph()
    session, reference = graph.session(target, outputs), graph.session("reference", outputs)
    caches = [rows(0, batch=1)] * 2
    for count in (3, 1, 0):
        feeds = {"x0": caches[0], "x1": caches[1], "x2": rows(count, batch=1)}
        _, *caches = found = session.run(None, feeds)
        assert_same(found, reference.run(None, feeds), count)


def test_threads_share_a_session(target):
    graph = layers()
    session, reference = graph.session(target), graph.session("reference")
    runs = [{"x0": floats(1 + seed % 3, 8, seed=seed)} for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda feeds: session.run(None, feeds), runs))
    assert_same(found, [reference.run(None, feeds) for feeds in runs], target)


def test_a_repeated_run_is_one_graph_and_one_wait(mock):
    model = parse(GATHERS.partition("z = Loop")[0] + "z = Softmax(y) }")
    session = open_model(model, "cuda")
    runs = [feed(model, (floats(5, seed=seed), np.array([seed, 1]), np.array([2, 3]), 0)) for seed in range(4)]
    for feeds in runs[:2]:
        session.run(None, feeds)
    with counting(mock) as counts:
        found = [session.run(None, feeds) for feeds in runs[2:]]
    assert {name: count for name, count in counts.items() if count} == {"replays": 2, "waits": 2}
    assert_same(found, [open_model(model).run(None, feeds) for feeds in runs[2:]])


def test_shapes_that_alternate_keep_their_graphs_and_others_get_none(mock):
    session = layers().session("cuda")
    session.run(None, {"x0": floats(30, 8)})
    with counting(mock) as alternating:
        for n in [1, 2, 3] * 4:
            session.run(None, {"x0": floats(n, 8)})
    with counting(mock) as passing:
        for n in range(4, 24):
            session.run(None, {"x0": floats(n, 8)})
    assert (alternating["recordings"], alternating["replays"], alternating["allocations"]) == (3, 9, 0)
    assert (passing["recordings"], passing["allocations"]) == (0, 0)


@pytest.mark.parametrize("architecture", [89, 90])
def test_kernels_of_a_graph_overlap_from_sm_90_on(mock, architecture):
    mock.architecture = architecture
    session, feeds = layers().session("cuda"), {"x0": floats(30, 8)}
    with counting(mock) as first:
        session.run(None, feeds)
    with counting(mock) as second:
        session.run(None, feeds)
    assert first["launches"] > 1
    assert second["overlaps"] == (first["launches"] - 1 if architecture >= 90 else 0)


def test_a_kernel_touches_only_weights_until_the_last_has_ended(on_graph):
    graph = Graph()
    graph.add("MatMul", graph.input(floats(64, 256, dtype="f2")), Weight(floats(256, 64, dtype="f2")))
    ptx = on_graph("compile", graph, "--target", "cuda", "--cpu", "sm_90", "--emit", "ptx")
    before, after = ptx.split("griddepcontrol.wait")
    copies = [text.count(".shared.global") for text in (before, after)]
    assert min(copies) > 0
    assert "st.global" not in before
    assert "ld.global" not in before


def test_a_long_loop_is_submitted_in_parts(target):
    model = parse("""g (float[2] x, int64 m) => (float[2] z) <int64 two = {2}> {
      z = Loop(m, "", x) <body = body (int64 k, bool go, float[2] v) => (bool on, float[2] w) {
        on = Identity(go)  at = Mod(k, two)  c = Gather(x, at)  w = Add(v, c) }> }""")
    [found] = open_model(model, target).run(None, feed(model, (np.float32([1, 2]), 2200)))
    assert found.tolist() == [3301, 3302]


@pytest.mark.parametrize(
    ("settings", "options", "error", "message"),
    [
        ({"device_count": 0}, {}, tegula.DeviceError, "found no GPU"),
        ({}, {"device": 1}, tegula.DeviceError, "expected a GPU from 0 to 0, found 1"),
        ({"architecture": 75}, {}, tegula.DeviceError, "expected a GPU of sm_80 or later, found sm_75"),
        ({"architecture": 86}, {"cpu": "sm_90"}, tegula.DeviceError, "expected a GPU of sm_90 or later, found sm_86"),
        ({"memory_bytes": 100}, {}, tegula.OutOfMemory, r"for weights: cannot allocate \d+ bytes on the GPU"),
    ],
)
def test_an_unsuitable_device_is_refused(mock, settings, options, error, message):
    for name, value in settings.items():
        setattr(mock, name, value)
    with pytest.raises(error, match=message):
        layers().session("cuda", **options)


@pytest.mark.parametrize("architecture", [80, 89, 120])
def test_code_suits_the_device(mock, architecture):
    mock.architecture = architecture
    agree(layers().model(), "cuda", [floats(2, 8)])


def test_a_kernel_asks_for_more_shared_memory_than_the_default(mock):
    graph, left, right = Graph(), floats(3, 1024, dtype="f2"), floats(1024, 8, dtype="f2")
    graph.add("MatMul", graph.input(left, ["m", 1024]), graph.input(right, [1024, "n"]))
    with counting(mock) as counts:
        agree(graph.model(), "cuda", [left, right])
    assert counts["opt_ins"]


def test_a_run_that_is_too_large_fails_alone(mock):
    mock.max_grid_blocks = 2
    graph = layers()
    session = graph.session("cuda")
    mock.memory_bytes = mock.used_bytes + (1 << 20)
    for count, error, message in [(1 << 16, tegula.OutOfMemory, "on the GPU"), (4096, ValueError, "a grid holds 2")]:
        with pytest.raises(error, match=message):
            session.run(None, {"x0": floats(count, 8)})
        feeds = {"x0": floats(1, 8)}
        assert_same(session.run(None, feeds), graph.session("reference").run(None, feeds), message)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_why_it_cannot_run(state):
    graph = layers()
    session = graph.session("cuda")
    expected = session.run(None, graph.feeds)
    child = os.fork()
    if not child:
        try:
            session.run(None, graph.feeds)
        finally:
            is_told = "forked" in str(sys.exc_info()[1])
            del session
            os._exit(0 if is_told else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert_same(session.run(None, graph.feeds), expected)


@pytest.mark.parametrize("misalignment", [0, 4])
@pytest.mark.parametrize("count", [3, 0])
def test_tensors_on_the_gpu_come_back_there(gpu, count, misalignment):
    graph = layers()
    session, x = graph.session("cuda"), floats(count, 8)
    [once] = session.run(None, {"x0": gpu.put(x, misalignment)})
    [twice] = session.run(None, {"x0": once})
    [elsewhere] = graph.session("cuda").run(None, {"x0": once})
    [expected] = session.run(None, {"x0": x})
    assert (type(once), type(expected), once.shape, once.dtype) == (tegula.DeviceTensor, np.ndarray, x.shape, x.dtype)
    assert_close(gpu.get(once), expected)
    [expected] = session.run(None, {"x0": expected})
    del session
    assert_close(gpu.get(twice), expected)
    assert_close(gpu.get(elsewhere, max_version=None), expected)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f8"])
def test_types_pass_through_dlpack(gpu, dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    [found] = single("Transpose", x).session("cuda").run(None, {"x0": gpu.put(x)})
    assert_close(gpu.get(found), x.T)


@pytest.mark.parametrize(("misalignment", "copies"), [(0, 0), (4, 1)])
def test_a_large_tensor_is_read_where_it_is_if_it_is_aligned(mock, gpu, misalignment, copies):
    x = floats(1 << 20)
    session = single("Slice", x, [5], [8]).session("cuda")
    with counting(mock) as counts:
        [found] = session.run(None, {"x0": gpu.put(x, misalignment)})
    assert counts["copies"] == 2 + copies  # The producer's and the output's.
    assert_close(gpu.get(found), x[5:8])


def test_tensors_that_keep_coming_are_used_where_they_are(mock, gpu):
    session = layers().session("cuda")
    feeds = {"x0": session.run(None, {"x0": gpu.put(floats(2, 8))})[0]}
    expected = gpu.get(session.run(None, feeds)[0])
    for _ in range(24):
        [found] = session.run(None, feeds)
    with counting(mock) as counts:
        for _ in range(4):
            [found] = session.run(None, feeds)
    assert [counts[name] for name in ("replays", "launches", "copies", "allocations")] == [4, 0, 0, 0]
    assert_close(gpu.get(found), expected)


def test_an_output_s_memory_is_used_again_once_its_readers_are_done(mock, gpu):
    session, x = layers().session("cuda"), floats(2, 8)
    [first] = session.run(None, {"x0": gpu.put(x)})
    expected, (view, address) = gpu.get(first), gpu.view(first)
    del first
    assert gpu.view(session.run(None, {"x0": gpu.put(-x)})[0])[1] != address

    stream, copy = ctypes.c_void_p(), gpu.put(x)
    gpu.call("cuStreamCreate", ctypes.byref(stream), 1)
    gpu.call("cuMemcpyAsync", copy.address, address, x.nbytes, stream)
    del view
    others = [session.run(None, {"x0": gpu.put(-x)})[0] for _ in range(2)]
    assert address in [gpu.view(other)[1] for other in others]
    gpu.call("cuStreamSynchronize", stream)
    gpu.call("cuStreamDestroy_v2", stream)
    gpu.call("cuMemcpyAsync", x.ctypes.data, copy.address, x.nbytes, 0)
    assert_close(x, expected)


def test_late_outputs_and_variants_take_tensors_on_the_gpu(gpu):
    model, x = parse(LOOP), np.float32([1, 0, 2])
    found = open_model(model, "cuda").run(None, {"m": np.array(2), "x": gpu.put(x)})
    assert_same(list(map(gpu.get, found)), open_model(model).run(None, feed(model, (2, x))))

    x = floats(2, 3)
    session = single("ReduceSum", x, np.array([0]), keepdims=0).session("cuda")
    for axis in (0, 1, 0):
        [found] = session.run(None, {"x0": x, "x1": gpu.put(np.array([axis]))})
        assert_close(gpu.get(found), x.sum(axis))


@pytest.mark.parametrize("max_pitch_bytes", [None, 256])
def test_caches_grow_in_place_on_the_gpu_and_fork(gpu, state, max_pitch_bytes):
    if state and max_pitch_bytes:
        state.max_pitch_bytes = max_pitch_bytes
    graph, outputs = attention_graph()
    session, reference = graph.session("cuda", outputs), graph.session("reference", outputs)

    def step(caches, count, seed):
        new = rows(count, batch=1, seed=seed)
        expected = reference.run(None, {"x0": gpu.get(caches[0]), "x1": gpu.get(caches[1]), "x2": new})
        found = session.run(None, {"x0": caches[0], "x1": caches[1], "x2": new})
        assert_same(list(map(gpu.get, found)), expected, seed)
        return found[1:]

    start = {"x0": gpu.put(rows(2, batch=1), 4), "x1": rows(2, batch=1), "x2": rows(1, batch=1)}
    roomy = step(session.run(None, start)[1:], 1, 1)
    grown, forked = step(roomy, 2, 2), step(roomy, 1, 3)
    (view, address), (_, grown_address), (_, forked_address) = (gpu.view(each[0]) for each in (roomy, grown, forked))
    assert (view.flags.writeable, address) == (False, grown_address) != (False, forked_address)
    step(grown, 1, 4)
    [attended] = session.run(outputs[:1], {"x0": forked[0], "x1": forked[1], "x2": grown[0]})
    feeds = {"x0": gpu.get(forked[0]), "x1": gpu.get(forked[1]), "x2": gpu.get(grown[0])}
    assert_close(gpu.get(attended), reference.run(outputs[:1], feeds)[0])


def test_what_cannot_be_read_on_the_gpu_is_refused(gpu):
    graph, x = layers(), floats(8, 8)
    for target, tensor, message in [
        ("cuda", gpu.put(x.T), "expected a contiguous tensor"),
        ("cuda", gpu.put(x.astype("f8")), "expected type f32, found f64"),
        ("cuda", gpu.put(x, device=1), "is on GPU 1, which needs a session with"),
        ("cpu", gpu.put(x), "is on GPU 0, which needs a session with"),
    ]:
        with pytest.raises(tegula.InvalidArgument, match=message):
            graph.session(target).run(None, {"x0": tensor})
    with pytest.raises(tegula.InvalidArgument, match="expected a sequence or an optional on the host"):
        open_model(identities(), "cuda").run(None, {"any": [], "sequence": [], "optional": gpu.put(floats(1, 2))})
    with pytest.raises(BufferError, match="can only be shared"):
        graph.session("cuda").run(None, {"x0": gpu.put(x)})[0].__dlpack__(dl_device=(1, 0))


def test_pytorch_tensors_on_another_stream(pytestconfig):
    if not pytestconfig.getoption("gpu"):
        pytest.skip("needs a GPU")
    torch = pytest.importorskip("torch")
    session = single("Neg", floats(1024, 1024)).session("cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.eye(1024, device="cuda")
        for _ in range(50):
            x = x @ x
        assert torch.equal(torch.from_dlpack(session.run(None, {"x0": x})[0]), -x)


def test_without_a_driver_a_model_compiles_but_does_not_open(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(layers().model().SerializeToString())
    for options, line in [((), ".target sm_80"), (("--cpu", "sm_90"), ".target sm_90")]:
        assert line in cli("compile", "model.onnx", "--target", "cuda", "--emit", "ptx", *options).stdout
    assert "nvptx64" in cli("compile", "model.onnx", "--target", "cuda", "--emit", "llvm").stdout
    assert "weights" in cli("inspect", "model.onnx", "--target", "cuda").stdout
    if Path("/proc/driver/nvidia").exists():
        pytest.skip("this machine has a driver")
    assert "NVIDIA's driver" in cli("run", "model.onnx", "--target", "cuda", status=1).stderr


def test_the_commands_under_emulation(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(single("Neg", floats(4096)).model().SerializeToString())
    options = "model.onnx", "--target", "cuda-emulated", "--cpu", "sm_90", "--precision", "tf32"
    assert "agrees with reference" in cli("compare", *options).stdout
    assert "bank conflicts" in cli("bench", *options, "--profile", "--runs", 1).stdout
    [kernel] = json.loads(cli("bench", *options, "--profile", "--runs", 2, "--json").stdout)["kernels"]
    assert (kernel["global_transactions"], kernel["bank_conflicts"]) == (2 * 4096 * 4 // 32, 0)
