"""The Ray example, as a user runs it. `make test-ray` installs what it needs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import tegula

EXAMPLES = Path(__file__).parents[2] / "examples"

# Every Python process of the cluster imports this, and so notes and refuses whatever would leave the machine.
GUARD = """
import pathlib, socket, sys

def guard(event, arguments):
    address = arguments[1] if event in ("socket.connect", "socket.sendto") else arguments
    if event not in ("socket.connect", "socket.sendto", "socket.getaddrinfo") or not isinstance(address, tuple):
        return
    if address[0] not in (None, "localhost", "127.0.0.1", "::1", socket.gethostname()):
        with open(pathlib.Path(__file__).with_name("refused"), "a") as log:
            print(address, file=log)
        raise OSError(f"{address} is not on this machine")

sys.addaudithook(guard)
"""


def test_the_workers_give_the_bits_of_one_process_and_stay_on_this_machine(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "small_cnn.py", tmp_path], check=True)
    images = np.random.default_rng(0).random((37, 3, 64, 64), np.float32)
    np.save(tmp_path / "images.npy", images)
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    (tmp_path / "refused").touch()
    packages = os.pathsep.join(map(str, [tmp_path, Path(tegula.__file__).parents[1]]))
    environment = os.environ | {"PYTHONPATH": packages, "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, EXAMPLES / "ray_inference.py", "model.onnx", "images.npy", "scores.npy"]
    subprocess.run(command, cwd=tmp_path, env=environment, timeout=300, check=True)

    session = tegula.InferenceSession((tmp_path / "model.onnx").read_bytes())
    expected = [session.run(None, {"image": images[start : start + 8]})[0] for start in range(0, len(images), 8)]
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npy"), np.concatenate(expected))
    assert (tmp_path / "refused").read_text() == ""
