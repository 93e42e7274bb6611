"""The Python interface, against what ONNX Runtime's does."""

import gc
import os
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import tegula
from small_models import (
    BAD_FEEDS,
    BAD_MODELS,
    DTYPES,
    WEIGHT,
    X,
    assert_mentions,
    assert_same,
    copy,
    dense,
    outer_sum,
    save_with_external_weights,
)

PRODUCT = X @ WEIGHT


def open_model(model, *arguments, **keywords):
    return tegula.InferenceSession(model.SerializeToString(), *arguments, **keywords)


@pytest.fixture(scope="module", params=["cpu", "reference"])
def session(request):
    return open_model(dense(), target=request.param)


def typical_script(ort, path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [("CPUExecutionProvider", {})]
    session = ort.InferenceSession(path, sess_options=options, providers=providers)
    meta = session.get_modelmeta()
    results = [
        session.run(None, {"x": X}),
        session.run([], {"x": X.tolist()}, ort.RunOptions()),
        session.run(output_names=["y", "product"], input_feed={"x": X[::-1]}),
        session.run(["y"], {"x": X[:0]}, run_options=None),
    ]
    return {
        "device": ort.get_device(),
        "providers": (session.get_providers(), "CPUExecutionProvider" in ort.get_available_providers()),
        "ports": [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()],
        "meta": (meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.version),
        "properties": (meta.custom_metadata_map, meta.graph_description),
        "threads": session.get_session_options().intra_op_num_threads,
        "results": [[(array.dtype, array.shape, array.tolist()) for array in result] for result in results],
    }


def test_a_script_for_onnx_runtime_gives_the_same(tmp_path):
    model = dense()
    model.domain, model.doc_string, model.model_version = "org.example", "Déjà vu", 7
    model.graph.doc_string = "One layer"
    helper.set_model_props(model, {"labels": "cat,dog"})
    onnx.save(model, tmp_path / "model.onnx")
    assert typical_script(tegula, tmp_path / "model.onnx") == typical_script(onnxruntime, tmp_path / "model.onnx")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_goes_in_and_out(dtype):
    model = copy([None, "n", 2], dtype)
    session = open_model(model)
    array = np.arange(6).reshape(1, 3, 2).astype(dtype)
    for value in (array, array.tolist()):
        [result] = session.run(None, {"x": value})
        assert (result.dtype, result.shape, result.tobytes()) == (dtype, array.shape, array.tobytes())
    [ours], [theirs] = session.get_inputs(), onnxruntime.InferenceSession(model.SerializeToString()).get_inputs()
    assert (ours.type, ours.shape) == (theirs.type, theirs.shape)


def test_sources(tmp_path):
    path = tmp_path / os.fsdecode(b"mod\xe8le 1.onnx")
    contents = dense().SerializeToString()
    path.write_bytes(contents)
    for source in (path, str(path), contents, bytearray(contents), memoryview(contents)):
        assert_same(tegula.InferenceSession(source).run(None, {"x": X})[0], PRODUCT)
    with pytest.raises(TypeError):
        tegula.InferenceSession(dense())
    with pytest.raises(ValueError, match="null"):
        tegula.InferenceSession(f"{path}\0")


FORMS = {
    "fortran": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": X.astype(">f4"),
    "unaligned and read-only": np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape),
    "whole numbers": X.astype(int).tolist(),
    "rows": tuple(X),
    "buffer": memoryview(X),
}


@pytest.mark.parametrize("value", FORMS.values(), ids=FORMS)
def test_forms_of_input(session, value):
    assert_same(session.run(["product"], types.MappingProxyType({"x": value}))[0], PRODUCT)


@pytest.mark.parametrize("value", [7, np.int64(7), np.array(7, np.longlong)], ids=repr)
def test_scalars(value):
    assert_same(open_model(copy([], np.int64)).run(None, {"x": value})[0], np.array(7))


def test_any_byte_but_zero_is_true():
    mask = np.uint8([0, 255, 2])
    assert open_model(copy([3], bool)).run(None, {"x": mask.view(bool)})[0].tobytes() == bytes([0, 1, 1])
    assert mask.tolist() == [0, 255, 2]


@pytest.mark.parametrize("value", [[1.5], [300], [[1], [2, 3]], ["1"], None], ids=repr)
def test_lists_that_do_not_fit_the_type(value):
    with pytest.raises(tegula.InvalidArgument, match='"x"'):
        open_model(copy(["n"], np.int8)).run(None, {"x": value})


@pytest.mark.parametrize(("feed", "words"), BAD_FEEDS.values(), ids=BAD_FEEDS)
def test_bad_inputs_leave_the_session_usable(session, feed, words):
    with pytest.raises(tegula.InvalidArgument) as raised:
        session.run(None, feed)
    assert_mentions(str(raised.value), words)
    assert_same(session.run(None, {"x": X})[0], PRODUCT)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((["z"], {"x": X}), tegula.InvalidArgument, '"z".*"product"|"product".*"z"'),
        (("y", {"x": X}), TypeError, "list of output names"),
        ((None, [X]), TypeError, "mapping"),
        ((None, {0: X}), TypeError, "name"),
        ((None, {"x\0": X}), ValueError, "null"),
        (({"x": X},), TypeError, "input_feed"),
        ((None, {"x": X}, tegula.RunOptions(terminate=True)), tegula.InvalidArgument, "terminate"),
    ],
)
def test_bad_calls(session, arguments, error, words):
    with pytest.raises(error, match=words):
        session.run(*arguments)


