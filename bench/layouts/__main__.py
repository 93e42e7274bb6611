"""Compares tegula.layout with Triton 3.6.0 on seeded random cases, and then in speed. Neither needs a GPU."""

import argparse
import sys

from bench.layouts.binding import time_operations
from bench.layouts.compare import ask_triton, compare
from tegula.layout import LinearLayout


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.layouts", description=__doc__)
    parser.add_argument("python", help="an interpreter that has Triton 3.6.0")
    parser.add_argument("--cases", type=int, default=10_000, help="how many to compare (default: %(default)s)")
    options = parser.parse_args()

    outcomes, differences = compare(options.python, range(options.cases))
    for difference in differences:
        print(difference)
    for outcome, count in outcomes.most_common():
        print(f"{count:6}  {outcome}")

    theirs = ask_triton(options.python, "time")
    print(f"\n{'':20}{'tegula':>10}{'Triton':>10}")
    for name, seconds in time_operations(LinearLayout).items():
        print(f"{name:20}{seconds * 1e9:7.0f} ns{theirs[name] * 1e9:7.0f} ns{theirs[name] / seconds:7.1f}x")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
