"""Races tegula against ONNX Runtime and OpenVINO on ONNX models, and against XLA and IREE on StableHLO and TOSA.

Outputs are checked against ONNX Runtime's, XLA's for StableHLO and IREE's for TOSA.
Exit status 1 means that tegula failed on a model, or that an engine's output was wrong.
"""

import argparse
import math
import sys
from dataclasses import asdict
from pathlib import Path

from bench import machine, options, suite
from bench.engines import ENGINES, is_installed
from bench.race import Settings, race
from bench.report import LEGEND, Report, write_json


def engine_list(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(ENGINES):
        raise argparse.ArgumentTypeError(f"expected some of {','.join(ENGINES)}, found {text}")
    return names


def duration(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected 0 or more seconds, found {text}")
    return float(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    suite.add_case_arguments(parser)
    options.add_threads_argument(parser)
    parser.add_argument("--engines", type=engine_list, default=",".join(ENGINES), help="default: %(default)s")
    parser.add_argument("--seconds", type=duration, default=1.0, help="of timed runs in a round (default: %(default)s)")
    parser.add_argument("--rounds", type=options.positive_integer, default=2, help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    return parser


def race_group(cases: list[suite.Case], settings: Settings, peaks: machine.Peaks) -> Report:
    report = Report(settings, cases, peaks)
    report.print_header()
    for case in cases:
        for result in race(case, settings):
            report.add(result)
    report.print_summary()
    return report


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    cases = suite.select_cases(parser, arguments)
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no folder {arguments.json.parent}")
    settings = Settings(arguments.engines, arguments.threads, arguments.seconds, arguments.rounds)
    needed = {engine for case in cases for engine in (*settings.engines_for(case), case.reference)}
    if missing := [engine for engine in sorted(needed) if not is_installed(engine)]:
        sys.exit(f"bench: not installed: {', '.join(missing)} (--engines chooses the engines that race)")

    suite.export_missing(cases)
    cpu, peaks = machine.cpu_name(), machine.measure_peaks(settings.threads)
    limits = f"f32 FMA peak: {peaks.gflops:.0f} GFLOP/s; memory is read at {peaks.read_gigabytes_per_second:.1f} GB/s"
    print(f"{cpu}; threads: {settings.threads}; {limits}")
    print(f"Exporter: {arguments.exporter}; best median of {settings.rounds} x {settings.seconds:g} s\n{LEGEND}")
    reports = {
        group: race_group([case for case in cases if case.group == group], settings, peaks)
        for group in dict.fromkeys(case.group for case in cases)
    }
    if arguments.json:
        conditions = {
            "cpu": cpu,
            "peak_gflops": peaks.gflops,
            "read_gigabytes_per_second": peaks.read_gigabytes_per_second,
            "exporter": arguments.exporter,
            **asdict(settings),
        }
        write_json(arguments.json, conditions, reports)
    return 0 if all(result.passed for report in reports.values() for result in report.results) else 1


if __name__ == "__main__":
    sys.exit(main())
