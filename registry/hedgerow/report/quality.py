"""The main figures, exact or private, and whether predictions can be taken at face value."""

from collections.abc import Callable, Iterator

import attrs
import htpy as h
import numpy as np

from hedgerow.evaluation.estimates import Estimate, Evaluation
from hedgerow.report.axes import Axis, number, percent, risk
from hedgerow.report.charts import lines
from hedgerow.report.markup import figure, named, table
from hedgerow_core import EXPOSURE, Schema

_RARE = 0.25
_MOST_TILES = 6


@attrs.frozen
class _Metric:
    """`better` is 1 if higher is better, and -1 if lower is."""

    name: str
    write: Callable[[float], str]
    meaning: str
    better: int = 0


_THREE, _TWO = "{:.3f}".format, "{:.2f}".format
_METRICS = {
    "recall": _Metric("Recall", percent, "of the true cases are flagged"),
    "precision": _Metric("Precision", percent, "of those flagged are true cases"),
    "specificity": _Metric("Specificity", percent, "of the others are not flagged"),
    "flagged": _Metric("Flagged", percent, "of all rows"),
    "auc": _Metric("AUC", _THREE, "0.5 is chance, 1 is perfect", 1),
    "average_precision": _Metric("Average precision", risk, "of those ranked as high as a true case are true cases", 1),
    "predicted_over_observed": _Metric("Predicted / observed", _TWO, "1 means no bias"),
    "rmse": _Metric("RMSE", number, "root mean squared error", -1),
    "mae": _Metric("Mean error", number, "between guess and truth", -1),
    "deviance": _Metric("Deviance", number, "the model's own measure of misfit", -1),
    "log_loss": _Metric("Log loss", number, "0 is perfect; sure mistakes cost most", -1),
    "brier": _Metric("Brier score", number, "squared error of the chances", -1),
    "accuracy": _Metric("Accuracy", percent, "of best guesses are right", 1),
    "coverage": _Metric("Coverage", percent, "of answers hold the truth"),
    "positive_coverage": _Metric("Coverage of cases", percent, "of the true cases' sets hold the truth"),
    "risk": _Metric("Mean loss", number, "of the sets, as promised"),
    "set_size": _Metric("Set size", number, "classes, on average"),
    "interval_width": _Metric("Interval width", number, "on average"),
}
# What leads. Accuracy does not for two classes, where always naming the commoner one can score high.
_TWO_CLASSES = "auc", "average_precision", "predicted_over_observed", "coverage", "positive_coverage"
_CLASSES = "accuracy", "log_loss", "coverage", "set_size"
_PROMISED = "recall", "precision", "flagged", "risk"
_NUMBERS = "predicted_over_observed", "rmse", "coverage", "interval_width"


def headline(results: Evaluation, schema: Schema) -> Iterator[h.Element]:
    """What matters most for this kind of outcome, and then every figure beside a constant model's."""
    keys = _NUMBERS if schema.classes is None else _CLASSES if results.positive is None else _TWO_CLASSES
    own = [key for key in results.metrics if key not in _METRICS] if schema.further else []
    shown = [key for key in (*_PROMISED, *own, *keys) if key in results.metrics][:_MOST_TILES]
    yield from _rarity(results)
    yield h.dl(".figures")[[_tile(results, key) for key in shown]]
    rows = [_row(results, key) for key in (*own, *_METRICS) if key in results.metrics]
    caption = "The constant model gives every row the same, average answer. Red is clearly worse than that."
    if not results.constant:
        caption = "No constant model was measured to compare them with."
    header = ["", "This model", "95% interval", "Constant" if results.constant else "", ""]
    yield figure("All figures", caption, table(header, rows, "plain scores"))


def reliability(results: Evaluation, schema: Schema) -> Iterator[h.Element]:
    """What was predicted against what happened, in bands of similar predictions."""
    if not (bands := results.bands):
        return
    chances, caption = schema.classes is not None, ["The predicted value (across) and the true mean (up)"]
    if chances and results.positive is None:
        caption = ["The chance given to the best guess (across) and how often it was right (up)"]
    elif chances:
        caption = [f"The chance given to {results.positive!r} (across) and how often it was so (up)"]
    caption.append(", per unit of exposure" * (EXPOSURE in schema.context and results.exact))
    predicted, observed = np.array([[band.predicted, band.observed.value] for band in bands]).T
    spans = [None if results.exact else (band.observed.low, band.observed.high) for band in bands]
    axis = Axis.around([*predicted, *observed, *(end for span in spans for end in span or ())], shares=chances)
    caption.append(". On the dashes they agree." + " Bars are 95% intervals." * (not results.exact))
    title = "Probability calibration" if chances else "Predicted and true values"
    yield figure(title, caption, lines(predicted, observed[:, None], axis, axis, 250, diagonal=True, spans=spans))

    yield _by_band(results, risk if chances else number)


def _by_band(results: Evaluation, write: Callable[[float], str]) -> h.Element:
    signed, rows, start = "predicted_over_observed" not in results.metrics, [], 0.0
    for band in results.bands:
        seen, end = band.observed, start + band.share
        ratio = "" if signed or not seen.value else _TWO(band.predicted / seen.value)
        shares = f"{100 * start:.0f} to {end:.0%}"
        rows.append([shares, write(band.predicted), write(seen.value), h.small[_interval(seen, write)], ratio])
        start = end
    title = "Predicted and observed, by " + ("decile" if results.exact else "band")
    header = ["Rows", "Predicted", "Observed", "" if results.exact else "95% interval", "" if signed else "Ratio"]
    return figure(title, "From the lowest predictions to the highest.", table(header, rows, "plain bands"))


def _rarity(results: Evaluation) -> Iterator[h.Element]:
    if results.positive is not None and "observed" in results.metrics:
        share = results.metrics["observed"].value
        about = "" if results.exact else "about "
        note = f" Never predicting it is right {percent(1 - share)} of the time, so accuracy says little."
        yield h.p(".lead")[
            "The cases are the rows with ",
            named(results.positive),
            f": {about}{risk(share)} of all.",
            share < _RARE and note,
        ]


def _metric(key: str) -> _Metric:
    """Another kind of target has metrics of its own, which are shown by their names."""
    return _METRICS.get(key) or _Metric(key, number, "")


def _tile(results: Evaluation, key: str) -> h.Element:
    metric, estimate = _metric(key), results.metrics[key]
    notes = [_interval(estimate, metric.write), metric.meaning]
    if key in results.constant and key != "auc":
        notes[1] = f"a constant gets {metric.write(results.constant[key].value)}"
    return h.div[h.dt[metric.name], h.dd[metric.write(estimate.value), [h.small[note] for note in notes if note]]]


def _row(results: Evaluation, key: str) -> list[h.Node]:
    metric, own, constant = _metric(key), results.metrics[key], results.constant.get(key)
    worse = constant and {1: own.high < constant.low, -1: own.low > constant.high}[metric.better]
    value, beside = metric.write(own.value), metric.write(constant.value) if constant else ""
    return [
        metric.name,
        h.strong(class_={"worse": bool(worse)})[value],
        _interval(own, metric.write),
        beside,
        metric.meaning,
    ]


def _interval(estimate: Estimate, write: Callable[[float], str]) -> str:
    return f"{write(estimate.low)} to {write(estimate.high)}" if estimate.low < estimate.high else ""
