"""Runs random layout conversions under the emulator, ours and Triton's, and compares their bank conflicts.

Run it with a Python that has Triton 3.6.0, whose private interfaces it uses. No GPU is needed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget, Language
from triton.compiler import make_backend

ARCHITECTURE = 80

# Triton plans on the flattened tensor too. The addresses are in each side's own layout, so the one conversion is all
# that moves data between threads.
MODULE = """
#source = {source}
#target = {target}
module attributes {{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = {warps} : i32, ttg.target = "cuda:{architecture}",
                    "ttg.threads-per-warp" = 32 : i32}} {{
  tt.func public @convert(%source: !tt.ptr<{type}>, %target: !tt.ptr<{type}>) {{
    %block = tt.get_program_id x : i32
    %count = arith.constant {count} : i32
    %start = arith.muli %block, %count : i32
    {source_addresses}
    {target_addresses}
    %loaded = tt.load %source_addresses : tensor<{count}x!tt.ptr<{type}>, #source>
    %converted = ttg.convert_layout %loaded : tensor<{count}x{type}, #source> -> tensor<{count}x{type}, #target>
    tt.store %target_addresses, %converted : tensor<{count}x!tt.ptr<{type}>, #target>
    tt.return
  }}
}}
"""

ADDRESSES = """
    %{side}_first = tt.addptr %{side}, %start : !tt.ptr<{type}>, i32
    %{side}_range = tt.make_range {{start = 0 : i32, end = {count} : i32}} : tensor<{count}xi32, #{side}>
    %{side}_firsts = tt.splat %{side}_first : !tt.ptr<{type}> -> tensor<{count}x!tt.ptr<{type}>, #{side}>
    %{side}_addresses = tt.addptr %{side}_firsts, %{side}_range
        : tensor<{count}x!tt.ptr<{type}>, #{side}>, tensor<{count}xi32, #{side}>
"""


def module_text(trial: dict[str, Any]) -> str:
    tensor = {"type": f"i{trial['bits']}", "count": trial["elements"]}
    sides = {}
    for side in ("source", "target"):
        inputs = ", ".join(f"{name} = {trial[side].get(name, [])}" for name in ("register", "lane", "warp", "block"))
        sides[side] = f"#ttg.linear<{{{inputs}}}>"
        sides[f"{side}_addresses"] = ADDRESSES.format(side=side, **tensor)
    return MODULE.format(warps=warp_count(trial), architecture=ARCHITECTURE, **tensor, **sides)


def warp_count(trial: dict[str, Any]) -> int:
    return 1 << len(trial["source"]["warp"])


def compile_with_triton(trial: dict[str, Any], path: Path) -> None:
    """Runs only the stages from Triton's GPU dialect to PTX."""
    backend = make_backend(GPUTarget("cuda", ARCHITECTURE, 32))
    options = backend.parse_options({"num_warps": warp_count(trial)})
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, Language.TRITON)
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    source = path.with_suffix(".ttgir")
    source.write_text(module_text(trial))
    module = ir.parse_mlir_module(str(source), context)
    module.context = context
    metadata = dict(options.__dict__)
    ptx = stages["ptx"](stages["llir"](module, metadata), metadata)
    path.write_text(f"// {metadata['shared']} bytes of shared memory\n{ptx}")


def compile_apart(trial: dict[str, Any], path: Path) -> None:
    """Triton ends the process on what it cannot do. The file is then missing, and the trial counts as failed."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        compile_with_triton(trial, path)
    except RuntimeError as error:
        print(f"{path.stem}: {error}", file=sys.stderr)
    finally:
        os._exit(0)


def read_lines(*command: object) -> list[dict[str, Any]]:
    output = subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE).stdout
    return [json.loads(line) for line in output.splitlines()]


def report(results: list[dict[str, Any]]) -> bool:
    methods = Counter(result["method"] for result in results)
    print(f"{len(results)} conversions:", ", ".join(f"{count} {method}" for method, count in methods.most_common()))
    for compiler in ("tegula", "triton"):
        for seed, result in enumerate(results):
            if "error" in result[compiler]:
                print(f"{compiler}, seed {seed}: {result[compiler]['error']}")
    print(f"{'':8}{'right':>7}{'use shared':>12}{'accesses':>10}{'have conflicts':>16}{'conflicts':>11}")
    for compiler in ("tegula", "triton"):
        runs = [result[compiler] for result in results if "error" not in result[compiler]]
        accesses, conflicts = ([run[key] for run in runs if run[key]] for key in ("accesses", "conflicts"))
        print(f"{compiler:8}{len(runs):7}{len(accesses):12}{sum(accesses):10}{len(conflicts):16}{sum(conflicts):11}")
    worse = [
        seed
        for seed, result in enumerate(results)
        if "error" in result["tegula"] or result["tegula"]["conflicts"] > result["triton"].get("conflicts", 0)
    ]
    print(f"Wrong, or with more conflicts than Triton: {worse or 'none'}")
    return not worse


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=Path, help="the program conversion_trials")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--folder", type=Path, help="keep Triton's kernels here, and use those that are there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for seed, trial in enumerate(read_lines(arguments.trials, "describe", arguments.count)):
            if not (folder / f"{seed}.ptx").exists():
                compile_apart(trial, folder / f"{seed}.ptx")
        return 0 if report(read_lines(arguments.trials, "run", arguments.count, folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
