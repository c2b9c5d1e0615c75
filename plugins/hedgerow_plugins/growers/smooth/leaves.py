"""From noisy sums in a tree's leaves to their values, and to the gains of further questions."""

import numpy as np

from hedgerow_core import Answer, Floats
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.statistics import HESSIAN_WEIGHT, LeafSums
from hedgerow_plugins.growers.smooth.terms import LeafPosterior, TermPrior

_CLIPPED_VARIANCE = 0.5  # what clipping leaves of a gradient's variance
_SAMPLING = 1.5  # the same when a gain is judged, where too little would pass overfitting for a finding
_SEARCH_WIDENING = 2.0  # of the leaves' prior variance: the best of several questions gains more than most
_LARGEST_STEP = 0.75  # in margin scales


class LeafPrior:
    """With nothing to find, it shrinks the leaves to nothing."""

    def __init__(self, estimator: ScaleEstimator, depth: int) -> None:
        self._estimator, self._terms = estimator, TermPrior(depth, estimator.margin_scale)

    def values(self, sums: LeafSums, answer: Answer, rate: float) -> tuple[Floats, float, LeafPosterior]:
        """The leaves' values, the variance of the margins that they explain beyond chance, and their posterior."""
        gradients, hessians = self._unpack(sums, answer.total[:, 0], answer.sigma)
        hessians += answer.sigma * sums.hessian_cap / HESSIAN_WEIGHT / 2 / np.sqrt(hessians.shape[1])
        noise = (answer.sigma * sums.residuals.unit) ** 2
        trust = hessians / self._sum_variance(hessians, noise)
        weights = hessians.sum(axis=1) / (hessians.sum() or 1.0)
        posterior = self._terms.update(trust * hessians, -trust * gradients, weights)
        largest = _LARGEST_STEP * self._estimator.margin_scale
        values = rate * np.clip(posterior.means, -largest, largest)
        # Stein's unbiased estimate: noise and sampling flatter each step by as much as it follows its own sum.
        variance = noise + _SAMPLING * self._estimator.gradient_variance * hessians
        optimism = rate * posterior.variances * trust * variance
        gain = -(2 * values * gradients + hessians * values**2 + 2 * optimism).sum()
        return values, float(gain) / self._estimator.weight, posterior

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
        variance = _SEARCH_WIDENING * self._terms.variance
        return np.asarray(
            -variance * hessians * gradients / (variance * hessians**2 + self._sum_variance(hessians, noise))
        )

    def _sum_variance(self, hessians: Floats, noise: Floats | float) -> Floats:
        """The variance of a sum of clipped gradients: from the noise, and from sampling."""
        kept = 1.0 if self._estimator.log_link else _CLIPPED_VARIANCE  # a log link's clip is loose
        return noise + self._estimator.gradient_variance * (hessians * kept + self._estimator.hessian)

    def _unpack(self, sums: LeafSums, totals: Floats, sigma: float) -> tuple[Floats, Floats]:
        """Gradients and Hessians, in the loss's own units."""
        gradients, hessians = totals[..., : (width := totals.shape[-1] // 2)], totals[..., width:]
        # An output's own Hessian counts only where it stands out from the noise, and from the mean of all.
        hessians = np.maximum(hessians - sigma, np.maximum(hessians.sum(axis=-1, keepdims=True) / width, 0))
        return gradients * sums.residuals.unit, hessians * (
            sums.hessian_cap / HESSIAN_WEIGHT * self._estimator.hessian_growth
        )
