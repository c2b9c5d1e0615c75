"""What is to be estimated, what an estimate is, and how it is shrunk for prediction."""

import functools
from collections.abc import Callable

import attrs
import numpy as np
import scipy  # It imports its slow modules on first use.

from hedgerow_core import Floats, Loss, TargetSummary
from hedgerow_plugins.learners.linear.terms import Design

_PRIOR_SIZES = 2.0 ** np.arange(-9, 5.1, 0.5)  # A typical effect is one of these, in units of the margin's scale.
_USUAL, _UNUSUAL = 0.7, 1.0  # All effects together are about this large, give or take this much in the logarithm.
_INDICATOR = 1.5  # An indicator's effect is typically that of this many standard deviations of a number.
THIN = 0.7  # A sparse term with a lower spread has its variance in a few far rows, which the fit hardly sees.
_NORMAL = 1.25  # A normal's standard deviation is this many mean absolute deviations.


def contrasts(margins: int) -> Floats:
    """(K, free): the directions in which K margins matter. Adding to those of all classes changes nothing."""
    return np.asarray(scipy.linalg.helmert(margins).T) if margins > 1 else np.ones((1, 1))


@attrs.frozen(eq=False)
class Estimate:
    """Weights of the standardised terms, flattened from (terms, free margins).

    Attributes:
        value: The estimate, which is not shrunk.
        covariance: Its covariance, from sampling and from the noise.
        applied: The weights to predict with.
        unknown: (weights, M): directions along which the data do not determine the weights.
        level_error: The standard error that noise leaves in the mean margin.
        support: (2, terms): the lowest and highest values of the standardised terms about which it knows anything.
    """

    value: Floats
    covariance: Floats
    applied: Floats
    unknown: Floats = attrs.Factory(lambda self: np.zeros((len(self.value), 0)), takes_self=True)
    level_error: float = 0.0
    support: Floats | None = None


@attrs.frozen(eq=False)
class Problem:
    """A generalised linear model to fit.

    Attributes:
        start: (terms, free margins): the weights of the standardised terms to start from, and to shrink towards.
        level: (K,): the margins of a model without features, at the mean exposure.
        classes: Whether the target is a class.
        hazards: Whether the exposure is a time at risk, whose baseline hazard is unknown.
    """

    design: Design
    loss: Loss
    summary: TargetSummary
    start: Floats
    level: Floats
    classes: bool
    hazards: bool

    @functools.cached_property
    def is_linear(self) -> bool:
        """Whether the link is the identity."""
        margins = np.array([[-1.0], [2.0]]) * np.ones(len(self.level))
        return not self.classes and bool(np.array_equal(self.loss.link(margins.copy()), margins))

    @property
    def scale(self) -> float:
        """A large change of the margin."""
        return _NORMAL * self.summary.spread if self.is_linear else 1.0

    @property
    def level_error(self) -> float:
        """The standard error that noise left in `level`."""
        summary = self.summary
        size = 1.0 if self.is_linear else float(np.sort(summary.mean)[-2:].min()) or 1.0
        return min(summary.mean_error / size, 2 * self.scale)

    def prior(self, spreads: Floats, size: float) -> Floats:
        """The weights' prior variances, if effects have this `size` and the standardised terms these `spreads`."""
        design, thin = self.design, np.clip(spreads / THIN, 1e-3, 1) ** 2 / np.maximum(spreads, THIN)
        amounts = np.where(design.is_sparse, thin, 1 / np.maximum(spreads, 0.1))
        sizes = np.where(design.is_amount, amounts, _INDICATOR * design.deviations)
        sizes[0] = np.sqrt(len(sizes)) / 2 * (not self.is_linear) + 0.3  # Effects move the level under a curved link.
        variances = np.square(sizes * size * self.scale)
        variances[0] += self.level_error**2 + self.hazards
        return np.repeat(variances, self.start.shape[1])

    def effect_size(self, value: Floats, covariance: Floats, spreads: Floats) -> float:
        """The prior's size under which this estimate is likeliest (Efron and Morris 1973)."""
        count, level = self.start.size, self.prior(spreads, 0)
        sizes = np.sqrt(self.prior(spreads, 1) - level)
        variances, axes = np.linalg.eigh((covariance[:count, :count] + np.diag(level)) / np.outer(sizes, sizes))
        totals, distance = np.maximum(variances, 0) + _PRIOR_SIZES[:, None] ** 2, value[:count] - self.start.ravel()
        surprise = (np.log(totals) + (axes.T @ (distance / sizes)) ** 2 / totals).sum(axis=1)
        surprise += (np.maximum(np.log(_PRIOR_SIZES * len(spreads) ** 0.5 / _USUAL), 0) / _UNUSUAL) ** 2
        return float(_PRIOR_SIZES[surprise.argmin()])

    def shrinking(self, covariance: Floats, prior: Floats) -> Callable[[Floats], Floats]:
        """From an estimate to its posterior mean, kept monotone. Weights that come after the `prior`'s are free."""
        count = len(prior)
        gain = np.linalg.solve(covariance[:count, :count] + np.diag(prior), covariance[:count]).T
        posterior = covariance - gain @ covariance[:count] if self.directions.any() else covariance
        return lambda value: self.monotone(value - gain @ (value[:count] - self.start.ravel()), posterior)

    def shrunk(self, value: Floats, covariance: Floats, spreads: Floats) -> Floats:
        """The posterior mean under the likeliest prior."""
        return self.shrinking(covariance, self.prior(spreads, self.effect_size(value, covariance, spreads)))(value)

    @functools.cached_property
    def directions(self) -> Floats:
        """For each term, the sign that its weight must have, or 0."""
        design, signs = self.design, {"increasing": 1.0, "decreasing": -1.0, None: 0.0}
        ways = np.array([signs[column.monotone] for column in design.terms.columns])
        sign = np.sign(np.diff(contrasts(2)[:, 0])) if len(self.level) == 2 else 1.0
        return np.asarray(ways[design.terms.features[design.chosen]] * design.is_slope * sign)

    def monotone(self, weights: Floats, covariance: Floats) -> Floats:
        """The nearest weights that keep the monotone features, by the distance that this covariance measures."""
        held = np.flatnonzero(self.directions)
        signs = self.directions[held]
        if (weights[held] * signs >= 0).all():
            return weights
        errors = np.sqrt(np.diag(covariance)[held]) + 1e-300
        correlations = covariance[np.ix_(held, held)] / np.outer(errors, errors) + 1e-10 * np.eye(len(held))
        whitening = np.linalg.inv(np.linalg.cholesky(correlations))
        nearest = scipy.optimize.lsq_linear(
            whitening * signs, whitening @ (weights[held] / errors), (0, np.inf), "bvls"
        ).x
        nearest = np.maximum(nearest, 0) * signs * errors
        pull = np.linalg.solve(correlations, (nearest - weights[held]) / errors) / errors
        weights = weights + covariance[:, held] @ pull
        weights[held] = nearest
        return weights
