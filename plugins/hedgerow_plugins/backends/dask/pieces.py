"""From a table to tasks that each load some whole users. A task can run again, so a lost partition comes back."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, cycle, pairwise
from typing import Any

import attrs
import dask
import numpy as np
from narwhals.dependencies import is_dask_dataframe

from hedgerow_core import BackendContext, Rows, Schema
from hedgerow_plugins.backends.dask.memory import trim
from hedgerow_plugins.backends.dask.parquet import RowGroups, cut_row_groups
from hedgerow_plugins.backends.dask.partition import Partition, read_partition, read_quietly

_ROWS = 500_000  # in a partition, by default; reading one takes a few times its size
_SHUFFLED_ROWS = 200_000
_USER = "__hedgerow_owner"


def loaders(table: Any, context: BackendContext, partitions: int | None, client: Any) -> list[Any]:
    """Delayed partitions."""
    slots = [worker for worker, threads in client.nthreads().items() for _ in range(threads)] or [""]

    def count(rows: int) -> int:
        return partitions or len(slots) * (rows // (_ROWS * len(slots) + 1) + 1)

    if is_dask_dataframe(table):
        frame = table[_needed(context.schema, list(table.columns))]
        pieces = (frame.repartition(npartitions=partitions) if partitions else frame).to_delayed()
    elif files := context.parquet_files(table, context.schema):
        pieces = cut_row_groups(files, partial(_needed, context.schema), count)
    else:
        return _spread(Partition.of, [(rows, context) for rows in _split_here(table, context, count)], slots)
    if context.schema.user is not None:
        return _by_user(pieces, context, partitions, client)
    if isinstance(pieces[0], RowGroups):
        lengths = [run.length for run in pieces]
    else:
        lengths = client.gather(client.compute([dask.delayed(len)(piece) for piece in pieces]))
    spans = [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
    return _spread(read_partition, [(piece, context, span) for piece, span in zip(pieces, spans, strict=True)], slots)


def _spread(load: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], slots: Sequence[str]) -> list[Any]:
    """An even share for each thread. Left to Dask, whichever loads faster would hold more for the whole fit."""
    tasks = []
    for each, worker in zip(arguments, cycle(slots)):
        with dask.annotate(workers=[worker], allow_other_workers=True):
            tasks.append(dask.delayed(load)(*each))
    return tasks


def _needed(schema: Schema, header: list[str]) -> list[str]:
    """If a name is not there as it is written, `read` gets every column, and says what is wrong."""
    names = {column.name for column in schema.columns}
    names |= set() if schema.user is None else {schema.user}
    return [name for name in header if name in names] if names <= set(header) else header


def _split_here(table: Any, context: BackendContext, count: Callable[[int], int]) -> list[Rows]:
    rows = context.read(table, context.schema)
    owner = (rows.user % np.uint64(count(len(rows)))).astype(np.intp)
    ends = np.cumsum(np.bincount(owner, minlength=count(len(rows))))
    members = np.split(np.argsort(owner, kind="stable"), ends[:-1])
    return [rows.take(index) for index in members]


def _by_user(pieces: Sequence[Any], context: BackendContext, partitions: int | None, client: Any) -> list[Any]:
    """Dask's peer-to-peer shuffle is stable, so each user's rows keep their order."""
    import dask.dataframe as dd

    # It copies each piece several times, and small copies reuse the memory of the last.
    runs = (piece.cut(_SHUFFLED_ROWS) if isinstance(piece, RowGroups) else [piece] for piece in pieces)
    tagged = [dask.delayed(_add_user_hashes)(piece, context) for piece in chain(*runs)]
    with dask.config.set({"dataframe.convert-string": False, "scheduler": client}):
        frame = dd.from_delayed(tagged, verify_meta=False)
        shuffled = frame.shuffle(
            _USER, ignore_index=True, npartitions=partitions or len(pieces), shuffle_method="p2p"
        ).to_delayed()
    return [dask.delayed(_read_shuffled)(piece, context) for piece in shuffled]


def _add_user_hashes(piece: Any, context: BackendContext) -> Any:
    """Users are told apart by the ids that `read` gives, which a column's type in this piece cannot change."""
    import pandas as pd

    frame = piece.read().to_pandas(types_mapper=pd.ArrowDtype) if isinstance(piece, RowGroups) else piece
    users = read_quietly(frame, context, attrs.evolve(context.schema, features=(), context={}))[0].user
    return frame.assign(**{_USER: (users ^ users >> np.uint64(32)).astype(np.uint32)})


def _read_shuffled(frame: Any, context: BackendContext) -> Any:
    trim()
    return read_partition(frame, context, None)
