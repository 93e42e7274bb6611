"""Writes PyTorch networks as ONNX."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench.tensors import Feeds

OPSET = 18
Axes = Mapping[str, Mapping[int, str]]  # For each input, the names of its dynamic dimensions.


class NamedOutputs(nn.Module):
    """Gives a network of `transformers` positional inputs and a tuple for a result, as the exporters want."""

    def __init__(self, network: nn.Module, input_names: Iterable[str], output_names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.input_names = list(input_names)
        self.output_names = output_names

    def forward(self, *tensors: Tensor) -> Any:
        outputs = self.network(**dict(zip(self.input_names, tensors, strict=True)))
        return tuple(outputs[name] for name in self.output_names)


def export_network(
    network: nn.Module, feeds: Feeds, path: Path, axes: Axes | None = None, exporter: str = "torchscript"
) -> None:
    # The fused attention kernel of that path has no ONNX form.
    torch.backends.mha.set_fastpath_enabled(False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns of every test of a shape that it freezes.
        torch.onnx.export(
            network.eval(),
            tuple(torch.from_numpy(array) for array in feeds.values()),
            str(path),
            input_names=list(feeds),
            output_names=getattr(network, "output_names", ["output"]),
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=exporter == "dynamo",
            verbose=False,
        )
