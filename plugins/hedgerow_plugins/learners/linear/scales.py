"""The rough mean and standard deviation of each number. Newton's method corrects them only by a few times a stage."""

from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Column, Contribution, FeatureDistribution, Floats, Ints, Layout, Population, Purpose, Rows
from hedgerow_plugins.parts import row_weights

_CLEAR = 2.5  # A bin whose count is under this many times its noise would only blur a feature's spread.
_TAIL = 0.2  # A tail that noise hides is taken to lie at this part of the range.
_CROWDED = 0.9  # A number is counted again in finer bins if two of its bins hold this part of the users.
_BINS, _ZOOMS = 12, 3
_SIGNAL, _MOST_SHARE = 80, 0.02  # Such a count aims for this many users per deviation, for at most this share.
_SPARE_ROUNDS = 6  # With no more round trips left than this, nothing is counted again.


@attrs.frozen(eq=False)
class WindowCounts:
    """For some features, the users in each of the even bins of a window (low, high), and last those outside it."""

    features: Ints
    windows: Floats

    def layout(self) -> Layout:
        return Layout(1.0, cells=(_BINS + 1,) * len(self.features))

    def contribute(self, rows: Rows) -> Contribution:
        low, high = self.windows.T
        places = (rows.map_features(lambda features: features[:, self.features]) - low) / (high - low) * _BINS
        cells = np.where((places >= 0) & (places < _BINS), places, _BINS).astype(np.uint8)
        return Contribution(row_weights(rows, 1)[:, None], cells=cells)


def measure_scales(population: Population, distributions: Sequence[FeatureDistribution], users: float) -> Floats:
    """(F, 2): each number's mean and standard deviation. Where a loose range hides them, this spends a little more."""
    columns, scales, crowded = population.schema.features, np.tile([0.0, 1.0], (len(distributions), 1)), {}
    for j, (column, seen) in enumerate(zip(columns, distributions, strict=True)):
        if column.categories is None:
            edges = seen.edges.astype(np.float64)
            scales[j] = _moments(edges, seen.counts, seen.noise, hidden_tail=_TAIL * float(np.ptp(column.bounds)))
            if seen.noise and (window := _crowded(column, edges, seen.counts, seen.noise, users)):
                crowded[j] = window
    for _ in range(_ZOOMS):
        if not crowded or (population.rounds_left is not None and population.rounds_left <= _SPARE_ROUNDS):
            break
        question = WindowCounts(np.array(list(crowded)), np.array(list(crowded.values())))
        share = len(crowded) * (_SIGNAL * population.noise_multiplier(1.0) / users) ** 2
        answer = population.ask(question, min(share, _MOST_SHARE), "finer feature counts", Purpose.FEATURES)
        for j, counts in zip(list(crowded), answer.total.reshape(len(crowded), -1)[:, :-1], strict=True):
            edges = np.linspace(*crowded.pop(j), _BINS + 1)
            if window := _crowded(columns[j], edges, counts, answer.sigma, users):
                crowded[j] = window
            elif counts.max() < _CROWDED * counts.sum() and counts.max() > 2 * _CLEAR * answer.sigma:
                scales[j] = _moments(edges, counts, answer.sigma)  # One value that nearly all share has no spread.
    return scales


def _crowded(column: Column, edges: Floats, counts: Floats, noise: float, users: float) -> tuple[float, float] | None:
    """The ends of two neighbouring bins that hold nearly all users, if finer bins could tell their values apart."""
    pairs = counts[1:] + counts[:-1]
    if not len(pairs) or pairs.max() < max(_CROWDED * users - noise, users / 2):
        return None
    low, high = edges[pairs.argmax()], edges[pairs.argmax() + 2]
    return (low, high) if high - low > 2 * column.integer else None


def _moments(edges: Floats, counts: Floats, noise: float, hidden_tail: float = 0.0) -> tuple[float, float]:
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    clear = np.pad(counts > _CLEAR * noise, 1)  # A lone bin must stand higher, since noise makes such bins.
    counts = counts * (clear[1:-1] & (clear[2:] | clear[:-2] | (counts > 2 * _CLEAR * noise)))
    counts = counts if counts.any() else widths + 1e-300
    mean = float(np.average(middles, weights=counts))
    variance = float(np.average((middles - mean) ** 2 + widths**2 / 12, weights=counts))
    if counts.max() > counts.sum() / 2:  # Most of such a feature's variance may come from a tail that noise hides.
        variance += hidden_tail**2 * min(noise / counts.sum(), 0.1)
    return mean, float(np.sqrt(variance)) or 1.0
