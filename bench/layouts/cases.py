"""Seeded random questions about layouts, as plain data that either library can be asked.

A case is an operation's name and its arguments. A layout is the arguments of `from_bases`.
"""

import random
from collections.abc import Callable
from itertools import pairwise
from typing import Any

Case = tuple[str, list[Any]]
Dims = dict[str, int]  # Bits by name.

NAMES = ["register", "lane", "warp", "a", "b"]


def draw_dims(draw: random.Random) -> Dims:
    """Mostly in one order, so that most products exist."""
    names = draw.sample(NAMES, draw.randint(1, 3))
    return {name: draw.randint(0, 4) for name in (names if draw.random() < 0.1 else sorted(names))}


def shuffled(draw: random.Random, dims: Dims, growth: int = 0) -> Dims:
    return {name: dims[name] + draw.randint(0, growth) for name in draw.sample(list(dims), len(dims))}


def split_bits(draw: random.Random, bits: int, count: int) -> list[int]:
    cuts = [0, *sorted(draw.randint(0, bits) for _ in range(count - 1)), bits]
    return [high - low for low, high in pairwise(cuts)]


def draw_sizes(draw: random.Random, bits: int, count: int) -> list[int]:
    return [1 << part for part in split_bits(draw, bits, count)]


def dims_with_bits(draw: random.Random, bits: int) -> Dims:
    names = list(draw_dims(draw))
    return dict(zip(names, split_bits(draw, bits, len(names)), strict=True))


def draw_layout(draw: random.Random, inputs: Dims, outputs: Dims, full_rank: bool = False) -> list[Any]:
    rows, bits = sum(inputs.values()), sum(outputs.values())
    words = [1 << i if i < bits else 0 for i in range(max(rows, bits))]
    draw.shuffle(words)
    for _ in range(draw.choice([0, 0, 2, 20]) if rows > 1 else 0):
        target, source = draw.sample(range(rows), 2)
        words[target] ^= words[source]
    if not full_rank and draw.random() < 0.3:
        words = [draw.randrange(1 << bits) for _ in words]
    starts = [sum(list(outputs.values())[:i]) for i in range(len(outputs))]
    bases = iter(
        [w >> start & (1 << size) - 1 for start, size in zip(starts, outputs.values(), strict=True)] for w in words
    )
    return [
        [(name, [next(bases) for _ in range(size)]) for name, size in inputs.items()],
        list(outputs),
        [1 << size for size in outputs.values()],
        False,
    ]


def any_layout(draw: random.Random) -> list[Any]:
    return draw_layout(draw, draw_dims(draw), draw_dims(draw))


def onto(draw: random.Random, outputs: Dims, spare_bits: int) -> list[Any]:
    """Usually surjective."""
    inputs = dims_with_bits(draw, sum(outputs.values()) + spare_bits)
    return draw_layout(draw, inputs, outputs, full_rank=draw.random() < 0.9)


def draw_compose(draw: random.Random) -> list[Any]:
    middle = draw_dims(draw)
    return [draw_layout(draw, draw_dims(draw), middle), draw_layout(draw, shuffled(draw, middle, 1), draw_dims(draw))]


def draw_invert_and_compose(draw: random.Random) -> list[Any]:
    outputs = draw_dims(draw)
    if draw.random() < 0.7:
        larger = shuffled(draw, outputs, draw.randint(0, 1))
        return [draw_layout(draw, draw_dims(draw), outputs), onto(draw, larger, draw.randint(0, 2))]
    second = onto(draw, outputs, draw.randint(0, 2))
    return [[[(name, draw.sample(bases, len(bases))) for name, bases in second[0]], *second[1:]], second]


def draw_apply(draw: random.Random) -> list[Any]:
    layout = any_layout(draw)
    return [layout, {name: draw.randrange(64) for name, _ in layout[0]}]


def draw_view(draw: random.Random, names: list[str], spare_bits: int) -> list[Any]:
    bits = draw.randint(0, 8)
    outputs = {f"dim{i}": size for i, size in enumerate(split_bits(draw, bits, draw.randint(1, 3)))}
    inputs = dict(zip(names, split_bits(draw, bits + spare_bits, len(names)), strict=True))
    return [draw_layout(draw, inputs, outputs, full_rank=True), draw.random() < 0.5]