@pytest.mark.parametrize(("write", "words"), BAD_MODELS.values(), ids=BAD_MODELS)
def test_bad_models(tmp_path, write, words):
    write(tmp_path / "model.onnx")
    with pytest.raises(tegula.InvalidModel) as raised:
        tegula.InferenceSession(tmp_path / "model.onnx")
    assert_mentions(str(raised.value), words)


@pytest.mark.parametrize("keywords", [{"target": "tpu"}, {"cpu": "abacus"}, {"threads": -1}, {"dims": {"batch": -1}}])
def test_bad_options(keywords):
    with pytest.raises(tegula.InvalidArgument):
        open_model(dense(), **keywords)


def test_an_output_larger_than_memory():
    column = np.zeros((1 << 23, 1), np.float32)
    with pytest.raises(MemoryError):
        open_model(outer_sum()).run(None, {"column": column, "row": column.T})


def test_a_session_is_opened_exactly_once(session):
    with pytest.raises(RuntimeError, match="no model"):
        tegula.InferenceSession.__new__(tegula.InferenceSession).run(None, {})
    with pytest.raises(RuntimeError, match="already"):
        session.__init__(dense().SerializeToString())


def test_another_provider_is_a_warning():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = open_model(dense(), providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_fixed_dimensions():
    options = tegula.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 3)
    options.add_free_dimension_override_by_name("of another model", 4)
    assert open_model(dense(), options).get_outputs()[0].shape == [3, 8]
    assert open_model(dense(), options, dims={"batch": 5}).get_inputs()[0].shape == [5, 6]
    with pytest.raises(tegula.InvalidModel, match="bacth"):
        open_model(dense(), options, dims={"bacth": 5})


# Prints how many threads do the work of the runs. Compiling may have used others.
COUNT_BUSY_THREADS = """
import pathlib, sys, time, numpy, tegula

def ticks():
    tasks = pathlib.Path("/proc/self/task").iterdir()
    return {task: sum(map(int, (task / "stat").read_text().rpartition(")")[2].split()[11:13])) for task in tasks}

session = tegula.InferenceSession(sys.argv[1], tegula.SessionOptions(intra_op_num_threads=int(sys.argv[2])))
feed, before, end = {"x": numpy.ones((2048, 1024), "f")}, ticks(), time.process_time() + 1
while time.process_time() < end:
    session.run(None, feed)
print(sum(after - before.get(task, 0) > 1 for task, after in ticks().items()))
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_the_thread_count_is_honoured(tmp_path, threads):
    onnx.save(dense(np.ones((1024, 1024), np.float32)), tmp_path / "model.onnx")
    command = [sys.executable, "-c", COUNT_BUSY_THREADS, tmp_path / "model.onnx", str(threads)]
    assert int(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})) == threads


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_results_belong_to_the_caller(target):
    session = open_model(copy(X.shape, results=["y", "z"]), target=target)
    x = X.copy()
    results = session.run(["y", "z", "y"], {"x": x})
    session.run(None, {"x": -X})
    del session
    gc.collect()
    for result in results:
        assert_same(result, X)
        result += 1
    assert_same(x, X)


def test_runs_keep_no_references(session):
    x, name = X.copy(), "product"
    before = sys.getrefcount(x), sys.getrefcount(name), sys.getrefcount(x.dtype)
    for _ in range(10):
        session.run([name], {"x": x})
        with pytest.raises(tegula.InvalidArgument):
            session.run([name], {"x": x, name: x})
    assert (sys.getrefcount(x), sys.getrefcount(name), sys.getrefcount(x.dtype)) == before


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("save", [onnx.save, save_with_external_weights])
def test_an_open_model_outlives_its_files(tmp_path, target, save):
    weight = np.tile(WEIGHT, 1024)
    save(dense(weight), tmp_path / "model.onnx")
    session = tegula.InferenceSession(tmp_path / "model.onnx", target=target)
    for damage in (
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        lambda path: os.truncate(path, 0),
        os.unlink,
    ):
        for path in tmp_path.iterdir():
            damage(path)
        assert_same(session.run(None, {"x": X})[0], X @ weight)
        assert session.get_inputs()[0].name == "x"


def test_concurrent_runs(session):
    def run(rows):
        x = np.full((rows, 6), rows, np.float32)
        assert_same(session.run(None, {"x": x})[0], x @ WEIGHT)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(200)))


@pytest.mark.parametrize("action", ["compile", "run"])
def test_the_gil_is_released(action):
    contents = dense(np.ones((256, 256), np.float32)).SerializeToString()
    session, feed = tegula.InferenceSession(contents), {"x": np.ones((1024, 256), np.float32)}
    work = {"compile": lambda: tegula.InferenceSession(contents), "run": lambda: session.run(None, feed)}[action]
    gate, passed = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: passed.append(gate.acquire()))
    other.start()
    # With no forced switches, the other thread can only finish while this one has let go of the GIL.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        gate.release()
        assert any(work() and passed for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()
