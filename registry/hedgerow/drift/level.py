"""Whether outcomes still add up to what the model predicts, and whether exposure still has its unit."""

import math
from operator import itemgetter
from statistics import NormalDist
from typing import Any

import attrs
import numpy as np

from hedgerow.drift.baseline import Baseline
from hedgerow.drift.coverage import evidence_against
from hedgerow.evaluation.coverage import user_weights
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow_core import EXPOSURE, Column, Floats, Predictor, Rows, Schema, traits

_FEWEST_USERS = 30  # for a mean to be about normal
# A model's own level is off by a bias from clipping, and by noise. Both bounds were set by simulation.
_BIAS = 0.05  # in mean absolute deviations of the outcome
_NOISE = 4  # in the noise of a mean that takes the whole budget
_UNIT_CHANGE = 3  # Exposure counts as being in another unit if it is this many times larger or smaller.


def means(schema: Schema, predictor: Predictor, outcomes: Outcomes) -> tuple[Column, Outcomes] | None:
    """A column and outcomes whose predictions should equal it on average, if there are any. A quantile's do not.

    For a time to event, these are the events and how many were expected in the time that each row was followed.
    """
    if as_counts := traits.Predictor.of(predictor).as_counts:
        expected, events = as_counts(outcomes.predictions[:, 0], outcomes.rows.target)
        column = Column(schema.further[0].name, min=0.0, max=max(1.0, 2 * float(expected.mean())))
        return column, Outcomes(attrs.evolve(outcomes.rows, target=events), expected[:, None])
    is_mean = schema.classes or traits.Loss.of(traits.Predictor.of(predictor).loss).deviance
    return (schema.target, outcomes) if is_mean and not schema.further else None


def level_shift(
    target: Column, outcomes: Outcomes, predictor: Predictor, training: Baseline, false_alarms: float
) -> dict[str, Any] | None:
    """The mean outcome beside the mean prediction. Of classes, it gives the one that is furthest off."""
    rows, predictions, known = outcomes.rows, outcomes.predictions, ~np.isnan(outcomes.rows.target)
    owners, weightings = np.unique(rows.user, return_inverse=True)[1], training.weightings(rows)
    # The model shares all probability among the classes that it knows, so rows of other classes are left out.
    views, trained = [each * known for each in weightings], training.users * training.effective_share(weightings[0])
    if np.count_nonzero(np.bincount(owners, views[0])) < _FEWEST_USERS:
        return None
    if owners.max() + 1 < len(rows):  # Training caps a user's rows, so its level lies between these two.
        views += [each * user_weights(rows.user) for each in views]
    if target.categories is None:
        happened = np.clip(rows.target, *target.limits)
        ends = min(target.bounds[0], happened.min()), max(target.bounds[1], happened.max())
        pairs: list[tuple[Any, Floats, Floats]] = [(None, predictions[:, 0], happened)]
    else:
        ends = 0, 1
        tested = range(len(target.categories)) if len(target.categories) != 2 else [int(predictions[:, 1].mean() < 0.5)]
        pairs = [(target.categories[k], predictions[:, k], 1.0 * (rows.target == k)) for k in tested]
    bar = -NormalDist().inv_cdf(false_alarms / 2 / len(pairs))
    cut_off, level_error = (own := traits.Predictor.of(predictor)).cut_off, own.level_error

    def test(label: Any, predicted: Floats, happened: Floats, weights: Floats) -> dict[str, Any]:
        weights = weights / weights.sum()
        expected, observed = float(weights @ predicted), float(weights @ happened)
        errors, by_user = happened - predicted - (observed - expected), np.bincount(owners, weights)
        users = 1 / (by_user @ by_user)  # Kish's effective sample size
        # Amounts that have all risen also have a longer tail, which must not excuse the rise.
        shrink = expected / observed if target.categories is None and ends[0] >= 0 and observed > expected > 0 else 1.0
        errors *= shrink**0.5
        variance = _variance(users * np.square(np.bincount(owners, weights * errors)).sum(), expected, observed, ends)
        # The largest errors set the bound of a private sum, and so its noise.
        bound = 1.0 if target.categories else float(np.quantile(np.abs(errors), 0.999)) * shrink**0.5
        spread = float(weights @ np.abs(happened - observed)) * shrink
        noise = max(_NOISE * training.noise * bound / trained, level_error * spread * (label is None))
        chance = math.sqrt(variance * (1 / users + 1 / trained) + noise**2)
        bias = _BIAS * (spread + float(weights @ np.abs(predicted - expected))) + (cut_off + 1e-6) * abs(expected)
        allowed = bar * chance + bias
        return {"class": label, "predicted": expected, "observed": observed, "allowed": allowed}

    def excess(result: dict[str, Any]) -> float:
        return float(result["observed"] - result["predicted"]) / max(float(result["allowed"]), 1e-300)

    def closest(results: list[dict[str, Any]]) -> tuple[float, dict[str, Any]]:
        """A gap counts only as far as all weightings agree on it."""
        return max(min(map(excess, results)), -max(map(excess, results))), results[0]

    gap, worst = max((closest([test(*pair, each) for each in views]) for pair in pairs), key=itemgetter(0))
    return {"drifted": gap > 1, **worst}


def _variance(variance: float, expected: float, observed: float, ends: tuple[float, float]) -> float:
    """The variance that a user's error would have if the model's level held.

    A sample that lacks its share of rare events also lacks their variance. So the variance is scaled with the square
    of the mean's distance from the end of its range, up to the most that the range allows (Bhatia and Davis 2000).
    """
    end, most = ends[observed > expected], max((expected - ends[0]) * (ends[1] - expected), 0)
    scaled = variance * ((expected - end) / (observed - end)) ** 2 if abs(observed - end) > 1e-9 * most**0.5 else most
    return max(variance, min(scaled, most))


def exposure_shift(predictor: Predictor, rows: Rows, false_alarms: float) -> dict[str, Any] | None:
    """The mean exposure in training and now, and whether they differ as they would in another unit."""
    trained = traits.Predictor.of(predictor).mean_exposure
    if not trained or EXPOSURE not in rows.context:
        return None
    owners = np.unique(rows.user, return_inverse=True)[1]
    exposure = np.bincount(owners, rows.context[EXPOSURE]) / np.bincount(owners)
    # Training's mean leaves out far values, so a rise must show in most users.
    larger = evidence_against((exposure > _UNIT_CHANGE * trained) - 0.5) >= 2 / false_alarms
    highest = exposure.mean() - NormalDist().inv_cdf(false_alarms / 2) * exposure.std() / len(exposure) ** 0.5
    # It also leaves out the rows without exposure.
    smaller = len(exposure) >= _FEWEST_USERS and _UNIT_CHANGE * highest < trained * (exposure > 0).mean()
    return {"drifted": bool(larger or smaller), "training": trained, "now": float(exposure.mean())}
