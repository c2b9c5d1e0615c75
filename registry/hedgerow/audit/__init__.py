"""Attacks on a spec's privacy. docs/explanation/guarantees.md explains them."""

from hedgerow.audit.game import audit
from hedgerow.audit.verdict import Audit, Guesses

__all__ = ["Audit", "Guesses", "audit"]
