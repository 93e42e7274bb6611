"""Models whose runs build on earlier ones: through caches that are fed back, and through a TOSA variable."""

import numpy as np

import tosa_graphs
from graphs import Graph, Weight, floats
from tosa_cases import combine

HEADS, WIDTH = 3, 32


def rows(count, batch=2, seed=0):
    return floats(batch, HEADS, count, WIDTH, seed=seed)


def attention_graph():
    """x0 and x1 are the past keys and values, and x2 the new rows of both, and the queries."""
    graph = Graph()
    past = [graph.input(rows(0), ["batch", HEADS, "past", WIDTH]) for _ in range(2)]
    new = graph.input(rows(1), ["batch", HEADS, "new", WIDTH])
    keys = graph.add("Concat", past[0], new, axis=2)
    values = graph.add("Concat", past[1], graph.add("Neg", new), axis=2)
    scaled = graph.add("Mul", graph.add("Transpose", keys, perm=[0, 1, 3, 2]), Weight(np.float32(0.25)))
    attended = graph.add("MatMul", graph.add("Softmax", graph.add("MatMul", new, scaled)), values)
    return graph, [attended, keys, values]


def counter_graph():
    """Adds 1 to a variable, through a call, in each of arg0 trips; then doubles it if arg1, or else adds 1 more."""
    graph = tosa_graphs.Graph()
    graph.declarations.append(
        """tosa.variable @total = dense<[10, 20]> : tensor<2xi32>
        func.func private @count() {
          %one = "tosa.const"() <{values = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
          %old = tosa.variable_read @total : tensor<2xi32>
          %new = tosa.add %old, %one : (tensor<2xi32>, tensor<1xi32>) -> tensor<2xi32>
          tosa.variable_write @total, %new : tensor<2xi32>
          return
        }"""
    )
    trips, doubles, point = graph.input("i32", ()), graph.input("i1", ()), graph.input("i32", [1])

    def read():
        return graph.op("variable_read", [], "i32", [2], name='"total"')

    def count():
        graph.lines.append("func.call @count() : () -> ()")
        return []

    def step(left):
        return [*count(), combine(graph, "sub", left, graph.constant("i32", 1))]

    def double():
        return graph.ops("variable_write", [combine(graph, "add", read(), read())], [], name='"total"')

    graph.output(read())
    condition = graph.region([trips], lambda left: [combine(graph, "greater", left, graph.constant("i32", 0))])
    graph.ops("while_loop", [trips], [graph.fresh("i32", ())], [condition, graph.region([trips], step)])
    graph.ops("cond_if", [doubles], [], [graph.region([], double), graph.region([], count)])
    graph.output(graph.op("negate", [read(), point, point], "i32", [2]))
    return graph


def run_counter(session, trips, doubles, point=0):
    feed = {"arg0": np.array(trips, np.int32), "arg1": np.array(doubles), "arg2": np.array([point], np.int32)}
    before, negated = session.run(None, feed)
    return before.tolist(), (-negated).tolist()
