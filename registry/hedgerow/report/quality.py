"""The main figures, and whether predictions can be taken at face value."""

from collections.abc import Callable

import htpy as h
import numpy as np

from hedgerow.report.axes import Axis, number, percent
from hedgerow.report.charts import lines
from hedgerow.report.evidence import Evidence
from hedgerow.report.markup import figure

_FIGURES: dict[str, tuple[str, Callable[[float], str], str]] = {
    "set_size": ("Set size", number, "classes, on average"),
    "interval_width": ("Interval width", number, "on average"),
    "accuracy": ("Accuracy", percent, "of best guesses are right"),
    "auc": ("AUC", "{:.3f}".format, "0.5 is chance, 1 is perfect"),
    "mae": ("Mean error", number, "between guess and truth"),
    "rmse": ("RMSE", number, "root mean squared error"),
}
_BANDS = 10


def headline(evidence: Evidence) -> h.Element:
    figures, users = evidence.figures, len(np.unique(evidence.rows.user))
    tiles = [("Rows", f"{figures['rows']:,}", f"of {users:,} users" if evidence.model.schema.user else "in this table")]
    if "coverage" in figures:
        low, high = map(percent, figures["coverage_interval"])
        tiles.append(("Coverage", percent(figures["coverage"]), f"likely {low} to {high}"))
    tiles += [(name, write(figures[key]), note) for key, (name, write, note) in _FIGURES.items() if key in figures]
    parts = (h.div[h.dt[name], h.dd[value, h.small[note]]] for name, value, note in tiles)
    return h.dl(".figures")[parts]


def reliability(evidence: Evidence) -> h.Element:
    """What was predicted against what happened, in bands of about equally many rows."""
    outputs, target, classes = evidence.outputs, evidence.rows.target, evidence.model.schema.classes
    if classes is None:
        said, happened, caption = outputs[:, 0], target, "The predicted value (across) and the true mean (up)."
    elif len(classes) == 2:
        said, happened = outputs[:, 1], (target == 1).astype(float)
        caption = f"The chance given to {classes[1]!r} (across) and how often it was so (up)."
    else:
        said, happened = outputs.max(axis=1), (outputs.argmax(axis=1) == target).astype(float)
        caption = "The chance given to the best guess (across) and how often it was right (up)."
    edges = np.quantile(said, np.arange(1, _BANDS) / _BANDS)
    band = np.unique(np.searchsorted(edges, said), return_inverse=True)[1]
    x, y = (np.bincount(band, values) / np.bincount(band) for values in (said, happened))
    axis = Axis.around([x, y]) if classes is None else Axis(0, 1, shares=True)
    title = "Predicted and true values" if classes is None else "Probability calibration"
    return figure(title, f"{caption} On the dashes they agree.", lines(x, y[:, None], axis, axis, 200, diagonal=True))
