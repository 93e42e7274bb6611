"""Seeded model inputs and weights."""

from collections.abc import Sequence

import numpy as np

from bench.tensors import Array, Feeds

SEED = 0
IMAGE_SHAPE = (1, 3, 224, 224)
BERT_VOCABULARY_SIZE = 30522
MASKED_PLACES = 3


class Sampler:
    """Draws a model's arrays in turn from one seeded stream."""

    def __init__(self) -> None:
        self.generator = np.random.default_rng(SEED)

    def normal(self, shape: Sequence[int], deviation: float = 1.0) -> Array:
        return self.generator.standard_normal(shape, dtype=np.float32) * np.float32(deviation)

    def weights(self, shape: Sequence[int], fan_in: int) -> Array:
        """Scaled so that activations stay near 1 from layer to layer."""
        return self.normal(shape, (1.5 / fan_in) ** 0.5)

    def bias(self, width: int) -> Array:
        return self.normal((width,), 0.1)

    def indices(self, shape: Sequence[int], limit: int) -> Array:
        return self.generator.integers(limit, size=shape, dtype=np.int32)


def normal(shape: Sequence[int]) -> Array:
    return Sampler().normal(shape)


def spectrogram(batch: int) -> Array:
    """Noise in the range of Whisper's features."""
    return Sampler().normal((batch, 80, 3000), 0.5)


def token_ids(batch: int, length: int, vocabulary_size: int) -> Array:
    return np.random.default_rng([SEED, batch, length]).integers(vocabulary_size, size=(batch, length), dtype=np.int64)


def bert_inputs(length: int, unmasked: Sequence[int] | None = None, *, token_types: bool = False) -> Feeds:
    """One row for each entry of `unmasked`, masked from that place on. The default is a row with its end masked."""
    counts = np.array([length - MASKED_PLACES] if unmasked is None else unmasked)
    feeds = {
        "input_ids": token_ids(len(counts), length, BERT_VOCABULARY_SIZE),
        "attention_mask": (np.arange(length) < counts[:, None]).astype(np.int64),
    }
    if token_types:
        feeds["token_type_ids"] = (np.arange(length) >= (counts[:, None] + 1) // 2) * feeds["attention_mask"]
    return feeds
