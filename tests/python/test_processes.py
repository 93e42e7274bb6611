"""Sessions in other processes: after a fork, and through a pickle."""

import copy
import json
import multiprocessing
import os
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import tegula
from conftest import SANITIZED
from graphs import TARGETS
from pim_models import chip_config, small_classifier
from small_models import WEIGHT, X, assert_same, dense, difference, save_with_external_weights
from stateful_models import counter_graph, run_counter
from test_cancel import COUNTED, ENDLESS, SHORT, open_model, press_control_c, soon

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
needs_plain_malloc = pytest.mark.skipif(SANITIZED, reason="the sanitizer's allocator may be left locked by such a fork")


def assert_holds_in_child(check):
    child = os.fork()
    if not child:
        holds = False
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            holds = check()
        finally:
            os._exit(0 if holds else 1)
    assert os.waitpid(child, 0)[1] == 0


@contextmanager
def meanwhile(*tasks):
    """Repeats each task, which takes RunOptions, on a thread of its own."""
    options = tegula.RunOptions()

    def repeat(task):
        with pytest.raises(tegula.Cancelled):
            while True:
                task(options)

    with ThreadPoolExecutor(len(tasks)) as pool:
        futures = [pool.submit(repeat, task) for task in tasks]
        try:
            time.sleep(0.01)
            yield
        finally:
            options.terminate = True
        for future in futures:
            future.result()


@needs_plain_malloc
@pytest.mark.parametrize("target", TARGETS)
def test_a_child_runs_what_another_thread_was_running(target):
    session = open_model(COUNTED, target=target, threads=2)
    expected = session.run(None, SHORT)
    with meanwhile(lambda options: session.run(None, ENDLESS, options)):
        for _ in range(3):
            assert_holds_in_child(lambda: np.array_equal(session.run(None, SHORT), expected))


@needs_plain_malloc
def test_a_child_gets_the_variables_of_the_last_finished_run():
    session = tegula.InferenceSession(counter_graph().text().encode())
    run_counter(session, 0, True)
    feed = {"arg0": np.array(2**31 - 1, np.int32), "arg1": np.array(True), "arg2": np.array([0], np.int32)}
    with meanwhile(lambda options: session.run(None, feed, options)):
        assert_holds_in_child(lambda: run_counter(session, 0, True) == ([20, 40], [40, 80]))


@needs_plain_malloc
def test_a_child_compiles_what_other_threads_were_compiling(monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_MIB", "0")
    feed, latest = {"a": X, "b": X[:1]}, [open_model(difference())]

    def compile_twice(options):
        latest[0] = session = open_model(difference())
        session.run(None, feed, options)

    with meanwhile(compile_twice, compile_twice):
        for _ in range(4):
            assert_holds_in_child(lambda: np.array_equal(latest[0].run(None, feed)[0], X - X[:1]))


def test_control_c_works_in_a_child():
    session = open_model(COUNTED)
    session.run(None, SHORT)

    def is_interrupted():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt), soon(press_control_c):
            session.run(None, ENDLESS)
        return True

    assert_holds_in_child(is_interrupted)


def test_threads_share_one_entry_of_the_code_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with ThreadPoolExecutor(4) as pool:
        for [product] in pool.map(lambda _: open_model(dense()).run(["product"], {"x": X}), range(12)):
            assert_same(product, X @ WEIGHT)
    assert len(list((tmp_path / "tegula").iterdir())) == 1


@pytest.fixture
def path(tmp_path):
    save_with_external_weights(dense(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_get_sessions_from_paths_and_from_bytes(method, path):
    sessions = [tegula.InferenceSession(path), open_model(dense()), open_model(dense(-WEIGHT), target="reference")]
    with multiprocessing.get_context(method).Pool(1) as pool:
        found = [pool.apply_async(session.run, (["product"], {"x": X})).get(120)[0] for session in sessions]
    np.testing.assert_array_equal(found, [X @ WEIGHT, X @ WEIGHT, X @ -WEIGHT])


def test_a_copy_has_the_options_and_needs_no_working_directory(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    options = tegula.SessionOptions(logid="mine", free_dimension_overrides={"batch": 2, "unused": 1})
    session = tegula.InferenceSession(path.name, options)
    monkeypatch.chdir("/")
    twin = copy.deepcopy(pickle.loads(pickle.dumps(session)))
    assert (twin.get_inputs()[0].shape, twin.get_session_options().logid) == ([2, 6], "mine")
    assert_same(twin.run(None, {"x": X})[0], X @ WEIGHT)


def test_large_bytes_are_read_back_from_the_model():
    weight = np.ones((6, 1 << 18), np.float32)
    twin = copy.copy(open_model(dense(weight)))
    assert_same(twin.run(None, {"x": X})[0], X @ weight)


def test_a_copy_starts_with_the_initial_variables():
    session = tegula.InferenceSession(counter_graph().text().encode())
    assert run_counter(session, 0, True) == run_counter(copy.copy(session), 0, True)


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("columns", [8, 1 << 16])
@pytest.mark.parametrize("name", ["model.onnx", "model.onnx.data"])
def test_a_changed_file_is_an_error(name, columns, target, tmp_path):
    save_with_external_weights(dense(np.ones((6, columns), np.float32)), tmp_path / "model.onnx")
    session = tegula.InferenceSession(tmp_path / "model.onnx", target=target)
    pickled, file = pickle.dumps(session), tmp_path / name
    contents, about = file.read_bytes(), file.stat()
    time.sleep(0.02)
    file.write_bytes(contents.replace(b"rectify", b"rectifx").replace(b"\x80?", b"\x80@", 1))
    os.utime(file, ns=(about.st_atime_ns, about.st_mtime_ns))
    with pytest.raises(tegula.InvalidModel, match=f'{name}" has changed or gone since it was opened'):
        pickle.dumps(session)
    with pytest.raises(tegula.InvalidModel, match=f'{name}" has changed or gone since it was pickled'):
        pickle.loads(pickled)
    file.write_bytes(contents)
    assert_same(pickle.loads(pickled).run(None, {"x": X})[0], session.run(None, {"x": X})[0])


def test_a_changed_chip_is_an_error(tmp_path):
    chip = tmp_path / "chip.json"
    chip.write_text(json.dumps(chip_config(4, 64, 128, 128)))
    session = small_classifier().session("pim", chip=chip)
    pickled = pickle.dumps(session)
    assert pickle.loads(pickled).pim.description == session.pim.description
    chip.write_text(json.dumps(chip_config(4, 32, 128, 128)))
    with pytest.raises(tegula.InvalidModel, match="chip.json"):
        pickle.loads(pickled)
