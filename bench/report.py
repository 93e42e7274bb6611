"""The race's results, as a table for each group of models and as JSON."""

import math
import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from statistics import geometric_mean
from typing import Any

from bench.engines import FORMS, SUBJECT
from bench.machine import Peaks
from bench.race import Result, Settings
from bench.suite import ONNX_TWIN, STABLEHLO_TWIN, UNAVERAGED, Case
from bench.tensors import TOLERANCE

BEST = "best"  # Stands for whichever peer took the least time on a model.
AVERAGED_FIGURES = (
    "median_seconds",
    "compile_seconds",
    "first_result_seconds",
    "cached_first_result_seconds",
    "peak_bytes",
)
NARROWEST_COLUMN = 7
NAME_COLUMN = 29
LEGEND = """vs: above 1 is faster than that peer, or than the faster peer (best); compile: file to loaded model;
first: file to first result, with nothing cached; again: the same in a later process;
error: relative L2 to the first peer that reads the model, in f32;
symbolic, cli, c_api: tegula on the model with symbolic sizes, and through its command line and its C interface;
standalone: the model compiled to a .so, which misses unless it has the same bits as tegula;
peak MB leaves out IREE's compiler, which is a process of its own;
quantised models: f32 ms is the same engine on the f32 model, and to f32 the error against that model;
decoders: the median is a step's, and of read is that over the time to read its weights and caches (MB) from memory"""


def cell(value: float | None, style: str, suffix: str = "") -> str:
    return "-" if value is None else f"{value:{style}}{suffix}"


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return geometric_mean(known) if known else None


def speedup(result: Result, engine: str, peer: str, figure: str) -> float | None:
    seconds: dict[str, float] = {name: getattr(score, figure) for name, score in result.scores.items()}
    rivals = [seconds[name] for name in seconds if name in result.case.peers and peer in (name, BEST)]
    return min(rivals) / seconds[engine] if rivals else None


