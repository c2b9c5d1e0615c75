"""The coordinator's side: the sites' answers, added up."""

import hashlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Array, HedgerowError, Poll, Query, Setting, Stage, Statistic, Sum, Tally
from hedgerow_plugins.backends.flower.letters import Reply, Request
from hedgerow_plugins.backends.flower.roster import Roster
from hedgerow_plugins.backends.labels import join_tallies
from hedgerow_plugins.backends.wire import Parcel, Sender


class FlowerStore:
    def __init__(self, roster: Roster, setting: Setting, exact: bool, rounds: int) -> None:
        self.rounds, self._roster, self._resolver = rounds, roster, setting.resolver
        # Each site splits its users with a secret of its own. This one only names the fit.
        self._blank = Request(setting.split.derive("fit").hex()[:32], setting.schema, setting.holdout, exact)
        if not roster.nodes:
            roster.greet(self._letter(attrs.evolve(self._blank, spec=setting.spec or None)), self._resolver)

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        if not queries:
            return []
        by_query = zip(*(reply.sums for reply in self._ask(queries=tuple(queries))), strict=True)
        return [_add(sums) for sums in by_query]

    def tally(self, polls: Sequence[Poll]) -> list[Tally]:
        by_poll = zip(*(reply.tallies for reply in self._ask(polls=tuple(polls))), strict=True)
        return [join_tallies(tallies) for tallies in by_poll]

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        return np.concatenate([reply.revealed[0] for reply in self._ask(reveals=(statistic,), stage=stage)])

    def fingerprint(self) -> int:
        """Of who takes part, and how. Each site checks its own rows."""
        return int.from_bytes(hashlib.sha256(repr((self._roster.sites, self._blank.exact)).encode()).digest()[:8])

    def _ask(self, **questions: Any) -> list[Reply]:
        request = attrs.evolve(self._blank, **questions)
        replies = self._roster.ask(self._letter(request), self._resolver)
        asked = len(request.queries), len(request.polls), len(request.reveals)
        for site, reply in zip(self._roster.sites, replies, strict=True):
            if (len(reply.sums), len(reply.tallies), len(reply.revealed)) != asked:
                raise HedgerowError(f"the site {site!r} did not answer what was asked")
        return replies

    def _letter(self, request: Request) -> Any:
        return self._resolver.dump(Sender(self._resolver).pack(request, Request), Parcel)


def _add(sums: Sequence[Sum]) -> Sum:
    if len({(each.steps.shape, each.draws) for each in sums}) > 1:
        raise HedgerowError("the sites' sums do not fit each other; they may run different versions of a plugin")
    return Sum(np.sum([each.steps for each in sums], axis=0), sum(each.draws for each in sums))
