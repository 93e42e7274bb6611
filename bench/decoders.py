"""Pretrained decoders with key-value caches, each with prompts of several sizes.

One graph serves the prompt, whose cache is empty, and every step. Ports are named as Optimum names them. The keys and
values that a decoder takes from its encoder are computed here, once, and are among the prompt's inputs.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from bench import inputs
from bench.generation import PAST, PRESENT
from bench.hub import download
from bench.tensors import Feeds
from bench.tracing import export_network

STORY = (
    "The lighthouse keeper climbed the stairs every evening, lit the lamp, and wrote down the ships that went by. "
    "One night in November a ship came that was in none of his books, and it showed no light of its own. "
    "He watched it for an hour, then took his coat and a lantern and went down to the shore, where he found"
)
# Neither 0 nor 1 and all different, so that the tracer takes no size for a constant or for another.
TRACED_BATCH, TRACED_LENGTH, TRACED_PAST = 2, 3, 5


def cache_names(layers: int, part: str = "") -> list[str]:
    return [f"{PAST}.{layer}{part}.{kind}" for layer in range(layers) for kind in ("key", "value")]


def filled_cache(tensors: list[Tensor]) -> Any:
    """Sets the layers directly: their own first update would put a Concat with an empty constant in the graph."""
    cache = transformers.DynamicCache([(tensor, tensor) for tensor in tensors[::2]])
    for layer, keys, values in zip(cache.layers, tensors[::2], tensors[1::2], strict=True):
        layer.keys, layer.values = keys, values
    return cache


def cache_tensors(cache: Any) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


class CachedDecoder(nn.Module):
    """Takes the caches as plain tensors, and returns the logits and the caches that grew."""

    def __init__(self, network: nn.Module, input_names: list[str]) -> None:
        super().__init__()
        self.network = network
        self.input_names = input_names
        self.fixed = [name for name in input_names if ".encoder." in name]
        self.growing = [name for name in input_names if name.startswith(PAST) and name not in self.fixed]
        self.output_names = ["logits", *(name.replace(PAST, PRESENT) for name in self.growing)]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self.input_names, tensors, strict=True))
        cache = filled_cache([named.pop(name) for name in self.growing])
        if not self.fixed:
            return self.network(**named, past_key_values=cache).logits, *cache_tensors(cache)
        cross = [named.pop(name) for name in self.fixed]
        # With the keys and values at hand, only the shape of the encoder's output is read.
        batch, _, length, _ = cross[0].shape
        encoded = torch.zeros(batch, length, self.network.config.d_model)
        logits = self.network(
            decoder_input_ids=named.pop("input_ids"),
            encoder_outputs=transformers.modeling_outputs.BaseModelOutput(encoded),
            past_key_values=transformers.EncoderDecoderCache(cache, filled_cache(cross)),
            **{name.removeprefix("encoder_"): tensor for name, tensor in named.items()},
        ).logits
        return logits, *cache_tensors(cache)


def dynamic_axes(name: str) -> dict[int, str]:
    if name.startswith(PAST):
        return {0: "batch", 2: "encoder_length" if ".encoder." in name else "past_length"}
    return {
        0: "batch",
        1: {"attention_mask": "total_length", "encoder_attention_mask": "encoder_length"}.get(name, "length"),
    }


def export_decoder(network: nn.Module, prompt: Feeds, path: Path) -> None:
    sizes = {"batch": TRACED_BATCH, "length": TRACED_LENGTH, "past_length": TRACED_PAST}
    sizes["total_length"] = TRACED_PAST + TRACED_LENGTH
    axes = {name: dynamic_axes(name) for name in prompt}
    feeds = {
        name: np.ones([sizes.get(axes[name].get(i, ""), size) for i, size in enumerate(array.shape)], array.dtype)
        for name, array in prompt.items()
    }
    export_network(CachedDecoder(network, list(feeds)), feeds, path, axes)


def empty_caches(names: list[str], batch: int, heads: int, width: int) -> Feeds:
    return {name: np.zeros((batch, heads, 0, width // heads), np.float32) for name in names}


def write_distilgpt2(path: Path) -> list[Feeds]:
    repository = "distilbert/distilgpt2"
    network = transformers.GPT2LMHeadModel.from_pretrained(repository)
    download(repository, "tokenizer.json", path.with_name("tokenizer.json"))  # For examples/generate_text.py.
    story, config = transformers.AutoTokenizer.from_pretrained(repository).encode(STORY), network.config

    def prompt(batch: int, length: int) -> Feeds:
        tokens = np.reshape(story[: batch * length], (batch, length))
        return {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "position_ids": np.tile(np.arange(length), (batch, 1)),
            **empty_caches(cache_names(config.n_layer), batch, config.n_head, config.n_embd),
        }

    prompts = [prompt(1, 8), prompt(1, 64), prompt(4, 13)]
    export_decoder(network, prompts[0], path)
    return prompts


def encoded_prompt(network: nn.Module, tokens: list[int], **source: Tensor) -> Feeds:
    """The inputs of a decoder that starts with `tokens`, once the encoder has read `source`."""
    input_ids = torch.tensor([tokens] * len(next(iter(source.values()))))
    with torch.no_grad():
        cache = network(**source, decoder_input_ids=input_ids, use_cache=True).past_key_values
    cross = [np.ascontiguousarray(tensor) for tensor in cache_tensors(cache.cross_attention_cache)]
    layers = len(cross) // 2
    return {
        "input_ids": input_ids.numpy(),
        **empty_caches(cache_names(layers, ".decoder"), len(input_ids), cross[0].shape[1], network.config.d_model),
        **dict(zip(cache_names(layers, ".encoder"), cross, strict=True)),
    }


def write_t5(path: Path) -> list[Feeds]:
    repository = "google-t5/t5-small"
    network = transformers.T5ForConditionalGeneration.from_pretrained(repository)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)

    def prompt(*texts: str) -> Feeds:
        source = tokenizer(
            [f"translate English to German: {text}" for text in texts], return_tensors="pt", padding=True
        )
        feeds = encoded_prompt(network, [network.config.decoder_start_token_id], **source)
        return {**feeds, "encoder_attention_mask": source["attention_mask"].numpy()}

    sentences = STORY.split(". ")
    prompts = [prompt(STORY), prompt(sentences[0]), prompt(*sentences)]
    export_decoder(network, prompts[0], path)
    return prompts


def write_whisper(path: Path) -> list[Feeds]:
    repository = "openai/whisper-tiny"
    network = transformers.WhisperForConditionalGeneration.from_pretrained(repository)
    start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    tokens = transformers.AutoTokenizer.from_pretrained(repository).convert_tokens_to_ids(start)
    prompts = [
        encoded_prompt(network, tokens[:length], input_features=torch.from_numpy(inputs.spectrogram(batch)))
        for batch, length in ((1, 4), (2, 1))
    ]
    export_decoder(network, prompts[0], path)
    return prompts


WRITERS: dict[str, Callable[[Path], list[Feeds]]] = {
    "distilgpt2_decoder": write_distilgpt2,
    "t5_decoder": write_t5,
    "whisper_decoder": write_whisper,
}
