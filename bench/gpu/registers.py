"""Compiles the suite to PTX in f32 and bf16, and has `ptxas` assemble it: `python -m bench.gpu.registers [MODEL]...`.

No GPU is needed. The exit status is 1 if any model is refused, or if a kernel spills registers.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import onnx

from bench import suite
from bench.gpu.narrow import in_bfloat16
from bench.machine import usable_cores

ARCHITECTURES = ("sm_80", "sm_90")
USAGE = re.compile(r"Function properties for (\w+)\n.*? (\d+) bytes spill stores.*\n.*Used (\d+) registers")


@dataclass(frozen=True)
class Kernel:
    name: str
    registers: int
    spilled_bytes: int
    uses_tensor_cores: bool


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True).stdout


def assemble(program: Path, model: Path, architecture: str) -> list[Kernel]:
    with tempfile.NamedTemporaryFile("r", suffix=".ptx") as file:
        output_of(program, "compile", model, "--target=cuda", f"--cpu={architecture}", "--emit=ptx", "-o", file.name)
        entries = dict(entry.split("(", 1) for entry in Path(file.name).read_text().split(".entry ")[1:])
        report = output_of("ptxas", f"-arch={architecture}", "-v", file.name, "-o", os.devnull)
    usages = {name: (int(registers), int(spilled)) for name, spilled, registers in USAGE.findall(report)}
    return [Kernel(name, *usages[name], "mma.sync" in body) for name, body in entries.items()]


def examine(program: Path, case: suite.Case) -> tuple[list[str], bool]:
    """The case's rows of the table, and whether it passes."""
    rows, passes = [], True
    with tempfile.TemporaryDirectory(prefix="tegula-registers-") as scratch:
        models = {"f32": case.model_path, "bf16": Path(scratch, "model.onnx")}
        onnx.save(in_bfloat16(onnx.load(case.model_path)), models["bf16"])
        for element, architecture in product(models, ARCHITECTURES):
            label = f"{case.name:16} {element:5} {architecture:6}"
            try:
                kernels = assemble(program, models[element], architecture)
            except subprocess.CalledProcessError as error:
                rows.append(f"{label} failed: {error.stdout.strip() or error}")
                passes = False
                continue
            spills = ", ".join(f"{each.name}: {each.spilled_bytes} bytes" for each in kernels if each.spilled_bytes)
            products, registers = sum(each.uses_tensor_cores for each in kernels), max(k.registers for k in kernels)
            rows.append(f"{label} {len(kernels):7} {products:8} {registers:14}  {spills or 'none'}")
            passes &= not spills
    return rows, passes


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.registers", description=__doc__)
    suite.add_case_arguments(parser)
    parser.add_argument("--tegula", type=Path, default=Path("build/tegula"), help="the command (default: %(default)s)")
    arguments = parser.parse_args()
    arguments.models = arguments.models or ["suite"]
    cases = suite.select_cases(parser, arguments)
    if others := [case.name for case in cases if case.format != suite.ONNX]:
        parser.error(f"expected ONNX models, found {', '.join(others)}")
    if not shutil.which("ptxas"):
        sys.exit("bench: ptxas, from the CUDA toolkit, is not on the PATH")
    suite.export_missing(cases)
    print(f"{'model':16} {'type':5} {'GPU':6} kernels with mma most registers  spills")
    failures = 0
    with ThreadPoolExecutor(usable_cores()) as pool:
        for rows, passes in pool.map(lambda case: examine(arguments.tegula, case), cases):
            print("\n".join(rows), flush=True)
            failures += not passes
    print(f"{len(cases) - failures} passed, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
