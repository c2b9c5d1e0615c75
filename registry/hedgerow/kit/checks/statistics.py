"""The one condition on which a plugin is private: each user's contribution depends on that user's rows alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np

from hedgerow.kit.checks.demands import alike, carried, require
from hedgerow_core import (
    Array,
    Backend,
    BackendContext,
    LabelCounts,
    LabelQuery,
    Query,
    Rows,
    Stage,
    Statistic,
    Store,
    Sum,
)
from hedgerow_core.privacy.store import Resolver

_USERS = 40


def check_statistic(statistic: Statistic, rows: Rows, resolver: Resolver) -> None:
    name, layout = type(statistic).__name__, statistic.layout()
    require(0 < layout.bound < np.inf, f"{name} needs a positive, finite bound")
    users = np.unique(rows.user)[:_USERS]
    together = _contribution(statistic, rows, users)
    owners = np.sort(rows.user[np.isin(rows.user, users)])
    for user in () if layout.exact_only or layout.summed else users[::4]:
        alone = _contribution(statistic, rows, np.array([user]))
        require(alike(alone, together[owners == user]), f"{name} gives a user another result alone than in a batch")
    arrived = _contribution(carried(statistic, Statistic, resolver), rows, users)
    require(alike(arrived, together), f"{name} gives another result after save and load")


def _contribution(statistic: Statistic, rows: Rows, users: Array) -> Array:
    """The values, node and cells of these users' rows, side by side."""
    picked = np.flatnonzero(np.isin(rows.user, users))
    block = rows.take(picked[np.argsort(rows.user[picked], kind="stable")])
    block = attrs.evolve(block, starts=np.append(np.searchsorted(block.user, users), len(block)))
    layout, given = statistic.layout(), statistic.contribute(block)
    if layout.summed:
        require(given.values.shape == (layout.width,), f"{type(statistic).__name__} must give one total of its width")
        return given.values
    node = np.zeros(len(block)) if given.node is None else given.node
    cells = np.zeros((len(block), 0), np.uint8) if given.cells is None else given.cells
    fault = f"{type(statistic).__name__} does not fit its layout"
    require(given.values.shape == (len(block), layout.width), f"{fault}: values must have the shape (rows, width)")
    require(node.shape == (len(block),), f"{fault}: node must have the shape (rows,)")
    require(node.min() >= -1 and node.max() < layout.nodes, f"{fault}: a node is out of range")
    require(cells.shape == (len(block), len(layout.cells)), f"{fault}: cells must have the shape (rows, histograms)")
    require(cells.dtype.kind == "u" and (cells < layout.cells).all(), f"{fault}: cells must be unsigned and in range")
    return np.column_stack([given.values, node, cells, *([] if given.factors is None else [given.factors])])


@attrs.frozen
class Inspecting:
    """A backend that checks the statistics which pass through it to another."""

    inner: Backend

    @contextmanager
    def open(self, table: Any, context: BackendContext) -> Iterator[Store]:
        with self.inner.open(table, context) as store:
            yield _Inspected(store, context.read(table, context.schema), context.resolver)


@attrs.frozen
class _Inspected:
    store: Store
    rows: Rows
    resolver: Resolver
    rounds: int | None = None
    seen: Counter[type] = attrs.Factory(Counter)

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        for query in queries:
            self._inspect(query.statistic)
        return self.store.total(queries)

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        return self.store.count_labels(queries)

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        self._inspect(statistic)
        return self.store.reveal(statistic, stage)

    def _inspect(self, statistic: Statistic) -> None:
        """A late one too, since the first of a fit sees no trees yet."""
        self.seen[type(statistic)] += 1
        if self.seen[type(statistic)] in (1, 8):
            check_statistic(statistic, self.rows, self.resolver)
