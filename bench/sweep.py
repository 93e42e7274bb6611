"""Checks that Xenova/all-MiniLM-L6-v2, opened once, agrees with ONNX Runtime at batch 1 to 8 and lengths 1 to 256."""

import argparse
import itertools
import random
import sys

from bench import engines, inputs, options, suite
from bench.tensors import TOLERANCE, Feeds, worst_error

MAX_BATCH = 8
MAX_LENGTH = 256
EDGE_LENGTHS = (1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256)


def choose_shapes(generator: random.Random, samples: int) -> list[tuple[int, int]]:
    """The edges and a sample of the rest, shuffled so that the workspace meets both larger and smaller runs."""
    batches = range(1, MAX_BATCH + 1)
    edges = {*itertools.product((1, 2), EDGE_LENGTHS), *itertools.product(batches, (1, 17)), (MAX_BATCH, MAX_LENGTH)}
    rest = [shape for shape in itertools.product(batches, range(1, MAX_LENGTH + 1)) if shape not in edges]
    shapes = sorted(edges) + generator.sample(rest, min(samples, len(rest)))
    generator.shuffle(shapes)
    return shapes


def ragged_inputs(generator: random.Random, batch: int, length: int) -> Feeds:
    """Each row is unmasked throughout, at its first place only, or up to a random place."""
    unmasked = [generator.choices((length, 1, generator.randint(1, length)), (3, 1, 6))[0] for _ in range(batch)]
    return inputs.bert_inputs(length, unmasked, token_types=True)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    suite.add_models_dir_argument(parser)
    options.add_threads_argument(parser)
    parser.add_argument(
        "--engine", choices=(engines.SUBJECT, *suite.ONNX.peers), default=engines.SUBJECT, help="default: %(default)s"
    )
    parser.add_argument(
        "--samples", type=options.positive_integer, default=24, help="shapes beyond the edges (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the sample and the masks (default: %(default)s)")
    return parser


def main() -> int:
    arguments = make_parser().parse_args()
    case = suite.Case("hf_minilm_128", suite.EXPORTERS[0], arguments.models_dir)
    suite.export_missing([case])
    conditions = engines.Conditions(arguments.threads)
    session = engines.open_model(arguments.engine, case.model_path, conditions)
    reference = engines.open_model(case.reference, case.model_path, conditions)

    generator = random.Random(arguments.seed)
    errors = []
    for batch, length in choose_shapes(generator, arguments.samples):
        feeds = ragged_inputs(generator, batch, length)
        try:
            errors.append(worst_error(session.outputs(feeds), reference.outputs(feeds)))
        except BaseException:
            print(f"batch {batch}, length {length}: no result", file=sys.stderr)
            raise
        if errors[-1] > TOLERANCE:
            print(f"batch {batch}, length {length}: relative L2 error {errors[-1]:.1e}, above {TOLERANCE:.0e}")
    failed = sum(error > TOLERANCE for error in errors)
    print(f"largest relative L2 error {max(errors):.1e}\n{len(errors) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
