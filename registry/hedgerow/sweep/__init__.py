"""A grid over any keys of a spec, with repeats, scored on held-out users."""

from hedgerow.sweep.results import Results
from hedgerow.sweep.running import sweep

__all__ = ["Results", "sweep"]
