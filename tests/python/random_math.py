"""Proposals for elementwise operators, reductions and running sums."""

import math

import numpy as np

from graphs import onnx_reference, type_code
from random_graph import BOOL, DISCONTINUOUS, I32, I64, is_float, need, proposes
from random_nodes import any_axis, bounded, need_floats, partner, positive, scalar, some_axes


@proposes("Abs Neg Relu Identity Not BitwiseNot Dropout")
def exact_unary(g, x, operator):
    need(operator != "Abs" or x.magnitude < 128 or is_float(x.dtype))
    g.add(operator, x)


@proposes("Sigmoid Tanh Erf HardSwish Softplus Softsign Mish Atan Asinh Sin Cos com.microsoft.Gelu")
def smooth(g, x, operator):
    need(is_float(x.dtype))
    g.add(operator, x, rounds=1, gain=1.5)


@proposes("LeakyRelu Elu Celu Selu HardSigmoid Swish Gelu com.microsoft.QuickGelu")
def activation_with_attributes(g, x, operator):
    attributes = {"alpha": g.maybe(0.5), "beta": g.maybe(0.25), "gamma": g.maybe(1.25), "approximate": g.maybe("tanh")}
    g.add(operator, x, rounds=1, gain=2, **attributes)


@proposes("Exp Expm1 Sinh Cosh")
def growing(g, x, operator):
    need(x.magnitude < 6)
    g.add(operator, x, rounds=1, gain=math.exp(x.magnitude))


@proposes("Log Log1p Sqrt Reciprocal")
def of_positive(g, x, operator):
    g.add(operator, positive(g, x), rounds=1, gain=4)


@proposes("Acosh")
def of_more_than_one(g, x, operator):
    g.add(operator, g.add("Add", positive(g, x), scalar(g, x, 1), rounds=1), rounds=1)


@proposes("Asin Acos Atanh Tan")
def of_less_than_one(g, x, operator):
    g.add(operator, bounded(g, x), rounds=1, gain=2.5)


@proposes("Ceil Floor Round Sign ThresholdedRelu")
def step(g, x, operator):
    g.add(operator, x, alpha=g.maybe(0.5), gain=DISCONTINUOUS)


@proposes("Shrink")
def shrink(g, x, operator):
    need(is_float(x.dtype))
    g.add(operator, x, bias=g.maybe(0.25), lambd=g.maybe(1.0), rounds=1, gain=DISCONTINUOUS)


@proposes("IsNaN IsInf")
def classify(g, x, operator):
    need(is_float(x.dtype) and not x.error)
    quotient = g.emit("Div", g.add("Round", x), g.add("Round", partner(g, x), gain=DISCONTINUOUS))
    g.settle(g.emit(operator, quotient, detect_negative=g.flag(), detect_positive=g.flag()), oracle=onnx_reference)


@proposes("Clip")
def clip(g, x, operator):
    need(x.dtype != BOOL and (g.opset >= 11 or is_float(x.dtype)))
    g.add(operator, x, min=g.maybe(np.zeros((), x.dtype)), max=g.maybe(np.full((), 2, x.dtype)))


@proposes("Add Sub Mul And Or Xor BitwiseAnd BitwiseOr BitwiseXor")
def binary(g, x, operator):
    y = partner(g, x)
    g.add(
        operator, *g.random.sample([x, y], 2), rounds=1, gain=max(x.magnitude, y.magnitude) if operator == "Mul" else 1
    )


@proposes("Min Max Sum Mean")
def variadic(g, x, operator):
    others = [partner(g, x) for _ in range(g.choose(0, 1, 1, 1, 2))]
    g.add(operator, x, *others, rounds=operator in ("Sum", "Mean"))


@proposes("PRelu")
def prelu(g, x, operator):
    slope = g.operand([g.choose(extent, 1) for extent in x.extents[g.random.randint(0, x.rank) :]], x.dtype)
    g.add(operator, x, slope, rounds=1, gain=slope.magnitude)


@proposes("Div Mod")
def divide(g, x, operator):
    need(x.dtype != BOOL)
    y = g.uniform(g.choose([], x.extents[-1:]), *g.choose((1, 8), (1, 8) if x.dtype.kind == "u" else (-7, -1)), x.dtype)
    fmod = int(is_float(x.dtype) or g.flag())
    g.add(operator, x, y, fmod=fmod, rounds=1, gain=DISCONTINUOUS if operator == "Mod" else 1)


