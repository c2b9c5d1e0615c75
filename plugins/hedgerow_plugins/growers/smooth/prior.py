"""How large each feature's curve seems to be, and so which shapes are worth measuring."""

from collections.abc import Sequence

import numpy as np

from hedgerow_core import Floats
from hedgerow_plugins.growers.smooth.marginal import normalised
from hedgerow_plugins.growers.smooth.shapes import Shapes

_LOG_SCALES = np.linspace(-7, 3, 11)
_SCALE_PRIOR = normalised(-0.5 * ((_LOG_SCALES + 1) / 1.5) ** 2)
_PRIOR_FEATURES = 4  # that prior counts as this many features


class ShapePrior:
    """Each feature has its own scale, drawn from a distribution that all share. Both are inferred (empirical Bayes)."""

    def __init__(self, shapes: Sequence[Shapes], total_variance: float, outputs: int) -> None:
        self._sizes = [len(each.variances) for each in shapes]
        self.variances = np.concatenate([each.variances for each in shapes]) * (total_variance / len(shapes))
        self._options = np.exp(_LOG_SCALES)[:, None] * self.variances
        self._sums = np.zeros((len(self.variances), outputs))
        self._precisions = np.full(len(self.variances), 1e-12 / total_variance)

    def observe(self, coefficients: Floats, precisions: Floats) -> None:
        self._sums += precisions[:, None] * coefficients
        self._precisions += precisions

    def revise(self, sampling_variance: float) -> None:
        squares = np.square(self._sums / self._precisions[:, None]).sum(axis=1)
        spreads = self._options + 1 / self._precisions + sampling_variance
        by_shape = -0.5 * (squares / spreads + self._sums.shape[1] * np.log(spreads))
        likelihoods = np.add.reduceat(by_shape, np.cumsum([0, *self._sizes[:-1]]), axis=1).T
        shared = _SCALE_PRIOR
        for _ in range(5):
            chances = normalised(likelihoods + np.log(shared))
            shared = chances.sum(axis=0) + _PRIOR_FEATURES * _SCALE_PRIOR
        self.variances = np.repeat(chances @ np.exp(_LOG_SCALES - _LOG_SCALES[0]), self._sizes) * self._options[0]

    def allocation(self, precision: float) -> Floats:
        """The parts of a total precision that leave the least posterior variance (water-filling). Most get none."""
        known = np.sort(1 / self.variances)
        levels = (precision + np.cumsum(known)) / np.arange(1, len(known) + 1)
        level = levels[max(int(np.count_nonzero(levels > known)) - 1, 0)]
        parts = np.maximum(level * (1 + 1e-9) - 1 / self.variances, 0)
        return np.asarray(parts / parts.sum())
