"""Noticing values that lie far from those that a model was trained on, such as ages in months."""

import numpy as np

from hedgerow.tables.frame import Frame
from hedgerow_core import Schema, Singles

_MANY = 0.25  # of the values that are not missing
_LEAST_ROWS = 3
_SAMPLE_ROWS = 128
_SLACK = 0.01  # of a range, for bounds that were rounded


def warn_of_bounds(frame: Frame, features: Singles, schema: Schema) -> None:
    """A sample picks the columns that are then counted in full, so the cost does not grow with the rows."""
    if len(features) < _LEAST_ROWS:
        return
    lows, highs = np.array([[c.min for c in schema.features], [c.max for c in schema.features]], float)  # None is NaN
    slack = np.where(highs > lows, _SLACK * (highs - lows), np.nan)
    lows, highs = lows - slack, highs + slack
    sample = features[:: len(features) // _SAMPLE_ROWS + 1]
    if not ((np.fmin.reduce(sample) < lows) | (np.fmax.reduce(sample) > highs)).any():
        return
    outside = (sample < lows) | (sample > highs)
    for j in np.flatnonzero(outside.sum(axis=0) > _MANY / 2 * (~np.isnan(sample)).sum(axis=0)):
        values = features[:, j]
        rows = (values < lows[j]) | (values > highs[j])
        if rows.sum() >= max(_MANY * (~np.isnan(values)).sum(), _LEAST_ROWS):
            outcome = "such values count as the nearest bound, so check the column's unit"
            frame.warn(schema.features[j].name, rows, "a value outside the model's range", outcome)
