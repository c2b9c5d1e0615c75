"""Stage 2: one curve per feature, by gradient descent on the few shapes that the budget can measure."""

import attrs
import numpy as np

from hedgerow_core import Floats, Ints, Layout
from hedgerow_plugins.growers.smooth.belief import Belief
from hedgerow_plugins.growers.smooth.draft import Draft
from hedgerow_plugins.growers.smooth.gauge import Gauge
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.growers.smooth.shapes import find_shapes
from hedgerow_plugins.growers.smooth.statistics import Residuals, ShapeSums
from hedgerow_plugins.growers.smooth.stride import Reading, Stride
from hedgerow_plugins.growers.smooth.survey import Survey
from hedgerow_plugins.schedules.layers import Layer

_GAUGE_PART, _SHIFT_PART = 0.04, 0.15  # of a step's share
_CAUTION = 1.5  # noise counts this many times over, since correlated shapes share their evidence
_PRIOR = 0.5  # the standard deviation of all curves together, in reaches
_LONGEST = 0.1  # of a step, in reaches
_WARM_UP = 4  # the first readings mix a feature's effect with that of its correlates, and weigh less


def fit_curves(draft: Draft, survey: Survey, gauge: Gauge, plan: Plan, share: float) -> Draft:
    """The result is an average over the steps, in which their noise cancels."""
    meter, stride, average = _Meter(survey, gauge, plan.steps, share), Stride(plan.momentum), draft
    coefficients = np.zeros((len(meter.belief.variances), len(draft.shift)))
    for step in range(plan.steps):
        layer = Layer(step, 0, 1)
        reading, shift = meter.read(gauge.residuals(draft, layer), coefficients, step)
        if not step:
            stride.begin(reading, gauge.explained(reading.variance))
        rate = layer.positive("learning_rate", gauge.boosting.options.learning_rate, 1.0)
        longest = _LONGEST * gauge.reach
        coefficients = coefficients + rate * stride.move(coefficients, reading, longest * np.sqrt(len(shift)))
        shift = draft.shift + np.clip(shift / 2, -longest, longest)
        draft = attrs.evolve(draft, curves=meter.curves(coefficients), shift=shift)
        average = average.towards(draft, 2 / (step + 2))
    return average


class _Meter:
    """Measures the gradient along the shapes that the belief finds worth it, and revises the belief."""

    def __init__(self, survey: Survey, gauge: Gauge, steps: int, share: float) -> None:
        self._shapes = [find_shapes(marginal) for marginal in survey.marginals]
        self._cuts = np.cumsum([len(each.variances) for each in self._shapes])[:-1]
        self._gauge, self._steps, self._share = gauge, steps, share / steps
        outputs = len(gauge.boosting.start.base)
        self.belief = Belief(self._shapes, (_PRIOR * gauge.reach) ** 2 * min(outputs, 2), outputs)

    def curves(self, coefficients: Floats) -> Floats:
        parts = np.split(coefficients, self._cuts)
        return np.concatenate([shapes.values @ part for shapes, part in zip(self._shapes, parts, strict=True)])

    def read(self, residuals: Residuals, coefficients: Floats, step: int) -> tuple[Reading, Floats]:
        """Newton steps for the shapes, and for the shift, in one round trip."""
        gauge, belief, to_steps = self._gauge, self.belief, -residuals.unit / self._gauge.weight
        noise = (gauge.sigma(self._share) * gauge.users.size * to_steps) ** 2
        attention = belief.attention(self._steps / noise)
        for_shift = min(_SHIFT_PART, float(attention.max()) / 2)
        attention *= 1 - for_shift

        sums, level = (
            ShapeSums(residuals, self._codes(attention, for_shift), gauge.users.size),
            gauge.question(residuals),
        )
        shares = self._share * (1 - _GAUGE_PART), self._share * _GAUGE_PART
        answer, gauged = gauge.boosting.population.ask_all([(sums, shares[0]), (level, shares[1])], "curves")
        gauge.update(gauged)
        seen, measured = attention > 0, answer.total[0] * to_steps
        steps, variances = np.zeros_like(coefficients), np.zeros_like(attention)
        steps[seen], variances[seen] = measured[:-1] / np.sqrt(attention[seen, None]), noise / attention[seen]

        belief.observe(coefficients + steps, min((step + 1) / _WARM_UP, 1) * attention / noise)
        if step:
            belief.revise(gauge.sampling_variance)
        # What is left of a shape's noise once all steps are averaged.
        left = _CAUTION * (variances / self._steps + gauge.sampling_variance)
        trust = seen * belief.variances / (belief.variances + left)
        return Reading(steps, variances[:, None], trust[:, None]), measured[-1] / np.sqrt(for_shift)

    def _codes(self, attention: Floats, for_shift: float) -> tuple[Ints, ...]:
        """Each feature's shapes, scaled by their attention, and last of all a constant."""
        by_feature = zip(self._shapes, np.split(attention, self._cuts), strict=True)
        codes = [shapes.values.T[parts > 0] * np.sqrt(parts[parts > 0, None]) for shapes, parts in by_feature]
        codes[-1] = np.vstack([codes[-1], np.full(codes[-1].shape[1], np.sqrt(for_shift))])
        return tuple(np.rint(code * Layout.CODE_STEPS).astype(np.int64) for code in codes)
