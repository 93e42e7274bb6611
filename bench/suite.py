"""The benchmark's cases, and where their files are cached."""

import argparse
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.tensors import Feeds

EXPORTERS = ("torchscript", "dynamo")
STABLEHLO_TWIN, ONNX_TWIN = "twin_stablehlo", "twin_onnx"
# The means leave these out: the first measures the cost of a call and not of kernels, the twins each other.
UNAVERAGED = ("mlp", STABLEHLO_TWIN, ONNX_TWIN)
GROUPS = {
    "suite": (
        "resnet50",
        "resnet18",
        "mobilenet_v2",
        "efficientnet_b0",
        "squeezenet1_1",
        "vit_b_16",
        "minilm_16",
        "minilm_128",
        "bert_base",
        "distilgpt2",
        "whisper_tiny",
        "lstm",
        "mlp",
    ),
    "untuned": (
        "resnet34_2x199",
        "mnasnet_3x192",
        "dla34",
        "rexnet_100",
        "darknet_240x304",
        "unet_120x168",
        "deit_tiny_3x224",
        "pit_xs",
        "distilbert_2x75",
        "electra_small_4x53",
        "clip_text_77",
        "gru_4x75",
    ),
    "real": ("hf_resnet50", "hf_minilm_16", "hf_minilm_128"),
    "hub": (
        "minilm_quantized",
        "dinov2_small",
        "detr_resnet50",
        "wav2vec2_base",
        "piper_ljspeech",
        "t5_encoder",
        "whisper_encoder",
    ),
    "decoders": ("distilgpt2_decoder", "t5_decoder", "whisper_decoder"),
    "int8": ("resnet50_qdq", "resnet50_qoperator", "bert_base_dynamic", "bert_base_qdq"),
    "pim": ("googlenet", "timm_resnet18"),
    "mlir": (
        "jax_mlp",
        "jax_cnn",
        "jax_transformer",
        "jax_train_step",
        "jax_scan",
        "jax_gather_scatter",
        "jax_einsum",
        "tosa_cnn_f32",
        "tosa_cnn_int8",
        STABLEHLO_TWIN,
        ONNX_TWIN,
    ),
}
# The suite's models under other conditions. Each is a group, and `avx2/lstm` names one of its cases.
VARIANTS = BATCH_8, ONE_THREAD, AVX2, BF16, SYMBOLIC = "batch8", "one_thread", "avx2", "bf16", "symbolic"
GROUPS_WITH_TARGETS = ("suite", "untuned", BATCH_8, ONE_THREAD, AVX2, BF16, "int8", "mlir")
DEFAULT_GROUPS = ("targets", "hub", "decoders")
GROUPS_AGAINST_ONNXRUNTIME = ("hub", "decoders", "int8")
FLOAT_TWINS = {"minilm_quantized": "hf_minilm_128", **{name: name.rpartition("_")[0] for name in GROUPS["int8"]}}
GROUP_OF = {name: group for group, names in GROUPS.items() for name in names}
INPUTS_FILE = "inputs.npz"


@dataclass(frozen=True)
class Format:
    model_file: str
    peers: tuple[str, ...]  # The other engines that read it. Outputs are checked against the first one's.


ONNX = Format("model.onnx", ("onnxruntime", "openvino"))
STABLEHLO = Format("model.mlir", ("xla", "iree"))
TOSA = Format("model.mlir", ("iree",))


