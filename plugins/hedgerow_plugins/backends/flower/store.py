"""The coordinator's side: the sites' answers, added up."""

import hashlib
import warnings
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
    Array,
    BackendContext,
    Federation,
    HedgerowError,
    HedgerowWarning,
    LabelCounts,
    LabelQuery,
    Query,
    SiteFit,
    Stage,
    Statistic,
    Sum,
)
from hedgerow_core.privacy.sites import SiteOffer
from hedgerow_core.privacy.store import job_name
from hedgerow_plugins.backends.flower.connections import Connections
from hedgerow_plugins.backends.flower.messages import Reply, Request
from hedgerow_plugins.backends.wire import Parcel, Sender, to_json
from hedgerow_plugins.clipping.users import join_label_counts


class FlowerStore:
    def __init__(self, connections: Connections, context: BackendContext, exact: bool, rounds: int | None) -> None:
        self.rounds, self._connections, self._resolver = rounds, connections, context.resolver
        self.federation = connections.federation or Federation(connections.sites, trusts_coordinator=exact)
        self._sender = Sender(context.resolver)
        # Each site splits its users with a secret of its own. This one only names the fit.
        self._fit = SiteFit(
            job_name(context.split), context.schema, context.holdouts, self.federation, later=context.later
        )
        if connections.federation is None:
            # The coordinator's own ledger is no business of the sites.
            spec = context.spec | {"privacy": context.spec["privacy"] | {"ledger": None}} if context.spec else None
            offers = {reply.site: reply.offer or SiteOffer() for reply in self._ask(spec=spec)}
            honest = 1 if exact else _agree(offers)
            self.federation = connections.federation = attrs.evolve(self.federation, honest=honest)
            connections.salts = {site: offer.salt for site, offer in offers.items() if honest > 1}

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        if not queries:
            return []
        replies = self._ask(queries=tuple(queries), layouts=tuple(query.layout.signature for query in queries))
        by_query = zip(*(reply.sums for reply in replies), strict=True)
        return [_add(sums) for sums in by_query]

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        shared = tuple(attrs.evolve(query, risk=query.risk / len(self.federation.sites)) for query in queries)
        by_query = zip(*(reply.label_counts for reply in self._ask(label_queries=shared)), strict=True)
        return [join_label_counts(label_counts) for label_counts in by_query]

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        return np.concatenate([reply.revealed[0] for reply in self._ask(reveals=(statistic,), stage=stage)])

    def fingerprint(self) -> int:
        """A hash of the sites and of who is trusted. Each site checks its own rows."""
        return int.from_bytes(hashlib.sha256(repr(self.federation).encode()).digest()[:8])

    def _ask(self, **fields: Any) -> list[Reply]:
        request = Request(attrs.evolve(self._fit, federation=self.federation, salts=self._connections.salts), **fields)
        self._sender.start_over()
        parcel = self._sender.pack(request, Request)
        replies = self._connections.ask(to_json(self._resolver.dump(parcel, Parcel)), self._resolver)
        asked = len(request.queries), len(request.label_queries), len(request.reveals)
        for reply in replies:
            if (len(reply.sums), len(reply.label_counts), len(reply.revealed)) != asked:
                raise HedgerowError(f"the site {reply.site!r} did not answer what was asked")
        return replies


def _agree(offers: dict[str, SiteOffer]) -> int:
    """The most honest sites that every site accepts. Keys that do not match are found before anything is spent."""
    honest = min(offer.honest for offer in offers.values())
    if honest == 1 and (wary := [site for site, offer in offers.items() if offer.honest == 1]) != list(offers):
        reason = f"the terms of {', '.join(map(repr, wary))} trust no other site, or lack the key of one"
        warnings.warn(f"each site adds the whole noise, since {reason}", HedgerowWarning, stacklevel=2)
    for site, offer in offers.items() if honest > 1 else ():
        for peer in offers:
            if offer.keys.get(peer) != offers[peer].keys.get(peer):
                raise HedgerowError(
                    f"the site {site!r} has a key for {peer!r} that is not its own; run `hedgerow keys`"
                )
    return honest


def _add(sums: Sequence[Sum]) -> Sum:
    """The sum of the sites' answers modulo 2^64, in which their masks cancel."""
    if len({(each.steps.shape, each.draws) for each in sums}) > 1:
        raise HedgerowError("the sites' sums do not fit each other; they may run different versions of a plugin")
    if sum(each.check for each in sums) % 2**64:
        raise HedgerowError("the sites' masks do not cancel; their keys or versions may differ")
    draws = sum(each.draws for each in sums)
    return Sum(np.sum([each.steps for each in sums], axis=0), draws, pooled=len(sums) == 1 or not draws)
