"""Continues a text with a decoder that has a key-value cache, by greedy or beam search.

    python -m bench.export distilgpt2_decoder
    python examples/generate_text.py build/models/decoders/distilgpt2_decoder "The lighthouse keeper"

FOLDER holds model.onnx and tokenizer.json. Those of `optimum-cli export onnx --model distilbert/distilgpt2` serve too.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import tegula

Array = NDArray[Any]
PAST, PRESENT = "past_key_values", "present"


class Decoder:
    """A batch of texts in progress. One compilation serves the prompt and every step."""

    def __init__(self, session: tegula.InferenceSession) -> None:
        self.session = session
        self.inputs = {port.name: port for port in session.get_inputs()}
        self.length = 0
        self.cache = {name: empty_cache(port) for name, port in self.inputs.items() if name.startswith(PAST)}

    def read(self, tokens: Array) -> Array:
        """Appends a row of tokens to each text, and returns the logits of the token that would come next."""
        batch, start, self.length = len(tokens), self.length, self.length + tokens.shape[1]
        offered = {
            "input_ids": tokens,
            "attention_mask": np.ones((batch, self.length), np.int64),
            "position_ids": np.tile(np.arange(start, self.length), (batch, 1)),
            "use_cache_branch": np.array([start > 0]),
            **self.cache,
        }
        wanted = ["logits", *(name.replace(PAST, PRESENT) for name in self.cache)]
        logits, *cache = self.session.run(wanted, {name: offered[name] for name in self.inputs})
        self.cache = dict(zip(self.cache, cache, strict=True))
        return np.asarray(logits[:, -1])

    def keep(self, rows: Array) -> None:
        """Goes on with these texts, of which some may be the same."""
        self.cache = {name: array[rows] for name, array in self.cache.items()}


def empty_cache(port: tegula.NodeArg) -> Array:
    _, heads, _, head_size = port.shape
    if not (isinstance(heads, int) and isinstance(head_size, int)):
        raise TypeError(f"{port.name}: expected a fixed number and size of heads, found the shape {port.shape}")
    return np.zeros((1, heads, 0, head_size), np.float16 if port.type == "tensor(float16)" else np.float32)


def greedy_search(session: tegula.InferenceSession, prompt: list[int], count: int) -> list[int]:
    decoder, text, unread = Decoder(session), [], prompt
    for _ in range(count):
        unread = [int(decoder.read(np.array([unread])).argmax())]
        text += unread
    return text


def log_probabilities(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def beam_search(session: tegula.InferenceSession, prompt: list[int], count: int, beams: int) -> list[int]:
    """Keeps the likeliest few texts at each step, as one batch."""
    decoder, unread = Decoder(session), np.array([prompt])
    texts: Array = np.zeros((1, 0), np.int64)
    scores: Array = np.zeros(1)
    for _ in range(count):
        candidates = scores[:, None] + log_probabilities(decoder.read(unread))
        best = np.argpartition(-candidates, min(beams, candidates.size) - 1, axis=None)[:beams]
        rows, tokens = np.unravel_index(best, candidates.shape)
        scores, unread = candidates[rows, tokens], tokens[:, None]
        texts = np.concatenate([texts[rows], unread], axis=1)
        decoder.keep(rows)
    return [int(token) for token in texts[scores.argmax()]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--tokens", type=int, default=50, help="how many to add (default: %(default)s)")
    parser.add_argument("--beams", type=int, default=1, help="default: %(default)s, which is greedy search")
    arguments = parser.parse_args()
    if missing := [name for name in ("model.onnx", "tokenizer.json") if not (arguments.folder / name).is_file()]:
        parser.error(f"{arguments.folder} has no {' or '.join(missing)}")
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    prompt = tokenizer.encode(arguments.text).ids
    if not prompt or arguments.beams < 1:
        parser.error("expected some text, and at least one beam")

    session = tegula.InferenceSession(arguments.folder / "model.onnx")
    if arguments.beams == 1:
        tokens = greedy_search(session, prompt, arguments.tokens)
    else:
        tokens = beam_search(session, prompt, arguments.tokens, arguments.beams)
    print(tokenizer.decode(prompt + tokens))


if __name__ == "__main__":
    main()
