"""Rows on the workers of a Dask cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import attrs
from attrs.validators import ge, le, optional

from hedgerow_core import BackendContext, HedgerowError, Store


@attrs.define
class _Held:
    """A job's table and cluster, and the `partitions` that were last opened, under `context`."""

    table: Any
    client: Any
    context: BackendContext | None = None
    partitions: list[Any] = attrs.Factory(list)

    def release(self) -> None:
        while self.partitions:
            self.partitions.pop().release()


@attrs.frozen
class Dask:
    """Keep the rows on Dask workers, partitioned by user. Only questions and sums travel.

    Parameters
    ----------
    address
        The scheduler to join. Without one, a cluster is started on this machine, and ends with the fit.
    workers
        How many worker processes to start. Default: one per core.
    memory
        The limit for each worker that is started, such as "2GB". Default: an even part of the machine's memory.
    partitions
        How many parts to cut the table into. Default: enough for each to have at most half a million rows.
    """

    address: str | None = None
    workers: int | None = attrs.field(default=None, validator=optional([ge(1), le(1024)]))
    memory: str | None = None
    partitions: int | None = attrs.field(default=None, validator=optional([ge(1), le(100_000)]))

    def __attrs_post_init__(self) -> None:
        if missing := [name for name in ("distributed", "cryptography", "pandas", "pyarrow") if not find_spec(name)]:
            raise HedgerowError(f"the dask backend needs {missing[0]}: pip install 'hedgerow[dask]'")
        if self.address is not None and (self.workers, self.memory) != (None, None):
            raise HedgerowError("workers and memory describe a new cluster, so they do not go with address")

    @contextmanager
    def hold(self, table: Any) -> Iterator[_Held]:
        """One cluster serves the whole fit."""
        from hedgerow_plugins.backends.dask import cluster

        with cluster.join(self.address) if self.address else cluster.start(self.workers, self.memory) as client:
            held = _Held(table, client)
            try:
                yield held
            finally:
                held.release()

    @contextmanager
    def open(self, table: Any, context: BackendContext) -> Iterator[Store]:
        from dask import delayed

        from hedgerow_plugins.backends.dask.partition import Partition, can_resplit
        from hedgerow_plugins.backends.dask.pieces import loaders
        from hedgerow_plugins.backends.dask.store import DaskStore

        with ExitStack() as stack:
            held = table if isinstance(table, _Held) else stack.enter_context(self.hold(table))
            # A fit counts all its users before it sizes the holdouts, and those rows need not be read again.
            if held.context and held.context.schema == context.schema and can_resplit(held.context):
                tasks = [delayed(Partition.resplit)(partition, context) for partition in held.partitions]
            else:
                held.release()
                tasks = loaders(held.table, context, self.partitions, held.client)
            store = DaskStore(held.client, tasks, context)
            held.release()
            held.context, held.partitions = context, list(store.partitions)
            yield store
