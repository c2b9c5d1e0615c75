"""Whether a table still resembles the rows that made a model, and whether coverage still holds on it."""

from hedgerow.drift.check import drift

__all__ = ["drift"]
