"""How compile time and memory grow with the size of a graph: `python -m bench.scale [--nodes N...] [SHAPE...]`.

Each model is opened and run once in a process of its own, which reports its CPU time and its peak memory.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

import tegula

WIDTH = 16
SYMBOLIC_SIZE = 3


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def input(self, *shape: int | str) -> str:
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", TensorProto.FLOAT, shape))
        return self.inputs[-1].name

    def constant(self, array: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.normal(0, 0.1, shape).astype(np.float32))

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"v{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def serialize(self, outputs: Sequence[str]) -> bytes:
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "scale", self.inputs, ports, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
        return bytes(model.SerializeToString())


def chain(graph: Graph, nodes: int) -> list[str]:
    x = graph.input(4, WIDTH)
    for i in range(nodes):
        x = graph.add(("Tanh", "Neg", "Abs")[i % 3], x)
    return [x]


def reversed_chain(graph: Graph, nodes: int) -> list[str]:
    outputs = chain(graph, nodes)
    graph.nodes.reverse()
    return outputs


def views(graph: Graph, nodes: int) -> list[str]:
    x = graph.input(6, 10, 14)
    shapes = [graph.constant(shape) for shape in ([7, 8, 15], [4, 35, 6], [6, 10, 14])]
    for i in range(nodes // 2):
        x = graph.add("Reshape", graph.add("Transpose", x, perm=[2, 0, 1]), shapes[i % 3])
    return [x]


def branches(graph: Graph, nodes: int) -> list[str]:
    x = graph.input(4, WIDTH)
    return [graph.add("Add", x, graph.weight(WIDTH)) for _ in range(nodes)]


def wide_sum(graph: Graph, nodes: int) -> list[str]:
    return [graph.add("Sum", *branches(graph, nodes))]


def wide_concat(graph: Graph, nodes: int) -> list[str]:
    return [graph.add("Concat", *branches(graph, nodes), axis=0)]


def ports(graph: Graph, nodes: int) -> list[str]:
    return [graph.add("Relu", graph.input(f"n{i}", WIDTH)) for i in range(nodes)]


def unrelated_sizes(graph: Graph, nodes: int) -> list[str]:
    """The first half of the tensors are all alive at once, and the second half take turns in one place."""
    kept = [graph.add("Softmax", graph.input(f"n{i}", WIDTH), axis=0) for i in range(nodes // 4)]
    return [graph.add("ReduceMax", graph.add("Softmax", graph.add("Softmax", x), axis=0)) for x in kept]


def data_sizes(graph: Graph, nodes: int) -> list[str]:
    x, flat = graph.input("n"), graph.constant([-1])
    for _ in range(nodes // 4):
        x = graph.add(
            "Cos", graph.add("Cast", graph.add("Reshape", graph.add("NonZero", x), flat), to=TensorProto.FLOAT)
        )
    return [x]


def residual(graph: Graph, nodes: int, rows: int | str = 4) -> list[str]:
    x = graph.input(rows, WIDTH)
    for _ in range(nodes // 5):
        hidden = graph.add("LayerNormalization", x, graph.weight(WIDTH))
        hidden = graph.add("Relu", graph.add("MatMul", hidden, graph.weight(WIDTH, WIDTH)))
        x = graph.add("Add", x, graph.add("MatMul", hidden, graph.weight(WIDTH, WIDTH)))
    return [x]


def symbolic(graph: Graph, nodes: int) -> list[str]:
    return residual(graph, nodes, "batch")


def shape_arithmetic(graph: Graph, nodes: int) -> list[str]:
    x = graph.input("batch", WIDTH)
    first, rest = graph.constant([0]), graph.constant([-1])
    for _ in range(nodes // 5):
        shape = graph.add("Concat", graph.add("Gather", graph.add("Shape", x), first), rest, axis=0)
        x = graph.add("Softmax", graph.add("Reshape", x, shape))
    return [x]


def distinct_kernels(graph: Graph, nodes: int) -> list[str]:
    x = graph.input(4, WIDTH)
    for i in range(nodes // 4):
        x = graph.add("Add", graph.add("Mul", x, graph.constant(np.float32(1 + i / nodes))), graph.weight(WIDTH))
        x = graph.add("Softmax", graph.add("Neg", x))
    return [x]


def conditionals(graph: Graph, nodes: int) -> list[str]:
    x = graph.input(4, WIDTH)
    condition = graph.add("Greater", graph.add("ReduceSum", x, keepdims=0), graph.weight())
    output = [helper.make_empty_tensor_value_info("y")]
    for _ in range(nodes // 3):
        sides = [helper.make_graph([helper.make_node(name, [x], ["y"])], name, [], output) for name in ("Neg", "Abs")]
        x = graph.add("If", condition, then_branch=sides[0], else_branch=sides[1])
    return [x]


BUILDERS: list[Callable[[Graph, int], list[str]]] = [
    chain,
    reversed_chain,
    views,
    branches,
    wide_sum,
    wide_concat,
    ports,
    unrelated_sizes,
    data_sizes,
    residual,
    symbolic,
    shape_arithmetic,
    distinct_kernels,
    conditionals,
]
SHAPES = {builder.__name__: builder for builder in BUILDERS}


def build(shape: str, nodes: int) -> bytes:
    graph = Graph()
    return graph.serialize(SHAPES[shape](graph, nodes))


def peak_mib() -> float:
    """Unlike getrusage's figure, this one does not start at that of the parent process."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def measure(path: str) -> dict[str, float]:
    start, memory = time.process_time(), peak_mib()
    session = tegula.InferenceSession(path, threads=1)
    seconds = time.process_time() - start
    feeds = {
        port.name: np.ones([size if isinstance(size, int) else SYMBOLIC_SIZE for size in port.shape], np.float32)
        for port in session.get_inputs()
    }
    start = time.process_time()
    session.run(None, feeds)
    return {"compile": seconds, "run": time.process_time() - start, "memory": peak_mib() - memory}


def measure_apart(model: bytes, timeout: float) -> str:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        Path(file.name).write_bytes(model)
        command = [sys.executable, "-m", "bench.scale", "--measure", file.name]
        try:
            child = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
        except subprocess.TimeoutExpired:
            return f"over {timeout:g} s"
    if child.returncode:
        return f"failed with status {child.returncode}: {child.stderr.strip()[-200:]}"
    return "{compile:.2f} s, {memory:.0f} MiB, first run {run:.2f} s".format(**json.loads(child.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"any of {', '.join(SHAPES)} (default: all)")
    parser.add_argument("--nodes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each model")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure)))
        return
    if unknown := set(arguments.shapes) - set(SHAPES):
        parser.error(f"unknown shapes: {', '.join(sorted(unknown))}")
    print("| Graph |" + "".join(f" {nodes:,} nodes |" for nodes in arguments.nodes))
    print("|---|" + "---|" * len(arguments.nodes))
    for shape in arguments.shapes or SHAPES:
        cells = [measure_apart(build(shape, nodes), arguments.timeout) for nodes in arguments.nodes]
        print(f"| `{shape}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
