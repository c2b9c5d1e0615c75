"""Keeping intervals within the target's range, unless calibration finds true values beyond it.

Intervals may stop at an end if the values beyond it count as misses. Where many lie beyond, it is better to do neither.
The choice is made from the users who also set the threshold, so it has a band of one user in which values beyond count
as misses and yet intervals do not stop. No one user can then move the choice from one valid side to the other.
"""

import attrs
import numpy as np

from hedgerow_core import Contribution, Layout, Population, Promise, Purpose, Rows
from hedgerow_plugins.calibrators.scorer import Scorer

_SHARE = 0.1
_SIGMAS = 3  # a count must stand this far above its noise to be believed


@attrs.frozen
class Beyond:
    """The users with values below `low`, and with values above `high`."""

    low: float
    high: float

    def layout(self) -> Layout:
        return Layout(bound=1.0, width=2)

    def contribute(self, rows: Rows) -> Contribution:
        beyond = np.column_stack([rows.target < self.low, rows.target > self.high])
        return Contribution(beyond / rows.user_sizes()[:, None])


def within_range(scorer: Scorer, population: Population, low: float, high: float, promise: Promise) -> Scorer:
    """A scorer whose intervals stop at these values, except where the population has true values beyond one."""
    answer = population.ask(Beyond(low, high), _SHARE * population.remaining, "values out of range", Purpose.THRESHOLDS)
    excess, ends, open_ends = answer.total.ravel() - _SIGMAS * answer.sigma, [low, high], [-np.inf, np.inf]
    # A confidence is for one rule, so there the values beyond always count as misses.
    missed = (excess <= 1) | (promise.confidence is not None)
    scored, stops = (tuple(np.where(kept, ends, open_ends).tolist()) for kept in (missed, excess <= 0))
    return attrs.evolve(scorer, scored=scored, ends=stops)
