"""A model as an ONNX file, which takes raw columns and gives predictions with their sets, intervals or decisions."""

from hedgerow.export.onnx.inputs import onnx_inputs
from hedgerow.export.onnx.writer import to_onnx

__all__ = ["onnx_inputs", "to_onnx"]
