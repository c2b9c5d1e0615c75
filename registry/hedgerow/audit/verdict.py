"""From right and wrong guesses to a lower bound on epsilon."""

import math
from statistics import NormalDist

import attrs

from hedgerow_core import Mechanism, Stage


@attrs.frozen
class Guesses:
    """How often an attack said that the canary was there, in `runs` fits with them and as many without."""

    stage: Stage
    canary: str
    attack: str
    runs: int
    hits: int
    false_alarms: int
    lower_bound: float


@attrs.frozen
class Audit:
    """The spec's epsilon, the attacks on it, and the `faults` that were seen outright."""

    claimed: float
    delta: float
    confidence: float
    guesses: tuple[Guesses, ...]
    faults: tuple[str, ...]
    ceiling: float  # the bound if every guess were right. Unless it is above `claimed`, only a fault can fail
    releases: tuple[str, ...]  # the names of those that the fits made. Others were not audited

    @property
    def lower_bound(self) -> float:
        """With the stated confidence, the true epsilon is at least this."""
        return max(each.lower_bound for each in self.guesses)

    @property
    def passed(self) -> bool:
        return self.lower_bound <= self.claimed and not self.faults


def lower_bound(
    hits: int, false_alarms: int, runs: int, delta: float, failure: float, gaussian: Mechanism | None = None
) -> float:
    """The least epsilon that allows these guesses, but with chance `failure`, by Clopper-Pearson limits on both rates.

    A `gaussian` accountant claims a whole trade-off curve, which the rates test more sharply (Nasr et al. 2023).
    """
    from scipy.special import betaincinv

    def least_rate(count: int) -> float:
        return float(betaincinv(count, runs - count + 1, failure / 2)) if count else 0.0

    found, cleared = least_rate(hits), least_rate(runs - false_alarms)
    if found + cleared - delta <= 1:
        return 0.0
    bound = math.log(max((found - delta) / (1 - cleared), (cleared - delta) / (1 - found)))
    if gaussian and (mu := NormalDist().inv_cdf(found - delta) + NormalDist().inv_cdf(cleared)) > 0:
        bound = max(bound, gaussian.epsilon(mu**2, delta))
    return bound
