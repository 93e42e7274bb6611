"""One engine on one model, in a process that does nothing else: its threads and its memory are the engine's."""

import os
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench import engines, generation, machine, native
from bench.suite import Case
from bench.tensors import Array, Feeds, Tensor

WARM_UP_SHARE = 0.1
MINIMUM_RUNS = 3
HANG_SECONDS = 300


class WorkerError(Exception):
    """The engine did not finish; the message says how."""


@dataclass(frozen=True)
class Job:
    engine: str
    case: Case
    conditions: engines.Conditions
    seconds: float  # Shared between the sizes.
    cache_home: Path  # For compiled code.
    on_float_twin: bool = False
    library: Path | None = None  # The case's model as a stand-alone one, to be loaded in its place.

    @property
    def model_path(self) -> Path:
        if self.library:
            return self.library
        if self.engine == engines.SYMBOLIC and self.case.symbolic_twin:
            return self.case.symbolic_twin.model_path
        return ((self.on_float_twin and self.case.float_twin) or self.case).model_path


@dataclass(frozen=True)
class Timing:
    """Of one size. A decoder's median is of its steps, and its outputs are its tokens and its last logits."""

    first_run_seconds: float
    median_seconds: float
    prompt_seconds: float | None
    runs: int
    first_outputs: list[Array]
    last_outputs: list[Array]


@dataclass(frozen=True)
class Measurement:
    version: str
    import_seconds: float | None  # This and the peak are known only of an engine that runs in Python.
    compile_seconds: float
    peak_bytes: int | None
    timings: list[Timing]  # One for each size, all from one compilation.


def resident_bytes(field: str) -> int:
    """VmRSS, or for the peak VmHWM: ru_maxrss survives exec and would count the parent's memory."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024


def time_runs(run: Callable[[], object], seconds: float, minimum_runs: int) -> "array[float]":
    durations = array("d")
    end = time.perf_counter()
    deadline = end + seconds
    while end < deadline or len(durations) < minimum_runs:
        start = time.perf_counter()
        run()
        end = time.perf_counter()
        durations.append(end - start)
    return durations


def time_model(session: engines.Session, feeds: Feeds, seconds: float) -> Timing:
    start = time.perf_counter()
    placed = session.place(feeds)
    first_outputs = session.outputs(placed)
    first_run_seconds = time.perf_counter() - start
    run = partial(session.run, placed)
    # A long run is its own warm-up, and the last timed one gives the outputs, so a large model runs four times in all.
    time_runs(run, seconds * WARM_UP_SHARE if first_run_seconds < seconds / MINIMUM_RUNS else 0, 0)
    durations = time_runs(run, seconds, MINIMUM_RUNS - 1)
    last_outputs: list[Tensor] = []
    durations += time_runs(lambda: last_outputs.extend(run()), 0, 1)
    median = statistics.median_high(durations)
    return Timing(first_run_seconds, median, None, len(durations), first_outputs, list(map(np.array, last_outputs)))


def time_decoder(session: engines.Session, prompt: Feeds, seconds: float) -> Timing:
    first = generation.generate(session, prompt)
    texts: list[generation.Generation] = []
    time_runs(lambda: texts.append(generation.generate(session, prompt)), seconds, MINIMUM_RUNS)
    return Timing(
        first_run_seconds=first.prompt_seconds,
        median_seconds=statistics.median_high(text.step_seconds for text in texts),
        prompt_seconds=statistics.median_high(text.prompt_seconds for text in texts),
        runs=len(texts),
        first_outputs=[first.tokens, first.last_logits],
        last_outputs=[texts[-1].tokens, texts[-1].last_logits],
    )


def measure(job: Job) -> Measurement:
    samples = job.case.load_samples()
    start = time.perf_counter()
    module = engines.import_engine(job.engine)
    imported = time.perf_counter()
    session = engines.open_model(job.engine, job.model_path, job.conditions)
    compiled = time.perf_counter()
    time_size = time_decoder if job.case.is_decoder else time_model
    timings = [time_size(session, feeds, job.seconds / len(samples)) for feeds in samples]
    peak_bytes, version = resident_bytes("VmHWM"), engines.ENGINES[job.engine].version(module)
    return Measurement(version, imported - start, compiled - imported, peak_bytes, timings)


def serve() -> None:
    """The child's side: replaces the job in the named file with its measurement."""
    mailbox = Path(sys.argv[1])
    job = pickle.loads(mailbox.read_bytes())
    try:
        measurement = measure(job)
    except Exception as error:  # noqa: BLE001 (every engine has exception types of its own)
        sys.exit(f"{type(error).__name__}: {error}")
    mailbox.write_bytes(pickle.dumps(measurement))


def environment_for(job: Job) -> dict[str, str]:
    # NumPy's own pool spins after it starts.
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "XDG_CACHE_HOME": str(job.cache_home)}
    environment.pop("TEGULA_CACHE_MIB", None)
    if job.conditions.avx2 and job.engine != engines.SUBJECT:
        environment["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        if machine.can_hide_features():
            environment["LD_PRELOAD"] = str(native.build("hide_avx512", "-shared", "-fPIC", "-D_GNU_SOURCE"))
    return environment


def run_child(job: Job, *command: object, folder: Path | None = None) -> str:
    """Gives what the command printed."""
    words, limit_seconds = [str(word) for word in command], HANG_SECONDS + 2 * job.seconds
    try:
        child = subprocess.run(
            words, cwd=folder, env=environment_for(job), capture_output=True, timeout=limit_seconds, check=False
        )
    except subprocess.TimeoutExpired:
        raise WorkerError(f"no result after {limit_seconds:.0f} s") from None
    message = child.stderr.decode(errors="replace").strip()
    if child.returncode < 0:
        raise WorkerError(f"{signal.strsignal(-child.returncode)}\n{message}".strip())
    if child.returncode:
        raise WorkerError(message or f"exit status {child.returncode}")
    return child.stdout.decode(errors="replace")


def measure_in_child(job: Job) -> Measurement:
    with tempfile.TemporaryDirectory(prefix="tegula-bench-") as scratch:
        mailbox = Path(scratch, "mailbox")
        mailbox.write_bytes(pickle.dumps(job))
        run_child(job, sys.executable, "-c", "from bench.worker import serve; serve()", mailbox)
        measurement = pickle.loads(mailbox.read_bytes())
    if not isinstance(measurement, Measurement):
        raise WorkerError("it ended with no result")
    return measurement
