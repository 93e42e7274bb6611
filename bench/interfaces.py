"""Measures tegula through its command line, its C interface and a .so, from the build that holds the Python package."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from bench import engines, native
from bench.suite import INPUTS_FILE
from bench.tensors import Array
from bench.worker import Job, Measurement, Timing, measure_in_child, run_child

HEADERS = Path(__file__).parents[1] / "include"


def measurement(compile_seconds: float, first: float, median: float, runs: int, outputs: list[Array]) -> Measurement:
    timing = Timing(first, median, None, runs, outputs, outputs)
    return Measurement("unknown", None, compile_seconds, None, [timing])


def measure_command_line(job: Job, scratch: Path) -> Measurement:
    """`bench` does the timing, for the second that it takes by default, and `run` gives the outputs."""
    program = engines.built_file(engines.CLI)
    options = job.model_path, "--input", job.case.folder / INPUTS_FILE, "--threads", job.conditions.threads
    report = json.loads(run_child(job, program, "bench", *options, "--json"))
    run_child(job, program, "run", *options, "--output-dir", scratch)
    compile_seconds, first, median = (report[name] / 1e3 for name in ("compile_ms", "first_run_ms", "median_ms"))
    return measurement(compile_seconds, first, median, report["runs"], [np.load(scratch / "output.npy")])


def measure_c_interface(job: Job, scratch: Path) -> Measurement:
    library = engines.built_file(engines.C_API)
    program = native.build("c_api", f"-I{HEADERS}", str(library), f"-Wl,-rpath,{library.parent}")
    [feeds] = job.case.load_samples()
    paths = [scratch / f"input_{index}.pb" for index in range(len(feeds))]
    for path, array in zip(paths, feeds.values(), strict=True):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), path)
    options = job.model_path.resolve(), job.conditions.threads, job.seconds
    times, *shapes = run_child(job, program, *options, *paths, folder=scratch).splitlines()
    compile_seconds, first, median, runs = map(float, times.split())
    outputs = [
        np.fromfile(scratch / f"output_{index}", np.float32).reshape([int(extent) for extent in shape.split()])
        for index, shape in enumerate(shapes)
    ]
    return measurement(compile_seconds, first, median, int(runs), outputs)


def measure_standalone(job: Job, scratch: Path) -> Measurement:
    """From Python, as the peers are, so that their memory can be compared."""
    library = scratch / "model.so"
    run_child(job, engines.built_file(engines.STANDALONE), "compile", job.model_path, "-o", library)
    return measure_in_child(replace(job, engine=engines.SUBJECT, library=library))


MEASURERS = {
    engines.CLI: measure_command_line,
    engines.C_API: measure_c_interface,
    engines.STANDALONE: measure_standalone,
}


def measure(job: Job) -> Measurement:
    """For the suite's models, each of which has one f32 output."""
    with tempfile.TemporaryDirectory(prefix="tegula-bench-") as scratch:
        return MEASURERS[job.engine](job, Path(scratch))
