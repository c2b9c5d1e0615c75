"""Counting each feature's values, in bins that follow the rows."""

from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Column, FeatureDistribution, Floats, Ints, Population, Purpose, Singles
from hedgerow_plugins.questions.grid import distinct_edges, needs_questions
from hedgerow_plugins.statistics.counts import BinCounts, Count
from hedgerow_plugins.trees.grid import Grid

CUTS = 254  # with these, a feature's bins fit in a byte
_SAMPLE = 30_000  # exact counts of this many users place the quantiles well enough
_KEPT_BINS = 64  # about as many as a model keeps of a number's exact histogram
_MOST_SHARE = 0.05
_ENOUGH = 0.003  # the noise on a count, as a part of all users, below which more budget gains nothing


def counting_share(population: Population, users: float) -> float:
    """What to spend on counting all features."""
    noise = population.noise_multiplier(population.remaining) * len(population.schema.features) ** 0.5
    return population.remaining * min(max((noise / (_ENOUGH * users)) ** 2, _MOST_SHARE / 25), _MOST_SHARE)


def count_features(
    population: Population, features: Sequence[int], share: float, cuts: int = CUTS
) -> list[FeatureDistribution]:
    """The distributions of the features at these positions in the schema.

    Under privacy one histogram is counted, for `share`. Without, a number's bins are refined where its rows are, until
    `cuts` thresholds can be picked from them, so loose bounds do no harm.
    """
    columns = population.schema.features
    edges = {j: distinct_edges(columns[j], _first_guess(columns[j], population.private)) for j in features}

    def count(features: Sequence[int], share: float, sample: float = 1.0) -> dict[int, tuple[Floats, float]]:
        if not features:
            return {}
        grid = Grid.of([edges[j] for j in features])
        answer = population.ask(BinCounts(tuple(features), grid, sample), share, "feature counts", Purpose.FEATURES)
        return {
            j: (part, answer.sigma) for j, part in zip(features, grid.by_feature(answer.total.ravel()), strict=True)
        }

    if population.private:
        counted = count(features, share)
    else:
        categories = [j for j in features if columns[j].kind == "category"]
        sample = _SAMPLE / max(float(population.ask(Count(), 0.0).total.sum()), 1)
        for _ in range(2):
            for j, (counts, _) in count([j for j in features if needs_questions(columns[j])], 0.0, sample).items():
                edges[j] = _refine(columns[j], edges[j], counts[:-1], max(3 * cuts, 250))
        # A sample would miss rare categories.
        counted = count(categories, 0.0) | count([j for j in features if columns[j].kind == "number"], 0.0, sample)
    return [FeatureDistribution.of(columns[j], edges[j], *counted[j]) for j in features]


def quantile_cuts(distribution: FeatureDistribution, wanted: int) -> Floats | Singles:
    """Up to `wanted` thresholds with about equally many users between them."""
    if distribution.noise:
        return distribution.quantiles(np.arange(1, wanted + 1) / (wanted + 1))
    return distribution.edges[_even_bins(distribution.counts, wanted) + 1]


def quantile_grid(columns: Sequence[Column], distributions: Sequence[FeatureDistribution], wanted: int) -> Grid:
    """Bins at each number's quantiles, at no further cost."""
    pairs = zip(columns, distributions, strict=True)
    return Grid.of([distinct_edges(c, quantile_cuts(d, wanted) if needs_questions(c) else None) for c, d in pairs])


def coarsened(distribution: FeatureDistribution, column: Column) -> FeatureDistribution:
    """With a number's many exact bins merged. The extremes, and values that many rows share, keep their places."""
    counts = distribution.counts
    if distribution.noise or column.kind == "category" or len(counts) <= _KEPT_BINS:
        return distribution
    held, heavy = np.flatnonzero(counts), np.flatnonzero(counts * _KEPT_BINS > counts.sum())
    after = np.concatenate([[-1, len(counts) - 1], held[-1:], heavy, _even_bins(counts, _KEPT_BINS - 1)]) + 1
    kept = np.unique(np.concatenate([held[:1], heavy, after]))
    return attrs.evolve(distribution, edges=distribution.edges[kept], counts=np.add.reduceat(counts, kept[:-1]))


def _first_guess(column: Column, private: bool) -> Floats | None:
    """Even steps across the range, and ever finer ones towards zero, where skewed values gather."""
    if not needs_questions(column):
        return None
    low, high = column.bounds
    anchor = min(max(0.0, low), high)
    fine = (high - low) * 0.5 ** np.arange(6, 14 if private else 60)
    return np.concatenate([np.linspace(low, high, 33), anchor + fine, anchor - fine, [anchor]])


def _refine(column: Column, edges: Singles, counts: Floats, wanted: int) -> Singles:
    """Cut up the bins that hold rows. A value that many rows share gets only a part of the cuts."""
    bordering = edges[(counts[:-1] > 0) | (counts[1:] > 0)]
    below = np.concatenate([[0], np.cumsum(_capped(counts, 16) + 1e-6)])
    ends = np.concatenate([column.bounds[:1], edges, column.bounds[1:]])
    cuts = np.interp(np.arange(1, wanted + 1) * (below[-1] / (wanted + 1)), below, ends)
    return distinct_edges(column, np.concatenate([bordering, cuts]))


def _even_bins(counts: Floats, wanted: int) -> Ints:
    """The bins to cut after, for `wanted` + 1 parts of about equal weight."""
    held = np.flatnonzero(counts)
    if len(held) <= wanted + 1:
        return held[:-1]
    below = np.cumsum(_capped(counts[held], wanted + 1))
    picks = np.searchsorted(below, (np.arange(1, wanted + 1) - 1e-6) * (below[-1] / (wanted + 1)))
    return np.asarray(held[np.unique(np.minimum(picks, len(held) - 2))])


def _capped(counts: Floats, parts: int) -> Floats:
    """Cap the counts so that none is more than one of `parts` equal parts of their sum."""
    heaviest = np.sort(counts[counts > 0])[::-1]
    if len(heaviest) <= parts:
        return np.minimum(counts, 1)
    caps = np.cumsum(heaviest[::-1])[::-1][:parts] / np.arange(parts, 0, -1)
    capped: Floats = np.minimum(counts, caps[np.argmax(heaviest[:parts] <= caps)])
    return capped
