"""From users' tables to encoded rows."""

import os
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Column, Rows, Schema, Singles


@attrs.frozen
class Labelled:
    """Features and targets, given apart."""

    table: Any
    target: Any


def _frame(table: Any) -> Any:
    import narwhals as nw
    import polars as pl

    return nw.from_native(
        pl.read_csv(table, infer_schema_length=None) if isinstance(table, str | os.PathLike) else table
    )


def _encode(values: Any, column: Column) -> Any:
    if column.categories is None:
        return np.asarray(values, np.float64)
    codes = {label: code for code, label in enumerate(column.categories)}
    return np.array([codes.get(value, np.nan) for value in np.asarray(values).tolist()], np.float64)


def read_features(table: Any, schema: Schema) -> Singles:
    if isinstance(table, np.ndarray) and all(column.kind == "number" for column in schema.features):
        return np.ascontiguousarray(table, np.float32)
    frame = _frame(table)
    return np.stack([_encode(frame[c.name].to_numpy(), c) for c in schema.features], axis=1).astype(np.float32)


def read_rows(table: Any, schema: Schema) -> Rows:
    if isinstance(table, Labelled):
        table, target = table.table, table.target
    else:
        table = _frame(table)
        target = table[schema.target.name].to_numpy()
    features = read_features(table, schema)
    user = (
        np.arange(len(features))
        if schema.user is None
        else np.unique(_frame(table)[schema.user].to_numpy(), return_inverse=True)[1]
    )
    return Rows(features, np.clip(_encode(target, schema.target), *schema.target.bounds), user.astype(np.uint64))
