"""Rows in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from math import ceil
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Array, BackendContext, LabelCounts, LabelQuery, Query, Rows, Schema, Stage, Statistic, Sum
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.backends.ahead import compile_ahead
from hedgerow_plugins.backends.fingerprint import fingerprint
from hedgerow_plugins.clipping.sums import clipped_sum, dry_run
from hedgerow_plugins.clipping.users import (
    count_labels,
    cut_blocks,
    drop_other_work,
    join_label_counts,
    kept_parts,
    split_stages,
)
from hedgerow_plugins.kernels.threads import all_cores, each, shared_pool, slices

# Below these, handing work to a thread costs more than it saves. A row's own work counts as two cells.
_CELLS_PER_THREAD, _ROWS_PER_THREAD, _CELLS_PER_ROW = 600_000, 8000, 2
_ROWS_PER_BLOCK = 400_000  # a longer block's working arrays fall out of the cache


@attrs.frozen
class LocalStore:
    blocks: dict[Stage, list[Rows]]
    schema: Schema
    noise_key: Secret
    threads: int
    rounds: int | None = None

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        def block_sums(rows: Rows) -> list[Sum]:
            return [Sum(clipped_sum(rows, query, self.noise_key)) for query in queries]

        if not queries:
            return []
        if queries[0].private:
            compile_ahead()
        blocks = self._turn_to(queries[0].release.stage)
        if len(blocks) == 1 and queries[0].layout.products:  # these take long enough for threads on fewer rows
            blocks = kept_parts(blocks[0], _ROWS_PER_THREAD, self.threads)
        if len(blocks) == 1:
            return block_sums(blocks[0])
        shares = slices(len(blocks), 1, self.threads)
        return reduce(_join, each(lambda share: reduce(_join, map(block_sums, blocks[share])), shares))

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        return [
            join_label_counts(count_labels(rows, query, self.schema) for rows in self.blocks[query.release.stage])
            for query in queries
        ]

    def dry_run(self, query: Query) -> None:
        """Raise the error of a query that fails on blank rows. A site does this first, to refuse it for free."""
        dry_run(self.blocks[query.release.stage][0], query)

    def fingerprint(self) -> int:
        return fingerprint(chain(*self.blocks.values()), self.schema)

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        def values(share: slice) -> list[Array]:
            return [statistic.contribute(rows).values for rows in blocks[share]]

        blocks = self._turn_to(stage)
        parts = [*chain(*each(values, slices(len(blocks), 1, self.threads)))]
        return parts[0] if len(parts) == 1 and parts[0].flags.writeable else np.concatenate(parts)

    def _turn_to(self, stage: Stage) -> list[Rows]:
        drop_other_work(((own, rows) for own, blocks in self.blocks.items() for rows in blocks), stage)
        return self.blocks[stage]


@attrs.frozen
class Local:
    """Keep the rows in this process.

    Parameters
    ----------
    threads
        How many threads compute the sums. Default: one per core.
    """

    threads: int | None = attrs.field(default=None, validator=attrs.validators.optional(attrs.validators.ge(1)))

    @contextmanager
    def open(self, table: Any, context: BackendContext) -> Iterator[LocalStore]:
        threads = self.threads or all_cores()
        least = max(_CELLS_PER_THREAD // (len(context.schema.features) + _CELLS_PER_ROW), _ROWS_PER_THREAD)
        blocks = {
            stage: cut_blocks(
                rows,
                context.schema.user is not None,
                least,
                threads * ceil((len(rows) + 1) / (threads * _ROWS_PER_BLOCK)),
            )
            for stage, rows in split_stages(context.read(table, context.schema), context).items()
        }
        with shared_pool(threads):
            yield LocalStore(blocks, context.schema, context.noise_key, threads)


def _join(sums: list[Sum], others: list[Sum]) -> list[Sum]:
    for sum_, other in zip(sums, others, strict=True):
        sum_.steps += other.steps
    return sums
