"""Runs MiniLM, opened once, 10,000 times on changing shapes, and prints its resident memory along the way as JSON."""

import argparse
import json
import random
from pathlib import Path

from bench import engines, inputs, options, suite
from bench.worker import resident_bytes

RUNS, RUNS_PER_SAMPLE = 10_000, 1_000
# The largest batch and length. Most runs are short, which keeps this to seconds.
USUAL_LIMITS, RARE_LIMITS, RARE_SHARE = (3, 12), (4, 128), 0.005


def model_case(models_dir: Path) -> suite.Case:
    return suite.Case("minilm_16", suite.EXPORTERS[0], models_dir, suite.SYMBOLIC)


def sample_memory(session: engines.Session) -> list[int]:
    """The largest shape goes first, because a workspace may grow until it has met that."""

    def run(batch: int, length: int) -> None:
        session.run(inputs.bert_inputs(length, [length] * batch))

    generator, samples = random.Random(inputs.SEED), []
    run(*RARE_LIMITS)
    for count in range(1, RUNS + 1):
        limits = RARE_LIMITS if generator.random() < RARE_SHARE else USUAL_LIMITS
        run(*(generator.randint(1, limit) for limit in limits))
        if count % RUNS_PER_SAMPLE == 0:
            samples.append(resident_bytes("VmRSS"))
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.endurance", description=__doc__)
    suite.add_models_dir_argument(parser)
    options.add_threads_argument(parser)
    arguments = parser.parse_args()
    case = model_case(arguments.models_dir)
    suite.export_missing([case])
    session = engines.open_model(engines.SUBJECT, case.model_path, engines.Conditions(arguments.threads))
    print(json.dumps(sample_memory(session)))


if __name__ == "__main__":
    main()
