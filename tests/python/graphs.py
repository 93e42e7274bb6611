"""Builds ONNX graphs for tests, and compares tegula's results on them with an oracle's."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import AttributeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tegula

TARGETS = ["reference", "cpu", "cuda-emulated"]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

# Of the largest magnitude in a result, or of 1 if that is larger. Other types must be equal.
TOLERANCES = {np.dtype("f8"): 1e-12, np.dtype("f4"): 2e-6, np.dtype("f2"): 1e-3, BFLOAT16: 8e-3}


needs_recent_onnx_runtime = pytest.mark.skipif(
    tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 32), reason="needs the kernels of ONNX Runtime 1.32"
)
HAS_AVX2 = {"avx2", "fma"} <= set(Path("/proc/cpuinfo").read_text().split())
needs_avx2 = pytest.mark.skipif(not HAS_AVX2, reason="this machine has no AVX2")
on_host_and_avx2 = pytest.mark.parametrize("cpu", [None, pytest.param("haswell", marks=needs_avx2)])


def floats(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(*shape, low=-9, high=9, dtype=np.int64, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, endpoint=True).astype(dtype)


def codes(dtype, *shape, seed=0):
    """Integers from the whole range of the type."""
    limits = ml_dtypes.iinfo(dtype)
    return integers(*shape, low=limits.min, high=limits.max, dtype=dtype, seed=seed)


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass
class Weight:
    """Marks an operand as an initializer."""

    array: np.ndarray


class Graph:
    def __init__(self, opset=18):
        self.opset = opset
        self.nodes, self.inputs, self.initializers, self.feeds = [], [], [], {}

    def input(self, array, dims=None):
        name = f"x{len(self.inputs)}"
        self.feeds[name] = array = np.asarray(array)
        self.inputs.append(helper.make_tensor_value_info(name, type_code(array.dtype), dims or array.shape))
        return name

    def weight(self, array):
        self.initializers.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.initializers)}"))
        return self.initializers[-1].name

    def name_of(self, operand):
        """An array becomes an input; a Weight, or integers as an int or a list, an initializer. None is absent."""
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, Weight):
            return self.weight(operand.array)
        if isinstance(operand, int | list):
            return self.weight(np.array(operand, np.int64))
        return self.input(operand)

    def add(self, operator, *operands, outputs=1, **attributes):
        """Returns the name of the one output, or a list of several."""
        name = f"n{len(self.nodes)}"
        results = [f"{name}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, list(map(self.name_of, operands)), results, name, **attributes))
        return results[0] if outputs == 1 else results

    def model(self, outputs=None):
        """By default the outputs are the last node's."""
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ports, self.initializers)
        versions = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def runs(self, *more_feeds):
        """The graph's own feeds, and then one for each further list of inputs."""
        return [self.feeds, *(dict(zip(self.feeds, arrays, strict=True)) for arrays in more_feeds)]

    def session(self, target="reference", outputs=None, **options):
        return tegula.InferenceSession(self.model(outputs).SerializeToString(), target=target, **options)


def single(operator, *operands, opset=18, **attributes):
    graph = Graph(opset)
    graph.add(operator, *operands, **attributes)
    return graph


def walk(nodes):
    """The nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from walk(attribute.g.node)


@lru_cache(maxsize=1)
def onnx_runtime_session(source):
    """Opening a model costs more than running it, and the next run is often of the same one."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(source, options)


def onnx_runtime(model, feeds):
    return onnx_runtime_session(model.SerializeToString()).run(None, feeds)


def onnx_reference(model, feeds, new_ops=None):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model, new_ops=new_ops).run(None, feeds)


def assert_close(found, expected, label="", tolerance=None):
    """`tolerance` is absolute, and replaces the one of the type."""
    expected = np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), label
    if expected.dtype not in TOLERANCES:
        np.testing.assert_array_equal(found, expected, label)
        return
    wide = expected.astype(np.float64)
    if tolerance is None:
        tolerance = TOLERANCES[expected.dtype] * np.abs(wide[np.isfinite(wide)]).max(initial=1)
    np.testing.assert_allclose(found.astype(np.float64), wide, rtol=0, atol=tolerance, err_msg=label)


def assert_near_in_norm(found, expected, bound):
    """`bound` is on the relative error in L2."""
    assert found.shape == expected.shape
    assert np.linalg.norm(found - expected) <= bound * np.linalg.norm(expected)


def check(graph, *more_feeds, outputs=None, oracle=onnx_runtime):
    """Compiles once for each target, and runs on the graph's own inputs and then on each further list of them."""
    runs = graph.runs(*more_feeds)
    answers = [oracle(graph.model(outputs), feeds) for feeds in runs]
    for target in TARGETS:
        session = graph.session(target, outputs)
        for feeds, expected in zip(runs, answers, strict=True):
            for found, wanted in zip(session.run(None, feeds), expected, strict=True):
                assert_close(found, wanted, target)


def check_target(graph, target, *more_feeds, outputs=None, against="reference", tolerance=None, **options):
    """Compares one target, opened with `options`, with another."""
    session, other = graph.session(target, outputs, **options), graph.session(against, outputs)
    for feeds in graph.runs(*more_feeds):
        for found, expected in zip(session.run(None, feeds), other.run(None, feeds), strict=True):
            assert_close(found, expected, str([array.shape for array in feeds.values()]), tolerance)


def check_in_norm(graph, *more_shapes, bound, cpu=None):
    """Compares the CPU with ONNX Runtime on a graph of one input and one output, also at each further shape."""
    session = graph.session("cpu", cpu=cpu)
    for feeds in graph.runs(*([floats(*shape)] for shape in more_shapes)):
        [found], [expected] = session.run(None, feeds), onnx_runtime(graph.model(), feeds)
        assert_near_in_norm(found, expected, bound)


def check_equals(graph, *expected):
    check(graph, oracle=lambda model, feeds: expected)


def check_sizes(operator, operands, dims, *sizes, opset=18, oracle=onnx_runtime, **keywords):
    """`operands` gives the inputs for each of `sizes`, and `dims` their declared shapes, or None for the rest."""
    graph = Graph(opset)
    arrays = [operands(*size) for size in sizes]
    names = [
        array if shape is None else graph.input(array, shape) for array, shape in zip(arrays[0], dims, strict=True)
    ]
    graph.add(operator, *names, **keywords)
    more = [[array for array, shape in zip(run, dims, strict=True) if shape is not None] for run in arrays[1:]]
    check(graph, *more, oracle=oracle)


def expect_failure(graph, message):
    for target in TARGETS:
        with pytest.raises(tegula.Error, match=message):
            graph.session(target).run(None, graph.feeds)
