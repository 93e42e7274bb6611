"""The suite's networks with the same weights, at a larger batch or with symbolic sizes."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench import networks
from bench.tensors import Feeds
from bench.tracing import export_network


class Unmasked(nn.Module):
    """Stands in for a network whose mask is a constant of one size."""

    def __init__(self, wrapper: networks.FirstOutput) -> None:
        super().__init__()
        self.network = wrapper.network
        self.options = wrapper.options

    def forward(self, input_ids: Tensor) -> Any:
        return self.network(input_ids, **self.options | {"attention_mask": torch.ones_like(input_ids)})[0]


def resizable_network(name: str) -> networks.Network:
    network, feeds = networks.seeded_network(name)
    has_fixed_mask = isinstance(network, networks.FirstOutput) and "attention_mask" in network.options
    return Unmasked(network) if has_fixed_mask else network, feeds


def axis_names(name: str, feeds: Feeds) -> tuple[str, ...]:
    """Of the leading axes, which are those that users leave open."""
    if name == "lstm":
        return "length", "batch"
    return ("batch", "length") if "input_ids" in feeds else ("batch",)


def batched(name: str, feeds: Feeds, batch: int) -> Feeds:
    """Each sample is the first one rotated, so that no two are equal."""
    axis = axis_names(name, feeds).index("batch")
    return {
        key: np.concatenate([np.roll(array, shift, axis=-1) for shift in range(batch)], axis)
        for key, array in feeds.items()
    }


def write_batched(name: str, path: Path, batch: int) -> Feeds:
    network, feeds = resizable_network(name)
    feeds = batched(name, feeds, batch)
    export_network(network, feeds, path)
    return feeds


def write_symbolic(name: str, path: Path) -> Feeds:
    network, feeds = resizable_network(name)
    axes = {key: dict(enumerate(axis_names(name, feeds))) for key in feeds}
    export_network(network, batched(name, feeds, 2), path, axes)  # The tracer may take a size of 1 for a broadcast.
    return feeds
