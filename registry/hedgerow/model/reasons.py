"""Each row's main reasons, as a table."""

import numpy as np
import polars as pl

from hedgerow.model.explanation import Explainer, centred
from hedgerow.model.model import Model
from hedgerow.tables.frame import Frame
from hedgerow_core import Ints


def reason_table(model: Model, explainer: Explainer, frame: Frame, top: int) -> pl.DataFrame:
    """`prediction`, then `reason_1`, `value_1`, `contribution_1` and so on, for each row's `top` largest parts.

    With over two classes, they are parts of the likeliest class's margin, less the mean of all classes' margins.
    """
    parts = explainer.explain(frame)
    if parts.ndim == 3:
        parts = centred(parts)[np.arange(len(parts)), :, parts.sum(axis=1).argmax(axis=1)]
    predictions = model.predict(frame)
    names = explainer.parts[:-1]
    columns = {"prediction": pl.Series(predictions.astype(str) if predictions.dtype == object else predictions)}
    for rank, chosen in enumerate(np.argsort(-np.abs(parts[:, :-1]), axis=1, kind="stable").T[:top], 1):
        columns[f"reason_{rank}"] = pl.Series(names).gather(chosen)
        columns[f"value_{rank}"] = _cells(frame, names, chosen)
        columns[f"contribution_{rank}"] = pl.Series(parts[np.arange(len(parts)), chosen])
    return pl.DataFrame(columns)


def _cells(frame: Frame, names: list[str], chosen: Ints) -> pl.Series:
    """As text, each row's cell in its chosen column. A part that is no column has none."""
    cells = pl.repeat(None, len(chosen), dtype=pl.String, eager=True)
    for at in np.unique(chosen):
        if names[at] in frame.columns:
            rows = np.flatnonzero(chosen == at)
            held = pl.Series(frame.columns[names[at]]).gather(rows)
            text = held.cast(pl.String)
            cells.scatter(rows, text.str.strip_suffix(".0") if held.dtype.is_float() else text)
    return cells
