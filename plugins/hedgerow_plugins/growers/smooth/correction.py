"""Stage 4: undo what clipping did to the mean and the scale of the predictions, with gradients that are left whole."""

import attrs
import numpy as np

from hedgerow_core import Floats
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.statistics import HESSIAN_WEIGHT, Residuals, ShiftSums, StretchSums

_CLASS_SHIFT, _NUMBER_SHIFT = 0.15, 0.07  # standard deviations under the prior, in margin scales
_STRETCH_PRIOR = 0.2
_TOLERANCE = 0.02  # a number's residuals are clipped as loosely as leaves this much noise, in mean absolute deviations


def correct(model: BinnedModel, estimator: ScaleEstimator, steps: int, share: float) -> BinnedModel:
    """Shifts and stretches take turns. The last step is a shift that sets the mean, and has half of the share."""
    row_cap = estimator.users.cap_for_mean(estimator.sigma(share / min(steps, 2)))
    for left in reversed(range(steps)):
        each = share / 2 / (steps - 1) if left else share / min(steps, 2)
        residuals = Residuals(model, estimator.boosting.loss, _unit(estimator, each), row_cap)
        model = (_stretch if left % 2 and estimator.clips else _shift)(residuals, estimator, each)
    return model


def _unit(estimator: ScaleEstimator, share: float) -> float:
    schema, summary = estimator.boosting.schema, estimator.summary
    if schema.classes is not None:
        return estimator.scales[0]
    low, high = schema.target.bounds
    widest = min(_TOLERANCE * summary.spread * summary.users / estimator.sigma(share), high - low)
    return max(estimator.boosting.loss.scales(attrs.evolve(summary, spread=widest / 3))[0], estimator.scales[0])


def _shift(residuals: Residuals, estimator: ScaleEstimator, share: float) -> BinnedModel:
    model, classes = residuals.model, estimator.boosting.schema.classes
    # A quantile's Hessians are only a stand-in, so for numbers the curvature is measured by a difference.
    delta = 0.0 if classes else estimator.margin_scale / 4
    hessian_unit = estimator.scales[1] if classes else _steepest(estimator, delta)
    answer = estimator.boosting.population.ask(ShiftSums(residuals, hessian_unit, delta), share, "correction")
    gradients, hessians = np.split(answer.total.ravel(), 2)
    hessians = np.maximum(hessians, answer.sigma) * (hessian_unit / HESSIAN_WEIGHT / residuals.unit)
    step = _newton(
        gradients, hessians, answer.sigma, (_CLASS_SHIFT if classes else _NUMBER_SHIFT) * estimator.margin_scale
    )
    # Classes take probability from each other, so that their own steps add up to as much as twice too far.
    damping = 0.65 if classes and len(step) > 1 else 1.0
    return attrs.evolve(model, shift=model.shift + damping * step)


def _steepest(estimator: ScaleEstimator, delta: float) -> float:
    """The change of the gradient per unit of margin, across a target."""
    below, above = estimator.boosting.loss.gradients(np.array([[-delta / 2], [delta / 2]]), np.zeros(2))[0].ravel()
    return float(above - below) / delta or estimator.scales[1]


def _stretch(residuals: Residuals, estimator: ScaleEstimator, share: float) -> BinnedModel:
    answer = estimator.boosting.population.ask(StretchSums(residuals, estimator.margin_scale / 4), share, "correction")
    slope, change = np.split(answer.total.ravel(), 2)
    (step,) = _newton(slope, np.maximum(change, 0), answer.sigma, _STRETCH_PRIOR)
    return attrs.evolve(residuals.model, stretch=residuals.model.stretch + float(step))


def _newton(slopes: Floats, curvatures: Floats, sigma: float, prior: float) -> Floats:
    """Posterior means of Newton steps, within two standard deviations of the prior."""
    return np.clip(-slopes * curvatures / (curvatures**2 + (max(sigma, 1e-6) / prior) ** 2), -2 * prior, 2 * prior)
