"""A model's predictions as a table."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from hedgerow.calibration.wording import UNLISTED
from hedgerow.files.forks import polars_hangs
from hedgerow.model import Model
from hedgerow_core import Array, Bools, HedgerowError, Label


def prediction_table(model: Model, table: Any, at: Sequence[float] = (), levels: Sequence[float] = ()) -> pl.DataFrame:
    """A column or several for each output that needs no argument, then `cdf_` for each `at`, and `quantile_`.

    These are `prediction`, any `decision`, `set` or `lower` and `upper`, and a `probability_` column for each class.
    Where the target has several columns, a name such as `lower` ends in that of the column.
    """
    if polars_hangs():
        raise HedgerowError("polars hangs in a forked process; use the model's own methods, or start it with 'spawn'")
    offers, predicted, classes = model._offers(), model._predicted(table, model.calibration is not None), model.classes
    columns = _by_target(model, {"prediction": offers["point"](predicted)})
    if "decision" in offers:
        columns["decision"] = pl.Series(offers["decision"](predicted))
    if "set" in offers:
        columns["set"] = _sets(offers["set"](predicted, None, True), [*(classes or ()), UNLISTED])
    if "interval" in offers:
        ends = offers["interval"](predicted)
        columns |= _by_target(model, {"lower": ends[..., 0], "upper": ends[..., 1]})
    if "probabilities" in offers:
        by_class = zip(classes or (), offers["probabilities"](predicted).T, strict=True)
        columns |= {f"probability_{label}": pl.Series(each) for label, each in by_class}
    for name, prefix, arguments in (("distribution", "cdf", at), ("quantiles", "quantile", levels)):
        if arguments:
            by_argument = zip(arguments, model._offer(name)(predicted, list(arguments)).T, strict=True)
            columns |= {f"{prefix}_{argument:.15g}": pl.Series(each) for argument, each in by_argument}
    return pl.DataFrame(columns)


def _by_target(model: Model, outputs: dict[str, Array]) -> dict[str, pl.Series]:
    """Outputs that are all (N,), or all (N, T), as columns. Labels of mixed types become text."""
    if all(values.ndim == 1 for values in outputs.values()):
        return {name: pl.Series(each.astype(str) if each.dtype == object else each) for name, each in outputs.items()}
    targets = enumerate(model.schema.targets)
    parts = {f"{name}_{column.name}": each[:, at] for at, column in targets for name, each in outputs.items()}
    return _by_target(model, parts)


def _sets(members: Bools, classes: list[Label]) -> pl.Series:
    """Each row's set as text, like {no|yes}. A backslash goes before a bar or backslash that is part of a label."""
    names = [str(label).replace("\\", "\\\\").replace("|", "\\|") for label in classes]
    held = [pl.when(pl.Series(column)).then(pl.lit(name)) for column, name in zip(members.T, names, strict=True)]
    return pl.select("{" + pl.concat_str(held, separator="|", ignore_nulls=True) + "}").to_series()
