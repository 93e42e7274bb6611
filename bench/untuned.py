"""Networks that are timed and never profiled or tuned on: they show what the compiler does for a model it has not met.

They differ from the suite in architecture, and most have odd sizes or a batch above 1.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

from bench import inputs
from bench.networks import Network, with_first_output


def from_torchvision(name: str, *shape: int) -> Network:
    return torchvision.models.get_model(name, weights=None), {"input": inputs.normal(shape)}


def from_timm(name: str, *shape: int, **options: Any) -> Network:
    return timm.create_model(name, **options), {"input": inputs.normal(shape)}


def double_convolution(channels: int, filters: int) -> nn.Module:
    layers = [
        (nn.Conv2d(each, filters, 3, padding=1), nn.BatchNorm2d(filters), nn.ReLU()) for each in (channels, filters)
    ]
    return nn.Sequential(*layers[0], *layers[1])


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.stem, self.head = double_convolution(3, widths[0]), nn.Conv2d(widths[0], classes, 1)
        self.down = nn.ModuleList(double_convolution(narrow, wide) for narrow, wide in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(double_convolution(2 * width, width) for width in widths[-2::-1])

    def forward(self, image: Tensor) -> Any:
        skipped = [self.stem(image)]
        for down in self.down:
            skipped.append(down(nn.functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skipped.pop(), up(x)], dim=1))
        return self.head(x)


def unet() -> Network:
    return UNet((24, 48, 96, 192), classes=5), {"input": inputs.normal((1, 3, 120, 168))}


def distilbert() -> Network:
    network = transformers.DistilBertModel(transformers.DistilBertConfig())
    return with_first_output(network, inputs.bert_inputs(75, [75, 41]))


def electra_small() -> Network:
    network = transformers.ElectraModel(transformers.ElectraConfig())
    return with_first_output(network, inputs.bert_inputs(53, [53, 50, 17, 32]))


def clip_text() -> Network:
    network = transformers.CLIPTextModel(transformers.CLIPTextConfig())
    return with_first_output(network, inputs.bert_inputs(77))


def gru() -> Network:
    network = nn.GRU(80, 200, num_layers=2, bidirectional=True)
    return with_first_output(network, {"input": inputs.normal((75, 4, 80))})


BUILDERS: dict[str, Callable[[], Network]] = {
    "resnet34_2x199": partial(from_torchvision, "resnet34", 2, 3, 199, 199),
    "mnasnet_3x192": partial(from_torchvision, "mnasnet1_0", 3, 3, 192, 192),
    "dla34": partial(from_timm, "dla34", 1, 3, 224, 224),
    "rexnet_100": partial(from_timm, "rexnet_100", 1, 3, 224, 224),
    "darknet_240x304": partial(from_timm, "cs3darknet_m", 1, 3, 240, 304),
    "unet_120x168": unet,
    "deit_tiny_3x224": partial(from_timm, "deit_tiny_patch16_224", 3, 3, 224, 224),
    "pit_xs": partial(from_timm, "pit_xs_224", 1, 3, 224, 224),
    "distilbert_2x75": distilbert,
    "electra_small_4x53": electra_small,
    "clip_text_77": clip_text,
    "gru_4x75": gru,
}
