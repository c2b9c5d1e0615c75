"""How much one user may add to the private sums. The more users there are for the noise, the looser the bounds."""

from typing import Self

import attrs
import numpy as np

from hedgerow_core import Answer, Floats
from hedgerow_plugins.learners.linear.equation import EDGES
from hedgerow_plugins.learners.linear.problem import Problem, contrasts

# Rows are weighted as evenly as they can be while the noise adds this part to the sampling variance, and moves a
# matrix's eigenvalues by this part.
_SCORE_NOISE, MATRIX_NOISE = 0.25, 0.2
_TIGHTEST, _LOOSEST = 0.5, 50.0  # A row keeps its full weight up to between these multiples of the mean squared length.
_INFORMATIVE = 2.5  # Under a curved link, the most informative rows have this many times a typical one's curvature.
_EVENT_CURVATURE, _MOST_EVENTS = 1.2, 3.0  # Few rows are expected to have more events, and none is followed for more.
_CLASS_GRADIENTS = 0.65, 1.3  # These are the typical squared bounds on the gradient, for two classes and for more.
_CLIPPED = 2.0  # The bound on scores clips about this many users per standard deviation of their sum.
_FAR = 10.0  # With a long tail, that bound is about this many times a typical score.
_VISIBLE = 4.5  # A count is read only if it is this many times its noise.
_TAILS = 0.4, 0.6  # This power of a score's length has an exponential tail: under a curved link, and under none.


@attrs.frozen(eq=False)
class Limits:
    """The limits that weigh the rows, as `Equation` describes them. They stay the same throughout a fit.

    Attributes:
        typical: The Hessian of a typical row in its free margins.
        evenness: The multiple of the mean squared length up to which a row keeps its full weight.
    """

    typical: Floats
    evenness: float
    reach: float
    curvature: float
    longest: float

    @classmethod
    def of(cls, problem: Problem, terms: int, score_noise: float, hessian_noise: float) -> Self:
        """For this many terms, and this much noise per unit of the bound in the last score and Hessian."""
        margins, basis, users = problem.level[None], contrasts(len(problem.level)), problem.summary.users
        means, free = problem.loss.link(margins.copy())[0], basis.shape[1]
        if len(basis) > 1:
            typical = basis.T @ (np.diag(means) - np.outer(means, means)) @ basis
        elif problem.hazards:
            typical = means[None]
        else:
            typical = problem.loss.gradients(margins, means[:1] * (not problem.classes))[1].astype(np.float64)
        high = trace = float(np.trace(typical))
        if len(basis) == 1 and not problem.is_linear:
            most = 0.25 if problem.classes else _EVENT_CURVATURE if problem.hazards else np.inf
            high = min(_INFORMATIVE * trace, most)
        evenness = MATRIX_NOISE * users / hessian_noise / 2**0.5 / (terms * free) ** 1.5 * trace / high
        evenness = float(np.clip(evenness, _TIGHTEST, _LOOSEST))
        square = evenness * terms * high / trace
        if problem.classes or problem.hazards:
            square = _SCORE_NOISE * users / score_noise**2 * trace / free
            square = float(np.clip(square, _TIGHTEST * terms * _CLASS_GRADIENTS[free > 1], _LOOSEST * terms))
        return cls(typical, evenness, square**0.5, evenness * terms * high, float(np.clip(evenness, 1, _MOST_EVENTS)))


@attrs.frozen
class ScoreBound:
    """The bound on a user's score. Where the outcome has no bound of its own, it follows the scores' tail.

    Attributes:
        least, most: What `value` may be. Nobody is clipped at `most`.
        few: How many users it aims to clip.
        power: This power of a score's length is taken to have an exponential tail.
        dispersion: The variance of the score, as a multiple of the Hessian.
    """

    value: float
    least: float
    most: float
    few: float
    power: float
    dispersion: float

    @classmethod
    def of(cls, problem: Problem, limits: Limits, terms: int, score_noise: float) -> Self:
        """A first guess, from the target's summary."""
        summary, reach, margins = problem.summary, limits.reach, problem.level[None]
        error = float(np.sqrt(score_noise**2 + summary.users / terms / _FAR**2))  # This is in units of the bound.
        tail = _CLIPPED * error, _TAILS[problem.is_linear]
        if problem.classes or problem.hazards:
            most = reach * summary.row_cap * (limits.longest if problem.hazards else 1)
            return cls(reach * summary.row_cap**0.5, reach, most, *tail, 1.0)

        def gradient(excess: float) -> float:
            """Of a typical row whose target lies this far above the mean."""
            target = problem.loss.link(margins.copy())[:, 0] + excess
            return abs(float(problem.loss.gradients(margins, target)[0].item()))

        # Targets above zero may be too rare to show in a count, and they must not be clipped.
        rare = float(summary.mean[0]) / max(1 - summary.zeros, 1e-6) * (summary.zeros > 0.5)
        least = gradient(rare) * min(reach, (2 * terms) ** 0.5)
        first = max(least, gradient(3 * summary.spread) * (terms * summary.row_cap) ** 0.5)
        return cls(first, least, np.inf, *tail, gradient(summary.spread) ** 2 / limits.typical.item())

    def following(self, lengths: Answer, trace: float) -> Self:
        """The next bound, from a count of the scores' `lengths` and the Hessian's `trace`."""
        counts, edges = lengths.total.ravel(), np.append(0, EDGES * self.value)
        clear = np.flatnonzero(counts > (_VISIBLE - 1) * lengths.sigma)
        if not len(clear):
            return self
        counts = np.where(np.arange(len(counts)) <= clear[-1] + 2, counts, 0)
        above, value = np.maximum.accumulate(np.cumsum(counts[::-1]))[::-1], self.value
        squares = float(np.square(1.2 * edges) @ -np.diff(above, append=0))  # A bin's middle is 1.2 times its start.
        visible = max(_VISIBLE * lengths.sigma, self.few)
        many = min(5 * visible, 0.7 * above[0])
        if many > 1.5 * visible:  # The tail beyond what noise shows is extrapolated from two quantiles.
            places = -np.log(np.maximum(above, lengths.sigma))
            far, near = np.interp(-np.log([visible, many]), places, edges**self.power)
            goal = (far + (far - near) * np.log(visible / self.few) / np.log(many / visible)) ** (1 / self.power)
            value *= (goal / value) ** self.power**0.5  # A longer tail is less sure, so the bound moves only partway.
        value = float(np.clip(value, max(self.least, edges[1]), self.most))
        return attrs.evolve(self, value=value, dispersion=squares / trace or self.dispersion)
