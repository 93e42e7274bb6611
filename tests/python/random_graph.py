"""Grows a random graph, with ONNX Runtime's value of every tensor in each of a few runs.

Each proposed node is tried in ONNX Runtime on the spot, and dropped if it does not suit its operands in some run or
gives huge values. Computing in a wide type and rounding makes that an oracle for types that it has no kernels for, and
onnx.reference stands in for operators that it lacks.
"""

import itertools
import math
import random
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from graphs import BFLOAT16, Graph, onnx_reference, onnx_runtime, type_code, walk
from random_schemas import MICROSOFT, NEWEST_RUNTIME_OPSET, signature
from small_models import DTYPES

onnxruntime.set_default_logger_severity(4)

F32, I32, I64, U8, I8, BOOL = map(np.dtype, ["f4", "i4", "i8", "u1", "i1", "?"])
LOCAL = "local"  # The domain of a model's own functions.

# What one rounding node may add to the error, relative to the largest magnitude that it has to do with.
ERROR_PER_NODE = {np.dtype("f8"): 3e-6, F32: 3e-6, np.dtype("f2"): 2e-3, BFLOAT16: 1.6e-2}
MAX_ELEMENTS = 200_000
MAX_MAGNITUDE, MAX_INTEGER = 1000, 2**23
DISCONTINUOUS = math.inf  # The gain of a node that only exact operands may reach.
PROPOSALS = {}  # By operator.


class Unsuitable(Exception):
    """The proposed node cannot be added."""


def need(condition):
    if not condition:
        raise Unsuitable


def proposes(operators):
    """Registers `function(g, x, operator)`, which adds that operator to a RandomGraph `g`, after a tensor `x`."""

    def register(function):
        for operator in operators.split():
            PROPOSALS.setdefault(operator, []).append(function)
        return function

    return register


def is_float(dtype):
    return dtype in ERROR_PER_NODE


def is_fixed(extent):
    return len(set(extent)) == 1


def widened(array, port):
    wide = F32 if is_float(array.dtype) else BOOL if array.dtype == BOOL else I64
    return array.astype(wide) if port.takes(wide) else array


def runtime_or_reference(model, feeds):
    opset, wanted = model.opset_import[0], model.opset_import[0].version
    operators = [node.op_type for node in model.graph.node if not node.domain]
    if not all(signature(operator, min(wanted, NEWEST_RUNTIME_OPSET)) for operator in operators):
        return onnx_reference(model, feeds)
    try:
        opset.version = min(wanted, NEWEST_RUNTIME_OPSET)
        return onnx_runtime(model, feeds)
    except runtime_errors.NotImplemented:
        opset.version = wanted
        return onnx_reference(model, feeds)


@dataclass
class Tensor:
    name: str
    arrays: list[np.ndarray]  # One for each run.
    error: float = 0  # How far a correct result may be from them. Only exact tensors may decide a branch.

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def extents(self):
        """Each is a tuple of its size in every run."""
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    @property
    def is_empty(self):
        """In some run."""
        return not all(array.size for array in self.arrays)

    @property
    def magnitude(self):
        return np.max([np.abs(array.astype("f8")).max(initial=1) for array in self.arrays])


