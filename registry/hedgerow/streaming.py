"""Predictions for a Dask frame, a partition at a time."""

import functools
import json
import os
from itertools import accumulate, groupby
from typing import Any

import pyarrow.parquet as pq

from hedgerow.discovery.registry import Registry
from hedgerow.files.parts import is_url
from hedgerow.model import Model
from hedgerow.predictions import prediction_table
from hedgerow.tables import open_table
from hedgerow.tables.rows import prediction_schema
from hedgerow_core import HedgerowError

_PARTITION_ROWS = 1 << 20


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
    if is_url(table):
        try:
            table = dd.read_parquet(table)
        except (OSError, ValueError) as error:
            raise HedgerowError(f"cannot read that URL as Parquet: {type(error).__name__}") from None
    elif isinstance(table, str | os.PathLike):
        table = dd.from_map(_read, _partitions(model, table), enforce_metadata=False)
    if not isinstance(table, dd.DataFrame):
        raise HedgerowError(f"expected a Dask frame or the path of a Parquet dataset, got {type(table).__name__}")
    registry = model._registry
    predict = functools.partial(_predict, json.dumps(registry.dump(model, Model)), registry)
    return table.map_partitions(predict, meta=predict(dd.utils.make_meta(table)), enforce_metadata=False)


def _partitions(model: Model, path: Any) -> list[tuple[Any, list[int]]]:
    """Each file with runs of its row groups."""
    schema = prediction_schema(model.schema, model.calibration.needs if model.calibration else ())
    if not (parts := open_table(path).parquet_files([*schema.features, *schema.context_columns])):
        raise HedgerowError(f"cannot read {path} as Parquet")
    partitions = []
    for part in parts:
        runs = [start // _PARTITION_ROWS for start in accumulate(part.row_groups, initial=0)]
        partitions += [(part, list(run)) for _, run in groupby(range(len(part.row_groups)), runs.__getitem__)]
    return partitions or [(parts[0], [])]


def _read(partition: tuple[Any, list[int]]) -> Any:
    """The rows of some row groups, with any index that pandas stored for them."""
    part, groups = partition
    start = sum(part.row_groups[: min(groups, default=0)])
    frame = part.read(start, start + sum(part.row_groups[at] for at in groups)).to_pandas(
        use_pyarrow_extension_array=True
    )
    stored = pq.ParquetFile(part.path).read_row_groups(groups, columns=[], use_pandas_metadata=True)
    return frame.set_index(stored.to_pandas().index)


def _predict(document: str, registry: Registry, partition: Any) -> Any:
    return prediction_table(_model(document, registry), partition).to_pandas().set_index(partition.index)


@functools.lru_cache(1)
def _model(document: str, registry: Registry) -> Model:
    model: Model = registry.load(json.loads(document), Model)
    return model.using(registry)
