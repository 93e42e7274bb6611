"""Runs the CUDA tests on a GPU, and races tegula against PyTorch and cuBLAS in bf16: `python -m bench.gpu [MODEL]...`.

Compiling takes nearly all of the time, so each model does that in a process of its own, all at once and beside the
tests. Then they are timed one by one, with the machine otherwise idle. What misses a deadline is reported as failed.
"""

import argparse
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from bench.gpu import results
from bench.gpu.probe import require_gpu
from bench.gpu.results import MATMUL, Result
from bench.suite import GROUPS

MODELS = (*GROUPS["suite"], MATMUL)
PREPARATION_SECONDS, TOTAL_SECONDS = 380, 460
# The pools of so many processes would only fight over the cores.
FEW_THREADS = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
Process = subprocess.Popen[bytes]


def stop(process: Process) -> None:
    """With the compilers that it has started."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def start(stack: ExitStack, log: Path, *arguments: str, **pipes: Any) -> Process:
    file = stack.enter_context(log.open("w"))
    streams: dict[str, Any] = {"stdout": file, "stderr": file} | pipes
    command = [sys.executable, "-m", *arguments]
    process = subprocess.Popen(command, env=os.environ | FEW_THREADS, start_new_session=True, bufsize=0, **streams)
    stack.callback(stop, process)
    return process


def read_line(worker: Process, deadline: float) -> bytes:
    """Empty if the worker has died or is late, and is then stopped."""
    assert worker.stdout
    has_answered = select.select([worker.stdout], [], [], max(deadline - time.monotonic(), 0))[0]
    line = worker.stdout.readline() if has_answered else b""
    if not line:
        stop(worker)
    return line


def take_turn(name: str, worker: Process, log: Path, deadline: float) -> Result:
    assert worker.stdin
    with suppress(BrokenPipeError):
        worker.stdin.write(b"go\n")
    line = read_line(worker, deadline)
    stop(worker)
    return Result(**json.loads(line)) if line else Result(name, failures={"all": f"crashed or too slow; see {log}"})


def finish_tests(tests: Process, log: Path, deadline: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        tests.wait(max(deadline - time.monotonic(), 0))
    stop(tests)
    print(f"tests: {log.read_text().strip().rpartition(os.linesep)[2]} ({log})\n", flush=True)
    return tests.returncode == 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(MODELS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each engine's runs (default: %(default)s)")
    parser.add_argument("--logs", type=Path, default=Path("build/bench-gpu"), help="a folder (default: %(default)s)")
    parser.add_argument(
        "--rehearse", action="store_true", help="without a GPU: on the emulator, and PyTorch on the CPU"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.models if name not in MODELS]:
        parser.error(f"unknown model {', '.join(unknown)}; expected one of {', '.join(MODELS)}")
    return arguments


def main() -> int:
    arguments, started = parse_arguments(), time.monotonic()
    if not arguments.rehearse:
        require_gpu()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    logs = {name: arguments.logs / f"{name}.log" for name in ["tests", *MODELS]}
    test_files = map(str, sorted(Path("tests/python").glob("test_cuda*.py")))
    test_flags, worker_flags = ([], ["--rehearse"]) if arguments.rehearse else (["--gpu"], [])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        tests = start(stack, logs["tests"], "pytest", "-q", *test_files, *test_flags)
        workers = {
            name: start(stack, logs[name], "bench.gpu.worker", name, str(arguments.seconds), *worker_flags, **pipes)
            for name in dict.fromkeys(arguments.models or MODELS)
        }
        tests_passed = finish_tests(tests, logs["tests"], started + PREPARATION_SECONDS)
        for worker in workers.values():
            read_line(worker, started + PREPARATION_SECONDS)
        results.print_heading()
        finished = []
        for name, worker in workers.items():
            finished.append(take_turn(name, worker, logs[name], started + TOTAL_SECONDS))
            results.print_row(finished[-1])
    print()
    results.print_summary(finished)
    if arguments.rehearse:
        print("This was a rehearsal: its times say nothing of a GPU.")
    return 0 if tests_passed and all(result.passed for result in finished) else 1


if __name__ == "__main__":
    sys.exit(main())
