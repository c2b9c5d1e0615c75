"""Which model a page is about, and when and by what it was written."""

import contextlib
from datetime import UTC, datetime
from importlib import metadata

import htpy as h

from hedgerow.ledger import wording
from hedgerow.model import Model
from hedgerow.report.markup import listed
from hedgerow_core import HedgerowError


def provenance(model: Model) -> h.Element:
    sites = wording.sites(model.privacy)
    facts: dict[str, h.Node] = {
        "Written": f"{datetime.now(UTC):%Y-%m-%d}",
        "hedgerow": metadata.version("hedgerow"),
        "Sites": listed(sites, len(sites)) if sites else "none recorded",
    }
    with contextlib.suppress(HedgerowError):  # a predictor whose class no plugin offers has no file
        facts["Model SHA-256"] = h.code[model.sha256]
    return h.dl(".provenance")[[h.div[h.dt[name], h.dd[fact]] for name, fact in facts.items()]]
