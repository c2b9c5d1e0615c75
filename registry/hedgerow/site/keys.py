"""A site's secret, and the key that follows from it. It is kept in the ledger, so a new ledger has a new key."""

from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike
from hedgerow.ledger import Ledger
from hedgerow_core import Secret


def secret_of(ledger: Ledger) -> Secret:
    with ledger.journal.transaction():
        if ledger.journal.noted("secret") is None:
            ledger.journal.note("secret", Secret().key.hex())
        return Secret(bytes.fromhex(ledger.journal.noted("secret")))


def public_key(ledger: PathLike, registry: Registry | None = None) -> str:
    """What other sites pin for the site with this `ledger`, which is made if it is missing."""
    from hedgerow.site.masks import Masks

    with Ledger.open(ledger, registry, create=True) as opened:
        return Masks("", secret_of(opened), {}).keys[""]