@dataclass
class Report:
    """One group's table. Prints each result as it is added."""

    settings: Settings
    cases: list[Case]
    peaks: Peaks
    results: list[Result] = field(default_factory=list)

    @property
    def engines(self) -> list[str]:
        return list(dict.fromkeys(engine for case in self.cases for engine in self.settings.engines_for(case)))

    @property
    def ratios(self) -> dict[str, tuple[str, list[str]]]:
        """For each kind of ratio, the time that it compares and the peers that it is taken to."""
        peers = [engine for engine in self.engines if engine not in (SUBJECT, *FORMS)]
        return {
            "speedup": ("median_seconds", [*peers, BEST] if len(peers) > 1 else peers),
            "compile_speedup": ("compile_seconds", peers),
        }

    @property
    def has_decoders(self) -> bool:
        return any(case.is_decoder for case in self.cases)

    @property
    def extra_columns(self) -> dict[str, tuple[str, float, str]]:
        """What only some models have: by title, the figure, its scale and its style."""
        if self.has_decoders:
            return {"of read": ("read_ratio", 1, ".2f"), "prompt ms": ("prompt_seconds", 1e3, ".2f")}
        columns = {} if self.cases[0].variant else {"of peak": ("peak_share", 1.0, ".0%")}
        if any(case.float_twin for case in self.cases):
            columns |= {
                "f32 ms": ("float_seconds", 1e3, ".2f"),
                "vs f32": ("float_speedup", 1, ".2f"),
                "to f32": ("quantization_error", 1, ".1e"),
            }
        return columns

    @property
    def titles(self) -> list[str]:
        run, compilation = ([f"vs {peer}" for peer in peers] for _, peers in self.ratios.values())
        start = ["compile s", *compilation, "first s", "again s"]
        return ["median ms", *run, *self.extra_columns, *start, "peak MB", "error"]

    def read_ratio(self, result: Result, engine: str) -> float | None:
        if result.step_bytes is None:
            return None
        return result.scores[engine].median_seconds * self.peaks.read_gigabytes_per_second * 1e9 / result.step_bytes

    def peak_share(self, result: Result, engine: str) -> float | None:
        if result.flops is None:
            return None
        return result.flops / result.scores[engine].median_seconds / (self.peaks.gflops * 1e9)

    def relative_figures(self, results: list[Result], engine: str) -> dict[str, Any]:
        """Means over `results`; a ratio is over those that both engines ran."""
        ratios = {
            kind: {peer: mean(speedup(result, engine, peer, figure) for result in results) for peer in peers}
            for kind, (figure, peers) in self.ratios.items()
        }
        scores = [result.scores[engine] for result in results]
        return {
            **ratios,
            "peak_share": mean(self.peak_share(result, engine) for result in results),
            "read_ratio": mean(self.read_ratio(result, engine) for result in results),
            "float_speedup": mean(
                score.float_seconds and score.float_seconds / score.median_seconds for score in scores
            ),
        }

    def figures(self, result: Result, engine: str) -> dict[str, Any]:
        # JSON cannot hold the infinity that stands for a NaN or a wrong shape.
        score = {name: None if value == math.inf else value for name, value in asdict(result.scores[engine]).items()}
        return {
            "wrong": score.pop("misses"),
            **score,
            **self.relative_figures([result], engine),
        }

    def means(self, engine: str) -> dict[str, Any]:
        """Over the models that the engine ran."""
        results = [result for result in self.results if engine in result.scores and result.case.name not in UNAVERAGED]
        return {
            "models": len(results),
            **{
                figure: mean(getattr(result.scores[engine], figure) for result in results)
                for figure in AVERAGED_FIGURES
            },
            **self.relative_figures(results, engine),
        }

    def twin_ratio(self) -> float | None:
        """The time that tegula takes on the StableHLO twin over its time on the ONNX one."""
        scores = {result.case.name: result.scores.get(SUBJECT) for result in self.results}
        stablehlo, onnx = scores.get(STABLEHLO_TWIN), scores.get(ONNX_TWIN)
        return stablehlo.median_seconds / onnx.median_seconds if stablehlo and onnx else None

    def print_row(self, model: str, work: str, engine: str, cells: list[str], remark: str = "") -> None:
        widths = [max(len(title), NARROWEST_COLUMN) for title in self.titles]
        columns = "  ".join(text.rjust(width) for text, width in zip(cells, widths, strict=False))
        print(f"{model:<{NAME_COLUMN}}{work:>6}  {engine:<11}  {columns}  {remark}".rstrip(), flush=True)

    def print_figures(self, model: str, work: str, engine: str, figures: dict[str, Any], remark: str) -> None:
        run, compilation = (
            [cell(None if peer == engine else ratio, ".2f", "x") for peer, ratio in figures[kind].items()]
            for kind in self.ratios
        )
        cells = [
            cell(figures["median_seconds"] * 1e3, ".3f"),
            *run,
            *(
                cell(figures.get(name) and figures[name] * scale, style)
                for name, scale, style in self.extra_columns.values()
            ),
            cell(figures["compile_seconds"], ".2f"),
            *compilation,
            cell(figures["first_result_seconds"], ".3f"),
            cell(figures["cached_first_result_seconds"], ".3f"),
            cell(figures["peak_bytes"] and figures["peak_bytes"] / 1e6, ".0f"),
            cell(figures.get("relative_error"), ".1e"),
        ]
        self.print_row(model, work, engine, cells, remark)

    def print_header(self) -> None:
        print()
        self.print_row(self.cases[0].group.upper(), "MB" if self.has_decoders else "GFLOP", "engine", self.titles)

    def add(self, result: Result) -> None:
        self.results.append(result)
        amount = result.step_bytes / 1e6 if result.step_bytes else result.flops and result.flops / 1e9
        model, work = result.name, cell(amount, ".3g")
        for engine in self.settings.engines_for(result.case):
            if score := result.scores.get(engine):
                remark = "WRONG" if score.misses else "UNCHECKED" if score.relative_error is None else ""
                figures = self.figures(result, engine)
                if engine == result.case.reference:
                    del figures["relative_error"]
                self.print_figures(model, work, engine, figures, remark)
            else:
                self.print_row(
                    model, work, engine, ["FAILED" if engine in (SUBJECT, *FORMS) else "cannot load or run it"]
                )
            model = work = ""

    def print_summary(self) -> None:
        left_out = "".join(f", no {case.name}" for case in self.cases if case.name in UNAVERAGED)
        title = "geometric mean"
        for engine in self.engines:
            if (means := self.means(engine))["models"]:
                if title:
                    print()
                self.print_figures(title, "", engine, means, f"{means['models']} of {len(self.results)}{left_out}")
                title = ""
        if ratio := self.twin_ratio():
            print(f"\n{SUBJECT} takes {ratio:.2f}x as long on {STABLEHLO_TWIN} as on {ONNX_TWIN}")
        for name, failures in {result.case.name: result.failures for result in self.results}.items():
            for engine, message in failures.items():
                print(f"\n{engine} on {name}:\n{textwrap.indent(message, '  ')}")
        if failed := [result.name for result in self.results if not result.passed]:
            print(f"\nFailed to run, or not shown to be within {TOLERANCE:.0e} (integers: exact): {', '.join(failed)}")

    def document(self) -> dict[str, Any]:
        models = {
            result.name: {
                "flops": result.flops,
                "file_bytes": sum(path.stat().st_size for path in result.case.model_files),
                "step_bytes": result.step_bytes,
                "reference": result.case.reference,
                "passed": result.passed,
                "engines": {engine: self.figures(result, engine) for engine in result.scores},
                "failures": result.failures,
            }
            for result in self.results
        }
        return {
            "models": models,
            "geometric_means": {engine: self.means(engine) for engine in self.engines},
            "twin_ratio": self.twin_ratio(),
        }
