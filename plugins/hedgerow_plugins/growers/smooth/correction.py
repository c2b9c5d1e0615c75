"""Stage 4: undo what clipping did to the mean and the scale of the predictions, with gradients that are left whole."""

import attrs
import numpy as np

from hedgerow_core import Floats
from hedgerow_plugins.growers.smooth.draft import Draft
from hedgerow_plugins.growers.smooth.gauge import Gauge
from hedgerow_plugins.growers.smooth.statistics import HESSIAN_WEIGHT, Residuals, ShiftSums, StretchSums

_CLASS_SHIFT, _NUMBER_SHIFT = 0.15, 0.07  # standard deviations under the prior, in reaches
_STRETCH_PRIOR = 0.2
_TOLERANCE = 0.02  # a number's residuals are clipped as loosely as leaves this much noise, in mean absolute deviations


def correct(draft: Draft, gauge: Gauge, steps: int, share: float) -> Draft:
    """Shifts and stretches take turns. The last step is a shift that sets the mean, and has half of the share."""
    row_cap = gauge.users.cap_for_mean(gauge.sigma(share / min(steps, 2)))
    for left in reversed(range(steps)):
        each = share / 2 / (steps - 1) if left else share / min(steps, 2)
        residuals = Residuals(draft, gauge.boosting.loss, _unit(gauge, each), row_cap)
        draft = (_stretch if left % 2 and gauge.clips else _shift)(residuals, gauge, each)
    return draft


def _unit(gauge: Gauge, share: float) -> float:
    schema, summary = gauge.boosting.schema, gauge.summary
    if schema.classes is not None:
        return gauge.scales[0]
    low, high = schema.target.bounds
    widest = min(_TOLERANCE * summary.spread * summary.users / gauge.sigma(share), high - low)
    return max(gauge.boosting.loss.scales(attrs.evolve(summary, spread=widest / 3))[0], gauge.scales[0])


def _shift(residuals: Residuals, gauge: Gauge, share: float) -> Draft:
    draft, classes = residuals.draft, gauge.boosting.schema.classes
    # A quantile's Hessians are only a stand-in, so for numbers the curvature is measured by a difference.
    nudge = 0.0 if classes else gauge.reach / 4
    hessian_unit = gauge.scales[1] if classes else _steepest(gauge, nudge)
    answer = gauge.boosting.population.ask(ShiftSums(residuals, hessian_unit, nudge), share, "correction")
    gradients, hessians = np.split(answer.total.ravel(), 2)
    hessians = np.maximum(hessians, answer.sigma) * (hessian_unit / HESSIAN_WEIGHT / residuals.unit)
    step = _newton(gradients, hessians, answer.sigma, (_CLASS_SHIFT if classes else _NUMBER_SHIFT) * gauge.reach)
    # Classes take probability from each other, so that their own steps add up to as much as twice too far.
    damping = 0.65 if classes and len(step) > 1 else 1.0
    return attrs.evolve(draft, shift=draft.shift + damping * step)


def _steepest(gauge: Gauge, nudge: float) -> float:
    """The change of the gradient per unit of margin, across a target."""
    below, above = gauge.boosting.loss.gradients(np.array([[-nudge / 2], [nudge / 2]]), np.zeros(2))[0].ravel()
    return float(above - below) / nudge or gauge.scales[1]


def _stretch(residuals: Residuals, gauge: Gauge, share: float) -> Draft:
    answer = gauge.boosting.population.ask(StretchSums(residuals, gauge.reach / 4), share, "correction")
    slope, change = np.split(answer.total.ravel(), 2)
    (step,) = _newton(slope, np.maximum(change, 0), answer.sigma, _STRETCH_PRIOR)
    return attrs.evolve(residuals.draft, stretch=residuals.draft.stretch + float(step))


def _newton(slopes: Floats, curvatures: Floats, sigma: float, prior: float) -> Floats:
    """Posterior means of Newton steps, within two standard deviations of the prior."""
    return np.clip(-slopes * curvatures / (curvatures**2 + (max(sigma, 1e-6) / prior) ** 2), -2 * prior, 2 * prior)
