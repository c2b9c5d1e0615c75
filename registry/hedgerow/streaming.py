"""Predictions for a Dask frame, a partition at a time."""

import functools
import json
import os
from pathlib import Path
from typing import Any

from hedgerow.discovery.registry import Registry
from hedgerow.files.parts import parquet_parts
from hedgerow.model import Model
from hedgerow.predictions import prediction_table
from hedgerow_core import HedgerowError


def predict_frame(model: Model, table: Any) -> Any:
    """A lazy Dask frame with the columns of `hedgerow predict`, and the table's index and partitions.

    Parameters
    ----------
    model
        The model that predicts.
    table
        A Dask frame, or the path of a Parquet dataset.
    """
    try:
        import dask.dataframe as dd
    except ImportError:
        raise HedgerowError("predict_frame needs dask: pip install 'hedgerow[dask]'") from None
    if isinstance(table, str | os.PathLike):
        try:
            parts = parquet_parts(Path(table).expanduser())  # none for a URL
            table = dd.read_parquet([str(part) for part in parts] or table)
        except (OSError, ValueError) as error:
            raise HedgerowError(f"cannot read {table} as Parquet: {error}") from None
    if not isinstance(table, dd.DataFrame):
        raise HedgerowError(f"expected a Dask frame or the path of a Parquet dataset, got {type(table).__name__}")
    registry = model._registry
    predict = functools.partial(_predict, json.dumps(registry.dump(model, Model)), registry)
    return table.map_partitions(predict, meta=predict(dd.utils.make_meta(table)), enforce_metadata=False)


def _predict(document: str, registry: Registry, partition: Any) -> Any:
    return prediction_table(_model(document, registry), partition).to_pandas().set_index(partition.index)


@functools.lru_cache(1)
def _model(document: str, registry: Registry) -> Model:
    model: Model = registry.load(json.loads(document), Model)
    return model.using(registry)
