"""Stage 2: one curve per feature, by preconditioned gradient descent on the few shapes that the budget can measure."""

import math

import attrs
import numpy as np

from hedgerow_core import Floats, Purpose
from hedgerow_plugins.growers.smooth.basis import Basis, allocate
from hedgerow_plugins.growers.smooth.correlations import Correlations
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.growers.smooth.monotone import monotone_curves
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.growers.smooth.prior import ShapePrior
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.shapes import ShapeSet
from hedgerow_plugins.growers.smooth.statistics import Residuals, ShapeSums
from hedgerow_plugins.growers.smooth.survey import Survey
from hedgerow_plugins.schedules.layers import Layer

_LEVEL_PART = 0.01  # of a step's share, for the scale estimator
_PRIOR = 0.55  # the standard deviation of all curves together, in margin scales
_MOMENTUM = 0.45
_WARM_UP = 3  # the first steps' answers are taken far from the optimum, and tell the prior less
_LEARNED = 0.3  # how far the choice of shapes to decorrelate follows the answers so far, on a log scale
_CLASS_POWER = (
    0.2  # The error and size of many classes' margins compare with those of two by this power of their number.
)
_PROGRESS_POWER = 0.33  # steps are in units of the residuals, which would make them too short as a good fit gets better
_AGREEMENT, _GROWTH = 0.1, 0.36  # A cosine between two steps over `_AGREEMENT` lengthens the next, at this rate.
_REVERSAL, _DAMPING = -0.2, 0.5  # a cosine between two steps under `_REVERSAL` shortens the next, at this rate


