"""Models compiled to a .so or a .o: their bits, their interface in C, and what is refused."""

import ctypes
import os
import pickle
import platform
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tegula
from graphs import Graph, Weight, floats, single
from small_models import assert_same
from test_caches import attention_graph, rows

X = floats(3, 40)
NOTE = struct.pack("<III", 7, len("model") + 1, 1) + b"tegula\0"


def layer(seed=0):
    graph = Graph()
    graph.add("Tanh", graph.add("MatMul", graph.input(X, ["batch", 40]), Weight(floats(40, 24, seed=seed))))
    return graph


def tool(*words, **options):
    environment = os.environ | {"LD_PRELOAD": ""}
    return subprocess.run(words, stdout=subprocess.PIPE, check=True, env=environment, **options).stdout


@pytest.fixture
def build(cli, tmp_path):
    def run(graph, name="model.so", *options, outputs=None, status=0):
        (tmp_path / "source").write_bytes(graph.model(outputs).SerializeToString())
        result = cli("compile", "source", "-o", name, *options, status=status)
        (tmp_path / "source").unlink()
        return result.stderr if status else tmp_path / name

    return run


def test_a_library_has_the_bits_of_the_jit_and_checks_its_inputs(build, cli, tmp_path):
    path, jit = build(layer()), layer().session("cpu")
    session = tegula.InferenceSession(path)
    assert [(port.name, port.shape, port.type) for port in session.get_inputs()] == [
        ("x0", ["batch", 40], "tensor(float)")
    ]

    def compare(batch):
        feeds = {"x0": floats(batch, 40)}
        for found in session.run(["n1_0", "n1_0"], feeds):
            assert_same(found, jit.run(None, feeds)[0])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compare, [0, 1, 7, 3000, 64, 5000, 1, 2]))
    with pytest.raises(tegula.Error, match=r"expected shape \[batch, 40\], found \[3, 41\]"):
        session.run(None, {"x0": floats(3, 41)})

    np.save(tmp_path / "x.npy", X)
    cli("run", "model.so", "--input", "x.npy", "--output-dir", "out")
    assert_same(np.load(tmp_path / "out/n1_0.npy"), jit.run(None, {"x0": X})[0])
    cli("bench", "model.so", "--runs", 2)
    assert "too late to choose a dimension" in cli("run", "model.so", "--dim", "batch=1", status=2).stderr
    assert_same(pickle.loads(pickle.dumps(session)).run(None, {"x0": X})[0], jit.run(None, {"x0": X})[0])
    assert path.stat().st_size < 100_000


def test_caches_and_sizes_that_depend_on_values(build):
    graph, outputs = attention_graph()
    outputs.append(graph.add("NonZero", graph.add("Relu", outputs[0])))
    session, jit = tegula.InferenceSession(build(graph, outputs=outputs)), graph.session("cpu", outputs)
    for past in (0, 9, 2):
        feeds = {"x0": rows(past), "x1": rows(past, seed=1), "x2": rows(2)}
        for wanted in (outputs, outputs[:1]):
            for found, expected in zip(session.run(wanted, feeds), jit.run(wanted, feeds), strict=True):
                assert_same(found, expected)


