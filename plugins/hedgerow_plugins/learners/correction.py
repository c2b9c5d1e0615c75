"""The last step of training, for any grower: undo what clipping and noise did to the predictions' mean and scale.

Trees are fitted to gradients that are clipped hard, which finds their shape with little noise, but pulls them towards
the commonest outcome. Two numbers are then fitted to gradients that are left nearly whole: a shift and a stretch.
"""

import math
from collections.abc import Iterable
from typing import Self

import attrs
import numpy as np

from hedgerow_core import Boosting, Floats, Forest, Purpose, Tree, has_log_link, least_clip
from hedgerow_plugins.learners.mean_bounds import MeanBounds, noise_of
from hedgerow_plugins.statistics.slopes import (
    CURVATURE_WEIGHT,
    Adjusted,
    MarginPredictor,
    ShiftSums,
    StretchSums,
    fits_mean,
)

# At signals of 100, 1,000, and so on: the noisy number of users, over the noise of a release of the whole budget.
_USUAL_SHARES, _STEPS = (0.03, 0.04, 0.03, 0.02, 0.01), (1, 3, 5, 5, 5)
# The share grows with the mean's relative error under the whole budget: faster if the mean lies in a long tail, or
# with users of many rows, since training's clip cuts those off.
_SHARE_PER_ERROR, _TAIL_SHARE_PER_ERROR, _MOST_SHARE = 3.0, 8.0, 0.35
_ROUNDS_PER_STEP = 6  # under a cap on round trips
_TRAINING_ROUNDS = 2  # the fewest that training needs, and one more with a user column
_LAST_PARTS = 0.5, 0.7  # of the share, for the shift that sets the mean: usually, and if the mean is hard to measure
_SHIFT_PRIOR, _NUMBER_PRIOR = 1.0, 0.27  # standard deviations in margin scales: on a log scale, and otherwise
_LONGEST_SHIFT, _LONGEST_NUMBER_SHIFT = 2.0, 4.0  # likewise
_STRETCH_PRIOR, _STRETCHES = 0.15, (-0.8, 0.5)
_STEP_ERROR = 0.5  # how far a step may miss its aim, as a part of its length
_LARGE_PREDICTION = 8  # in means: under a log link, the unit of a row's curvature
_SUMMARY_ERROR = 0.3  # how far the summary's mean may be too high, as a part of it
_DAMPING = 0.65  # classes take probability from each other, so their own steps add up to as much as twice too far


@attrs.frozen(eq=False)
class Correction:
    """New margins are those of the start, plus `shift`, plus `stretch` times all that training added.

    `cut_off` is as for a `TruncatedPredictor`.
    """

    shift: Floats
    stretch: float = 1.0
    cut_off: float = 0.0

    def forest(self, start: Forest, trees: Iterable[Tree]) -> Forest:
        """The start and the trees that were added to it, corrected."""
        if self.stretch != 1:
            trees = (attrs.evolve(tree, value=tree.value * self.stretch) for tree in trees)
        return Forest(start.base + self.shift, (*start.trees, *trees))


