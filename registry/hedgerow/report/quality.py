"""The main figures, exact or private, and whether predictions can be taken at face value."""

from collections.abc import Callable, Iterator, Mapping

import attrs
import htpy as h
import numpy as np

from hedgerow.evaluation.estimates import Estimate, Evaluation
from hedgerow.report.axes import Axis, number, percent, risk
from hedgerow.report.charts import legend, lines
from hedgerow.report.markup import figure, named, table
from hedgerow.report.survival import survival_curves
from hedgerow_core import EXPOSURE, Schema

_RARE = 0.25
_MOST_TILES = 6
_FEW_FLAGGED = 0.03  # This is a part of the share of true cases.


@attrs.frozen
class Metric:
    """`better` is 1 if higher is better, and -1 if lower is."""

    name: str
    write: Callable[[float], str]
    meaning: str
    better: int = 0


_THREE, _TWO = "{:.3f}".format, "{:.2f}".format
_METRICS = {
    "recall": Metric("Recall", percent, "of the true cases are flagged"),
    "precision": Metric("Precision", percent, "of those flagged are true cases"),
    "specificity": Metric("Specificity", percent, "of the others are not flagged"),
    "flagged": Metric("Flagged", percent, "of all rows"),
    "auc": Metric("AUC", _THREE, "0.5 is chance, 1 is perfect", 1),
    "concordance": Metric("Concordance", _THREE, "0.5 is chance, 1 is perfect", 1),
    "average_precision": Metric("Average precision", risk, "of those ranked as high as a true case are true cases", 1),
    "predicted_over_observed": Metric("Predicted / observed", _TWO, "1 means no bias"),
    "at": Metric("Risk by time", number, "the next figures are of the risk of an event by this time"),
    "predicted": Metric("Predicted", number, "on average"),
    "observed": Metric("Observed", number, "on average"),
    "calibration_slope": Metric("Calibration slope", _TWO, "1 is right; under 1, predictions are too extreme"),
    "calibration_intercept": Metric("Calibration intercept", number, "0 is right; above 0, predictions are too low"),
    "gini": Metric("Gini index", _THREE, "how far the amounts gather at high predictions; 0 is not at all"),
    "lift": Metric("Lift", _TWO, "times the mean, in the highest tenth of predictions"),
    "rmse": Metric("RMSE", number, "root mean squared error", -1),
    "mae": Metric("Mean error", number, "between guess and truth", -1),
    "deviance": Metric("Deviance", number, "the model's own measure of misfit", -1),
    "log_loss": Metric("Log loss", number, "0 is perfect; sure mistakes cost most", -1),
    "brier": Metric("Brier score", number, "squared error of the chances", -1),
    "accuracy": Metric("Accuracy", percent, "of best guesses are right", 1),
    "coverage": Metric("Coverage", percent, "of answers hold the truth"),
    "positive_coverage": Metric("Coverage of cases", percent, "of the true cases' sets hold the truth"),
    "risk": Metric("Mean loss", number, "of the sets, as promised"),
    "set_size": Metric("Set size", number, "classes, on average"),
    "interval_width": Metric("Interval width", number, "on average"),
    "lower_bound": Metric("Lower bound", number, "on average"),
    "upper_bound": Metric("Upper bound", number, "on average"),
}
_NOT_METRICS = "rows", "users", "alpha", "empty_share"
# What leads. Accuracy does not for two classes, where always naming the commoner one can score high.
_TWO_CLASSES = "auc", "average_precision", "predicted_over_observed", "coverage", "positive_coverage"
_CLASSES = "accuracy", "log_loss", "coverage", "set_size"
_PROMISED = "recall", "precision", "flagged", "risk"
_NUMBERS = (
    "concordance",
    "predicted_over_observed",
    "rmse",
    "gini",
    "brier",
    "coverage",
    "interval_width",
    "lower_bound",
    "upper_bound",
)


def listed_metrics(results: Evaluation) -> list[str]:
    """The names of the metrics to show. Those that only this kind of target has come first."""
    own = [key for key in results.metrics if key not in (*_METRICS, *_NOT_METRICS)]
    return [key for key in (*own, *_METRICS) if key in results.metrics]


def headline(results: Evaluation, schema: Schema) -> Iterator[h.Element]:
    """What matters most for this kind of outcome."""
    keys = _NUMBERS if schema.classes is None else _CLASSES if results.positive is None else _TWO_CLASSES
    own = [key for key in listed_metrics(results) if key not in _METRICS]
    shown = [key for key in (*_PROMISED, *own, *keys) if key in results.metrics][:_MOST_TILES]
    yield from _rarity(results)
    yield h.dl(".figures")[[_tile(results, key) for key in shown]]


def all_figures(results: Evaluation) -> h.Element:
    caption = "The constant model gives every row the same, average answer. Red is clearly worse than that."
    if not results.constant:
        caption = "No constant model was measured to compare them with."
    header = ["", "This model", "95% interval", "Constant" if results.constant else "", ""]
    return figure(
        "All figures", caption, table(header, [_row(results, key) for key in listed_metrics(results)], "plain scores")
    )