def test_a_replaced_library_is_loaded_afresh_and_a_closed_one_leaves_nothing(build):
    feeds = {"x0": floats(5000, 40)}
    expected = [layer(seed).session("cpu", threads=2).run(None, feeds)[0] for seed in range(2)]
    sessions = [tegula.InferenceSession(path := build(layer(seed)), threads=2) for seed in range(2)]
    for seed in range(2):
        assert_same(sessions[seed].run(None, feeds)[0], expected[seed])
    sessions.clear()
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_objects_link_together_and_run_without_allocating(build, tmp_path):
    build(layer(), "free.o")
    build(layer(1), "fixed.o", "--dim", "batch=3")
    symbols = tool("nm", "--extern-only", "--defined-only", "--just-symbols", "free.o", cwd=tmp_path).decode().split()
    assert symbols == [f"free_{name}" for name in ("create", "describe", "destroy", "measure", "run", "run_in")]
    assert b".init_array" in (tmp_path / "free.o").read_bytes()
    wraps = [f"-Wl,--wrap={name}" for name in ("malloc", "calloc", "posix_memalign", "mmap", "pthread_create")]
    driver = Path(__file__).with_name("standalone_driver.c")
    tool("cc", "-Wall", "-Werror", "-I.", driver, "free.o", "fixed.o", *wraps, "-lm", "-pthread", cwd=tmp_path)
    found = np.frombuffer(tool("./a.out", input=X.tobytes(), cwd=tmp_path), np.float32).reshape(2, 3, 24)
    assert_same(found[0], layer().session("cpu").run(None, {"x0": X})[0])
    assert_same(found[1], layer(1).session("cpu", dims={"batch": 3}).run(None, {"x0": X})[0])


