"""Random nests of loops and branches over matrices whose number of rows changes with the data."""

import itertools
import os
import random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import tegula
from graphs import TARGETS, assert_close, floats, onnx_runtime

SEEDS = range(int(os.environ.get("TEGULA_SHAPE_SEEDS", "8")))
COLUMNS = 3


class Scope:
    def __init__(self, generator, names, matrices, depth):
        self.random, self.names, self.matrices, self.depth, self.nodes = generator, names, list(matrices), depth, []

    def add(self, operator, *operands, outputs=1, **attributes):
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        results = [next(self.names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, results, **attributes))
        return results[0] if outputs == 1 else results

    def constant(self, value):
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def pick(self):
        return self.random.choice(self.matrices[-4:])

    def total(self):
        return self.add("ReduceSum", self.pick(), keepdims=0)

    def truth(self):
        return self.add("Less", self.total(), np.float32(self.random.uniform(-2, 3)))

    def count(self):
        size = self.add("Cast", self.add("Abs", self.add("Floor", self.total())), to=TensorProto.INT64)
        return self.add("Mod", size, 4)

    def fill(self):
        for _ in range(self.random.randint(1, 4)):
            self.matrices += self.random.choice([self.plain] * 3 + [self.branch, self.loop] * (self.depth < 2))()
        return self

    def plain(self):
        x = self.pick()
        match self.random.randrange(7):
            case 0 | 1:
                return [self.add("Concat", x, self.pick(), axis=0)]
            case 2:
                return [self.add("Slice", x, self.add("Unsqueeze", self.count(), [0]), [6])]
            case 3:
                mask = self.add("Greater", self.add("Gather", x, 1, axis=1), np.float32(-0.5))
                return [self.add("Compress", x, mask, axis=0)]
            case 4:
                return [self.add("Sub", np.float32(1), x)]
            case 5:
                return [self.add("CumSum", self.add("Sign", x), 0, reverse=1)]
        return [self.add("MatMul", x, np.roll(np.eye(COLUMNS, dtype="f4"), 1, 0))]

    def graph(self, inputs, outputs):
        results = [helper.make_empty_tensor_value_info(self.add("Identity", name)) for name in outputs]
        return helper.make_graph(self.nodes, next(self.names), inputs, results)

    def inner(self, arguments=()):
        return Scope(self.random, self.names, [*self.matrices, *arguments], self.depth + 1).fill()

    def branch(self):
        first, second = (side.graph([], [side.pick(), side.pick()]) for side in (self.inner(), self.inner()))
        return self.add("If", self.truth(), outputs=2, then_branch=first, else_branch=second)

    def loop(self):
        step, goes_on, *arguments = itertools.islice(self.names, 4)
        body = self.inner(arguments)
        ports = [
            helper.make_tensor_value_info(step, TensorProto.INT64, []),
            helper.make_tensor_value_info(goes_on, TensorProto.BOOL, []),
        ]
        ports += map(matrix_port, arguments)
        condition = body.truth() if self.random.random() < 0.5 else goes_on
        carried = [
            body.add("Slice", body.pick(), [0], [20]) if self.random.random() < 0.3 else body.pick() for _ in arguments
        ]
        row = body.add("Sign", body.add("ReduceSum", body.pick(), [0], keepdims=0))
        graph = body.graph(ports, [condition, *carried, row])
        *results, stack = self.add("Loop", self.count(), True, self.pick(), self.pick(), outputs=3, body=graph)
        return [self.add("Reshape", stack, [-1, COLUMNS]), *results]


def matrix_port(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, COLUMNS])


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_onnx_runtime(seed):
    scope = Scope(random.Random(seed), map("v{}".format, itertools.count()), ["x", "y"], 0).fill().fill()
    graph = scope.graph([matrix_port("x"), matrix_port("y")], scope.matrices[-3:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    sessions = [tegula.InferenceSession(model.SerializeToString(), target=target) for target in TARGETS]
    for rows in [(2, 1), (5, 3), (0, 2), (1, 1)]:
        feeds = {name: floats(count, COLUMNS, seed=seed).round() for name, count in zip("xy", rows, strict=True)}
        expected = onnx_runtime(model, feeds)
        for target, session in zip(TARGETS, sessions, strict=True):
            for found, wanted in zip(session.run(None, feeds), expected, strict=True):
                assert_close(found, wanted, target)
