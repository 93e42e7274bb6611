"""The int8 forms of the suite's models, as ONNX Runtime's own tools write them: u8 activations and s8 weights."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from bench.inputs import SEED
from bench.tensors import Feeds

CALIBRATION_SAMPLES = 4


class Calibration(quantization.CalibrationDataReader):
    """Other samples like the case's own: floats are drawn anew, and the tokens are shuffled."""

    def __init__(self, feeds: Feeds) -> None:
        self.generator = np.random.default_rng(SEED + 1)
        self.samples = iter([self.sample_like(feeds) for _ in range(CALIBRATION_SAMPLES)])

    def sample_like(self, feeds: Feeds) -> Feeds:
        return {
            name: np.asarray(self.generator.standard_normal(array.shape, array.dtype))
            if array.dtype.kind == "f"
            else self.generator.permutation(array, axis=-1)
            for name, array in feeds.items()
        }

    def get_next(self) -> Feeds | None:
        return next(self.samples, None)


def quantize_statically(source: Path, path: Path, feeds: Feeds, form: str, operators: list[str] | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # It turns Constant nodes into the initializers that the quantiser looks for, and infers shapes.
        prepared = Path(scratch, "prepared.onnx")
        quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            path,
            Calibration(feeds),
            quant_format=quantization.QuantFormat[form],
            op_types_to_quantize=operators,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )


def quantize_dynamically(source: Path, path: Path, _: Feeds) -> None:
    quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QInt8)


QUANTIZERS: dict[str, Callable[[Path, Path, Feeds], None]] = {
    "resnet50_qdq": partial(quantize_statically, form="QDQ"),
    "resnet50_qoperator": partial(quantize_statically, form="QOperator"),
    "bert_base_dynamic": quantize_dynamically,
    # Quantising every operator would take in the attention mask, whose range leaves no bits for the scores.
    "bert_base_qdq": partial(quantize_statically, form="QDQ", operators=["MatMul", "Gemm"]),
}
