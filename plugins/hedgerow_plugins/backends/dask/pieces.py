"""From a table to tasks that each load some whole users. A task can run again, so a lost partition comes back."""

import threading
import warnings
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, cycle, groupby, pairwise
from operator import itemgetter
from typing import Any

import attrs
import dask
import numpy as np
import pyarrow as pa
from narwhals.dependencies import is_dask_dataframe

from hedgerow_core import BackendContext, HedgerowError, HedgerowWarning, Rows, Schema
from hedgerow_plugins.backends.dask.memory import trim
from hedgerow_plugins.backends.dask.partition import Partition

_ROWS = 500_000  # in a partition, by default; reading one takes a few times its size
_SHUFFLED_ROWS = 200_000
_READING = threading.Lock()  # catching warnings is not safe across threads
_USER = "__hedgerow_owner"


@attrs.frozen
class RowGroups:
    """Consecutive row groups, which a worker reads. Each is a file, and the rows at which it starts and stops."""

    groups: list[tuple[Any, int, int]]
    length: int

    def cut(self, rows: int) -> list["RowGroups"]:
        """Runs of about so many rows, as far as the row groups allow."""
        return _runs(self.groups, lambda length: -(-length // rows))

    def read(self) -> Any:
        runs = [(file, list(groups)) for file, groups in groupby(self.groups, itemgetter(0))]
        return pa.concat_tables(file.read(groups[0][1], groups[-1][2]).to_arrow() for file, groups in runs)


def loaders(table: Any, context: BackendContext, partitions: int | None, client: Any) -> list[Any]:
    """One delayed task for each partition."""
    slots = [worker for worker, threads in client.nthreads().items() for _ in range(threads)] or [""]

    def count(rows: int) -> int:
        return partitions or len(slots) * (rows // (_ROWS * len(slots) + 1) + 1)

    if is_dask_dataframe(table):
        frame = table[_needed(context.schema, list(table.columns))]
        pieces = (frame.repartition(npartitions=partitions) if partitions else frame).to_delayed()
    elif files := context.parquet_files(table, context.schema):
        pieces = _cut_row_groups(files, count)
    else:
        return _spread(Partition.of, [(rows, context) for rows in _split_here(table, context, count)], slots)
    if context.schema.user is not None:
        return _by_user(pieces, context, partitions, client)
    if isinstance(pieces[0], RowGroups):
        lengths = [run.length for run in pieces]
    else:
        lengths = client.gather(client.compute([dask.delayed(len)(piece) for piece in pieces]))
    spans = [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
    return _spread(_read_partition, [(piece, context, span) for piece, span in zip(pieces, spans, strict=True)], slots)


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


def _cut_row_groups(files: Sequence[Any], count: Callable[[int], int]) -> list[RowGroups]:
    """Up to `count(rows)` runs of about equal length."""
    groups = [(file, *ends) for file in files for ends in pairwise(accumulate(file.row_groups, initial=0))]
    if not any(stop for _, _, stop in groups):
        raise HedgerowError(f"{files[0]} has no rows")
    return _runs(groups, count)


def _runs(groups: list[tuple[Any, int, int]], count: Callable[[int], int]) -> list[RowGroups]:
    ends = np.cumsum([0, *(stop - start for _, start, stop in groups)])
    rows = int(ends[-1])
    cuts = np.unique(np.searchsorted(ends, np.arange(count(rows) + 1) * rows // count(rows)))
    return [RowGroups(groups[start:stop], int(ends[stop] - ends[start])) for start, stop in pairwise(cuts)]


def _read_quietly(piece: Any, context: BackendContext, schema: Schema) -> tuple[Rows, list[Warning]]:
    """The rows, and the warnings that would otherwise go to the worker's log."""
    with _READING, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = context.read(piece, schema)
    return rows, [each.message for each in caught if isinstance(each.message, UserWarning)]


def _read_partition(piece: Any, context: BackendContext, positions: range | None) -> Partition | HedgerowError:
    """Without a user column, each row's id is its place among `positions` in the whole table."""
    where = f"in the partition that starts at row {positions.start + 1:,}" if positions else "in one partition"
    try:
        rows, said = _read_quietly(piece.read() if isinstance(piece, RowGroups) else piece, context, context.schema)
    except HedgerowError as error:
        return HedgerowError(f"{where}: {error}")
    if positions is not None:
        if len(rows) != len(positions):
            return HedgerowError("the table's partitions change each time they are computed; write it to Parquet first")
        rows = attrs.evolve(rows, user=np.arange(positions.start, positions.stop, dtype=np.uint64))
    partition = Partition.of(rows, context)
    partition.notes = [HedgerowWarning(f"{where}: {warning}") for warning in said]
    return partition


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
    users = _read_quietly(frame, context, attrs.evolve(context.schema, features=(), context={}))[0].user
    return frame.assign(**{_USER: (users ^ users >> np.uint64(32)).astype(np.uint32)})


def _read_shuffled(frame: Any, context: BackendContext) -> Any:
    trim()
    return _read_partition(frame, context, None)
