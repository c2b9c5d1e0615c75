"""The check of a kind of target."""

from typing import Any

import numpy as np

from hedgerow.fit.pipeline import build
from hedgerow.kit.checks.demands import alike, by_row, require
from hedgerow.kit.checks.samples import sample_data, sample_table
from hedgerow.kit.checks.trial import EPSILONS, SMALL_MODEL, Trial
from hedgerow.tables import read_rows
from hedgerow_core import Column

_ALPHA = 0.2


def check_target(trial: Trial) -> None:
    """Train and calibrate with the kind's defaults, on made-up values for whichever columns it names."""
    kind = trial.plugin
    first, *further = kind.columns(Column("value", "category"))
    require(first.name == "value", "columns must give the column of `data.target` first")
    data = sample_data("numbers" if first.kind == "number" else "two classes") | {"target_type": kind}
    train, test = _table(0, further), _table(1, further)
    for epsilon in EPSILONS:
        spec = {
            "data": data,
            "privacy": {"epsilon": epsilon, "noise_seed": 0},
            "model": SMALL_MODEL,
            "backend": {"use": "inspecting", "inner": "local"},
            "conformal": {"alpha": _ALPHA, "holdout": 0.4},
        }
        model = build(spec, trial.registry).fit(train)
        require("point" in (offered := kind.outputs(model.schema, model.predictor)), 'outputs must offer "point"')
        values = model.predictor.predict(read_rows(test, model.schema).features)
        by_row("the output 'point'", offered["point"], values)
        figures = model.evaluate(test)
        require(figures["coverage"] > 1 - _ALPHA - 0.07, f"coverage is {figures['coverage']:.3f}, not {1 - _ALPHA}")
        again = trial.reloaded(model).predict(test)
        require(alike(again, model.predict(test)), "predict gives another result after save and load")


def _table(seed: int, further: list[Column]) -> Any:
    """Each further column follows a feature, within whatever it declares."""
    import polars as pl

    table = sample_table(seed)
    share = (table["count"].to_numpy() + np.random.default_rng(seed).random(len(table))) / 10
    for column in further:
        low, high = column.bounds if column.kind == "number" and column.declared else (1, 5)
        values: Any = low + (high - low) * share
        if column.kind == "category":
            labels = column.categories or (0, 1)
            values = [str(labels[int(len(labels) * each)]) for each in share]
        table = table.with_columns(pl.Series(column.name, np.round(values) if column.integer else values))
    return table
