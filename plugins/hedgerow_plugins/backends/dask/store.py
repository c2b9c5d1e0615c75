"""The client's side: a round trip is a task for each partition, and one for each worker that adds up their sums."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from distributed import KilledWorker

from hedgerow_core import Array, HedgerowError, Poll, Query, Setting, Stage, Statistic, Sum, Tally
from hedgerow_plugins.backends.dask.partition import Reply, Request, ask, join
from hedgerow_plugins.backends.labels import join_tallies
from hedgerow_plugins.backends.wire import Parcel, Sender

_MOST_NOTES = 10


class DaskStore:
    rounds: int | None = None

    def __init__(self, client: Any, loaders: Sequence[Any], setting: Setting) -> None:
        self._client, self._sender = client, Sender(setting.resolver)
        if setting.spec:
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
        for partition in self._partitions:
            partition.exception()  # waits for it
        holders = self._client.who_has(self._partitions)
        self._by_worker: dict[tuple[str, ...], list[Any]] = defaultdict(list)
        for partition in self._partitions:
            self._by_worker[tuple(holders.get(partition.key, ()))].append(partition)

    def _travel(self, parcel: Parcel) -> Reply:
        totals = []
        for holders, partitions in self._by_worker.items():
            # Left to itself, Dask may bring a partition to an idle worker. Others step in only for a lost holder.
            place = {"workers": list(holders), "allow_other_workers": True} if holders else {}
            answers = self._client.map(ask, partitions, parcel=parcel, pure=False, **place)
            totals.append(self._client.submit(join, *answers, pure=False, **place))
        try:
            outcome = join(*self._client.gather(totals))
        except KilledWorker:
            raise HedgerowError("Dask's workers keep dying; give them more memory, or use more partitions") from None
        if isinstance(outcome, HedgerowError):
            raise outcome
        return outcome


def _check(resolver: Any, spec: dict[str, Any]) -> str | None:
    try:
        resolver.check(spec)
    except HedgerowError as error:
        return str(error)
    return None
