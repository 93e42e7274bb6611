"""One model's process: `python -m bench.gpu.worker MODEL SECONDS [--rehearse]`.

It opens every engine, writes a line, waits for a line, times them, and writes its result as JSON.
"""

import json
import os
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import torch

from bench.gpu.engines import OPENERS, as_array, create_contest
from bench.gpu.results import COMPILED, MATMUL, Result
from bench.tensors import relative_error
from bench.worker import MINIMUM_RUNS, WARM_UP_SHARE, time_runs


@contextmanager
def noting_failure(result: Result, engine: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 (every engine has exception types of its own)
        result.failures[engine] = f"{type(error).__name__}: {error}".splitlines()[0]


def main() -> None:
    name, seconds, *flags = sys.argv[1:]
    # Whatever a library prints must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    torch.set_grad_enabled(False)
    contest, result, runs = create_contest(name, "--rehearse" in flags), Result(name), {}
    exact = contest.exact_output()
    for engine, open_engine in OPENERS.items():
        with noting_failure(result, engine):
            if (name, engine) != (MATMUL, COMPILED):
                runs[engine] = open_engine(contest)
    print("ready", file=answers)
    sys.stdin.readline()
    for engine, run in runs.items():
        with noting_failure(result, engine):
            time_runs(run, float(seconds) * WARM_UP_SHARE, 1)
            median = statistics.median_high(time_runs(run, float(seconds), MINIMUM_RUNS))
            result.errors[engine] = relative_error(as_array(run()), exact)
            result.seconds[engine] = median
    print(json.dumps(asdict(result)), file=answers)


if __name__ == "__main__":
    main()
