"""The cache of compiled models on disk: a hit is the same model, and nothing else is a hit."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import tegula
from graphs import Graph, Weight, floats, single
from small_models import WEIGHT, X, dense, save_with_external_weights

LARGE_WEIGHT = np.resize(WEIGHT, (6, 1 << 18))  # More than a model keeps a copy of, and several chunks of a digest.

COUNTER = """
tosa.variable @total = dense<[10, 20]> : tensor<2xi32>
func.func @main(%step: tensor<2xi32>) -> tensor<2xi32> {
  %old = tosa.variable_read @total : tensor<2xi32>
  %new = tosa.add %old, %step : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  tosa.variable_write @total, %new : tensor<2xi32>
  return %new : tensor<2xi32>
}
func.func @negate(%x: tensor<2xi32>) -> tensor<2xi32> {
  %y = stablehlo.negate %x : tensor<2xi32>
  return %y : tensor<2xi32>
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    monkeypatch.delenv("TEGULA_CACHE_MIB", raising=False)
    return tmp_path / "caches" / "tegula"


@pytest.fixture
def path(tmp_path):
    onnx.save(dense(), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "model.onnx"


def entries(folder):
    """A miss writes a new file, which has another inode."""
    return {entry.name: entry.stat().st_ino for entry in folder.iterdir()}


def open_from_cache(folder, source, **options):
    tegula.InferenceSession(source, **options)
    before = entries(folder)
    session = tegula.InferenceSession(source, **options)
    assert before and entries(folder) == before
    return session


def product(source, **options):
    return tegula.InferenceSession(source, **options).run(["product"], {"x": X})[0]


def overwrite(path, old, new):
    """In place, and leaving the size and the times as they were."""
    about, contents = path.stat(), path.read_bytes()
    with path.open("r+b") as file:
        file.seek(contents.rindex(old))
        file.write(new)
    os.utime(path, ns=(about.st_atime_ns, about.st_mtime_ns))


def test_a_hit_has_the_description_the_results_and_the_variants(folder):
    graph = Graph()
    image = graph.input(floats(2, 8, 9, 9), ["batch", 8, "side", "side"])
    features = graph.add("Conv", image, Weight(floats(16, 8, 3, 3)), Weight(floats(16)))
    graph.add("NonZero", graph.add("Greater", graph.add("Mod", features, Weight(np.float32(2)), fmod=1), floats(1)))
    model = graph.model()
    model.graph.input.append(helper.make_tensor_value_info("w1", onnx.TensorProto.FLOAT, [16]))
    helper.set_model_props(model, {"key": "value"})
    source = model.SerializeToString()
    compiled, cached = tegula.InferenceSession(source), open_from_cache(folder, source)
    assert cached._describe() == compiled._describe()
    for names, change in [(None, {}), ([features], {}), (None, {"w1": floats(16)}), (None, {"x0": floats(1, 8, 5, 7)})]:
        np.testing.assert_equal(cached.run(names, graph.feeds | change), compiled.run(names, graph.feeds | change))
    with pytest.raises(tegula.InvalidArgument, match=r'input "x0": expected shape \[batch, 8, side, side\]'):
        cached.run(None, graph.feeds | {"x0": floats(2, 7, 9, 9)})


def test_random_numbers_without_a_seed_differ_at_each_loading(folder):
    source = single("RandomUniform", shape=[9]).model().SerializeToString()
    assert len({tegula.InferenceSession(source).run(None, {})[0].tobytes() for _ in range(3)}) == 3
    assert len(entries(folder)) == 1


def test_variants_are_found_by_their_guards(tmp_path, folder):
    graph = Graph()
    doubled = graph.add("Mul", floats(2, 3, 4, 5, 2), Weight(np.full(2, 2, np.float32)))
    graph.add("ReduceMax", doubled, np.array([0]), keepdims=0)
    save_with_external_weights(graph.model(), tmp_path / "model.onnx")

    def run(axes, names=None):
        session = tegula.InferenceSession(tmp_path / "model.onnx")
        for axis in axes:
            [found] = session.run(names, graph.feeds | {"x1": np.array([axis])})
            np.testing.assert_equal(found, 2 * (graph.feeds["x0"] if names else graph.feeds["x0"].max(axis)))

    run([0, 2, -1])
    run([0], [doubled])
    before = entries(folder)
    run([-1, 0, 2])
    run([0], [doubled])
    assert len(before) == 4 and entries(folder) == before
    run(range(-5, 5))
    run([4, 3, -5])
    assert len(entries(folder)) == 9


def test_a_hit_extends_its_inputs_in_place(folder):
    graph = Graph()
    graph.add("Concat", graph.input(floats(1, 64), ["past", 64]), floats(1, 64), axis=0)
    session = open_from_cache(folder, graph.model().SerializeToString())
    steps = [floats(1, 64)]
    for _ in range(3):
        steps += session.run(None, graph.feeds | {"x0": steps[-1]})
    np.testing.assert_equal(steps[-1], np.tile(floats(1, 64), (4, 1)))
    assert np.shares_memory(steps[-1], steps[-2])


def test_a_hit_starts_with_fresh_variables_and_the_function_asked_for(folder):
    feeds = {"arg0": np.int32([1, 2])}
    for _ in range(2):
        session = open_from_cache(folder, COUNTER.encode())
        assert [session.run(None, feeds)[0].tolist() for _ in range(2)] == [[11, 22], [12, 24]]
    assert open_from_cache(folder, COUNTER.encode(), function="negate").run(None, feeds)[0].tolist() == [-1, -2]


def test_another_process_finds_the_entry_and_profiles_it(cli, folder, path):
    def kernels():
        report = json.loads(cli("bench", path, "--input", "x=x.npy", "--profile", "--runs", 1, "--json").stdout)
        return sorted((kernel["name"], kernel["nodes"]) for kernel in report["kernels"])

    compiled, before = kernels(), entries(folder)
    assert kernels() == compiled and entries(folder) == before


def test_contents_count_and_paths_and_threads_do_not(folder, path):
    product(path)
    before = entries(folder)
    for source in [path.read_bytes(), path.rename(path.with_name("other.onnx"))]:
        np.testing.assert_equal(product(source, threads=3), X @ WEIGHT)
    assert entries(folder) == before


def test_options_count(folder, path):
    shapes = [
        tegula.InferenceSession(path, dims=dims).get_inputs()[0].shape for dims in [{}, {"batch": 2}, {"batch": 3}]
    ]
    assert shapes == [["batch", 6], [2, 6], [3, 6]]
    if os.uname().machine == "x86_64":
        product(path, cpu="x86-64")
        assert len(entries(folder)) == 4


@pytest.mark.parametrize("is_external", [False, True])
def test_a_constant_that_is_folded_into_the_code_changes_unnoticed_by_the_file_system(tmp_path, folder, is_external):
    graph = Graph()
    graph.add("Mul", graph.add("MatMul", X, Weight(LARGE_WEIGHT)), Weight(np.float32(1024)))
    path = tmp_path / "model.onnx"
    (save_with_external_weights if is_external else onnx.save)(graph.model(), path)
    np.testing.assert_equal(open_from_cache(folder, path).run(None, graph.feeds)[0], X @ LARGE_WEIGHT * 1024)
    overwrite(
        tmp_path / "model.onnx.data" if is_external else path, np.float32(1024).tobytes(), np.float32(1).tobytes()
    )
    for session in [tegula.InferenceSession(path), open_from_cache(folder, path)]:
        np.testing.assert_equal(session.run(None, graph.feeds)[0], X @ LARGE_WEIGHT)


def test_a_hit_makes_the_same_checks_of_external_data(tmp_path, folder):
    path, data = tmp_path / "inner" / "model.onnx", tmp_path / "inner" / "model.onnx.data"
    path.parent.mkdir()
    save_with_external_weights(dense(), path)
    open_from_cache(folder, path)
    data.rename(tmp_path / "outside")
    with pytest.raises(tegula.InvalidModel, match="cannot read weight file"):
        product(path)
    data.symlink_to(tmp_path / "outside")
    with pytest.raises(tegula.InvalidModel, match="links out of it"):
        product(path)
    with pytest.raises(tegula.InvalidModel, match="expected the model as a path"):
        product(path.read_bytes())


def test_another_build_has_entries_of_its_own(program, tmp_path, folder, path):
    contents = bytearray(program.read_bytes())
    note = b"\x03\0\0\0GNU\0"
    contents[contents.index(note) + len(note)] ^= 1
    twin = tmp_path / "twin"
    twin.write_bytes(contents)
    twin.chmod(0o700)
    for command in [program, twin]:
        subprocess.run([command, "run", path, "--input", "x=x.npy"], cwd=tmp_path, check=True, capture_output=True)
    assert len(entries(folder)) == 2


def test_a_damaged_entry_is_replaced(folder, path):
    product(dense(WEIGHT + 1).SerializeToString())
    [other] = folder.iterdir()
    product(path)
    [entry] = set(folder.iterdir()) - {other}
    sound = entry.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in [0, 40, 66, len(sound) // 2, -2]]
    for damaged in [b"", sound[:50], sound[:-1], sound + b"\0", bytes(len(sound)), other.read_bytes(), *flipped]:
        entry.write_bytes(damaged)
        np.testing.assert_equal(product(path), X @ WEIGHT)
        assert entry.read_bytes() != damaged


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file to another user")
    os.chown(path, 1, 1)


def replace_with_link(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


def replace_with_pipe(path):
    path.unlink()
    os.mkfifo(path, 0o600)


def share(path):
    path.chmod(0o770)


@pytest.mark.parametrize("expose", [share, give_away, replace_with_link, replace_with_pipe])
def test_an_entry_that_another_user_could_have_made_is_not_used(folder, path, expose):
    product(path)
    [entry] = folder.iterdir()
    expose(entry)
    planted = entry.lstat().st_ino
    np.testing.assert_equal(product(path), X @ WEIGHT)
    assert entry.lstat().st_ino != planted


@pytest.mark.parametrize("expose", [share, give_away, replace_with_link])
def test_a_folder_that_another_user_could_have_made_is_not_used(folder, path, expose):
    product(path)
    [entry] = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    os.utime(entry, (1, 1))
    expose(folder)
    np.testing.assert_equal(product(path), X @ WEIGHT)
    assert [entry.stat().st_mtime for entry in folder.iterdir()] == [1]


def test_a_cache_that_cannot_be_written_is_no_error(cli, monkeypatch, folder, path):
    cli("run", path, "--input", "x=x.npy", file_bytes=1000)
    assert not entries(folder)
    folder.chmod(0o500)
    np.testing.assert_equal(product(path), X @ WEIGHT)
    monkeypatch.setenv("XDG_CACHE_HOME", str(path / "within a file"))
    np.testing.assert_equal(product(path), X @ WEIGHT)


def test_processes_race_for_one_entry(program, tmp_path, folder, path):
    commands = [[program, "run", path, "--input", "x=x.npy", "--output-dir", str(i)] for i in range(6)]
    for i, process in enumerate([subprocess.Popen(command, cwd=tmp_path) for command in commands]):
        assert process.wait() == 0
        np.testing.assert_equal(np.load(tmp_path / str(i) / "product.npy"), X @ WEIGHT)
    assert len(entries(folder)) == 1


def test_the_entries_that_have_gone_unused_the_longest_make_room(monkeypatch, folder):
    def add(number):
        """Elements that are listed one by one lie in the entry, which so has a third of a mebibyte."""
        model = dense(np.zeros((6, 12000), np.float32))
        model.graph.initializer[0].CopyFrom(helper.make_tensor("weight", 1, (6, 12000), [number] * 72000))
        assert product(model.SerializeToString())[0, -1] == X[0].sum() * number

    monkeypatch.setenv("TEGULA_CACHE_MIB", "1")
    names = []
    for number in range(3):
        add(number)
        names += set(entries(folder)) - set(names)
        os.utime(folder / names[-1], (number, number))
    (folder / "notes").write_bytes(bytes(1 << 20))
    add(0)
    add(3)
    assert len(entries(folder)) == 4 and set(entries(folder)) > {names[0], names[2], "notes"}


def test_the_number_of_entries_is_bounded(folder, path):
    folder.mkdir(0o700, parents=True)
    for number in range(1100):
        (folder / f"{number:064x}.1").touch()
    open_from_cache(folder, path)
    assert len(entries(folder)) == 1024


def test_the_environment_chooses_the_folder_or_none(monkeypatch, tmp_path, folder, path):
    monkeypatch.setenv("TEGULA_CACHE_MIB", "0")
    product(path)
    assert not folder.parent.exists()
    monkeypatch.setenv("TEGULA_CACHE_MIB", "2G")
    with pytest.raises(tegula.InvalidArgument, match='TEGULA_CACHE_MIB: expected a number of mebibytes.*found "2G"'):
        product(path)
    monkeypatch.setenv("TEGULA_CACHE_MIB", "")
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    monkeypatch.setenv("HOME", str(tmp_path))
    open_from_cache(Path(tmp_path, ".cache", "tegula"), path)
