"""What a site has spent, by its own reckoning."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from hedgerow.spec import PrivacySpec
from hedgerow_core import BudgetError, HedgerowError, Mechanism, Release, Stage

_Spent = dict[str, dict[Stage, tuple[float, float]]]  # cost and delta, by split and stage


class Budget:
    """The stages of one split read disjoint users, so a split costs its dearer stage. Different splits add up."""

    def __init__(self, limit: PrivacySpec, charges: Iterable[tuple[str, Release]]) -> None:
        self._limit = limit
        self._spent = _plus({}, charges)

    @property
    def epsilon(self) -> float:
        if not self._spent or not self._limit.on:
            return math.inf if self._spent else 0.0
        totals = _totals(self._spent, next(reversed(self._spent)))
        return max(self._limit.mechanism.epsilon(cost, self._limit.delta - delta) for cost, delta in totals)

    def price(self, claimed: Release, delta: float) -> Release:
        """The release at its cost here. Sampling earns nothing, since only a whole plan could be checked."""
        multiplier = claimed.noise_multiplier
        if not (0 <= multiplier < math.inf and 0 < claimed.sample_rate <= 1 and 0 <= delta < 0.5):
            raise HedgerowError("a release's noise, sample rate or delta is out of range")
        if not multiplier:
            self.allow_exact()
        cost = _cost(self._limit.mechanism, multiplier) if multiplier else math.inf
        return Release(claimed.name[:100], claimed.stage, multiplier, claimed.sample_rate, cost=cost, delta=delta)

    def allow_exact(self) -> None:
        if self._limit.on:
            raise BudgetError("nothing leaves this site without noise, unless its own limit is epsilon = inf")

    def admit(self, split: str, planned: PrivacySpec) -> None:
        """Refuse at its start a fit that would run out part way. What it has spent already is part of its plan."""
        if not planned.on:
            return self.allow_exact()
        if planned.mechanism != self._limit.mechanism:
            raise HedgerowError("privacy.mechanism must be the same in the spec and at the site")
        plan: dict[Stage, tuple[float, float]] = {"train": (planned.ledger("train").capacity, 0.0)}
        return self._check(self._spent | {split: plan}, split, f"a fit at epsilon {planned.epsilon:g}")

    def charge(self, split: str, releases: Sequence[Release]) -> None:
        spent = _plus(self._spent, [(split, release) for release in releases])
        sampled = any(release.sample_rate < 1 for release in releases)
        self._check(spent, split, "this request" + " (a cohort is charged as if everyone answered)" * sampled)
        self._spent = spent

    def _check(self, spent: _Spent, split: str, what: str) -> None:
        limit = self._limit
        if limit.on and not all(
            delta < limit.delta and cost <= limit.mechanism.capacity(limit.epsilon, limit.delta - delta)
            for cost, delta in _totals(spent, split)
        ):
            raise BudgetError(
                f"{what} would pass its limit of epsilon {limit.epsilon:g} at delta {limit.delta:g}; "
                f"{self.epsilon:.4g} is spent"
            )


def _plus(spent: _Spent, charges: Iterable[tuple[str, Release]]) -> _Spent:
    added: _Spent = defaultdict(dict, {split: dict(stages) for split, stages in spent.items()})
    for split, release in charges:
        cost, delta = added[split].get(release.stage, (0.0, 0.0))
        added[split][release.stage] = cost + release.cost, delta + release.delta
    return dict(added)


def _totals(spent: _Spent, split: str) -> list[tuple[float, float]]:
    """The most cost and delta that a user in each stage of this split may have borne, with all other splits."""
    others = [stages.values() for name, stages in spent.items() if name != split]
    cost, delta = (sum(max(charge[part] for charge in charges) for charges in others) for part in (0, 1))
    return [(cost + own_cost, delta + own_delta) for own_cost, own_delta in spent[split].values()]


def _cost(mechanism: Mechanism, multiplier: float) -> float:
    """The least cost that buys this little noise, by bisection."""
    low, high = 1e-60, 1e60
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if mechanism.noise_multiplier(middle) <= multiplier else (middle, high)
    return high
