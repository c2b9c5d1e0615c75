"""Choosing a range from a column's estimated histogram."""

from typing import TypeAlias

import attrs
import numpy as np

from hedgerow_core import Floats
from hedgerow_plugins.finders.polya import LARGEST, SMALLEST

Range: TypeAlias = tuple[float, float]

# The sizes below were chosen on generated and real columns of 600 to 20,000 users.
_HINT, _SEEN, _SURE = 1.0, 2.0, 4.0  # Users who number this many deviations of noise are hinted at, seen and sure.
# The users that two ranges leave out at each end: so many deviations of noise, and at least this part of them.
_OUTER, _INNER = (0.3, 0.002), (2.0, 0.03)
_FENCE = 0.8  # The outer range reaches at most this many widths beyond the inner one.
_BINS = 32  # A learner tells about this many values of a feature apart.
_NEARLY = 0.93  # A wider range is kept if it has this part of the best entropy.
_GAP, _GAP_WIDTHS = 0.25, 3  # Values are far from a range if under this part of them lie within so many widths.
_NARROW, _HEAP = 0.05, 0.6  # A range within this part of its ends is one value if two bins hold this part of its users.
_MARGIN = 0.1  # This part of the width is added where far values are left out, so that they get a bin of their own.
_TAIL_FACTORS = 4, 32  # A target's range reaches at least and at most this many times as far as its users are seen.
_TAIL_GROWTH = 2.5  # Between those, the factor is this many times the seen reach over the interquartile range.
_DOUBT = 3  # Users who are only seen are believed to lie at most this many times as far out as the sure ones.


@attrs.frozen(eq=False)
class Histogram:
    """The estimated users between adjacent `edges`, and the noise of one count. One bin holds just the zeros."""

    edges: Floats
    users: Floats
    sigma: float

    @property
    def nonzero(self) -> Floats:
        """The users in each bin, but for the zeros."""
        return np.where(self.edges[:-1] * self.edges[1:] > 0, self.users, 0.0)

    def trimmed(self, users: float) -> Range:
        """The range that leaves so many users out at each end, but no more than a quarter."""
        part = min(users / self.users.sum(), 0.25)
        low, high = self._quantiles(self.users, [part, 1 - part])
        return low, high

    def bulk(self) -> Range:
        """The range of nearly all users. Its ends are noisy, so they stay near quantiles that are further in."""
        nonzero = self.nonzero.sum()
        low, high = self.trimmed(max(_OUTER[0] * self.sigma, _OUTER[1] * nonzero))
        lower, upper = self.trimmed(min(max(_INNER[0] * self.sigma, _INNER[1] * nonzero), nonzero / 4))
        return max(low, lower - _FENCE * (upper - lower)), min(high, upper + _FENCE * (upper - lower))

    def feature_range(self) -> Range | None:
        """The range of the bulk, without far values that would hide the rest, such as a code for "unknown".

        If only zeros show through the noise, the range just tells other values from them.
        """
        if self.nonzero.sum() < _SEEN * self.sigma:
            return (0.0, 1.0) if self.users.sum() > _SURE * self.sigma else None
        low, high = self.bulk()
        if low < high and self._is_heap(low, high):  # The few other values should still be told apart from it.
            return low - abs(low) / 2, high + abs(high) / 2
        if low == high or (near := self._cluster(low, high)) == (low, high):
            return low, high
        kept = (self.edges[1:] > near[0]) & (self.edges[:-1] < near[1])
        lower, upper = attrs.evolve(self, users=self.users * kept).bulk()
        margin = _MARGIN * (upper - lower)
        return max(lower - margin, low), min(upper + margin, high)

    def _cluster(self, low: float, high: float) -> Range:
        """Of the parts of this range that end at wide gaps, the one whose even bins have the most entropy."""
        inside = (self.edges[1:] > low) & (self.edges[:-1] < high)
        lows, highs = self.edges[:-1][inside].clip(low), self.edges[1:][inside].clip(max=high)
        shares = self.users[inside] / self.users[inside].sum()
        ends = np.unique([0, *np.searchsorted(np.cumsum(shares), np.linspace(0.01, 0.99, 25)), len(shares) - 1])
        first, last = ends[np.array(np.triu_indices(len(ends)))]
        widths = highs[last] - lows[first]
        places = ((lows + highs) / 2 - lows[first, None]) / widths[:, None]
        beyond = np.maximum(-places, places - 1)
        apart = ((beyond > 0) & (beyond < _GAP_WIDTHS)) @ shares <= _GAP * ((beyond > 0) @ shares)
        apart[apart] = [not self._is_heap(*ends) for ends in zip(lows[first[apart]], highs[last[apart]], strict=True)]
        if not apart.any():
            return low, high
        bins = np.floor(_BINS * places[apart]).clip(-1, _BINS).astype(np.int64) + 1
        counts = np.array([np.bincount(row, shares, _BINS + 2) for row in bins])
        entropies = -(counts * np.log(counts.clip(1e-300, 1))).sum(axis=1)
        best = np.flatnonzero(apart)[np.argmax(widths[apart] * (entropies >= _NEARLY * entropies.max()))]
        return lows[first[best]], highs[last[best]]

    def _is_heap(self, low: float, high: float) -> bool:
        """Whether the users of this range hold a single value. It has a width only because the search closed in."""
        if high - low > _NARROW * max(-low, high):
            return False
        users = self.users[(self.edges[1:] > low) & (self.edges[:-1] < high)]
        return bool(np.sort(users)[-2:].sum() >= _HEAP * users.sum())

    def target_range(self) -> Range | None:
        """A range that goes on past what noise lets us see, since the few users in a long tail hold much of the mean.

        The further the seen tail reaches beyond the quartiles, the further it is extended. A sign that was not seen
        is left out. There is no range if noise hides all values but zero.
        """
        if self.nonzero.sum() < _SURE * self.sigma:
            return None
        median, spread = self._middle()
        seen = self.trimmed(_SEEN * self.sigma)
        reach = np.minimum(self._reach(_SEEN), _DOUBT * self._reach(_SURE))
        low, high = median + [-1, 1] * reach * np.clip(_TAIL_GROWTH * reach / spread, *_TAIL_FACTORS)
        return max(low, 0.0 if seen[0] >= 0 else -LARGEST), min(high, 0.0 if seen[1] <= 0 < -seen[0] else LARGEST)

    @property
    def doubtful_tail(self) -> bool:
        """Whether users seem to lie far beyond the rest. Noise can fake them, so they should be counted again."""
        return bool((self._reach(_HINT) > 2 * _DOUBT * self._reach(2 * _SURE)).any())

    def _middle(self) -> tuple[float, float]:
        """The median and the interquartile range of the values besides zero."""
        lower, median, upper = self._quantiles(self.nonzero, [0.25, 0.5, 0.75])
        # If most users share one value, the quartiles say nothing of how far the others lie.
        return median, max(upper - lower, abs(median) * (self.nonzero.max() > self.nonzero.sum() / 2))

    def _reach(self, deviations: float) -> Floats:
        """How far below and above the median the users reach, but for so many deviations of noise."""
        median, spread = self._middle()
        return np.asarray(np.abs(np.array(self.trimmed(deviations * self.sigma)) - median).clip(spread))

    def _quantiles(self, users: Floats, levels: list[float]) -> Floats:
        """Within a bin, users are spread evenly over the logarithm."""
        octaves = np.interp(levels, np.cumsum([0, *users]) / users.sum(), np.arcsinh(self.edges / SMALLEST))
        values = np.sinh(octaves) * SMALLEST
        return np.where(np.abs(values) < np.abs(self.edges).min(), 0.0, values)
