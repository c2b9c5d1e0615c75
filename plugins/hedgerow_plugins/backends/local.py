"""Rows in this process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from itertools import chain
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Array, Poll, Query, Rows, Schema, Secret, Setting, Stage, Statistic, Sum, Tally
from hedgerow_plugins.backends.block import clipped_sum
from hedgerow_plugins.backends.labels import join_tallies, tally
from hedgerow_plugins.backends.stages import cut_blocks, split_stages
from hedgerow_plugins.kernels.threads import all_cores, crew, each, slices

# Below these, handing work to a thread costs more than it saves. A row's own work is that of about ten cells.
_CELLS_PER_THREAD, _ROWS_PER_THREAD, _CELLS_PER_ROW = 850_000, 8000, 10


def _add(total: Array, other: Array) -> None:
    each(lambda part: np.add(total[part], other[part], out=total[part]), slices(len(total), _CELLS_PER_THREAD // 4))


@attrs.frozen
class LocalStore:
    blocks: dict[Stage, list[Rows]]
    schema: Schema
    chance: Secret
    pool: Executor
    rounds: int | None = None

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        def block_sums(rows: Rows) -> list[Sum]:
            return [Sum(clipped_sum(rows, query, self.chance)) for query in queries]

        if not queries:
            return []
        sums, *others = each(block_sums, self.blocks[queries[0].release.stage], self.pool)
        for other in others:
            for sum_, part in zip(sums, other, strict=True):
                _add(sum_.steps.reshape(-1), part.steps.reshape(-1))
        return sums

    def tally(self, polls: Sequence[Poll]) -> list[Tally]:
        return [
            join_tallies(tally(rows, poll, self.schema) for rows in self.blocks[poll.release.stage]) for poll in polls
        ]

    def fingerprint(self) -> int:
        from hedgerow_plugins.backends.fingerprint import fingerprint

        return fingerprint(chain(*self.blocks.values()), self.schema)

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        return np.concatenate(each(lambda rows: statistic.contribute(rows).values, self.blocks[stage], self.pool))


@attrs.frozen
class Local:
    """Keep the rows in this process, and sum them on `threads` threads (default: all cores)."""

    threads: int | None = attrs.field(default=None, validator=attrs.validators.optional(attrs.validators.ge(1)))

    @contextmanager
    def open(self, table: Any, setting: Setting) -> Iterator[LocalStore]:
        threads = self.threads or all_cores()
        least = max(_CELLS_PER_THREAD // (len(setting.schema.features) + _CELLS_PER_ROW), _ROWS_PER_THREAD)
        blocks = {
            stage: cut_blocks(rows, setting.schema.user is not None, least, threads)
            for stage, rows in split_stages(setting.read(table, setting.schema), setting).items()
        }
        with crew(threads) as pool:
            yield LocalStore(blocks, setting.schema, setting.chance, pool)
