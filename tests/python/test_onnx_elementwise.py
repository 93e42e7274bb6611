"""Elementwise operators, against ONNX Runtime or, where it has no kernel, onnx.reference or NumPy."""

import itertools

import numpy as np
import pytest

import tegula
from graphs import BFLOAT16, Graph, Weight, check, check_equals, floats, integers, onnx_reference, single, type_code
from small_models import DTYPES

NUMBERS = DTYPES[1:]
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, 2.5, -2.5], np.float32)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_arithmetic_and_comparisons_in_every_type(dtype):
    graph = Graph()
    left = graph.input(integers(3, 1, 19, low=0, high=100, dtype=dtype))
    right = graph.input(integers(2, 19, low=1, high=100, dtype=dtype))
    operators = ["Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
    check(graph, outputs=[graph.add(operator, left, right) for operator in operators], oracle=onnx_reference)


@pytest.mark.parametrize(
    "operator, attributes",
    [
        *((name, {}) for name in ["Abs", "Neg", "Ceil", "Floor", "Round", "Sign", "Exp", "Erf", "Tanh", "Sigmoid"]),
        *((name, {}) for name in ["Relu", "Elu", "Selu", "Celu", "LeakyRelu", "ThresholdedRelu", "HardSigmoid"]),
        *((name, {}) for name in ["HardSwish", "Softplus", "Softsign", "Mish", "Gelu", "Identity"]),
        *((name, {"alpha": 0.3}) for name in ["Elu", "Celu", "LeakyRelu", "ThresholdedRelu"]),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}),
        ("HardSigmoid", {"alpha": 0.4, "beta": 0.1}),
        ("Gelu", {"approximate": "tanh"}),
    ],
)
def test_unary(operator, attributes):
    check(single(operator, 2 * floats(3, 37), opset=21, **attributes))


@pytest.mark.parametrize("operator", ["Sqrt", "Log", "Reciprocal", "Relu", "Round", "IsNaN", "IsInf"])
def test_unary_on_special_values(operator):
    check(single(operator, SPECIAL), oracle=onnx_reference)


@pytest.mark.parametrize("operator", ["Min", "Max"])
def test_extremes_propagate_nan(operator):
    check(single(operator, SPECIAL, SPECIAL[:, None]), oracle=onnx_reference)


def test_softplus_keeps_tiny_results():
    graph = single("Softplus", np.array([-80, -30, -10, 200], np.float32))
    np.testing.assert_allclose(graph.session().run(None, graph.feeds)[0], np.logaddexp(0, graph.feeds["x0"]), rtol=1e-6)


@pytest.mark.parametrize("operator", ["Sum", "Mean", "Min", "Max"])
@pytest.mark.parametrize("count", [1, 3])
def test_variadic(operator, count):
    check(single(operator, *[floats(2, 1, 5), floats(3, 1), floats(5)][:count]))


def test_logic():
    graph = Graph()
    left, right = graph.input(floats(5, 1) > 0), graph.input(floats(7) > 0)
    outputs = [graph.add(operator, left, right) for operator in ["And", "Or", "Xor", "Equal"]]
    check(graph, outputs=[*outputs, graph.add("Not", left), graph.add("Where", left, floats(7), floats(2, 1, 1))])


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_cast_to_every_type(source):
    graph = Graph(19)
    values = np.array([0, 0.5, 1, 2.75, 100]).astype(source)
    name = graph.input(values)
    outputs = [graph.add("Cast", name, to=type_code(dtype)) for dtype in DTYPES]
    check(graph, outputs=outputs, oracle=lambda *_: [values.astype(np.float64).astype(dtype) for dtype in DTYPES])


def test_cast_wraps_integers():
    check(single("CastLike", np.array([200, -129, 1 << 40]), np.zeros(0, np.int8)))


@pytest.mark.parametrize("dtype, fmod", [("i4", 0), ("i4", 1), ("i8", 0), ("f4", 1)])
def test_mod_signs(dtype, fmod):
    check(single("Mod", np.arange(-7, 8, dtype=dtype), np.array([[3], [-3]], dtype), fmod=fmod))


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, 0.5, -0.5, -1, -2, 1.7])
@pytest.mark.parametrize("wrap", [Weight, np.asarray], ids=["constant", "input"])
def test_pow(exponent, wrap):
    check(single("Pow", floats(21), wrap(np.array([[exponent]], np.float32))))


def test_pow_of_mixed_types():
    check(single("Pow", floats(7), integers(7, low=-2, high=3)))
    check(single("Pow", np.array([9, 4, 2, 10]), np.array([0.5, 3, 1.5, 2], np.float32)))


def test_integer_pow_is_exact():
    base, exponent = np.array([3, -1, -1, 1, 0, 0, 2, -2, -1]), np.array([39, 65, 64, -5, 64, 0, -1, 3, -3])
    check_equals(single("Pow", base, exponent), [3**39, -1, 1, 1, 0, 1, 0, -8, -1])


@pytest.mark.parametrize("low, high", [*itertools.product([None, -0.5], [None, 0.25]), (1.0, -1.0)])
def test_clip(low, high):
    bounds = [None if bound is None else np.float32(bound) for bound in (low, high)]
    check(single("Clip", floats(40), *bounds, opset=13))
    check(single("Clip", floats(40), *(Weight(bound) if bound else None for bound in bounds), opset=11))
    check_equals(single("Clip", floats(40), min=low, max=high, opset=7), np.clip(floats(40), low or -9, high or 9))


def test_prelu():
    check(single("PRelu", floats(2, 3, 5), Weight(floats(3, 1))))


@pytest.mark.parametrize("opset", [7, 10, 13])
def test_dropout_keeps_everything(opset):
    mask = np.ones(5, np.float32 if opset < 10 else bool)
    check_equals(single("Dropout", floats(5), outputs=2, opset=opset), floats(5), mask)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16], ids=["f16", "bf16"])
def test_activations_on_narrow_floats_round_once(dtype):
    values = floats(200, dtype=dtype)
    wide = values.astype(np.float32)
    graph = single("Softsign", values, opset=22)
    np.testing.assert_array_equal(graph.session().run(None, graph.feeds)[0], (wide / (1 + abs(wide))).astype(dtype))


def test_two_symbolic_extents_broadcast_when_either_is_one():
    graph = Graph()
    left, right = graph.input(floats(3, 2), ["n", 2]), graph.input(floats(3, 1), ["m", 1])
    graph.add("Sub", graph.add("Mul", graph.add("Add", left, right), left), right)
    check(graph, *([floats(n, 2), floats(m, 1)] for n, m in [(1, 4), (4, 1), (1, 1), (0, 1), (1, 0)]))
    with pytest.raises(tegula.Error, match=r'node "n0".*broadcast, found \[n, 2\] and \[m, 1\]'):
        graph.session().run(None, {"x0": floats(2, 2), "x1": floats(3, 1)})


def test_a_symbolic_extent_broadcasts_to_a_fixed_one():
    graph = Graph()
    graph.add("Add", graph.input(floats(5), ["n"]), Weight(floats(2, 5)))
    check(graph, [floats(1)])


def test_a_long_chain_over_unnamed_dimensions_stays_simple():
    graph = Graph()
    operands = [graph.input(floats(3, seed=seed), [None]) for seed in range(3)]
    result = operands[0]
    for i in range(200):
        result = graph.add("Max", result, operands[i % 3])
    check(graph, [floats(1), floats(4), floats(1)])


def test_attributes_of_tools_are_ignored():
    check(single("Relu", floats(3), __origin="a tool"))
