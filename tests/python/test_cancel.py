"""RunOptions.terminate and Ctrl-C, on runs that would take hours."""

import copy
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import tegula
from graph_texts import parse
from graphs import TARGETS, Weight, floats, single
from pim_models import small_classifier
from test_tosa_models import counter_graph, run_counter

# On the CPU the counted loop becomes one kernel, and the other stays in the plan.
COUNTED = parse("""g (int64 trips, float[4] x) => (float[4] y) {
  y = Loop(trips, , x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
    d = Identity(c)  w = Cos(v) }> }""")
CONDITIONAL = parse("""g (int64 trips, float[4] x) => (float[4] y) <bool yes = {1}> {
  y = Loop(, yes, x) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] w) {
    d = Less(i, trips)  w = Cos(v) }> }""")
ENDLESS = {"trips": np.array(1 << 40), "x": floats(4)}
SHORT = ENDLESS | {"trips": np.array(3)}


def open_model(model, **options):
    return tegula.InferenceSession(model.SerializeToString(), **options)


@contextmanager
def soon(action):
    timer = threading.Timer(0.05, action)
    timer.start()
    try:
        yield
    finally:
        timer.join()


def press_control_c():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture(autouse=True)
def default_handler():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def assert_stops(session, long_feed, short_feed):
    expected = session.run(None, short_feed)
    options = tegula.RunOptions()
    start = time.monotonic()
    with pytest.raises(tegula.Cancelled, match="terminate"), soon(lambda: setattr(options, "terminate", True)):
        session.run(None, long_feed, options)
    with pytest.raises(KeyboardInterrupt), soon(press_control_c):
        session.run(None, long_feed)
    assert time.monotonic() - start < 10
    options.terminate = False
    np.testing.assert_array_equal(session.run(None, short_feed, options), expected)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("model", [COUNTED, CONDITIONAL], ids=["counted", "conditional"])
def test_an_endless_loop_stops_and_leaves_the_model_usable(model, target):
    assert_stops(open_model(model, target=target), ENDLESS, SHORT)


def test_the_counted_loop_is_one_kernel(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(COUNTED.SerializeToString())
    cli("compile", "model.onnx", "--emit", "ir", "-o", "emitted")
    assert "until_cancelled" in (tmp_path / "emitted").read_text()


@pytest.mark.parametrize("target", TARGETS)
def test_one_long_kernel_stops(target):
    model = parse("""g (float[m, 1] a, float[1, n] b) => (float[m] y) <int64[1] axis = {1}> {
      p = Add(a, b)  q = Sin(p)  y = ReduceMax<keepdims = 0>(q, axis) }""")
    rows, columns = (1 << 21, 1 << 13) if target == "cpu" else (1 << 15, 1 << 9)
    long_feed, short_feed = ({"a": floats(m, 1), "b": floats(1, columns)} for m in (rows, 1))
    assert_stops(open_model(model, target=target, threads=2), long_feed, short_feed)


def test_a_long_simulation_stops():
    short_feed = {"x0": floats(1, 3, 10, 10)}
    assert_stops(small_classifier().session("pim"), {"x0": np.zeros((10000, 3, 10, 10), np.float32)}, short_feed)


def test_options_stop_their_own_runs_on_every_thread_and_no_others():
    session = open_model(COUNTED)
    first, second = tegula.RunOptions(), tegula.RunOptions()
    with ThreadPoolExecutor(3) as pool:
        *stopped, other = (pool.submit(session.run, None, ENDLESS, options) for options in (first, first, second))
        try:
            first.terminate = True
            assert [type(run.exception()) for run in stopped] == [tegula.Cancelled] * 2
            time.sleep(0.02)
            assert not other.done()
        finally:
            second.terminate = True


def test_a_cancelled_run_leaves_variables_alone_and_so_does_one_that_waited_for_it():
    session = tegula.InferenceSession(counter_graph().text().encode())
    feed = {"arg0": np.array(2**31 - 1, np.int32), "arg1": np.array(True), "arg2": np.array([0], np.int32)}
    options = tegula.RunOptions()
    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(session.run, None, feed, options)
        time.sleep(0.02)
        try:
            with pytest.raises(KeyboardInterrupt), soon(press_control_c):
                session.run(None, feed)
        finally:
            options.terminate = True
        assert isinstance(holder.exception(), tegula.Cancelled)
    assert run_counter(session, 0, True) == ([10, 20], [20, 40])


def test_a_handler_that_raises_nothing_lets_the_run_go_on():
    session, options, seen = open_model(COUNTED), tegula.RunOptions(), []

    def note(*_):
        seen.append(session.run(None, SHORT))
        threading.Timer(0.05, setattr, (options, "terminate", True)).start()

    signal.signal(signal.SIGINT, note)
    with pytest.raises(tegula.Cancelled), soon(press_control_c):
        session.run(None, ENDLESS, options)
    np.testing.assert_array_equal(seen, [session.run(None, SHORT)])


def test_control_c_works_right_after_a_handler_is_set_and_after_a_pause():
    session = open_model(COUNTED)
    for pause in (0, 1.3):
        session.run(None, SHORT)
        time.sleep(pause)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt), soon(press_control_c):
            session.run(None, ENDLESS)


def test_control_c_ends_the_command_without_outputs(program, tmp_path):
    (tmp_path / "model.onnx").write_bytes(COUNTED.SerializeToString())
    np.savez(tmp_path / "inputs.npz", **ENDLESS)
    command = [program, "run", "model.onnx", "--input", "inputs.npz", "--output-dir", "out"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"LD_PRELOAD": ""}) as process:
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
    assert not list(tmp_path.glob("out/*"))


def test_a_run_that_races_a_request_is_whole_or_cancelled():
    """The two directions become the tasks of one kernel."""
    weights = [Weight(floats(2, 96, 32, seed=seed) / 8) for seed in (1, 2)]
    graph = single("GRU", floats(2000, 1, 32), *weights, hidden_size=32, direction="bidirectional")
    session = graph.session("cpu", threads=2)
    [expected] = session.run(None, graph.feeds)
    with ThreadPoolExecutor(1) as pool:
        for delay in np.linspace(0, 1e-3, 100):
            options = tegula.RunOptions()
            run = pool.submit(session.run, None, graph.feeds, options)
            time.sleep(delay)
            options.terminate = True
            with suppress(tegula.Cancelled):
                assert np.array_equal(run.result()[0], expected)
    assert np.array_equal(session.run(None, graph.feeds)[0], expected)


def test_a_stand_alone_model_stops_and_pickles(cli, tmp_path):
    (tmp_path / "model.onnx").write_bytes(COUNTED.SerializeToString())
    cli("compile", "model.onnx", "-o", "model.so")
    session = tegula.InferenceSession(tmp_path / "model.so")
    assert_stops(session, ENDLESS, SHORT)
    np.testing.assert_array_equal(copy.copy(session).run(None, SHORT)[0], session.run(None, SHORT)[0])