@dataclass(frozen=True)
class Case:
    """A model and its inputs. The folder appears only once the export is complete."""

    name: str
    exporter: str
    models_dir: Path
    variant: str = ""

    @property
    def group(self) -> str:
        return self.variant or GROUP_OF[self.name]

    @property
    def label(self) -> str:
        """Its name on the command line."""
        return f"{self.variant}/{self.name}" if self.variant else self.name

    @property
    def is_of_suite(self) -> bool:
        return GROUP_OF[self.name] == "suite"

    @property
    def format(self) -> Format:
        if self.group != "mlir" or self.name == ONNX_TWIN:
            return ONNX
        return TOSA if self.name.startswith("tosa_") else STABLEHLO

    @property
    def peers(self) -> tuple[str, ...]:
        """The ONNX twin is there to be compared with its StableHLO form, and races nobody."""
        if self.group in GROUPS_AGAINST_ONNXRUNTIME:
            return (self.reference,)
        if self.variant == BF16:
            return ("openvino",)  # ONNX Runtime has no such mode on x86.
        return () if self.name == ONNX_TWIN else self.format.peers

    @property
    def reference(self) -> str:
        return self.format.peers[0]

    @property
    def is_decoder(self) -> bool:
        return self.group == "decoders"

    @property
    def float_twin(self) -> "Case | None":
        """The model that this one was quantised from."""
        return Case(FLOAT_TWINS[self.name], EXPORTERS[0], self.models_dir) if self.name in FLOAT_TWINS else None

    @property
    def symbolic_twin(self) -> "Case | None":
        return replace(self, variant=SYMBOLIC) if self.group == "suite" else None

    @property
    def folder(self) -> Path:
        is_plain_export = self.is_of_suite and self.variant not in (BATCH_8, SYMBOLIC)
        return self.models_dir / (self.exporter if is_plain_export else self.group) / self.name

    @property
    def model_path(self) -> Path:
        return self.folder / self.format.model_file

    @property
    def model_files(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.model_path.stem}.*"))

    @property
    def is_cached(self) -> bool:
        return self.model_path.exists() and (self.folder / INPUTS_FILE).exists()

    def load_samples(self) -> list[Feeds]:
        """The inputs at each size."""
        samples = []
        for path in sorted(self.folder.glob("inputs*.npz")):
            with np.load(path) as archive:
                samples.append(dict(archive))
        return samples


def save_samples(folder: Path, samples: list[dict[str, Any]]) -> None:
    for index, feeds in enumerate(samples):
        np.savez(folder / (f"inputs_{index}.npz" if index else INPUTS_FILE), **feeds)


def add_models_dir_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--models-dir", type=Path, default=Path("build/models"), help="cache of exported models (default: %(default)s)"
    )


def describe_choices() -> str:
    return (
        f"a group: {', '.join([*GROUPS, *VARIANTS])}; targets, for {' '.join(GROUPS_WITH_TARGETS)}; "
        f"a model of the suite in another group, as in {AVX2}/lstm; or a model: {', '.join(GROUP_OF)}"
    )


def add_case_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        help=f"{describe_choices()} (default: {' '.join(DEFAULT_GROUPS)})",
    )
    parser.add_argument(
        "--exporter",
        choices=EXPORTERS,
        default=EXPORTERS[0],
        help="which of PyTorch's exporters writes the suite group (default: %(default)s)",
    )
    add_models_dir_argument(parser)


def expand(word: str) -> list[tuple[str, str]]:
    """The variants and the names of the cases that a word of the command line stands for."""
    if word == "targets":
        return [pair for group in GROUPS_WITH_TARGETS for pair in expand(group)]
    variant, _, name = word.partition("/")
    if variant in VARIANTS:
        return [(variant, each) for each in GROUPS["suite"] if name in ("", each)]
    return [("", each) for each in GROUPS.get(word, (word,)) if each in GROUP_OF]


def select_cases(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[Case]:
    words = arguments.models or DEFAULT_GROUPS
    if unknown := [word for word in words if not expand(word)]:
        parser.error(f"unknown model {', '.join(unknown)}; expected {describe_choices()}")
    pairs = dict.fromkeys(pair for word in words for pair in expand(word))
    return [Case(name, arguments.exporter, arguments.models_dir, variant) for variant, name in pairs]


def missing_cases(cases: list[Case]) -> list[Case]:
    """Those that the cache lacks, in an order in which they can be exported."""
    needed = {each.folder: each for case in cases for each in (case.float_twin, case) if each}
    return [case for case in needed.values() if not case.is_cached]


def export_missing(cases: list[Case]) -> None:
    """Fills the cache from a child process, so that the exporters' threads and memory are gone before any timing."""
    if missing := [case for case in cases if missing_cases([case])]:
        options = ["--exporter", missing[0].exporter, "--models-dir", str(missing[0].models_dir)]
        command = [sys.executable, "-m", "bench.export", *options, *(case.label for case in missing)]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
            sys.exit("bench: the export failed")
