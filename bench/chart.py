"""Draws tegula's speed beside each peer's as an SVG: bars from 1x on a log scale, so that a loss points left."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.engines import SUBJECT
from bench.targets import Document, Model

# Mid tones on no background, which read on light and on dark pages.
INK = "#7d8590"
PEERS = {
    "onnxruntime": ("ONNX Runtime", "#2f81f7"),
    "openvino": ("OpenVINO", "#db6d28"),
    "xla": ("XLA", "#2ea043"),
    "iree": ("IREE", "#a371f7"),
}
PANELS = {
    "suite": "Suite, f32",
    "untuned": "Untuned models, f32",
    "batch8": "Suite at batch 8",
    "one_thread": "Suite on one thread",
    "avx2": "Suite held to AVX2",
    "bf16": "Suite in bf16",
    "int8": "int8",
    "mlir": "StableHLO and TOSA",
}
STYLE = {
    **dict.fromkeys(("text.color", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    "font.size": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": SUBJECT,  # The same figures give the same file.
}
TICKS = (0.5, 1, 1.5, 2, 3, 5)
LEAST_SHOWN, MOST_SHOWN = 0.5, 5  # A bar ends there, and its label still tells the figure.
COLUMNS, BAR_HEIGHT = 2, 0.42


def speedups(model: Model) -> dict[str, float]:
    ratios = model["engines"].get(SUBJECT, {}).get("speedup", {})
    return {peer: ratios[peer] for peer in PEERS if ratios.get(peer)}


def draw_panel(axes: Any, title: str, models: dict[str, Model]) -> None:
    rows = {name: ratios for name, model in models.items() if (ratios := speedups(model))}
    peers = [peer for peer in PEERS if any(peer in ratios for ratios in rows.values())]
    for index, peer in enumerate(peers):
        offset = (index - (len(peers) - 1) / 2) * BAR_HEIGHT
        figures = {row + offset: ratios[peer] for row, ratios in enumerate(rows.values()) if peer in ratios}
        lengths = [min(max(ratio, LEAST_SHOWN), MOST_SHOWN) - 1 for ratio in figures.values()]
        label, color = PEERS[peer]
        bars = axes.barh(list(figures), lengths, BAR_HEIGHT, left=1, color=color, label=f"vs {label}")
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in figures.values()], padding=2, fontsize=6.5)
    axes.set(xscale="log", xlim=(LEAST_SHOWN / 1.25, MOST_SHOWN * 1.35), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    axes.set_yticks(range(len(rows)), list(rows))
    axes.minorticks_off()
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(title, loc="left", fontweight="bold")


def write_chart(document: Document, path: Path) -> None:
    groups = [group for group in PANELS if group in document["groups"]]
    rows = -(-len(groups) // COLUMNS)
    with mpl.rc_context(STYLE):
        figure = Figure(figsize=(9, 0.4 + 3.3 * rows), layout="constrained")
        for index, group in enumerate(groups):
            draw_panel(figure.add_subplot(rows, COLUMNS, index + 1), PANELS[group], document["groups"][group]["models"])
        legend = {bars.get_label(): bars for axes in figure.axes for bars in axes.containers}
        figure.legend(list(legend.values()), list(legend), loc="outside upper center", ncols=len(PEERS), frameon=False)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
