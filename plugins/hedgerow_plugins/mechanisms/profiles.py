"""Privacy profiles: the least delta at each epsilon."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from hedgerow_core import Floats

_POINTS = 2**16
_FFT_PRECISION = 1e-10  # a delta that stands well clear of the rounding in a plain FFT
_FARTHEST = 600  # the exponential of a much larger loss overflows


def last_true(holds: Callable[[float], bool], low: float, high: float, steps: int = 60) -> float:
    """Bisect on a log scale. Unlike a root finder, this returns a point where the condition holds (or `low`)."""
    for _ in range(steps):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def gaussian_delta(mu: float, epsilon: float) -> float:
    """Balle and Wang 2018, theorem 8. Past epsilon 700 the second term is left out, which errs on the safe side."""
    first, second = (0.5 * math.erfc((epsilon / mu + sign * mu / 2) / math.sqrt(2)) for sign in (-1, 1))
    return first - math.exp(min(epsilon, 700)) * second


@np.errstate(over="ignore", invalid="ignore")
def sampled_excess(releases: Mapping[tuple[float, float], int], mu: float, precision: float) -> float:
    """The most by which the profile of Poisson-sampled releases, {(multiplier, rate): count}, exceeds that of mu.

    Each release's loss goes onto a grid pessimistically (Doroshenko et al. 2022), and the grids are convolved by FFT.
    Its rounding would drown a tail as small as a fine `precision`. So each mass is multiplied by exp(tilt x loss),
    which commutes with convolution, and divided by it afterwards, which shrinks the rounding in the tail.
    """
    reach = mu * mu / 2 + 12 * mu
    if reach > _FARTHEST:
        return math.inf
    losses = (np.arange(_POINTS) - _POINTS // 2) * (2 * reach / _POINTS)
    tilt = 2 * max(math.log(_FFT_PRECISION / precision), 0) / reach
    gains, weights, excess = losses[_POINTS // 2 :], np.exp(tilt * losses), 0.0
    allowed = _gaussian_deltas(mu, gains)
    for removing in (True, False):
        spectrum, escaped = np.ones(_POINTS // 2 + 1, np.complex128), 0.0
        for (multiplier, rate), count in releases.items():
            profile = _sampled_deltas(1 / multiplier, rate, losses, removing)
            spectrum *= np.fft.rfft(np.fft.ifftshift(_masses(profile, losses) * weights)) ** count
            escaped += count * profile[-1]
        tilted = np.fft.fftshift(np.fft.irfft(spectrum, _POINTS))
        # Loss past the top of the grid wraps to the bottom, where there is next to none: count all of that too.
        escaped += abs(tilted[: _POINTS // 8].sum()) / weights[-1]
        mass = (tilted / weights)[_POINTS // 2 :]
        deltas = _tail(mass) - np.exp(gains) * _tail(mass * np.exp(-gains))
        if not np.isfinite(deltas).all():
            return math.inf
        excess = max(excess, escaped + float((deltas - allowed).max()))
    return excess


def _gaussian_deltas(mu: float, epsilons: Floats) -> Floats:
    from scipy.special import log_ndtr, ndtr

    deltas: Floats = ndtr(mu / 2 - epsilons / mu) - np.exp(epsilons + log_ndtr(-mu / 2 - epsilons / mu))
    return deltas


def _sampled_deltas(mu: float, rate: float, epsilons: Floats, removing: bool) -> Floats:
    ratio = 1 + np.expm1(epsilons if removing else -epsilons) / rate
    inner = np.log(np.where(ratio > 0, ratio, 1))
    if removing:
        return np.where(ratio > 0, rate * _gaussian_deltas(mu, inner), -np.expm1(epsilons))
    return np.where(ratio > 0, rate * ratio * np.exp(epsilons) * _gaussian_deltas(mu, -inner), 0)


def _masses(profile: Floats, losses: Floats) -> Floats:
    """The loss distribution whose profile joins these points by straight lines in exp(epsilon)."""
    ratios = np.exp(losses)
    slopes = np.diff(np.r_[1.0, profile]) / np.diff(np.r_[0.0, ratios])
    masses: Floats = np.diff(np.r_[slopes, 0.0]) * ratios
    return masses


def _tail(values: Floats) -> Floats:
    return np.cumsum(values[::-1])[::-1]
