"""How each feature's values were distributed in training."""

import functools
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from hedgerow_core.arrays import Floats, Ints, Singles
from hedgerow_core.errors import HedgerowError
from hedgerow_core.schema import Column

_MOST_POOLED = 2000  # bins times earlier releases, since their covariance is a dense matrix


@attrs.frozen(eq=False)
class FeatureDistribution:
    """A noisy histogram of one feature. Each user counts once, spread over their rows.

    Attributes:
        edges: Bin b holds the values above `edges[b]` and up to `edges[b + 1]`. The outer bins take all beyond.
            A category has a bin for each of its positions.
        counts: The users in each bin, as released: unbiased, and so possibly negative. With privacy off, a large
            table's numbers are counted on a sample of its users.
        missing: The same, for a missing value or a category that is not listed.
        noise: The standard deviation of each released count's noise. It is 0 with privacy off.
        discrete: Whether the values are whole numbers. The edges then lie halfway between them.
        earlier: For each earlier release that is pooled into the counts, the position of its first bin among these
            bins, then of its second, and so on. It had the same noise, on bins that were cut finer later.
    """

    edges: Singles
    counts: Floats
    missing: float
    noise: float
    discrete: bool = False
    earlier: tuple[tuple[int, ...], ...] = attrs.field(default=(), metadata={"sparse": True})

    def __attrs_post_init__(self) -> None:
        shaped = self.counts.ndim == 1 and len(self.counts) and self.edges.shape == (len(self.counts) + 1,)
        finite = shaped and np.isfinite(self.edges).all() and np.isfinite(self.counts.sum() + self.missing + self.noise)
        if not (finite and self.noise >= 0 and (self.edges[1:] >= self.edges[:-1]).all()):
            raise HedgerowError("a feature's distribution needs increasing edges, and a finite count for each bin")
        if len(self.earlier) * len(self.counts) > _MOST_POOLED:
            raise HedgerowError("a feature's distribution pools too many earlier counts")

    @classmethod
    def of(cls, column: Column, cuts: Singles, counts: Floats, noise: float) -> Self:
        """From the cuts between a column's bins, and a count for each bin and then for missing values."""
        (low, high), discrete = column.bounds, column.kind == "category" or column.integer
        edges = np.concatenate([[low - discrete / 2], cuts, [high + discrete / 2]]).astype(np.float32)
        return cls(edges, counts[:-1], float(counts[-1]), noise, discrete)

    def covariance_with(self, weights: Floats) -> Floats:
        """The covariance of each count's noise, `missing` last, with that of sums with these (..., bins) weights."""
        return self.noise**2 * (np.linalg.solve(self.precision(), weights.T).T if self.earlier else weights)

    def precision(self) -> Floats:
        """The inverse of the noise's covariance, times `noise` squared."""
        bins = np.arange(len(self.counts) + 1)
        owners = [np.searchsorted(starts, bins, "right") for starts in self.earlier]
        return sum((owner[:, None] == owner for owner in owners), np.eye(len(bins)))

    @functools.cached_property
    def shares(self) -> Floats:
        """The nearest proper distribution: a share for each bin, and last of all for missing values."""
        counts = np.append(self.counts, self.missing)
        total = max(float(counts.sum()), self.noise) or 1.0
        # Projection on the simplex: one amount comes off every count, so that empty bins do not keep their noise.
        excess = np.max((np.cumsum(np.sort(counts)[::-1]) - total) / np.arange(1, len(counts) + 1))
        return np.asarray(np.maximum(counts - excess, 0) / total)

    def bins(self, values: ArrayLike) -> Ints:
        """Each encoded value's position in `shares`."""
        values = np.asarray(values, np.float32)
        return np.where(np.isnan(values), len(self.counts), np.searchsorted(self.edges[1:-1], values))

    def below(self, thresholds: ArrayLike) -> Floats:
        """The share of all users whose value is present and at most each threshold. Each bin is taken to be even."""
        at = np.floor(thresholds) + 0.5 if self.discrete else np.asarray(thresholds)
        return np.asarray(np.interp(at, self.edges, np.cumsum(np.append(0, self.shares[:-1])), left=0))

    def quantiles(self, levels: ArrayLike) -> Floats:
        """Of the values that are present. Each bin is taken to be even, so a discrete feature's are not whole."""
        below = np.cumsum(np.append(0, self.shares[:-1] + 1e-12))
        return np.asarray(np.interp(np.multiply(levels, below[-1]), below, self.edges))

    def draw(self, count: int, rng: np.random.Generator) -> Singles:
        """Random encoded values, with NaN for missing ones."""
        values = self.quantiles(rng.random(count))
        values = np.where(rng.random(count) < self.shares[-1], np.nan, np.rint(values) if self.discrete else values)
        return values.astype(np.float32)
