"""Sets and intervals in ONNX."""

import numpy as np

from hedgerow.calibration import Calibration
from hedgerow.export.onnx.graph import Port
from hedgerow.export.onnx.inputs import Inputs
from hedgerow.storage.contents import ModelContents
from hedgerow_core import Array, OnnxCases, Tensor, onnx_of, onnx_op

# Many rows can have the very score that is the threshold, and another runtime's rounding must not put them out.
# A class's score has room for the float32 sums of a model from XGBoost.
_CLASS_SLACK, _RELATIVE_SLACK = 1e-6, 1e-9


def calibrated_outputs(model: ModelContents, predictions: Tensor, inputs: Inputs) -> dict[str, Port]:
    """The outputs that follow from the predictor's `predictions`. Any context that they read joins the `inputs`."""
    if (calibration := model.calibration) is None:
        return {}
    scorer = calibration.scorer
    outputs = predictions.columns(*scorer.columns(model.predictor)) if scorer.for_numbers else predictions
    context = {role: inputs.encode(model.schema.context[role]) for role in calibration.needs}
    thresholds = _thresholds(model, calibration, OnnxCases(outputs, context))
    if scorer.for_numbers:
        unbounded = thresholds >= np.inf
        finite = onnx_op("Where", unbounded, 0.0, thresholds)
        ends = onnx_of(scorer.score, outputs, finite + _RELATIVE_SLACK * onnx_op("Abs", finite))
        ends = onnx_op("Where", unbounded, np.array([-np.inf, np.inf]), ends)
        return {
            name: Port.of_column(ends.columns(at), np.float64, f"The interval's {name} end.")
            for at, name in enumerate(("lower", "upper"))
        }
    scores = onnx_of(scorer.score, outputs)
    inside = onnx_op("Where", onnx_op("IsNaN", scores), np.inf, scores) <= thresholds + _CLASS_SLACK
    if (classes := len(model.schema.classes or ())) == 1:
        inside = outputs.columns(0) >= 0
    elif calibration.non_empty:
        empty = onnx_op("ReduceMax", onnx_op("Where", inside, 1.0, 0.0), [1]) <= 0
        likeliest = onnx_op("Equal", onnx_op("ArgMax", outputs, axis=1), np.arange(classes))
        inside = onnx_op("Or", inside, onnx_op("And", empty, likeliest))
    return {"set": Port(inside, np.bool_, (classes,), "Whether each class is in the prediction set.")}


def _thresholds(model: ModelContents, calibration: Calibration, cases: OnnxCases) -> Tensor:
    """Thresholds that are the same for every row are constants, whichever calibrator gave them."""
    if not calibration.needs:
        features = np.zeros((2, len(model.schema.features)), np.float32)
        trial = calibration.scorer.cases_of(model.predictor, model.predictor.predict(features), features, {})
        limits: Array = calibration.thresholds.thresholds(trial, calibration.promise)
        if len(limits) == 1:
            return onnx_op("Identity", limits.astype(np.float64))
    return onnx_of(calibration.thresholds, cases, calibration.promise)
