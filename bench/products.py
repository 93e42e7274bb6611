"""Checks random matrix products and convolutions under the GPU emulator: their results, and their bank conflicts."""

import argparse
import sys
from pathlib import Path

import tegula
from random_products import random_case  # type: ignore[import-not-found]  # In tests/python.

PROGRAM = Path(tegula.__file__).parents[2] / "tegula"


def problem_with(seed: int, scale: int) -> str | None:
    build, arguments, keywords = random_case(seed, scale)
    case = build(*arguments, **keywords)
    try:
        # The interpreter is too slow for sizes that get large tiles.
        case.check("reference" if scale == 1 else "cpu")
        conflicts = sum(kernel["loop_bank_conflicts"] for kernel in case.kernels(PROGRAM))
        problem = f"{conflicts} bank conflicts in loops" if conflicts else None
    except (AssertionError, tegula.Error) as error:
        problem = str(error)
    return problem and f"seed {seed}, {build.__name__}{arguments} {keywords}: {problem}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the sizes")
    options = parser.parse_args()
    failures = 0
    for seed in range(options.first, options.first + options.count):
        if problem := problem_with(seed, options.scale):
            print(problem, flush=True)
            failures += 1
    print(f"{options.count - failures} passed, {failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
