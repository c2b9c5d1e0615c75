"""Sets, intervals and decisions in ONNX."""

import numpy as np

from hedgerow.calibration import Calibration
from hedgerow.export.onnx.graph import Port
from hedgerow.export.onnx.inputs import Inputs
from hedgerow.storage.contents import ModelContents
from hedgerow_core import Decision, Floats, NotExportable, OnnxCases, Tensor, onnx_of, onnx_op, traits

# Many rows can have the very score that is the threshold, and another runtime's rounding must not put them out.
# Classes have room for the float32 sums of a model from XGBoost.
_CLASS_SLACK, _INTERVAL_SLACK = 1e-6, 1e-9


def decision_output(decision: Decision, probabilities: Tensor) -> Port:
    """Rows that tie with the cut-off go the way that keeps the guarantee."""
    slack = _CLASS_SLACK if decision.guarantee.loss == "specificity" else -_CLASS_SLACK
    flagged = probabilities.columns(decision.positive) >= decision.cutoff * (1 + slack)
    return Port.of_column(flagged, np.bool_, "Whether the row is flagged.")


def calibrated_outputs(
    model: ModelContents, calibration: Calibration, predictions: Tensor, inputs: Inputs
) -> dict[str, Port]:
    """The sets or intervals of the predictor's `predictions`. Any context that they read joins the `inputs`."""
    scorer = calibration.scorer
    if further := traits.Thresholds.of(calibration.thresholds).outputs:
        raise NotExportable(calibration.thresholds, f"it gives {', '.join(further)}")
    if model.schema.further:
        raise NotExportable(scorer.score, "it reads a target of several columns")
    outputs = predictions.columns(*scorer.columns(model.predictor)) if scorer.for_numbers else predictions
    if traits.Score.of(scorer.score).reads_logits:
        outputs = onnx_op("Log", onnx_op("Max", outputs, 1e-300))
    if (constant := _constant_thresholds(model, calibration)) is None:
        context = {role: inputs.encode(model.schema.context[role]) for role in calibration.needs}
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
