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
_AGREEMENT = 6  # Two releases agree if they lie within this many standard deviations.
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
        kept[:] = map(_pooled, latest, kept) if kept else latest
        boosting.distributions[:] = kept
        return answer

    if (questions := boosting.options.questions) is None:
        return _survey([Marginal.guess(column) for column in columns], count, share, plan.survey_passes, refine=True)
    grid = lay_grid(questions, 32, population, share / 2, boosting.rng)
    guesses = [Marginal.even(column, grid[j]) for j, column in enumerate(columns)]
    return _survey(guesses, count, share / 2, 1, refine=False)


def _pooled(latest: FeatureDistribution, earlier: FeatureDistribution) -> FeatureDistribution:
    """The least-squares counts from the `latest` release and an `earlier` one of the same users.

    That has the same bins, or the same noise on runs of these bins. If the two disagree, the latest is kept.
    """
    inner = np.floor(latest.edges[1:-1]) if latest.discrete else latest.edges[1:-1]
    owner = np.append(earlier.bins(inner), [len(earlier.counts) - 1, len(earlier.counts)])
    counts, before = np.append(latest.counts, latest.missing), np.append(earlier.counts, earlier.missing)
    gaps, sizes = before - np.bincount(owner, counts, len(before)), np.bincount(owner, minlength=len(before))
    if not (np.abs(gaps) < _AGREEMENT * latest.noise * np.sqrt(sizes + 1)).all():
        return latest
    if (sizes == 1).all() and not earlier.earlier:
        weight = latest.noise**2 / (latest.noise**2 + earlier.noise**2)
        both, step = attrs.evolve(latest, noise=earlier.noise * weight**0.5), weight * gaps
    else:
        starts = np.cumsum(sizes) - sizes
        runs = (*(starts[list(each)] for each in earlier.earlier), starts)
        both = attrs.evolve(latest, earlier=tuple(tuple(each.tolist()) for each in runs))
        step = both.covariance_with((earlier.precision() @ gaps)[owner]) / latest.noise**2
    counts += step
    return attrs.evolve(both, counts=counts[:-1], missing=float(counts[-1]))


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
