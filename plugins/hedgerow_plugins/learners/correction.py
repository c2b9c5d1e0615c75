"""The last step of training, for any grower: undo what clipping and noise did to the predictions' mean and scale.

Trees are fitted to gradients that are clipped hard, which finds their shape with little noise, but may pull them
towards the commonest outcome. Two numbers are then fitted to gradients that are left nearly whole: a shift and a
stretch of the margins. The shift is a Kalman filter's estimate, which weighs three sources by their precisions: the
level that training found, the new noisy sums, and the mean in the target's summary.
"""

import math
from typing import Self

import attrs
import numpy as np

from hedgerow_core import EXPOSURE, Boosting, Floats, Forest, Purpose, Singles, traits
from hedgerow_core.losses import has_log_link
from hedgerow_plugins.learners.outside import find_outside
from hedgerow_plugins.losses.classes import Logistic, Softmax
from hedgerow_plugins.questions.distributions import coarsened
from hedgerow_plugins.statistics.slopes import (
    CURVATURE_WEIGHT,
    Adjusted,
    ShiftSums,
    StretchSums,
    fits_mean,
)
from hedgerow_plugins.summaries.tails import best_clip, cut_off
from hedgerow_plugins.summaries.weights import Weighting
from hedgerow_plugins.trees.predictor import AdditiveModel

# These hold at signals of 100, 1,000 and so on: the number of users, over the noise of a release of the whole budget.
_USUAL_SHARES, _STEPS = (0.03, 0.04, 0.03, 0.02, 0.01), (1, 3, 5, 5, 5)
# The share grows with the mean's relative error under the whole budget. It grows faster if the mean lies in a long
# tail, or if users have many rows, since training's clip cuts those off.
_SHARE_PER_ERROR, _TAIL_SHARE_PER_ERROR, _MOST_SHARE = 6.0, 10.0, 0.4
_CLASS_PART = 0.35  # Classes need less, since their summary measures the level as well.
_ROUNDS_PER_STEP = 6  # Under a cap on round trips, one in this many goes to a step.
_TRAINING_ROUNDS = 2  # Training needs this many at least, and one more with a user column.
_LAST_PARTS = 0.5, 0.7  # The last shift takes this part of the share: usually, and if the mean is hard to measure.
# Clipping biases training's level by about this many margin scales: for classes, a log link, and other numbers.
_CLASS_BIAS, _LOG_BIAS, _NUMBER_BIAS = 0.25, 1.0, 0.27
_TRAINING_SHARE = 0.15  # Training measures the level about as well as a shift that takes this share of the budget.
_SURPRISE = 9.0  # The prior widens for a step whose square is over this many variances of its noise.
_LONGEST_SHIFT, _LONGEST_NUMBER_SHIFT = 2.0, 4.0  # These are in margin scales: on a log scale, and otherwise.
_STRETCH_PRIOR, _STRETCHES = 0.15, (-0.8, 0.5)
_STEP_ERROR = 0.5  # A step may miss its aim by this part of its length.
_LARGE_PREDICTION = 8  # Under a log link, a row's curvature is measured in units of this many means.
_SUMMARY_ERROR = 0.3  # The summary's mean may be too high by this part of itself.
_DAMPING = 0.65  # Classes take probability from each other, so their own steps add up to as much as twice too far.
_DRAWS = 1024  # This many rows are drawn from the features' distributions, to see what the model predicts.
# Their mean prediction is off by this many standard deviations of the predictions, since they lack the features'
# correlations, and by this many more for each unit of noise per user, since the distributions are noisy.
_DRAWS_ERROR, _DRAWS_NOISE = 0.15, 20.0
_RESTORED = 0.6  # This part of the tail that the clip seems to cut off is added back, since the estimate errs high.
_TIGHTER = 2.0  # A tail that is added back does less harm when cut off, so noise counts this many times as much.
_TOLERANCE = 0.005  # A clip is at least so loose that it leaves this much noise, in the target's spreads.
_EXACT_UNIT = 1e4  # Without privacy nothing is clipped, and a unit of this many spreads keeps the sums' steps fine.
# A range that was found from few users is loose, and can make the spread seem several times too large. At this
# signal the level may then be off by a whole spread, and the risk falls with the signal's square.
_FOUND_SIGNAL = 27.5
_DIFFERENCE = 0.3  # The gradients of users with many rows may differ this much from the rest's.


