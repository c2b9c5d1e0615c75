"""What it changes that a numeric target has a long tail, as costs and claims do."""

import attrs
import numpy as np

from hedgerow_core import Boosting, TargetSummary, least_clip
from hedgerow_plugins.growers.smooth.statistics import ColumnCounts
from hedgerow_plugins.trees.grid import Grid

_PART, _SECOND_PART = 0.02, 0.1  # of the budget
_OCTAVES = 12
_SURE = 3.5  # a count is believed from this many times its noise
_ORDINARY = 1.5  # standard deviations per mean absolute deviation: 1.25 for normal values, 1.41 for Laplace's
_LONGEST = 12.0


@attrs.frozen
class Tail:
    """Clipped to the usual residual, a few far values would count for little, and the fit would follow the median."""

    spread: float  # the target's mean absolute deviation, with the far values in it
    length: float = 1.0  # residuals are clipped this many times more loosely


def measure_tail(boosting: Boosting, summary: TargetSummary) -> Tail:
    """From a count of the users at each octave of distance from the median."""
    unclipped = least_clip(boosting.loss) >= 1
    if unclipped or boosting.schema.classes is not None or boosting.rounds is not None:
        return Tail(summary.spread)
    median = float(summary.mean[0])
    low, high = np.array(boosting.schema.target.bounds) - median
    farthest = max(-low, high)
    distances = np.r_[summary.spread * 2.0 ** np.arange(_OCTAVES), farthest / 2.0 ** np.arange(_OCTAVES)]
    distances = summary.spread * 2 ** np.unique(np.ceil(np.log2(np.maximum(distances / summary.spread, 1))))
    ends = np.unique(np.clip(np.r_[-distances, distances], low, high))
    if len(ends) < 3:
        return Tail(summary.spread)
    question, middles = ColumnCounts(Grid.of([ends[1:-1]]), median), np.abs(ends[:-1] + ends[1:]) / 2
    for part in (_PART, _SECOND_PART):
        answer = boosting.population.ask(question, boosting.share * part, "target counts")
        counts = answer.total.ravel()[: len(middles)]
        mass = counts * (counts > _SURE * answer.sigma) / summary.users
        spread = max(summary.spread, float(mass @ middles))
        # If nearly everyone has one value, such as zero, all that there is to learn is in the tail.
        if spread > farthest / 2**_OCTAVES:
            break
    return Tail(spread, float(np.clip(np.sqrt(mass @ middles**2) / spread / _ORDINARY, 1, _LONGEST)))
