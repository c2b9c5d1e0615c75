"""Which gradients a layer sums, and the leaf values that their noisy sums give."""

import math

import attrs
import numpy as np

from hedgerow_core import Answer, Boosting, Floats, Forest, Tree, traits
from hedgerow_plugins.kernels.branching import newton_steps
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics.gradients import Gradients

_HESSIAN_WEIGHT = 0.45  # the length of a row's Hessians beside its clipped gradients; they need less precision
_LONGEST_LOG_ODDS = 32.0
_LONGEST_BEND = 2.0  # the most that the logarithm of the link's slope may change in a step


def layer_gradients(
    boosting: Boosting, forest: Forest, layer: Layer, clip: float, longest: float
) -> tuple[Gradients, float]:
    """What the layer sums, and the bound on one user's part. `clip` is the default, from 0.25 to 1.

    `longest` is the `longest_step`.
    """
    loss, summary, options = boosting.loss, boosting.summary, boosting.options
    second_order = bool(layer.value(options.second_order, True))
    gradient_unit, hessian_unit = loss.scales(attrs.evolve(summary, spread=summary.spread * summary.tail))
    if not second_order:
        hessian_unit = math.sqrt(len(forest.base))
    if not boosting.population.private:
        return Gradients(forest, loss, gradient_unit, hessian_unit, second_order, None, longest), 1.0
    gradient_unit *= layer.positive("clip", options.clip, max(clip * summary.tail, traits.Loss.of(loss).least_clip))
    gradients = Gradients(
        forest, loss, gradient_unit, hessian_unit / _HESSIAN_WEIGHT, second_order, summary.row_cap, longest
    )
    # A user's rows partly cancel, or part ways in the tree, so a hard clip goes with a tighter bound on their sum.
    return gradients, summary.row_cap ** ((1 + 2 * clip) / 3) * math.hypot(1, _HESSIAN_WEIGHT)


def longest_step(boosting: Boosting) -> float:
    """How far a Newton step may go: not across the whole of the target's range, nor far along a link that bends."""
    if boosting.schema.classes is not None or boosting.schema.further:
        return _LONGEST_LOG_ODDS
    (low, high), start = boosting.schema.target.bounds, boosting.loss.start(boosting.summary)
    nudge = 0.01 * max(abs(float(start[0])), 1.0)
    below, at, above = boosting.loss.link(start + np.array([[-nudge], [0], [nudge]]))[:, 0].tolist()
    slope, bend = abs(above - below) / 2 / nudge, abs(above - 2 * at + below) / nudge**2
    return min((high - low) / slope if slope else math.inf, _LONGEST_BEND * slope / bend if bend else math.inf) or 1.0


def penalty(l2: float | None, sigma: float, gradients: Gradients) -> float:
    """In the Hessians' unit. Noise adds to it, so that a noisy Hessian near zero cannot blow up a step."""
    return max((1.0 if l2 is None else l2) / gradients.hessian_unit + 3 * sigma, 1e-4)


def leaf_values(tree: Tree, sums: Floats, answer: Answer, l2: float | None, gradients: Gradients, rate: float) -> Tree:
    """The tree with Newton steps in its leaves, from each node's sums in the steps of an answer."""
    damping, scale = penalty(l2, answer.sigma, gradients), gradients.gradient_unit / gradients.hessian_unit
    value = newton_steps(sums, tree.feature, answer.unit, damping, scale, gradients.longest_step, rate)
    return Tree(
        tree.feature, tree.threshold, tree.left, tree.missing_left, value, tree.subset, tree.subsets, tree.output
    )
