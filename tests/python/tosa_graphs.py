"""Writes TOSA graphs as MLIR text, and runs them with tegula and with Arm's reference model."""

import importlib.util
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import tegula

NUMPY_TYPES = {"i1": bool, "i8": np.int8, "i16": np.int16, "i32": np.int32, "f16": np.float16, "f32": np.float32}


def is_float(element):
    return not element.startswith("i")


def limits(element):
    half = 1 << int(element[1:]) - 1
    return -half, half - 1


def tensor_type(element, shape):
    return "tensor<" + "".join(f"{extent}x" for extent in shape) + element + ">"


def array(values, element="i64"):
    return f"array<{element}: {', '.join(map(str, values))}>"


def keyword(enumeration, name):
    return f"#tosa.{enumeration}<{name}>"


@dataclass(frozen=True)
class Tensor:
    name: str
    element: str
    shape: tuple

    @property
    def type(self):
        return f"!tosa.shape<{self.shape[0]}>" if self.element == "index" else tensor_type(self.element, self.shape)


class Graph:
    """One function, with data for its inputs."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.declarations, self.lines, self.inputs, self.outputs = [], [], [], []
        self.data = []
        self.count = 0

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def integers(self, count, low, high):
        return tuple(self.integer(low, high) for _ in range(count))

    def values(self, element, shape, bounds=None):
        if element == "i1":
            return self.random.random(shape) < 0.5
        if is_float(element):
            return self.random.uniform(*(bounds or (-4, 4)), shape)
        low, high = bounds or limits(element)
        # Extremes show mistakes in widths and in saturation.
        extremes = self.random.choice([low, high, min(max(0, low), high)], shape)
        return np.where(self.random.random(shape) < 0.15, extremes, self.random.integers(low, high + 1, shape))

    def fresh(self, element, shape):
        self.count += 1
        return Tensor(f"%v{self.count}", element, tuple(shape))

    def input(self, element, shape, bounds=None, values=None):
        """Types that NumPy lacks come in as f32."""
        values = self.values(element, shape, bounds) if values is None else values
        stored = element if element in NUMPY_TYPES else "f32"
        self.inputs.append(self.fresh(stored, shape))
        self.data.append(np.asarray(values).astype(NUMPY_TYPES[stored]))
        return self.cast(self.inputs[-1], element)

    def constant(self, element, values):
        values = np.asarray(values, float if is_float(element) else int)
        text = json.dumps(values.tolist())
        if is_float(element):
            text = np.array2string(values, separator=",", threshold=values.size, formatter={"all": "{:.6f}".format})
        return self.op(
            "const", [], element, values.shape, values=f"dense<{text}> : {tensor_type(element, values.shape)}"
        )

    def weights(self, element, shape, bounds=None):
        """A constant, or now and then an input."""
        if element in NUMPY_TYPES and self.pick(True, False, False):
            return self.input(element, shape, bounds)
        return self.constant(element, self.values(element, shape, bounds))

    def shape(self, values):
        text = f"dense<{list(values) or ''}> : tensor<{len(values)}xindex>"
        return self.op("const_shape", [], "index", [len(values)], values=text)

    def cast(self, tensor, element):
        return tensor if tensor.element == element else self.op("cast", [tensor], element, tensor.shape)

    def op(self, name, operands, element, shape, /, **attributes):
        return self.ops(name, operands, [self.fresh(element, shape)], **attributes)[0]

    def ops(self, name, operands, results, /, regions=(), **attributes):
        spelled = {key: json.dumps(value) if isinstance(value, bool) else value for key, value in attributes.items()}
        self.lines.append(
            (", ".join(result.name for result in results) + " = " if results else "")
            + f'"tosa.{name}"({", ".join(operand.name for operand in operands)})'
            + (" <{" + ", ".join(f"{key} = {value}" for key, value in spelled.items()) + "}>" if spelled else "")
            + (f" ({', '.join(regions)})" if regions else "")
            + f" : ({types_of(operands)}) -> ({types_of(results)})"
        )
        return results

    def region(self, operands, body):
        """`body` takes the region's arguments, which are like `operands`, and returns what it yields."""
        arguments = [self.fresh(operand.element, operand.shape) for operand in operands]
        outer, self.lines = self.lines, [f"^bb0({parameters(arguments)}):"] if arguments else []
        self.ops("yield", body(*arguments), [])
        inner, self.lines = self.lines, outer
        return "{\n" + "\n".join(inner) + "\n}"

    def output(self, tensor, tolerance=0.0):
        """`tolerance` is a fraction of each element's magnitude, or of 1 if that is more."""
        if is_float(tensor.element) and tensor.element not in NUMPY_TYPES:
            tensor = self.cast(tensor, "f32")
        self.outputs.append((tensor, tolerance))

    def text(self):
        results = [tensor for tensor, _ in self.outputs]
        return "\n".join(
            [
                *self.declarations,
                f"func.func @main({parameters(self.inputs)}) -> ({types_of(results)}) {{",
                *self.lines,
                f"return {', '.join(result.name for result in results)} : {types_of(results)}",
                "}\n",
            ]
        )

    def feed(self):
        return {f"arg{i}": values for i, values in enumerate(self.data)}

    def run(self, target, text=None):
        return tegula.InferenceSession((text or self.text()).encode(), target=target).run(None, self.feed())

    def expect(self, found, expected):
        for (tensor, tolerance), result, wanted in zip(self.outputs, found, expected, strict=True):
            source = next(line for line in self.lines if tensor.name in line.split(" = ")[0].split(", "))
            assert result.shape == tensor.shape, source
            np.testing.assert_allclose(
                result.astype(float), wanted.reshape(tensor.shape).astype(float), tolerance, tolerance, err_msg=source
            )


def types_of(tensors):
    return ", ".join(tensor.type for tensor in tensors)


def parameters(tensors):
    return ", ".join(f"{tensor.name}: {tensor.type}" for tensor in tensors)


def run_tool(name, *arguments, folder):
    """Runs a program of tosa-tools directly: its Python wrapper takes far longer to start than it takes to run."""
    package = importlib.util.find_spec("tosa_tools")
    if not package:
        pytest.skip("tosa-tools is not installed")
    tools = Path(package.submodule_search_locations[0], "bin")
    arguments = [argument.format(tools=tools) for argument in arguments]
    result = subprocess.run(
        [tools / name, *arguments], cwd=folder, env={}, capture_output=True, encoding="utf-8", check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_reference_model(graph, folder):
    (folder / "graph.mlir").write_text(graph.text())
    run_tool("tosa-translate", "--serialize", "graph.mlir", "-o", "graph.tosa", folder=folder)
    description = {"tosa_file": "graph.tosa"}
    for role, prefix, count in ("ifm", "TosaInput", len(graph.inputs)), ("ofm", "TosaOutput", len(graph.outputs)):
        description[f"{role}_name"] = [f"{prefix}_{i}" for i in range(count)]
        description[f"{role}_file"] = [f"{role}{i}.npy" for i in range(count)]
    (folder / "test.json").write_text(json.dumps(description))
    for name, values in zip(description["ifm_file"], graph.data, strict=True):
        np.save(folder / name, values)
    run_tool("tosa_reference_model", "--test_desc=test.json", "--tosa_level=NONE", folder=folder)
    return [np.load(folder / name) for name in description["ofm_file"]]
