"""Which gradients a layer sums, and the leaf values that their noisy sums give."""

import math

import numpy as np

from hedgerow_core import Boosting, Floats, Forest, least_clip
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics.gradients import Gradients

_HESSIAN_WEIGHT = 0.6  # the length of a row's Hessians beside its clipped gradients; they need less precision


def layer_gradients(boosting: Boosting, forest: Forest, layer: Layer) -> tuple[Gradients, float]:
    """What the layer sums, and the bound on one user's part."""
    loss, summary, options = boosting.loss, boosting.summary, boosting.options
    second_order = bool(layer.value(options.second_order, True))
    gradient_unit, hessian_unit = loss.scales(summary)
    if not second_order:
        hessian_unit = math.sqrt(len(forest.base))
    if not boosting.population.private:
        return Gradients(forest, loss, gradient_unit, hessian_unit, second_order), 1.0
    # A clip below 1 lowers the noise, but would pull leaf values towards the commoner outcome.
    at_leaves = layer.current_depth == layer.max_depth
    gradient_unit *= layer.positive("clip", options.clip, 1.0 if at_leaves else max(0.5, least_clip(loss)))
    gradients = Gradients(forest, loss, gradient_unit, hessian_unit / _HESSIAN_WEIGHT, second_order, summary.row_cap)
    return gradients, summary.row_cap * math.hypot(1, _HESSIAN_WEIGHT)


def penalty(l2: float | None, sigma: float, gradients: Gradients) -> float:
    """In the Hessians' unit. Noise adds to it, so that a noisy Hessian near zero cannot blow up a step."""
    return max((1.0 if l2 is None else l2) / gradients.hessian_unit + 3 * sigma, 1e-4)


def newton_steps(sums: Floats, l2: float | None, sigma: float, gradients: Gradients) -> Floats:
    slopes, curvatures = sums[:, : sums.shape[1] // 2], sums[:, sums.shape[1] // 2 :]
    steps: Floats = -slopes / (np.maximum(curvatures, 0) + penalty(l2, sigma, gradients))
    return steps * (gradients.gradient_unit / gradients.hessian_unit)
