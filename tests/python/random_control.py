"""Proposals for subgraphs, functions, sequences and optionals."""

import numpy as np
from onnx import helper

from graphs import type_code, walk
from random_graph import BOOL, F32, I64, LOCAL, PROPOSALS, need, proposes
from random_nodes import LAYERS, any_axis
from random_schemas import MICROSOFT


def make_body(g, nodes, inputs, outputs):
    """Ports are (name, dtype, rank). A rank of None is left undeclared."""

    def ports(triples):
        return [
            helper.make_tensor_value_info(n, type_code(t), None if r is None else [None] * r) for n, t, r in triples
        ]

    return helper.make_graph(nodes, next(g.names), ports(inputs), ports(outputs))


def grow_from(g, x):
    """Adds a few nodes of any kind, and returns the last result, which is never `x` itself."""
    y = g.add("Identity", x)
    for _ in range(g.random.randint(0, 5)):
        if g.attempt(g.random.choice(g.choose(LAYERS, list(PROPOSALS))), y):
            y = g.results[-1]
    return y


def condition(g, x):
    """One that the sizes decide, or the elements, or an input of its own."""
    kind = g.choose("size", "elements", "input")
    if kind == "size" and g.opset >= 9:
        return g.add("Less", g.add("Size", x, gain=0), g.constant(np.array(g.random.choice(x.arrays).size + g.flag())))
    if kind == "elements" and x.dtype == F32 and not x.is_empty:
        return g.add("Greater", g.add("ReduceMax", x, keepdims=0), g.uniform([], 0, 3))
    return g.operand(g.choose([], [1]), BOOL, constant_chance=0.2)


@proposes("If")
def branch(g, x, operator):
    """Each branch suits every run, so the right results are simply chosen among theirs."""
    test, branches, results = condition(g, x), {}, []
    for name in ("else_branch", "then_branch"):
        with g.subgraph() as nodes:
            results.append(grow_from(g, x))
        branches[name] = make_body(g, nodes, [], [(results[-1].name, results[-1].dtype, None)])
    need((results[0].dtype, results[0].rank) == (results[1].dtype, results[1].rank))
    need(results[0].extents == results[1].extents or g.opset >= 11)
    need(results[0].dtype.name != "bfloat16" or g.opset >= 16)
    arrays = [results[taken.item()].arrays[run] for run, taken in enumerate(test.arrays)]
    g.keep(g.emit(operator, test, **branches), arrays, max(result.error for result in results))


@proposes("Identity")
def call(g, x, _):
    with g.subgraph() as nodes:
        y = grow_from(g, x)
    made = {name for node in walk(nodes) for name in node.output}
    used = sorted({name for node in walk(nodes) for name in node.input if name in g.tensors} - made)
    opsets = [helper.make_opsetid("", g.opset), *(helper.make_opsetid(domain, 1) for domain in (MICROSOFT, LOCAL))]
    g.functions.append(helper.make_function(LOCAL, f"f_{next(g.names)}", used, [y.name], nodes, opsets))
    g.keep(g.append_node(g.functions[-1].name, used, 1, LOCAL, {}), y.arrays, y.error)


def update(g, state, term):
    """It contracts, so errors do not grow from one iteration to the next."""
    half = g.constant(np.float32(0.5))
    return g.emit(g.choose("Tanh", "Sin", "Neg"), g.emit("Add", g.emit("Mul", state, half), term))


@proposes("Loop")
def loop(g, x, operator):
    need(x.dtype == F32 and x.rank < 5 and g.opset >= 11)
    index, running, state = (next(g.names) for _ in range(3))
    grows, stops_itself = x.rank > 0 and g.chance(0.3), g.chance(0.5)
    with g.subgraph() as nodes:
        term = g.choose(x, g.operand([], F32), None) or g.emit("Cast", index, to=type_code(F32))
        if grows:
            new_state = g.emit("Concat", state, g.emit("Add", x, term), axis=any_axis(g, x))
        else:
            new_state = update(g, state, term)
        goes_on = g.emit("Less", index, g.uniform([], 0, 4, I64)) if stops_itself else g.emit("Identity", running)
        stacked = [(g.emit("Mul", term, x), F32, x.rank)] * g.flag()
    inputs = [(index, I64, 0), (running, BOOL, 0), (state, F32, x.rank)]
    body = make_body(g, nodes, inputs, [(goes_on, BOOL, 0), (new_state, F32, x.rank), *stacked])
    # Of no iterations, the spec does not say what shape the stacked results have.
    count = None if stops_itself and g.chance(0.5) else g.uniform([], len(stacked), 5, I64)
    start = g.constant(np.array(True)) if stops_itself or g.chance(0.5) else None
    names = g.emit(operator, count, start, x, body=body, outputs=1 + len(stacked))
    g.settle(*([names] if isinstance(names, str) else names), rounds=4, gain=8 * x.magnitude)


