"""What the coordinator and a site write to each other. It is JSON: plugins go by name, and nothing in it is run."""

import json
import logging
from typing import Any

import attrs

from hedgerow_core import Array, HedgerowError, LabelCounts, LabelQuery, Query, Site, SiteFit, Stage, Statistic, Sum
from hedgerow_core.privacy.sites import SiteOffer
from hedgerow_plugins.backends.wire import Parcel, Receiver, to_json

_log = logging.getLogger("hedgerow")


@attrs.frozen
class Request:
    """One round trip's questions. It refers to no earlier request, so a site can answer it just after a restart."""

    fit: SiteFit
    spec: dict[str, Any] | None = None  # in the greeting only
    queries: tuple[Query, ...] = ()
    layouts: tuple[str, ...] = ()  # the queries' signatures, as the coordinator works them out
    label_queries: tuple[LabelQuery, ...] = ()
    reveals: tuple[Statistic, ...] = ()
    stage: Stage = "train"  # of the reveals


@attrs.frozen
class Reply:
    site: str
    refusal: str | None = None
    offer: SiteOffer | None = None  # to the greeting only
    sums: tuple[Sum, ...] = ()
    label_counts: tuple[LabelCounts, ...] = ()
    revealed: tuple[Array, ...] = ()


class Responder:
    """Reads requests and writes replies. The site decides what may be answered."""

    def __init__(self, site: Site) -> None:
        self.site, self._receiver = site, Receiver(site.resolver)

    def respond(self, text: str, run: str = "") -> str:
        """`run` is what the transport calls this fit, for the site's log."""
        resolver = self.site.resolver
        try:
            request = self._receiver.unpack(resolver.load(json.loads(text), Parcel), Request)
            reply = self._answer(request, attrs.evolve(request.fit, run=run))
        except HedgerowError as error:
            return self.refuse(str(error))
        except Exception:  # its text may quote the rows
            _log.exception("A request failed.")
            return self.refuse("the request failed; the site's log says why")
        return to_json(resolver.dump(reply, Reply))

    def refuse(self, reason: str) -> str:
        _log.warning("Refused: %r", reason)
        return to_json(self.site.resolver.dump(Reply(self.site.name, reason), Reply))

    def _answer(self, request: Request, fit: SiteFit) -> Reply:
        for query, signature in zip(request.queries, request.layouts, strict=False):
            if query.layout.signature != signature:
                raise HedgerowError(
                    f"it lays out {query.release.name} differently; install the same versions everywhere"
                )
        store = self.site.store(fit)
        return Reply(
            self.site.name,
            offer=None if request.spec is None else self.site.admit(fit, request.spec),
            sums=tuple(store.total(request.queries)),
            label_counts=tuple(store.count_labels(request.label_queries)),
            revealed=tuple(store.reveal(statistic, request.stage) for statistic in request.reveals),
        )