class RandomGraph:
    def __init__(self, seed, opset=19, specialises=False):
        """With `specialises`, what decides a shape or an axis is sometimes an input of the model."""
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.graph, self.opset, self.specialises = Graph(opset), opset, specialises
        self.functions, self.tensors, self.names = [], {}, (f"n{i}" for i in itertools.count())
        self.run_count = self.random.choice([1, 3])
        self.is_large = self.random.random() < 0.4
        self.inputs, self.results = [], []

    def chance(self, probability):
        return self.random.random() < probability

    def size(self):
        if self.chance(0.03):
            return 0
        large = self.is_large and self.chance(0.6)
        return self.random.choice(
            [16, 17, 24, 31, 32, 48, 64, 67, 96, 130] if large else [1, 1, 2, 3, 4, 5, 7, 8, 9, 13]
        )

    def flag(self):
        return self.random.randint(0, 1)

    def choose(self, *choices):
        return self.random.choice(choices)

    def maybe(self, value):
        return self.choose(value, None)

    def fixed(self, size):
        return (size,) * self.run_count

    def extent(self):
        return tuple(self.size() for _ in range(self.run_count)) if self.chance(0.4) else self.fixed(self.size())

    def dtype(self):
        return F32 if self.chance(0.65) else self.random.choice(DTYPES)

    def elements(self, shape, dtype, scale):
        need(np.prod(shape) <= MAX_ELEMENTS)
        if is_float(dtype):
            return np.asarray(self.numbers.standard_normal(shape) * scale, F32).astype(dtype)
        return np.asarray(self.numbers.integers(-4 * (dtype.kind == "i"), 2 if dtype == BOOL else 5, shape), dtype)

    def constant(self, array):
        array = np.asarray(array, I64 if isinstance(array, list) else None)
        return self.register(Tensor(self.graph.weight(array), [array] * self.run_count))

    def register(self, tensor):
        self.tensors[tensor.name] = tensor
        return tensor

    def input(self, arrays):
        """Extents that are equal in every run share a name, or sometimes have none."""
        tensor = Tensor("", list(map(np.asarray, arrays)))
        is_named = self.chance(0.85)
        dims = [e[0] if is_fixed(e) else "n" + "_".join(map(str, e)) if is_named else None for e in tensor.extents]
        tensor.name = self.graph.input(tensor.arrays[0], dims)
        self.inputs.append(tensor)
        return self.register(tensor)

    def generate(self, extents, make, constant_chance=0.5):
        """`make(shape, run)` gives the elements. A constant must suit every run, so it is made for the first."""
        sizes = [self.fixed(extent) if isinstance(extent, int) else extent for extent in extents]
        shapes = [tuple(extent[run] for extent in sizes) for run in range(self.run_count)]
        need(max(map(math.prod, shapes)) <= MAX_ELEMENTS)
        if is_fixed(shapes) and self.chance(constant_chance):
            return self.constant(np.asarray(make(shapes[0], 0)))
        return self.input([make(shape, run) for run, shape in enumerate(shapes)])

    def operand(self, extents, dtype, scale=1.0, constant_chance=0.7):
        return self.generate(extents, lambda shape, _: self.elements(shape, dtype, scale), constant_chance)

    def uniform(self, extents, low, high, dtype=F32, constant_chance=0.5):
        """Floats are multiples of 1/64, which leaves no doubt about a tie. Integers stop short of `high`."""
        unit = 64 if is_float(dtype) else 1

        def make(shape, _):
            return np.asarray(self.numbers.integers(low * unit, high * unit, shape) / unit).astype(dtype)

        return self.generate(extents, make, constant_chance)

    def parameter(self, value):
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, I64 if isinstance(value, int | list) else None)
        return self.input([array] * self.run_count) if self.specialises and self.chance(0.3) else self.constant(array)

    def emit(self, operator, *operands, outputs=1, **parameters):
        """Appends a node without trying it, and returns its outputs' names. An operand is a Tensor, a name or None.

        A parameter becomes an attribute or an input, as the opset has it, or is left out if it has neither.
        """
        form, operands, attributes = signature(operator, self.opset), list(operands), {}
        need(form)
        for name, value in parameters.items():
            if value is not None and name in form.attributes:
                need(not isinstance(value, Tensor))
                attributes[name] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            elif value is not None and name in form.input_names:
                index = form.input_names.index(name)
                operands += [None] * (index + 1 - len(operands))
                operands[index] = self.parameter(value)
        while operands and operands[-1] is None:
            operands.pop()
        need(all(form.input(i).takes(each.dtype) for i, each in enumerate(operands) if isinstance(each, Tensor)))
        domain, _, op_type = operator.rpartition(".")
        return self.append_node(op_type, operands, outputs, domain, attributes)

    def append_node(self, op_type, operands, outputs, domain, attributes):
        name = next(self.names)
        inputs = [each.name if isinstance(each, Tensor) else each or "" for each in operands]
        results = [f"{name}_{i}" for i in range(outputs)]
        self.graph.nodes.append(helper.make_node(op_type, inputs, results, name, domain=domain, **attributes))
        return results[0] if outputs == 1 else results

    def finish(self, model):
        model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in (MICROSOFT, LOCAL))
        model.functions.extend(self.functions)
        return model

    def evaluate(self, nodes, names, feeds, oracle):
        trial = Graph(self.opset)
        trial.nodes = nodes
        trial.inputs = [helper.make_tensor_value_info(k, type_code(v.dtype), v.shape) for k, v in feeds.items()]
        try:
            return [np.asarray(array) for array in oracle(self.finish(trial.model(names)), feeds)]
        except Exception as error:
            raise Unsuitable from error

    def keep(self, name, arrays, error):
        result = Tensor(name, arrays, error)
        need(is_fixed([array.ndim for array in arrays]) and all(array.size <= MAX_ELEMENTS for array in arrays))
        need(result.magnitude <= (MAX_MAGNITUDE if is_float(result.dtype) else MAX_INTEGER))
        need(error <= (0.1 * result.magnitude if is_float(result.dtype) else 0))
        self.results.append(result)
        return self.register(result)

    def keep_all(self, names, runs, operands, rounds, gain):
        """`gain` bounds how much the errors of the operands are magnified, and `rounds` the roundings."""
        inherited = gain * total if (total := sum(operand.error for operand in operands)) else 0
        floats = [operand for operand in operands if is_float(operand.dtype)]
        results = []
        for name, arrays in zip(names, zip(*runs, strict=True), strict=True):
            result, error = Tensor(name, list(arrays)), inherited
            if rounds and is_float(result.dtype):
                error += rounds * ERROR_PER_NODE[result.dtype] * max(each.magnitude for each in [result, *floats])
            results.append(self.keep(name, result.arrays, error))
        return results[0] if len(results) == 1 else results

    def add(self, operator, *operands, rounds=0, gain=1.0, oracle=runtime_or_reference, **parameters):
        """Emits one node and tries it in wide types."""
        self.emit(operator, *operands, **parameters)
        node, form = self.graph.nodes[-1], signature(operator, self.opset)
        ports = [(form.input(i), self.tensors[name]) for i, name in enumerate(node.input) if name]
        declared = {port.variable: tensor.dtype for port, tensor in ports}
        runs = []
        for run in range(self.run_count):
            feeds = {tensor.name: widened(tensor.arrays[run], port) for port, tensor in ports}
            arrays = self.evaluate([node], node.output, feeds, oracle)
            runs.append([x.astype(declared.get(form.output(i).variable, x.dtype)) for i, x in enumerate(arrays)])
        return self.keep_all(node.output, runs, [tensor for _, tensor in ports], rounds, gain)

    def settle(self, *names, rounds=0, gain=1.0, oracle=runtime_or_reference):
        """Tries together, in their own types, the emitted nodes that lead to `names`. Not all need give tensors."""
        nodes, wanted = [], set(names)
        for node in reversed(self.graph.nodes):
            if wanted.intersection(node.output) - self.tensors.keys():
                nodes.insert(0, node)
                wanted.update(name for inner in walk([node]) for name in inner.input)
        operands = [self.tensors[name] for name in sorted(wanted & self.tensors.keys())]
        feeds = [{tensor.name: tensor.arrays[run] for tensor in operands} for run in range(self.run_count)]
        return self.keep_all(
            names, [self.evaluate(nodes, names, each, oracle) for each in feeds], operands, rounds, gain
        )

    @contextmanager
    def subgraph(self):
        """Gives the list in which nodes gather meanwhile. Their results are not seen from outside."""
        nodes, results, self.graph.nodes = self.graph.nodes, list(self.results), []
        try:
            yield self.graph.nodes
        finally:
            for name in (name for node in self.graph.nodes for name in node.output):
                self.tensors.pop(name, None)
            self.graph.nodes, self.results[:] = nodes, results

    def attempt(self, operator, x=None):
        """Proposes the operator after `x`, or after a new input. Leaves no trace if that is unsuitable."""
        graph = self.graph
        lists = [graph.nodes, graph.inputs, graph.initializers, self.inputs, self.results, self.functions]
        lengths = list(map(len, lists))
        try:
            need(signature(operator, self.opset))
            self.random.choice(PROPOSALS[operator])(self, x or self.new_input(), operator)
        except Unsuitable:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return False
        return True

    def new_input(self):
        extents = [self.extent() for _ in range(self.choose(0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 5))]
        return self.operand(extents, self.dtype(), constant_chance=0)

    def recent(self):
        if not self.results:
            return None
        return self.results[-1] if self.chance(0.75) else self.random.choice(self.results + self.inputs[:1])

    def grow(self, operators, most_proposals=10):
        count = self.random.randint(1, most_proposals)
        for tries in itertools.count():
            count -= self.attempt(self.random.choice(operators), self.recent())
            if count == 0 or (tries > 60 and self.results):
                return

    def outputs(self):
        """Whatever nothing else uses, and a few of the rest."""
        used = {name for node in walk(self.graph.nodes) for name in node.input}
        return [tensor for tensor in self.results if tensor.name not in used or self.chance(0.1)]

    def model(self, outputs):
        return self.finish(self.graph.model([tensor.name for tensor in outputs]))

    def feeds(self, run):
        return {tensor.name: tensor.arrays[run] for tensor in self.inputs}
