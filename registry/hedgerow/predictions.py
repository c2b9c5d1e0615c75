"""A model's predictions as a table."""

from typing import Any

import polars as pl

from hedgerow.model import Model
from hedgerow_core import Bools, Label


def prediction_table(model: Model, table: Any) -> pl.DataFrame:
    """`prediction`, then `set` and a `probability_` column for each class, or `lower` and `upper`."""
    calibrated = model.calibration is not None
    if (classes := model.classes) is None:
        columns = {"prediction": pl.Series(model.predict(table))}
        if calibrated:
            columns["lower"], columns["upper"] = map(pl.Series, model.predict_interval(table).T)
        return pl.DataFrame(columns)
    prob = model.predict_proba(table)
    labels = classes if len({type(label) for label in classes}) == 1 else [str(label) for label in classes]
    columns = {"prediction": pl.Series(labels).gather(prob.argmax(axis=1))}
    if calibrated:
        columns["set"] = _sets(model.predict_set(table), classes)
    columns |= {f"probability_{label}": pl.Series(each) for label, each in zip(classes, prob.T, strict=True)}
    return pl.DataFrame(columns)


def _sets(members: Bools, classes: list[Label]) -> pl.Series:
    """Each row's set as text, like {no|yes}. A backslash goes before a bar or backslash that is part of a label."""
    names = [str(label).replace("\\", "\\\\").replace("|", "\\|") for label in classes]
    held = [pl.when(pl.Series(column)).then(pl.lit(name)) for column, name in zip(members.T, names, strict=True)]
    return pl.select("{" + pl.concat_str(held, separator="|", ignore_nulls=True) + "}").to_series()
