"""How many misses a threshold may leave. Every calibrator and decision takes the lowest one that leaves no more.

A user's loss is from 0 to 1: their share of missed rows, or any other loss that falls as the threshold rises.
"""

import functools
import math
from fractions import Fraction
from statistics import NormalDist
from typing import Literal, TypeAlias

import numpy as np

from hedgerow_core import Floats, Promise

# A user weighs 1 with a loss of 0 or 1 ("whole"), or with any loss in between ("spread"). Or they have only a part of
# their weight in the group, and lose at most that part ("partial"), or 1 if any row in it is missed ("worst").
Weighting: TypeAlias = Literal["whole", "spread", "partial", "worst"]

SLACK = 1e-3  # the part of alpha that pays for the chance that there are far fewer users than it seems
_COUNT_FAILURE = 0.1  # the same, as a part of the chance that a confidence fails
_TILTS = 4.0 / 2.0 ** np.arange(13)  # each suits a number of users, from a handful to tens of millions


@functools.lru_cache(4096)
def allowed_misses(users: float, promise: Promise, weighting: Weighting = "whole", sigma: float = 0.0) -> float:
    """The most loss, in users, that may lie above a threshold.

    A confidence allows for Gaussian noise of at most `sigma` in the counts. The margin that coverage on average needs
    under noise is in noisy.py.
    """
    allowed = float(Fraction(str(promise.alpha)) * (Fraction(users) + 1) - 1)  # Angelopoulos et al. 2022
    if weighting == "worst":  # a new user may bring a whole miss and next to no weight
        allowed -= promise.alpha
    if promise.confidence is None:
        return allowed
    failure = 1 - promise.confidence
    if weighting in ("partial", "worst") or (weighting == "spread" and sigma):
        return min(allowed, _by_evidence(users, promise.alpha, failure, weighting, sigma))
    if sigma:
        return min(allowed, _binomial_with_noise(users, promise.alpha, failure, sigma))
    from scipy.stats import binom

    # Vovk 2012. Losses between 0 and 1 cost a factor e in the chance of failure (Bentkus 2004).
    failure /= math.e if weighting == "spread" else 1
    return min(allowed, round(users) - 1 - float(binom.isf(failure, round(users), 1 - promise.alpha)))


def p_value(users: Floats, misses: Floats, alpha: float, weighting: Weighting, sigma: float) -> Floats:
    """For each pair of counts, a p-value for the claim that the true share of misses is above alpha."""
    if weighting == "whole" and not sigma:
        from scipy.special import bdtr

        return np.asarray(bdtr(np.abs(misses).round(), users.round().astype(np.int64), alpha))
    return np.exp(-np.maximum(_log_evidence(users, misses, alpha, weighting, sigma), 0))


def _binomial_with_noise(users: float, alpha: float, failure: float, sigma: float) -> float:
    """The count below which binomial misses plus noise fall with chance `failure`."""
    from scipy.optimize import brentq
    from scipy.special import ndtr
    from scipy.stats import binom

    fewest = max(math.floor(fewest_users(users, sigma, failure * _COUNT_FAILURE)), 0)
    reach = 12 * math.sqrt(fewest * alpha * (1 - alpha)) + 12
    counts = np.arange(max(math.floor(fewest * alpha - reach), 0), fewest * alpha + reach)
    chances, failure = binom.pmf(counts, fewest, alpha), failure * (1 - _COUNT_FAILURE)
    ends = counts[0] - 40 * sigma, counts[-1] + 40 * sigma
    return float(brentq(lambda count: chances @ ndtr((count - counts) / sigma) - failure, *ends))


def _by_evidence(users: float, alpha: float, failure: float, weighting: Weighting, sigma: float) -> float:
    from scipy.optimize import brentq

    def surplus(misses: float) -> float:
        return float(_log_evidence(np.array(users), np.array(misses), alpha, weighting, sigma)) + math.log(failure)

    lowest = -abs(users) - 40 * sigma - 1e3
    return float(brentq(surplus, lowest, abs(users) + 1)) if surplus(lowest) > 0 else -np.inf


def _log_evidence(users: Floats, misses: Floats, alpha: float, weighting: Weighting, sigma: float) -> Floats:
    """The logarithm of an e-value: a mean of likelihood ratios for lower shares of misses than alpha.

    By convexity each has a mean of at most 1 also for users who count in part. The last term pays for the noise.
    """
    from scipy.special import logsumexp

    lost = -alpha * np.expm1(-_TILTS)
    gain = np.log1p(lost) if weighting == "worst" else -np.log1p(-lost)
    ratios = gain * users[..., None] - _TILTS * misses[..., None] - sigma**2 * (gain**2 + _TILTS**2) / 2
    return np.asarray(logsumexp(ratios, axis=-1) - math.log(len(_TILTS)))


def fewest_users(users: float, sigma: float, failure: float) -> float:
    """A lower bound on a count with noise `sigma`, which is wrong with chance `failure`."""
    return users + sigma * NormalDist().inv_cdf(max(failure, 1e-300))
