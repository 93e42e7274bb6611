"""Every node case of the installed onnx package, unmodified, through `tegula.backend`.

A case must pass, unless it needs something that tegula is stated to lack: then it must pass or be refused.
"""

import fcntl
import pickle
import re
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference.op_run import OpRun

import tegula.backend
from graphs import BFLOAT16, TARGETS, onnx_reference, walk

SHARD_COUNT = 8
LEAST_PASSING_SHARE = 0.95
MOST_ELEMENTS_TO_INTERPRET = 1 << 12

ABSENT_DOMAINS = ("ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training")
ABSENT_OPERATORS = ("ImageDecoder", "TfIdfVectorizer")
RANDOM_OPERATORS = ("Bernoulli", "Multinomial", "Random")

# A window that passes the padding, on whose average releases of onnx disagree.
UNDEFINED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    data_sets: list
    rtol: float
    atol: float


def as_value(value):
    if isinstance(value, list | tuple):
        return [as_value(each) for each in value]
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [(c.name, c.model, as_value(c.data_sets), c.rtol, c.atol) for c in collect_testcases(None)]


@pytest.fixture(scope="module")
def cases(request):
    """Computing the expected values takes longer than the tests, so one worker does it, once for each onnx."""
    path = request.config.cache.mkdir("onnx_node_cases") / f"onnx-{onnx.__version__}-numpy-{np.__version__}"
    with path.with_name("lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            path.with_name("partial").write_bytes(pickle.dumps(collect()))
            path.with_name("partial").rename(path)
    return [Case(*fields) for fields in pickle.loads(path.read_bytes())]


def draws_random_numbers(case):
    # Dropout in training is a plain copy only at a ratio of 0.
    is_dropout = "training_dropout" in case.name and "zero_ratio" not in case.name
    return is_dropout or any(node.op_type.startswith(RANDOM_OPERATORS) for node in walk(case.model.graph.node))


def has_strings(value):
    return any(map(has_strings, value)) if isinstance(value, list) else np.asarray(value).dtype.kind in "OSU"


def may_be_refused(case):
    nodes = list(walk(case.model.graph.node))
    return (
        draws_random_numbers(case)
        or any(value is not None and has_strings(value) for data in case.data_sets for side in data for value in side)
        or any(node.domain in ABSENT_DOMAINS or node.op_type in ABSENT_OPERATORS for node in nodes)
        or "training_dropout" in case.name
        or case.name == UNDEFINED
    )


def assert_matches(found, expected, case):
    """As ONNX's runner does, but integers must be equal, and a sequence must have the right length."""
    if expected is None:
        assert found is None
    elif isinstance(expected, list):
        assert isinstance(found, list)
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_matches(*pair, case)
    else:
        expected = np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(found, expected)
        else:
            relative = max(case.rtol, 2**-6) if expected.dtype == BFLOAT16 else case.rtol
            np.testing.assert_allclose(found.astype("f8"), expected.astype("f8"), relative, case.atol)


class Softmax(OpRun):
    """Rounds once, where the reference rounds each step to the input's type."""

    def _run(self, x, axis=-1):
        powers = np.exp(x.astype("f8") - x.max(axis, keepdims=True))
        return ((powers / powers.sum(axis, keepdims=True)).astype(x.dtype),)


def by_reference(model, inputs, new_ops=None):
    feeds = {port.name: value for port, value in zip(model.graph.input, inputs, strict=True)}
    return onnx_reference(model, feeds, new_ops)


def in_double(model, inputs):
    return [by_reference(model, [inputs[0].astype("f8"), *inputs[1:]])[0].astype("f4")]


def in_single(model, inputs):
    return [each.astype("f2") for each in by_reference(model, [x.astype("f4") for x in inputs])]


def wrapped(model, inputs):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.output[0].type.tensor_type.elem_type)
    return [inputs[0].astype("i8").astype(dtype)]


# The package computes its expected results when it is imported. A few are not what the specification asks, to within
# their tolerance, or depend on the releases of NumPy and ml_dtypes. They have other judges, and do not count as passed.
JUDGES = {
    # These hold the rounding errors of an f32 transform, where the exact result is nearer to 0.
    r"test_dft_inverse.*": in_double,
    # These hold the errors of rounding each step to f16.
    r"test_attention_4d(_causal)?_fp16": in_single,
    r"test_attention_4d_causal_fp16_expanded": lambda model, inputs: by_reference(model, inputs, [Softmax]),
    # Out of range, where the result is undefined. ONNX Runtime wraps, and so did ml_dtypes 0.5; 0.7 gives 0.
    r"test_cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?": wrapped,
}


def judge_of(case):
    return next((judge for pattern, judge in JUDGES.items() if re.fullmatch(pattern, case.name)), None)


def failure_of(case, target):
    try:
        prepared = tegula.backend.prepare(case.model, target=target, threads=1)
        for inputs, outputs in case.data_sets:
            found = list(prepared.run(inputs))
            if draws_random_numbers(case):
                assert [(each.dtype, each.shape) for each in found] == [(each.dtype, each.shape) for each in outputs]
            else:
                assert_matches(found, judge(case.model, inputs) if (judge := judge_of(case)) else outputs, case)
    except tegula.Error as error:
        return None if may_be_refused(case) else f"refused: {error}"
    except AssertionError as error:
        return f"wrong: {error}"
    return None


def is_small(case):
    return all(np.size(value) <= MOST_ELEMENTS_TO_INTERPRET for value in case.data_sets[0][0] if hasattr(value, "size"))


def assert_none_fails(cases, target):
    chosen = [case for case in cases if target == "cpu" or is_small(case)]
    failures = [f"{case.name}: {failure}" for case in chosen if (failure := failure_of(case, target))]
    assert chosen
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shard", range(SHARD_COUNT))
def test_no_case_is_wrong_or_refused_without_reason(cases, shard, target):
    assert_none_fails(cases[shard::SHARD_COUNT], target)


def test_the_cases_that_must_pass_are_nearly_all(cases):
    counted = [case for case in cases if not draws_random_numbers(case)]
    passing = [case for case in counted if not may_be_refused(case) and not judge_of(case)]
    print(f"{len(passing)} of {len(counted)} must give their stored results")
    assert len(passing) >= LEAST_PASSING_SHARE * len(counted)