@attrs.frozen(eq=False)
class Corrector:
    """Sets budget and round trips aside before training, and corrects the model after it."""

    boosting: Boosting
    share: float = 0.0
    steps: int = 0
    last_part: float = 1.0

    @classmethod
    def of(cls, boosting: Boosting) -> Self:
        """Exact sums leave only a log link's mean to correct, since its gradients weigh the rows unevenly."""
        part, count, hard = 0.0, int(has_log_link(boosting.loss)), False
        if boosting.population.private:
            place = math.log10(boosting.summary.users / noise_of(boosting, boosting.share)) - 2
            usual, steps = (float(np.interp(place, range(5), each)) for each in (_USUAL_SHARES, _STEPS))
            summary = boosting.summary
            per_error = min(_SHARE_PER_ERROR * summary.tail**2 * summary.row_cap, _TAIL_SHARE_PER_ERROR)
            part = float(np.clip(per_error * _relative_error(boosting), usual, _MOST_SHARE))
            hard = part > 2 * usual
            count = max(round(steps), 3 * hard)
        if (rounds := boosting.rounds) is not None:
            spare = rounds - _TRAINING_ROUNDS - (boosting.schema.user is not None)
            count = max(min(count, 1 + rounds // _ROUNDS_PER_STEP, spare), 0)
        return cls(boosting, part * boosting.share * bool(count), count, _LAST_PARTS[hard])

    def training(self) -> Boosting:
        """What is left for training. A spec that counts its trees may have all round trips but one for them."""
        population, rounds = self.boosting.population, self.boosting.rounds
        if rounds is not None:
            rounds -= min(self.steps, 1) if self.boosting.options.trees else self.steps
        if self.share:
            population = population.portion(self.boosting.share - self.share)
        return attrs.evolve(self.boosting, population=population, share=population.remaining, rounds=rounds)

    def correct(self, predictor: MarginPredictor) -> Correction:
        """Shifts and stretches take turns, and a shift comes first and last. It spends all that training left."""
        boosting, population = self.boosting, self.boosting.population
        start, share = boosting.start, population.remaining
        if not (steps := self.steps if population.rounds_left is None else min(self.steps, population.rounds_left)):
            return Correction(np.zeros_like(start.base))
        model = Adjusted(predictor, start, boosting.loss, boosting.schema.target, np.zeros_like(start.base))
        last = share * (self.last_part if steps > 1 else 1)
        bounds, scale = MeanBounds.of(boosting, last), _margin_scale(boosting)
        prior = _SHIFT_PRIOR if _on_log_scale(boosting) else _NUMBER_PRIOR * scale * boosting.summary.tail
        doubt = np.full_like(model.shift, prior)
        for step in range(steps):
            each = (share - last) / (steps - 1) if step < steps - 1 else population.remaining
            if step % 2 and step < steps - 1 and least_clip(boosting.loss) < 1:
                change = self._stretch(StretchSums(model, bounds.unit, bounds.row_cap, scale), each)
                model = attrs.evolve(model, shift=model.shift * (1 + change), stretch=model.stretch * (1 + change))
                doubt = np.hypot(doubt, change * scale)
            else:
                shift, doubt = self._shift(_shift_sums(model, bounds), doubt, each)
                model = attrs.evolve(model, shift=model.shift + shift)
        return Correction(model.shift, model.stretch, bounds.cut_off)

    def _shift(self, question: ShiftSums, doubt: Floats, share: float) -> tuple[Floats, Floats]:
        """A step, and the standard deviation of what is left to correct after it. `doubt` is that before it."""
        boosting, summary, loss = self.boosting, self.boosting.summary, self.boosting.loss
        answer = boosting.population.ask(question, share, "correction", Purpose.CORRECTION)
        slopes, curvatures = np.split(answer.total.ravel(), 2)
        curvatures = np.maximum(curvatures, max(answer.sigma, answer.unit))
        curvatures *= question.curvature_unit * question.row_cap / CURVATURE_WEIGHT / question.unit
        if has_log_link(loss) and fits_mean(loss):  # the predictions' sum, which the cap on each may have lowered
            targets = (1 - _SUMMARY_ERROR) * float(summary.mean[0]) * summary.rows / question.unit
            curvatures = np.maximum(curvatures, targets + slopes)
        step, error = _posterior(-slopes / curvatures, answer.sigma / curvatures, doubt)
        if not _on_log_scale(boosting):
            step = np.clip(step, -_LONGEST_NUMBER_SHIFT * question.delta, _LONGEST_NUMBER_SHIFT * question.delta)
        elif boosting.schema.classes is None:
            step = _along_odds(step, error, np.zeros(1))
        else:
            step = _along_odds(step, error, summary.mean[-len(step) :]) * (_DAMPING if len(step) > 1 else 1)
        return step, np.hypot(error, _STEP_ERROR * step)

    def _stretch(self, question: StretchSums, share: float) -> float:
        answer = self.boosting.population.ask(question, share, "correction", Purpose.CORRECTION)
        slope, curvature = np.split(answer.total.ravel(), 2)
        curvature = np.maximum(curvature, answer.sigma)
        (step,), _ = _posterior(-slope / curvature, answer.sigma / curvature, np.array([_STRETCH_PRIOR]))
        return float(np.clip(step, *_STRETCHES))


def _shift_sums(model: Adjusted, bounds: MeanBounds) -> ShiftSums:
    """For a number the curvature is measured by a difference, since a quantile's Hessians are only a stand-in."""
    boosting, loss, summary = bounds.boosting, model.loss, bounds.boosting.summary
    if boosting.schema.classes is not None:
        return ShiftSums(model, bounds.unit, bounds.row_cap, loss.scales(summary)[1])
    if has_log_link(loss):
        largest = bounds.unit / bounds.row_cap
        if boosting.population.private and fits_mean(loss):
            largest = min(largest, _LARGE_PREDICTION * float(summary.mean[0])) or largest
        return ShiftSums(model, bounds.unit, bounds.row_cap, largest, delta=0.01)
    delta = _margin_scale(boosting)
    margins = loss.start(summary) + np.array([[-delta / 2], [0], [delta / 2]])
    below, _, above = model.slopes(margins, np.full(3, loss.link(margins)[1, 0])).ravel().tolist()
    return ShiftSums(model, bounds.unit, bounds.row_cap, (above - below) / delta or loss.scales(summary)[1], delta)


def _posterior(steps: Floats, noise: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Means and standard deviations of noisy steps. The prior widens for a step that noise cannot explain."""
    variances = np.maximum(prior**2, steps**2 - 3 * noise**2)
    kept = variances / (variances + noise**2 + 1e-300)
    return kept * steps, np.sqrt(kept) * noise


def _along_odds(steps: Floats, errors: Floats, shares: Floats) -> Floats:
    """The shifts of log odds that change these shares as much as Newton's steps mean to. At 0, odds are a mean.

    Odds are never lowered to less than their error, since noise alone may say that nothing is left.
    """
    odds = 1 + steps / np.maximum(1 - shares * steps, 1e-9)
    return np.clip(np.log(np.maximum(odds, np.clip(errors, 1e-9, 1))), -_LONGEST_SHIFT, _LONGEST_SHIFT)


def _relative_error(boosting: Boosting) -> float:
    """The noise in the mean under the whole budget, beside the mean's distance from the end of its range."""
    summary, target = boosting.summary, boosting.schema.target
    error = noise_of(boosting, boosting.share) * MeanBounds.of(boosting, boosting.share / 10).clip / summary.rows
    if target.kind == "category":
        return error / (2 * (1 - float(summary.mean.max())))
    nearest_end = float(np.abs(np.array(target.bounds) - summary.mean).min())
    return error / float(np.clip(nearest_end, summary.spread / 2, 4 * summary.spread))


def _on_log_scale(boosting: Boosting) -> bool:
    return boosting.schema.classes is not None or has_log_link(boosting.loss)


def _margin_scale(boosting: Boosting) -> float:
    """A sizeable effect on the margins."""
    gradient, hessian = boosting.loss.scales(boosting.summary)
    return 1.0 if _on_log_scale(boosting) else gradient / hessian / 4
