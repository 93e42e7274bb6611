"""Asks both libraries the same questions. Where Triton has a known fault, tegula's answer is checked another way."""

import json
import math
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.layouts.binding import questions
from bench.layouts.cases import Case, draw_case
from tegula import layout
from tegula.errors import InvalidArgument
from tegula.layout import LinearLayout

AGREE, BOTH_REFUSE, DIFFER = "same answer", "both refuse", "DIFFERENT"


def distributed_bases(distributed: LinearLayout) -> list[Any]:
    return [dict(distributed.bases).get(name, []) for name in ("register", "lane", "warp", "block")]


def shared_bases(shared: LinearLayout) -> Any:
    return layout.reshape_layout(shared, [math.prod(size for _, size in shared.out_dims)]).bases[0][1]


QUESTIONS: dict[str, Callable[..., Any]] = {
    **questions(LinearLayout),
    "blocked": lambda *arguments: distributed_bases(layout.blocked(*arguments)),
    "sliced": lambda parent, axis: distributed_bases(layout.sliced(layout.blocked(*parent), axis)),
    "over_blocks": lambda share, *rest: distributed_bases(layout.over_blocks(layout.blocked(*share), *rest)),
    "mma_accumulator": lambda *arguments: distributed_bases(layout.mma_accumulator(*arguments)),
    "mma_operand": lambda *arguments: distributed_bases(layout.mma_operand(*arguments)),
    "swizzled_shared": lambda *arguments: shared_bases(layout.swizzled_shared(*arguments)),
    "mma_shared": lambda *arguments: shared_bases(layout.mma_shared(*arguments)),
    "bank_conflicts": lambda blocked, swizzle, bits: layout.bank_conflicts(
        layout.blocked(*blocked), layout.swizzled_shared(*swizzle), bits
    ),
}


def ask_tegula(case: Case) -> Any:
    try:
        return json.loads(json.dumps(QUESTIONS[case[0]](*case[1])))
    except InvalidArgument:
        return None


def ask_triton(python: str, *arguments: str, cases: list[Case] | None = None) -> Any:
    command = [str(Path(python).absolute()), "-E", "-m", "bench.layouts.oracle", *arguments]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, input=json.dumps(cases), capture_output=True, text=True, cwd=root, check=False)
    if result.returncode:
        raise RuntimeError(f"{python} failed: {result.stderr[-2000:]}")
    return json.loads(result.stdout)


def orders_conflict(x: list[str], y: list[str]) -> bool:
    return [name for name in x if name in y] != [name for name in y if name in x]


def is_solution(solution: LinearLayout, first: LinearLayout, second: LinearLayout) -> bool:
    return solution.compose(second).transpose_outs(first.get_out_dim_names()).bases == first.bases


def known_fault(case: Case, ours: Any, theirs: Any) -> str | None:
    name, arguments = case
    if name == "product" and ours is None:
        a, b = (LinearLayout.from_bases(*argument) for argument in arguments)
        sides = LinearLayout.get_in_dim_names, LinearLayout.get_out_dim_names
        if any(orders_conflict(names(a), names(b)) for names in sides):
            return "Triton merges conflicting orders"
    if name in ("invert_and_compose", "invert", "pseudoinvert") and theirs is None:
        second = LinearLayout.from_bases(*arguments[-1])
        first = LinearLayout.from_bases(*arguments[0]) if len(arguments) == 2 else identity_on_outputs(second)
        shares_input = any(pair in second.transpose_outs(first.get_out_dim_names()).bases for pair in first.bases)
        if shares_input and is_solution(first.invert_and_compose(second), first, second):
            return "Triton aborts after setting a common input aside"
    return explain_conflicts(theirs, *arguments) if name == "bank_conflicts" else None


def explain_conflicts(theirs: int | None, blocked: list[Any], swizzle: list[Any], bits: int) -> str | None:
    if theirs is None:
        return "Triton aborts on a tensor under 128 bytes" if math.prod(blocked[0]) * bits < 1024 else None
    layouts = layout.blocked(*blocked), layout.swizzled_shared(*swizzle)
    best = layout.plan_access(*layouts, bits)
    if best.conflicts > theirs:
        return "Triton misses conflicts within a word" if best.width * bits < 32 else None
    narrower = [layout.bank_conflicts(*layouts, bits, vector_bits=width) for width in (8, 16, 32, 64)]
    return "same count at Triton's width, but tegula finds a wider vector" if theirs in narrower else None


def identity_on_outputs(other: LinearLayout) -> LinearLayout:
    return math.prod(
        (LinearLayout.identity_1d(size, name, name) for name, size in other.out_dims), start=LinearLayout()
    )


def compare(python: str, seeds: range) -> tuple[Counter[str], list[str]]:
    """How many cases had each outcome, and a line for each unexplained difference."""
    cases = [draw_case(seed) for seed in seeds]
    outcomes, differences = Counter[str](), []
    for seed, case, theirs in zip(seeds, cases, ask_triton(python, cases=cases), strict=True):
        ours = ask_tegula(case)
        outcome = (BOTH_REFUSE if ours is None else AGREE) if ours == theirs else known_fault(case, ours, theirs)
        outcomes[outcome or DIFFER] += 1
        if not outcome:
            differences.append(f"seed {seed}: {case}\n  tegula: {ours}\n  Triton: {theirs}")
    return outcomes, differences
