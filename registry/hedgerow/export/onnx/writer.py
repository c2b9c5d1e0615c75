"""A model as an ONNX file."""

import json

import numpy as np

from hedgerow.export.onnx.calibration import calibrated_outputs, decision_output
from hedgerow.export.onnx.graph import Port, serialize
from hedgerow.export.onnx.inputs import Inputs
from hedgerow.files.documents import PathLike, replacing
from hedgerow.storage.contents import ModelContents
from hedgerow_core import EXPOSURE, HedgerowError, NotExportable, Tensor, heads_of, onnx_of, onnx_op


def to_onnx(model: ModelContents, path: PathLike, summary: str) -> None:
    """Write the model's predictions, with any sets, intervals and decisions. The file keeps the `summary`."""
    inputs, advice = Inputs(model), ""
    try:
        predictions = _predictions(model, inputs)
        outputs = _point_outputs(model, predictions)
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
    if schema.classes is not None:
        return outputs
    if EXPOSURE in schema.context:
        outputs = outputs * inputs.encode(schema.context[EXPOSURE])
    low, high = np.transpose([schema.target.limits, *[(-np.inf, np.inf)] * len(heads_of(model.predictor))])
    return onnx_op("Min", onnx_op("Max", outputs, low.astype(np.float64)), high.astype(np.float64))


def _point_outputs(model: ModelContents, predictions: Tensor) -> dict[str, Port]:
    if (classes := model.schema.classes) is None:
        return {"prediction": Port.of_column(predictions.columns(0), np.float64, "The predicted value.")}
    if len(classes) == 1:  # a single class is trained beside an empty second one, and is certain
        predictions = onnx_op("Max", predictions.columns(0), 1.0)
    return {"probabilities": Port(predictions, np.float64, (len(classes),), "In the order of the metadata's classes.")}
