"""Questions and timings that need only the class LinearLayout, and so run on either library's."""

import timeit
from collections.abc import Callable
from typing import Any

# An mma accumulator, a blocked layout and swizzled shared memory, all of 64 x 64.
SHAPE = (["dim0", "dim1"], [64, 64])
ACCUMULATOR = [
    ("register", [[0, 1], [8, 0], [0, 16], [0, 32], [32, 0]]),
    ("lane", [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]]),
    ("warp", [[0, 8], [16, 0]]),
]
SHARED = [("offset", [[0, 1 << i] for i in range(6)] + [[1 << i, (8 << i) % 64] for i in range(6)])]
TIMED = {
    "product, 1-D": "registers * lanes",
    "product": "accumulator * blocks",
    "compose, 1-D": "registers.compose(reverse)",
    "compose": "accumulator.compose(offsets)",
    "invert, 1-D": "registers.invert()",
    "invert": "accumulator.invert()",
    "invert_and_compose": "accumulator.invert_and_compose(shared)",
}


def describe(layout: Any) -> list[Any]:
    kinds = [layout.is_surjective(), layout.is_injective(), layout.is_invertible()]
    names = [layout.get_in_dim_names(), layout.get_out_dim_names(), layout.num_in_dims, layout.num_out_dims]
    return [layout.bases, layout.out_dims, str(layout), layout.get_matrix_view(), kinds, names]


def questions(layout_class: Any) -> dict[str, Callable[..., Any]]:
    def make(arguments: list[Any]) -> Any:
        return layout_class.from_bases(*arguments)

    return {
        "describe": lambda a: describe(make(a)),
        "infer_sizes": lambda *arguments: describe(layout_class.from_bases(*arguments)),
        "strided_1d": lambda *arguments: describe(layout_class.strided_1d(*arguments)),
        "zeros_1d": lambda *arguments: describe(layout_class.zeros_1d(*arguments)),
        "apply": lambda a, point: list(make(a).apply(point).items()),
        "product": lambda a, b: str(make(a) * make(b)),
        "compose": lambda a, b: describe(make(a).compose(make(b))),
        "invert_and_compose": lambda a, b: describe(make(a).invert_and_compose(make(b))),
        "invert": lambda a: describe(make(a).invert()),
        "pseudoinvert": lambda a: describe(make(a).pseudoinvert()),
        "get_distributed_view": lambda a, from_hardware: make(a).get_distributed_view(from_hardware),
        "get_shared_view": lambda a, from_hardware: make(a).get_shared_view(from_hardware),
    }


def time_operations(layout_class: Any) -> dict[str, float]:
    """The best time of each, in seconds a call."""
    shared = layout_class.from_bases(SHARED, *SHAPE)
    names = {
        "registers": layout_class.identity_1d(4, "register", "dim0"),
        "lanes": layout_class.identity_1d(32, "lane", "dim0"),
        "reverse": layout_class.identity_1d(4, "dim0", "offset"),
        "blocks": layout_class.identity_1d(4, "block", "dim0"),
        "accumulator": layout_class.from_bases(ACCUMULATOR, *SHAPE),
        "shared": shared,
        "offsets": shared.invert(),
    }
    calls = 2000
    return {
        name: min(timeit.repeat(code, globals=names, number=calls, repeat=15)) / calls for name, code in TIMED.items()
    }
