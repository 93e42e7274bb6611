"""Models in ONNX's text form, which suits subgraphs and functions."""

import numpy as np
import onnx.parser
import pytest

import tegula
from graphs import TARGETS, assert_close, onnx_runtime


def parse(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')


def open_model(model, target="reference"):
    return tegula.InferenceSession(model.SerializeToString(), target=target)


def feed(model, run):
    """Integers and bools become tensors of rank 0."""
    values = [np.array(value) if isinstance(value, int) else value for value in run]
    return {port.name: value for port, value in zip(model.graph.input, values, strict=True)}


def assert_same(found, expected, label=""):
    if expected is None:
        assert found is None, label
    elif isinstance(expected, list):
        assert isinstance(found, list), label
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, label)
    else:
        assert isinstance(found, np.ndarray), label
        assert_close(found, expected, label)


def agree(model, *runs, oracle=onnx_runtime):
    """Each run lists the inputs. One session of each target serves them all."""
    feeds = [feed(model, run) for run in runs]
    answers = [list(oracle(model, inputs)) for inputs in feeds]
    for target in TARGETS:
        session = open_model(model, target)
        for number, (inputs, expected) in enumerate(zip(feeds, answers, strict=True)):
            assert_same(session.run(None, inputs), expected, f"run {number} on {target}")


def fails(model, run, message):
    for target in TARGETS:
        session = open_model(model, target)
        with pytest.raises(tegula.Error, match=message):
            session.run(None, feed(model, run))


def refused(model, message):
    with pytest.raises(tegula.InvalidModel, match=message):
        open_model(model)
