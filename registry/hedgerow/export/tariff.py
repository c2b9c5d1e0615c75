"""A linear model as a table, from which its predictions can be worked out by hand."""

import numpy as np
import polars as pl

from hedgerow.files.documents import PathLike, as_path
from hedgerow.storage.contents import ModelContents
from hedgerow.tables.writing import write_table
from hedgerow_core import HedgerowError, traits
from hedgerow_core.losses import has_log_link

_LABELS = "class", "feature", "term", "category"


def to_tariff(model: ModelContents, path: PathLike) -> None:
    """Write a row for each term. Where effects multiply, the table also has them as ratios."""
    offered = traits.Predictor.of(model.predictor)
    if not (entries := offered.tariff):
        name = model._registry.describe(model.predictor)
        raise HedgerowError(f'a table can hold only the coefficients of `use = "linear"`, not {name}')
    labels = {key: [None if each[key] is None else str(each[key]) for each in entries] for key in _LABELS}
    if not any(labels["class"]):
        del labels["class"]
    # A term that was not estimated has no coefficient. A reference has 0, and no interval.
    value = [each["value"] if each["interval"] or each["term"] == "reference" else np.nan for each in entries]
    low, high = np.transpose([each["interval"] or (np.nan, np.nan) for each in entries])
    applied = [each["applied"] for each in entries]
    numbers = {"coefficient": value, "low": low, "high": high, "applied": applied}
    if model.schema.classes is not None or has_log_link(offered.loss):
        with np.errstate(over="ignore"):
            numbers |= zip(("ratio", "ratio_low", "ratio_high", "factor"), np.exp([*numbers.values()]), strict=True)
    numbers |= zip(("min", "max"), np.transpose([each["range"] or (np.nan, np.nan) for each in entries]), strict=True)
    numbers["counts_as"] = [each["counts_as"] for each in entries]
    table = pl.DataFrame(labels | numbers, dict.fromkeys(labels, pl.String) | dict.fromkeys(numbers, pl.Float64))
    write_table([table.fill_nan(None)], as_path(path))
