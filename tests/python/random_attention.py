"""Attention in the forms that exporters write, on the CPU and the emulated GPU against the reference interpreter.

python tests/python/random_attention.py FIRST_SEED COUNT [CPU]
"""

import random
import sys
from dataclasses import dataclass, replace

import numpy as np

from graphs import BFLOAT16, Graph, assert_close, floats, type_code

F16, F32 = np.dtype("f2"), np.dtype("f4")
# Scores, weights and results are each rounded, and a score's error grows with its size: four last places in all.
TOLERANCES = {F16: 4 * 2**-10, BFLOAT16: 4 * 2**-7, "tf32": 4 * 2**-10, "bf16": 4 * 2**-7, F32: 4e-6}


@dataclass(frozen=True)
class Case:
    dtype: np.dtype = F16
    precision: str | None = None
    batch: int = 1
    key_heads: int = 2
    group: int = 1
    queries: int = 19
    keys: int = 37
    depth: int = 16
    features: int = 16
    is_symbolic: bool = False
    is_operator: bool = False  # ONNX's Attention, or else plain nodes.
    mask: str | None = None  # "bool", "sum" with -inf, or "least" with the least finite number.
    is_causal: bool = False
    cap: float = 0.0
    clears_nan: bool = False
    cpu: str | None = None  # Or else the emulated GPU.

    @property
    def heads(self):
        return self.key_heads * self.group

    def arrays(self):
        """Tokens come before heads, as a projection leaves them. A mask hides the whole of the last query's row."""
        shapes = [
            (self.queries, self.heads * self.depth),
            (self.keys, self.key_heads * self.depth),
            (self.keys, self.key_heads * self.features),
        ]
        arrays = [floats(self.batch, *shape, dtype=self.dtype, seed=seed) for seed, shape in enumerate(shapes)]
        if not self.mask:
            return arrays
        noise = floats(self.batch, 1, self.queries, self.keys)
        is_visible = noise < 0.7
        is_visible[:, :, -1:] = False
        hidden = -np.inf if self.mask == "sum" else {F16: -65504}.get(self.dtype, -3.38e38)
        return [*arrays, is_visible if self.mask == "bool" else np.where(is_visible, noise, hidden).astype(self.dtype)]

    def graph(self):
        graph = Graph(23)
        dims = [{0: "b", 1: "q"}, {0: "b", 1: "k"}, {0: "b", 1: "k"}, {0: "b", 2: "q", 3: "k"}]
        inputs = [
            graph.input(array, [names.get(*size) for size in enumerate(array.shape)] if self.is_symbolic else None)
            for array, names in zip(self.arrays(), dims, strict=False)
        ]
        if self.cpu:  # Where keys and values are inputs, it takes them for a decoder's.
            inputs[1:3] = [graph.add("Neg", name) for name in inputs[1:3]]
        if self.is_operator:
            heads = {"q_num_heads": self.heads, "kv_num_heads": self.key_heads}
            graph.add("Attention", *inputs, **heads, is_causal=int(self.is_causal), softcap=self.cap)
        else:
            self.add_nodes(graph, *inputs)
        return graph

    def number(self, graph, value):
        return graph.weight(np.array(value, self.dtype))

    def split(self, graph, value, members, size, order):
        return graph.add("Transpose", graph.add("Reshape", value, [0, 0, self.key_heads, members, size]), perm=order)

    def add_masks(self, graph, scores, mask):
        hidden = self.number(graph, -np.inf)
        if mask:
            mask = graph.add("Unsqueeze", mask, [1])
            scores = graph.add("Where", mask, scores, hidden) if self.mask == "bool" else graph.add("Add", scores, mask)
        if not self.is_causal:
            return scores
        ones = graph.add("Expand", graph.weight(np.array(True)), graph.add("Shape", scores, start=-2))
        return graph.add("Where", graph.add("Trilu", ones, upper=0), scores, hidden)

    def add_nodes(self, graph, query, key, value, mask=None):
        query = graph.add("Mul", query, self.number(graph, self.depth**-0.5))
        scores = graph.add(
            "MatMul",
            self.split(graph, query, self.group, self.depth, [0, 2, 3, 1, 4]),
            self.split(graph, key, 1, self.depth, [0, 2, 3, 4, 1]),
        )
        if self.cap:
            cap = self.number(graph, self.cap)
            scores = graph.add("Mul", graph.add("Tanh", graph.add("Div", scores, cap)), cap)
        scores = graph.add("Cast", self.add_masks(graph, scores, mask), to=type_code(F32))
        weights = graph.add("Cast", graph.add("Softmax", scores), to=type_code(self.dtype))
        if self.clears_nan:
            weights = graph.add("Where", graph.add("IsNaN", weights), self.number(graph, 0), weights)
        result = graph.add("MatMul", weights, self.split(graph, value, 1, self.features, [0, 2, 3, 1, 4]))
        result = graph.add("Transpose", result, perm=[0, 3, 1, 2, 4])
        graph.add("Reshape", result, [0, 0, self.heads * self.features])


def check_graph(graph, kind, *more_feeds, outputs=None, cpu=None):
    """`kind` is the type of the data, or the precision."""
    precision = kind if isinstance(kind, str) else None
    reference = graph.session("reference", outputs)
    compiled = graph.session("cpu" if cpu else "cuda-emulated", outputs, precision=precision, cpu=cpu)
    for feeds in graph.runs(*more_feeds):
        for found, expected in zip(compiled.run(None, feeds), reference.run(None, feeds), strict=True):
            wide = expected.astype(np.float64)
            assert_close(found, expected, tolerance=TOLERANCES[kind] * np.abs(wide[np.isfinite(wide)]).max(initial=1))


def check_case(case, *more_sizes):
    """A symbolic case also runs with each further batch, queries and keys."""
    others = [replace(case, batch=batch, queries=queries, keys=keys).arrays() for batch, queries, keys in more_sizes]
    check_graph(case.graph(), case.precision or case.dtype, *others, cpu=case.cpu)


def random_sizes(rng):
    lengths = [1, 2, 15, 16, 17, 32, 64, 65, rng.randint(1, 80), rng.randint(1, 300)]
    return rng.choice([1, 1, 2, 3]), min(rng.choice(lengths), 150), rng.choice(lengths)


def check_seed(seed, cpu=None):
    rng = random.Random(seed)
    dtype, precision = rng.choice([(F16, None), (BFLOAT16, None), (F32, "bf16"), (F32, "tf32")])
    if cpu:
        dtype, precision = rng.choice([F32, F32, F32, F16]), None
    widths = [2, 8, 16, 32, 40, 64, 80, 128, 256, rng.randint(2, 70), rng.randint(2, 256)]
    depth = rng.choice(widths)
    batch, queries, keys = random_sizes(rng)
    case = Case(
        dtype,
        precision,
        batch,
        key_heads=rng.choice([1, 1, 2, 3]),
        group=rng.choice([1, 1, 2, 3]),
        queries=queries,
        keys=keys,
        depth=depth,
        features=rng.choice([depth, depth, 1, rng.choice(widths), 272]),
        is_symbolic=rng.random() < 0.5,
        is_operator=rng.random() < 0.4,
        mask=rng.choice([None, "bool", "sum", "least"]),
        is_causal=rng.random() < 0.4,
        cap=rng.choice([0.0, 0.0, 2.0]),
        clears_nan=rng.random() < 0.5,
        cpu=cpu,
    )
    print(seed, case, flush=True)
    check_case(case, *[random_sizes(rng), (1, 3, 0), (1, 0, 3)] * case.is_symbolic)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    for each in range(first, first + count):
        check_seed(each, *sys.argv[3:])
