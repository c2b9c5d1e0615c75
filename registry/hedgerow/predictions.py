"""A model's predictions as a table."""

from typing import Any

import polars as pl

from hedgerow.calibration.wording import UNLISTED
from hedgerow.files.forks import polars_hangs
from hedgerow.model import Model
from hedgerow_core import Bools, HedgerowError, Label


def prediction_table(model: Model, table: Any) -> pl.DataFrame:
    """`prediction`, any `decision`, then `set` and a `probability_` column for each class, or `lower` and `upper`."""
    if polars_hangs():
        raise HedgerowError("polars hangs in a forked process; use the model's own methods, or start it with 'spawn'")
    outputs, regions = model.predict_all(table, unlisted=True)
    if (classes := model.classes) is None:
        columns = {"prediction": pl.Series(outputs[:, 0])}
        if regions is not None:
            columns["lower"], columns["upper"] = map(pl.Series, regions.T)
        return pl.DataFrame(columns)
    labels = classes if len({type(label) for label in classes}) == 1 else [str(label) for label in classes]
    columns = {"prediction": pl.Series(labels).gather(outputs.argmax(axis=1))}
    if model.decision is not None:
        columns["decision"] = pl.Series(model.decision.decide(outputs))
    if regions is not None:
        columns["set"] = _sets(regions, [*classes, UNLISTED])
    columns |= {f"probability_{label}": pl.Series(each) for label, each in zip(classes, outputs.T, strict=True)}
    return pl.DataFrame(columns)


def _sets(members: Bools, classes: list[Label]) -> pl.Series:
    """Each row's set as text, like {no|yes}. A backslash goes before a bar or backslash that is part of a label."""
    names = [str(label).replace("\\", "\\\\").replace("|", "\\|") for label in classes]
    held = [pl.when(pl.Series(column)).then(pl.lit(name)) for column, name in zip(members.T, names, strict=True)]
    return pl.select("{" + pl.concat_str(held, separator="|", ignore_nulls=True) + "}").to_series()