def decision_curve(benefits: Mapping[float, Mapping[str, float]] | None) -> h.Element | None:
    """Net benefit, up to the first cut-off at which next to nobody is flagged."""
    if not benefits:
        return None
    cutoffs = np.array([*benefits])
    model, everyone, flagged = np.array(
        [[each[key] for key in ("model", "flag_all", "flagged")] for each in benefits.values()]
    ).T
    if (top := max(model.max(), everyone.max())) <= 0:
        return None
    kept = slice(max(int((flagged > _FEW_FLAGGED * top).sum()) + 1, 3))
    series, up = np.column_stack([model, everyone])[kept], Axis(-0.15 * top, 1.05 * top)
    caption = "At each cut-off on the chance (across), the true cases per row less the false alarms, which count by "
    caption += "the cut-off's odds. The model helps where it is above both 0 and flagging everyone."
    chart = lines(cutoffs[kept], series, Axis(0, cutoffs[kept][-1], shares=True), up, 220)
    return figure("Net benefit", caption, legend(["this model", "flagging everyone"]), chart)


def lorenz_curve(results: Evaluation) -> h.Element | None:
    if "gini" not in results.metrics or len(results.bands) < 2:
        return None
    shares, amounts = (
        np.array([[0, 0], *([band.share, band.share * band.observed.value] for band in results.bands)]).cumsum(axis=0).T
    )
    caption = "The lowest predictions' share of the table (across) and of the true total (up). "
    caption += "The Gini index is twice the area between the curve and the dashes."
    unit = Axis(0, 1, shares=True)
    return figure(
        "Lorenz curve", caption, lines(shares, (amounts / amounts[-1])[:, None], unit, unit, 250, diagonal=True)
    )


def reliability(results: Evaluation, schema: Schema) -> Iterator[h.Element]:
    """What was predicted against what happened, in bands of similar predictions."""
    if results.curves:
        yield survival_curves(results.curves, schema)
    if not (bands := results.bands):
        return
    chances, caption = schema.classes is not None, ["The predicted value (across) and the true mean (up)"]
    if chances and results.positive is None:
        caption = ["The chance given to the best guess (across) and how often it was right (up)"]
    elif chances:
        caption = [f"The chance given to {results.positive!r} (across) and how often it was so (up)"]
    caption.append(", per unit of exposure" * (EXPOSURE in schema.context and results.exact))
    predicted, observed = np.array([[band.predicted, band.observed.value] for band in bands]).T
    spans = [(band.observed.low, band.observed.high) for band in bands]
    axis = Axis.around([*predicted, *observed, *(end for span in spans for end in span)], shares=chances)
    caption.append(". On the dashes they agree. Bars are 95% intervals.")
    title = "Probability calibration" if chances else "Predicted and true values"
    yield figure(title, caption, lines(predicted, observed[:, None], axis, axis, 250, diagonal=True, spans=spans))

    yield _by_band(results, risk if chances else number)


def _by_band(results: Evaluation, write: Callable[[float], str]) -> h.Element:
    signed, rows, start = "predicted_over_observed" not in results.metrics, [], 0.0
    for band in results.bands:
        seen, end = band.observed, start + band.share
        ratio = "" if signed or not seen.value else _TWO(band.predicted / seen.value)
        shares = f"{100 * start:.0f} to {end:.0%}"
        rows.append([shares, write(band.predicted), write(seen.value), h.small[interval(seen, write)], ratio])
        start = end
    title = "Predicted and observed, by " + ("decile" if results.exact else "band")
    header = ["Rows", "Predicted", "Observed", "95% interval", "" if signed else "Ratio"]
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


def metric(key: str) -> Metric:
    """How to show a metric. Those of another kind of target are shown by their names."""
    return _METRICS.get(key) or Metric(key, number, "")


def _tile(results: Evaluation, key: str) -> h.Element:
    about, estimate = metric(key), results.metrics[key]
    notes = [interval(estimate, about.write), about.meaning]
    if key in results.constant and key not in ("auc", "concordance"):
        notes[1] = f"a constant gets {about.write(results.constant[key].value)}"
    return h.div[h.dt[about.name], h.dd[about.write(estimate.value), [h.small[note] for note in notes if note]]]


def _row(results: Evaluation, key: str) -> list[h.Node]:
    about, own, constant = metric(key), results.metrics[key], results.constant.get(key)
    worse = constant and {1: own.high < constant.low, -1: own.low > constant.high}.get(about.better)
    value, beside = about.write(own.value), about.write(constant.value) if constant else ""
    return [
        about.name,
        h.strong(class_={"worse": bool(worse)})[value],
        interval(own, about.write),
        beside,
        about.meaning,
    ]


def interval(estimate: Estimate, write: Callable[[float], str]) -> str:
    return f"{write(estimate.low)} to {write(estimate.high)}" if estimate.low < estimate.high else ""