def draw_blocked(draw: random.Random, rank: int) -> list[Any]:
    shape, per_thread = draw_sizes(draw, draw.randint(0, 13), rank), draw_sizes(draw, draw.randint(0, 4), rank)
    threads, warps = draw_sizes(draw, 5, rank), draw_sizes(draw, draw.randint(0, 3), rank)
    return [shape, per_thread, threads, warps, draw.sample(range(rank), rank)]


def draw_sliced(draw: random.Random) -> list[Any]:
    rank = draw.randint(2, 4)
    parent, axis = draw_blocked(draw, rank), draw.randrange(rank)
    parent[0][axis] = 1
    return [parent, axis]


def draw_over_blocks(draw: random.Random) -> list[Any]:
    rank = draw.randint(1, 3)
    blocks = draw_sizes(draw, draw.randint(0, 3), rank)
    splits = [max(count >> draw.randint(0, 1), 1) for count in blocks]
    return [draw_blocked(draw, rank), blocks, splits, draw.sample(range(rank), rank)]


def draw_mma(draw: random.Random) -> list[Any]:
    version = draw.choice([2, 3])
    rank = draw.choice([2, 2, 3]) if version == 2 else 2
    warps = draw_sizes(draw, draw.randint(0, 3), rank)
    warps[0] *= 4 if version == 3 else 1
    return [[1 << draw.randint(0, 7) for _ in warps], warps, version, 8 << draw.randint(0, 4) * (version - 2)]


def draw_operand(draw: random.Random) -> list[Any]:
    shape, warps, version, _ = draw_mma(draw)
    return [shape, warps, draw.randint(0, 3 - version), 1 << draw.randint(0, 3), version]


def draw_swizzle(draw: random.Random, shape: list[int]) -> list[Any]:
    return [shape, *(1 << draw.randint(0, 3) for _ in range(3)), draw.sample(range(len(shape)), len(shape))]


def draw_mma_shared(draw: random.Random) -> list[Any]:
    width, bits, transposed = draw.choice([32, 64, 128]), draw.choice([8, 16, 32]), draw.random() < 0.5
    shape = [8 << draw.randint(0, 6), width * 8 // bits << draw.randint(0, 2)]
    return [shape[::-1] if transposed else shape, width, bits, transposed]


def draw_conflicts(draw: random.Random) -> list[Any]:
    blocked = draw_blocked(draw, 2)
    blocked[0] = [4 << draw.randint(0, 5), 4 << draw.randint(0, 5)]
    return [blocked, draw_swizzle(draw, blocked[0]), draw.choice([8, 16, 32, 64])]


OPERATIONS: dict[str, Callable[[random.Random], list[Any]]] = {
    "describe": lambda draw: [any_layout(draw)],
    "infer_sizes": lambda draw: onto(draw, draw_dims(draw), draw.randint(0, 1))[:2],
    "strided_1d": lambda draw: [(1 << draw.randint(0, 9)) // 2, 1 << draw.randint(0, 8), *draw.choices(NAMES, k=2)],
    "zeros_1d": lambda draw: [(1 << draw.randint(0, 9)) // 2, *draw.choices(NAMES, k=2), 1 << draw.randint(0, 8)],
    "apply": draw_apply,
    "product": lambda draw: [any_layout(draw), any_layout(draw)],
    "compose": draw_compose,
    "invert_and_compose": draw_invert_and_compose,
    "invert": lambda draw: [onto(draw, draw_dims(draw), 0)],
    "pseudoinvert": lambda draw: [onto(draw, draw_dims(draw), draw.randint(0, 3))],
    "get_distributed_view": lambda draw: draw_view(draw, ["register", "lane", "warp", "block"], draw.randint(0, 2)),
    "get_shared_view": lambda draw: draw_view(draw, ["offset", "block"], 0),
    "blocked": lambda draw: draw_blocked(draw, draw.randint(1, 4)),
    "sliced": draw_sliced,
    "over_blocks": draw_over_blocks,
    "mma_accumulator": draw_mma,
    "mma_operand": draw_operand,
    "swizzled_shared": lambda draw: draw_swizzle(draw, draw_sizes(draw, draw.randint(3, 12), draw.randint(2, 3))),
    "mma_shared": draw_mma_shared,
    "bank_conflicts": draw_conflicts,
}


def draw_case(seed: int) -> Case:
    name = list(OPERATIONS)[seed % len(OPERATIONS)]
    return name, OPERATIONS[name](random.Random(seed))
