"""One budget for a body of people, kept in a file. docs/how-to/budget.md describes it."""

from hedgerow.ledger.ledger import Entry, Ledger
from hedgerow.ledger.spending import Spending, model_budget, planned, require_room, spending

__all__ = ["Entry", "Ledger", "Spending", "model_budget", "planned", "require_room", "spending"]
