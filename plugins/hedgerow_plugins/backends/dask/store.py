"""The client's side: a round trip is one task for each worker's thread, which adds up the sums of its partitions."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from distributed import KilledWorker

from hedgerow_core import Array, BackendContext, HedgerowError, LabelCounts, LabelQuery, Query, Stage, Statistic, Sum
from hedgerow_plugins.backends.dask.partition import Answers, Batch, ask, join
from hedgerow_plugins.backends.wire import Parcel, Sender
from hedgerow_plugins.clipping.users import join_label_counts

_MOST_WARNINGS = 10
_MOST_LOSSES = 5  # times that workers may be lost with no round trip in between
_DYING = "Dask's workers keep dying; give them more memory, or use more partitions"


class DaskStore:
    rounds: int | None = None

    def __init__(self, client: Any, loaders: Sequence[Any], context: BackendContext) -> None:
        self._client, self._sender = client, Sender(context.resolver)
        self._warned: set[str] = set()
        self._workers, self._losses = set(client.nthreads()), 0
        # A spec may name a class that is in no package, but then that class never travels.
        if not _check(context.resolver, context.spec, context.spec_class):
            for worker, problem in client.run(_check, context.resolver, context.spec, context.spec_class).items():
                if problem:
                    raise HedgerowError(f"on the Dask worker {worker}: {problem}")
        with warnings.catch_warnings():
            # A table in memory goes into the graph, since scattered data could not be recomputed.
            warnings.filterwarnings("ignore", "Sending large graph")
            self.partitions = client.compute(list(loaders), optimize_graph=False)
        self._find_holders()
        self._fingerprint = self._round_trip(self._sender.pack(Batch("train"), Batch)).fingerprint

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        if not queries:
            return []
        return [Sum(steps) for steps in self._ask(Batch(queries[0].release.stage, tuple(queries))).sums]

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        reply = self._ask(Batch(queries[0].release.stage, label_queries=tuple(queries)))
        return [join_label_counts(parts) for parts in zip(*reply.label_counts, strict=True)]

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        revealed = self._ask(Batch(stage, reveals=(statistic,))).revealed
        if not revealed:
            return np.zeros((0, statistic.layout().width))
        users, values = map(np.concatenate, zip(*revealed, strict=True))
        return values[np.argsort(users, kind="stable")]

    def fingerprint(self) -> int:
        return self._fingerprint

    def _ask(self, request: Batch) -> Answers:
        reply = self._round_trip(self._sender.pack(request, Batch))
        if reply.behind:
            self._find_holders()
            reply = self._round_trip(self._sender.pack(request, Batch, whole=True))
        if reply.fingerprint != self._fingerprint:
            raise HedgerowError("a lost partition came back with other rows; the table must not change during a fit")
        return reply

    def _find_holders(self) -> None:
        """Share each worker's partitions among its threads."""
        while not self._wait(self.partitions):
            pass
        holders, threads = self._client.who_has(self.partitions), self._client.nthreads()
        self._workers, by_worker = set(threads), defaultdict(list)
        for partition in self.partitions:
            by_worker[min(holders.get(partition.key) or [""])].append(partition)
        self._shares = [
            (worker, held[thread :: threads.get(worker, 1)])
            for worker, held in by_worker.items()
            for thread in range(min(threads.get(worker, 1), len(held)))
        ]

    def _round_trip(self, parcel: Parcel) -> Answers:
        while True:
            # Left to itself, Dask may bring partitions to an idle worker.
            tasks = [
                self._client.submit(ask, parcel, *held, pure=False, workers=[worker], allow_other_workers=True)
                for worker, held in self._shares
            ]
            if self._wait(tasks):
                break
            # A lost worker's task would drag all of its partitions to one other.
            self._client.cancel(tasks)
            self._find_holders()
        try:
            outcome = join(self._client.gather(tasks))
        except KilledWorker:
            raise HedgerowError(_DYING) from None
        if isinstance(outcome, HedgerowError):
            raise outcome
        self._warn(outcome.notes)
        self._losses = 0
        return outcome

    def _warn(self, notes: Sequence[Warning]) -> None:
        for note in notes:
            if str(note) not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(str(note))
                warnings.warn(note, stacklevel=2)

    def _wait(self, tasks: Sequence[Any]) -> bool:
        """Wait for the tasks, unless a worker is lost meanwhile."""
        for task in tasks:
            while not task.done():
                with suppress(TimeoutError):
                    task.exception(timeout=1)
                    continue
                before, self._workers = self._workers, set(self._client.nthreads())
                if not before <= self._workers:
                    self._losses += 1
                    if self._losses > _MOST_LOSSES:
                        raise HedgerowError(_DYING)
                    return False
        return True


def _check(resolver: Any, spec: dict[str, Any], spec_class: type) -> str | None:
    try:
        resolver.load(spec, spec_class)
    except HedgerowError as error:
        return str(error)
    return None
