"""Seeded random graphs agree between ONNX Runtime, the reference interpreter and generated code.

These seeds feature every operator once. random_cases.py checks any others.
"""

import re
from pathlib import Path

import onnx
import pytest

from graphs import needs_avx2
from random_cases import OPERATORS, featured_operator, make_case
from random_schemas import MICROSOFT

SEEDS = [*range(0, 2 * len(OPERATORS), 2), *range(1, 200, 2)]
DRAW_RANDOM_NUMBERS = "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
WITHOUT_KERNELS = """BiasAdd BiasSoftmax BiasSplitGelu GemmFastGelu GroupNorm NhwcConv QLinearReduceMean
RelativePositionBias SkipGroupNorm"""
NOT_GENERATED = {
    **dict.fromkeys(DRAW_RANDOM_NUMBERS.split(), "no two engines draw the same numbers"),
    **{f"{MICROSOFT}.{name}": "ONNX Runtime has no CPU kernel" for name in WITHOUT_KERNELS.split()},
    "ai.onnx.preview.FlexAttention": "ONNX Runtime has no CPU kernel",
    f"{MICROSOFT}.QLinearSoftmax": "ONNX Runtime's table of exponentials is a code off now and then",
    f"{MICROSOFT}.DynamicQuantizeLSTM": "a rounding that flips in one step changes all that follow",
}


@pytest.fixture(scope="module", params=SEEDS, ids=lambda seed: f"{seed}-{featured_operator(seed) or 'layers'}")
def case(request):
    case = make_case(request.param)
    assert featured_operator(request.param) in {None, *case.operators}
    print(onnx.printer.to_text(case.model.graph)[-4000:])
    return case


def test_reference(case):
    case.check("reference")


def test_cpu_with_the_same_bits_at_any_thread_count(case):
    assert case.check("cpu", threads=1) == case.check("cpu", threads=3)


def test_emulated_gpu(case):
    case.check("cuda-emulated")


@needs_avx2
def test_avx2(case):
    case.check("cpu", cpu="haswell", threads=2)


def test_every_documented_operator_is_generated_or_has_a_reason():
    page = Path(__file__).parents[2].joinpath("docs", "operators.md").read_text()
    listed = page[page.index("<!--") : page.index("<!-- End")]
    documented = set()
    for domain, table in re.findall(r"### (\S+)([^#]*)", listed):
        prefix = "" if domain == "ai.onnx" else f"{domain}."
        documented |= {prefix + name for name in re.findall(r"`(\w+)`", table)}
    assert documented == {*OPERATORS, *NOT_GENERATED}
