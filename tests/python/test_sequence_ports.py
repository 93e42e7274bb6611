"""Sequences and optionals as inputs and outputs, through Python and the command."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tegula
from graph_texts import assert_same
from graphs import TARGETS, assert_close, floats
from sequence_models import ANY_TENSOR, TENSOR, TYPES, identities, model_of


@pytest.mark.parametrize("target", TARGETS)
def test_values_come_back_as_they_went_in(target):
    session = tegula.InferenceSession(identities().SerializeToString(), target=target)
    pair = [floats(3, 2), floats(0, 2), floats(1, 2)]
    for values in [
        [[floats(2), floats(), floats(1, 2, 3)], pair, floats(4, 2), pair],
        [[], [], None, None],
        [[floats(0)], pair[1:2], floats(0, 2), []],
    ]:
        for found, expected in zip(session.run(None, dict(zip(TYPES, values, strict=True))), values, strict=True):
            assert_same(found, expected)
    found = session.run(["both_out", "sequence_out", "optional_out", "sequence_out"], {"any": (), "sequence": pair})
    for each, expected in zip(found, [None, pair, None, pair], strict=True):
        assert_same(each, expected)


def test_types_are_spelled_as_in_onnx_runtime():
    source = identities().SerializeToString()
    ours, theirs = tegula.InferenceSession(source), onnxruntime.InferenceSession(source)
    for get in ("get_inputs", "get_outputs"):
        assert [port.type for port in getattr(ours, get)()] == [port.type for port in getattr(theirs, get)()]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (floats(2, 2), 'input "sequence": expected a sequence, found f32'),
        ([floats(2, 2), floats(2, 2, dtype="f8")], 'input "sequence": expected type f32, found f64'),
        (None, 'input "sequence": expected'),
    ],
)
def test_a_bad_sequence_is_refused(value, message):
    with pytest.raises(tegula.InvalidArgument, match=message):
        tegula.InferenceSession(identities().SerializeToString()).run(None, {"any": [], "sequence": value})


def test_an_intermediate_value_may_be_a_sequence():
    nodes = [
        helper.make_node("SequenceConstruct", ["x", "x"], ["twice"]),
        helper.make_node("ConcatFromSequence", ["twice"], ["y"], axis=0),
    ]
    session = tegula.InferenceSession(model_of(nodes, {"x": TENSOR}, {"y": ANY_TENSOR}).SerializeToString())
    assert_same(session.run(["twice"], {"x": floats(3, 2)})[0], [floats(3, 2)] * 2)


def test_the_command_reads_and_writes_them(cli, tmp_path):
    onnx.save(identities(), tmp_path / "model.onnx")
    (tmp_path / "any.pb").write_bytes(numpy_helper.from_list([floats(3), floats(1, 2)]).SerializeToString())
    (tmp_path / "none.pb").write_bytes(numpy_helper.from_optional(None).SerializeToString())
    np.save(tmp_path / "a.npy", floats(1, 2))
    inputs = [f"--input={each}" for each in ["any=any.pb", "sequence=a.npy", "both=none.pb", "sequence=a.npy"]]
    lines = cli("run", "model.onnx", *inputs, "--output-dir", "out").stdout.splitlines()
    assert {"any_out: sequence of 2", "sequence_out: sequence of 2", "optional_out: none", "both_out: none"} < {*lines}
    assert_close(np.load(tmp_path / "out/any_out.1.npy"), floats(1, 2))
    assert "both: optional sequence of f32[n, 2]" in cli("inspect", "model.onnx").stdout
    assert cli("compare", "model.onnx", *inputs).stdout == "cpu agrees with reference on 4 values\n"
    (tmp_path / "any.pb").write_bytes(numpy_helper.from_array(floats(3)).SerializeToString())
    assert "any.pb: expected an ONNX sequence of tensors" in cli("run", "model.onnx", *inputs, status=1).stderr


def test_check_tells_a_wrong_sequence_from_a_refusal(cli, tmp_path):
    values = [floats(1, 2), floats(2, 2)]
    cases = {"good": values, "short": values[:1], "other": [values[0], -values[1]], "unknown": values}
    for name, expected in cases.items():
        (data := tmp_path / name / "test_data_set_0").mkdir(parents=True)
        node = helper.make_node("Unknown" if name == "unknown" else "Identity", ["x"], ["y"])
        onnx.save(model_of([node], {"x": TYPES["both"]}, {"y": TYPES["both"]}), tmp_path / name / "model.onnx")
        for file, value in [("input_0.pb", values), ("output_0.pb", expected)]:
            optional = helper.make_optional("", onnx.OptionalProto.SEQUENCE, numpy_helper.from_list(value))
            (data / file).write_bytes(optional.SerializeToString())
    result = cli("check", ".", status=1)
    assert result.stdout.splitlines()[1:] == [
        "FAIL ./other: wrong",
        "FAIL ./short: wrong",
        "FAIL ./unknown: refused",
        "1 passed, 3 failed",
    ]
    for message in [
        "tensor 1 of the sequence: 4 of 4",
        "expected sequence[1], found sequence[2]",
        "2 wrong, 1 refused",
    ]:
        assert message in result.stderr
