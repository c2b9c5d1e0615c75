"""How tightly a user's errors are bounded when the mean is corrected. Tighter bounds bias it, and looser add noise."""

import math
from typing import Self

import attrs
import numpy as np

from hedgerow_core import Boosting
from hedgerow_plugins.learners.tails import best_clip, cut_off
from hedgerow_plugins.statistics.slopes import fits_mean

_TOLERANCE = 0.005  # a clip is at least so loose that it leaves this much noise, in the target's spreads
_EXACT_UNIT = 1e4  # in spreads. Without privacy nothing is clipped, and this only keeps the sums' steps fine
_DIFFERENCE = 0.3  # how far the outcomes of users with many rows may lie from the rest's, in units of a gradient


@attrs.frozen(eq=False)
class MeanBounds:
    """Up to `row_cap` of a user's rows count, and the sum of their errors is clipped to `clip`."""

    boosting: Boosting
    row_cap: float
    clip: float

    @classmethod
    def of(cls, boosting: Boosting, share: float) -> Self:
        """The bounds at which a release of this share errs least."""
        summary, (sizes, users), noise = boosting.summary, boosting.summary.sizes.T, noise_of(boosting, share)
        counted = np.maximum(np.minimum(sizes[:, None], sizes) @ users, 1e-9)
        errors = np.hypot(_DIFFERENCE * (1 - counted / counted[-1]), noise * sizes / counted)
        row_cap = float(sizes[errors.argmin()]) if users.any() else summary.row_cap
        if boosting.schema.classes is not None:
            return cls(boosting, row_cap, row_cap)
        (low, high), clip = boosting.schema.target.bounds, _EXACT_UNIT * summary.spread
        if noise:
            least = summary.spread * summary.rows * max(3 * summary.tail / summary.users, _TOLERANCE / noise)
            clip = best_clip(summary.totals, noise, least) * max(row_cap / summary.row_cap, 1)
        return cls(boosting, row_cap, min(clip, (high - low) * row_cap) or 1.0)

    @property
    def unit(self) -> float:
        """The clip in terms of `Adjusted.slopes`."""
        loss, summary = self.boosting.loss, self.boosting.summary
        if fits_mean(loss):
            return self.clip
        return self.row_cap * loss.scales(attrs.evolve(summary, spread=self.clip / self.row_cap / 3))[0]

    @property
    def cut_off(self) -> float:
        """About the part of a positive target's mean that the clip takes away; 1 if no user's size could be seen."""
        boosting, summary = self.boosting, self.boosting.summary
        if not (boosting.population.private and fits_mean(boosting.loss)) or boosting.schema.target.bounds[0] < 0:
            return 0.0
        if not len(summary.totals):
            return float(summary.tail > 1 and self.clip < boosting.schema.target.bounds[1])
        lost = cut_off(summary.totals, self.clip * min(summary.row_cap / self.row_cap, 1))
        return float(np.clip(lost / max(float(summary.mean[0]) * summary.rows, 1e-300), 0, 1))


def noise_of(boosting: Boosting, share: float) -> float:
    """The noise on a release of this share, per unit of its bound, with every site's part in it."""
    population = boosting.population
    return population.noise_multiplier(share) * math.sqrt(boosting.summary.holders) if population.private else 0.0
