"""Stage 2: one curve per feature, by gradient descent on the few shapes that the budget can measure."""

import attrs
import numpy as np

from hedgerow_core import Floats, Ints, Layout
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.growers.smooth.prior import ShapePrior
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.shapes import find_shapes
from hedgerow_plugins.growers.smooth.statistics import Residuals, ShapeSums
from hedgerow_plugins.growers.smooth.step_size import Measurement, StepSize
from hedgerow_plugins.growers.smooth.survey import Survey
from hedgerow_plugins.schedules.layers import Layer

_LEVEL_PART, _SHIFT_PART = 0.04, 0.15  # of a step's share
_NOISE_INFLATION = 1.5  # noise counts this many times over, since correlated shapes share their evidence
_PRIOR = 0.5  # the standard deviation of all curves together, in margin scales
_LONGEST = 0.1  # of a step, in margin scales
_WARM_UP = 4  # the first measurements mix a feature's effect with that of its correlates, and weigh less


def fit_curves(model: BinnedModel, survey: Survey, estimator: ScaleEstimator, plan: Plan, share: float) -> BinnedModel:
    """The result is an average over the steps, in which their noise cancels."""
    gradients, step_size, average = (
        _ShapeGradients(survey, estimator, plan.steps, share),
        StepSize(plan.momentum),
        model,
    )
    coefficients = np.zeros((len(gradients.prior.variances), len(model.shift)))
    for step in range(plan.steps):
        layer = Layer(step, 0, 1)
        measurement, shift = gradients.read(estimator.residuals(model, layer), coefficients, step)
        if not step:
            step_size.begin(measurement, estimator.explained(measurement.variance))
        rate = layer.positive("learning_rate", estimator.boosting.options.learning_rate, 1.0)
        longest = _LONGEST * estimator.margin_scale
        coefficients = coefficients + rate * step_size.move(coefficients, measurement, longest * np.sqrt(len(shift)))
        shift = model.shift + np.clip(shift / 2, -longest, longest)
        model = attrs.evolve(model, curves=gradients.curves(coefficients), shift=shift)
        average = average.towards(model, 2 / (step + 2))
    return average


class _ShapeGradients:
    """Measures the gradient along the shapes that the prior finds worth it, and revises the prior."""

    def __init__(self, survey: Survey, estimator: ScaleEstimator, steps: int, share: float) -> None:
        self._shapes = [find_shapes(marginal) for marginal in survey.marginals]
        self._cuts = np.cumsum([len(each.variances) for each in self._shapes])[:-1]
        self._estimator, self._steps, self._share = estimator, steps, share / steps
        outputs = len(estimator.boosting.start.base)
        self.prior = ShapePrior(self._shapes, (_PRIOR * estimator.margin_scale) ** 2 * min(outputs, 2), outputs)

    def curves(self, coefficients: Floats) -> Floats:
        parts = np.split(coefficients, self._cuts)
        return np.concatenate([shapes.values @ part for shapes, part in zip(self._shapes, parts, strict=True)])

    def read(self, residuals: Residuals, coefficients: Floats, step: int) -> tuple[Measurement, Floats]:
        """Newton steps for the shapes, and for the shift, in one round trip."""
        estimator, prior, to_steps = self._estimator, self.prior, -residuals.unit / self._estimator.weight
        noise = (estimator.sigma(self._share) * estimator.users.size * to_steps) ** 2
        allocation = prior.allocation(self._steps / noise)
        for_shift = min(_SHIFT_PART, float(allocation.max()) / 2)
        allocation *= 1 - for_shift

        sums, level = (
            ShapeSums(residuals, self._codes(allocation, for_shift), estimator.users.size),
            estimator.question(residuals),
        )
        shares = self._share * (1 - _LEVEL_PART), self._share * _LEVEL_PART
        answer, measured_level = estimator.boosting.population.ask_all(
            [(sums, shares[0]), (level, shares[1])], "curves"
        )
        estimator.update(measured_level)
        seen, measured = allocation > 0, answer.total[0] * to_steps
        steps, variances = np.zeros_like(coefficients), np.zeros_like(allocation)
        steps[seen], variances[seen] = measured[:-1] / np.sqrt(allocation[seen, None]), noise / allocation[seen]

        prior.observe(coefficients + steps, min((step + 1) / _WARM_UP, 1) * allocation / noise)
        if step:
            prior.revise(estimator.sampling_variance)
        # What is left of a shape's noise once all steps are averaged.
        left = _NOISE_INFLATION * (variances / self._steps + estimator.sampling_variance)
        shrinkage = seen * prior.variances / (prior.variances + left)
        return Measurement(steps, variances[:, None], shrinkage[:, None]), measured[-1] / np.sqrt(for_shift)

    def _codes(self, allocation: Floats, for_shift: float) -> tuple[Ints, ...]:
        """Each feature's shapes, scaled by their allocation, and last of all a constant."""
        by_feature = zip(self._shapes, np.split(allocation, self._cuts), strict=True)
        codes = [shapes.values.T[parts > 0] * np.sqrt(parts[parts > 0, None]) for shapes, parts in by_feature]
        codes[-1] = np.vstack([codes[-1], np.full(codes[-1].shape[1], np.sqrt(for_shift))])
        return tuple(np.rint(code * Layout.CODE_STEPS).astype(np.int64) for code in codes)
