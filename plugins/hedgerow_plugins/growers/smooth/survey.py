"""Stage 1: where each column's values lie."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from hedgerow_core import Answer, Boosting, Census, Column, Floats
from hedgerow_plugins.growers.smooth.marginal import Marginal, denoise
from hedgerow_plugins.growers.smooth.plan import STRONGEST, Plan
from hedgerow_plugins.growers.smooth.statistics import ColumnCounts
from hedgerow_plugins.questions.grid import lay_grid
from hedgerow_plugins.trees.grid import Grid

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

    def recount(self, census: Census) -> Census:
        rows_each = np.clip(census.rows / census.users, 1, census.row_cap)
        return attrs.evolve(census, users=self.users, rows=float(self.users * rows_each))


def survey_features(boosting: Boosting, plan: Plan) -> Survey:
    population, columns, share = boosting.population, boosting.schema.features, plan.survey_share

    def count(grid: Grid, share: float) -> Answer:
        return population.ask(ColumnCounts(grid), share, "feature counts")

    if (questions := boosting.options.questions) is None:
        return _survey([Marginal.guess(column) for column in columns], count, share, plan.survey_passes, refine=True)
    grid = lay_grid(questions, 32, population, share / 2, boosting.rng)
    guesses = [Marginal.even(column, grid[j]) for j, column in enumerate(columns)]
    return _survey(guesses, count, share / 2, 1, refine=False)


def survey_target(boosting: Boosting, plan: Plan, census: Census) -> Census:
    """The census with a mean and spread that loose bounds on the target do not blur."""

    def count(grid: Grid, share: float) -> Answer:
        return boosting.population.ask(ColumnCounts(grid, target=True), share, "target counts")

    low, high = boosting.schema.target.bounds
    guess = Marginal.guess(Column("target", min=low, max=high))
    survey = _survey([guess], count, plan.target_share, plan.survey_passes, refine=True, users=census.users)
    (marginal,) = survey.marginals
    lower, median, upper = marginal.quantiles([0.2, 0.5, 0.8])
    # Quantiles withstand noise but miss a long tail, so the bins that stand out from the noise have a say too.
    sure = marginal.mass[:-1] * (marginal.mass[:-1] * census.users > 4 * survey.noise / math.sqrt(plan.target_share))
    spread = max(0.475 * (upper - lower), sure @ np.abs(marginal.middles - median), 1e-9 * (high - low)) or 1.0
    return attrs.evolve(census, mean=np.array([median]), spread=float(spread))


def _survey(
    marginals: list[Marginal],
    count: Callable[[Grid, float], Answer],
    share: float,
    passes: int,
    refine: bool,
    users: float | None = None,
) -> Survey:
    """Count, denoise, and cut the heavy bins finer for the next count. After a lone count the cuts go uncounted."""
    for index in range(passes):
        if index:
            marginals = [marginal.refined() for marginal in marginals]
        grid = Grid.of([marginal.edges for marginal in marginals])
        answer = count(grid, share / passes)
        counts = np.split(answer.total.ravel(), np.cumsum(grid.cells)[:-1])
        users = users or _count_users(counts, answer.sigma)
        marginals = _pool(marginals, [each / users for each in counts], max(answer.sigma, 0.1) / users)
    if refine and passes == 1:
        marginals = [marginal.refined() for marginal in marginals]
    assert users is not None
    noise = answer.sigma * math.sqrt(share / passes / len(marginals))
    return Survey(marginals, users, max(noise, users / STRONGEST))


def _count_users(counts: Sequence[Floats], sigma: float) -> float:
    precisions = np.array([1 / len(each) for each in counts])
    users = np.average([each.sum() for each in counts], weights=precisions)
    return float(max(users, 2 * sigma / math.sqrt(precisions.sum()), 1.0))


def _pool(priors: Sequence[Marginal], shares: Sequence[Floats], sigma: float) -> list[Marginal]:
    """Denoise. Columns of a table tend to be skewed alike, so those with the same guess learn their prior together."""
    groups = defaultdict(list)
    for j, prior in enumerate(priors):
        groups[prior.mass.tobytes() if prior.ranged else j].append(j)
    denoised = list(priors)
    for group in groups.values():
        guess = pooled = priors[group[0]].mass
        measured = np.array([shares[j] for j in group])
        for _ in range(_POOLING_PASSES if len(group) > 1 else 1):
            masses = denoise(measured, sigma, pooled)
            pooled = (masses.sum(axis=0) + _PRIOR_COLUMNS * guess) / (len(group) + _PRIOR_COLUMNS)
        for j, mass in zip(group, masses, strict=True):
            denoised[j] = attrs.evolve(priors[j], mass=mass)
    return denoised
