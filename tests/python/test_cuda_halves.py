"""Arithmetic on f16 and bf16, which takes other instructions than that on f32."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import tegula
from graphs import single

TYPES = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
ARCHITECTURES = pytest.mark.parametrize("cpu", ["sm_80", "sm_90"])


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


def places_apart(operator, exact, cpu, *operands):
    model = single(operator, *operands).model().SerializeToString()
    session = tegula.InferenceSession(model, target="cuda-emulated", cpu=cpu)
    [found] = session.run(None, {port.name: each for port, each in zip(session.get_inputs(), operands, strict=True)})
    with np.errstate(all="ignore"):
        expected = exact(*(each.astype(np.float64) for each in operands)).astype(found.dtype)
        are_nan = np.isnan(found.astype(np.float32)) & np.isnan(expected.astype(np.float32))
    return np.where(are_nan, 0, abs(found.view(np.uint16).astype(int) - expected.view(np.uint16)))


@TYPES
@pytest.mark.parametrize(("operator", "exact"), [("Exp", np.exp), ("Sigmoid", special.expit), ("Tanh", np.tanh)])
def test_functions_are_nearly_always_rounded_correctly(operator, exact, dtype):
    apart = places_apart(operator, exact, "sm_80", every_value(dtype))
    assert apart.max() <= 1
    assert np.count_nonzero(apart) < 20


@TYPES
@ARCHITECTURES
@pytest.mark.parametrize(
    ("operator", "exact"), [("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply), ("Div", np.divide)]
)
def test_arithmetic_is_rounded_correctly(operator, exact, dtype, cpu):
    left = every_value(dtype)[:-3]
    right = np.random.default_rng(0).permutation(left)
    assert not places_apart(operator, exact, cpu, left, right).any()


@TYPES
@ARCHITECTURES
@pytest.mark.parametrize(("operator", "exact"), [("Min", np.minimum), ("Max", np.maximum)])
def test_extrema_keep_nan(operator, exact, dtype, cpu):
    left = every_value(dtype)[1::7]
    assert not places_apart(operator, exact, cpu, left, left[::-1].copy()).any()
