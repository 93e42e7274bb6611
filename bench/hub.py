"""Pretrained models from Hugging Face, with dynamic axes, each with its inputs at several sizes."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import huggingface_hub
import numpy as np
import transformers

from bench import inputs
from bench.tensors import Feeds
from bench.tracing import NamedOutputs, export_network

SAMPLES_PER_SECOND = 16000
MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðˈɛn ɹˈʌnz hˈoʊm."


def download(repository: str, file: str, path: Path) -> None:
    shutil.copyfile(huggingface_hub.hf_hub_download(repository, file), path)


def write_quantized_minilm(path: Path) -> list[Feeds]:
    download(MINILM, "onnx/model_quantized.onnx", path)
    bert_inputs = partial(inputs.bert_inputs, token_types=True)
    return [bert_inputs(128), bert_inputs(16), bert_inputs(45, [45, 30, 7, 22])]


def write_piper(path: Path) -> list[Feeds]:
    download(*PIPER_VOICE, path)
    voice = Path(huggingface_hub.hf_hub_download(PIPER_VOICE[0], f"{PIPER_VOICE[1]}.json"))
    symbols = json.loads(voice.read_text(encoding="utf-8"))["phoneme_id_map"]

    def utterance(phonemes: str) -> Feeds:
        ids = [number for symbol in f"^_{'_'.join(phonemes)}_$" for number in symbols[symbol]]
        # Of noise, length and noise in the durations. Without noise, engines can be compared.
        scales = np.array([0, 1, 0], np.float32)
        return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}

    return [utterance(PHONEMES[:length]) for length in (31, 8, len(PHONEMES))]


def write_dinov2(path: Path) -> list[Feeds]:
    network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    shapes = (1, 3, 224, 224), (1, 3, 280, 364), (3, 3, 98, 126)
    samples = [{"pixel_values": inputs.normal(shape)} for shape in shapes]
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    export_network(NamedOutputs(network, samples[0], ["last_hidden_state"]), samples[0], path, axes)
    return samples


def write_detr(path: Path) -> list[Feeds]:
    network = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    shapes = (1, 3, 480, 640), (1, 3, 333, 251), (2, 3, 192, 256)
    samples = [{"pixel_values": inputs.normal(shape)} for shape in shapes]
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    export_network(NamedOutputs(network, samples[2], ["logits", "pred_boxes"]), samples[2], path, axes)
    return samples


def write_wav2vec2(path: Path) -> list[Feeds]:
    network = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    shapes = (1, 5 * SAMPLES_PER_SECOND), (1, SAMPLES_PER_SECOND), (2, 23456)
    samples = [{"input_values": inputs.normal(shape)} for shape in shapes]
    axes = {"input_values": {0: "batch", 1: "samples"}}
    export_network(NamedOutputs(network, samples[1], ["logits"]), samples[1], path, axes)
    return samples


def write_t5_encoder(path: Path) -> list[Feeds]:
    network = transformers.T5EncoderModel.from_pretrained("google-t5/t5-small")
    samples = [inputs.bert_inputs(128), inputs.bert_inputs(16), inputs.bert_inputs(45, [45, 30, 7, 22])]
    axes = {name: {0: "batch", 1: "length"} for name in samples[0]}
    export_network(NamedOutputs(network, samples[2], ["last_hidden_state"]), samples[2], path, axes)
    return samples


def write_whisper_encoder(path: Path) -> list[Feeds]:
    """It always takes 30 seconds of sound, so only the batch varies."""
    network = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    samples = [{"input_features": inputs.spectrogram(batch)} for batch in (1, 2)]
    axes = {"input_features": {0: "batch"}}
    export_network(NamedOutputs(network, samples[0], ["last_hidden_state"]), samples[0], path, axes)
    return samples


WRITERS: dict[str, Callable[[Path], list[Feeds]]] = {
    "minilm_quantized": write_quantized_minilm,
    "piper_ljspeech": write_piper,
    "dinov2_small": write_dinov2,
    "detr_resnet50": write_detr,
    "wav2vec2_base": write_wav2vec2,
    "t5_encoder": write_t5_encoder,
    "whisper_encoder": write_whisper_encoder,
}
