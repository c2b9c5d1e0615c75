"""The coordinator's side: the sites' answers, added up."""

import hashlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Array, BackendContext, HedgerowError, LabelCounts, LabelQuery, Query, Stage, Statistic, Sum
from hedgerow_plugins.backends.flower.connections import Connections
from hedgerow_plugins.backends.flower.messages import Reply, Request
from hedgerow_plugins.backends.labels import join_label_counts
from hedgerow_plugins.backends.wire import Parcel, Sender


class FlowerStore:
    def __init__(self, connections: Connections, context: BackendContext, exact: bool, rounds: int) -> None:
        self.rounds, self._connections, self._resolver = rounds, connections, context.resolver
        # Each site splits its users with a secret of its own. This one only names the fit.
        self._blank = Request(context.split.derive("fit").hex()[:32], context.schema, context.holdouts, exact)
        if not connections.nodes:
            connections.greet(self._pack(attrs.evolve(self._blank, spec=context.spec or None)), self._resolver)

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        if not queries:
            return []
        by_query = zip(*(reply.sums for reply in self._ask(queries=tuple(queries))), strict=True)
        return [_add(sums) for sums in by_query]

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        by_query = zip(*(reply.label_counts for reply in self._ask(label_queries=tuple(queries))), strict=True)
        return [join_label_counts(label_counts) for label_counts in by_query]

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        return np.concatenate([reply.revealed[0] for reply in self._ask(reveals=(statistic,), stage=stage)])

    def fingerprint(self) -> int:
        """Of who takes part, and how. Each site checks its own rows."""
        return int.from_bytes(hashlib.sha256(repr((self._connections.sites, self._blank.exact)).encode()).digest()[:8])

    def _ask(self, **questions: Any) -> list[Reply]:
        request = attrs.evolve(self._blank, **questions)
        replies = self._connections.ask(self._pack(request), self._resolver)
        asked = len(request.queries), len(request.label_queries), len(request.reveals)
        for site, reply in zip(self._connections.sites, replies, strict=True):
            if (len(reply.sums), len(reply.label_counts), len(reply.revealed)) != asked:
                raise HedgerowError(f"the site {site!r} did not answer what was asked")
        return replies

    def _pack(self, request: Request) -> Any:
        return self._resolver.dump(Sender(self._resolver).pack(request, Request), Parcel)


def _add(sums: Sequence[Sum]) -> Sum:
    if len({(each.steps.shape, each.draws) for each in sums}) > 1:
        raise HedgerowError("the sites' sums do not fit each other; they may run different versions of a plugin")
    return Sum(np.sum([each.steps for each in sums], axis=0), sum(each.draws for each in sums))