def test_only_a_sound_library_with_the_right_name_is_loaded(build, cli, tmp_path):
    library = build(layer()).read_bytes()
    assert library.count(NOTE) == 1
    for name, contents, message in [
        ("model.onnx", library, 'only by a path that ends in ".so"'),
        ("short.so", library[: len(library) // 2], "it is cut short"),
        ("newer.so", library.replace(NOTE, NOTE[:8] + b"\2" + NOTE[9:]), "expected format version 1, found 2"),
        ("other.so", library.replace(NOTE, NOTE.upper()), "not a model that tegula compiled"),
        ("foreign.so", library[:18] + b"\xf3\0" + library[20:], "it is for another architecture"),
        ("$PLATFORM.so", library, "would expand its $PLATFORM"),
    ]:
        (tmp_path / name).write_bytes(contents)
        assert message in cli("inspect", name, status=1).stderr
    with pytest.raises(tegula.Error, match="only by a path"):
        tegula.InferenceSession(library)


@pytest.mark.skipif(
    platform.machine() != "x86_64" or "avx512_fp16" in Path("/proc/cpuinfo").read_text(),
    reason="needs an x86 CPU older than Sapphire Rapids",
)
def test_a_library_of_format_1_opens_whole(tmp_path):
    tool("cc", "-shared", "-fPIC", Path(__file__).with_name("format_1.c"), "-o", tmp_path / "old.so")
    session = tegula.InferenceSession(tmp_path / "old.so")
    ports = [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]
    assert ports == [("x", "tensor(float)", ["n"]), ("y", "tensor(float)", ["n"])]
    about = session.get_modelmeta()
    assert (about.producer_name, about.graph_name, about.version) == ("maker", "twice", 7)
    assert about.custom_metadata_map == {"key": "value"}
    assert np.array_equal(session.run(None, {"x": X[0]})[0], 2 * X[0])
    with pytest.raises(tegula.InvalidArgument, match="expected a vector"):
        session.run(None, {"x": X})


def test_a_missing_cpu_feature_is_an_error(build):
    with pytest.raises(tegula.Error, match=r"this CPU cannot run the model: it lacks .*avx512fp16"):
        tegula.InferenceSession(build(layer(), "model.so", "--cpu", "sapphirerapids"))


def test_what_cannot_stand_alone_says_so_and_writes_nothing(build, tmp_path):
    assert "cannot stand alone" in build(single("ReduceSum", X, np.array([1])), status=1)
    assert "cannot stand alone" in build(single("SplitToSequence", X), status=1)
    assert "C identifier" in build(layer(), "model.o", "--prefix", "a-b", status=2)
    assert "another prefix" in build(layer(), "pthread.o", status=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("compiler", "message"), [("absent-cc", "needs a C compiler"), ("false", "failed to link")])
def test_a_failed_link_leaves_nothing(program, tmp_path, compiler, message):
    (tmp_path / "source").write_bytes(single("Neg", X).model().SerializeToString())
    environment = os.environ | {"CC": compiler, "TMPDIR": str(tmp_path), "LD_PRELOAD": ""}
    words = [program, "compile", "source", "-o", "model.so"]
    result = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_a_parent_that_ignores_its_children_does_not_hide_the_linker(program, tmp_path):
    (tmp_path / "source").write_bytes(single("Neg", X).model().SerializeToString())
    tool("env", "--ignore-signal=CHLD", program, "compile", "source", "-o", "model.so", cwd=tmp_path)
    assert_same(tegula.InferenceSession(tmp_path / "model.so").run(None, {"x0": X})[0], -X)


@pytest.mark.parametrize(("name", "left"), [("TERM", 0), ("KILL", 1)])
def test_a_link_that_is_killed_is_cleaned_up(program, tmp_path, name, left):
    (tmp_path / "source").write_bytes(single("Neg", X).model().SerializeToString())
    (tmp_path / "killer").write_text(f"kill -{name} $PPID")
    words = [program, "compile", "source", "-o", "model.so"]
    environment = os.environ | {"CC": "sh killer", "TMPDIR": str(tmp_path), "LD_PRELOAD": "", "TERM": "xterm"}
    terminal = os.openpty()  # With one, a second thread shows progress, and could take the signal.
    result = subprocess.run(words, cwd=tmp_path, env=environment, stderr=terminal[1], check=False)
    for descriptor in terminal:
        os.close(descriptor)
    assert result.returncode < 0 and len(list(tmp_path.glob("*tegula*"))) == left
    subprocess.run(words, cwd=tmp_path, env=environment | {"CC": "false"}, capture_output=True, check=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killer", "source"]


def test_each_instance_draws_as_a_loaded_model_does(build):
    graph = Graph()
    x = graph.input(X, ["batch", 40])
    outputs = [graph.add("RandomUniformLike", x, seed=3.0), graph.add("RandomNormalLike", x)]
    path = build(graph, outputs=outputs)
    sessions = [tegula.InferenceSession(source) for source in (path, path, graph.model(outputs).SerializeToString())]
    draws = [[found.tobytes() for found in session.run(None, graph.feeds)] for session in sessions * 2]
    seeded, unseeded = zip(*draws, strict=True)
    assert seeded == (seeded[0],) * 3 + (seeded[3],) * 3 and seeded[0] != seeded[3]
    assert len(set(unseeded)) == 6


def test_an_instance_keeps_its_variables(cli, tmp_path):
    (tmp_path / "source").write_text(
        """tosa.variable @kept = dense<1> : tensor<2xi32>
        func.func @main(%new: tensor<2xi32>) -> tensor<2xi32> {
          %old = tosa.variable_read @kept : tensor<2xi32>
          tosa.variable_write @kept, %new : tensor<2xi32>
          return %old : tensor<2xi32>
        }"""
    )
    cli("compile", "source", "-o", "model.so")
    first, second = (tegula.InferenceSession(tmp_path / "model.so") for _ in range(2))

    def swap(session, *values):
        return session.run(None, {"arg0": np.int32(values)})[0].tolist()

    assert [swap(first, 2, 3), swap(second, 8, 9), swap(first, 4, 5)] == [[1, 1], [1, 1], [2, 3]]
    with pytest.raises(tegula.Error, match="expected shape"):
        swap(first, 6)
    assert swap(first, 0, 0) == [4, 5]
    error = ctypes.create_string_buffer(1024)
    assert ctypes.CDLL(tmp_path / "model.so").model_run_in(error, ctypes.c_size_t(0), None, None, error) == 1
    assert b"needs an instance" in error.value


def test_a_full_disk_leaves_nothing(cli, tmp_path):
    (tmp_path / "source").write_bytes(single("Neg", X).model().SerializeToString())
    assert "cannot write" in cli("compile", "source", "-o", "model.o", status=1, file_bytes=10_000).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["source"]
