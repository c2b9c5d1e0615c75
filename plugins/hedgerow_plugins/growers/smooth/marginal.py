"""One column's distribution over its bins."""

from typing import Self

import attrs
import numpy as np

from hedgerow_core import Array, Column, Floats
from hedgerow_plugins.questions.grid import distinct_edges

_EVEN_BINS = 8
_FINE_EDGES = 3.0 ** -np.arange(1, 5) / _EVEN_BINS  # as parts of the range, to each side of zero
_FEW_VALUES = 20  # an integer with no more gets a bin for each
_NEW_BINS = 48
_MISSING = 0.02
_PRIOR_WIDTH = 1.8  # the standard deviation of a mass's logarithm about its prior
_DEVIATES = np.linspace(-3.5, 3.5, 29)
_START = np.exp(-0.5 * _DEVIATES**2) / np.exp(-0.5 * _DEVIATES**2).sum()
_CORRELATION, _JUMP = 0.8, 0.1  # of neighbouring bins' deviates, and the chance that they are unrelated


@attrs.frozen(eq=False)
class Marginal:
    """The share of users in each bin. The last bin holds missing values."""

    column: Column
    edges: Array
    mass: Floats

    @classmethod
    def even(cls, column: Column, edges: Array) -> Self:
        return cls(column, edges, _with_missing(np.ones(len(edges) + 1)))

    @classmethod
    def guess(cls, column: Column) -> Self:
        """Even bins across the range, and finer ones towards zero, where skewed values gather."""
        low, high = column.bounds
        if not _is_ranged(column):
            return cls.even(column, distinct_edges(column, None))
        zero = (min(max(0.0, low), high) - low) / (high - low)
        parts = np.concatenate([np.arange(1, _EVEN_BINS) / _EVEN_BINS, zero + _FINE_EDGES, zero - _FINE_EDGES, [zero]])
        parts = np.unique(parts[(parts >= 0) & (parts < 1)])
        widths = np.diff(parts, prepend=0, append=1) * _EVEN_BINS
        return cls(column, low + (high - low) * parts, _with_missing(np.where(widths, np.maximum(widths, 0.3), 0.6)))

    @property
    def ranged(self) -> bool:
        return _is_ranged(self.column)

    @property
    def ends(self) -> Floats:
        low, high = self.column.bounds
        return np.concatenate([[low], self.edges, [high]])

    @property
    def middles(self) -> Floats:
        return (self.ends[1:] + self.ends[:-1]) / 2

    def quantiles(self, levels: list[float]) -> Floats:
        below = np.cumsum([0, *self.mass[:-1]])
        return np.asarray(np.interp(levels, below / below[-1], self.ends))

    def refined(self) -> Self:
        """With heavier bins cut into more equal parts, which share their mass."""
        if not self.ranged:
            return self
        ends = self.ends
        # A bin that holds one value cannot be cut, however heavy it is.
        roots = np.sqrt(self.mass[:-1]) * (np.diff(ends) > self.column.integer) + 1e-12
        pieces = np.cumsum([0, *np.maximum(np.rint(_NEW_BINS * roots / roots.sum()), 1)])
        edges = distinct_edges(self.column, np.interp(np.arange(1, pieces[-1]), pieces, ends))
        if self.column.integer:
            ends = np.concatenate([ends[:1] - 0.5, np.floor(ends[1:]) + 0.5])
        below = np.cumsum([0, *self.mass[:-1]])
        mass = np.diff(np.interp(edges, ends, below), prepend=0, append=below[-1])
        return type(self)(self.column, edges, np.append(mass, self.mass[-1]) + 1e-9)


def denoise(shares: Floats, sigma: float, prior: Floats, smooth: bool) -> Floats:
    """Posterior means of noisy (columns, bins) shares. The log-normal prior is positive, and allows spikes.

    If `smooth`, neighbouring bins tend to depart from the prior alike, so a run of empty ones shows as such.
    """
    values = np.minimum(prior[:, None] * np.exp(_PRIOR_WIDTH * _DEVIATES - _PRIOR_WIDTH**2 / 2), 1)
    chances = normalised(-0.5 * ((shares[..., None] - values) / sigma) ** 2)
    if smooth:
        chances[:, :-1] *= _from_before(chances[:, :-1]) * _from_before(chances[:, -2::-1])[:, ::-1]
    chances *= _START
    chances /= chances.sum(axis=-1, keepdims=True)
    masses = np.where(shares > 4 * sigma, shares, (chances * values).sum(axis=-1))
    return np.asarray(masses / masses.sum(axis=1, keepdims=True))


def _from_before(likelihoods: Floats) -> Floats:
    """What the earlier bins say of each bin's deviate, over its prior: the forward pass of a hidden Markov model."""
    moves = normalised(-0.5 * (_DEVIATES - _CORRELATION * _DEVIATES[:, None]) ** 2 / (1 - _CORRELATION**2))
    moves, beliefs = (1 - _JUMP) * moves + _JUMP * _START, np.broadcast_to(_START, likelihoods.shape).copy()
    for k in range(1, likelihoods.shape[1]):
        belief = beliefs[:, k - 1] * likelihoods[:, k - 1]
        beliefs[:, k] = belief / belief.sum(axis=1, keepdims=True) @ moves
    return np.asarray(beliefs / _START)


def ranks(mass: Floats) -> Floats:
    """The part of the mass that lies below the middle of each bin."""
    return np.asarray((np.cumsum(mass) - mass / 2) / mass.sum())


def standardised(values: Floats, mass: Floats) -> Floats:
    """With mean 0 and, unless they are constant, variance 1 under this mass."""
    centred = values - mass @ values
    return np.asarray(centred / (np.sqrt(mass @ centred**2) or 1.0))


def normalised(logarithms: Floats) -> Floats:
    """Probabilities along the last axis, from their logarithms up to a constant."""
    odds = np.exp(logarithms - logarithms.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def _is_ranged(column: Column) -> bool:
    low, high = column.bounds
    return column.kind == "number" and high - low > (_FEW_VALUES if column.integer else 0)


def _with_missing(weights: Floats) -> Floats:
    return np.append(weights * ((1 - _MISSING) / weights.sum()), _MISSING)
