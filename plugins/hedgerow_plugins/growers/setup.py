"""What a grower of many like trees starts with: its questions, and what is left once they are chosen."""

import math
from typing import Self

import attrs

from hedgerow_core import Boosting, HedgerowError
from hedgerow_plugins.questions.distributions import CUTS, quantile_grid
from hedgerow_plugins.questions.grid import lay_grid
from hedgerow_plugins.questions.quantile import Quantile
from hedgerow_plugins.trees.grid import Grid

_QUESTIONS_SHARE = 0.05


@attrs.frozen
class GrowerSetup:
    """The bins, and the share of the budget and the round trips that the trees may take."""

    grid: Grid
    share: float
    rounds: float
    signal: float  # the noisy user count, over the noise of one release of `share`

    @classmethod
    def of(cls, boosting: Boosting, count: int) -> Self:
        """Lay the spec's questions or, by default, `count` quantiles of each feature."""
        population, questions = boosting.population, boosting.options.questions or Quantile()
        kept, rounds_before = population.remaining - boosting.share, population.rounds_left or 0
        if type(questions) is Quantile and (questions.count or 0) <= CUTS:
            grid = quantile_grid(boosting.schema.features, boosting.distributions, questions.count or count)
        else:
            grid = lay_grid(questions, count, population, boosting.share * _QUESTIONS_SHARE, boosting.rng)
        share, trips = population.remaining - kept, rounds_before - (population.rounds_left or 0)
        signal = boosting.summary.users / population.noise_multiplier(share) if population.private else math.inf
        return cls(grid, share, math.inf if boosting.rounds is None else boosting.rounds - trips, signal)

    @property
    def clip(self) -> float:
        """The default. Clipping hard trades noise for bias, which pays less as the signal grows."""
        return min(max(0.25 * (self.signal / 10_000) ** 0.3, 0.25), 1.0)

    def trees(self, asked: int | None, natural: float, trips: int) -> int:
        """How many trees to grow, if each takes this many round trips."""
        most = max(self.rounds / trips, 0)
        if (asked or 1) > most:
            raise HedgerowError(f"model.trees: backend.rounds leaves room for {int(most)} trees of {trips} trips each")
        return asked or int(min(natural, most))
