"""A site: rows that stay where they are, behind their holder's own noise and ledger. It trusts nothing in a request."""

from hedgerow.site.masks import public_key
from hedgerow.site.rehearsal import Rehearsal
from hedgerow.site.site import Site
from hedgerow.site.terms import Terms

__all__ = ["Rehearsal", "Site", "Terms", "public_key"]
