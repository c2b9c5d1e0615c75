"""Where a column's values lie, inferred from noisy counts in nested intervals.

The prior is a Pólya tree (Lavine 1992): each interval is cut in two, and the halves share its users at random. It
expects ordinary magnitudes, and values that lie together. So noise in a far interval is not taken for users, and a few
hundred users suffice to pick their interval from all that float32 holds.
"""

import copy
import functools
from typing import Self

import attrs
import numpy as np

from hedgerow_core import Bools, Floats, Ints
from hedgerow_plugins.kernels.polya import pass_down, pass_up

LARGEST, SMALLEST = 2.0**127, 2.0**-120

# The first cuts, in octaves. Each comes before those on its two sides.
_POSITIVE_CUTS = (5, 1, -3, -1, -9, -6, -24, 3, 11, 7, 9, 17, 14, 24, 20, 40)
_NEGATIVE_CUTS = (3, -1, -6, -24, 7, 14, 24)
_USUAL_OCTAVE, _OCTAVE_SPREAD = 4, 7  # The prior of a column's magnitude is Student's t, with 2 degrees of freedom.
_WIDTH = 1.5  # A column's values reach about this many octaves to each side.
_STRADDLE = 0.02, 0.5  # The least and the most chance that values lie on both sides of a cut.
_FAR = 5  # Noise seldom reaches this many deviations.
_GAP = 0.03  # The chance that values stop where they were expected to go on.

_LEVELS = np.linspace(0, 1, 40) ** 3  # The masses that an interval can have, where 1 is a little more than all users.
_LEVEL_STEPS = np.gradient(_LEVELS)
_STEPS = np.linspace(0, 1, 23)
_SHARES = _STEPS**2.5 / (_STEPS**2.5 + (1 - _STEPS) ** 2.5)
_CHILD = np.abs(np.outer(_LEVELS, _SHARES)[..., None] - _LEVELS).argmin(axis=2)
_ROUNDING = (0.07 * _LEVELS) ** 2 + (_LEVEL_STEPS / 2) ** 2  # The variance that these grids add to a count.
# The left half's share is Beta distributed, and is larger at an end that the values reach: neither, right, left, both.
_BETAS = np.array([[0.7, 0.7], [0.6, 1.6], [1.6, 0.6], [2.0, 2.0]])
_SHARED = (_SHARES[1:-1] ** (_BETAS[:, :1] - 1) * _SHARES[-2:0:-1] ** (_BETAS[:, 1:] - 1)) * np.gradient(_SHARES)[1:-1]
_SHARED = 0.9 * _SHARED / _SHARED.sum(axis=1, keepdims=True) + 0.1 / _SHARED.shape[1]


