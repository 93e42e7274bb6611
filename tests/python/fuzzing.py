"""Writes seeds for the fuzz targets in tests/fuzz, from the tests' own generators, and runs the targets on them.

`make fuzz` calls this. Seeds and what libFuzzer adds to them stay in BUILD/corpus, and findings go to BUILD/findings.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import small_models
import test_cli_layout as layouts
import tosa_cases
import tosa_graphs
from graphs import Graph, Weight, floats, single
from pim_models import chip_config

SEPARATOR = b"\n====\n"
MOST_SEED_BYTES = 24 << 10
# In the order of tests/fuzz/pim.c.
PIM_FILES = [
    *(f"core_{core}.{encoding}" for encoding in ("pim", "json") for core in range(2)),
    *(f"{name}.json" for name in ("tegula", "config", "chip", "network")),
    *(f"{name}.bin" for name in ("weights", "memory", "ports", "quantities")),
]


class Seeds:
    """Each method named for a reader yields its seeds, the cheapest first."""

    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def compile(self, model, *options):
        (self.folder / "model").write_bytes(model)
        command = [self.program, "compile", "model", *options]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
        return None if result.returncode else result.stdout

    def emit(self, model, *options):
        if self.compile(model, "-o", "text", *options) is not None:
            yield (self.folder / "text").read_bytes()

    def onnx(self):
        yield small_models.dense().SerializeToString()
        yield small_models.dense().graph.initializer[0].SerializeToString()
        import random_cases

        for seed in range(0, 2 * len(random_cases.OPERATORS), 2):
            yield random_cases.make_case(seed).model.SerializeToString()

    def mlir(self):
        for name, (add_case, all_types) in sorted(tosa_cases.CASES.items()):
            add_case(graph := tosa_graphs.Graph(list(name.encode())), all_types[0])
            yield graph.text().encode()
        import test_jax_export as symbolic
        from test_stablehlo_structure import CASE_COUNTS, stablehlo_of

        for case in CASE_COUNTS:
            for seed in range(3):
                function, arguments = case(np.random.default_rng(seed))
                yield stablehlo_of(function, *arguments).encode()
        for function, specs, *_ in symbolic.SYMBOLIC.values():
            yield symbolic.export(function, *specs).encode()

    def small_graphs(self):
        yield small_models.dense().SerializeToString()
        for graph in (
            single("Softmax", floats(3, 8)),
            single("MatMul", floats(16, 16, dtype=np.float16), floats(16, 8, dtype=np.float16)),
            single("Transpose", floats(32, 32)),
            single("CumSum", floats(4, 5), 1),
            single("ScatterND", floats(4, 2), np.int64([[1]]), floats(1, 2), reduction="add"),
            single("NonZero", floats(5)),
            single("Cast", floats(9), to=3),
        ):
            yield graph.model().SerializeToString()

    def ir(self):
        for model in self.small_graphs():
            for options in (["--stop-after", "import"], ["--stop-after", "bufferize"], [], ["--target", "cuda"]):
                yield from self.emit(model, "--emit", "ir", *options)
        for model in self.mlir():
            yield from self.emit(model, "--emit", "ir", "--stop-after", "simplify")

    def ptx(self):
        for model in self.small_graphs():
            yield from self.emit(model, "--target", "cuda", "--emit", "ptx")

    def npy(self):
        for dtype in (">i4", "c8", *small_models.DTYPES):
            for array, version in ((np.ones((2, 3), dtype, "F"), (1, 0)), (np.ones((), dtype), (2, 0))):
                np.lib.format.write_array(file := io.BytesIO(), array, version)
                yield file.getvalue()

    def programs(self):
        (self.folder / "chip").write_text(json.dumps(chip_config(cores=2, crossbars=3, rows=4, cells=4)))
        graph = Graph()
        image = graph.add("Relu", graph.add("Conv", floats(1, 2, 3, 3), Weight(floats(3, 2, 2, 2)), Weight(floats(3))))
        graph.add("MaxPool", image, kernel_shape=[2, 2])
        for source in (graph, single("Gemm", floats(1, 8), Weight(floats(8, 8)), Weight(floats(8)))):
            for options in ([], ["--encoding", "json", "--optimize", "throughput"]):
                model = source.model().SerializeToString()
                assert self.compile(model, "--target", "pim", "--chip", "chip", "-o", "program", *options)
                yield {path.name: path.read_bytes() for path in (self.folder / "program").iterdir()}

    def pim(self):
        for files in self.programs():
            yield SEPARATOR.join(files.get(name, b"") for name in PIM_FILES)

    def chip(self):
        yield json.dumps(chip_config(cores=6, crossbars=8, rows=64, cells=32)).encode()
        files = next(self.programs())
        yield files["chip.json"] + SEPARATOR + files["network.json"]

    def layout(self):
        yield layouts.KERNEL.encode()
        operand = f"#mma = {layouts.MMA} #ttg.dot_op<{{opIdx = 0, parent = #mma, kWidth = 2}}>"
        for parts in (
            ("", layouts.BLOCKED_BASES),
            ("", f"#a = {layouts.BLOCKED}\ntensor<16x16x!tt.ptr<f32>, #a>"),
            ("16", f"#ttg.slice<{{dim = 1, parent = {layouts.BLOCKED}}}>"),
            ("32x32", layouts.ROWS, layouts.COLUMNS),
            ("32x16", layouts.MMA, layouts.SWIZZLED, operand),
            ("16x32", "nvmma_shared{swizzlingByteWidth=64, transposed=false, elementBitWidth=32}"),
            ("64x8", "nvidia_mma{versionMajor=3, warpsPerCTA=[4,1], instrShape=[16,8,16]}"),
            ("2x32", "linear{register=[[1,0]], lane=[[0,1],[0,2],[0,4],[0,8],[0,16]], warp=[], block=[]}"),
            ("2x4", "shared_linear{offset=[[0,1],[0,2],[1,1]]}"),
        ):
            yield SEPARATOR.join(map(str.encode, parts))


READERS = ["onnx", "mlir", "ir", "npy", "chip", "pim", "layout", "ptx"]


def write_seeds(build, reader):
    corpus = build / "corpus" / reader
    if corpus.exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        seeds = list(getattr(Seeds(build.parent / "tegula", Path(scratch)), reader)())
    corpus.mkdir(parents=True)
    for number, seed in enumerate(seeds):
        if len(seed) <= MOST_SEED_BYTES:
            (corpus / f"seed_{number}").write_bytes(seed)


def fuzz(build, reader, seconds):
    (findings := build / "findings").mkdir(exist_ok=True)
    limits = [f"-max_total_time={seconds}", f"-max_len={MOST_SEED_BYTES}", "-timeout=25", "-rss_limit_mb=2048"]
    command = [build / f"fuzz_{reader}", *limits, "-close_fd_mask=3", f"-artifact_prefix={findings}/{reader}-"]
    with (log := findings / f"{reader}.log").open("w") as output:
        environment = {"UBSAN_OPTIONS": "print_stacktrace=1"} | os.environ
        status = subprocess.run([*command, build / "corpus" / reader], stderr=output, env=environment, check=False)
    verdict = f"FAILED, see {log}" if status.returncode else log.read_text(errors="replace").splitlines()[-1]
    print(f"{reader}: {verdict}", flush=True)
    return not status.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the fuzz build, in the folder of an ordinary one")
    parser.add_argument("readers", nargs="*", metavar="reader", help=f"of {', '.join(READERS)}; by default all")
    parser.add_argument("--seconds", type=int, default=60, help="for each reader")
    parser.add_argument("--jobs", type=int, default=1, help="how many readers at once")
    arguments = parser.parse_intermixed_args()
    build, readers = arguments.build.resolve(), arguments.readers or READERS
    if unknown := set(readers) - set(READERS):
        parser.error(f"unknown readers: {', '.join(sorted(unknown))}")
    for reader in readers:
        write_seeds(build, reader)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        sys.exit(not all(list(pool.map(lambda reader: fuzz(build, reader, arguments.seconds), readers))))


if __name__ == "__main__":
    main()
