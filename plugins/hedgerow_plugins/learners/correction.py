"""The last step of training, for any grower: undo what clipping and noise did to the predictions' mean and scale.

Trees are fitted to gradients that are clipped hard, which finds their shape with little noise, but pulls them towards
the commonest outcome. Two numbers are then fitted to gradients that are left nearly whole: a shift and a stretch.
"""

import math
import warnings
from collections.abc import Iterable
from typing import Self

import attrs
import numpy as np

from hedgerow_core import Boosting, Floats, Forest, HedgerowWarning, Purpose, Tree, has_log_link, least_clip
from hedgerow_plugins.learners.tails import best_clip, cut_off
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
_SHARE_PER_ERROR, _MOST_SHARE = 6.0, 0.35  # the share grows with the mean's relative error under the whole budget
_ROUNDS_PER_STEP, _FEWEST_ROUNDS = 6, 5  # under a cap on round trips
_LAST_PART = 0.55  # of the share, for the shift that sets the mean
_SHIFT_PRIOR, _NUMBER_PRIOR = 0.6, 0.2  # standard deviations: on a log scale, or else in the target's spreads
_LONGEST_SHIFT = 2.0  # on a log scale
_STRETCH_PRIOR, _STRETCHES = 0.2, (-0.8, 0.5)
_STEP_ERROR = 0.4  # how far a step may miss its aim, as a part of its length
_SUMMARY_ERROR = 0.25  # of the summary's mean, as a part of it
_DAMPING = 0.65  # classes take probability from each other, so their own steps add up to as much as twice too far
_TOLERANCE = 0.005  # a clip is at least so loose that it leaves this much noise, in the target's spreads
_DIFFERENCE = 0.3  # how far the outcomes of users with many rows may lie from the rest's, in units of a gradient
_NOTABLE = 0.1  # the part of the mean that must be cut off for a warning


@attrs.frozen(eq=False)
class Correction:
    """New margins are those of the start, plus `shift`, plus `stretch` times all that training added.

    `cut_off` is about the part of the target's mean that lies too far out to be seen, and 1 if nearly all may.
    """

    shift: Floats
    stretch: float = 1.0
    cut_off: float = 0.0

    def forest(self, start: Forest, trees: Iterable[Tree]) -> Forest:
        """The start and the trees that were added to it, corrected."""
        stretched = (attrs.evolve(tree, value=tree.value * self.stretch) for tree in trees)
        return Forest(start.base + self.shift, (*start.trees, *stretched))


