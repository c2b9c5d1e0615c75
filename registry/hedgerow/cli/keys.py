"""`hedgerow keys`."""

import json
from pathlib import Path

from hedgerow.cli.terminal import say


def keys(terms: Path, /) -> None:
    """Make a site's keys, and print the line that the other sites paste under [peers]. It is the same every time.

    Parameters
    ----------
    terms
        The site's file. The private key is kept in its ledger.
    """
    from hedgerow.discovery.registry import installed
    from hedgerow.site import Terms, public_key
    from hedgerow_core import traits

    own = Terms.read(terms, installed())
    if (make_keys := traits.Backend.of(own.backend).make_keys) and (advice := make_keys()):
        say(advice)
    say("Give this line to each other site yourself, and not through the coordinator. It goes under [peers]:")
    print(f'{json.dumps(own.name, ensure_ascii=False)} = "{public_key(own.ledger)}"')
