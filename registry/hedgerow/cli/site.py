"""`hedgerow site`."""

import logging
import signal
from pathlib import Path
from typing import Any

from hedgerow.cli.terminal import say


def site(terms: Path, /) -> None:
    """Answer a coordinator from rows that stay here, with this site's own noise and ledger, until stopped.

    Parameters
    ----------
    terms
        A TOML, JSON or YAML file that names the table, its columns, the ledger and the limit.
    """
    from hedgerow.site import Site

    log = logging.getLogger("hedgerow")
    log.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Site.open(terms) as opened:
        say(f"Site {opened.name}: epsilon {opened.budget.epsilon:.4g} of {opened.terms.privacy.epsilon:g} is spent.")
        backend: Any = opened.terms.backend
        backend.serve(opened)