@attrs.frozen(eq=False)
class Corrector:
    """Reserves budget and round trips before training, and corrects the model after it."""

    boosting: Boosting
    weighting: Weighting
    share: float = 0.0
    steps: int = 0
    last_part: float = 1.0

    @classmethod
    def of(cls, boosting: Boosting, weighting: Weighting) -> Self:
        """Exact sums leave only a log link's mean to correct, since its gradients weigh the rows unevenly."""
        if boosting.schema.further:  # Only its kind knows what the level of a target of several columns is.
            return cls(boosting, weighting)
        part, count, hard, summary = 0.0, int(has_log_link(boosting.loss)), False, boosting.summary
        if noise := _noise(boosting, boosting.share):
            place = math.log10(summary.users / noise) - 2
            usual, steps = (float(np.interp(place, range(5), each)) for each in (_USUAL_SHARES, _STEPS))
            per_error = min(_SHARE_PER_ERROR * summary.tail**2 * summary.row_cap, _TAIL_SHARE_PER_ERROR)
            per_error *= _CLASS_PART if boosting.schema.classes else 1
            error = noise * _bounds(boosting, boosting.share / 10)[1] / summary.rows
            part = float(np.clip(per_error * error / _yardstick(boosting, 4), usual, _MOST_SHARE))
            hard = part > 2 * usual
            count = max(round(steps), 3 * hard)
        if (rounds := boosting.rounds) is not None:
            spare = rounds - _TRAINING_ROUNDS - (boosting.schema.user is not None)
            count = max(min(count, 1 + rounds // _ROUNDS_PER_STEP, spare), 0)
        return cls(boosting, weighting, part * boosting.share * bool(count), count, _LAST_PARTS[hard])

    def training(self) -> Boosting:
        """What is left for training. A spec that counts its trees may have all round trips but one for them."""
        population, rounds = self.boosting.population, self.boosting.rounds
        if rounds is not None:
            rounds -= min(self.steps, 1) if self.boosting.options.trees else self.steps
        if self.share:
            population = population.portion(self.boosting.share - self.share)
        return attrs.evolve(self.boosting, population=population, share=population.remaining, rounds=rounds)

    def correct(self, predictor: AdditiveModel) -> AdditiveModel:
        """Shifts and stretches take turns, and a shift comes first and last. It spends all that training left."""
        boosting, population, summary = self.boosting, self.boosting.population, self.boosting.summary
        predictor = attrs.evolve(
            predictor,
            distributions=tuple(map(coarsened, boosting.distributions, boosting.schema.features)),
            outside=find_outside(boosting, self.steps),
            heaviest_weight=self.weighting.heaviest,
            mean_exposure=summary.exposure if EXPOSURE in boosting.schema.context else None,
        )
        if boosting.schema.further:
            return predictor
        share = population.remaining
        steps = self.steps if population.rounds_left is None else min(self.steps, population.rounds_left)
        model = Adjusted(
            predictor, boosting.start, boosting.loss, boosting.schema.target, np.zeros_like(boosting.start.base)
        )
        last, scale = share * (self.last_part if steps > 1 else 1), _margin_scale(boosting)
        row_cap, clip = _bounds(boosting, last) if steps else (summary.row_cap, np.inf)
        draws = _draw_features(boosting)
        unseen = _unseen(boosting, model.predict(draws), row_cap, clip) if len(draws) else 0.0
        doubt = _training_error(boosting)
        for step in range(steps):
            each = (share - last) / (steps - 1) if step < steps - 1 else population.remaining
            sums = _shift_sums(boosting, model, row_cap, clip)
            if (steps - step) % 2 == 0 and traits.Loss.of(boosting.loss).least_clip < 1:
                change = self._stretch(StretchSums(model, sums.unit, row_cap, scale), each)
                model = attrs.evolve(model, shift=model.shift * (1 + change), stretch=model.stretch * (1 + change))
                doubt = np.hypot(doubt, change * scale)
            else:
                shift, doubt = self._shift(sums, doubt, each, last, _RESTORED * unseen)
                model = attrs.evolve(model, shift=model.shift + shift)
        # The summary counted weights and a user's rows as training did, so it lacks whatever their caps took.
        if len(draws) and math.isfinite(summary.mean_error) and self.weighting.is_whole and row_cap <= summary.row_cap:
            shift, doubt = self._towards_summary(model, draws, doubt)
            model = attrs.evolve(model, shift=model.shift + shift)
        guessed = math.isinf(summary.mean_error) or not self.weighting.known
        start, added = boosting.start, predictor.trees.trees[len(boosting.start.trees) :]
        if model.stretch != 1:
            added = tuple(attrs.evolve(tree, value=tree.value * model.stretch) for tree in added)
        shift = model.shift + self.weighting.offset(boosting.loss, summary)
        return attrs.evolve(
            predictor,
            trees=Forest(start.base + shift, (*start.trees, *added)),
            networks=tuple(network.times(model.stretch) for network in predictor.networks),
            cut_off=min(unseen / (float(summary.mean[0]) * summary.rows), 1.0) if unseen else 0.0,
            level_error=1.0 if guessed else _level_error(boosting, doubt),
        )

    def _shift(
        self, question: ShiftSums, doubt: Floats, share: float, last: float, restored: float
    ) -> tuple[Floats, Floats]:
        """Measure a step, with the targets' sum taken to be `restored` more than the clip lets through."""
        boosting, summary, loss = self.boosting, self.boosting.summary, self.boosting.loss
        weighted = self.weighting.loosened(question, _noise(boosting, last))
        answer = boosting.population.ask(weighted, share, "correction", Purpose.CORRECTION)
        slopes, curvatures = np.split(answer.total.ravel(), 2)
        slopes = slopes - restored / question.unit
        curvatures = np.maximum(curvatures, max(answer.sigma, answer.unit))
        curvatures *= question.curvature_unit * question.row_cap / CURVATURE_WEIGHT / question.unit
        if has_log_link(loss) and fits_mean(loss):  # This is the predictions' sum, which the cap on each may lower.
            targets = (1 - _SUMMARY_ERROR) * float(summary.mean[0]) * summary.rows / question.unit
            curvatures = np.maximum(curvatures, targets + slopes)
        steps, noise = -slopes / curvatures, answer.sigma / curvatures
        return self._step(steps, noise, _widened(doubt, steps, noise))

    def _towards_summary(self, model: Adjusted, draws: Singles, doubt: Floats) -> tuple[Floats, Floats]:
        """The step from the mean prediction on made-up rows to the summary's mean. It costs no budget."""
        boosting, summary, outputs = self.boosting, self.boosting.summary, len(model.shift)
        predictions = model.predict(draws)[:, -outputs:]
        if isinstance(boosting.loss, Logistic | Softmax):
            curvatures = (predictions * (1 - predictions)).mean(axis=0)
        elif fits_mean(boosting.loss) and EXPOSURE not in boosting.schema.context:
            delta = _margin_scale(boosting) / 10
            higher = attrs.evolve(model, shift=model.shift + delta).predict(draws)
            curvatures = (higher - predictions).mean(axis=0) / delta
        else:
            return np.zeros(outputs), doubt
        part = math.hypot(_DRAWS_ERROR, _DRAWS_NOISE * _noise(boosting, self.boosting.share) / summary.users)
        errors = np.hypot(summary.mean_error, part * predictions.std(axis=0))
        curvatures = np.maximum(curvatures, 1e-30)
        return self._step((summary.mean[-outputs:] - predictions.mean(axis=0)) / curvatures, errors / curvatures, doubt)

    def _step(self, steps: Floats, noise: Floats, doubt: Floats) -> tuple[Floats, Floats]:
        """A shift from noisy Newton steps, and the standard deviation of what is then left. `doubt` is that before."""
        boosting, (step, error) = self.boosting, _posterior(steps, noise, doubt)
        if not _on_log_scale(boosting):
            longest = _LONGEST_NUMBER_SHIFT * _margin_scale(boosting)
            step = np.clip(step, -longest, longest)
        elif boosting.schema.classes is None:
            step = _along_odds(step, error, np.zeros(1))
        else:
            step = _along_odds(step, error, boosting.summary.mean[-len(step) :]) * (_DAMPING if len(step) > 1 else 1)
        return step, np.hypot(error, _STEP_ERROR * step)

    def _stretch(self, question: StretchSums, share: float) -> float:
        answer = self.boosting.population.ask(question, share, "correction", Purpose.CORRECTION)
        slope, curvature = np.split(answer.total.ravel(), 2)
        curvature = np.maximum(curvature, answer.sigma)
        steps, noise = -slope / curvature, answer.sigma / curvature
        (step,), _ = _posterior(steps, noise, _widened(np.array([_STRETCH_PRIOR]), steps, noise))
        return float(np.clip(step, *_STRETCHES))


def _noise(boosting: Boosting, share: float) -> float:
    """The noise on a release of this share, per unit of its bound, with every site's part in it."""
    population = boosting.population
    return population.noise_multiplier(share) * math.sqrt(boosting.summary.holders) if population.private else 0.0


def _bounds(boosting: Boosting, share: float) -> tuple[float, float]:
    """How many of a user's rows count, and the clip on the sum of their errors, for a release of this share.

    Tighter bounds bias the mean and looser ones add noise, so these make the two errors least together.
    """
    summary, (sizes, users), noise = boosting.summary, boosting.summary.sizes.T, _noise(boosting, share)
    counted = np.maximum(np.minimum(sizes[:, None], sizes) @ users, 1e-9)
    errors = np.hypot(_DIFFERENCE * (1 - counted / counted[-1]), noise * sizes / counted)
    row_cap = float(sizes[errors.argmin()]) if users.any() else summary.row_cap
    if boosting.schema.classes is not None:
        return row_cap, row_cap
    (low, high), clip = boosting.schema.target.bounds, _EXACT_UNIT * summary.spread
    if noise:
        least = summary.spread * summary.rows * max(3 * summary.tail / summary.users, _TOLERANCE / noise)
        noise *= _TIGHTER if low >= 0 and fits_mean(boosting.loss) else 1
        clip = best_clip(summary.totals, noise, least) * max(row_cap / summary.row_cap, 1)
    return row_cap, min(clip, (high - low) * row_cap) or 1.0


def _draw_features(boosting: Boosting) -> Singles:
    """Rows whose features are drawn, each on its own, from their noisy distributions. There are none without noise."""
    if not (boosting.population.private and boosting.distributions):
        return np.zeros((0, 0), np.float32)
    return np.stack([each.draw(_DRAWS, boosting.rng) for each in boosting.distributions], axis=1)


def _unseen(boosting: Boosting, predictions: Floats, row_cap: float, clip: float) -> float:
    """About how much the clip takes off the sum of a target that has a tail above, and none below."""
    summary = boosting.summary
    if not (fits_mean(boosting.loss) and boosting.schema.target.bounds[0] >= 0 and (predictions > 0).any()):
        return 0.0
    # It is errors that are clipped, and users in the tail tend to have the larger predictions.
    predictions = predictions.clip(0) * summary.exposure
    lead = (np.square(predictions).sum() / predictions.sum() - (summary.median or 0.0)) * summary.rows / summary.users
    return max(cut_off(summary.totals, clip * min(summary.row_cap / row_cap, 1) + max(float(lead), 0.0)), 0.0)


def _shift_sums(boosting: Boosting, model: Adjusted, row_cap: float, clip: float) -> ShiftSums:
    """For a number the curvature is measured by a difference, since a quantile's Hessians are only a stand-in."""
    loss, summary = boosting.loss, boosting.summary
    unit = clip if fits_mean(loss) else row_cap * loss.scales(attrs.evolve(summary, spread=clip / row_cap / 3))[0]
    if boosting.schema.classes is not None:
        return ShiftSums(model, unit, row_cap, loss.scales(summary)[1])
    if has_log_link(loss):
        largest = unit / row_cap
        if boosting.population.private and fits_mean(loss):
            largest = min(largest, _LARGE_PREDICTION * float(summary.mean[0])) or largest
        return ShiftSums(model, unit, row_cap, largest, delta=0.01)
    delta = _margin_scale(boosting)
    margins = loss.start(summary) + np.array([[-delta / 2], [0], [delta / 2]])
    below, _, above = model.slopes(margins, np.full(3, loss.link(margins)[1, 0])).ravel().tolist()
    return ShiftSums(model, unit, row_cap, (above - below) / delta or loss.scales(summary)[1], delta)


def _widened(prior: Floats, steps: Floats, noise: Floats) -> Floats:
    """The prior's standard deviations, widened for steps that noise cannot explain."""
    return np.sqrt(np.maximum(prior**2, steps**2 - _SURPRISE * noise**2))


def _posterior(steps: Floats, noise: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """The means and standard deviations of noisy steps, under a normal prior around zero."""
    kept = prior**2 / (prior**2 + noise**2 + 1e-300)
    return kept * steps, np.sqrt(kept) * noise


def _along_odds(steps: Floats, errors: Floats, shares: Floats) -> Floats:
    """The shifts of log odds that change these shares as much as Newton's steps mean to. At 0, odds are a mean.

    Odds are never lowered to less than their error, since noise alone may say that nothing is left.
    """
    odds = 1 + steps / np.maximum(1 - shares * steps, 1e-9)
    return np.clip(np.log(np.maximum(odds, np.clip(errors, 1e-9, 1))), -_LONGEST_SHIFT, _LONGEST_SHIFT)


def _training_error(boosting: Boosting) -> Floats:
    """The standard deviation of the level that training found, in each margin. Clipping and noise add to it."""
    summary = boosting.summary
    if boosting.schema.classes is not None:
        bias, clip = _CLASS_BIAS, 1.0
    else:
        bias = _LOG_BIAS if has_log_link(boosting.loss) else _NUMBER_BIAS * _margin_scale(boosting) * summary.tail
        clip = 3 * summary.spread
    noise = _noise(boosting, _TRAINING_SHARE * boosting.share) * clip / summary.users
    return np.asarray(np.hypot(bias, noise / _mean_slopes(boosting)))


def _level_error(boosting: Boosting, doubt: Floats) -> float:
    """The error of the mean prediction, from that of the margins, as `AdditiveModel.level_error` measures it."""
    if not boosting.population.private:
        return 0.0
    error = float(np.linalg.norm(doubt * _mean_slopes(boosting))) / _yardstick(boosting, 1.25)
    if boosting.schema.classes is None and boosting.schema.target.found:
        error = max(error, (_FOUND_SIGNAL * _noise(boosting, boosting.share) / boosting.summary.users) ** 2)
    return min(error, 1.0)


def _mean_slopes(boosting: Boosting) -> Floats:
    """About how fast each output's mean rises with its margin."""
    mean = boosting.summary.mean[-len(boosting.start.base) :]
    if boosting.schema.classes is not None:
        return mean * (1 - mean)
    return np.maximum(mean, 1e-30) if has_log_link(boosting.loss) else np.ones_like(boosting.start.base)


def _yardstick(boosting: Boosting, spreads: float) -> float:
    """What an error in the mean is compared with: its distance from the end of its range, up to so many spreads."""
    summary, target = boosting.summary, boosting.schema.target
    if target.kind == "category":
        return 1 - float(summary.mean.max())
    nearest_end = float(np.abs(np.array(target.bounds) - summary.mean).min())
    return float(np.clip(nearest_end, summary.spread / 2, spreads * summary.spread))


def _on_log_scale(boosting: Boosting) -> bool:
    return boosting.schema.classes is not None or has_log_link(boosting.loss)


def _margin_scale(boosting: Boosting) -> float:
    """A sizeable effect on the margins."""
    gradient, hessian = boosting.loss.scales(boosting.summary)
    return 1.0 if _on_log_scale(boosting) else gradient / hessian / 4
