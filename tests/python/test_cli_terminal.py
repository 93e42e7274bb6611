"""What is there for a person at a terminal: examples in the help, and the line of progress."""

import contextlib
import os
import pty
import re
import select
import shlex
import subprocess
import time

import numpy as np
import onnx
import pytest

from small_models import X, dense

DOUBLE = """func.func @main(%x: tensor<2x6xf32>) -> tensor<2x6xf32> {
  %y = stablehlo.add %x, %x : tensor<2x6xf32>
  return %y : tensor<2x6xf32>
}"""
SELF_CHECKING = """func.func @main() {
  %x = stablehlo.constant dense<1.0> : tensor<f32>
  %y = stablehlo.add %x, %x : tensor<f32>
  check.expect_eq_const %y, dense<2.0> : tensor<f32>
  return
}"""
ERASE = b"\r\x1b[K"


@pytest.fixture(autouse=True)
def named_files(tmp_path):
    onnx.save(dense(), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", X)
    np.savez(tmp_path / "inputs.npz", x=X)
    (tmp_path / "model.mlir").write_text(DOUBLE)
    (tmp_path / "tests").mkdir()
    for path in ("add.mlir", "tests/add.mlir"):
        (tmp_path / path).write_text(SELF_CHECKING)


def test_every_command_has_examples_that_work(cli):
    commands = re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.MULTILINE)
    assert len(commands) >= 8
    for command in commands:
        text = cli(command, "--help").stdout
        assert cli("help", command).stdout == text
        examples = re.findall(rf"^  tegula ({command} .*)", text.replace("\\\n", ""), re.MULTILINE)
        assert len(examples) >= 2
        for example in examples:
            cli(*shlex.split(example), *["--runs", 3] * (command == "bench"))


@pytest.fixture
def stalled(program, tmp_path):
    """Starts a compilation that cannot end until the block does, because nothing reads its output."""
    os.mkfifo(tmp_path / "pipe")
    model = (tmp_path / "model.onnx").rename(tmp_path / "\x1b[31m.onnx")

    @contextlib.contextmanager
    def start(stderr, terminal="xterm"):
        command = [program, "compile", model.name, "--emit", "ir", "-o", "pipe"]
        environment = os.environ | {"TERM": terminal, "LD_PRELOAD": ""}
        with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=stderr) as process:
            try:
                yield
                assert process.poll() is None and (tmp_path / "pipe").read_text()
                assert process.wait(60) == 0
            finally:
                process.kill()

    return start


@pytest.fixture
def terminal():
    """A terminal's descriptor, and a function that gives what it has been sent."""
    screen, device = pty.openpty()
    yield device, lambda seconds: os.read(screen, 1 << 16) if select.select([screen], [], [], seconds)[0] else b""
    os.close(screen)
    os.close(device)


def test_a_terminal_is_shown_progress_after_a_second_and_left_clean(stalled, terminal):
    device, received = terminal
    start = time.monotonic()
    with stalled(device):
        shown = received(60)
        assert time.monotonic() - start >= 1
    while more := received(0.1):
        shown += more
    assert rb"s] compiling \x1b[31m.onnx" in shown
    assert shown.endswith(ERASE) and b"\n" not in shown


def test_a_file_and_a_dumb_terminal_are_shown_no_progress(stalled, terminal, tmp_path):
    device, received = terminal
    with (tmp_path / "log").open("w") as log, stalled(log):
        time.sleep(1.3)
    with stalled(device, "dumb"):
        time.sleep(1.3)
    assert not (tmp_path / "log").read_text() and not received(0)
