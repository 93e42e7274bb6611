"""The project's targets for the CPU, each judged from a race's JSON document.

A target counts as measured only if every model of its groups raced. One on which tegula failed or was wrong is missed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from bench import suite
from bench.engines import C_API, CLI, STANDALONE, SUBJECT, SYMBOLIC
from bench.tensors import TOLERANCE

Document = dict[str, Any]
Model = dict[str, Any]
Figure = Callable[[Model], float | None]  # None where the target does not apply to the model.

LARGE_MODEL_BYTES = 50e6
TIMING_NOISE = 1.03
FLAT_GROWTH = 1.01
MET, MISSED, NOT_MEASURED = "met", "MISSED", "not measured"


@dataclass(frozen=True)
class Verdict:
    title: str
    goal: str
    reached: str
    status: str


def own(figure: str) -> Figure:
    return lambda model: model["engines"][SUBJECT][figure]


def speedup(peer: str) -> Figure:
    return lambda model: model["engines"][SUBJECT]["speedup"].get(peer)


def ratio(figure: str, engine: str, other: str) -> Figure:
    def divide(model: Model) -> float | None:
        mine, theirs = (model["engines"].get(name, {}).get(figure) for name in (engine, other))
        return mine / theirs if mine is not None and theirs else None

    return divide


def time_beside_python(form: str) -> Figure:
    return ratio("median_seconds", form, SUBJECT)


def memory_if_large(model: Model) -> float | None:
    return ratio("peak_bytes", SUBJECT, "onnxruntime")(model) if model["file_bytes"] > LARGE_MODEL_BYTES else None


@dataclass(frozen=True)
class Target:
    title: str
    groups: tuple[str, ...]
    figure: Figure
    least: float = -math.inf
    most: float = math.inf
    is_for_each: bool = False  # Or else for the geometric mean.
    left_out: tuple[str, ...] = suite.UNAVERAGED  # Of the mean.
    style: str = "{:.2f}x"

    @property
    def goal(self) -> str:
        return f"<= {self.style.format(self.most)}" if self.most < math.inf else f">= {self.style.format(self.least)}"

    def reason_unmeasured(self, document: Document) -> str | None:
        for group in self.groups:
            if group in document["skipped"]:
                return str(document["skipped"][group])
            if len(document["groups"].get(group, {}).get("models", ())) < len(suite.expand(group)):
                return f"not all of {group} raced"
        return None

    def summarize(self, figures: dict[str, float]) -> tuple[float, str]:
        if not self.is_for_each:
            mean = geometric_mean(figure for name, figure in figures.items() if name not in self.left_out)
            return mean, self.style.format(mean)
        worst = (max if self.most < math.inf else min)(figures, key=figures.__getitem__)
        misses = sum(not self.least <= figure <= self.most for figure in figures.values())
        count = f"; {misses} of {len(figures)} miss" if misses else ""
        return figures[worst], f"{self.style.format(figures[worst])} ({worst}{count})"

    def judge(self, document: Document) -> Verdict:
        if reason := self.reason_unmeasured(document):
            return Verdict(self.title, self.goal, reason, NOT_MEASURED)
        models = {name: model for group in self.groups for name, model in document["groups"][group]["models"].items()}
        if failed := [name for name, model in models.items() if not model["passed"]]:
            return Verdict(self.title, self.goal, f"no right result on {', '.join(failed)}", MISSED)
        raced = {name: self.figure(model) for name, model in models.items() if SUBJECT in model["engines"]}
        if not (figures := {name: figure for name, figure in raced.items() if figure is not None}):
            return Verdict(self.title, self.goal, "needs other engines or rounds", NOT_MEASURED)
        figure, text = self.summarize(figures)
        return Verdict(self.title, self.goal, text, MET if self.least <= figure <= self.most else MISSED)


SUITE, STATIC = ("suite",), ("suite", "untuned")
ERROR_BESIDE_OPENVINO = ratio("relative_error", SUBJECT, "openvino")
CACHED_START = ratio("cached_first_result_seconds", SUBJECT, "onnxruntime")
STANDALONE_MEMORY = ratio("peak_bytes", STANDALONE, "onnxruntime")
TARGETS = (
    Target("Suite vs ONNX Runtime, all 13", SUITE, speedup("onnxruntime"), least=2, left_out=()),
    Target("Suite vs ONNX Runtime, without mlp", SUITE, speedup("onnxruntime"), least=2),
    Target("Suite vs the faster peer, all 13", SUITE, speedup("best"), least=1.6, left_out=()),
    Target("Suite vs the faster peer, without mlp", SUITE, speedup("best"), least=1.6),
    Target("Suite vs the faster peer, each", SUITE, speedup("best"), least=1.15, is_for_each=True),
    Target("Untuned models vs the faster peer", ("untuned",), speedup("best"), least=1.6),
    Target("Batch 8 vs the faster peer", (suite.BATCH_8,), speedup("best"), least=1.3),
    Target("One thread vs the faster peer", (suite.ONE_THREAD,), speedup("best"), least=1.3),
    Target("AVX2 vs the faster peer", (suite.AVX2,), speedup("best"), least=1.3),
    Target(
        "Error against ONNX Runtime, each",
        STATIC,
        own("relative_error"),
        most=TOLERANCE,
        is_for_each=True,
        style="{:.0e}",
    ),
    Target("bf16 vs OpenVINO's bf16", (suite.BF16,), speedup("openvino"), least=1.3),
    Target("bf16's error over OpenVINO's, each", (suite.BF16,), ERROR_BESIDE_OPENVINO, most=1, is_for_each=True),
    Target("int8 vs ONNX Runtime's int8", ("int8",), speedup("onnxruntime"), least=1.5),
    Target("StableHLO vs XLA", ("mlir",), speedup("xla"), least=2),
    Target("StableHLO and TOSA vs IREE", ("mlir",), speedup("iree"), least=2),
    Target("Time with symbolic over static shapes", SUITE, time_beside_python(SYMBOLIC), most=1.1),
    Target(
        "Time with symbolic over static shapes, each", SUITE, time_beside_python(SYMBOLIC), most=1.1, is_for_each=True
    ),
    Target("Time of the command line over Python's", SUITE, time_beside_python(CLI), most=TIMING_NOISE),
    Target("Time of the C API over Python's", SUITE, time_beside_python(C_API), most=TIMING_NOISE),
    Target(
        "First result, nothing cached, each",
        STATIC,
        own("first_result_seconds"),
        most=2,
        is_for_each=True,
        style="{:.2f} s",
    ),
    Target("First result, cached, over ONNX Runtime's, each", STATIC, CACHED_START, most=1, is_for_each=True),
    Target("Peak memory over ONNX Runtime's, each above 50 MB", STATIC, memory_if_large, most=1, is_for_each=True),
    Target("Time of a .so over the JIT's", SUITE, time_beside_python(STANDALONE), most=TIMING_NOISE),
    Target("Peak memory of a .so over ONNX Runtime's, each", SUITE, STANDALONE_MEMORY, most=1, is_for_each=True),
)


def judge_endurance(samples: list[int] | None) -> Verdict:
    title, goal = "Memory's growth over 10,000 runs of changing shapes", f"<= {FLAT_GROWTH}x"
    if samples is None:
        return Verdict(title, goal, "runs with the whole suite", NOT_MEASURED)
    if not samples:
        return Verdict(title, goal, "a run failed", MISSED)
    growth = max(samples) / samples[0]
    reached = f"{growth:.3f}x ({samples[0] / 1e6:.1f} to {max(samples) / 1e6:.1f} MB)"
    return Verdict(title, goal, reached, MET if growth <= FLAT_GROWTH else MISSED)


def judge(document: Document) -> list[Verdict]:
    return [*(target.judge(document) for target in TARGETS), judge_endurance(document["endurance_resident_bytes"])]


def print_verdicts(document: Document) -> None:
    verdicts = judge(document)
    if all(verdict.status == NOT_MEASURED for verdict in verdicts):
        return
    print("\nTargets: a geometric mean, without mlp unless it says so, or else the worst model")
    for verdict in verdicts:
        print(f"{verdict.title:<53}{verdict.goal:<11}{verdict.status:<14}{verdict.reached}")
    for caveat in document["caveats"]:
        print(caveat)
