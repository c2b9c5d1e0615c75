"""Whether a table still resembles the rows that made a model, and whether its level and coverage still hold."""

from hedgerow.drift.check import drift

__all__ = ["drift"]
