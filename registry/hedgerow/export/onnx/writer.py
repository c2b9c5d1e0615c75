"""An ONNX model's outputs: predictions, sets, intervals and decisions."""

import json
from typing import Any

import numpy as np

from hedgerow.calibration import Calibration
from hedgerow.export.onnx.graph import Port, serialize
from hedgerow.export.onnx.inputs import Inputs
from hedgerow.files.documents import PathLike, replacing
from hedgerow.storage.contents import ModelContents
from hedgerow.tables.labels import UNKNOWN
from hedgerow_core import (
    EXPOSURE,
    Decision,
    Floats,
    HedgerowError,
    NotExportable,
    OnnxCases,
    Tensor,
    onnx_of,
    onnx_op,
    traits,
)
from hedgerow_plugins.calibrators.subgroups import WITHIN

_RENAMED = {"point": "prediction"}
# Many rows can have a score equal to the threshold, and another runtime's rounding must not exclude them.
# Classes have room for the float32 sums of a model from XGBoost.
_CLASS_SLACK, _INTERVAL_SLACK = 1e-6, 1e-9


def to_onnx(model: ModelContents, path: PathLike, summary: str) -> None:
    """Write the model's predictions, with any sets, intervals and decisions. The file keeps the `summary`."""
    inputs, advice = Inputs(model), ""
    try:
        predictions = _predictions(model, inputs)
        outputs = _kind_outputs(model, predictions)
        advice = "; calibrate again with another, or export predictions alone with calibrated=False (--uncalibrated)"
        if model.calibration is not None:
            outputs |= _calibrated_outputs(model, model.calibration, predictions, inputs)
    except NotExportable as refusal:
        name = model._registry.describe(refusal.plugin)
        if advice and model.calibration and refusal.plugin is not model.calibration.scorer.score:
            name = f"the calibrator {model.calibration.calibrator!r}"
        raise HedgerowError(f"ONNX cannot hold {name}: {refusal.reason}{advice}") from None
    if model.decision is not None:
        outputs["decision"] = _decision_output(model.decision, predictions)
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
    kind, schema = model.kind, model.schema
    tensors: Any = onnx_of(kind, predictions, schema)
    offered, row = kind.outputs(schema, model.predictor), np.zeros((1, len(schema.features)), np.float32)
    return {
        _RENAMED.get(name, name): Port(tensor, np.float64, offered[name](model.predictor.predict(row)).shape[1:], "")
        for name, tensor in tensors.items()
    }


def _decision_output(decision: Decision, probabilities: Tensor) -> Port:
    """Rows that tie with the cut-off go the way that keeps the guarantee."""
    slack = _CLASS_SLACK if decision.guarantee.loss == "specificity" else -_CLASS_SLACK
    flagged = probabilities.columns(decision.positive) >= decision.cutoff * (1 + slack)
    return Port.of_column(flagged, np.bool_, "Whether the row is flagged.")


def _calibrated_outputs(
    model: ModelContents, calibration: Calibration, predictions: Tensor, inputs: Inputs
) -> dict[str, Port]:
    """The sets or intervals of the predictor's `predictions`."""
    scorer = calibration.scorer
    if further := traits.Thresholds.of(calibration.thresholds).outputs:
        raise NotExportable(calibration.thresholds, f"it gives {', '.join(further)}")
    outputs = predictions
    if model.schema.further:
        blank = model.predictor.predict(features := np.zeros((1, len(model.schema.features)), np.float32))
        if scorer.for_numbers and scorer.intervals(scorer.cases(blank, features, {}), np.zeros((1, 1))).ndim > 2:
            raise NotExportable(scorer.score, "it gives an interval for each of the target's several columns")
    elif scorer.for_numbers:
        outputs = predictions.columns(*scorer.columns(model.predictor))
    if traits.Score.of(scorer.score).reads_logits:
        outputs = onnx_op("Log", onnx_op("Max", outputs, 1e-300))
    if (constant := _constant_thresholds(model, calibration)) is None:
        context = {
            role: inputs.encode(model.schema.context[role], float(UNKNOWN) if role.startswith(WITHIN) else np.nan)
            for role in calibration.needs
        }
        thresholds = onnx_of(calibration.thresholds, OnnxCases(outputs, context), calibration.promise)
    else:
        thresholds = onnx_op("Identity", constant)
    if scorer.for_numbers:
        return _intervals(calibration, outputs, thresholds)

    classes = len(model.schema.classes or ())
    likeliest = onnx_op("Equal", onnx_op("ArgMax", outputs, axis=1), np.arange(max(classes, 2)))
    scores = onnx_of(scorer.score, outputs)
    inside = onnx_op("Where", onnx_op("IsNaN", scores), np.inf, scores) <= thresholds + _CLASS_SLACK
    if classes == 1:
        inside = _any(likeliest)
    elif calibration.non_empty == "likeliest":
        inside = onnx_op("Or", inside, likeliest)
    elif calibration.non_empty:
        inside = onnx_op("Or", inside, onnx_op("And", onnx_op("Not", _any(inside)), likeliest))
    ports = {"set": Port(inside, np.bool_, (classes,), "Whether each class is in the prediction set.")}
    if calibration.open_classes and (constant is None or constant.max() == np.inf):
        unlisted = _any(onnx_op("And", likeliest, thresholds >= np.inf))
        ports["unlisted"] = Port.of_column(unlisted, np.bool_, "Whether the set also holds every class not listed.")
    return ports


def _constant_thresholds(model: ModelContents, calibration: Calibration) -> Floats | None:
    """Thresholds that are the same for every row need no `to_onnx`, whichever calibrator gave them."""
    if calibration.needs:
        return None
    features = np.zeros((2, len(model.schema.features)), np.float32)
    trial = calibration.scorer.cases_of(model.predictor, model.predictor.predict(features), features, {})
    thresholds = calibration.thresholds.thresholds(trial, calibration.promise)
    return thresholds.astype(np.float64) if len(thresholds) == 1 else None


def _intervals(calibration: Calibration, outputs: Tensor, thresholds: Tensor) -> dict[str, Port]:
    unbounded = thresholds >= np.inf
    finite = onnx_op("Where", unbounded, 0.0, thresholds)
    ends = onnx_of(calibration.scorer.score, outputs, finite + _INTERVAL_SLACK * onnx_op("Abs", finite))
    low, high = calibration.scorer.ends
    ends = onnx_op("Where", onnx_op("IsInf", ends), ends, onnx_op("Min", onnx_op("Max", ends, low), high))
    ends = onnx_op("Where", unbounded, np.array([-np.inf, np.inf]), ends)
    return {
        name: Port.of_column(ends.columns(at), np.float64, f"The interval's {name} end.")
        for at, name in enumerate(("lower", "upper"))
    }


def _any(flags: Tensor) -> Tensor:
    """(N, 1) from (N, K) booleans."""
    return onnx_op("ReduceMax", onnx_op("Where", flags, 1.0, 0.0), [1]) > 0
