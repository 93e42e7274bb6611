"""Greedy decoding with a key-value cache, on any engine, and the bytes that a step has to read."""

import time
from dataclasses import dataclass

import numpy as np

from bench.engines import Session
from bench.tensors import Array, Feeds

PAST, PRESENT = "past_key_values", "present"
NEW_TOKENS = 50


@dataclass(frozen=True)
class Generation:
    tokens: Array
    last_logits: Array
    prompt_seconds: float
    step_seconds: float  # The mean. Both times are of the engine's calls alone.


def growing_caches(prompt: Feeds) -> list[str]:
    """In the order of the outputs that follow the logits. The encoder's keys and values stay as they are."""
    return [name for name in prompt if name.startswith(PAST) and ".encoder." not in name]


def next_feeds(feeds: Feeds, tokens: Array, caches: Feeds) -> Feeds:
    feeds = {**feeds, **caches, "input_ids": tokens}
    if "attention_mask" in feeds:
        feeds["attention_mask"] = np.concatenate([feeds["attention_mask"], np.ones_like(tokens)], axis=1)
    if "position_ids" in feeds:
        feeds["position_ids"] = feeds["position_ids"][:, -1:] + 1
    return feeds


def generate(session: Session, prompt: Feeds) -> Generation:
    """Goes on past the end of the text, so that every run does the same work."""
    feeds, names, tokens, seconds = prompt, growing_caches(prompt), [], []
    for _ in range(NEW_TOKENS):
        start = time.perf_counter()
        logits, *caches = session.run(feeds)
        seconds.append(time.perf_counter() - start)
        tokens.append(logits[:, -1:].argmax(axis=-1))
        feeds = next_feeds(feeds, tokens[-1], dict(zip(names, caches, strict=True)))
    return Generation(np.concatenate(tokens, axis=1), np.array(logits), seconds[0], float(np.mean(seconds[1:])))


def cache_bytes(prompt: Feeds) -> int:
    """The mean over the steps."""
    mean_length = prompt["input_ids"].shape[1] + (NEW_TOKENS - 2) // 2
    fixed = sum(array.nbytes for name, array in prompt.items() if name.startswith(PAST))
    growing = (prompt[name] for name in growing_caches(prompt))
    return fixed + int(mean_length * sum(np.delete(array.shape, 2).prod() * array.itemsize for array in growing))
