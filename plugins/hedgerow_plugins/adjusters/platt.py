"""A shift and a stretch of any model's margins, fitted by Newton's method on noisy sums."""

import math
import warnings

import attrs
import numpy as np

from hedgerow_core import (
    Floats,
    HedgerowError,
    HedgerowWarning,
    Population,
    Predictor,
    Purpose,
)
from hedgerow_plugins.adjusters.predictor import Platt
from hedgerow_plugins.adjusters.slopes import Slopes, measured, slopes_of

_STRETCHES = 0.05, 20.0  # A stretch stays positive, so that order and monotone constraints are kept.
_STRETCH_DOUBT, _SHIFT_DOUBT = 0.35, 0.8  # These are the standard deviations of the prior.
_LEAST_NOISE = 0.3  # Without privacy, this much of one row's error keeps a few rows from giving a certain answer.
_TRIAL_SHARE, _TRIALS, _EXACT_STEPS = 0.12, 4, 40


def fit_platt(population: Population, predictor: Predictor) -> Platt:
    """The predictor with the shift and stretch that fit these users, for all of their budget."""
    if (slopes := slopes_of(population.schema, predictor, population.private)) is None:
        raise HedgerowError("adjust: 'platt' cannot move a target of several columns unless its model has one margin")
    unmoved = Platt(predictor, slopes.link, slopes.shift, 1.0)
    if (slopes := measured(population, slopes, 0.08 if population.schema.classes else 0.25, locate=True)) is None:
        message = "too few users to adjust the predictions, so they stay as they are; more or a larger epsilon would do"
        warnings.warn(message, HedgerowWarning, stacklevel=2)
        return unmoved
    trials = min(_TRIALS if population.private else _EXACT_STEPS, (population.rounds_left or _EXACT_STEPS + 1) - 1)
    settled, gain = False, 1.0
    last: Floats = np.zeros(len(slopes.shift) + 1)
    # Cheap steps come close, so that most of the budget goes to one step that the loss's curvature cannot bend.
    for _ in range(trials):
        step, settled = _newton_step(population, slopes, _TRIAL_SHARE * population.remaining)
        if not population.private and step @ last < -0.5 * last @ last:  # The steps swing, so they must be shorter.
            gain /= 2
        slopes, last = _moved(slopes, gain * step), step
        if settled or gain < 1e-3:
            break
    step, _ = _newton_step(population, slopes, population.remaining)
    slopes = _moved(slopes, step * gain * (1 - _TRIAL_SHARE * settled))
    tilt = slopes.tilt / slopes.spread
    return Platt(predictor, slopes.link, slopes.shift - tilt * slopes.centre, 1 + tilt)


def _newton_step(population: Population, slopes: Slopes, share: float) -> tuple[Floats, bool]:
    """The change of each shift and of the tilt, and whether noise or rounding could explain all of it."""
    scale = math.exp(np.clip(slopes.shift[0], -20, 20)) if slopes.link == "log" else 1.0
    curved = attrs.evolve(slopes, of="curvature", hessian=slopes.hessian * scale)
    first, second = population.ask_all(
        [(slopes, 0.85 * share), (curved, 0.15 * share)], "adjustment", Purpose.CORRECTION
    )
    least = _LEAST_NOISE * (min(slopes.error, 2 * slopes.hessian) if slopes.link == "log" else slopes.error)
    gradient, noise = first.total.ravel() * slopes.error, math.hypot(first.sigma * slopes.error, least)
    curvature, blur = second.total.ravel() * curved.hessian, (second.sigma + 1e-3) * curved.hessian
    diagonal, column, row = curvature[:-1].reshape(3, -1) * np.array([[1], [2], [1]])
    # The diagonal of softmax's Hessian understates it, since what one class gains another loses.
    classes, linear = len(diagonal), slopes.link == "identity"
    diagonal = np.maximum(diagonal, 2 * blur) * (max(classes / (classes - 1), 1.25) if classes > 1 else 1)
    unit = slopes.error / slopes.hessian if linear else 1.0

    # Eliminating the shifts leaves one equation for the tilt. A Gaussian prior holds each where noise would swamp it.
    reduced = max(curvature[-1] - row @ (column / diagonal), blur, 1e-3 * curvature[-1])
    ridge = (noise / (_STRETCH_DOUBT * slopes.spread)) ** 2 / reduced
    tilt = -(gradient[-1] - row @ (gradient[:-1] / diagonal) + ridge * slopes.tilt) / (reduced + ridge)
    longest = max(unit, slopes.spread) if linear else min(1.0, 2 * slopes.spread)
    lowest, highest = ((stretch - 1) * slopes.spread - slopes.tilt for stretch in _STRETCHES)
    tilt = min(max(tilt, -longest, lowest), longest, highest)

    ridge = (noise / (_SHIFT_DOUBT * unit)) ** 2 / diagonal
    shift = -(gradient[:-1] + column * tilt + ridge * slopes.shift) / (diagonal + ridge)
    if slopes.link == "log":  # This is exact for a shift alone.
        shift = np.log1p(np.maximum(shift, -0.9))
    step = np.append(shift if linear else shift.clip(-1.5, 1.5), tilt)
    explained = np.maximum(2 * first.sigma * slopes.error / np.append(diagonal, reduced), 1e-5 * unit)
    return step, bool((np.abs(step) <= explained).all())


def _moved(slopes: Slopes, step: Floats) -> Slopes:
    return attrs.evolve(slopes, shift=slopes.shift + step[:-1], tilt=slopes.tilt + float(step[-1]))