@attrs.frozen(eq=False)
class Corrector:
    """Sets budget and round trips aside before training, and corrects the model after it."""

    boosting: Boosting
    share: float = 0.0
    steps: int = 0

    @classmethod
    def of(cls, boosting: Boosting) -> Self:
        """Exact sums leave only a log link's mean to correct, since its gradients weigh the rows unevenly."""
        if not boosting.population.private:
            return cls(boosting, 0.0, int(has_log_link(boosting.loss)))
        noise = _noise(boosting, boosting.share)
        place = math.log10(boosting.summary.users / noise) - 2
        usual, steps = (float(np.interp(place, range(5), each)) for each in (_USUAL_SHARES, _STEPS))
        part = float(np.clip(_SHARE_PER_ERROR * _relative_error(boosting, noise), usual, _MOST_SHARE))
        count = max(round(steps), 3 if part > 2 * usual else 1)
        if boosting.rounds is not None:
            count = min(count, 1 + boosting.rounds // _ROUNDS_PER_STEP) * (boosting.rounds >= _FEWEST_ROUNDS)
        return cls(boosting, part * boosting.share * bool(count), count)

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
        model = Adjusted(predictor, start, boosting.loss, boosting.schema.target, np.zeros_like(start.base))
        if not (steps := self.steps if population.rounds_left is None else min(self.steps, population.rounds_left)):
            return Correction(model.shift)
        last = share * (_LAST_PART if steps > 1 else 1)
        row_cap, clip = _bounds(boosting, _noise(boosting, last))
        unit, scale = _unit(boosting, clip, row_cap), _margin_scale(boosting)
        doubt = np.full_like(model.shift, _first_doubt(boosting))
        for step in range(steps):
            each = (share - last) / (steps - 1) if step < steps - 1 else population.remaining
            if step % 2 and step < steps - 1 and least_clip(boosting.loss) < 1:
                change = self._stretch(StretchSums(model, unit, row_cap, scale), each)
                model = attrs.evolve(model, shift=model.shift * (1 + change), stretch=model.stretch * (1 + change))
                doubt = np.hypot(doubt, change * scale)
            else:
                shift, doubt = self._shift(model, unit, row_cap, doubt, each)
                model = attrs.evolve(model, shift=model.shift + shift)
        return Correction(model.shift, model.stretch, _cut_off(boosting, clip * boosting.summary.row_cap / row_cap))

    def _shift(
        self, model: Adjusted, unit: float, row_cap: float, doubt: Floats, share: float
    ) -> tuple[Floats, Floats]:
        """A step, and the standard deviation of what is then left to correct. `doubt` is that of the last step."""
        boosting, summary, log_link = self.boosting, self.boosting.summary, has_log_link(model.loss)
        if boosting.schema.classes is not None:
            question = ShiftSums(model, unit, row_cap, model.loss.scales(summary)[1])
        elif log_link:
            question = ShiftSums(model, unit, row_cap, unit / row_cap, 0.01)
        else:
            delta = _margin_scale(boosting)
            question = ShiftSums(model, unit, row_cap, _steepest(boosting, delta), delta)
        answer = boosting.population.ask(question, share, "correction", Purpose.CORRECTION)
        slopes, curvatures = np.split(answer.total.ravel(), 2)
        to_slopes = question.curvature_unit * row_cap / CURVATURE_WEIGHT / unit
        # The curvature of a log link is the predictions' sum, which the summary and the slope tell too.
        if answer.sigma and log_link and fits_mean(model.loss):
            total = float(summary.mean[0]) * summary.rows / unit / to_slopes
            trust = answer.sigma**2 / (answer.sigma**2 + (_SUMMARY_ERROR * total) ** 2)
            curvatures = curvatures + trust * (total + slopes / to_slopes - curvatures)
        curvatures = np.maximum(curvatures, max(answer.sigma, answer.unit)) * to_slopes
        step, error = _posterior(-slopes / curvatures, answer.sigma / curvatures, doubt)
        if boosting.schema.classes is not None:
            step = _along_odds(step, summary.mean[-len(step) :]) * (_DAMPING if len(step) > 1 else 1)
        elif log_link:
            step = _along_odds(step, np.zeros(1))
        else:
            step = np.clip(step, -4 * question.delta, 4 * question.delta)
        return step, np.hypot(error, _STEP_ERROR * step)

    def _stretch(self, question: StretchSums, share: float) -> float:
        answer = self.boosting.population.ask(question, share, "correction", Purpose.CORRECTION)
        slope, curvature = np.split(answer.total.ravel(), 2)
        curvature = np.maximum(curvature, answer.sigma)
        (step,), _ = _posterior(-slope / curvature, answer.sigma / curvature, np.array([_STRETCH_PRIOR]))
        return float(np.clip(step, *_STRETCHES))


def _posterior(steps: Floats, noise: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Means and standard deviations of noisy steps. The prior widens for a step that noise cannot explain."""
    variances = np.maximum(prior**2, steps**2 - 3 * noise**2)
    kept = variances / (variances + noise**2 + 1e-300)
    return kept * steps, np.sqrt(kept) * noise


def _along_odds(steps: Floats, shares: Floats) -> Floats:
    """The shifts of log odds that change these shares as much as Newton's steps mean to. At 0, odds are a mean."""
    odds = 1 + steps / np.maximum(1 - shares * steps, 1e-9)
    return np.clip(np.log(np.maximum(odds, 1e-9)), -_LONGEST_SHIFT, _LONGEST_SHIFT)


def _noise(boosting: Boosting, share: float) -> float:
    population = boosting.population
    return population.noise_multiplier(share) * math.sqrt(boosting.summary.holders) if population.private else 0.0


def _bounds(boosting: Boosting, noise: float) -> tuple[float, float]:
    """How many of a user's rows count in the mean, and the clip on their errors' sum. Tighter ones would bias it."""
    summary, (sizes, users) = boosting.summary, boosting.summary.sizes.T
    counted = np.maximum(np.minimum(sizes[:, None], sizes) @ users, 1e-9)
    errors = np.hypot(_DIFFERENCE * (1 - counted / counted[-1]), noise * sizes / counted)
    row_cap = float(sizes[errors.argmin()]) if users.any() else summary.row_cap
    if boosting.schema.classes is not None:
        return row_cap, row_cap
    low, high = boosting.schema.target.bounds
    clip, each = math.inf, summary.rows / summary.users
    if noise:
        least = summary.spread * max(3 * summary.tail * each, _TOLERANCE * summary.rows / noise)
        clip = best_clip(summary.totals, noise, least) * max(row_cap / summary.row_cap, 1)
    return row_cap, min(clip, (high - low) * row_cap) or 1.0


def _unit(boosting: Boosting, clip: float, row_cap: float) -> float:
    """The clip in terms of `Adjusted.slopes`."""
    if fits_mean(boosting.loss):
        return clip
    return row_cap * boosting.loss.scales(attrs.evolve(boosting.summary, spread=clip / row_cap / 3))[0]


def _relative_error(boosting: Boosting, noise: float) -> float:
    """The noise in the mean, beside the part of the users that the target sets apart from the rest."""
    summary, target = boosting.summary, boosting.schema.target
    error = noise * _bounds(boosting, 3 * noise)[1] / summary.rows
    if target.kind == "category":
        return error / (2 * (1 - float(summary.mean.max())))
    nearest_end = float(np.abs(np.array(target.bounds) - summary.mean).min())
    return error / float(np.clip(nearest_end, summary.spread / 2, 4 * summary.spread))


def _margin_scale(boosting: Boosting) -> float:
    """A sizeable effect on the margins."""
    if boosting.schema.classes is not None or has_log_link(boosting.loss):
        return 1.0
    gradient, hessian = boosting.loss.scales(boosting.summary)
    return gradient / hessian / 4


def _first_doubt(boosting: Boosting) -> float:
    """How far clipping may have shifted the margins."""
    if boosting.schema.classes is not None or has_log_link(boosting.loss):
        return _SHIFT_PRIOR
    return _NUMBER_PRIOR * _margin_scale(boosting) / 0.75 * boosting.summary.tail


def _steepest(boosting: Boosting, delta: float) -> float:
    """The change of the gradient per unit of margin, across a target. A quantile's Hessians are only a stand-in."""
    loss, summary = boosting.loss, boosting.summary
    margins = loss.start(summary) + np.array([[-delta / 2], [0], [delta / 2]])
    below, _, above = loss.gradients(margins, np.full(3, loss.link(margins)[1, 0]))[0].ravel()
    return float(above - below) / delta or loss.scales(summary)[1]


def _cut_off(boosting: Boosting, clip: float) -> float:
    summary, target = boosting.summary, boosting.schema.target
    if not (boosting.population.private and fits_mean(boosting.loss)) or target.bounds[0] < 0:
        return 0.0
    advice = "more users or a larger epsilon would show more of it"
    if not len(summary.totals) and summary.tail > 1:
        message = f"too few users have {target.name!r} above zero to see its size, so most of its mean may be cut off"
        warnings.warn(f"{message}; {advice}", HedgerowWarning, 2)
        return 1.0
    part = min(max(cut_off(summary.totals, clip), 0.0) / max(float(summary.mean[0]) * summary.rows, 1e-300), 1.0)
    if part > _NOTABLE:
        message = f"the far tail of {target.name!r} is cut off, so predictions are about {part:.0%} too low"
        warnings.warn(f"{message}; {advice}", HedgerowWarning, 2)
    return part
