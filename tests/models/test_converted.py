"""Exported networks after ONNX Runtime's tools have narrowed or optimised them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from tests.interop.onnx_peer import peer, run
from tests.models.test_networks import inputs_for, stages_of

QDQ, OPERATORS = quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator


class Examples(quantization.CalibrationDataReader):
    def __init__(self, export):
        self.left = (inputs_for(export, 4, length) for length in (9, 30))

    def get_next(self):
        return next(self.left, None)


def fp16(source, target):
    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.topological_sort()
    onnx.save(model.model, target)


def dynamic(source, target):
    quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)


def static(**options):
    def convert(source, target):
        quantization.quantize_static(source, target, Examples(source.parent.name), **options)

    return convert


def four_bits(**options):
    def convert(source, target):
        quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=16, **options)
        quantiser.process()
        quantiser.model.save_model_to_file(target)

    return convert


def optimised(source, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(
        onnx.load(source).SerializeToString(), options, ["CPUExecutionProvider"]
    )


PRODUCTS = {"op_types_to_quantize": ["MatMul", "Conv"]}
# Each conversion, how far the outputs may lie apart, and how the kernels of its products end.
# Where values are rounded between nodes, a last bit that differs can change a code.
CONVERSIONS = {
    "fp16": (fp16, 5e-3, "x fp16"),
    "dynamic": (dynamic, 3e-2, "int8 x uint8"),
    "qdq": (static(quant_format=QDQ), 5e-2, "int8 x int8"),
    "qdq_channels": (static(quant_format=QDQ, per_channel=True, **PRODUCTS), 5e-2, "int8 x int8"),
    "operators": (static(quant_format=OPERATORS, **PRODUCTS), 5e-2, "int8 x int8"),
    "four_bits": (four_bits(is_symmetric=False), 1e-5, "x uint4"),
    "four_bits_qdq": (four_bits(is_symmetric=True, quant_format=QDQ), 1e-5, "x int4"),
    "optimised": (optimised, 1e-5, "fp32 x fp32"),
}
CASES = [
    (export, conversion)
    for export in ("bert-torchscript", "qwen3-torchscript", "resnet-torchscript", "vit-dynamo")
    for conversion in CONVERSIONS
    if not ("resnet" in export and "four_bits" in conversion)  # it has only convolutions
    and (export, conversion) != ("qwen3-torchscript", "qdq")  # no scale suits its infinite mask
]


@pytest.mark.parametrize(("export", "conversion"), CASES)
def test_it_agrees_on_narrow_kernels(export, conversion, exports, every_isa, tmp_path):
    convert, tolerance, kernel = CONVERSIONS[conversion]
    file, inputs = tmp_path / "model.onnx", inputs_for(export, 3, 20)
    convert(exports / "networks" / export / "model.onnx", file)
    expected = peer(file, optimises=False)(inputs)
    for isa, gemmd in every_isa.items():
        gemmd.send("PUT", "/v1/models/m", file.read_bytes())
        for name, found in run(gemmd, "m", inputs).items():
            error = np.linalg.norm(found - expected[name]) / np.linalg.norm(expected[name])
            assert error < tolerance, (isa, name)
    kernels = [kernel for ops, kernel in stages_of(gemmd, "m") if ops[0] == "matmul"]
    # The tools leave a few products as they are, such as a pooler's.
    assert sum(not each.endswith(kernel) for each in kernels) <= 2, kernels
