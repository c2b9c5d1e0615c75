"""What a grower of many like trees starts with: its questions, and what is left once they are bought."""

import math
from typing import Self

import attrs

from hedgerow_core import Boosting, HedgerowError, Questions
from hedgerow_plugins.questions.grid import lay_grid
from hedgerow_plugins.trees.grid import Grid


@attrs.frozen
class GrowerSetup:
    grid: Grid
    share: float
    rounds: float
    signal: float  # the noisy user count, over the noise of one release of `share`

    @classmethod
    def of(cls, boosting: Boosting, questions: Questions, count: int, part: float) -> Self:
        """Lay the spec's questions, or else these, for up to this part of the grower's budget."""
        population = boosting.population
        kept, rounds_before = population.remaining - boosting.share, population.rounds_left or 0
        grid = lay_grid(boosting.options.questions or questions, count, population, boosting.share * part, boosting.rng)
        share, trips = population.remaining - kept, rounds_before - (population.rounds_left or 0)
        signal = boosting.summary.users / population.noise_multiplier(share) if population.private else math.inf
        return cls(grid, share, math.inf if boosting.rounds is None else boosting.rounds - trips, signal)

    def trees(self, asked: int | None, natural: float, trips: int) -> int:
        """How many trees to grow, if each takes this many round trips."""
        most = max(self.rounds / trips, 0)
        if (asked or 1) > most:
            raise HedgerowError(f"model.trees: backend.rounds leaves room for {int(most)} trees of {trips} trips each")
        return asked or int(min(natural, most))
