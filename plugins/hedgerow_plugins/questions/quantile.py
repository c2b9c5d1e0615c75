"""Questions that follow the data, bought through the gate."""

from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Column, Floats, Population, Singles
from hedgerow_plugins.questions.grid import distinct_edges
from hedgerow_plugins.questions.spaced import Uniform
from hedgerow_plugins.statistics.counts import BinCounts, Count
from hedgerow_plugins.trees.grid import Grid

_SAMPLE = 30_000  # exact counts of this many users place the quantiles well enough


@attrs.frozen
class Quantile(Uniform):
    """Thresholds with about equally many rows between them, from histograms bought through the gate.

    Under privacy one histogram is bought. Without, it is refined where the rows are, so loose bounds do no harm.
    """

    def propose(
        self,
        features: Sequence[int],
        num_questions: int,
        population: Population,
        share: float,
        rng: np.random.Generator,
    ) -> list[list[float]]:
        columns = [population.schema.features[j] for j in features]

        def count(edges: list[Singles], share: float, sample: float) -> list[Floats]:
            grid = Grid.of(edges)
            answer = population.ask(BinCounts(tuple(features), grid, sample), share, "quantiles")
            counts = np.maximum(answer.total.ravel() - answer.sigma, 0)
            return [part[:-1] for part in grid.by_feature(counts)]

        edges = [distinct_edges(column, _first_guess(column, population.private)) for column in columns]
        if population.private:
            counts = count(edges, share, 1.0)
            return [_spread(*each, num_questions).tolist() for each in zip(columns, edges, counts, strict=True)]
        sample = _SAMPLE / max(float(population.ask(Count(), 0.0).total.sum()), 1)
        for _ in range(2):
            counts = count(edges, 0.0, sample)
            edges = [_refine(*each, max(3 * num_questions, 250)) for each in zip(columns, edges, counts, strict=True)]
        return [_pick(*each, num_questions).tolist() for each in zip(edges, count(edges, 0.0, sample), strict=True)]


def _first_guess(column: Column, private: bool) -> Floats:
    """Even steps across the range, and ever finer ones towards zero, where skewed values gather."""
    low, high = column.bounds
    anchor = min(max(0.0, low), high)
    fine = (high - low) * 0.5 ** np.arange(6, 14 if private else 60)
    return np.concatenate([np.linspace(low, high, 33), anchor + fine, anchor - fine, [anchor]])


def _spread(column: Column, edges: Singles, counts: Floats, wanted: int) -> Floats:
    """Quantiles, taking the rows of each bin to be spread evenly across it."""
    below = np.concatenate([[0], np.cumsum(counts + 1e-6)])
    ends = np.concatenate([column.bounds[:1], edges, column.bounds[1:]])
    return np.asarray(np.interp(np.arange(1, wanted + 1) * (below[-1] / (wanted + 1)), below, ends))


def _refine(column: Column, edges: Singles, counts: Floats, wanted: int) -> Singles:
    """Cut up the bins that hold rows. A value that many rows share gets only a part of the cuts."""
    bordering = edges[(counts[:-1] > 0) | (counts[1:] > 0)]
    return distinct_edges(column, np.concatenate([bordering, _spread(column, edges, _level(counts, 16), wanted)]))


def _pick(edges: Singles, counts: Floats, wanted: int) -> Singles:
    """The edges that make `wanted` + 1 bins of about equal weight."""
    held = np.flatnonzero(counts)
    if len(held) <= wanted + 1:
        return edges[held[:-1]]
    below = np.cumsum(_level(counts[held], wanted + 1))
    picks = np.searchsorted(below, (np.arange(1, wanted + 1) - 1e-6) * (below[-1] / (wanted + 1)))
    return np.asarray(edges[held[np.unique(np.minimum(picks, len(held) - 2))]])


def _level(counts: Floats, parts: int) -> Floats:
    """Cap the counts so that none is more than one of `parts` equal parts of their sum."""
    heaviest = np.sort(counts[counts > 0])[::-1]
    if len(heaviest) <= parts:
        return np.minimum(counts, 1)
    caps = np.cumsum(heaviest[::-1])[::-1][:parts] / np.arange(parts, 0, -1)
    capped: Floats = np.minimum(counts, caps[np.argmax(heaviest[:parts] <= caps)])
    return capped