@attrs.define(eq=False)
class PolyaTree:
    """Nested intervals (low, high], with all counts so far. Integers are cut halfway between two of them."""

    integer: bool
    low: Floats
    high: Floats
    left: Ints  # The left child, or -1. The right child follows it.
    lean: Floats  # If one child has all the users, the chance that it is the left one.
    straddle: Floats  # The chance that both children have users.
    precision: Floats  # The sum of 1 / variance over the interval's counts.
    weighted: Floats  # The sum of count / variance.

    @classmethod
    def start(cls, integer: bool) -> Self:
        """A tree that parts missing values, zeros and signs, and then magnitudes."""
        return copy.deepcopy(cls._first(integer))

    @classmethod
    @functools.cache
    def _first(cls, integer: bool) -> Self:
        zero = 0.5 if integer else SMALLEST
        low = np.array([-LARGEST, -LARGEST, np.nan, -LARGEST, zero, -LARGEST, -zero])
        high = np.array([LARGEST, LARGEST, np.nan, zero, LARGEST, -zero, zero])
        left = np.array([1, 3, -1, 5, -1, -1, -1])
        lean, straddle = np.array([[0.99, 0.1, 0, 0.3, 0, 0, 0], [0.2, 0.4, 0, 0.1, 0, 0, 0]])
        tree = cls(integer, low, high, left, lean, straddle, np.zeros(7), np.zeros(7))
        for cut in [*(2.0 ** np.array(_POSITIVE_CUTS)), *-(2.0 ** np.array(_NEGATIVE_CUTS))]:
            if abs(cut) > zero:
                tree.cut_at(cut)
        return tree

    @property
    def leaves(self) -> Ints:
        """The intervals that are not cut, in rising order. The last holds the missing values."""
        leaves = np.flatnonzero(self.left < 0)
        return leaves[np.argsort(self.high[leaves])]

    def observe(self, counts: Floats, sigma: float) -> None:
        """Take in a noisy count for each of the `leaves`."""
        self.precision[leaves := self.leaves] += 1 / sigma**2
        self.weighted[leaves] += counts / sigma**2

    def masses(self, users: float, sigma: float) -> Floats:
        """The posterior mean of the users in each of the `leaves`, given a count of all `users` and its noise."""
        unit, precision = 1.1 * users + 3 * sigma, self.precision + 1e-100
        counts, variances = self.weighted / precision, 1 / precision
        counts[0], variances[0] = users, sigma**2
        errors = (counts[:, None] / unit - _LEVELS) ** 2 / (variances[:, None] / unit**2 + _ROUNDING)
        up = np.repeat(np.exp((errors.min(axis=1, keepdims=True) - errors) / 2)[:, None] + 1e-30, 4, axis=1)
        tree = self.left, (self.low > 0) | (self.high < 0), self._priors(), _CHILD
        pass_up(*tree, up)
        posterior = np.zeros_like(up)
        posterior[0, 0] = up[0, 0] * _LEVEL_STEPS / (up[0, 0] @ _LEVEL_STEPS)
        pass_down(*tree, up, posterior)
        # Precise counts are finer than the levels, so the mean is kept within their noise.
        leaves, slack = self.leaves, _FAR * variances[self.leaves] ** 0.5
        means = unit * posterior[leaves].sum(axis=1) @ _LEVELS
        return np.asarray(means.clip(counts[leaves] - slack, counts[leaves].clip(0) + slack) + 1e-100)

    def split(self, nodes: Ints, times: Ints) -> None:
        """Halve each of these leaves so many times over, as far as its values can be told apart."""
        while len(nodes := nodes[times > 0]):
            times, size = times[times > 0], len(self.left)
            done = self._cut(nodes, self._middles(nodes))
            nodes, times = np.arange(size, len(self.left)), np.repeat(times[done] - 1, 2)

    def cut_at(self, value: float, least: float = 0.0) -> None:
        """Cut the leaf that holds this value there, if it is wider than `least` and is not that of the zeros."""
        low, high = self.low, self.high
        holds = (self.left < 0) & (low < value) & (value < high) & (high - low > least) & (low * high > 0)
        if holds.any():
            self._cut(np.flatnonzero(holds), np.array([value]))

    def divisible(self, nodes: Ints) -> Bools:
        """Whether each of these intervals can hold different values."""
        return self._inside(nodes, self._rounded(self._middles(nodes)))

    def _middles(self, nodes: Ints) -> Floats:
        """Geometric means, but the interval of zeros gets its own end, so that it is never cut."""
        low, high = self.low[nodes], self.high[nodes]
        return np.where(low * high > 0, np.sign(low) * np.sqrt(np.abs(low * high)), 2 * high)

    def _rounded(self, cuts: Floats) -> Floats:
        return (np.floor(cuts) + 0.5 if self.integer else cuts).astype(np.float32).astype(np.float64)

    def _inside(self, nodes: Ints, cuts: Floats) -> Bools:
        return (self.low[nodes] < cuts) & (cuts < self.high[nodes])

    def _cut(self, nodes: Ints, cuts: Floats) -> Bools:
        cuts = self._rounded(cuts)
        done = self._inside(nodes, cuts)
        nodes, cuts = nodes[done], cuts[done]
        low, high = self.low[nodes], self.high[nodes]
        start, end, middle, before, after = _prior(np.array([low, high, cuts, cuts / 2**_WIDTH, cuts * 2**_WIDTH]))
        self.left[nodes] = len(self.left) + 2 * np.arange(len(nodes))
        self.lean[nodes] = (middle - start) / (end - start)
        self.straddle[nodes] = np.abs((after - before) / (end - start)).clip(*_STRADDLE)
        self.low, self.high = (
            np.append(self.low, np.array([low, cuts]).T),
            np.append(self.high, np.array([cuts, high]).T),
        )
        self.left = np.append(self.left, np.full(2 * len(nodes), -1))
        self.lean, self.straddle, self.precision, self.weighted = (
            np.append(each, np.zeros(2 * len(nodes)))
            for each in (self.lean, self.straddle, self.precision, self.weighted)
        )
        return done

    def _priors(self) -> Floats:
        """(nodes, 4, shares): values that reach one end of an interval seldom lie wholly in its other half."""
        lean, straddle = self.lean[:, None], self.straddle[:, None]
        all_left = (1 - straddle) * (lean * [1, _GAP, 0, 0] + [0, 0, 1, _GAP])
        all_right = (1 - straddle) * ((1 - lean) * [1, 0, _GAP, 0] + [0, 1, 0, _GAP])
        priors = np.concatenate([all_right[..., None], straddle[..., None] * _SHARED, all_left[..., None]], axis=2)
        return np.asarray(priors / priors.sum(axis=2, keepdims=True))


def _prior(values: Floats) -> Floats:
    """The prior chance that a column's magnitude is below that of these values, less one half."""
    deviates = (np.log2(np.abs(values)) - _USUAL_OCTAVE) / _OCTAVE_SPREAD
    return np.asarray(deviates / np.hypot(1, deviates) / 2)
