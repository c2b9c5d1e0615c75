"""Stage 2: one curve per feature, by gradient descent on the few shapes that the budget can measure."""

from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Floats, Ints, Layout
from hedgerow_plugins.growers.smooth.belief import Belief
from hedgerow_plugins.growers.smooth.draft import Draft
from hedgerow_plugins.growers.smooth.gauge import Gauge
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.growers.smooth.shapes import Shapes, find_shapes
from hedgerow_plugins.growers.smooth.statistics import ShapeSums
from hedgerow_plugins.growers.smooth.stride import Reading, Stride
from hedgerow_plugins.growers.smooth.survey import Survey
from hedgerow_plugins.schedules.layers import Layer

_GAUGE_PART = 0.04
_CAUTION = 1.5  # noise counts this many times over, since correlated shapes share their evidence
_PRIOR = 0.5  # the standard deviation of all curves together, in reaches
_WARM_UP = 4  # the first readings mix a feature's effect with that of its correlates, and weigh less


def fit_curves(draft: Draft, survey: Survey, gauge: Gauge, plan: Plan, share: float) -> Draft:
    """The result is an average over the steps, in which their noise cancels."""
    shapes = [find_shapes(marginal) for marginal in survey.marginals]
    cuts = np.cumsum([len(each.variances) for each in shapes])[:-1]
    outputs, options, each_share = len(draft.shift), gauge.boosting.options, share / plan.steps
    belief = Belief(shapes, (_PRIOR * gauge.reach) ** 2 * (1 if outputs == 1 else 2), outputs)
    coefficients = np.zeros((len(belief.variances), outputs))
    average, stride = draft, None
    for step in range(plan.steps):
        layer = Layer(step, 0, 1)
        residuals = gauge.residuals(draft, layer)
        noise = (gauge.sigma(each_share) * gauge.users.size * residuals.unit / gauge.weight) ** 2
        attention = belief.attention(plan.steps / noise)
        for_shift = min(0.15, attention.max() / 2)
        attention = (attention * (1 - for_shift))[:, None]
        seen = attention[:, 0] > 0

        sums = ShapeSums(residuals, _codes(shapes, np.split(attention[:, 0], cuts), for_shift), gauge.users.size)
        answer, gauged = gauge.boosting.population.ask_all(
            [(sums, each_share * (1 - _GAUGE_PART)), (gauge.question(residuals), each_share * _GAUGE_PART)], "curves"
        )
        steps = np.zeros_like(coefficients)
        newton = answer.total[0] * (-residuals.unit / gauge.weight)
        steps[seen] = newton[:-1] / np.sqrt(attention[seen])
        gauge.update(gauged)

        belief.observe(coefficients + steps, min((step + 1) / _WARM_UP, 1) * attention[:, 0] / noise)
        if step:
            belief.revise(gauge.sampling_variance)
        known = belief.variances[:, None] * attention * plan.steps
        trust = known / (known + _CAUTION * (noise + gauge.sampling_variance * attention * plan.steps))
        reading = Reading(steps, np.divide(noise, attention, out=np.zeros_like(attention), where=attention > 0), trust)
        stride = stride or Stride(
            reading, gauge.explained(float((trust * (steps**2 - reading.noise)).sum())), plan.momentum
        )

        rate = layer.positive("learning_rate", options.learning_rate, 1.0)
        coefficients = coefficients + rate * stride.move(coefficients, reading)
        curves = np.concatenate([s.values @ c for s, c in zip(shapes, np.split(coefficients, cuts), strict=True)])
        draft = attrs.evolve(draft, curves=curves, shift=draft.shift + newton[-1] / np.sqrt(for_shift) / 2)
        average = average.towards(draft, 2 / (step + 2))
    return average


def _codes(shapes: Sequence[Shapes], attention: Sequence[Floats], for_shift: float) -> tuple[Ints, ...]:
    """Each feature's shapes, scaled by their attention, and last of all a constant."""
    codes = [(each.values * np.sqrt(parts)).T[parts > 0] for each, parts in zip(shapes, attention, strict=True)]
    codes[-1] = np.vstack([codes[-1], np.full(codes[-1].shape[1], np.sqrt(for_shift))])
    return tuple(np.rint(code * Layout.CODE_STEPS).astype(np.int64) for code in codes)
