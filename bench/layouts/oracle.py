"""Triton's side, run by a Python that has Triton 3.6.0. It answers the cases on standard input, or with `time` times.

Triton aborts on bad input, so the answers come from a child, which is replaced when it dies. That answer is null.
"""

import json
import math
import os
import resource
import sys
from collections.abc import Callable
from typing import Any

import triton
from triton._C.libtriton import gluon_ir, ir
from triton._C.libtriton.linear_layout import LinearLayout
from triton.experimental.gluon import language as gl

from bench.layouts.binding import questions, time_operations

context = ir.context()
ir.load_dialects(context)
builder = gluon_ir.GluonOpBuilder(context)


def distributed_bases(encoding: Any, shape: list[int]) -> list[Any]:
    layout = builder.to_linear_layout(encoding._to_ir(builder), shape)
    return [layout.reg_bases, layout.lane_bases, layout.warp_bases, layout.block_bases]


def shared_bases(encoding: Any, shape: list[int], bits: int) -> Any:
    """Triton gives out the bases of a shared layout only after a reshape."""
    element = {8: gl.int8, 16: gl.float16, 32: gl.float32}[bits]
    memory = builder.create_local_alloc(
        gl.shared_memory_descriptor_type(element, shape, encoding, shape).to_ir(builder)
    )
    flat = builder.create_memdesc_reshape(memory, [math.prod(shape)])
    return builder.get_gluon_layout_from_memdesc(flat).offset_bases


def mma(warps: list[int], version: int, columns: int) -> Any:
    instruction = [1] * (len(warps) - 2) + [16, 8] if version == 2 else [16, columns, 16]
    return gl.NVMMADistributedLayout(version=[version, 0], warps_per_cta=warps, instr_shape=instruction)


def sliced(parent: list[Any], axis: int) -> list[Any]:
    shape = parent[0][:axis] + parent[0][axis + 1 :]
    return distributed_bases(gl.SliceLayout(axis, gl.BlockedLayout(*parent[1:])), shape)


def over_blocks(share: list[Any], blocks: list[int], splits: list[int], order: list[int]) -> list[Any]:
    bases = [
        [1 << bit if axis == other and 1 << bit < splits[axis] else 0 for other in range(len(order))]
        for axis in order
        for bit in range(blocks[axis].bit_length() - 1)
    ]
    shape = [size * split for size, split in zip(share[0], splits, strict=True)]
    return distributed_bases(gl.BlockedLayout(*share[1:], cga_layout=bases), shape)


def bank_conflicts(blocked: list[Any], swizzle: list[Any], bits: int) -> Any:
    encodings = gl.BlockedLayout(*blocked[1:]), gl.SwizzledSharedLayout(*swizzle[1:])
    return builder.get_shared_bank_conflicts(*(encoding._to_ir(builder) for encoding in encodings), blocked[0], bits)


QUESTIONS: dict[str, Callable[..., Any]] = questions(LinearLayout) | {
    "blocked": lambda shape, *rest: distributed_bases(gl.BlockedLayout(*rest), shape),
    "sliced": sliced,
    "over_blocks": over_blocks,
    "mma_accumulator": lambda shape, *grid: distributed_bases(mma(*grid), shape),
    "mma_operand": lambda shape, warps, operand, width, version: distributed_bases(
        gl.DotOperandLayout(operand, mma(warps, version, 16), width), shape
    ),
    "swizzled_shared": lambda shape, *rest: shared_bases(gl.SwizzledSharedLayout(*rest), shape, 16),
    "mma_shared": lambda shape, width, bits, transposed: shared_bases(
        gl.NVMMASharedLayout(width, bits, 2, transposed), shape, bits
    ),
    "bank_conflicts": bank_conflicts,
}


def answer_in_child(cases: list[Any]) -> list[Any]:
    reading, writing = os.pipe()
    if not (child := os.fork()):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with open(writing, "w") as pipe:
            for name, arguments in cases:
                try:
                    answer = QUESTIONS[name](*arguments)
                except (ValueError, RuntimeError):
                    answer = None
                print(json.dumps(answer), file=pipe, flush=True)
        os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        answers = [json.loads(line) for line in pipe]
    os.waitpid(child, 0)
    return answers if len(answers) == len(cases) else [*answers, None]


def main() -> None:
    if triton.__version__ != "3.6.0":
        sys.exit(f"expected Triton 3.6.0, found {triton.__version__}")
    if sys.argv[1:] == ["time"]:
        json.dump(time_operations(LinearLayout), sys.stdout)
        return
    cases, answers = json.load(sys.stdin), list[Any]()
    while len(answers) < len(cases):
        answers += answer_in_child(cases[len(answers) :])
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    main()
