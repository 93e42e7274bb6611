"""Spreads batch inference over the workers of a Ray cluster: ray_inference.py MODEL INPUT.npy OUTPUT.npy.

The cluster is one that this program starts on the loopback interface. On a larger one, `infer` stays as it is.
"""

import argparse
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Ray reads these as it is imported. The second keeps its servers on the loopback interface.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import numpy as np
import ray
from numpy.typing import NDArray

import tegula


class Worker:
    """Holds a session, which arrives as a pickle, for as long as its process lives."""

    def __init__(self, session: tegula.InferenceSession) -> None:
        self.session = session
        self.input_name = session.get_inputs()[0].name

    def run(self, batch: NDArray[Any]) -> Any:
        return self.session.run(None, {self.input_name: batch})[0]


def infer(session: tegula.InferenceSession, samples: NDArray[Any], worker_count: int, batch_size: int) -> NDArray[Any]:
    """The first output of a model of one input, in the order of the samples."""
    shared = ray.put(session)
    workers = ray.util.ActorPool([ray.remote(num_cpus=1)(Worker).remote(shared) for _ in range(worker_count)])
    batches = [samples[start : start + batch_size] for start in range(0, len(samples), batch_size)]
    return np.concatenate(list(workers.map(lambda worker, batch: worker.run.remote(batch), batches)))


@contextmanager
def local_cluster(cpu_count: int) -> Iterator[None]:
    """Even without usage statistics, Ray asks the clouds' metadata servers where it is, unless its home folder holds a
    cluster's configuration. So it gets a home that does, and its workers keep the user's packages and code cache."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
        os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
        with ray.init("local", num_cpus=cpu_count, num_gpus=0, include_dashboard=False):
            yield


def main() -> None:
    command_line = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "input", "output"):
        command_line.add_argument(name, type=Path)
    command_line.add_argument("--workers", type=int, default=2)
    command_line.add_argument("--batch-size", type=int, default=8)
    arguments = command_line.parse_args()

    session = tegula.InferenceSession(arguments.model, threads=1)
    samples = np.load(arguments.input)
    with local_cluster(arguments.workers):
        np.save(arguments.output, infer(session, samples, arguments.workers, arguments.batch_size))


if __name__ == "__main__":
    main()
