"""From a table to tasks that each load some whole users. A task can run again, so a lost partition comes back."""

import os
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import attrs
import dask
import numpy as np

from hedgerow_core import HedgerowError, Schema, Setting
from hedgerow_plugins.backends.dask.partition import Partition, read_partition

_ROWS = 500_000  # in a partition, by default; reading one takes a few times its size
_OWNER, _ORDER = "__hedgerow_owner", "__hedgerow_order"


def loaders(table: Any, setting: Setting, partitions: int | None, threads: int, client: Any) -> list[Any]:
    """Delayed partitions, in the table's order."""
    if dask.is_dask_collection(table) and hasattr(table, "columns"):
        frame = table[_needed(list(table.columns), setting.schema)]
        pieces = (frame.repartition(npartitions=partitions) if partitions else frame).to_delayed()
        lengths = None
    elif isinstance(table, str | os.PathLike) and (files := _parquet_files(Path(table).expanduser().resolve())):
        pieces, lengths = _parquet_pieces(files, setting.schema, partitions, threads)
    else:
        return _split_here(table, setting, partitions, threads)

    shared = dask.delayed(setting, traverse=False)
    if setting.schema.user is not None:
        return [dask.delayed(_read_in_order)(piece, shared) for piece in _by_user(pieces, shared, partitions, client)]
    lengths = lengths or client.gather(client.compute([dask.delayed(len)(piece) for piece in pieces]))
    spans = pairwise(accumulate(lengths, initial=0))
    return [
        dask.delayed(read_partition)(piece, shared, range(*span)) for piece, span in zip(pieces, spans, strict=True)
    ]


def _needed(header: list[str], schema: Schema) -> list[str]:
    """If a name is not there as it is written, `read` gets every column, and says what is wrong."""
    context = [column for columns in schema.context.values() for column in columns]
    names = {
        schema.user or schema.target.name,
        *(column.name for column in (*schema.features, schema.target, *context)),
    }
    return [name for name in header if name in names] if names <= set(header) else header


def _parquet_files(path: Path) -> list[Path]:
    return [path] if path.is_file() and path.suffix in (".parquet", ".pq") else sorted(path.rglob("*.parquet"))


def _count(rows: int, threads: int) -> int:
    """The same number of partitions for each thread."""
    threads = max(threads, 1)
    return threads * max(-(-rows // (_ROWS * threads)), 1)


def _split_here(table: Any, setting: Setting, partitions: int | None, threads: int) -> list[Any]:
    rows = setting.read(table, setting.schema)
    count = partitions or _count(len(rows), threads)
    owner = rows.user % np.uint64(count)
    members = np.split(
        np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner.astype(np.intp), minlength=count))[:-1]
    )
    shared = dask.delayed(setting, traverse=False)
    return [dask.delayed(Partition.of)(dask.delayed(rows.take(index), traverse=False), shared) for index in members]


def _parquet_pieces(
    files: list[Path], schema: Schema, partitions: int | None, threads: int
) -> tuple[list[Any], list[int]]:
    """Runs of row groups, and their lengths. Only the files' footers are read here."""
    import pyarrow as pa
    import pyarrow.dataset as ds

    path = os.path.commonpath(files)
    try:
        dataset = ds.dataset([str(file) for file in files], format="parquet")
        groups = [group for file in dataset.get_fragments() for group in file.split_by_row_group()]
    except (OSError, pa.ArrowException) as error:
        raise HedgerowError(f"cannot read {path} as Parquet: {error}") from None
    ends = np.cumsum([0, *(group.row_groups[0].num_rows for group in groups)])
    if not ends[-1]:
        raise HedgerowError(f"{path} has no rows")
    count = partitions or _count(int(ends[-1]), threads)
    cuts = np.unique(np.searchsorted(ends, np.arange(count + 1) * ends[-1] // count))
    columns = _needed(dataset.schema.names, schema)
    pieces = [
        dask.delayed(_read_groups)(dask.delayed(groups[start:stop], traverse=False), dataset.schema, columns)
        for start, stop in pairwise(cuts)
    ]
    return pieces, np.diff(ends[cuts]).tolist()


def _read_groups(groups: Sequence[Any], schema: Any, columns: list[str]) -> Any:
    import pyarrow as pa

    return pa.concat_tables([group.to_table(schema=schema, columns=columns, use_threads=False) for group in groups])


def _by_user(pieces: Sequence[Any], setting: Any, partitions: int | None, client: Any) -> list[Any]:
    import dask.dataframe as dd

    tagged = [dask.delayed(_tag)(piece, number, setting) for number, piece in enumerate(pieces)]
    with dask.config.set({"dataframe.convert-string": False, "scheduler": client}):
        frame = dd.from_delayed(tagged, verify_meta=False)
        return list(frame.shuffle(_OWNER, npartitions=partitions, shuffle_method="p2p").to_delayed())


def _tag(piece: Any, number: int, setting: Setting) -> Any:
    """Users are told apart by the ids that `read` gives, which a column's type in this piece cannot change."""
    import pandas as pd

    owner = setting.read(piece, attrs.evolve(setting.schema, features=(), context={})).user
    frame = piece if isinstance(piece, pd.DataFrame) else piece.to_pandas(types_mapper=pd.ArrowDtype)
    return frame.assign(**{_OWNER: owner, _ORDER: (number << 40) + np.arange(len(frame))})


def _read_in_order(frame: Any, setting: Setting) -> Any:
    return read_partition(frame.sort_values(_ORDER), setting, None)
