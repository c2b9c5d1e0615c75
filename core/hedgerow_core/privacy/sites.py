"""The contract between a site, which holds rows behind its own noise and ledger, and the backend that reaches it."""

from typing import Any, Protocol, runtime_checkable

import attrs

from hedgerow_core.privacy.history import Federation, Holdouts
from hedgerow_core.privacy.store import LaterJob, Resolver, Store
from hedgerow_core.schema import Schema

SITE_COLUMN = "site"  # A site fills a category of this name with its own name, if that is one of its labels.


@attrs.frozen
class SiteFit:
    """A fit, or a `later` job for its model, as the coordinator describes it to a site."""

    name: str  # the same when the fit is resumed
    schema: Schema
    holdouts: Holdouts
    federation: Federation
    run: str = ""  # what the transport calls it, for the site's log
    salts: dict[str, str] = attrs.field(factory=dict, metadata={"sparse": True})  # from the sites' offers, by name
    later: LaterJob | None = attrs.field(default=None, metadata={"sparse": True})


@attrs.frozen
class SiteOffer:
    """How many of a fit's sites a site counts on to be `honest`, and the public `keys` that it has pinned for them."""

    honest: int = 1
    keys: dict[str, str] = attrs.Factory(dict)
    salt: str = ""  # enters every mask, and changes with whatever could change the site's answers


@runtime_checkable
class Site(Protocol):
    """Rows behind their holder's own noise and ledger. The text of each HedgerowError that it raises may leave it."""

    @property
    def name(self) -> str:
        """What a coordinator's spec calls it."""

    @property
    def resolver(self) -> Resolver:
        """Finds the plugins that are installed at the site."""

    def admit(self, fit: SiteFit, spec: dict[str, Any]) -> SiteOffer:
        """Refuse a `fit` of this `spec` that the site could not finish."""

    def store(self, fit: SiteFit) -> Store:
        """The site's rows for this `fit`. If it counts on several honest sites, noisy sums come masked."""
