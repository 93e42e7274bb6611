"""Checks AArch64 code under emulation against ONNX Runtime: random graphs, and models of the benchmark's suite.

By default the seeds are those of test_random_graphs.py. They take the kinds of CPU in turn.
"""

import argparse
import collections
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from aarch64_tools import CPUS, EmulatedModel, NeedsTheCompiler, check_case
from bench.suite import INPUTS_FILE
from bench.tensors import TOLERANCE, worst_error
from graphs import onnx_runtime
from random_cases import make_case, parse_seeds
from test_random_graphs import SEEDS


def check_seed(seed, scratch):
    check_case(make_case(seed), CPUS[seed % len(CPUS)], scratch)


def check_model(folder, scratch):
    model, feeds = onnx.load(folder / "model.onnx"), dict(np.load(folder / INPUTS_FILE))
    expected = onnx_runtime(model, feeds)
    found = EmulatedModel(model, CPUS[1], scratch).run(feeds, [array.dtype for array in expected])
    error = worst_error(found, expected)
    print(f"{folder}: relative error {error:.1e}", flush=True)
    assert error <= TOLERANCE


def outcome_of(subject):
    with tempfile.TemporaryDirectory() as scratch:
        try:
            (check_model if isinstance(subject, Path) else check_seed)(subject, Path(scratch))
        except NeedsTheCompiler:
            return "cannot stand alone"
        except AssertionError as error:
            print(f"{subject}: {' '.join(str(error).split())[:300]}", flush=True)
            return "failed"
    return "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="FOLDER", help=f"with model.onnx and {INPUTS_FILE}")
    parser.add_argument("--seeds", type=parse_seeds, default=SEEDS, metavar="FIRST:END[:STEP]")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        outcomes = collections.Counter(pool.map(outcome_of, [*arguments.models, *arguments.seeds]))
    print(", ".join(f"{outcomes[name]} {name}" for name in ("passed", "failed", "cannot stand alone")))
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
