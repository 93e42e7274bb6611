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

from bench import engines, generation
from bench.suite import Case
from bench.tensors import Array, Feeds

WARM_UP_SHARE = 0.1
MINIMUM_RUNS = 3
HANG_SECONDS = 300


class WorkerError(Exception):
    """The engine did not finish; the message says how."""


@dataclass(frozen=True)
class Job:
    engine: str
    case: Case
    threads: int
    seconds: float  # Shared between the sizes.
    on_float_twin: bool = False

    @property
    def model_path(self) -> Path:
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
    import_seconds: float
    compile_seconds: float
    peak_bytes: int
    timings: list[Timing]  # One for each size, all from one compilation.


def peak_resident_bytes() -> int:
    """Reads VmHWM, because ru_maxrss survives exec and would count the parent's memory."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) * 1024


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
    time_runs(run, seconds * WARM_UP_SHARE, 1)
    durations = time_runs(run, seconds, MINIMUM_RUNS)
    median = statistics.median_high(durations)
    return Timing(first_run_seconds, median, None, len(durations), first_outputs, session.outputs(placed))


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
    session = engines.open_model(job.engine, job.model_path, job.threads)
    compiled = time.perf_counter()
    time_size = time_decoder if job.case.is_decoder else time_model
    timings = [time_size(session, feeds, job.seconds / len(samples)) for feeds in samples]
    version = getattr(module, "__version__", "unknown")
    return Measurement(version, imported - start, compiled - imported, peak_resident_bytes(), timings)


def serve() -> None:
    """The child's side: replaces the job in the named file with its measurement."""
    mailbox = Path(sys.argv[1])
    job = pickle.loads(mailbox.read_bytes())
    try:
        measurement = measure(job)
    except Exception as error:  # noqa: BLE001 (every engine has exception types of its own)
        sys.exit(f"{type(error).__name__}: {error}")
    mailbox.write_bytes(pickle.dumps(measurement))


def measure_in_child(job: Job) -> Measurement:
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # NumPy's own pool spins after it starts.
    limit_seconds = HANG_SECONDS + 2 * job.seconds
    with tempfile.TemporaryDirectory(prefix="tegula-bench-") as scratch:
        mailbox = Path(scratch, "mailbox")
        mailbox.write_bytes(pickle.dumps(job))
        command = [sys.executable, "-c", "from bench.worker import serve; serve()", str(mailbox)]
        try:
            child = subprocess.run(command, env=environment, capture_output=True, timeout=limit_seconds, check=False)
        except subprocess.TimeoutExpired:
            raise WorkerError(f"no result after {limit_seconds:.0f} s") from None
        message = child.stderr.decode(errors="replace").strip()
        if child.returncode < 0:
            raise WorkerError(f"{signal.strsignal(-child.returncode)}\n{message}".strip())
        measurement = pickle.loads(mailbox.read_bytes()) if child.returncode == 0 else None
        if not isinstance(measurement, Measurement):
            raise WorkerError(message or f"exit status {child.returncode} and no result")
        return measurement
