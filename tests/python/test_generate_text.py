"""examples/generate_text.py on a tiny decoder, against searches that use ONNX Runtime and no cache."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy.special import log_softmax
from tokenizers import Tokenizer, models, pre_tokenizers

import tegula
from graphs import floats, onnx_runtime

EXAMPLE = Path(__file__).parents[2] / "examples" / "generate_text.py"
WORDS = list("abcdefghijklm")
PROMPT, COUNT = [3, 1, 4], 12
DECODER = """
<ir_version: 8, opset_import: ["": 18]>
decoder (int64[batch, length] input_ids, int64[batch, length] position_ids,
         float[batch, 2, past, 4] past_keys, float[batch, 2, past, 4] past_values)
    => (float[batch, length, 13] logits, float[batch, 2, total, 4] keys, float[batch, 2, total, 4] values)
    <int64[4] heads = {0, 0, 6, 4}, int64[3] merged = {0, 0, 8}, int64[2] spread = {1, 3}, int64 zero = {0},
     int64 one = {1}, int64 two = {2}, float never = {-1e9}> {
    words = Gather(word_table, input_ids)
    places = Gather(place_table, position_ids)
    x = Add(words, places)
    projected = MatMul(x, projection)
    by_place = Reshape(projected, heads)
    by_head = Transpose<perm = [0, 2, 1, 3]>(by_place)
    queries, new_keys, new_values = Split<axis = 1, num_outputs = 3>(by_head)
    keys = Concat<axis = 2>(past_keys, new_keys)
    values = Concat<axis = 2>(past_values, new_values)
    columns = Transpose<perm = [0, 1, 3, 2]>(keys)
    scores = MatMul(queries, columns)
    shape = Shape(keys)
    total = Gather(shape, two)
    key_places = Range(zero, total, one)
    query_places = Unsqueeze(position_ids, spread)
    is_seen = LessOrEqual(key_places, query_places)
    masked = Where(is_seen, scores, never)
    shares = Softmax(masked)
    mixed = MatMul(shares, values)
    mixed_by_place = Transpose<perm = [0, 2, 1, 3]>(mixed)
    attended = Reshape(mixed_by_place, merged)
    y = Add(x, attended)
    logits = MatMul(y, head)
}
"""
SHAPES = {"word_table": (13, 8), "place_table": (32, 8), "projection": (8, 24), "head": (8, 13)}
CACHE_NAMES = {
    "past_keys": "past_key_values.0.key",
    "past_values": "past_key_values.0.value",
    "keys": "present.0.key",
    "values": "present.0.value",
}


@pytest.fixture(scope="module")
def model():
    model = onnx.parser.parse_model(DECODER)
    graph = model.graph
    graph.initializer.extend(onnx.numpy_helper.from_array(floats(*shape) / 2, name) for name, shape in SHAPES.items())
    for port in [*graph.input, *graph.output]:
        port.name = CACHE_NAMES.get(port.name, port.name)
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = [CACHE_NAMES.get(name, name) for name in names]
    return model


def search_without_cache(model, beams):
    empty = {CACHE_NAMES[name]: floats(1, 2, 0, 4) for name in ("past_keys", "past_values")}
    best = [(0, PROMPT)]
    for _ in range(COUNT):
        candidates = []
        for score, text in best:
            feeds = {"input_ids": np.array([text]), "position_ids": np.arange(len(text))[None], **empty}
            chances = log_softmax(onnx_runtime(model, feeds)[0][0, -1])
            candidates += [(score + chance, [*text, token]) for token, chance in enumerate(chances)]
        best = sorted(candidates, reverse=True)[:beams]
    return best[0][1]


def test_greedy_and_beam_search_find_the_texts_that_they_would_without_a_cache(model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({word: token for token, word in enumerate(WORDS)}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    environment = os.environ | {"PYTHONPATH": str(Path(tegula.__file__).parents[1])}
    texts = []
    for beams in (1, 4):
        command = [sys.executable, EXAMPLE, tmp_path, tokenizer.decode(PROMPT), f"--tokens={COUNT}", f"--beams={beams}"]
        texts.append(subprocess.check_output(command, env=environment, text=True).strip())
        assert texts[-1] == tokenizer.decode(search_without_cache(model, beams))
    assert texts[0] != texts[1]
