"""The client's side: a round trip is one task for each worker's thread, which adds up the sums of its partitions."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from distributed import KilledWorker

from hedgerow_core import Array, HedgerowError, Poll, Query, Setting, Stage, Statistic, Sum, Tally
from hedgerow_plugins.backends.dask.partition import Reply, Request, ask, join
from hedgerow_plugins.backends.labels import join_tallies
from hedgerow_plugins.backends.wire import Parcel, Sender

_MOST_NOTES = 10
_MOST_LOSSES = 4  # in one round trip


class DaskStore:
    rounds: int | None = None

    def __init__(self, client: Any, loaders: Sequence[Any], setting: Setting) -> None:
        self._client, self._sender = client, Sender(setting.resolver)
        # A spec may name a class that is in no package, but then that class never travels.
        if not _check(setting.resolver, setting.spec):
            for worker, problem in client.run(_check, setting.resolver, setting.spec).items():
                if problem:
                    raise HedgerowError(f"on the Dask worker {worker}: {problem}")
        with warnings.catch_warnings():
            # A table in memory goes into the graph, since scattered data could not be recomputed.
            warnings.filterwarnings("ignore", "Sending large graph")
            self._partitions = client.compute(list(loaders), optimize_graph=False)
        self._find_holders()
        first = self._travel(self._sender.pack(Request("train"), Request))
        self._mark = first.fingerprint
        for note in list({str(note): note for note in first.notes}.values())[:_MOST_NOTES]:
            warnings.warn(note, stacklevel=2)

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        if not queries:
            return []
        return [Sum(steps) for steps in self._ask(Request(queries[0].release.stage, tuple(queries))).sums]

    def tally(self, polls: Sequence[Poll]) -> list[Tally]:
        reply = self._ask(Request(polls[0].release.stage, polls=tuple(polls)))
        return [join_tallies(parts) for parts in zip(*reply.tallies, strict=True)]

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        revealed = self._ask(Request(stage, reveals=(statistic,))).revealed
        if not revealed:
            return np.zeros((0, statistic.layout().width))
        users, values = map(np.concatenate, zip(*revealed, strict=True))
        return values[np.argsort(users, kind="stable")]

    def fingerprint(self) -> int:
        return self._mark

    def close(self) -> None:
        for partition in self._partitions:
            partition.release()

    def _ask(self, request: Request) -> Reply:
        reply = self._travel(self._sender.pack(request, Request))
        if reply.behind:
            self._find_holders()
            reply = self._travel(self._sender.pack(request, Request, whole=True))
        if reply.fingerprint != self._mark:
            raise HedgerowError("a lost partition came back with other rows; the table must not change during a fit")
        return reply

    def _find_holders(self) -> None:
        """Share each worker's partitions among its threads."""
        for partition in self._partitions:
            partition.exception()  # waits for it
        holders, threads = self._client.who_has(self._partitions), self._client.nthreads()
        by_worker = defaultdict(list)
        for partition in self._partitions:
            by_worker[min(holders.get(partition.key) or [""])].append(partition)
        self._shares = [
            (worker, held[thread :: threads.get(worker, 1)])
            for worker, held in by_worker.items()
            for thread in range(min(threads.get(worker, 1), len(held)))
        ]

    def _travel(self, parcel: Parcel) -> Reply:
        for _ in range(_MOST_LOSSES):
            # Left to itself, Dask may bring partitions to an idle worker.
            tasks = [
                self._client.submit(ask, parcel, *held, pure=False, workers=[worker], allow_other_workers=True)
                for worker, held in self._shares
            ]
            with suppress(KilledWorker):
                if self._finish(tasks):
                    if isinstance(outcome := join(self._client.gather(tasks)), HedgerowError):
                        raise outcome
                    return outcome
            self._client.cancel(tasks)
            self._find_holders()
        raise HedgerowError("Dask's workers keep dying; give them more memory, or use more partitions")

    def _finish(self, tasks: Sequence[Any]) -> bool:
        """Wait for the tasks, unless a worker is lost: its task would drag all of its partitions to one other."""
        for task in tasks:
            while not task.done():
                with suppress(TimeoutError):
                    task.exception(timeout=1)
                    continue
                if not {worker for worker, _ in self._shares} <= self._client.nthreads().keys():
                    return False
        return True


def _check(resolver: Any, spec: dict[str, Any]) -> str | None:
    try:
        resolver.check(spec)
    except HedgerowError as error:
        return str(error)
    return None
