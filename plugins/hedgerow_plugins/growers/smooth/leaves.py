"""From noisy sums in a tree's leaves to their values, and to the gains of further questions."""

import numpy as np

from hedgerow_core import Answer, Floats
from hedgerow_plugins.growers.smooth.marginal import normalised
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.statistics import HESSIAN_WEIGHT, LeafSums

_SCALES = np.geomspace(0.004, 0.5, 8)  # in margin scales
_PRIOR_WIDENING = 1.5  # later trees average a leaf's noise away, so its step may be larger than if it were the last
_CLIPPED_VARIANCE = 0.25  # what clipping leaves of a gradient's variance
_SAMPLING = 1.5  # the same when a gain is judged, where too little would pass overfitting for a finding
_LARGEST_STEP = 0.75  # in margin scales


class LeafPrior:
    """Leaf values are normal, at a scale inferred from the trees so far. With nothing to find, it shrinks."""

    def __init__(self, estimator: ScaleEstimator) -> None:
        self._estimator, self._scales, self._evidence = (
            estimator,
            _SCALES * estimator.margin_scale,
            np.zeros(len(_SCALES)),
        )

    def values(self, sums: LeafSums, answer: Answer, rate: float) -> tuple[Floats, float]:
        """The leaves' values, and the variance of the margins that they explain beyond chance."""
        gradients, hessians = self._unpack(sums, answer.total[:, 0], answer.sigma)
        hessians += answer.sigma * sums.hessian_cap / HESSIAN_WEIGHT / 2 / np.sqrt(hessians.shape[1])
        noise = (answer.sigma * sums.residuals.unit) ** 2
        spreads = (hessians * self._scales[:, None, None]) ** 2 + self._sum_variance(hessians, noise)
        self._evidence -= 0.5 * (gradients**2 / spreads + np.log(spreads)).sum(axis=(1, 2))
        largest = _LARGEST_STEP * self._estimator.margin_scale
        values = rate * np.clip(self._steps(gradients, hessians, noise), -largest, largest)
        # Stein's unbiased estimate: noise and sampling flatter each step in proportion to its shrinkage.
        variance = noise + _SAMPLING * self._estimator.gradient_variance * hessians
        optimism = -rate * self._steps(variance, hessians, noise)
        gain = -(2 * values * gradients + hessians * values**2 + 2 * optimism).sum()
        return values, float(gain) / self._estimator.weight

    def gains(self, search: LeafSums, answer: Answer, size: int) -> Floats:
        """(candidates, cuts): how much a question's two sides differ over all leaves, once noise is discounted."""
        histograms = answer.total.reshape(len(answer.steps), -1, size, answer.steps.shape[2])
        # Every candidate's histogram must add up to its leaf.
        totals = histograms.sum(axis=2, keepdims=True)
        leaves = totals.mean(axis=1, keepdims=True)
        lefts = np.cumsum(histograms - (totals - leaves) / size, axis=2)[:, :, :-1]
        left, left_hessians = self._unpack(search, lefts, answer.sigma)
        right, right_hessians = self._unpack(search, leaves - lefts, answer.sigma)
        part = (left_hessians + 1e-9) / (left_hessians + right_hessians + 2e-9)
        contrasts, hessians = left - part * (left + right), left_hessians * (1 - part)
        groups = np.arange(1, size)[:, None]
        noise = (answer.sigma * search.residuals.unit) ** 2 * groups * (size - groups) / size
        return np.asarray((hessians * self._steps(contrasts, hessians, noise) ** 2).sum(axis=(0, 3)))

    def _steps(self, gradients: Floats, hessians: Floats, noise: Floats | float) -> Floats:
        """Posterior means of Newton steps."""
        variance = (_PRIOR_WIDENING * (normalised(self._evidence) @ self._scales)) ** 2
        return np.asarray(
            -variance * hessians * gradients / (variance * hessians**2 + self._sum_variance(hessians, noise))
        )

    def _sum_variance(self, hessians: Floats, noise: Floats | float) -> Floats:
        """The variance of a sum of clipped gradients: from the noise, and from sampling."""
        kept = 1.0 if self._estimator.log_link else _CLIPPED_VARIANCE  # a log link's clip is loose
        return noise + self._estimator.gradient_variance * (hessians * kept + self._estimator.hessian)

    def _unpack(self, sums: LeafSums, totals: Floats, sigma: float) -> tuple[Floats, Floats]:
        """Gradients and Hessians, in the loss's own units."""
        gradients, hessians = np.split(totals, 2, axis=-1)
        # An output's own Hessian counts only where it stands out from the noise, and from the mean of all.
        hessians = np.maximum(hessians - sigma, np.maximum(hessians.mean(axis=-1, keepdims=True), 0))
        return gradients * sums.residuals.unit, hessians * (
            sums.hessian_cap / HESSIAN_WEIGHT * self._estimator.hessian_growth
        )
