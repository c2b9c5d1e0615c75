"""Stage 1: where each column's values lie."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from hedgerow_core import Answer, Boosting, FeatureDistribution, Floats, Purpose, TargetSummary
from hedgerow_plugins.growers.smooth.marginal import Marginal, denoise
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.growers.smooth.statistics import ColumnCounts
from hedgerow_plugins.questions.grid import lay_grid
from hedgerow_plugins.trees.grid import Grid

_LEAST_NOISE = 1e-6  # per user; exact answers are treated as having this much
_POOLING_PASSES = 6
_PRIOR_COLUMNS = 2  # when columns are pooled, the guess counts as this many of them


@attrs.frozen(eq=False)
class Survey:
    marginals: list[Marginal]
    users: float
    noise: float  # of a release that takes the whole budget, per unit of its bound, with every site's part in it

    @property
    def grid(self) -> Grid:
        return Grid.of([marginal.edges for marginal in self.marginals])

    def recount(self, summary: TargetSummary) -> TargetSummary:
        rows_each = np.clip(summary.rows / summary.users, 1, summary.row_cap)
        return attrs.evolve(summary, users=self.users, rows=float(self.users * rows_each))


def survey_features(boosting: Boosting, plan: Plan) -> Survey:
    population, columns, share = boosting.population, boosting.schema.features, plan.survey_share
    kept: list[FeatureDistribution] = []

    def count(grid: Grid, share: float) -> Answer:
        answer = population.ask(ColumnCounts(grid), share, "feature counts", Purpose.FEATURES)
        counted = enumerate(grid.by_feature(answer.total.ravel()))
        latest = [FeatureDistribution.of(columns[j], grid[j], n, answer.sigma) for j, n in counted]
        kept[:] = map(FeatureDistribution.pooled, latest, kept) if kept else latest
        boosting.distributions[:] = kept
        return answer

    if (questions := boosting.options.questions) is None:
        return _survey([Marginal.guess(column) for column in columns], count, share, plan.survey_passes, refine=True)
    grid = lay_grid(questions, 32, population, share / 2, boosting.rng)
    guesses = [Marginal.even(column, grid[j]) for j, column in enumerate(columns)]
    return _survey(guesses, count, share / 2, 1, refine=False)


def _survey(
    marginals: list[Marginal],
    count: Callable[[Grid, float], Answer],
    share: float,
    passes: int,
    refine: bool,
) -> Survey:
    """Count, denoise, and cut the heavy bins finer for the next count. After a lone count the cuts go uncounted."""
    users = 0.0
    for index in range(passes):
        if index:
            marginals = [marginal.refined() for marginal in marginals]
        grid = Grid.of([marginal.edges for marginal in marginals])
        answer = count(grid, share / passes)
        counts = grid.by_feature(answer.total.ravel())
        users = users or _count_users(counts, answer.sigma)
        marginals = _pool(marginals, [each / users for each in counts], max(answer.sigma, 0.1) / users, not index)
    if refine and passes == 1:
        marginals = [marginal.refined() for marginal in marginals]
    noise = answer.sigma * math.sqrt(share / passes / len(marginals))
    return Survey(marginals, users, max(noise, users * _LEAST_NOISE))


def _count_users(counts: Sequence[Floats], sigma: float) -> float:
    precisions = np.array([1 / len(each) for each in counts])
    users = np.average([each.sum() for each in counts], weights=precisions)
    return float(max(users, 2 * sigma / math.sqrt(precisions.sum()), 1.0))


def _pool(priors: Sequence[Marginal], shares: Sequence[Floats], sigma: float, first: bool) -> list[Marginal]:
    """Denoise. Columns of a table tend to be skewed alike, so those with the same guess learn their prior together."""
    groups = defaultdict(list)
    for j, prior in enumerate(priors):
        groups[prior.mass.tobytes() if prior.ranged else j].append(j)
    denoised = list(priors)
    for group in groups.values():
        guess = pooled = priors[group[0]].mass
        measured = np.array([shares[j] for j in group])
        for _ in range(_POOLING_PASSES if len(group) > 1 else 1):
            masses = denoise(measured, sigma, pooled, first and priors[group[0]].ranged)
            pooled = (masses.sum(axis=0) + _PRIOR_COLUMNS * guess) / (len(group) + _PRIOR_COLUMNS)
        for j, mass in zip(group, masses, strict=True):
            denoised[j] = attrs.evolve(priors[j], mass=mass)
    return denoised
