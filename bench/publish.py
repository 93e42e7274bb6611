"""Rewrites the CPU tables of docs/performance.md, and its chart, from the JSON of a race.

A table lies between `<!-- NAME -->` and `<!-- end -->`. One whose group is not in the JSON stays as it is.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import astuple
from functools import partial
from pathlib import Path

from bench import chart, suite, targets
from bench.engines import C_API, CLI, STANDALONE, SUBJECT, SYMBOLIC
from bench.report import cell, mean
from bench.targets import Document, Figure, Model

SECTION = re.compile(r"^<!-- (\w+) -->\n.*?^<!-- end -->$", re.DOTALL | re.MULTILINE)
ORT, OPENVINO = "onnxruntime", "openvino"
Models = dict[str, Model]
Column = Callable[[list[Model], bool], str]  # The cell for one model, or for the mean of several.


def figures_of(name: str, *engines: str, scale: float = 1, style: str = ".3f") -> Column:
    """One figure of each engine, with slashes between."""

    def text(models: list[Model], is_mean: bool) -> str:
        values = (models[0]["engines"].get(engine, {}).get(name) for engine in engines)
        return "" if is_mean else " / ".join(cell(value and value * scale, style) for value in values)

    return text


def averaged(figure: Figure, style: str = ".2f", suffix: str = "x") -> Column:
    def text(models: list[Model], is_mean: bool) -> str:
        shown = cell(mean(figure(model) for model in models if SUBJECT in model["engines"]), style, suffix)
        return f"**{shown}**" if is_mean else shown

    return text


def milliseconds(*engines: str) -> Column:
    return figures_of("median_seconds", *engines, scale=1e3, style=".4g")


def versus(peer: str) -> Column:
    return averaged(targets.speedup(peer))


def markdown(rows: Iterable[Iterable[str]]) -> str:
    titles, *body = (list(row) for row in rows)
    first, *rest = (f"| {' | '.join(row)} |" for row in (titles, *body))
    return "\n".join([first, "|---" * len(titles) + "|", *rest])


def table(models: Models, columns: dict[str, Column]) -> str:
    rows = [[f"`{name}`", *(column([model], False) for column in columns.values())] for name, model in models.items()]
    counted = [model for name, model in models.items() if name not in suite.UNAVERAGED]
    means = [column(counted, True) for column in columns.values()] if counted else []
    title = "**Geometric mean**" + (", without `mlp`" if "mlp" in models else "")
    return markdown([["Model", *columns], *rows, *([[title, *means]] if any(means) else [])])


TIMES = {"tegula, ms": milliseconds(SUBJECT), "ORT, ms": milliseconds(ORT)}
FLOAT_RACE = TIMES | {"OpenVINO, ms": milliseconds(OPENVINO), "vs ORT": versus(ORT), "vs OpenVINO": versus(OPENVINO)}
FLOAT_RACE |= {"vs the faster": versus("best")}
WITH_PEAK = FLOAT_RACE | {"Of peak": averaged(targets.own("peak_share"), ".0%", "")}
# By section: its groups, and its columns.
TABLES: dict[str, tuple[tuple[str, ...], dict[str, Column]]] = {
    **{group: ((group,), WITH_PEAK) for group in ("suite", "untuned", "real")},
    **{group: ((group,), FLOAT_RACE) for group in (suite.BATCH_8, suite.ONE_THREAD, suite.AVX2)},
    "forms": (
        ("suite",),
        {
            "Static, from Python, ms": milliseconds(SUBJECT),
            "Symbolic shapes": averaged(targets.time_beside_python(SYMBOLIC)),
            "Command line": averaged(targets.time_beside_python(CLI)),
            "C API": averaged(targets.time_beside_python(C_API)),
        },
    ),
    "standalone": (
        ("suite",),
        {
            "Time over the JIT's": averaged(targets.time_beside_python(STANDALONE)),
            "First result, s: .so / ORT": figures_of("cached_first_result_seconds", STANDALONE, ORT),
            "Peak MB: .so / ORT": figures_of("peak_bytes", STANDALONE, ORT, scale=1e-6, style=".0f"),
        },
    ),
    "start": (
        ("suite", "untuned"),
        {
            "Nothing cached, s": figures_of("first_result_seconds", SUBJECT),
            "Cached, s": figures_of("cached_first_result_seconds", SUBJECT),
            "ORT / OpenVINO, s": figures_of("cached_first_result_seconds", ORT, OPENVINO),
            "Peak MB, compiling": figures_of("peak_bytes", SUBJECT, scale=1e-6, style=".0f"),
            "Cached": figures_of("cached_peak_bytes", SUBJECT, scale=1e-6, style=".0f"),
            "ORT / OpenVINO": figures_of("peak_bytes", ORT, OPENVINO, scale=1e-6, style=".0f"),
        },
    ),
    "bf16": (
        (suite.BF16,),
        {
            "tegula, ms": milliseconds(SUBJECT),
            "OpenVINO, ms": milliseconds(OPENVINO),
            "vs OpenVINO": versus(OPENVINO),
            "Error against f32: tegula / OpenVINO": figures_of("relative_error", SUBJECT, OPENVINO, style=".1e"),
        },
    ),
    "hub": (
        ("hub",),
        TIMES
        | {"vs ORT": versus(ORT), "Compile, s: tegula / ORT": figures_of("compile_seconds", SUBJECT, ORT, style=".2f")},
    ),
    "decoders": (("decoders",), TIMES | {"vs ORT": versus(ORT), "Over the read": averaged(targets.own("read_ratio"))}),
    "int8": (
        ("int8",),
        TIMES
        | {
            "vs ORT": versus(ORT),
            "vs tegula's f32": averaged(targets.own("float_speedup")),
            "Error: tegula / ORT": figures_of("quantization_error", SUBJECT, ORT, style=".1e"),
        },
    ),
    "mlir": (
        ("mlir",),
        {
            "tegula, ms": milliseconds(SUBJECT),
            "XLA, ms": milliseconds("xla"),
            "IREE, ms": milliseconds("iree"),
            "vs XLA": versus("xla"),
            "vs IREE": versus("iree"),
            "Compile, s: tegula / XLA / IREE": figures_of("compile_seconds", SUBJECT, "xla", "iree", style=".2f"),
        },
    ),
}


def group_table(groups: tuple[str, ...], columns: dict[str, Column], document: Document) -> str | None:
    if reason := document["skipped"].get(groups[0]):
        return f"Not measured: {reason}."
    if not all(group in document["groups"] for group in groups):
        return None
    return table(
        {name: each for group in groups for name, each in document["groups"][group]["models"].items()}, columns
    )


def describe_conditions(document: Document) -> str:
    models = [model for group in document["groups"].values() for model in group["models"].values()]
    versions = {engine: figures["version"] for model in models for engine, figures in model["engines"].items()}
    peers = [
        f"{name} {versions[peer].partition('-')[0]}" for peer, (name, _) in chart.PEERS.items() if peer in versions
    ]
    return (
        f"Measured with {document['threads']} threads on: {document['cpu']}, whose f32 FMA peak was "
        f"{document['peak_gflops']:.0f} GFLOP/s\n"
        f"and which read memory at {document['read_gigabytes_per_second']:.1f} GB/s. "
        f"A round was {document['seconds']:g} s of timed runs.\nThe peers: {', '.join(peers)}."
    )


def summarize(document: Document, chart_path: Path) -> str:
    rows = [["Target", "Goal", "Reached", "Verdict"], *map(astuple, targets.judge(document))]
    image = f"![tegula's speed over each peer's, by model. A bar that points left is a loss.]({chart_path.name})"
    return "\n\n".join([describe_conditions(document), markdown(rows), *document["caveats"], image])


def publish(document: Document, page: Path) -> None:
    writers: dict[str, Callable[[], str | None]] = {
        name: partial(group_table, *arguments, document) for name, arguments in TABLES.items()
    }
    if "suite" in document["groups"]:
        chart.write_chart(document, page.with_suffix(".svg"))
        writers["summary"] = partial(summarize, document, page.with_suffix(".svg"))

    def rewrite(section: re.Match[str]) -> str:
        text = writers[section[1]]() if section[1] in writers else None
        return f"<!-- {section[1]} -->\n\n{text}\n\n<!-- end -->" if text else section[0]

    page.write_text(SECTION.sub(rewrite, page.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.publish", description=__doc__)
    parser.add_argument("results", type=Path, metavar="FILE", help="what `python -m bench --json FILE` wrote")
    parser.add_argument("--page", type=Path, default=Path("docs/performance.md"), help="default: %(default)s")
    arguments = parser.parse_args()
    try:
        publish(json.loads(arguments.results.read_text()), arguments.page)
    except OSError as error:
        sys.exit(f"bench: {error}")
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        sys.exit(f"bench: {arguments.results} is not the JSON of a race: {error!r}")


if __name__ == "__main__":
    main()
