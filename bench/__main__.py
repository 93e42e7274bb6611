"""Races tegula against ONNX Runtime and OpenVINO on ONNX models, and against XLA and IREE on StableHLO and TOSA.

Outputs are checked against ONNX Runtime's, XLA's for StableHLO and IREE's for TOSA. The run ends with the project's
targets, each met, missed or not measured.
Exit status 1 means that tegula failed on a model, or that an engine's output was wrong.
"""

import argparse
import json
import math
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from bench import machine, options, suite, targets
from bench.engines import NAMES, SYMBOLIC, is_installed
from bench.race import Settings, race
from bench.report import LEGEND, Report


def engine_list(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(NAMES):
        raise argparse.ArgumentTypeError(f"expected some of {','.join(NAMES)}, found {text}")
    return names


def duration(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected 0 or more seconds, found {text}")
    return float(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    suite.add_case_arguments(parser)
    options.add_threads_argument(parser)
    parser.add_argument("--engines", type=engine_list, default=",".join(NAMES), help="default: %(default)s")
    parser.add_argument("--seconds", type=duration, default=0.5, help="of timed runs in a round (default: %(default)s)")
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


def reason_to_skip(group: str) -> str | None:
    if group == suite.BF16 and not machine.has_any("avx512_bf16", "amx_bf16", "bf16"):
        return "this CPU has no bf16 instructions"
    return "this CPU has no AVX2" if group == suite.AVX2 and not machine.has_any("avx2") else None


def caveats(groups: Iterable[str]) -> list[str]:
    if suite.AVX2 in groups and machine.has_any("avx512f") and not machine.can_hide_features():
        return ["ONNX Runtime was not held to AVX2: that needs a CPU and a kernel on which CPUID can be made to fault."]
    return []


def measure_endurance(models_dir: Path, settings: Settings) -> list[int]:
    """Empty after a failure, which the child has then reported."""
    command = [sys.executable, "-m", "bench.endurance", f"--models-dir={models_dir}", f"--threads={settings.threads}"]
    child = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return [] if child.returncode else list(json.loads(child.stdout))


def prepare(cases: list[suite.Case], settings: Settings) -> None:
    needed = {engine for case in cases for engine in (*settings.engines_for(case), case.reference)}
    if missing := [engine for engine in sorted(needed) if not is_installed(engine)]:
        sys.exit(f"bench: not installed: {', '.join(missing)} (--engines chooses the engines that race)")
    twins = [case.symbolic_twin for case in cases if case.symbolic_twin and SYMBOLIC in settings.engines]
    suite.export_missing(cases + twins)


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    chosen = suite.select_cases(parser, arguments)
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"--json: there is no folder {arguments.json.parent}")
    settings = Settings(arguments.engines, arguments.threads, arguments.seconds, arguments.rounds)
    skipped = {case.group: reason for case in chosen if (reason := reason_to_skip(case.group))}
    cases = [case for case in chosen if case.group not in skipped]
    prepare(cases, settings)

    cpu, peaks = machine.cpu_name(), machine.measure_peaks(settings.threads)
    limits = f"f32 FMA peak: {peaks.gflops:.0f} GFLOP/s; memory is read at {peaks.read_gigabytes_per_second:.1f} GB/s"
    print(f"{cpu}; threads: {settings.threads}; {limits}")
    print(f"Exporter: {arguments.exporter}; best median of {settings.rounds} x {settings.seconds:g} s\n{LEGEND}")
    for group, reason in skipped.items():
        print(f"\n{group.upper()} is skipped: {reason}")
    groups = {group: [case for case in cases if case.group == group] for group in (case.group for case in cases)}
    reports = {group: race_group(members, settings, peaks) for group, members in groups.items()}
    has_endurance = len(groups.get("suite", ())) == len(suite.GROUPS["suite"]) and SYMBOLIC in settings.engines
    endurance = measure_endurance(arguments.models_dir, settings) if has_endurance else None
    document = {
        "cpu": cpu,
        "peak_gflops": peaks.gflops,
        "read_gigabytes_per_second": peaks.read_gigabytes_per_second,
        "exporter": arguments.exporter,
        **asdict(settings),
        "skipped": skipped,
        "caveats": caveats(groups),
        "groups": {group: report.document() for group, report in reports.items()},
        "endurance_resident_bytes": endurance,
    }
    if arguments.json:
        arguments.json.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n")
    targets.print_verdicts(document)
    return 0 if endurance != [] and all(each.passed for report in reports.values() for each in report.results) else 1


if __name__ == "__main__":
    sys.exit(main())
