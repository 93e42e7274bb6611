"""The PyTorch networks behind the cases, each with the inputs of its `forward` in order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from bench import inputs, twin, weights
from bench.tensors import Array, Feeds

Network = tuple[nn.Module, Feeds]


class FirstOutput(nn.Module):
    """Gives a network positional inputs and a single tensor for a result, as the exporters want."""

    def __init__(self, network: nn.Module, input_names: list[str], **options: Any) -> None:
        super().__init__()
        self.network = network
        self.input_names = input_names
        self.options = options

    def forward(self, *tensors: Tensor) -> Tensor:
        output: Tensor = self.network(**dict(zip(self.input_names, tensors, strict=True)), **self.options)[0]
        return output


def with_first_output(network: nn.Module, feeds: Feeds, **options: Any) -> Network:
    return FirstOutput(network, list(feeds), **options), feeds


def vision(name: str) -> Network:
    return torchvision.models.get_model(name, weights=None), {"input": inputs.normal(inputs.IMAGE_SHAPE)}


def bert(length: int, **sizes: Any) -> Network:
    network = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)
    return with_first_output(network, inputs.bert_inputs(length))


def minilm(length: int) -> Network:
    return bert(length, hidden_size=384, num_hidden_layers=6, intermediate_size=1536)


def distilgpt2() -> Network:
    config = transformers.GPT2Config(n_layer=6, use_cache=False)
    feeds = {"input_ids": inputs.token_ids(1, 64, config.vocab_size)}
    # Given no mask, transformers looks for packed sequences with torch.diff, which TorchScript cannot export.
    mask = torch.ones(feeds["input_ids"].shape, dtype=torch.int64)
    return with_first_output(transformers.GPT2LMHeadModel(config), feeds, attention_mask=mask, logits_to_keep=1)


def whisper_tiny() -> Network:
    config = transformers.WhisperConfig(d_model=384, encoder_layers=4, encoder_attention_heads=6, encoder_ffn_dim=1536)
    return with_first_output(WhisperEncoder(config), {"input_features": inputs.normal((1, 80, 3000))})


def lstm() -> Network:
    return with_first_output(nn.LSTM(256, 256, num_layers=2), {"input": inputs.normal((100, 1, 256))})


def mlp() -> Network:
    layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10), nn.Softmax(dim=-1)
    return nn.Sequential(*layers), {"input": inputs.normal((1, 64))}


class TwinResNet(nn.Module):
    relu = staticmethod(torch.relu)
    constant = staticmethod(torch.from_numpy)

    def __init__(self) -> None:
        super().__init__()
        self.predict = twin.resnet(self, inputs.Sampler())

    def convolve(self, x: Tensor, weights: Array, bias: Array, stride: int) -> Tensor:
        return torch.conv2d(x, self.constant(weights), self.constant(bias), stride, weights.shape[2] // 2)

    def max_pool(self, x: Tensor) -> Tensor:
        return nn.functional.max_pool2d(x, 3, stride=2, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.predict(x)


def twin_onnx() -> Network:
    return TwinResNet(), {"input": inputs.normal(inputs.IMAGE_SHAPE)}


SEEDED: dict[str, Callable[[], Network]] = {
    **{
        name: partial(vision, name)
        for name in ("resnet50", "resnet18", "mobilenet_v2", "efficientnet_b0", "squeezenet1_1", "vit_b_16")
    },
    "minilm_16": partial(minilm, 16),
    "minilm_128": partial(minilm, 128),
    "bert_base": partial(bert, 128),
    "distilgpt2": distilgpt2,
    "whisper_tiny": whisper_tiny,
    "lstm": lstm,
    "mlp": mlp,
    "twin_onnx": twin_onnx,
}


def seeded(build: Callable[[], Network]) -> Network:
    torch.manual_seed(inputs.SEED)
    network, feeds = build()
    weights.randomize_parameters(network)
    weights.calibrate_batch_norms(network, next(iter(feeds.values())).shape)
    return network, feeds


def seeded_network(name: str) -> Network:
    return seeded(SEEDED[name])


def pretrained_resnet18() -> Network:
    return timm.create_model("resnet18.a1_in1k", pretrained=True), {"input": inputs.normal(inputs.IMAGE_SHAPE)}


def pretrained_resnet50() -> Network:
    network = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    return with_first_output(network, {"pixel_values": inputs.normal(inputs.IMAGE_SHAPE)})


PRETRAINED = {"hf_resnet50": pretrained_resnet50, "timm_resnet18": pretrained_resnet18}
