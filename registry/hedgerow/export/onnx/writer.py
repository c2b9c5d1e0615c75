"""A model as an ONNX file."""

import json
from typing import Any

import numpy as np

from hedgerow.export.onnx.calibration import calibrated_outputs, decision_output
from hedgerow.export.onnx.graph import Port, serialize
from hedgerow.export.onnx.inputs import Inputs
from hedgerow.files.documents import PathLike, replacing
from hedgerow.storage.contents import ModelContents
from hedgerow_core import EXPOSURE, HedgerowError, NotExportable, Tensor, onnx_of, onnx_op, traits

_RENAMED = {"point": "prediction"}


def to_onnx(model: ModelContents, path: PathLike, summary: str) -> None:
    """Write the model's predictions, with any sets, intervals and decisions. The file keeps the `summary`."""
    inputs, advice = Inputs(model), ""
    try:
        predictions = _predictions(model, inputs)
        outputs = _kind_outputs(model, predictions)
        advice = "; calibrate again with another, or export predictions alone with calibrated=False (--uncalibrated)"
        if model.calibration is not None:
            outputs |= calibrated_outputs(model, model.calibration, predictions, inputs)
    except NotExportable as refusal:
        name = model._registry.describe(refusal.plugin)
        if advice and model.calibration and refusal.plugin is not model.calibration.scorer.score:
            name = f"the calibrator {model.calibration.calibrator!r}"
        raise HedgerowError(f"ONNX cannot hold {name}: {refusal.reason}{advice}") from None
    if model.decision is not None:
        outputs["decision"] = decision_output(model.decision, predictions)
    if clash := inputs.ports.keys() & {"", *outputs}:
        raise HedgerowError(f"ONNX cannot hold a column named {min(clash)!r} beside the outputs {', '.join(outputs)}")
    try:
        data = serialize(inputs.ports, outputs, summary, {"classes": json.dumps(model.schema.classes)})
    except UnicodeError:
        raise HedgerowError("ONNX cannot hold a name or label that is not valid Unicode") from None
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def _predictions(model: ModelContents, inputs: Inputs) -> Tensor:
    """What `predict_rows` gives."""
    schema = model.schema
    outputs = onnx_of(model.predictor, inputs.encode(schema.features))
    if schema.classes is not None or schema.further:
        return outputs
    if EXPOSURE in schema.context:
        outputs = outputs * inputs.encode(schema.context[EXPOSURE])
    heads = len(traits.Predictor.of(model.predictor).heads)
    low, high = np.array([schema.target.limits, *[(-np.inf, np.inf)] * heads], np.float64).T
    return onnx_op("Min", onnx_op("Max", outputs, low), high)


def _kind_outputs(model: ModelContents, predictions: Tensor) -> dict[str, Port]:
    """The outputs of the target's kind, in the shapes that it gives them in Python."""
    kind, schema = model.predictive_parts.target_kind, model.schema
    tensors: Any = onnx_of(kind, predictions, schema)
    offered, row = kind.outputs(schema, model.predictor), np.zeros((1, len(schema.features)), np.float32)
    return {
        _RENAMED.get(name, name): Port(tensor, np.float64, offered[name](model.predictor.predict(row)).shape[1:], "")
        for name, tensor in tensors.items()
    }