@proposes("Scan")
def scan(g, x, operator):
    need(x.dtype == F32 and not x.is_empty and g.opset >= 9)
    axis, rank, (state, row) = any_axis(g, x), x.rank - 1, (next(g.names) for _ in range(2))
    extents = x.extents
    del extents[axis]
    with g.subgraph() as nodes:
        new_state = update(g, state, row)
        stacked = g.emit("Sub", new_state, g.choose(row, g.operand(extents[-1:], F32)))
    attributes = {
        "body": make_body(
            g, nodes, [(state, F32, rank), (row, F32, rank)], [(new_state, F32, rank), (stacked, F32, rank)]
        ),
        "num_scan_inputs": 1,
        "scan_input_axes": [axis],
        "scan_output_axes": [any_axis(g, x)],
        "scan_input_directions": [g.flag()],
        "scan_output_directions": [g.flag()],
    }
    g.settle(*g.emit(operator, g.operand(extents, F32), x, outputs=2, **attributes), rounds=4, gain=3)


def new_sequence(g, x, operator, axis):
    """Returns its name and a length that it has in every run, at least. Its tensors differ along `axis` alone."""
    if operator == "SequenceEmpty":
        return g.emit("SequenceInsert", g.emit(operator, dtype=type_code(x.dtype)), x), 1
    if operator == "SplitToSequence":
        size = g.random.randint(1, 4)
        need(not x.is_empty)
        return g.emit(operator, x, axis=axis, split=g.maybe(size)), -(-min(x.extents[axis]) // size)
    others = [
        g.operand([*x.extents[:axis], g.extent(), *x.extents[axis + 1 :]], x.dtype)
        for _ in range(g.random.randint(0, 3))
    ]
    return g.emit("SequenceConstruct", x, *others), 1 + len(others)


def edit_sequence(g, x, operator, sequence, length):
    if operator == "SequenceInsert":
        return g.emit(operator, sequence, x, g.maybe(g.uniform([], -length, length + 1, I64))), length + 1
    if operator == "SequenceErase" and length > 1:
        return g.emit(operator, sequence, g.maybe(g.uniform([], -length, length, I64))), length - 1
    need(operator == "SequenceMap" and x.dtype != BOOL)
    element = next(g.names)
    with g.subgraph() as nodes:
        mapped = g.emit("Add", element, g.operand([], x.dtype))
    body = make_body(g, nodes, [(element, x.dtype, None)], [(mapped, x.dtype, None)])
    return g.emit(operator, sequence, body=body), length


MAKERS = ["SequenceEmpty", "SplitToSequence", "SequenceConstruct"]
EDITORS = ["SequenceInsert", "SequenceErase", "SequenceMap"]
READERS = ["SequenceAt", "SequenceLength", "ConcatFromSequence"]


@proposes(" ".join(MAKERS + EDITORS + READERS))
def through_a_sequence(g, x, operator):
    need(x.dtype in (F32, I64))
    axis = any_axis(g, x) % x.rank
    maker = operator if operator in MAKERS else g.random.choice(MAKERS)
    sequence, length = new_sequence(g, x, maker, axis)
    # ONNX Runtime stacks an empty tensor with any other, where the spec asks for one shape.
    may_stack = not x.is_empty and (maker != "SequenceConstruct" or length == 1)
    for editor in [operator] * (operator in EDITORS) + g.random.choices(EDITORS, k=g.random.randint(0, 2)):
        sequence, length = edit_sequence(g, x, editor, sequence, length)
    reader = operator if operator in READERS else g.random.choice(READERS)
    position = g.uniform([], -length, length, I64) if reader == "SequenceAt" else None
    name = g.emit(reader, sequence, position, axis=axis, new_axis=int(g.chance(0.3) and may_stack))
    g.settle(name, rounds=2, gain=reader != "SequenceLength")


@proposes("ConcatFromSequence")
def gather_in_a_loop(g, x, operator):
    """As PyTorch exports a list that a loop appends to."""
    need(x.dtype == F32 and g.opset >= 13)
    index, running, sequence = (next(g.names) for _ in range(3))
    with g.subgraph() as nodes:
        part = g.emit("Slice", x, g.emit("Unsqueeze", index, g.constant([0])), g.constant([2**31]), g.constant([0]))
        goes_on, longer = g.emit("Identity", running), g.emit("SequenceInsert", sequence, part)
    body = make_body(g, nodes, [(index, I64, 0), (running, BOOL, 0)], [(goes_on, BOOL, 0)])
    body.input.append(helper.make_tensor_sequence_value_info(sequence, type_code(F32), None))
    body.output.append(helper.make_tensor_sequence_value_info(longer, type_code(F32), None))
    parts = g.emit("Loop", g.uniform([], 1, 5, I64), g.constant(np.array(True)), g.emit("SequenceEmpty"), body=body)
    g.settle(g.emit(operator, parts, axis=0))


@proposes("Optional OptionalHasElement OptionalGetElement")
def through_an_optional(g, x, operator):
    need(x.dtype in (F32, I64))
    if operator == "OptionalGetElement" or (operator == "Optional" and g.chance(0.5)):
        return g.keep(g.emit("OptionalGetElement", g.emit("Optional", x)), x.arrays, x.error)
    is_there, kind = g.chance(0.5), helper.make_tensor_type_proto(type_code(x.dtype), [None] * x.rank)
    optional = g.emit("Optional", x) if is_there else g.emit("Optional", type=kind)
    return g.keep(g.emit("OptionalHasElement", optional), [np.array(is_there)] * g.run_count, 0)