@proposes("Pow")
def power(g, x, operator):
    if is_float(x.dtype) and g.chance(0.5):
        base = positive(g, x)
        g.add(operator, base, g.uniform(x.extents[-1:], -2, 2, x.dtype), rounds=2, gain=16 * base.magnitude)
    else:
        need(x.dtype != BOOL and x.magnitude < 100)
        g.add(operator, x, scalar(g, x, g.choose(0, 1, 2, 2, 3)), rounds=1, gain=3 * x.magnitude**2)


@proposes("SwiGLU GeGLU")
def gated(g, x, operator):
    y = g.operand(x.extents, x.dtype)
    g.add(operator, x, y, alpha=g.maybe(0.5), approximate=g.maybe("tanh"), rounds=2, gain=2 * y.magnitude)


@proposes("BitShift")
def shift(g, x, operator):
    need(x.dtype.kind in "iu")
    amounts = g.uniform(x.extents[-1:], 0, 8, x.dtype)
    g.settle(g.emit(operator, x, amounts, direction=g.choose("LEFT", "RIGHT")), oracle=onnx_reference)


@proposes("BitCast")
def bit_cast(g, x, operator):
    need(x.dtype != BOOL and x.dtype.itemsize <= 2)
    g.settle(
        g.emit(operator, x, to=type_code(f"{g.choose('i', 'u')}{x.dtype.itemsize}")),
        gain=DISCONTINUOUS,
        oracle=onnx_reference,
    )


@proposes("Less LessOrEqual Greater GreaterOrEqual Equal")
def compare(g, x, operator):
    return g.add(operator, x, partner(g, x))


def mask(g, x):
    return g.operand(x.extents[-1:], BOOL) if x.error else compare(g, x, g.choose("Less", "Greater", "Equal"))


@proposes("Where")
def where(g, x, operator):
    need(x.dtype != BOOL)
    g.add(operator, mask(g, x), x, partner(g, x))


def reduction(g, x):
    """Chooses the axes, and counts the elements that go into one result in each run."""
    axes = some_axes(g, x) if g.chance(0.85) else None
    counts = [math.prod(array.shape[axis] for axis in axes) if axes else array.size for array in x.arrays]
    return {"axes": axes, "keepdims": g.flag()}, counts


@proposes("ReduceMax ReduceMin ReduceMean")
def reduce_to_one_like_them(g, x, operator):
    attributes, counts = reduction(g, x)
    need(not x.is_empty and (is_float(x.dtype) or operator != "ReduceMean"))
    g.add(operator, x, rounds=(operator == "ReduceMean") * max(1, max(counts) / 200), **attributes)


@proposes("ReduceSum ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp")
def reduce_by_adding(g, x, operator):
    need(is_float(x.dtype) or (x.dtype.kind == "i" and operator in ("ReduceSum", "ReduceL1", "ReduceSumSquare")))
    x = positive(g, x) if operator == "ReduceLogSum" else x
    attributes, counts = reduction(g, x)
    # The errors of a long sum follow its partial sums, which can be far larger than its result.
    need(max(counts) <= 200 or not is_float(x.dtype))
    need(not x.is_empty or operator == "ReduceSum")
    gain = max(counts) * 2 * (x.magnitude if operator == "ReduceSumSquare" else 1)
    g.add(operator, x, rounds=1, gain=gain, **attributes)


@proposes("ReduceProd")
def product(g, x, operator):
    x = bounded(g, x) if is_float(x.dtype) else x
    attributes, counts = reduction(g, x)
    need(not x.is_empty and (is_float(x.dtype) or max(counts) * math.log2(x.magnitude) < 30))
    g.add(operator, x, rounds=1, gain=4, **attributes)


@proposes("CumSum CumProd")
def running(g, x, operator):
    x, axis = bounded(g, x) if operator == "CumProd" else x, any_axis(g, x)
    length = max(x.extents[axis])
    need(length <= 200)
    attributes = {"exclusive": g.flag(), "reverse": g.flag()}
    g.add(operator, x, axis=np.array(axis, g.choose(I32, I64)), rounds=2, gain=length, **attributes)


@proposes("LogCumSumExp")
def running_log_sum(g, x, operator):
    g.add(operator, x, axis=any_axis(g, x), rounds=4)


@proposes("Det")
def determinant(g, x, operator):
    need_floats(x)
    need(x.rank >= 2)
    size = min(*x.extents[-1], *x.extents[-2], 4)
    square = g.add("Slice", bounded(g, x), starts=[0, 0], ends=[size, size], axes=[-2, -1])
    g.add(operator, square, rounds=4, gain=40)