class CurveFit:
    """Descent that can be paused, and given another budget. `model` averages its steps, so that their noise cancels."""

    def __init__(self, model: BinnedModel, survey: Survey, estimator: ScaleEstimator, plan: Plan, share: float) -> None:
        self.model = self._iterate = model
        self._estimator, self._shapes, outputs = estimator, ShapeSet(survey.marginals), len(self.model.shift)
        self._prior = ShapePrior(
            self._shapes.features, (_PRIOR * estimator.margin_scale) ** 2 * min(outputs, 2), outputs
        )
        self._coefficients, self._velocity = np.zeros((2, len(self._prior.variances), outputs))
        self._mean = np.zeros(outputs)  # what `model` adds to the margins, on average over the users
        self._last: Floats = np.zeros_like(self._velocity)  # the last step
        self._correlations = Correlations(self._shapes, model.grid, estimator, share * plan.gram_part, plan.gram_passes)
        self._straightening = plan.straightening
        self._marginals, self._first_variances = survey.marginals, self._prior.variances.copy()
        self._basis = self._current_basis()
        self._step, self._spent, self._budget, self._weight = 0, 0.0, 0.0, 0.0
        self.steps_left, self.share_left, self._step_length = plan.steps, share, plan.step_length

    def descend(self, steps: int) -> BinnedModel:
        """Take so many of `steps_left`, each with an equal part of `share_left`."""
        for _ in range(steps):
            layer = Layer(self._step, 0, 1)
            residuals = self._estimator.residuals(self._iterate, layer)
            # A new basis costs a pass over the rows, so it is taken only for a new budget and at steps 2, 4, 8...
            rebudgeted = not math.isclose(self._budget, self._spent + self.share_left)
            if rebudgeted or (self._step > 1 and self._step.bit_count() == 1):
                self._change_basis(residuals)
                self._budget = self._spent + self.share_left
            share = self.share_left / self.steps_left
            rate = layer.positive("learning_rate", self._estimator.boosting.options.learning_rate, 1.0)
            self._move(self._newton_step(residuals, share), rate)
            self._estimator.allow_bias(self._error_of_found)
            self._step, self._spent = self._step + 1, self._spent + share
            self.steps_left, self.share_left = self.steps_left - 1, self.share_left - share
            self._weight += self._step * share
            part, gram = self._step * share / self._weight, self._correlations.gram
            self.model = self.model.towards(self._iterate, part)
            self._mean += part * (gram[-1] @ self._coefficients[self._correlations.joint] / gram[-1, -1] - self._mean)
        if self.steps_left:
            return self.model
        # The model is averaged with a constant, by the chance that it found only noise. The constant is the mean
        # margin and not the shift, which may be there to cancel a curve that is nearly the same for all users.
        self._prior.revise()
        constant = attrs.evolve(self.model, curves=np.zeros_like(self.model.curves), shift=self._mean)
        return constant.towards(self.model, self._prior.chance_of_effects)

    @property
    def signal_to_noise(self) -> float:
        """The variance that the curves seem to explain, over the error that noise would leave in them at the end."""
        variances, errors = self._basis.variances, self._errors(self._precision)
        return float(variances[:-1].sum() / errors[:-1][self._parts[:-1] > 0].sum())

    @property
    def error(self) -> float:
        """The variance of the margins' error that noise has left in the curves so far, over all outputs."""
        precision = self._precision * self._spent / (self._spent + self.share_left)
        return float(self._errors(precision).sum()) * len(self.model.shift)

    @property
    def _error_of_found(self) -> float:
        """The margins' error that noise will leave, but no more than the curves' size: flat ones stay right."""
        scale, size = math.pow(len(self.model.shift), _CLASS_POWER), float(np.linalg.norm(self._coefficients[:-1]))
        return min(math.sqrt(self._errors(self._precision).sum()) * scale, self._prior.chance_of_effects * size / scale)

    def _errors(self, precision: float) -> Floats:
        """The posterior variance in each direction, once all are measured with this precision between them."""
        return self._basis.variances / (1 + self._basis.variances * self._parts * precision)

    def _to_newton(self, residuals: Residuals) -> float:
        return -residuals.unit / self._estimator.weight

    def _change_basis(self, residuals: Residuals) -> None:
        """Revise the prior and the Gram matrix, and divide the precision of all steps among the directions."""
        estimator, correlations = self._estimator, self._correlations
        sigma = estimator.sigma(self._spent + self.share_left) * estimator.users.size * self._to_newton(residuals)
        self._precision = 1 / sigma**2
        if self._step:
            self._prior.revise()
        if self._step and correlations.passes and self.share_left > 2 * correlations.share:
            self._measure_correlations()
        self._basis = self._current_basis()
        self._parts = allocate(self._basis.variances, self._precision)
        self._codes, self._joint_code, self._order = self._shapes.codes(self._basis, np.sqrt(self._parts))

    def _current_basis(self) -> Basis:
        return Basis.of(self._prior.variances, self._first_variances, self._correlations.joint, self._correlations.gram)

    def _measure_correlations(self) -> None:
        correlations = self._correlations
        if first := len(correlations.joint) == 1:
            # A feature may matter only beside its correlates, which the answers so far cannot show.
            variances = self._prior.variances**_LEARNED * self._first_variances ** (1 - _LEARNED)
            correlations.choose((variances * (allocate(variances, self._precision) > 0))[:-1])
        if correlations.passes:
            correlations.measure()
            self.share_left -= correlations.share
            if first:
                self._prior.straighten(correlations.joint, correlations.inflation, self._straightening)

    def _newton_step(self, residuals: Residuals, share: float) -> Floats:
        """From the current coefficients to their posterior mean, in the basis. It takes one round trip."""
        estimator, variances, seen = self._estimator, self._basis.variances, self._parts > 0
        sums = ShapeSums(residuals, self._codes, self._joint_code, estimator.users.size)
        questions = (sums, share * (1 - _LEVEL_PART)), (estimator.question(residuals), share * _LEVEL_PART)
        to_newton = self._to_newton(residuals)
        answer, level = estimator.boosting.population.ask_all(questions, "curves", Purpose.EFFECTS)
        estimator.update(level)
        current = self._basis.from_shapes(self._coefficients)
        parts, measured = np.where(seen, self._parts, np.inf), current.copy()
        measured[self._order] += answer.total[0] * to_newton / np.sqrt(parts[self._order, None])

        error = 1 / (parts * self._precision) + estimator.sampling_variance  # This is once all steps are averaged.
        weight = min((self._step + 1) / _WARM_UP, 1) * share / (self._spent + self.share_left)
        self._prior.observe(self._basis, measured, seen * weight / error)
        kept = seen * variances / (variances + error)
        return np.asarray(kept[:, None] * measured - current)

    def _move(self, step: Floats, rate: float) -> None:
        """Nesterov's momentum on steps of bounded length. Most reach the bound, so the curvature need not be known."""
        estimator, last, length = self._estimator, self._basis.from_shapes(self._last), float(np.linalg.norm(step))
        cosine = float(np.vdot(last, step) / (np.linalg.norm(last) * length or 1.0))
        self._step_length *= math.exp(_DAMPING * min(cosine - _REVERSAL, 0) + _GROWTH * max(cosine - _AGREEMENT, 0))
        longest = (
            self._step_length * estimator.margin_scale * estimator.progress**_PROGRESS_POWER * step.shape[1] ** 0.5
        )
        step = self._last = self._basis.to_shapes(step * (longest / max(length, longest)))
        self._velocity = _MOMENTUM * self._velocity + step
        self._coefficients = self._coefficients + rate * (_MOMENTUM * self._velocity + step)
        curves = self._shapes.curves(self._coefficients)
        moved = attrs.evolve(self._iterate, curves=curves, shift=self._coefficients[-1])
        self._iterate = monotone_curves(moved, self._marginals, self._estimator.boosting)
