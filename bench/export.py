"""Writes the cases that the cache lacks: `python -m bench.export [MODEL]...`."""

import argparse
import shutil
import tempfile
from pathlib import Path

import jax
import onnx

from bench import decoders, googlenet, hub, inputs, networks, programs, quantize, resized, suite, tosa, untuned
from bench.engines import JAX_SUFFIX
from bench.tensors import Array, Feeds
from bench.tracing import export_network

PUBLISHED_MINILM_LENGTHS = {"hf_minilm_16": 16, "hf_minilm_128": 128}


def write_onnx(case: suite.Case, path: Path) -> Feeds:
    if case.name in PUBLISHED_MINILM_LENGTHS:
        hub.download(hub.MINILM, "onnx/model.onnx", path)
        return inputs.bert_inputs(PUBLISHED_MINILM_LENGTHS[case.name], token_types=True)
    if case.name == "googlenet":
        onnx.save(googlenet.seeded_googlenet(), path)
        return {"input": inputs.normal(inputs.IMAGE_SHAPE)}
    if case.variant == suite.BATCH_8:
        return resized.write_batched(case.name, path, batch=8)
    if case.variant == suite.SYMBOLIC:
        return resized.write_symbolic(case.name, path)
    if case.float_twin:
        [feeds] = case.float_twin.load_samples()
        quantize.QUANTIZERS[case.name](case.float_twin.model_path, path, feeds)
        return feeds
    pretrained = networks.PRETRAINED.get(case.name)
    network, feeds = pretrained() if pretrained else networks.seeded((networks.SEEDED | untuned.BUILDERS)[case.name])
    export_network(network, feeds, path, exporter=case.exporter if case.is_of_suite else "torchscript")
    return feeds


def mlir_feeds(*arguments: Array) -> Feeds:
    return {f"arg{index}": array for index, array in enumerate(arguments)}


def write_stablehlo(case: suite.Case, path: Path) -> Feeds:
    function, arguments = programs.PROGRAMS[case.name](inputs.Sampler())
    exported = jax.export.export(jax.jit(function), platforms=["cpu"])(*arguments)
    path.write_text(exported.mlir_module())
    path.with_suffix(JAX_SUFFIX).write_bytes(exported.serialize())
    return mlir_feeds(*arguments)


def write_tosa(case: suite.Case, path: Path) -> Feeds:
    text, image = tosa.write_cnn(quantized=case.name.endswith("int8"))
    path.write_text(text)
    return mlir_feeds(image)


WRITERS = {suite.ONNX: write_onnx, suite.STABLEHLO: write_stablehlo, suite.TOSA: write_tosa}
WRITERS_OF_SEVERAL_SIZES = hub.WRITERS | decoders.WRITERS


def write_case(case: suite.Case, path: Path) -> list[Feeds]:
    writer = WRITERS_OF_SEVERAL_SIZES.get(case.name)
    return writer(path) if writer else [WRITERS[case.format](case, path)]


def export_case(case: suite.Case) -> None:
    """Builds the folder aside and renames it, so that an interrupted export is never taken for a cached one."""
    case.folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=case.folder.parent, prefix=".") as scratch:
        folder = Path(scratch, case.name)
        folder.mkdir()
        suite.save_samples(folder, write_case(case, folder / case.format.model_file))
        shutil.rmtree(case.folder, ignore_errors=True)
        folder.rename(case.folder)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.export", description="Export the benchmark's models.")
    suite.add_case_arguments(parser)
    for case in suite.missing_cases(suite.select_cases(parser, parser.parse_args())):
        print(f"exporting {case.folder}", flush=True)
        export_case(case)


if __name__ == "__main__":
    main()
